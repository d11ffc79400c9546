"""Check the flows' events against link loads. It is a step after the trackers.

The loads have a position of their own, so the flows never wait for them. A verdict depends only on
the event and the bins around it, so it is the same whenever the loads come.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from tmanom.detector import tuning
from tmanom.detector.settings import Settings
from tmanom.events.beside.calibration import Calibration
from tmanom.events.beside.comparison import Comparison, lead_in
from tmanom.events.beside.unrecorded import UnrecordedWatch, is_explained
from tmanom.events.beside.verdict import Verdict, can_be_judged, judge
from tmanom.events.event import Event
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing

_DAY = pd.Timedelta(days=1)
CALIBRATION_SPAN = tuning.CENTRE_DAYS * _DAY
OUT_OF_STEP = (
    "The link loads do not follow the routed flows from bin to bin, so they confirm nothing. "
    "Check that they are fresh and on the flows' clock, and that --routing is right."
)
TOO_FEW = "The link loads confirm nothing yet: each link's bias is learned from earlier days."


@dataclass(frozen=True)
class Sources:
    bins: Callable[[pd.Timestamp, pd.Timestamp], TrafficMatrix | None]  # of a span, with `loads`
    step: pd.Timedelta
    routing: Routing
    settings: Settings
    review_start: pd.Timestamp | None = None  # of a review, which may learn from later bins


@dataclass(eq=False)
class LinkCheck:
    """Plain data, so it can be stored."""

    position: pd.Timestamp  # bins from here on are still to be watched
    watch: UnrecordedWatch = field(default_factory=UnrecordedWatch)
    calibrations: dict[pd.Timestamp, Calibration] = field(default_factory=dict)  # by UTC day
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # of the open events
    explained: dict[str, bool] = field(default_factory=dict)  # of the watch's open events
    problem: str | None = None  # why the last loads could tell nothing

    def judged(self, events: Sequence[Event], sources: Sources | None) -> list[Event]:
        """The flows' events with their verdicts. Pass every open one in each call."""
        earlier, self.verdicts, found = self.verdicts, {}, []
        for event in events:
            verdict, bins = earlier.get(event.id), None
            if sources and can_be_judged(event):
                bins = self._compare(event.start, event.end, sources)
            # A long event outlives the stored bins of its start, and then keeps its verdict.
            if bins and len(bins.recent(bins.traffic.row_at(event.start))):
                verdict = judge(event, bins)
            elif verdict and not verdict.holds_for(event):
                verdict = None
            if verdict and event.ongoing:
                self.verdicts[event.id] = verdict
            found.append(verdict.applied_to(event) if verdict else event)
        return found

    def advance(
        self, until: pd.Timestamp, events: Callable[[], Sequence[Event]], sources: Sources
    ) -> list[Event]:
        """Watch the bins up to `until`. Return the links' own events, closed and open.

        Those that the flows' judged `events` explain are left out.
        """
        found = []
        while self.position < until:
            end = min(until, self.position.floor("D") + _DAY)
            self.problem = TOO_FEW
            if bins := self._compare(self.position, end, sources):
                least = sources.settings.min_size.least("bits", bins.usual.total)
                found += self.watch.update(bins, max(bins.traffic.row_at(self.position), 0), least)
                self.problem = None if bins.is_in_step else OUT_OF_STEP
            self.position = end
        found += self.watch.open_events()
        self.explained = {
            each.id: self.explained[each.id]
            if each.id in self.explained
            else is_explained(each, events(), sources.routing, sources.step)
            for each in found
        }
        return [each for each in found if not self.explained[each.id]]

    def open_events(self) -> list[Event]:
        return [each for each in self.watch.open_events() if not self.explained.get(each.id)]

    def forget_before(self, time: pd.Timestamp) -> None:
        day = min(time, self.position).floor("D")
        self.calibrations = {key: each for key, each in self.calibrations.items() if key >= day}

    def _compare(
        self, start: pd.Timestamp, end: pd.Timestamp, sources: Sources
    ) -> Comparison | None:
        usual = self._calibration(start.floor("D"), sources)
        traffic = usual and _bins(start - lead_in(sources.step), end, sources)
        return Comparison(traffic, sources.routing, usual) if usual and traffic else None

    def _calibration(self, day: pd.Timestamp, sources: Sources) -> Calibration | None:
        """From the days before, so that runs which began at different times agree."""
        known = self.calibrations.get(day)
        if known and known.links == sources.routing.links:
            return known
        start = day - CALIBRATION_SPAN
        start = max(start, sources.review_start or start)
        history = _bins(start, start + CALIBRATION_SPAN, sources)
        if fitted := history and Calibration.fit(history, sources.routing):
            self.calibrations[day] = fitted
        return fitted or None


def _bins(start: pd.Timestamp, end: pd.Timestamp, sources: Sources) -> TrafficMatrix | None:
    traffic = sources.bins(start, end)
    return sources.settings.without_excluded(traffic) if traffic else None
