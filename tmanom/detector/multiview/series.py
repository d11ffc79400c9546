"""The series that are watched, on one log scale: flows, node totals and the network."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmanom.arrays import Floats, cached_rows, known_mean, known_median, known_quantiles, row_blocks
from tmanom.detector import tuning
from tmanom.detector.multiview.matched_filters import MatchedFilters
from tmanom.parallel import in_parallel
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.nodes import NodeGroups

PERIOD = "30min"  # the step at which views are paired and levels renewed


@dataclass(frozen=True, eq=False)
class Series:
    """Columns are the flows, then each node's ingress, each node's egress, and the network."""

    flows: tuple[Flow, ...]
    nodes: tuple[str, ...]
    measure: Measure
    unit: float  # the network's noise in that measure
    per_bit: Floats  # how much of it each flow's bits explain; NaN where it was never measured
    filters: MatchedFilters | None = None  # if the flows are links, and the routes are known

    @classmethod
    def fit(cls, history: TrafficMatrix, measure: Measure) -> Series:
        own, per_bit = history.in_measure(measure), np.zeros(len(history.flows), np.float32)
        if measure != "bits":
            cells, counts, bits = _paired_sums(own.values, history.values)
            if measure == "packets":
                # A flow of small packets must not explain a flood of them.
                per_bit[:] = counts / np.maximum(bits, 8 * tuning.SMALL_PACKET * counts).clip(1e-30)
            per_bit[cells == 0] = np.nan
        return cls(history.flows, history.nodes, measure, network_noise(own), per_bit)

    def watched(self, traffic: TrafficMatrix) -> TrafficMatrix:
        """The measure, less what the same bins' bits explain of it."""
        own = traffic.in_measure(self.measure)
        if self.measure == "bits":
            return own
        left = np.empty(own.values.shape, np.float32)

        def fill(rows: slice) -> None:
            (own.values[rows] - traffic.values[rows] * self.per_bit).clip(0, np.inf, out=left[rows])

        in_parallel(fill, cached_rows(*own.values.shape))
        return replace(own, values=left)

    @cached_property
    def groups(self) -> NodeGroups:
        return NodeGroups(self.flows, self.nodes)

    @property
    def flow_columns(self) -> slice:
        return slice(len(self.flows))

    @property
    def node_columns(self) -> slice:
        return slice(len(self.flows), self.count - 1)

    @property
    def count(self) -> int:
        return len(self.flows) + 2 * len(self.nodes) + 1

    def logs(self, rates: Floats) -> Floats:
        logs: Floats = np.multiply(rates, 1 / self.unit, dtype=np.float32)
        logs += tuning.LOG_OFFSET
        return np.log(logs, out=logs)

    def rates(self, logs: Floats) -> Floats:
        rates: Floats = np.maximum(np.exp(logs) - tuning.LOG_OFFSET, 0) * self.unit
        return rates


def _paired_sums(counts: Floats, bits: Floats) -> Floats:
    """For each flow: how many bins have both measures, and the sum of each over those bins."""

    def of_block(rows: slice) -> Floats:
        own = counts[rows], bits[rows]
        both = ~np.isnan(own[0] + own[1])
        return np.stack([both.sum(0), *(each.sum(0, float, where=both) for each in own)])

    sums: Floats = np.sum(in_parallel(of_block, row_blocks(*bits.shape)), axis=0)
    return sums


def network_noise(history: TrafficMatrix) -> float:
    """The root sum of squares of the flows' usual steps between bins.

    The two noisiest flows count as the third, so that no giant sets the scale of the rest.
    """
    rows = np.flatnonzero(history.present)
    before = np.arange(len(rows) - 1)[:: history.bins_in(PERIOD)]  # a sample is enough
    steps = np.abs(history.values[rows[before + 1]] - history.values[rows[before]])
    usual_step = known_mean(np.minimum(steps, known_quantiles(steps, 0.9), out=steps))
    level = known_median(history.values[rows[:: history.bins_in("1h")]])
    noise = np.sort(np.nan_to_num(usual_step) + tuning.MIN_NOISE * level).astype(float)
    noise = np.minimum(noise, noise[-3:][0])
    # Traffic that is mostly idle has neither steps nor a level.
    return float(np.linalg.norm(noise)) or tuning.MIN_NOISE * history.usual_total
