"""The one place where timed readings become a traffic matrix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, known_mean, known_median
from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.grid.counters import refuse_counters
from tmanom.ingest.grid.series import is_counter, join_series, without_impossible
from tmanom.ingest.grid.steps import (
    MICROSECOND,
    SECOND,
    check_volumes,
    in_span,
    microseconds,
    own_step,
    snap,
    timestamp,
)
from tmanom.ingest.grid.strays import check_gaps, without_strays
from tmanom.ingest.limits import MAX_BPS, check_size
from tmanom.ingest.parsing.nodes import with_one_spelling
from tmanom.ingest.parsing.totals import report_totals, total_names
from tmanom.ingest.parsing.units import BPS, BYTES, parse_unit
from tmanom.ingest.readings import Long, Readings, Wide, flow_lists
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.quantities import format_duration, format_rate, parse_duration

_SAME_VALUE = 1e-5  # relative difference: what float32 and a change of unit may cause
_ANY_CAPACITY = 1e15  # bit/s: more than the largest networks carry in all
_MAX_UTILISATION = 1.5  # framing and a late poll can put a full link over 1, but not this far


def to_matrix(parts: Sequence[Readings], context: Context) -> TrafficMatrix:
    """Put `parts` on one grid, in bit/s. Where they overlap, the later one is used."""
    options, name = context.options, context.source
    context.use("step")
    asked = parse_duration(options.step, "--step") // MICROSECOND if options.step else None
    is_final = all(isinstance(part, Wide) and part.is_final for part in parts)
    may_be_counters = not options.counters and not all(p.unit and p.unit.is_rate for p in parts)
    parts = [part.rows(np.asarray(part.times.notna())) for part in parts]  # those were refused
    parts = without_strays(with_one_spelling(parts, context), asked, context)
    parts = [part for part in parts if len(part.times)]
    if not (tables := [table for table in _as_wide(parts, asked, context) if len(table.times)]):
        raise NoRowsError(f"{name}: there are no rows of traffic. Check the export.")
    steps = _own_steps(tables, asked)
    tables = [_with_step(t, own * MICROSECOND) for t, own in zip(tables, steps, strict=True)]
    step = asked or max(steps)
    times = np.unique(np.concatenate([microseconds(table.times) for table in tables]))
    starts = _bin_starts(times, min(steps), step, context)
    if step > min(steps) and times[-1] + 1.5 * min(steps) < starts[-1] + step:
        context.report.partial_bins.add(int(starts[-1] // SECOND))
    kept = in_span(starts, context.since, context.until)
    if context.whole_bins:  # at the ends only, since files that follow one another fill theirs
        is_whole = ~np.isin(starts // SECOND, list(context.report.partial_bins))
        kept &= np.maximum.accumulate(is_whole) & np.maximum.accumulate(is_whole[::-1])[::-1]
    if not kept.any():
        span = " to ".join(timestamp(time).isoformat() for time in times[[0, -1]])
        raise NoRowsError(
            f"{name}: there is no traffic in the span asked for; it runs from {span}. "
            "Check --since and --until."
        )
    times, starts = times[kept], starts[kept]
    check_gaps(times)
    bins = (starts - starts[0]) // step
    listed = tuple(dict.fromkeys(chain(*flow_lists(parts).values())))
    flows = tuple(sorted(listed))
    check_size(max(int(bins[-1]) + 1, len(times)), len(flows))

    filler = _Filler(times, bins, flows)
    values = filler.fill(tables, context)
    if all(np.isnan(row).all() for row in values):
        raise NoRowsError(f"{name}: every cell is empty. Check the export.")
    estimates = None
    if estimated := [replace(t, values=t.estimates) for t in tables if t.estimates is not None]:
        estimates = filler.fill(estimated, replace(context, is_quiet=True))
    start, length = timestamp(starts[0]), step * MICROSECOND
    of_volumes = not any((table.unit or BPS).is_rate for table in tables)
    matrix = TrafficMatrix(
        start, length, flows, values, estimates, source_order=listed, of_volumes=of_volumes
    )
    if may_be_counters:
        unit = context.report.bare_units[context.measure] = (tables[0].unit or BPS).to_bps(length)
        refuse_counters(matrix, unit, context)
    if is_final:
        return matrix
    return within_capacity(_without_totals(matrix, context), _ANY_CAPACITY, context)


def _as_wide(parts: Sequence[Readings], asked: int | None, context: Context) -> list[Wide]:
    """Wide tables that each state their unit, and have one row for each time."""
    options = context.options
    bare = parse_unit(options.unit, BYTES if options.counters else BPS)
    tables: list[Wide] = []
    series = defaultdict(list)
    for part in parts:
        if not part.unit:
            context.use("unit")
        if counts := is_counter(part, options):
            context.use("counters")
        if isinstance(part, Long) or counts or (len(part.times) > 1 and not part.times.is_unique):
            series[part.unit or bare, part.step, counts, part.ends_bins].append(part)
        else:
            tables.append(replace(part, unit=part.unit or bare))
    for (unit, *_), group in series.items():
        tables += join_series(group, unit, asked, context)
    return tables


def _with_step(table: Wide, step: pd.Timedelta) -> Wide:
    starts = table.times - step if table.ends_bins else table.times
    return replace(table, times=starts, step=step, ends_bins=False)


def _without_totals(matrix: TrafficMatrix, context: Context) -> TrafficMatrix:
    totals = total_names(matrix.nodes, only_plain=context.options.links)  # there * is the edge
    if not totals:
        return matrix
    means = np.nan_to_num(known_mean(matrix.values))
    if not report_totals(totals, dict(zip(matrix.flows, means.tolist(), strict=True)), context):
        return matrix
    kept = [flow for flow in matrix.source_order if not totals.intersection(flow)]
    return replace(matrix.with_flows(sorted(kept)), source_order=tuple(kept))


def _own_steps(tables: Sequence[Wide], asked: int | None) -> list[int]:
    """The length of each table's own bins, which --step may merge but cannot split."""
    stated = [table.step // MICROSECOND if table.step else 0 for table in tables]
    if asked and max(stated) > asked:
        raise InputError(
            f"{tables[int(np.argmax(stated))].name}: its bins are "
            f"{format_duration(max(stated) * MICROSECOND)} long. Give a --step of at least that."
        )
    if all(stated):
        return stated
    loose = [microseconds(table.times) for table in tables if not table.step]
    # Files of several rows show the step themselves, even if each is polled at its own second.
    intervals: Ints = np.concatenate([np.diff(np.sort(times)) for times in loose])
    step = own_step(intervals, np.concatenate(loose), asked) or max(stated)
    if not step:
        raise InputError(
            f"{tables[0].name}: one time does not show how long a bin is. Give --step."
        )
    if any(not table.step and (table.unit or BPS).needs_step for table in tables):
        check_volumes(np.unique(np.concatenate(loose)), step, asked, tables[0].name)
    return [own or step for own in stated]


def _bin_starts(times: Ints, finest: int, step: int, context: Context) -> Ints:
    starts = snap(times, finest)
    if moved := np.count_nonzero(starts != times):
        most, grid = abs(starts - times).max() / SECOND, format_duration(finest * MICROSECOND)
        context.inform("moved %d times by up to %.3g s onto a grid of %s.", moved, most, grid)
    if step > finest:
        length = format_duration(step * MICROSECOND)
        context.inform("averaged the readings into bins of %s.", length)
        return starts // step * step
    return starts


class _Filler:
    """Places the rows at `times` in `bins`, a tile at a time, and averages those that share one."""

    def __init__(self, times: Ints, bins: Ints, flows: tuple[Flow, ...]) -> None:
        self._times, self._bins, self._flows = times, bins, flows
        self._is_crowded = bool((np.diff(bins) == 0).any())
        # Readings that share a bin get a row each, until they are averaged.
        self._rows = np.arange(len(times)) if self._is_crowded else bins

    def fill(self, tables: Sequence[Wide], context: Context) -> Floats:
        values = self._allocate(self._rows[-1] + 1)
        is_written = np.zeros(len(values), dtype=bool)
        places = {key: columns_of(own, self._flows) for key, own in flow_lists(tables).items()}
        for table in tables:
            assert table.unit and table.step
            times = microseconds(table.times)
            inside = (times >= self._times[0]) & (times <= self._times[-1])
            rows = np.full(len(times), -1)
            rows[inside] = self._rows[np.searchsorted(self._times, times[inside])]
            factor = table.unit.to_bps(table.step)
            merge = bool(is_written[rows[inside]].any())
            own, columns = context.about(table.name), places[id(table.flows)]
            if _copy(table, factor, values, rows, columns, context=own, merge=merge):
                own.warn("an earlier file has other values for the same times; the later are used.")
            is_written[rows[inside]] = True
        if not self._is_crowded:
            return values
        means = pd.DataFrame(values, copy=False).groupby(self._bins).mean()
        values = self._allocate(self._bins[-1] + 1)
        values[means.index] = means.to_numpy()
        return values

    def _allocate(self, rows: int) -> Floats:
        return np.full((rows, len(self._flows)), np.nan, np.float32)


def _copy(
    table: Wide,
    factor: float,
    values: Floats,
    rows: Ints,
    columns: Ints,
    *,
    context: Context,
    merge: bool,
) -> bool:
    """Copy `table` to rows (-1 drops one) and columns. Say whether that changed known cells."""
    changed = False
    for down, across, tile in table.tiles():
        describe = partial(_describe, table, down, across)
        tile = without_impossible(tile, MAX_BPS / factor, describe, context)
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
        slice(index[0], index[-1] + 1) if len(index) and (np.diff(index) == 1).all() else index
        for index in (rows, columns)
    )
    if isinstance(down, slice) or isinstance(across, slice):
        return down, across
    return np.ix_(rows, columns)


def _describe(table: Wide, down: slice, across: slice, row: int, column: int) -> str:
    return f"{table.flows[across][column]} at {table.times[down][row]}"


def within_capacity(
    traffic: TrafficMatrix, capacities: Floats | float, context: Context
) -> TrafficMatrix:
    """`traffic` with those rates missing. A capacity that the usual rate disproves is ignored."""
    limits = _MAX_UTILISATION * capacities
    if context.measure != "bits" or not (np.fmax.reduce(traffic.values) > limits).any():
        return traffic
    earlier = (context.history() or traffic).with_flows(traffic.flows)
    usual = known_median(np.vstack([earlier.values, traffic.values]))
    if not (is_over := (traffic.values > limits) & ~(usual > capacities)).any():
        return traffic
    row, column = np.argwhere(is_over)[0]
    rate = format_rate(traffic.values[row, column])
    context.leave_out(
        f"{traffic.flows[column]} at {traffic.times[row]} is {rate}, far beyond its capacity, "
        "and counts as missing. Check the poller.",
        int(is_over.sum()),
    )
    counts = {name: np.where(is_over, np.nan, cells) for name, cells in traffic.measures.items()}
    return replace(traffic, values=np.where(is_over, np.nan, traffic.values), measures=counts)
