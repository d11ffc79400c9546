"""Copying tables into the one array that the matrix keeps."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, row_blocks
from tmanom.errors import InputError
from tmanom.ingest.grid.steps import MICROSECOND, microseconds
from tmanom.ingest.grid.values import without_impossible
from tmanom.ingest.limits import MAX_BPS
from tmanom.ingest.parsing.units import BPS
from tmanom.ingest.readings import Wide, flow_lists
from tmanom.parallel import in_parallel
from tmanom.traffic.matrix import Flow, columns_of

log = logging.getLogger(__name__)

_SAME_VALUE = 1e-5  # relative difference: what float32 and a change of unit may cause


class Filler:
    """Places the rows at `times` in `bins`, a tile at a time, and averages those that share one."""

    def __init__(self, times: Ints, bins: Ints, flows: tuple[Flow, ...]) -> None:
        self._times, self._bins, self._flows = times, bins, flows
        self._is_crowded = bool((np.diff(bins) == 0).any())
        # Readings that share a bin get a row each, until they are averaged.
        self._rows = np.arange(len(times)) if self._is_crowded else bins

    def fill(self, tables: Sequence[Wide], steps: Sequence[int], *, quiet: bool = False) -> Floats:
        values = self._allocate(self._rows[-1] + 1)
        is_written = np.zeros(len(values), dtype=bool)
        places = {key: columns_of(own, self._flows) for key, own in flow_lists(tables).items()}
        overlaps = []
        for table, step in zip(tables, steps, strict=True):
            times = microseconds(table.times)
            inside = (times >= self._times[0]) & (times <= self._times[-1])
            rows = np.full(len(times), -1)
            rows[inside] = self._rows[np.searchsorted(self._times, times[inside])]
            factor = (table.unit or BPS).to_bps(step * MICROSECOND)
            merge = bool(is_written[rows[inside]].any())
            if _copy(table, factor, values, rows, places[id(table.flows)], merge=merge):
                overlaps.append(table.name)
            is_written[rows[inside]] = True
        if overlaps and not quiet:
            log.warning(
                "%s%s: an earlier file has other values for the same times; the later are used.",
                *(overlaps[0], f" and {len(overlaps) - 1} more" if overlaps[1:] else ""),
            )
        if not self._is_crowded:
            return values
        means = pd.DataFrame(values, copy=False).groupby(self._bins).mean()
        values = self._allocate(self._bins[-1] + 1)
        values[means.index] = means.to_numpy()
        return values

    def _allocate(self, rows: int) -> Floats:
        try:
            values = np.empty((rows, len(self._flows)), np.float32)
        except MemoryError as error:
            raise InputError(
                f"{rows:,} bins of {len(self._flows):,} flows do not fit in memory. "
                "Read a shorter span."
            ) from error
        in_parallel(lambda rows: values[rows].fill(np.nan), row_blocks(*values.shape))
        return values


def _copy(
    table: Wide, factor: float, values: Floats, rows: Ints, columns: Ints, *, merge: bool
) -> bool:
    """Copy `table` to `rows` (-1 drops a row), and say whether that changed known cells."""
    changed = False
    for down, across, tile in table.tiles():
        describe = partial(_describe, table, down, across)
        tile = without_impossible(tile, MAX_BPS / factor, table.name, describe)
        wanted = rows[down] >= 0
        tile = tile if wanted.all() else tile[wanted]
        tile = tile if factor == 1 else np.multiply(tile, factor, dtype=np.float64)
        place = _place(rows[down][wanted], columns[across])
        if merge:
            changed |= bool((abs(values[place] - tile) > _SAME_VALUE * tile).any())
            tile = np.where(np.isnan(tile), values[place], tile)
        values[place] = tile
    return changed


def _place(rows: Ints, columns: Ints) -> tuple[slice | Ints, ...]:
    """An index for those rows and columns, with slices where possible since they copy faster."""
    down, across = (
        slice(each[0], each[-1] + 1) if len(each) and (np.diff(each) == 1).all() else each
        for each in (rows, columns)
    )
    if isinstance(down, slice) or isinstance(across, slice):
        return down, across
    return np.ix_(rows, columns)


def _describe(table: Wide, down: slice, across: slice, row: int, column: int) -> str:
    return f"{table.flows[across][column]} at {table.times[down][row]}"
