"""Traffic on the links that no record explains."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, known_median
from tmanom.detector import tuning
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.events.beside.comparison import Comparison
from tmanom.events.beside.naming import described
from tmanom.events.event import Event, Outcome, event_id
from tmanom.events.faults import least_silence
from tmanom.traffic.routing import Routing

_ACCEPT_AFTER = pd.Timedelta(hours=tuning.ACCEPT_AFTER)
_QUIET_GAP = pd.Timedelta(QUIET_GAP)


@dataclass(eq=False)
class Mismatch:
    """It is kept after it is accepted, for as long as it is there."""

    event: Event
    leads: Bools  # the links by which it is followed
    touched: Bools  # those on which nothing else can be told meanwhile
    seen_until: pd.Timestamp


@dataclass(eq=False)
class UnrecordedWatch:
    """Plain data, so it can be stored. How the bins are split over calls changes nothing."""

    mismatches: list[Mismatch] = field(default_factory=list)

    def open_events(self) -> list[Event]:
        return [replace(m.event, ongoing=True) for m in self.mismatches if not m.event.outcome]

    def accept(self, event_id: str) -> Event | None:
        found = (m for m in self.mismatches if m.event.id == event_id and not m.event.outcome)
        return next((_close(each, "accepted") for each in found), None)

    def update(self, bins: Comparison, first: int, least_size: float) -> list[Event]:
        """Take in the bins from row `first` on, and return the events that closed."""
        excess, length = bins.excess(), least_silence(bins.traffic)
        scores = excess / bins.noise
        least = max(least_size, tuning.NEGLIGIBLE * bins.usual.total)
        is_high = (scores > tuning.GATE) & (excess > least)
        # One bad poll is no event.
        lasts = pd.DataFrame(is_high).rolling(length).sum().to_numpy() == length
        closed = []
        for row in range(first, len(excess)):
            closed += self._follow(bins, row, scores[row])
            if lasts[row].any():
                self._take(bins, slice(row + 1 - length, row + 1), excess, lasts[row])
        return closed

    def _follow(self, bins: Comparison, row: int, scores: Floats) -> list[Event]:
        end, closed = bins.traffic.time_of(row + 1), []
        for each in list(self.mismatches):
            own = scores[each.leads]
            if (own > tuning.SIGNIFICANT).any():
                each.seen_until = end
                each.event = each.event if each.event.outcome else replace(each.event, end=end)
                each.touched = each.touched | (scores > tuning.SIGNIFICANT) & _is_young(each, end)
            elif not np.isnan(own).all() and end - each.seen_until >= _QUIET_GAP:
                self.mismatches.remove(each)
                closed += [] if each.event.outcome else [_close(each, "recovered")]
            if not each.event.outcome and end - each.event.start > _ACCEPT_AFTER:
                closed.append(_close(each, "accepted"))
        return closed

    def _take(self, bins: Comparison, rows: slice, excess: Floats, high: Bools) -> None:
        """Open an event for links that none has, if their excess is new."""
        for each in self.mismatches:
            high = high & ~each.touched
        if not high.any() or not bins.keeps_time(rows.start):
            return
        now, noise = known_median(excess[rows]), bins.noise[rows.stop - 1]
        if self.mismatches:  # one that grows shows on more links by and by
            earlier = known_median(excess[bins.recent(rows.start)])
            if not (2 * earlier < now)[high].all():
                return
            now = now - earlier
            if not (now > tuning.GATE * noise)[high].any():
                return
        start, end = bins.traffic.time_of(rows.start), bins.traffic.time_of(rows.stop)
        event = described(bins, rows.stop - 1, now)
        event = replace(event, id=event_id(start, f"{event.kind} {event.where}"), start=start)
        # Where traffic has also left links, it was rerouted, and no route is known any more.
        touched = (now > tuning.SIGNIFICANT * noise) | high | (event.direction == "moved")
        self.mismatches.append(Mismatch(event, high, touched, end))


def is_explained(
    found: Event, events: Iterable[Event], routing: Routing, step: pd.Timedelta
) -> bool:
    """Whether an event of the flows already tells of the records that these links lack."""
    crossing = routing.shares[[link[:2] in {e[:2] for e in found.links} for link in routing.links]]
    flows = [routing.flows[column] for column in np.flatnonzero(crossing.any(axis=0))]
    return found.kind != "link-failure" and any(
        each.location is not None
        and each.basis == "flows"
        and not (each.confirmed or each.direction == "up")
        and each.start <= found.start + max(_QUIET_GAP, 2 * step)
        and each.end > found.start
        and any(map(each.location.holds, flows))
        for each in events
    )


def _is_young(mismatch: Mismatch, time: pd.Timestamp) -> bool:
    return time - mismatch.event.start <= 2 * _QUIET_GAP


def _close(mismatch: Mismatch, outcome: Outcome) -> Event:
    mismatch.event = replace(mismatch.event, outcome=outcome, lasting=outcome == "accepted")
    return mismatch.event
