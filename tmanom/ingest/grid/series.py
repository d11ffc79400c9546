"""Readings that each have a time of their own: long tables, and counters of any shape."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import InputError, UsageError
from tmanom.ingest.grid.steps import (
    SECOND,
    check_steady,
    check_strays,
    finer_step,
    infer_step,
    microseconds,
    snap,
    timestamp,
)
from tmanom.ingest.limits import MAX_BPS, check_size
from tmanom.ingest.parsing.units import BPS, Unit
from tmanom.ingest.readings import Long, Wide
from tmanom.traffic.matrix import Flow

log = logging.getLogger(__name__)


def join_series(parts: Sequence[Long], unit: Unit, step: int | None, *, counters: bool) -> Wide:
    """`parts`, which are all in `unit`, as one wide table. `step` is the longest it may have."""
    name = parts[0].name + (f" and {len(parts) - 1} more" if len(parts) > 1 else "")
    flows = sorted({flow for part in parts for flow in part.flows})
    times, columns, values = _in_order(parts, flows)
    distinct: Ints = np.sort(pd.unique(times))
    check_strays(distinct)
    follows = np.diff(columns) == 0
    stated = parts[0].step and parts[0].step // pd.Timedelta(microseconds=1)
    found = stated or infer_step(np.diff(times)[follows]) or infer_step(np.diff(distinct))
    of_volumes = not (unit.is_rate or counters)
    if of_volumes and found and not (stated or step):
        check_steady(np.unique(times[columns == np.bincount(columns).argmax()]), found, name)
    step = stated or finer_step(found, step, of_volumes=of_volumes)
    if counters:
        if unit.is_rate:
            raise UsageError("a counter counts a volume. Give --unit bytes or --unit bits.")
        values = _rates(name, times, values, follows, step or 0) * unit.bits
        times, columns, unit = times[:-1][follows], columns[:-1][follows], BPS
    starts, rows = np.unique(
        snap(times, step) if step and len(times) else times, return_inverse=True
    )
    check_size(len(starts), len(flows))
    means = pd.Series(values).groupby(rows * len(flows) + columns).mean()
    table = np.full((len(starts), len(flows)), np.nan, dtype=np.float32)
    table.flat[means.index.to_numpy()] = means.to_numpy()
    index = pd.to_datetime(starts, unit="us", utc=True)
    return Wide(name, index, flows, table, unit, pd.Timedelta(microseconds=step) if step else None)


def _in_order(parts: Sequence[Long], flows: Sequence[Flow]) -> tuple[Ints, Ints, Floats]:
    """The measured readings by flow and then by time, each once."""
    position = {flow: column for column, flow in enumerate(flows)}
    times = np.concatenate([microseconds(part.times) for part in parts])
    columns = np.concatenate(
        [np.array([position[flow] for flow in part.flows], int)[part.columns] for part in parts]
    )
    values = np.concatenate([part.values for part in parts])
    sources = np.repeat(np.arange(len(parts)), [len(part.times) for part in parts])
    order = np.lexsort((times, columns))
    order = order[~np.isnan(values[order])]
    times, columns, values, sources = times[order], columns[order], values[order], sources[order]

    def describe(row: np.intp) -> str:
        return f"{parts[sources[row]].name}: {flows[columns[row]]} at {timestamp(times[row])}"

    if (wrong := (values < 0) | (values > 100 * MAX_BPS)).any():
        raise impossible_value(describe(wrong.argmax()), values[wrong.argmax()])
    is_repeated = np.zeros(len(times), dtype=bool)
    is_repeated[:-1] = (np.diff(times) == 0) & (np.diff(columns) == 0)
    differs = is_repeated[:-1] & (np.diff(values) != 0)
    if (in_one_file := differs & (np.diff(sources) == 0)).any():
        raise InputError(
            f"{describe(in_one_file.argmax())} has duplicate rows with different values. Keep one "
            "of them, or give --bytes-column to sum flow records, or --timezone if the clocks "
            "went back then."
        )
    if differs.any():
        log.warning("%s differs in a later file, which is used.", describe(differs.argmax()))
    elif is_repeated.any():
        log.warning("%s has a duplicate row; each counts once.", describe(is_repeated.argmax()))
    return times[~is_repeated], columns[~is_repeated], values[~is_repeated]


def _rates(name: str, times: Ints, counts: Floats, follows: np.ndarray, step: int) -> Floats:
    """The rate from each poll to the next; unknown across a reset or a missed poll."""
    rise, interval = np.diff(counts)[follows], np.diff(times)[follows]
    resets, missed = rise < 0, interval > 1.5 * step
    if len(rise) > 20 and resets.mean() > 0.25:
        raise InputError(
            f"{name}: the values fall too often to be counters. Leave out --counters, "
            "or poll 64-bit counters if these wrap."
        )
    if resets.any() or missed.any():
        log.info(
            "%s: rates are unknown across %d counter resets and %d missed polls.",
            *(name, resets.sum(), missed.sum()),
        )
    return np.where(resets | missed, np.nan, rise / (interval / SECOND))


def impossible_value(place: str, value: float | np.floating) -> InputError:
    fault = "negative" if value < 0 else "infinite" if np.isinf(value) else "too large"
    return InputError(
        f"{place} is {value:g}, and traffic cannot be {fault}. "
        "Correct the cell, or leave it empty to mark it as missing."
    )
