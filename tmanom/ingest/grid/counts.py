"""Readings of packets or flows, put on a grid by the rules that hold for bits."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.flags import use
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.grid.matching import with_measure
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.readings import Readings, name_of
from tmanom.ingest.rejects import leaving_out
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure


def for_counts(options: ReadOptions, *, of_volumes: bool) -> ReadOptions:
    """Bare counts are a bin's if the traffic is `of_volumes`. The grid takes them for bits."""
    use("counts_per")
    per_bin = options.counts_per == "bin" if options.counts_per else of_volumes
    return replace(options, unit="bits" if per_bin or options.counters else "bit/s")


def to_counts(
    parts: Sequence[Readings],
    measure: Measure,
    options: ReadOptions,
    step: pd.Timedelta,
    span: tuple[pd.Timestamp | None, pd.Timestamp | None],
) -> TrafficMatrix:
    """The matrix of that measure, a second. The traffic's `step` serves for a single time."""
    for part in parts:
        if part.unit and part.unit.is_foreign:
            raise InputError(
                f"{part.name}: it should count {measure}, but its unit is of something else. "
                f"Give bare numbers, or a unit such as {measure}/s."
            )
    if parts[0].times.append([part.times for part in parts[1:]]).nunique() < 2:
        options = replace(options, step=f"{step.total_seconds():.0f}s")
    return to_matrix(parts, options, *span)


def with_counts_beside(
    traffic: TrafficMatrix, parts: Sequence[Readings], options: ReadOptions
) -> TrafficMatrix:
    """Add the measures that the traffic's own `parts` hold. A fault in them costs no bits."""
    for measure in MEASURES:
        if not (own := [part.measures[measure] for part in parts if measure in part.measures]):
            continue
        name = f"{name_of(own)}, {measure}"
        reading = for_counts(options, of_volumes=traffic.of_volumes)
        if not options.counters:  # else one poll more than there are bins shows the step
            own = [replace(part, step=part.step or _own_step(traffic, options)) for part in own]
        is_stated = all(part.unit for part in own)
        with leaving_out(name):
            try:
                counts = to_counts(
                    own, measure, reading, traffic.step, (traffic.start, traffic.end)
                )
            except NoRowsError:
                continue
            traffic = with_measure(traffic, measure, counts, name, is_unit_sure=is_stated)
    return traffic


def _own_step(traffic: TrafficMatrix, options: ReadOptions) -> pd.Timedelta | None:
    """Sparse counts would not show the step of the rows that they stand in."""
    return None if options.step else traffic.step
