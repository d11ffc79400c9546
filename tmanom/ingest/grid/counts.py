"""Readings of packets or flows, put on a grid and laid over the cells of the traffic's bits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.readings import Readings, name_of
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import MEASURES
from tmanom.traffic.quantities import format_duration

_BINS_TO_SHOW_STEP = 4
_PACKET_BYTES = (20, 65_535)  # an IP header, and the most that its length field holds
_SAMPLE_BINS = 200


def for_counts(context: Context, *, of_volumes: bool) -> Context:
    """Bare counts are a bin's if the traffic is `of_volumes`. The grid takes them for bits."""
    options = context.options
    context.use("counts_per")
    per_bin = options.counts_per == "bin" if options.counts_per else of_volumes
    return context.with_options(unit="bits" if per_bin or options.counters else "bit/s")


def to_counts(parts: Sequence[Readings], context: Context, step: pd.Timedelta) -> TrafficMatrix:
    """The matrix of the context's measure, a second. The traffic's `step` serves for one time."""
    for part in parts:
        if part.unit and part.unit.is_foreign:
            raise InputError(
                f"{part.name}: it should count {context.measure}, but its unit is of something "
                f"else. Give bare numbers, or a unit such as {context.measure}/s."
            )
    if parts[0].times.append([part.times for part in parts[1:]]).nunique() < 2:
        context = context.with_options(step=f"{step.total_seconds():.0f}s")
    return to_matrix(parts, context)


def with_counts_beside(
    traffic: TrafficMatrix, parts: Sequence[Readings], context: Context
) -> TrafficMatrix:
    """Add the measures that the traffic's own `parts` hold. A fault in them costs no bits."""
    for measure in MEASURES:
        if not (own := [part.measures[measure] for part in parts if measure in part.measures]):
            continue
        # Sparse counts would not show the step of the rows that they stand in.
        if not (context.options.counters or context.options.step):
            own = [replace(part, step=part.step or traffic.step) for part in own]
        within = replace(context, since=traffic.start, until=traffic.end)
        within = for_counts(
            within.about(f"{name_of(own)}, {measure}"), of_volumes=traffic.of_volumes
        )
        with within.optional(measure) as counting, suppress(NoRowsError):
            counts, is_stated = to_counts(own, counting, traffic.step), all(p.unit for p in own)
            traffic = with_measure(traffic, counts, counting, is_unit_sure=is_stated)
    return traffic


def with_measure(
    traffic: TrafficMatrix, counts: TrafficMatrix, context: Context, *, is_unit_sure: bool = False
) -> TrafficMatrix:
    """`traffic` with `counts` as the context's measure. Other bins are cut."""
    check_step(counts, max(traffic.step, spacing(traffic)), context, traffic.step)
    if (counts.start - traffic.start) % traffic.step:
        raise context.error(
            f"its bins start at {counts.start:%H:%M:%S} UTC, between those of the "
            f"traffic, which start at {traffic.start:%H:%M:%S}. Export both on one grid."
        )
    counts = of_known_flows(counts, traffic.flows, context)
    counts = counts.rows(counts.row_at(traffic.start), counts.row_at(traffic.end))
    cells = counts.with_flows(traffic.flows).values
    if len(counts) < len(traffic):
        padded = np.full_like(traffic.values, np.nan)
        padded[max(traffic.row_at(counts.start), 0) :][: len(counts)] = cells
        cells = padded
    if context.measure == "packets" and not is_unit_sure:
        check_packet_size(traffic.values, cells, context)
    return replace(traffic, measures=traffic.measures | {context.measure: cells})


def spacing(matrix: TrafficMatrix) -> pd.Timedelta:
    """How often it has a measured bin, which is its step unless --step is too short."""
    rows = np.flatnonzero(matrix.present)
    bins = int(np.gcd.reduce(np.diff(rows))) if len(rows) >= _BINS_TO_SHOW_STEP else 1
    return matrix.step * bins


def check_step(
    counts: TrafficMatrix, longest: pd.Timedelta, context: Context, step: pd.Timedelta
) -> None:
    """Refuse `counts` unless they have the traffic's `step`, and a bin in each `longest`."""
    if counts.step != step or spacing(counts) > longest:
        own = spacing(counts)
        raise context.error(
            f"its step is {format_duration(own)}, and the traffic's is "
            f"{format_duration(step)}. Export both at one step, or give "
            f"--step {format_duration(max(own, step)).replace(' ', '')}."
        )


def of_known_flows(counts: TrafficMatrix, flows: Sequence[Flow], context: Context) -> TrafficMatrix:
    """`counts` with its nodes spelled as in `flows`, and without the series that those lack."""
    known = set(flows)
    if known.issuperset(counts.flows):
        return counts
    spell = node_speller(chain(*flows), counts.nodes)
    counts = replace(counts, flows=tuple(Flow(spell(a), spell(b)) for a, b in counts.flows))
    if others := [flow for flow in counts.flows if flow not in known]:
        problem = (
            f"{len(others):,} of its {len(counts.flows):,} series are not in the traffic, "
            f"such as {others[0]}. Name them as the traffic does ({flows[0]}), or remove them."
        )
        if len(others) == len(counts.flows):
            raise context.error(problem)
        context.refuse(problem, len(others))
    return counts.with_flows(sorted(known.intersection(counts.flows)))


def check_packet_size(bits: Floats, packets: Floats, context: Context) -> None:
    """Counts a bin that are read as counts a second, or the reverse, show in the mean size."""
    rows = slice(None, None, 1 + len(bits) // _SAMPLE_BINS)
    bits, packets = bits[rows], packets[rows]
    both = (bits > 0) & (packets > 0)
    if both.any():
        size = float(np.median(bits[both] / packets[both])) / 8
        if not _PACKET_BYTES[0] <= size <= _PACKET_BYTES[1]:
            context.warn(
                "a packet would usually have %.3g bytes. Check --unit and --counts-per.", size
            )
