"""An event's life: followed against the normal before it, until it recovers or is accepted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, or_zero
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.bins import RECENT, Bin
from tmanom.events.changes import Attribution, place_of
from tmanom.events.description import common_factor, described
from tmanom.events.event import FAULT_KINDS, Event, Outcome, Trigger, amended, event_id
from tmanom.events.location import Location
from tmanom.events.normal import Reading, Side
from tmanom.events.trace import TraceSums
from tmanom.traffic.quantities import DAY

_ACCEPT_AFTER = pd.Timedelta(hours=tuning.ACCEPT_AFTER)
_SAMPLING_AFTER = pd.Timedelta(hours=tuning.SAMPLING_AFTER)
_KEPT = 2 * pd.Timedelta(hours=tuning.LONG_MEMORY)  # once to learn a change, and once its end
_MAX_SIZES = 256


class Bounds(NamedTuple):
    """The rates of a side's flows that an event explains. NaN is no bound."""

    side: Side
    lowest: Floats | float
    highest: Floats | float


@dataclass(eq=False)
class OpenEvent:
    """An event that is followed. It is kept a while after it closes, to explain what it leaves."""

    event: Event  # as it stands
    location: Location
    sides: list[Side]  # of a move, the one that lost and then the one that gained
    sums: TraceSums | None  # None once closed
    grew_at: pd.Timestamp  # when it last grew by more than a minor part, or was an outage
    seen_until: pd.Timestamp  # the end of the last bin in which the change was there
    is_slow: bool  # it crept on, so its normal was taken when some of it was there already
    grown_to: float = 0.0  # its size then. Sizes here are at the scale of the opening
    peak_size: float = 0.0
    sizes: list[float] = field(default_factory=list)  # in its last flagged bins, and as it grew
    last_size: float = 0.0  # in the last bin that had the change
    is_back: bool = False  # in the last bin that told
    is_outage: bool = False  # likewise
    was_outage: bool = False  # for longer than the detector remembers what came before
    forget_at: pd.Timestamp | None = None

    @classmethod
    def open(cls, now: Bin, cause: Cause, found: Attribution) -> OpenEvent:
        where = str(found.location)
        event = Event(
            event_id(now.start, where), now.start, now.end, "", where, now.start, 0.0, 0.0, None,
            None, (), trigger=Trigger(cause.level, cause.span, place_of(cause, now)),
        )  # fmt: skip
        sums, is_slow = TraceSums.empty(now), not now.is_sudden(found.sides, found.size)
        sides = _sides(now, cause, found)
        return cls(event, found.location, sides, sums, now.start, now.end, is_slow)

    @property
    def is_open(self) -> bool:
        return self.event.outcome is None

    @property
    def is_followed(self) -> bool:
        """Whether the change may still be there: the event is open, or accepted and not back."""
        return self.is_open or not self.is_back

    @property
    def columns(self) -> Ints:
        columns = [side.columns for side in self.sides]
        return np.concatenate(columns) if columns[1:] else columns[0]

    @property
    def has_become_outage(self) -> bool:
        """Whether a fall that was accepted has sunk on, until most of the traffic is gone."""
        has_grown = (1 - tuning.MINOR) * self.last_size > self.grown_to
        return not self.is_open and self.is_outage and has_grown and not self.was_outage

    def is_young(self, now: Bin) -> bool:
        """Whether it began so lately that what else begins at its place has the same cause."""
        return now.start - self.event.start < now.bins.quiet_gap

    def is_at(self, found: Attribution) -> bool:
        return self.location == found.location and self.sides[0].sign == min(found.sides)

    def has_lost_move(self, now: Bin) -> bool:
        """Whether an accepted move has suddenly left its new place, and is not back at its old."""
        if len(self.sides) < 2 or self.is_open or self.is_back:
            return False
        old, new = self.sides
        columns = new.columns[new.columns >= 0]
        left = float(now.observed[columns].sum())
        rates = np.sort(or_zero(now.bins.before(now.row, columns)).sum(axis=1))
        if not left < tuning.MINOR * rates[int(tuning.MINOR * len(rates))]:  # bursts end, too
            return False
        gone = now.step({-1: columns})
        reading = old.read(now)
        is_owed = reading is not None and reading.change > tuning.MINOR * gone
        is_owed &= 2 * gone > self.event.size_bps
        return is_owed and now.step({1: old.columns[old.columns >= 0]}) < tuning.MINOR * gone

    def widen(self, now: Bin, cause: Cause, found: Attribution) -> None:
        """Go on as the wider change `found`, which was measured against this event's normal."""
        if not set(found.location.parts) <= set(self.location.parts):
            self.location = found.location
        self.sides = _sides(now, cause, found)
        self.sizes, self.peak_size = [], 0.0
        self.is_slow &= not now.is_sudden(found.sides, found.size)
        if self.event.start == now.start:
            self.event = replace(self.event, id=event_id(now.start, str(found.location)))

    def backdate(self, start: pd.Timestamp) -> None:
        """For an event that no score opened, and that took some bins to be sure of."""
        self.event = replace(self.event, trigger=None)
        self.start_at(start)

    def start_at(self, start: pd.Timestamp) -> None:
        """Only in the bin in which it opens: later, its id is known."""
        self.event = replace(self.event, id=event_id(start, str(self.location)), start=start)

    def extend(self, now: Bin) -> None:
        self.event = replace(self.event, end=now.end)

    def bounds(self, now: Bin) -> list[Bounds]:
        """For each side, the rates from its normal to its level, if it still has that."""
        found, owed = [], 0.0
        for side in self.sides:
            growth = side.growth(now)
            normal, level = side.before * growth, np.maximum(side.sign * side.level, 0)
            # What moved is lost, and not back, if it leaves its new place and is not at the old.
            home = normal + level * min(owed / (level.sum() or 1), growth) * self.is_followed
            if self.is_slow:
                home = home * (min, max)[side.sign < 0](1, side.usual(now) / (normal.sum() or 1))
            away = (
                np.maximum(normal + side.sign * level * growth, 0) if self.is_followed else np.nan
            )
            if self.was_outage:  # the detector has learned from it that these flows have no noise
                home = home + tuning.SIGNIFICANT * side.noise * growth
            found.append(Bounds(side, *(home, away)[:: side.sign]))
            if side is not self.sides[-1] and (reading := side.read(now)):
                owed = reading.change * (reading.change > tuning.MINOR * level.sum() * growth)
        return found

    def follow(self, now: Bin, taken: Bools | None, cause: Cause | None) -> None:
        """Take in a bin, with the strongest cause that belongs to this event, if it has one."""
        taken = (
            taken if self.sizes else None
        )  # its normal is only just taken, with the others in it
        readings = [each for side in self.sides if (each := side.read(now, taken))]
        for side in self.sides:
            side.follow_load(now)
        if len(readings) < len(self.sides):
            return
        # A loss shrinks and grows with the normal; a gain may also be a fixed rate.
        *left, size = (
            each.change / (each.growth if side.sign < 0 else min(each.growth, 1))
            for side, each in zip(self.sides, readings, strict=True)
        )
        # A move closes when its new place is quiet, unless the old one still lacks most of it.
        size = max([size, *(each / 2 if self.is_open else each for each in left)])
        # An outage begins when most is lost, and goes on until only a minor part is.
        self.is_outage = is_outage = readings[0].lost > (tuning.MINOR if self.is_outage else 1 / 2)
        is_there = is_outage or self._is_there(size, readings, is_flagged=cause is not None)
        self.is_back = not is_there
        if self.is_back:
            return
        was_unseen = now.start - self.seen_until >= _ACCEPT_AFTER
        self.last_size, self.seen_until = size, now.end
        if not self.is_open or (was_unseen and not is_outage and cause is None):
            return
        for side, reading in zip(self.sides, readings, strict=True):
            side.learn(reading)
        has_grown = (1 - tuning.MINOR) * size > self.grown_to
        if has_grown or is_outage:
            self.grew_at, self.grown_to = now.start, max(size, self.grown_to)
        if has_grown or cause or not self.sizes:
            self.sizes = [*self.sizes[1 - _MAX_SIZES :], size]
        self._describe(now, readings, size, cause)

    def _is_there(self, size: float, readings: list[Reading], *, is_flagged: bool) -> bool:
        if not self.sizes:
            return True
        usual = self.grown_to if self.is_slow else median(self.sizes)
        if self.was_outage:  # after hours the normal is only roughly known, and the usual has a say
            return readings[0].change > (1 - tuning.MINOR) * float(readings[0].normal.sum())
        if is_flagged:
            return size > 0
        # Noise alone must neither hold an event open nor revive it.
        least = 1 if self.is_slow else tuning.SIGNIFICANT
        is_plain = any(each.change > least * each.noise for each in readings)
        if self.is_back:
            return is_plain and size > (1 - tuning.MINOR) * usual
        return size > (tuning.MINOR if is_plain else 1 - tuning.MINOR) * usual

    def _describe(
        self, now: Bin, readings: list[Reading], size: float, cause: Cause | None
    ) -> None:
        event, score = self.event, cause.score if cause else 0.0
        is_peak = score > event.peak_score or size > tuning.MUCH_WORSE * self.peak_size
        is_peak &= 2 * min(each.change for each in readings) > event.size_bps
        if is_peak or not self.peak_size:
            event, self.peak_size = self._described(event, now, readings), size
        if self.event.kind in FAULT_KINDS and self.event.location == self.location:  # no flapping
            event = amended(event, kind=self.event.kind, factor=event.factor or self.event.factor)
        score, length = max(score, event.peak_score), now.end - event.start
        self.was_outage |= self.is_outage and length > RECENT
        is_outage = self.is_outage
        is_grave = score >= tuning.MUCH_WORSE or (is_outage and length > now.bins.quiet_gap)
        severity = "critical" if is_grave else event.severity
        resumed = readings[0].share if event.kind == "silent-exporter" else 0.0
        self.event = amended(
            event, end=now.end, peak_score=score, severity=severity, resumed=resumed or None
        )
        if self.location.scope == "origin" and length >= (DAY if is_outage else _SAMPLING_AFTER):
            self._check_sampling()
        if cause and self.sums:
            position = (now.start - event.start) // now.bins.step
            self.sums.add(now, cause, position, max(min(each.change for each in readings), 0))

    def _described(self, event: Event, now: Bin, readings: list[Reading]) -> Event:
        return described(event, self.location, now, self.sides, readings)

    def _check_sampling(self) -> None:
        """A sampling rate changes at once, for all of an origin's flows, and then stays."""
        (side,) = self.sides
        factor = common_factor(side, side.before + side.level, side.before)
        if factor is None or self.is_slow or self.event.kind == "sampling-change":
            return
        seen, due = self.event.observed_bps or 0, factor * (self.event.expected_bps or 0)
        if max(seen, due) < 2 * min(seen, due):  # the peak had that factor too
            self.event = replace(self.event, kind="sampling-change", factor=factor)

    def outcome(self, now: Bin) -> Outcome | None:
        """How the event ends with this bin, if it does."""
        if self.is_back:
            # A slow change that only fades may well go on, where one that ends in a step is over.
            has_faded = self.is_slow and self.last_size <= self.grown_to * (1 - tuning.MINOR)
            has_faded |= self.is_slow and self.event.end - self.event.start < RECENT
            quiet = RECENT if has_faded else now.bins.quiet_gap
            return "recovered" if now.end - self.event.end >= quiet else None
        is_settled = not self.is_outage and now.start - self.grew_at >= _ACCEPT_AFTER
        return "accepted" if is_settled else None

    def close(self, outcome: Outcome) -> Event:
        lasting = outcome == "accepted" and 2 * self.last_size > self.peak_size
        closed = replace(self.result(), ongoing=False, outcome=outcome, lasting=lasting)
        if outcome == "recovered":
            closed = replace(closed, resumed=None)
        # The detector's idea of normal takes about as long to come back as it had to go astray.
        kept = (
            _KEPT
            if outcome == "accepted" or self.is_slow
            else min(closed.end - closed.start, _KEPT)
        )
        self.event, self.sums = replace(closed, trace=None), None
        self.forget_at = self.seen_until + kept + RECENT
        return closed

    def result(self) -> Event:
        return replace(self.event, ongoing=True, trace=self.sums.trace() if self.sums else None)


def _sides(now: Bin, cause: Cause, found: Attribution) -> list[Side]:
    return [Side.of(now, cause, found, sign) for sign in sorted(found.sides)]
