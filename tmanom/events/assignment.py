"""Give each cause of a flagged bin to the event that it belongs to, or to a new one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector.cause import Cause
from tmanom.events.attribution import Attribution, attribute, log_change
from tmanom.events.bins import Bin
from tmanom.events.open_event import OpenEvent


class Assignment:
    """One flagged bin. It adds the events that open to `events`."""

    def __init__(
        self, now: Bin, causes: Sequence[Cause], events: list[OpenEvent], least_size: float
    ) -> None:
        self.now, self.causes, self.events, self.least_size = now, causes, events, least_size
        self.strongest: dict[OpenEvent, Cause] = {}  # of each event that the bin was flagged for
        self.merged: list[OpenEvent] = []
        self.caught_up: list[OpenEvent] = []
        self.is_large = not least_size  # whether any change reaches --min-size
        self._bounds = {each: each.bounds(now) for each in events}
        self._observed = np.nan_to_num(now.observed)
        self._references: dict[int, Floats] = {}  # by the id of an expectation, which causes share
        for cause in causes:
            self._take(cause)

    def _take(self, cause: Cause) -> None:
        if id(cause.expected) not in self._references:
            self._references[id(cause.expected)] = self._reference(cause)
        reference = self._references[id(cause.expected)]
        rest = self._unexplained(cause, reference)
        if 2 * rest <= 1:
            change = np.where(np.isnan(self.now.observed), 0, self._observed - cause.expected)
            self.is_large |= bool(np.abs(change[cause.columns]).sum() >= self.least_size)
            if host := self._host(_sides_of(cause), change):
                self._join(host, cause)
        elif cause is self.causes[0] or cause.score * rest**2 >= 1:
            found = attribute(self.now, cause, reference, self.causes)
            if found.size > 0 and found.size >= self.least_size:
                self.is_large = True
                self._place(cause, found)

    def _reference(self, cause: Cause, without: Sequence[OpenEvent] = ()) -> Floats:
        """What is expected once the known events have explained all that they can.

        The flows of the events `without` are expected at the normal before those.
        """
        low, high = (np.append(cause.expected, 0) for _ in range(2))  # the last is for columns -1
        for event, bounds in self._bounds.items():
            for side, home, level in bounds if event not in without else ():
                towards, away = (np.minimum, np.maximum)[:: side.sign]
                near, far = (low, high)[:: side.sign]
                near[side.columns] = towards(near[side.columns], home)
                if event.is_followed:
                    far[side.columns] = away(far[side.columns], level)
        for event in without:
            for side in event.sides:
                low[side.columns] = high[side.columns] = side.before * side.growth(self.now)
        return np.where(
            np.isnan(self.now.observed),
            low[:-1],
            self._observed.clip(low[:-1], high[:-1]),
        )

    def _unexplained(self, cause: Cause, reference: Floats) -> float:
        """The share of a cause's change that is left against `reference`."""
        whole = rest = 0.0
        for sign, columns in _sides_of(cause).items():
            own = columns[~np.isnan(self.now.observed[columns])]
            if np.array_equal(reference[own], cause.expected[own]):
                whole, rest = whole + 1, rest + 1
                continue
            before, after = (
                sign * log_change(self._observed[own], each[own], self.now.bins.negligible)
                for each in (cause.expected, reference)
            )
            whole, rest = whole + 1, rest + (min(max(after / before, 0), 1) if before > 0 else 0)
        return rest / whole

    def _host(self, sides: dict[int, Ints], change: Floats) -> OpenEvent | None:
        """The narrowest open event that has most of this change, in the same direction."""
        sizes = {sign: np.zeros(len(change) + 1) for sign in (-1, 1)}
        for sign, columns in sides.items():
            sizes[sign][columns] = np.maximum(sign * change[columns], 0)
        whole = sum(float(each.sum()) for each in sizes.values())
        hosts = [
            event
            for event in self._open()
            if 2 * sum(sizes[side.sign][side.columns].sum() for side in event.sides) > whole
        ]
        return min(hosts, key=lambda event: len(event.columns), default=None)

    def _place(self, cause: Cause, found: Attribution) -> None:
        """Open an event for a change that none explains, unless it is one that is getting worse."""
        host = self._host(found.sides, found.change)
        if host and not self._is_part_of(host, found):
            host = None
        if host := host or next(iter(self._inside(found)), None):
            self._join(host, cause)
        elif late := self._late(found):
            self.caught_up.append(late)
            (side,) = late.sides
            self._bounds[late] = [(side, self._observed[side.columns], side.before)]
            self._references.clear()
        else:
            self.events.append(opened := OpenEvent.open(self.now, cause, found))
            self.strongest[opened] = cause
            self._renew(opened)

    def _is_part_of(self, event: OpenEvent, found: Attribution) -> bool:
        """A new change in one corner of a settled event is an event of its own."""
        is_narrower = 2 * len(found.columns) <= len(event.columns)
        return not is_narrower or event.is_young(self.now) or event.location.scope == "move"

    def _late(self, found: Attribution) -> OpenEvent | None:
        """The fall whose traffic this rise is, counted a bin late."""
        for each in self._open():
            is_next = self.now.start - each.seen_until < self.now.bins.quiet_gap
            is_reverse = (each.event.direction, found.direction) == ("down", "up")
            is_there = each.location == found.location and found.size < 2 * each.event.size_bps
            if is_next and is_reverse and is_there:
                return each
        return None

    def _join(self, event: OpenEvent, cause: Cause) -> None:
        self.strongest.setdefault(event, cause)
        if event.event.start == self.now.start or not self._may_widen(event):
            return
        if cause is not self.strongest[event] and len(cause.columns) <= len(event.columns):
            return
        found = attribute(self.now, cause, self._reference(cause, [event]), self.causes)
        if event in (inside := self._inside(found)):
            found = (
                attribute(self.now, cause, self._reference(cause, inside), self.causes)
                if len(inside) > 1
                else found
            )
            first, *others = inside
            first.widen(self.now, cause, found)
            self.strongest.setdefault(first, cause)
            self.merged += others
            self._renew(first)

    def _inside(self, found: Attribution) -> list[OpenEvent]:
        """The events, oldest first, that turn out to have been a part of the wider `found`."""
        return [
            event
            for event in self._open()
            if self._may_widen(event)
            and len(event.columns) < len(found.columns)
            and all(
                np.isin(side.columns, found.sides.get(side.sign, [])).all() for side in event.sides
            )
        ]

    def _may_widen(self, event: OpenEvent) -> bool:
        return event.is_young(self.now) or event.is_slow

    def _open(self) -> list[OpenEvent]:
        return [each for each in self.events if each.is_open and each not in self.merged]

    def _renew(self, event: OpenEvent) -> None:
        self._bounds[event] = event.bounds(self.now)
        self._references.clear()


def _sides_of(cause: Cause) -> dict[int, Ints]:
    if cause.level == "shift":
        return {-1: cause.columns[:1], 1: cause.columns[1:]}
    return {1 if cause.rose else -1: cause.columns}
