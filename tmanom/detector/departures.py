"""Observed against expected traffic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.subspace.svd import row_blocks


class Cells(NamedTuple):
    """Bins by flows, as shares of the usual total. An unmeasured cell is 0 in the first two."""

    residual: Floats
    expected: Floats
    spread: Floats
    hours: Ints


@dataclass(frozen=True, eq=False)
class Departures:
    """Bins by flows, in bit/s."""

    observed: Floats
    expected: Floats
    spread: Floats  # each cell's noise
    hours: Ints  # each bin's hour on the local clock
    total: float  # the network's usual traffic

    def rows(self, rows: slice) -> Departures:
        return Departures(
            self.observed[rows],
            self.expected[rows],
            self.spread[rows],
            self.hours[rows],
            self.total,
        )

    def blocks(self) -> list[slice]:
        """Runs of rows small enough for the processor's cache."""
        return list(row_blocks(len(self.observed), 32 * self.observed.shape[1]))

    def cells(self, rows: slice | Ints) -> Cells:
        expected = (self.expected[rows] / self.total).astype(np.float32, copy=False)
        residual = self.observed[rows] / self.total - expected
        missing = np.isnan(residual)
        if missing.any():
            residual[missing] = expected[missing] = 0
        return Cells(residual, expected, self.spread[rows] / self.total, self.hours[rows])

    def squared_residual(self) -> Floats:
        """The textbook Q, in (bit/s) squared, over the measured cells."""
        parts = (self.observed[rows] - self.expected[rows] for rows in self.blocks())
        return np.concatenate([np.nansum(np.square(part, dtype=float), axis=1) for part in parts])
