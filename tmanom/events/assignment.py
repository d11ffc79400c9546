"""Give each cause of a flagged bin to the event that it belongs to, or to a new one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Floats, Ints, or_zero
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.attribution import attribute, network_jump
from tmanom.events.bins import Bin
from tmanom.events.changes import Attribution, Changes, place_of, sides_of
from tmanom.events.explained import Explained
from tmanom.events.open_event import Bounds, OpenEvent


class BaseAssignment:
    """One bin that was flagged, or that shows a loss. It adds what opens to `events`."""

    def __init__(self, now: Bin, events: list[OpenEvent], least_size: float) -> None:
        self.now, self.events, self.least_size = now, events, least_size
        self.causes: Sequence[Cause] = ()
        self.strongest: dict[OpenEvent, Cause] = {}  # of each event that the bin was flagged for
        self.merged: list[OpenEvent] = []
        self.is_large = not least_size  # whether any change reaches --min-size
        self.explained = Explained(now, events)
        expected, self.spread = (
            each[0] for each in now.bins.scored.expected(slice(now.row, now.row + 1))
        )
        self.recent = np.where(np.isnan(now.recent), expected, now.recent)

    def read_causes(self) -> None:
        strongest, *others = self.now.bins.scored.causes(self.now.row)
        self.causes = [strongest._replace(score=self.now.score), *others]  # it stands for the bin


class Assignment(BaseAssignment):
    """Of flows."""

    def take_flagged(self) -> None:
        self.read_causes()
        if jump := network_jump(self.sudden(self.explained.reference(self.recent))):
            self.place(self.causes[0], jump)
        for cause in self.causes:
            self._take(cause)

    def begin(self, cause: Cause, found: Attribution) -> OpenEvent:
        self.events.append(opened := OpenEvent.open(self.now, cause, found))
        self.strongest[opened] = cause
        self.explained.add(opened, opened.bounds(self.now))
        return opened

    def sudden(self, reference: Floats) -> Changes:
        """The bin against `reference`, with the noise of the short span."""
        return Changes(self.now, reference, self.spread, self.causes)

    def _attribute(self, cause: Cause, without: Sequence[OpenEvent] = ()) -> Attribution:
        """The change behind `cause`, as if the events `without` had not explained their part."""
        closed = [each for each in self.events if not each.is_open]
        reference = self.explained.without(without, cause.expected)
        recent = self.explained.without([*without, *closed], self.recent)
        changes = Changes(self.now, reference, cause.spread, self.causes)
        # The detector moves what it expects with any change that many flows share, so the rates
        # of just before tell the extent of a sudden one better.
        sides = sides_of(cause)
        if self.now.is_sudden(sides, changes.found(place_of(cause, self.now), sides).size):
            changes = self.sudden(self.explained.without(without, self.recent))
        return attribute(cause, changes, recent)

    def _take(self, cause: Cause) -> None:
        rest = self.explained.rest(cause, self.explained.reference(cause.expected))
        if 2 * rest > 1:
            self._take_new(cause, rest)
            return
        change = or_zero(self.now.observed - cause.expected)
        self.is_large |= bool(np.abs(change[cause.columns]).sum() >= self.least_size)
        host = self._host(sides_of(cause), change)
        if host and not self._is_recovery(cause, host):
            self._join(host, cause)

    def _is_recovery(self, cause: Cause, host: OpenEvent) -> bool:
        """Whether the end of another event explains a cause that `host` would hold."""
        alike = [each for each in self.events if each.event.direction == host.event.direction]
        if len(alike) == len(self.events):
            return False
        return 2 * self.explained.rest(cause, self.explained.beside(alike, cause.expected)) <= 1

    def _take_new(self, cause: Cause, rest: float) -> None:
        if cause is self.causes[0]:
            self.place(cause, self._attribute(cause))
        elif cause.score * rest**2 >= 1:
            # Beside a stronger change, it may be only what is expected of this series that moved.
            found = self._attribute(cause)
            if self.now.step(found.sides) > tuning.MINOR * found.size:
                self.place(cause, found)

    def place(self, cause: Cause, found: Attribution) -> OpenEvent | None:
        """Open an event for a change that none explains, unless it belongs to one all the same."""
        if found.size <= 0 or found.size < self.least_size:
            return None
        self.is_large = True
        if 0 < cause.score < self._magnification(found):
            return None
        twins = (each for each in self._open() if each.is_at(found))
        host = next(twins, None) or self._host(found.sides, found.change)
        if inside := self._inside(found):
            self._widen(inside, cause, found)
        elif host and self._is_part_of(host, found):
            self._join(host, cause)
        elif late := self._late(found):
            late.extend(self.now)
            (side,) = late.sides
            self.explained.add(late, [Bounds(side, 0.0, np.inf)])
        else:
            return self.begin(cause, found)
        return None

    def _magnification(self, found: Attribution) -> float:
        """By how much a sampling change enlarges a rise, and so the score that it needs."""
        return max(
            (
                each.event.factor or 0
                for each in self.events
                if each.event.kind == "sampling-change"
                and each.is_followed
                and 1 in found.sides
                and np.isin(found.columns, each.columns).all()
            ),
            default=0,
        )

    def _host(self, sides: dict[int, Ints], change: Floats) -> OpenEvent | None:
        """The narrowest open event that has most of this change, in the same direction."""
        sizes, totals = {}, {}
        for sign, columns in sides.items():
            sizes[sign] = np.zeros(len(change) + 1, change.dtype)
            sizes[sign][columns] = own = np.maximum(sign * change[columns], 0)
            totals[sign] = own.sum()
        hosts = [
            event
            for event in self._open()
            if any(
                side.sign in sides and 2 * sizes[side.sign][side.columns].sum() > totals[side.sign]
                for side in event.sides
            )
            and (len(sides) == 1 or len(event.sides) > 1 or event.is_young(self.now))
        ]
        return min(hosts, key=lambda event: len(event.columns), default=None)

    def _is_part_of(self, event: OpenEvent, found: Attribution) -> bool:
        """A new change in one corner of a settled event is an event of its own."""
        if event.location.scope == "move":
            is_named = found.location in event.location.parts
            return is_named or found.location.scope in ("move", "flow")
        is_corner = 2 * len(found.columns) <= len(event.columns)
        return event.is_young(self.now) or not (
            is_corner and self.now.is_sudden(found.sides, found.size)
        )

    def _late(self, found: Attribution) -> OpenEvent | None:
        """The fall whose traffic this rise is, counted late."""
        for each in self._open():
            is_next = self.now.start - each.seen_until < self.now.bins.quiet_gap
            is_reverse = (each.event.direction, found.direction) == ("down", "up")
            is_there = each.location == found.location and found.size < 2 * each.event.size_bps
            if is_next and is_reverse and is_there:
                return each
        return None

    def _join(self, event: OpenEvent, cause: Cause) -> None:
        is_new = event not in self.strongest or len(cause.columns) > len(event.columns)
        self.strongest.setdefault(event, cause)
        if is_new and (event.is_young(self.now) or event.is_slow):
            found = self._attribute(cause, [event])
            if event in (inside := self._inside(found)):
                self._widen(inside, cause, found)

    def _inside(self, found: Attribution) -> list[OpenEvent]:
        """The events, oldest first, that began with the wider `found`, or crept on with it."""
        is_slow = not self.now.is_sudden(found.sides, found.size)
        return [
            event
            for event in self._open()
            if (event.is_young(self.now) or (event.is_slow and is_slow))
            and len(event.columns) < len(found.columns)
            and all(side.is_within(found.sides.get(side.sign, ())) for side in event.sides)
        ]

    def _widen(self, inside: Sequence[OpenEvent], cause: Cause, found: Attribution) -> None:
        first, *others = inside
        expected = self.explained.at_normal(inside, found.expected)
        change = or_zero(self.now.observed - expected)
        first.widen(self.now, cause, replace(found, expected=expected, change=change))
        self.strongest.setdefault(first, cause)
        self.merged += others
        self.explained.add(first, first.bounds(self.now))

    def _open(self) -> list[OpenEvent]:
        return [each for each in self.events if each.is_open and each not in self.merged]
