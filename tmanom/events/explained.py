"""How much of a bin the known events explain: any rate between their normal and their level."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from tmanom.arrays import Floats, has_unknown, with_spare
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin
from tmanom.events.changes import log_change, sides_of
from tmanom.events.open_event import Bounds, OpenEvent


class Explained:
    def __init__(self, now: Bin, events: Iterable[OpenEvent]) -> None:
        self.now = now
        self._bounds = {event: event.bounds(now) for event in events}
        # By the id of an expectation, which causes share, and the events that are left out.
        self._references: dict[tuple[int, frozenset[OpenEvent]], tuple[Floats, Floats]] = {}

    def add(self, event: OpenEvent, bounds: list[Bounds]) -> None:
        self._bounds[event] = bounds
        self._references.clear()

    def reference(self, expected: Floats) -> Floats:
        """`expected`, moved towards the observed rates as far as the events explain them."""
        return self.beside((), expected)

    def without(self, events: Collection[OpenEvent], expected: Floats) -> Floats:
        """Likewise, but the flows of the open ones among `events` are at their normal."""
        return self.at_normal(
            [each for each in events if each.is_open], self.beside(events, expected)
        )

    def beside(self, events: Collection[OpenEvent], expected: Floats) -> Floats:
        """Like `reference`, by all other events than these. The array must not be changed."""
        key = id(expected), frozenset(events)
        if key not in self._references:  # it holds `expected`, so that the id stays its own
            self._references[key] = expected, self._moved(expected, events)
        return self._references[key][1]

    def _moved(self, expected: Floats, events: Collection[OpenEvent]) -> Floats:
        low, high = with_spare(expected), with_spare(expected)
        for event, bounds in self._bounds.items():
            for side, lowest, highest in bounds if event not in events else ():
                low[side.columns] = np.fmin(low[side.columns], lowest)
                high[side.columns] = np.fmax(high[side.columns], highest)
        observed = self.now.observed
        found = np.minimum(np.maximum(observed, low[:-1]), high[:-1])
        return np.where(np.isnan(observed), expected, found) if has_unknown(found) else found

    def at_normal(self, events: Iterable[OpenEvent], expected: Floats) -> Floats:
        """`expected`, with the flows of these events at the normal before them."""
        rates = with_spare(expected)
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
