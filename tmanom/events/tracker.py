"""Open events at flagged bins and follow each to its end, several at a time."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from tmanom.arrays import Bools
from tmanom.detector.cause import Cause
from tmanom.detector.model import Scored
from tmanom.detector.settings import Settings
from tmanom.events import losses
from tmanom.events.assignment import Assignment, BaseAssignment
from tmanom.events.bins import Bin, Bins
from tmanom.events.dark import darkenings
from tmanom.events.event import Event
from tmanom.events.faults import FaultWatch
from tmanom.events.open_event import OpenEvent
from tmanom.traffic.matrix import TrafficMatrix


@dataclass(eq=False)
class EventTracker:
    """Plain data, so it can be stored. How the bins are split over calls changes nothing."""

    events: list[OpenEvent] = field(default_factory=list)  # also those that closed lately
    faults: FaultWatch = field(default_factory=FaultWatch)
    earlier: TrafficMatrix | None = None  # the last bins

    def open_events(self) -> list[Event]:
        followed = [each.result() for each in self.events if each.is_open]
        return followed + self.faults.open_events()

    def accept(self, event_id: str) -> Event | None:
        """Take an open event as the new normal. Return it closed, or None if none has that id."""
        for each in self.events:
            if each.is_open and each.event.id == event_id:
                return each.close("accepted")
        return self.faults.accept(event_id)

    def update(self, scored: Scored, settings: Settings) -> tuple[Bools, list[Event]]:
        """Take in the next bins. Return their flags, and the events that closed."""
        bins, model = Bins(scored, settings.zone, self.earlier), scored.model
        least_size = settings.min_size.least(model.measure, model.total)
        for each in self.events:
            for side in each.sides:
                side.find(bins)
        flags, tells_losses = scored.q > model.limit, model.measure == "bits"
        closed, dark = list[Event](), dict[int, list[int]]()
        if tells_losses and scored.traffic.network == "links":
            from tmanom.events.links import failures, polls

            closed, dark = polls.silences(self.faults, scored), failures.far_below_usual(bins)
        elif tells_losses:
            closed, dark = self.faults.update(scored), darkenings(bins)
        is_following = any(each.is_followed for each in self.events)
        for row in np.flatnonzero(~np.isnan(scored.q)).tolist():
            if is_following or flags[row] or row in dark:
                flags[row], ended = self._take(Bin(bins, row), least_size, dark.get(row, []))
                closed += ended
                is_following = any(each.is_followed for each in self.events)
        self.earlier = bins.last()
        return flags, closed

    def _take(self, now: Bin, least_size: float, dark: list[int]) -> tuple[bool, list[Event]]:
        """One bin's flag, and the events that closed in it. `dark` are node groups, or links."""
        is_flagged = bool(now.bins.scored.q[now.row] > now.model.limit)
        self.events = [
            each for each in self.events if not each.forget_at or each.forget_at >= now.end
        ]
        lost = [each for each in self.events if each.has_lost_move(now)]
        sunk = [each for each in self.events if each.has_become_outage]
        if not (is_flagged or dark or lost or sunk):
            return False, self._follow(now, {})
        assignment: BaseAssignment
        if now.bins.scored.traffic.network == "links":
            from tmanom.events.links.assignment import LinkAssignment

            assignment = LinkAssignment(now, self.events, least_size)
            assignment.take(dark, sunk, is_flagged=is_flagged)
            is_flagged &= assignment.is_large
        else:
            assignment = Assignment(now, self.events, least_size)
            for each in sunk:
                losses.take_sunk(assignment, each)
            if is_flagged:
                assignment.take_flagged()
                is_flagged = assignment.is_large
            for group in dark:
                losses.take_dark(assignment, group)
            for each in lost:
                losses.take_lost_move(assignment, each)
        return is_flagged, self._merge(assignment.merged) + self._follow(now, assignment.strongest)

    def _merge(self, merged: list[OpenEvent]) -> list[Event]:
        self.events = [each for each in self.events if each not in merged]
        # One that opened in this very bin has no kind yet, and nobody has heard of it.
        return [each.close("merged") for each in merged if each.event.kind]

    def _follow(self, now: Bin, strongest: dict[OpenEvent, Cause]) -> list[Event]:
        """Narrow events go first, and a wider one is judged by the flows that they leave."""
        closed, taken = [], None
        followed = [each for each in self.events if each.is_followed]
        for each in sorted(followed, key=lambda each: len(each.columns)):
            each.follow(now, taken, strongest.get(each))
            if each.is_open and not each.is_back and len(followed) > 1:
                taken = np.zeros(len(now.observed) + 1, bool) if taken is None else taken
                taken[each.columns], taken[-1] = True, False  # the last is for the columns -1
            if each.is_open and (outcome := each.outcome(now)):
                closed.append(each.close(outcome))
        return closed
