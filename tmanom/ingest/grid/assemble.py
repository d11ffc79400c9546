"""The one place where timed readings become a traffic matrix."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import InputError
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.flags import use
from tmanom.ingest.grid.series import impossible_value, join_series
from tmanom.ingest.grid.steps import (
    check_steady,
    check_strays,
    finer_step,
    infer_step,
    microseconds,
    snap,
    timestamp,
)
from tmanom.ingest.limits import MAX_BPS, check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.nodes import with_one_spelling
from tmanom.ingest.parsing.units import BPS, BYTES, parse_unit
from tmanom.ingest.readings import Long, Readings, Wide
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import format_duration, parse_duration

log = logging.getLogger(__name__)

_TOTALS = {"total", "grand total", "subtotal", "sum"}
_TICK = pd.Timedelta(microseconds=1)


def to_matrix(
    parts: Sequence[Readings],
    options: ReadOptions,
    since: pd.Timestamp | None = None,
    until: pd.Timestamp | None = None,
) -> TrafficMatrix:
    """Put `parts` on one grid, in bit/s, keeping the bins that start from `since` to `until`.

    Follows `options.unit`, `step` and `counters`. Where parts overlap, the later one is used.
    """
    use("step")
    asked = parse_duration(options.step, "--step") // _TICK if options.step else None
    names = parts[0].name if len(parts) == 1 else "the sources"
    tables = [
        _without_duplicates(part)
        for part in _as_wide(with_one_spelling(parts), options, asked)
        if len(part.times)
    ]
    if not tables:
        raise NoRowsError(f"{names}: there are no rows of traffic. Check the export.")
    steps = _own_steps(tables, asked)
    step = asked or max(steps)
    times = np.unique(np.concatenate([microseconds(table.times) for table in tables]))
    starts = _bin_starts(times, min(steps), step)
    kept = np.ones(len(times), dtype=bool)
    if since is not None:
        kept &= starts >= since.value // 1000
    if until is not None:
        kept &= starts < until.value // 1000
    if not kept.any():
        span = " to ".join(timestamp(each).isoformat() for each in times[[0, -1]])
        raise NoRowsError(
            f"{names}: there is no traffic in the span asked for; it runs from {span}. "
            "Check --since."
        )
    times, starts = times[kept], starts[kept]
    check_strays(times)
    bins = (starts - starts[0]) // step
    flows = tuple(sorted(set().union(*{id(each.flows): each.flows for each in tables}.values())))
    check_size(max(int(bins[-1]) + 1, len(times)), len(flows))
    if sums := [flow for flow in flows if _TOTALS.intersection(map(str.lower, flow))]:
        log.warning("%s: %s is read as a flow. If it sums others, remove it.", names, sums[0])

    filler = _Filler(times, bins, flows)
    values = filler.fill(tables, steps)
    if all(np.isnan(row).all() for row in values):
        raise NoRowsError(f"{names}: every cell is empty. Check the export.")
    estimated = [
        (replace(table, values=table.estimates), own)
        for table, own in zip(tables, steps, strict=True)
        if table.estimates is not None
    ]
    estimates = filler.fill(*zip(*estimated, strict=True), quiet=True) if estimated else None
    return TrafficMatrix(timestamp(starts[0]), step * _TICK, flows, values, estimates)


def _as_wide(parts: Sequence[Readings], options: ReadOptions, asked: int | None) -> list[Wide]:
    """Wide tables that each state their unit."""
    bare = parse_unit(options.unit, BYTES if options.counters else BPS)
    tables: list[Wide] = []
    series = defaultdict(list)
    for part in parts:
        unit = part.unit or bare
        is_counter = options.counters and not (part.unit and part.unit.is_rate)
        if not part.unit:
            use("unit")
        if is_counter:
            use("counters")
        if isinstance(part, Long) or is_counter:
            long = part if isinstance(part, Long) else Long.of(part)
            series[unit, part.step, is_counter].append(long)
        else:
            tables.append(replace(part, unit=unit))
    return tables + [
        join_series(group, unit, asked, counters=is_counter)
        for (unit, _, is_counter), group in series.items()
    ]


def _without_duplicates(table: Wide) -> Wide:
    if len(table.times) == 1 or table.times.is_unique:
        return table
    rows = pd.DataFrame(table.dense()).groupby(table.times)
    low, high = rows.min(), rows.max()
    if (differs := (low < high).any(axis=1)).any():
        raise InputError(
            f"{table.name}: the time {differs.idxmax()} has duplicate rows with different values. "
            "Keep one; if the clocks went back then, give --timezone."
        )
    first = table.times[table.times.duplicated()][0]
    log.warning("%s: the time %s has a duplicate row; each counts once.", table.name, first)
    return replace(table, times=pd.DatetimeIndex(high.index), values=high.to_numpy())


def _own_steps(tables: Sequence[Wide], asked: int | None) -> list[int]:
    """The length of each table's own bins, which --step may merge but cannot split."""
    stated = [table.step // _TICK if table.step else 0 for table in tables]
    if asked and max(stated) > asked:
        raise InputError(
            f"{tables[int(np.argmax(stated))].name}: its bins are "
            f"{format_duration(max(stated) * _TICK)} long. Give a --step of at least that."
        )
    if all(stated):
        return stated
    loose = [microseconds(table.times) for table in tables if not table.step]
    # Files of several rows show the step themselves, even if each is polled at its own second.
    found = infer_step(np.concatenate([np.diff(np.sort(times)) for times in loose]))
    found = found or infer_step(np.diff(np.unique(np.concatenate(loose))))
    of_volumes = any(not (table.step or (table.unit or BPS).is_rate) for table in tables)
    step = finer_step(found, asked, of_volumes=of_volumes) or max(stated)
    if not step:
        raise InputError(
            f"{tables[0].name}: one time does not show how long a bin is. Give --step."
        )
    if of_volumes and not asked:
        check_steady(np.unique(np.concatenate(loose)), step, tables[0].name)
    return [own or step for own in stated]


def _bin_starts(times: Ints, finest: int, step: int) -> Ints:
    starts = snap(times, finest)
    if moved := np.count_nonzero(starts != times):
        log.info(
            "Moved %d times by up to %.3g s onto a grid of %s.",
            *(moved, abs(starts - times).max() / 1e6, format_duration(finest * _TICK)),
        )
    if step > finest:
        log.info("Averaged the readings into bins of %s.", format_duration(step * _TICK))
        return starts // step * step
    return starts


class _Filler:
    """Copies tables into the one array that the matrix keeps, a tile at a time."""

    def __init__(self, times: Ints, bins: Ints, flows: tuple[Flow, ...]) -> None:
        self._times, self._bins = times, bins
        self._column_of = {flow: column for column, flow in enumerate(flows)}
        self._is_crowded = bool((np.diff(bins) == 0).any())
        # Readings that share a bin get a row each, until they are averaged.
        self._rows = np.arange(len(times)) if self._is_crowded else bins

    def fill(self, tables: Sequence[Wide], steps: Sequence[int], *, quiet: bool = False) -> Floats:
        values = self._allocate(self._rows[-1] + 1)
        is_written = np.zeros(len(values), dtype=bool)
        overlaps = []
        for table, step in zip(tables, steps, strict=True):
            times = microseconds(table.times)
            inside = (times >= self._times[0]) & (times <= self._times[-1])
            rows = np.where(
                inside,
                self._rows[np.searchsorted(self._times, times * inside + self._times[0] * ~inside)],
                -1,
            )
            factor = (table.unit or BPS).to_bps(step * _TICK)
            if self._copy(table, factor, values, rows, merge=is_written[rows[inside]].any()):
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
            return np.full((rows, len(self._column_of)), np.nan, dtype=np.float32)
        except MemoryError as error:
            raise InputError(
                f"{rows:,} bins of {len(self._column_of):,} flows do not fit in memory. "
                "Read a shorter span."
            ) from error

    def _copy(self, table: Wide, factor: float, values: Floats, rows: Ints, *, merge: bool) -> bool:
        """Copy `table` to `rows` (-1 drops a row), and say whether that changed known cells."""
        columns = np.array([self._column_of[flow] for flow in table.flows])
        changed = False
        for down, across, tile in table.tiles():
            _check_values(table, down, across, tile, MAX_BPS / factor)
            wanted = rows[down] >= 0
            tile = tile if wanted.all() else tile[wanted]
            tile = tile if factor == 1 else np.multiply(tile, factor, dtype=np.float64)
            place = _place(rows[down][wanted], columns[across])
            if merge:
                changed |= bool((abs(values[place] - tile) > 1e-5 * tile).any())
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


def _check_values(table: Wide, down: slice, across: slice, tile: Floats, most: float) -> None:
    if np.fmin.reduce(tile, axis=None) < 0 or np.fmax.reduce(tile, axis=None) > most:
        row, column = np.argwhere((tile < 0) | (tile > most))[0]
        place = f"{table.name}: {table.flows[across][column]} at {table.times[down][row]}"
        raise impossible_value(place, tile[row, column])
