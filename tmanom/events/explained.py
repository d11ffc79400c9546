"""How much of a bin the known events explain: any rate between their normal and their level."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin
from tmanom.events.changes import log_change, sides_of
from tmanom.events.open_event import Bounds, OpenEvent


class Explained:
    def __init__(self, now: Bin, events: Iterable[OpenEvent]) -> None:
        self.now = now
        self._bounds = {event: event.bounds(now) for event in events}
        self._references: dict[int, Floats] = {}  # by the id of an expectation, which causes share

    def add(self, event: OpenEvent, bounds: list[Bounds]) -> None:
        self._bounds[event] = bounds
        self._references.clear()

    def reference(self, expected: Floats) -> Floats:
        """`expected`, moved towards the observed rates as far as the events explain them."""
        if id(expected) not in self._references:
            self._references[id(expected)] = self.without((), expected)
        return self._references[id(expected)]

    def without(self, events: Collection[OpenEvent], expected: Floats) -> Floats:
        """Likewise, but the flows of the open ones among `events` are at their normal."""
        return self.at_normal(
            [each for each in events if each.is_open], self.beside(events, expected)
        )

    def beside(self, events: Collection[OpenEvent], expected: Floats) -> Floats:
        """Like `reference`, by all other events than these."""
        low, high = (np.append(expected, 0) for _ in range(2))  # the last takes the columns -1
        for event, bounds in self._bounds.items():
            for side, lowest, highest in bounds if event not in events else ():
                low[side.columns] = np.fmin(low[side.columns], lowest)
                high[side.columns] = np.fmax(high[side.columns], highest)
        observed = self.now.observed
        return np.where(np.isnan(observed), expected, observed.clip(low[:-1], high[:-1]))

    def at_normal(self, events: Iterable[OpenEvent], expected: Floats) -> Floats:
        """`expected`, with the flows of these events at the normal before them."""
        rates = np.append(expected, 0)
        for side in (side for event in events for side in event.sides):
            rates[side.columns] = side.before * side.growth(self.now)
        return rates[:-1]

    def rest(self, cause: Cause, reference: Floats) -> float:
        """The share of a cause's change that is left against `reference`."""
        observed, rests = self.now.observed, []
        for sign, columns in sides_of(cause).items():
            own = columns[~np.isnan(observed[columns])]
            before, after = (
                sign * log_change(observed[own], each[own], self.now.bins.negligible)
                for each in (cause.expected, reference)
            )
            rests.append(
                1 if after == before else min(max(after / before, 0), 1) if before > 0 else 0
            )
        return sum(rests) / len(rests)
