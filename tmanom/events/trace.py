"""The whole network's residuals during an event, gathered bin by bin."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from tmanom.arrays import Floats, or_zero, pick
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin
from tmanom.events.event import Trace
from tmanom.traffic.matrix import Flow, columns_of

MAX_SIZES = 4096


@dataclass(eq=False)
class TraceSums:
    flows: tuple[Flow, ...]
    total: float
    sums: Floats  # residual, expected and spread by flows, over the flagged bins
    flagged: int = 0
    sizes: list[float] = field(default_factory=list)

    @classmethod
    def empty(cls, now: Bin) -> TraceSums:
        return cls(now.model.flows, now.model.total, np.zeros((3, len(now.model.flows))))

    def add(self, now: Bin, cause: Cause, position: int, size: float) -> None:
        """Take in a flagged bin, which is `position` bins after the event's start."""
        if now.model.flows != self.flows:
            self.sums = pick(self.sums, columns_of(now.model.flows, self.flows), 0)
            self.flows = now.model.flows
        self.sums += [or_zero(now.observed - cause.expected), cause.expected, cause.spread]
        self.flagged += 1
        if position < MAX_SIZES:
            self.sizes += [0.0] * (position - len(self.sizes)) + [size]

    def trace(self) -> Trace:
        residual, expected, spread = (self.sums / self.flagged).astype(np.float32)
        return Trace(self.flows, residual, expected, spread, np.array(self.sizes), self.total)
