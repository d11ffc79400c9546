"""What a reader finds in a source, before it is put on a grid."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.ingest.parsing.units import BPS, Unit
from tmanom.traffic.matrix import Flow, TrafficMatrix

Tile = tuple[slice, slice, Floats]  # rows, columns, and the values there


@dataclass(frozen=True, eq=False)
class Wide:
    """Times by flows, both in any order. NaN is a cell that was not measured."""

    name: str  # of the source, for messages
    times: pd.DatetimeIndex  # in UTC
    flows: Sequence[Flow]
    values: Floats | Callable[[], Iterable[Tile]]  # a large file is read a tile at a time
    unit: Unit | None = None  # None for bare numbers, which are in --unit
    step: pd.Timedelta | None = None  # when the source states it
    estimates: Floats | None = None

    @classmethod
    def of(cls, name: str, matrix: TrafficMatrix) -> Wide:
        return cls(
            name, matrix.times, matrix.flows, matrix.values, BPS, matrix.step, matrix.estimates
        )

    def tiles(self) -> Iterable[Tile]:
        return self.values() if callable(self.values) else [(slice(None), slice(None), self.values)]

    def dense(self) -> Floats:
        values = np.full((len(self.times), len(self.flows)), np.nan)
        for rows, columns, tile in self.tiles():
            values[rows, columns] = tile
        return values


@dataclass(frozen=True, eq=False)
class Long:
    """One reading a row. A flow with no row in a bin was not measured there."""

    name: str
    times: pd.DatetimeIndex
    flows: Sequence[Flow]
    columns: Ints  # of each reading, the position of its flow in `flows`
    values: Floats
    unit: Unit | None = None
    step: pd.Timedelta | None = None

    @classmethod
    def of(cls, wide: Wide) -> Long:
        values = wide.dense()
        rows, columns = np.nonzero(~np.isnan(values))
        cells = values[rows, columns]
        return cls(wide.name, wide.times[rows], wide.flows, columns, cells, wide.unit, wide.step)


Readings = Wide | Long
