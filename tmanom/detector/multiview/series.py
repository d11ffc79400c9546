"""The series that are watched: flows, node totals and the network.

z = log(rate / U + log_offset), where the unit U is the network's noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, known_mean, known_median, known_quantiles, pick, row_blocks
from tmanom.detector.multiview.habits import Habits
from tmanom.detector.multiview.signatures import MatchedFilters
from tmanom.detector.parameters import DetectorParameters
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.nodes import NodeGroups

PERIOD = "30min"  # the step at which views are paired and levels renewed


@dataclass(frozen=True, eq=False, kw_only=True)
class Series:
    """Columns are the flows, then the ingress of `nodes`, their egress, and the network."""

    parameters: DetectorParameters
    measure: Measure
    flows: tuple[Flow, ...]
    nodes: tuple[str, ...]  # those with several flows: the total of any other is its one flow
    sizes: Floats  # how many flows of each ingress and egress have carried traffic
    voters: tuple[str, ...]  # the largest nodes, whose moves are the first view
    unit: float
    per_bit: Floats  # how much of the measure each flow's bits explain
    habits: Habits
    filters: MatchedFilters | None = None  # if the flows are links, and the routes are known

    @classmethod
    def fit(
        cls,
        history: TrafficMatrix,
        measure: Measure,
        zone: ZoneInfo,
        parameters: DetectorParameters,
    ) -> Series:
        own, groups = history.in_measure(measure), NodeGroups(history.flows, history.nodes)
        has_carried = (np.fmax.reduce(history.values) > 0).astype(np.float32)
        sizes = groups.sum(has_carried).reshape(2, -1)
        has_several = sizes.max(axis=0) > 1
        level = known_median(own.values[np.flatnonzero(own.present)[:: own.bins_in("1h")]])
        by_size = np.argsort(-groups.sum(level).reshape(2, -1).sum(axis=0), kind="stable")
        voters = np.sort(by_size[sizes.max(axis=0)[by_size] > 0][: parameters.max_voters])
        unit = _network_noise(own, level, parameters.min_noise)
        per_bit = _per_bit(history, measure, parameters.small_packet)
        unexplained = _unexplained(history, measure, per_bit)
        return cls(
            parameters=parameters,
            measure=measure,
            flows=history.flows,
            nodes=tuple(compress(history.nodes, has_several)),
            sizes=sizes[:, has_several].ravel(),
            voters=tuple(history.nodes[node] for node in voters),
            unit=unit,
            per_bit=per_bit,
            habits=Habits.learn(unexplained, zone, parameters.log_offset * unit, parameters),
        )

    def with_flows(self, wider: tuple[Flow, ...], columns: Ints) -> Series:
        """`columns` has the place of each of `wider` among the present flows, or -1."""
        habits = self.habits.with_columns(columns)
        return replace(self, flows=wider, per_bit=pick(self.per_bit, columns, 0), habits=habits)

    def unexplained(self, traffic: TrafficMatrix) -> TrafficMatrix:
        return _unexplained(traffic, self.measure, self.per_bit)

    def watched(self, traffic: TrafficMatrix, hours: Ints) -> TrafficMatrix:
        """The measure, less what bits explain of it, and without the cells that keep a habit."""
        return self.habits.removed(self.unexplained(traffic), hours)

    @cached_property
    def groups(self) -> NodeGroups:
        return NodeGroups(self.flows, self.nodes)

    @cached_property
    def voting_groups(self) -> NodeGroups:
        return self.groups if self.voters == self.nodes else NodeGroups(self.flows, self.voters)

    @property
    def flow_columns(self) -> slice:
        return slice(len(self.flows))

    @property
    def node_columns(self) -> slice:
        return slice(len(self.flows), self.count - 1)

    @property
    def count(self) -> int:
        return len(self.flows) + len(self.sizes) + 1

    @property
    def idle(self) -> float:
        """The z of no traffic."""
        return float(np.log(self.parameters.log_offset))

    def logs(self, rates: Floats) -> Floats:
        logs: Floats = np.multiply(rates, 1 / self.unit, dtype=np.float32)
        logs += self.parameters.log_offset
        return np.log(logs, out=logs)

    def rates(self, logs: Floats) -> Floats:
        rates: Floats = np.maximum(np.exp(logs) - self.parameters.log_offset, 0) * self.unit
        return rates


def _network_noise(history: TrafficMatrix, level: Floats, min_noise: float) -> float:
    """U = √Σ (a flow's usual step between bins + min_noise · its level)².

    The two noisiest flows count as the third, so that no giant sets the scale of the rest.
    """
    rows = np.flatnonzero(history.present)
    before = np.arange(len(rows) - 1)[:: history.bins_in(PERIOD)]  # a sample is enough
    steps = np.abs(history.values[rows[before + 1]] - history.values[rows[before]])
    usual_step = known_mean(np.minimum(steps, known_quantiles(steps, 0.9), out=steps))
    noise = np.nan_to_num(usual_step) + min_noise * level
    if not len(noise := np.sort(noise[noise > 0]).astype(float)):
        return min_noise * history.usual_total  # mostly idle traffic has neither steps nor a level
    return float(np.linalg.norm(np.minimum(noise, noise[-3:][0])))


def _per_bit(history: TrafficMatrix, measure: Measure, small_packet: float) -> Floats:
    """k: each flow's usual packets a bit. NaN for a flow that never had this measure."""
    per_bit = np.zeros(len(history.flows), np.float32)
    if measure == "bits":
        return per_bit
    bins, counts, bits = np.zeros((3, len(history.flows)))
    for rows in row_blocks(*history.values.shape):
        has_both = ~np.isnan(history.measures[measure][rows] + history.values[rows])
        bins += has_both.sum(axis=0)
        counts += history.measures[measure][rows].sum(axis=0, dtype=float, where=has_both)
        bits += history.values[rows].sum(axis=0, dtype=float, where=has_both)
    if measure == "packets":
        # A flow of small packets must not explain a flood of them.
        per_bit[:] = counts / np.maximum(bits, 8 * small_packet * counts).clip(1e-30)
    per_bit[bins == 0] = np.nan
    return per_bit


def _unexplained(traffic: TrafficMatrix, measure: Measure, per_bit: Floats) -> TrafficMatrix:
    """max(packets - k · bits, 0), so a bulk transfer leaves nothing and a flood nearly all."""
    own = traffic.in_measure(measure)
    if measure == "bits":
        return own
    left = traffic.values * -per_bit
    left += own.values
    return replace(own, values=np.maximum(left, 0, out=left))
