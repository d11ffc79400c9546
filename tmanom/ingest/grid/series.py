"""Readings that each have a time of their own: long tables, repeated rows, and counters."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.grid.counters import counter_rates
from tmanom.ingest.grid.steps import (
    MICROSECOND,
    check_volumes,
    microseconds,
    own_step,
    snap,
    time_index,
    timestamp,
)
from tmanom.ingest.limits import MAX_BPS, MAX_COUNT, check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.units import BPS, Unit
from tmanom.ingest.readings import Long, Readings, Wide, flow_lists, name_of
from tmanom.traffic.matrix import Flow, columns_of

# A reading takes many times its cell's memory until it is in its bin, so flows go in batches.
_BATCH_READINGS = 1_000_000
_MAX_BATCHES = 32


def join_series(
    parts: Sequence[Readings], unit: Unit, asked: int | None, context: Context
) -> Iterator[Wide]:
    """`parts`, which are all in `unit`, as wide tables. `asked` is the longest step to give."""
    name, lists = name_of(parts), flow_lists(parts)
    context, counters = context.about(name), is_counter(parts[0], context.options)
    if counters and unit.is_rate:
        raise UsageError("a counter counts a volume. Give --unit bytes or --unit bits.")
    flows = sorted(set().union(*lists.values()))
    places = {key: columns_of(own, flows) for key, own in lists.items()}
    step = parts[0].step and parts[0].step // MICROSECOND
    size = sum(
        len(part.times) * (len(part.flows) if isinstance(part, Wide) else 1) for part in parts
    )
    batches = min(math.ceil(size / _BATCH_READINGS), _MAX_BATCHES, len(flows))
    for batch in range(batches):
        own = flows[batch::batches]
        chosen = {
            key: np.where(at % batches == batch, at // batches, -1) for key, at in places.items()
        }
        limit = MAX_COUNT if counters or not unit.is_rate else MAX_BPS / unit.bits
        times, columns, values = _in_order(parts, chosen, own, limit, context)
        if not step:
            step = own_step(np.diff(times)[np.diff(columns) == 0], times, asked)
            if step and len(times) and unit.needs_step and not counters:
                polls = times if asked else times[columns == np.bincount(columns).argmax()]
                check_volumes(np.unique(polls), step, asked, name)
        if counters:
            rates = counter_rates(times, columns, values, step or 0, context) * unit.bits
            has_next = np.diff(columns, append=-1) == 0
            times, columns, values = times[has_next], columns[has_next], rates[has_next]
        starts, table = _binned(times, columns, values, step, len(own))
        length = step * MICROSECOND if step else None
        wide = Wide(name, time_index(starts), own, table, unit, length)
        # A counter's time is that of its poll, whatever its heading.
        yield replace(wide, unit=BPS) if counters else replace(wide, ends_bins=parts[0].ends_bins)


def is_counter(part: Readings, options: ReadOptions) -> bool:
    """A source that states a rate as its unit holds no counters, whatever --counters says."""
    return options.counters and not (part.unit and part.unit.is_rate)


def _in_order(
    parts: Sequence[Readings],
    chosen: dict[int, Ints],
    flows: Sequence[Flow],
    limit: float,
    context: Context,
) -> tuple[Ints, Ints, Floats]:
    """The measured readings of `flows`, by flow and then by time, each once."""
    pieces = [_readings(part, chosen[id(part.flows)], flows, limit, context) for part in parts]
    sources = np.repeat(np.arange(len(parts)), [len(times) for times, _, _ in pieces])
    times, columns, values = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((times, columns))
    order = order[~np.isnan(values[order])]
    times, columns, values, sources = times[order], columns[order], values[order], sources[order]
    kept = _last_of_each(
        (times, columns, values, sources), flows, [context.about(part.name) for part in parts]
    )
    return times[kept], columns[kept], values[kept]


def _readings(
    part: Readings, places: Ints, flows: Sequence[Flow], limit: float, context: Context
) -> tuple[Ints, Ints, Floats]:
    """The times, flows and values of one part. `places` has its flows' positions, or -1."""
    times = microseconds(part.times)
    if isinstance(part, Long):
        wanted = places[part.columns] >= 0
        times, columns, values = times[wanted], places[part.columns[wanted]], part.values[wanted]
    else:
        wanted = places >= 0
        values = part.dense()[:, wanted].ravel()
        times, columns = np.repeat(times, wanted.sum()), np.tile(places[wanted], len(times))

    def describe(row: int) -> str:
        return f"{flows[columns[row]]} at {time_index(times)[row]}"

    return times, columns, without_impossible(values, limit, describe, context.about(part.name))


def without_impossible(
    values: Floats, limit: float, describe: Callable[..., str], context: Context
) -> Floats:
    """`values`, with NaN for those below 0 or above `limit`. `describe` takes a cell's index."""
    if not values.size or not (
        np.fmin.reduce(values, axis=None) < 0 or np.fmax.reduce(values, axis=None) > limit
    ):
        return values
    bad = (values < 0) | (values > limit)
    first = np.unravel_index(bad.argmax(), bad.shape)
    value = values[first]
    fault = "negative" if value < 0 else "infinite" if np.isinf(value) else "too large"
    context.refuse(
        f"{describe(*first)} is {value:g}, and traffic cannot be {fault}. "
        "Correct it at its source, or leave it empty to mark it as missing.",
        int(bad.sum()),
    )
    return np.where(bad, np.nan, values)


def _last_of_each(
    readings: tuple[Ints, Ints, Floats, Ints], flows: Sequence[Flow], files: Sequence[Context]
) -> Bools:
    """Which readings to keep. A later file overrules an earlier, but none may contradict itself."""
    times, columns, values, sources = readings

    def describe(row: np.intp) -> str:
        return f"{flows[columns[row]]} at {timestamp(times[row])}"

    is_last = np.ones(len(times), dtype=bool)
    is_last[:-1] = (np.diff(times) != 0) | (np.diff(columns) != 0)
    if is_last.all():
        return is_last
    differs = ~is_last[:-1] & (np.diff(values) != 0)
    conflicts = np.flatnonzero(differs & (np.diff(sources) == 0))
    for source in np.unique(sources[conflicts]):
        own = conflicts[sources[conflicts] == source]
        files[source].refuse(
            f"{describe(own[0])} has duplicate rows with different values. Keep one of them, or "
            "give --bytes-column to sum flow records, or --timezone if the clocks went back then.",
            len(own),
        )
    if len(conflicts):
        cells = np.cumsum(is_last) - is_last
        return is_last & ~np.isin(cells, cells[conflicts])
    if differs.any():
        row = differs.argmax()
        files[sources[row]].warn("%s differs in a later file, which is used.", describe(row))
    else:
        row = is_last.argmin()
        files[sources[row]].warn("%s has a duplicate row; each counts once.", describe(row))
    return is_last


def _binned(
    times: Ints, columns: Ints, values: Floats, step: int | None, width: int
) -> tuple[Ints, Floats]:
    """The starts of the bins that have readings, and each flow's mean in each."""
    starts, rows = np.unique(
        snap(times, step) if step and len(times) else times, return_inverse=True
    )
    check_size(len(starts), width)
    means = pd.Series(values, dtype=float).groupby(rows * width + columns).mean()
    table = np.full((len(starts), width), np.nan, dtype=np.float32)
    table.flat[means.index.to_numpy()] = means.to_numpy()
    return starts, table
