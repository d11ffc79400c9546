"""The series that are watched, on one log scale: flows, node totals and the network."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tmanom.arrays import Floats, known_mean, known_median, known_quantiles
from tmanom.detector import tuning
from tmanom.detector.multiview.matched_filters import MatchedFilters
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
            both = ~np.isnan(own.values + history.values)
            if measure == "packets":
                packets, bits = (each.values.sum(0, float, where=both) for each in (own, history))
                # A flow of small packets must not explain a flood of them.
                per_bit[:] = packets / np.maximum(bits, 8 * tuning.SMALL_PACKET * packets).clip(
                    1e-30
                )
            per_bit[~both.any(axis=0)] = np.nan
        return cls(history.flows, history.nodes, measure, network_noise(own), per_bit)

    def watched(self, traffic: TrafficMatrix) -> TrafficMatrix:
        """The measure, less what the same bins' bits explain of it."""
        if self.measure == "bits":
            return traffic.in_measure("bits")
        left = traffic.values * -self.per_bit
        left += traffic.measures.get(self.measure, np.nan)
        return TrafficMatrix(traffic.start, traffic.step, traffic.flows, left.clip(0, out=left))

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
