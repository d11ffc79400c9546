"""Readings that each have a time of their own: long tables, and counters of any shape."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import UsageError
from tmanom.ingest.grid.counters import counter_rates
from tmanom.ingest.grid.duplicates import last_of_each
from tmanom.ingest.grid.steps import (
    MICROSECOND,
    check_steady,
    finer_step,
    infer_step,
    microseconds,
    snap,
    step_between,
    time_index,
)
from tmanom.ingest.grid.values import without_impossible
from tmanom.ingest.limits import MAX_BPS, MAX_COUNT, check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.units import BPS, Unit
from tmanom.ingest.readings import Long, Readings, Wide, flow_lists, name_of
from tmanom.traffic.matrix import Flow, columns_of

# A reading takes many times its cell's memory until it is in its bin, so flows go in batches.
_BATCH_READINGS = 1_000_000
_MAX_BATCHES = 32


def join_series(
    parts: Sequence[Readings], unit: Unit, asked: int | None, options: ReadOptions
) -> Iterator[Wide]:
    """`parts`, which are all in `unit`, as wide tables. `asked` is the longest step to give."""
    name, lists = name_of(parts), flow_lists(parts)
    counters = is_counter(parts[0], options)
    if counters and unit.is_rate:
        raise UsageError("a counter counts a volume. Give --unit bytes or --unit bits.")
    flows = sorted(set().union(*lists.values()))
    places = {key: columns_of(each, flows) for key, each in lists.items()}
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
        times, columns, values = _in_order(parts, chosen, own, limit)
        of_volumes = not (unit.is_rate or counters)
        step = step or _find_step(times, columns, asked, name, of_volumes=of_volumes)
        if counters:
            values = counter_rates(times, columns, values, step or 0, options.counter_bits, name)
            has_next = np.diff(columns, append=-1) == 0
            times, columns, values = (
                times[has_next],
                columns[has_next],
                values[has_next] * unit.bits,
            )
        starts, table = _binned(times, columns, values, step, len(own))
        length = step * MICROSECOND if step else None
        yield Wide(name, time_index(starts), own, table, BPS if counters else unit, length)


def is_counter(part: Readings, options: ReadOptions) -> bool:
    """A source that states a rate as its unit holds no counters, whatever --counters says."""
    return options.counters and not (part.unit and part.unit.is_rate)


def _in_order(
    parts: Sequence[Readings], chosen: dict[int, Ints], flows: Sequence[Flow], limit: float
) -> tuple[Ints, Ints, Floats]:
    """The measured readings of `flows`, by flow and then by time, each once."""
    pieces = [_readings(part, chosen[id(part.flows)], flows, limit) for part in parts]
    sources = np.repeat(np.arange(len(parts)), [len(times) for times, _, _ in pieces])
    times, columns, values = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((times, columns))
    order = order[~np.isnan(values[order])]
    times, columns, values, sources = times[order], columns[order], values[order], sources[order]
    kept = last_of_each(times, columns, values, sources, flows, [part.name for part in parts])
    return times[kept], columns[kept], values[kept]


def _readings(
    part: Readings, places: Ints, flows: Sequence[Flow], limit: float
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

    return times, columns, without_impossible(values, limit, part.name, describe)


def _find_step(
    times: Ints, columns: Ints, asked: int | None, name: str, *, of_volumes: bool
) -> int | None:
    found = infer_step(np.diff(times)[np.diff(columns) == 0])
    found = found or step_between(times)
    if of_volumes and found and not asked:
        check_steady(np.unique(times[columns == np.bincount(columns).argmax()]), found, name)
    return finer_step(found, asked, of_volumes=of_volumes)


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
