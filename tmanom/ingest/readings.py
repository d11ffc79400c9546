"""What a reader finds in a source, before it is put on a grid."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.errors import InputError
from tmanom.ingest.parsing.units import BPS, Unit
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure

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
    measures: dict[Measure, Readings] = field(default_factory=dict)  # that stand beside these
    of_links: bool = False  # the source itself says that they are links
    is_final: bool = False  # tmanom has made it, so it holds neither totals nor counters
    is_counted: bool = False  # its times are counted from --start
    ends_bins: bool = False  # each time is the end of its bin

    @classmethod
    def of(cls, name: str, matrix: TrafficMatrix) -> Wide:
        wide = cls(name, matrix.times, matrix.flows, matrix.values, BPS, matrix.step, is_final=True)
        measures: dict[Measure, Readings] = {
            measure: replace(wide, values=cells) for measure, cells in matrix.measures.items()
        }
        return replace(wide, estimates=matrix.estimates, measures=measures)

    @classmethod
    def of_records(cls, name: str, sums: TrafficMatrix, measure: Measure) -> Wide:
        """Flow records hold several measures, of which another than bits may be wanted."""
        if measure != "bits" and measure not in sums.measures:
            raise InputError(f"{name}: its records count no {measure}. Give another source.")
        return cls.of(name, sums if measure == "bits" else sums.in_measure(measure))

    def tiles(self) -> Iterable[Tile]:
        return self.values() if callable(self.values) else [(slice(None), slice(None), self.values)]

    def dense(self) -> Floats:
        if not callable(self.values):
            return self.values
        values = np.full((len(self.times), len(self.flows)), np.nan)
        for rows, columns, tile in self.tiles():
            values = values.astype(np.result_type(values, tile), copy=False)
            values[rows, columns] = tile
        return values

    def rows(self, kept: Bools) -> Wide:
        if kept.all():
            return self
        before = np.concatenate([[0], np.cumsum(kept)])

        def tiles() -> Iterator[Tile]:
            for rows, columns, tile in self.tiles():
                first, stop, _ = rows.indices(len(kept))
                yield slice(before[first], before[stop]), columns, tile[kept[rows]]

        estimates = None if self.estimates is None else self.estimates[kept]
        return replace(self, times=self.times[kept], values=tiles, estimates=estimates)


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
    measures: dict[Measure, Readings] = field(default_factory=dict)
    ends_bins: bool = False

    def rows(self, kept: Bools) -> Long:
        """Those rows, without the flows that only the others name."""
        if kept.all():
            return self
        used, columns = np.unique(self.columns[kept], return_inverse=True)
        flows = [self.flows[column] for column in used]
        times, values = self.times[kept], self.values[kept]
        return replace(self, times=times, flows=flows, columns=columns, values=values)


Readings = Wide | Long


def name_of(parts: Sequence[Readings]) -> str:
    return and_more(parts[0].name, len(parts))


def and_more(first: str, count: int) -> str:
    return f"{first} and {count - 1} more" if count > 1 else first


def flow_lists(parts: Iterable[Readings]) -> dict[int, Sequence[Flow]]:
    """The lists of flows by `id`. Files with one header share a list, so its work is done once."""
    return {id(part.flows): part.flows for part in parts}
