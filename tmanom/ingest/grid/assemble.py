"""The one place where timed readings become a traffic matrix."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.errors import InputError
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.flags import use
from tmanom.ingest.grid.duplicates import without_duplicates
from tmanom.ingest.grid.fill import Filler
from tmanom.ingest.grid.series import is_counter, join_series
from tmanom.ingest.grid.steps import (
    MICROSECOND,
    check_steady,
    check_strays,
    finer_step,
    in_span,
    infer_step,
    microseconds,
    snap,
    step_between,
    timestamp,
)
from tmanom.ingest.grid.strays import without_strays
from tmanom.ingest.limits import check_size
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.nodes import with_one_spelling
from tmanom.ingest.parsing.units import BPS, BYTES, parse_unit
from tmanom.ingest.readings import Long, Readings, Wide, flow_lists, name_of
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import format_duration, parse_duration

_TOTALS = {"total", "grand total", "subtotal", "sum"}


def to_matrix(
    parts: Sequence[Readings],
    options: ReadOptions,
    since: pd.Timestamp | None = None,
    until: pd.Timestamp | None = None,
    *,
    ended_bins: bool = False,
) -> TrafficMatrix:
    """Put `parts` on one grid, in bit/s, keeping the bins that start from `since` to `until`.

    Follows `options.unit`, `step` and `counters`. Where parts overlap, the later one is used.
    """
    use("step")
    asked = parse_duration(options.step, "--step") // MICROSECOND if options.step else None
    name = name_of(parts)
    parts = [
        part.rows(np.asarray(part.times.notna())) for part in parts
    ]  # those times were refused
    parts = without_strays(with_one_spelling(parts), asked, since, until)
    parts = [part for part in parts if len(part.times)]
    tables = [
        without_duplicates(each) for each in _as_wide(parts, options, asked) if len(each.times)
    ]
    if not tables:
        raise NoRowsError(f"{name}: there are no rows of traffic. Check the export.")
    steps = _own_steps(tables, asked)
    step = asked or max(steps)
    times = np.unique(np.concatenate([microseconds(table.times) for table in tables]))
    starts = _bin_starts(times, min(steps), step)
    kept = in_span(starts, since, until)
    if ended_bins and step > min(steps) and times[-1] + 1.5 * min(steps) < starts[-1] + step:
        kept &= starts < starts[-1]
    if not kept.any():
        span = " to ".join(timestamp(each).isoformat() for each in times[[0, -1]])
        raise NoRowsError(
            f"{name}: there is no traffic in the span asked for; it runs from {span}. "
            "Check --since and --until."
        )
    times, starts = times[kept], starts[kept]
    check_strays(times)
    bins = (starts - starts[0]) // step
    listed = tuple(dict.fromkeys(chain(*flow_lists(parts).values())))
    flows = tuple(sorted(listed))
    check_size(max(int(bins[-1]) + 1, len(times)), len(flows))
    _report_totals(flows, name)

    filler = Filler(times, bins, flows)
    values = filler.fill(tables, steps)
    if all(np.isnan(row).all() for row in values):
        raise NoRowsError(f"{name}: every cell is empty. Check the export.")
    estimated = [
        (replace(table, values=table.estimates), own)
        for table, own in zip(tables, steps, strict=True)
        if table.estimates is not None
    ]
    estimates = filler.fill(*zip(*estimated, strict=True), quiet=True) if estimated else None
    start, length = timestamp(starts[0]), step * MICROSECOND
    of_volumes = not any((table.unit or BPS).is_rate for table in tables)
    return TrafficMatrix(
        start, length, flows, values, estimates, source_order=listed, of_volumes=of_volumes
    )


def _as_wide(parts: Sequence[Readings], options: ReadOptions, asked: int | None) -> list[Wide]:
    """Wide tables that each state their unit."""
    bare = parse_unit(options.unit, BYTES if options.counters else BPS)
    tables: list[Wide] = []
    series = defaultdict(list)
    for part in parts:
        if not part.unit:
            use("unit")
        if counts := is_counter(part, options):
            use("counters")
        if isinstance(part, Long) or counts:
            series[part.unit or bare, part.step, counts].append(part)
        else:
            tables.append(replace(part, unit=part.unit or bare))
    for (unit, _, _), group in series.items():
        tables += join_series(group, unit, asked, options)
    return tables


def _report_totals(flows: Sequence[Flow], name: str) -> None:
    if totals := {node for node in set(chain(*flows)) if node.lower() in _TOTALS}:
        flow = next(flow for flow in flows if totals.intersection(flow))
        note_once(
            logging.WARNING, "%s: %s is read as a flow. If it sums others, remove it.", name, flow
        )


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
    found = infer_step(np.concatenate([np.diff(np.sort(times)) for times in loose]))
    found = found or step_between(np.concatenate(loose))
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
        note_once(
            logging.INFO,
            "Moved %d times by up to %.3g s onto a grid of %s.",
            *(moved, abs(starts - times).max() / 1e6, format_duration(finest * MICROSECOND)),
        )
    if step > finest:
        note_once(
            logging.INFO,
            "Averaged the readings into bins of %s.",
            format_duration(step * MICROSECOND),
        )
        return starts // step * step
    return starts
