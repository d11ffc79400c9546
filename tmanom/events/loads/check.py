"""Check the flows' events against link loads, and watch for loads that no record explains.

The loads have a position of their own, so the flows never wait for them. A verdict depends only on
the event and the bins around it, so it is the same whenever the loads come.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import pandas as pd

from tmanom.detector.settings import Settings
from tmanom.events.loads import unrecorded
from tmanom.events.loads.calibration import Calibration
from tmanom.events.loads.parameters import LoadParameters
from tmanom.events.loads.routed_bins import RoutedBins, lead_in
from tmanom.events.loads.verdict import can_be_judged, judge, still_holds
from tmanom.events.parameters import DAY, EventParameters
from tmanom.events.track import Track
from tmanom.events.usual import held
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing

OUT_OF_STEP = (
    "The link loads do not follow the routed flows from bin to bin, so they confirm nothing. "
    "Check that they are fresh and on the flows' clock, and that --routing is right."
)
TOO_FEW = "The link loads confirm nothing yet: each link's bias is learned from earlier days."


@dataclass(eq=False, kw_only=True)
class LinkCheck:
    bins: Callable[[pd.Timestamp, pd.Timestamp], TrafficMatrix | None]  # of a span, with `loads`
    step: pd.Timedelta
    routing: Routing
    settings: Settings
    review_start: pd.Timestamp | None = None  # of a review, which may learn from later bins
    limits: LoadParameters = field(default_factory=LoadParameters)
    problem: str | None = None  # why the last loads could tell nothing
    _calibrations: dict[pd.Timestamp, Calibration | None] = field(default_factory=dict)

    def judge(self, track: Track) -> None:
        """Give the track its verdict. A long one outlives the loads of its start, and keeps it."""
        bins = self._routed(track.start, track.end) if can_be_judged(track, self.limits) else None
        if bins and len(bins.recent(bins.traffic.row_at(pd.Timestamp(track.start)))):
            track.verdict = judge(track, bins, self.settings.zone)
        elif track.verdict and not still_holds(track.verdict, track, self.limits):
            track.verdict = None

    def watch(
        self,
        own: list[Track],
        since: datetime,
        until: datetime,
        others: Sequence[Track],
        limits: EventParameters,
    ) -> list[Track]:
        """Follow the links' `own` events between those times, and return those that closed.

        What the `others`, the judged events of the flows, explain is followed but never told.
        """
        closed, start = [], pd.Timestamp(since)
        while start < until:
            end = min(pd.Timestamp(until), start.floor("D") + DAY)
            self.problem = TOO_FEW
            if bins := self._routed(start, end):
                closed += self._watch_day(
                    own, bins, max(bins.traffic.row_at(start), 0), others, limits
                )
                self.problem = None if bins.is_in_step else OUT_OF_STEP
            start = end
        return closed

    def _watch_day(
        self,
        own: list[Track],
        bins: RoutedBins,
        first: int,
        others: Sequence[Track],
        limits: EventParameters,
    ) -> list[Track]:
        excess, step, closed = bins.excess(), self.step.to_pytimedelta(), []
        scores, length = excess / bins.noise, max(2, round(limits.missed_poll / step))
        least = max(
            self.settings.min_size.least("bits", bins.usual.total),
            limits.negligible * bins.usual.total,
        )
        # One bad poll is no event.
        lasts = (
            held(((scores > self.limits.certain) & (excess > least)).astype(float), length, 1) > 0
        )
        for row in range(first, len(excess)):
            end = bins.traffic.time_of(row + 1).to_pydatetime()
            rows = slice(row + 1 - length, row + 1)
            if lasts[row].any() and (
                found := unrecorded.mismatch(
                    bins, rows, excess, lasts[row], known=own, limits=limits
                )
            ):
                if unrecorded.is_explained(
                    found, others, self.routing, max(limits.together, 2 * step)
                ):
                    found.accept(by_person=False)
                own.append(found)
            for track in list(own):
                if (seen := unrecorded.sighting(track, bins, row, scores[row], limits)) is None:
                    continue
                was_open = track.is_open
                track.follow(seen, end, step, limits)
                if track.is_too_old(seen, limits):
                    track.accept(by_person=False)
                if was_open and not track.is_open:
                    closed.append(replace(track))
                if not track.is_open and track.has_gone(end, step, limits):
                    own.remove(track)
        return closed

    def _routed(self, start: datetime, end: datetime) -> RoutedBins | None:
        start = pd.Timestamp(start)
        usual = self._calibration(start.floor("D"))
        traffic = usual and self._between(
            start - lead_in(self.step, self.limits), pd.Timestamp(end)
        )
        return RoutedBins(traffic, self.routing, usual, self.limits) if usual and traffic else None

    def _calibration(self, day: pd.Timestamp) -> Calibration | None:
        """From the days before, so that runs which began at different times agree."""
        if day not in self._calibrations:
            start = day - self.limits.calibration
            start = max(start, self.review_start or start)
            history = self._between(start, start + self.limits.calibration)
            self._calibrations[day] = (
                Calibration.fit(history, self.routing, self.limits) if history else None
            )
        return self._calibrations[day]

    def _between(self, start: pd.Timestamp, end: pd.Timestamp) -> TrafficMatrix | None:
        traffic = self.bins(start, end)
        return self.settings.without_excluded(traffic) if traffic else None
