"""Laying packets or flow counts over the cells of the traffic's bits."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.notes import note_once
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.rejects import refuse
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import format_duration

_BINS_TO_SHOW_STEP = 4
_PACKET_BYTES = (20, 65_535)  # an IP header, and the most that its length field holds
_SAMPLE_BINS = 200


def with_measure(
    traffic: TrafficMatrix,
    measure: Measure,
    counts: TrafficMatrix,
    name: str,
    *,
    is_unit_sure: bool = False,
) -> TrafficMatrix:
    """`traffic` with `counts`, from the source `name`, as that measure. Other bins are cut."""
    check_step(counts, max(traffic.step, spacing(traffic)), name, traffic.step)
    if (counts.start - traffic.start) % traffic.step:
        raise InputError(
            f"{name}: its bins start at {counts.start:%H:%M:%S} UTC, between those of the "
            f"traffic, which start at {traffic.start:%H:%M:%S}. Export both on one grid."
        )
    counts = of_known_flows(counts, traffic.flows, name)
    counts = counts.rows(counts.row_at(traffic.start), counts.row_at(traffic.end))
    cells = counts.with_flows(traffic.flows).values
    if len(counts) < len(traffic):
        padded = np.full_like(traffic.values, np.nan)
        padded[max(traffic.row_at(counts.start), 0) :][: len(counts)] = cells
        cells = padded
    if measure == "packets" and not is_unit_sure:
        check_packet_size(traffic.values, cells, name)
    return replace(traffic, measures=traffic.measures | {measure: cells})


def spacing(matrix: TrafficMatrix) -> pd.Timedelta:
    """How often it has a measured bin, which is its step unless --step is too short."""
    rows = np.flatnonzero(matrix.present)
    bins = int(np.gcd.reduce(np.diff(rows))) if len(rows) >= _BINS_TO_SHOW_STEP else 1
    return matrix.step * bins


def check_step(counts: TrafficMatrix, longest: pd.Timedelta, name: str, step: pd.Timedelta) -> None:
    """Refuse `counts` unless they have the traffic's `step`, and a bin in each `longest`."""
    if counts.step != step or spacing(counts) > longest:
        own = spacing(counts)
        raise InputError(
            f"{name}: its step is {format_duration(own)}, and the traffic's is "
            f"{format_duration(step)}. Export both at one step, or give "
            f"--step {format_duration(max(own, step)).replace(' ', '')}."
        )


def of_known_flows(counts: TrafficMatrix, flows: Sequence[Flow], name: str) -> TrafficMatrix:
    """`counts` with its nodes spelled as in `flows`, and without the series that those lack."""
    known = set(flows)
    if known.issuperset(counts.flows):
        return counts
    spell = node_speller(chain(*flows), counts.nodes)
    counts = replace(counts, flows=tuple(Flow(spell(a), spell(b)) for a, b in counts.flows))
    if others := [flow for flow in counts.flows if flow not in known]:
        problem = (
            f"{name}: {len(others):,} of its {len(counts.flows):,} series are not in the traffic, "
            f"such as {others[0]}. Name them as the traffic does ({flows[0]}), or remove them."
        )
        if len(others) == len(counts.flows):
            raise InputError(problem)
        refuse(name, problem, len(others))
    return counts.with_flows(sorted(known.intersection(counts.flows)))


def check_packet_size(bits: Floats, packets: Floats, name: str) -> None:
    """Counts a bin that are read as counts a second, or the reverse, show in the mean size."""
    rows = slice(None, None, 1 + len(bits) // _SAMPLE_BINS)
    bits, packets = bits[rows], packets[rows]
    both = (bits > 0) & (packets > 0)
    if both.any():
        size = float(np.median(bits[both] / packets[both])) / 8
        if not _PACKET_BYTES[0] <= size <= _PACKET_BYTES[1]:
            note_once(
                logging.WARNING,
                "%s: a packet would usually have %.3g bytes. Check --unit and --counts-per.",
                *(name, size),
            )
