"""What was read: the facts that `inspect` shows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure

_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True)
class Summary:
    matrix: TrafficMatrix
    gaps: list[tuple[pd.Timestamp, pd.Timestamp]]  # runs of bins with no reading; end exclusive
    missing_cells: int  # outside the gaps
    dead_flows: list[Flow]  # never above zero
    largest_flows: list[tuple[Flow, float]]  # with their mean bit/s
    median_total: float
    peak_total: float
    peak_time: pd.Timestamp
    measures: dict[Measure, "Summary"]  # of the packets and flows, a second


def summarise(matrix: TrafficMatrix) -> Summary:
    width = len(matrix.flows)
    totals, sums, counts = np.zeros(len(matrix)), np.zeros(width), np.zeros(width, dtype=int)
    height = max(1, _BLOCK_CELLS // width)
    for first in range(0, len(matrix), height):
        block = matrix.values[first : first + height]
        known = ~np.isnan(block)
        totals[first : first + height] = block.sum(axis=1, where=known, dtype=float)
        sums += block.sum(axis=0, where=known, dtype=float)
        counts += known.sum(axis=0)
    means = sums / np.maximum(counts, 1)
    edges = np.flatnonzero(np.diff(~matrix.present, prepend=False, append=False)).tolist()
    return Summary(
        matrix,
        gaps=[
            (matrix.time_of(a), matrix.time_of(b))
            for a, b in zip(edges[::2], edges[1::2], strict=True)
        ],
        missing_cells=int(matrix.present.sum() * width - counts.sum()),
        dead_flows=[matrix.flows[column] for column in np.flatnonzero(sums == 0)],
        largest_flows=[
            (matrix.flows[column], float(means[column]))
            for column in np.argsort(-means, kind="stable")[:5]
        ],
        median_total=float(np.median(totals[matrix.present])),
        peak_total=float(totals.max()),
        peak_time=matrix.time_of(int(totals.argmax())),
        measures={
            measure: summarise(matrix.in_measure(measure))
            for measure in MEASURES
            if measure in matrix.measures and matrix.in_measure(measure).present.any()
        },
    )
