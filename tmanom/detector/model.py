"""A fitted model, and the bins that it has scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector.departures import Departures
from tmanom.detector.evidence import Yardstick
from tmanom.detector.forecast import Forecaster
from tmanom.detector.textbook import Projector
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.nodes import NodeGroups


@dataclass(frozen=True, eq=False)
class Model:
    """Plain numbers and arrays. Scoring advances the baseline, which remembers the last bins."""

    view: str | None  # None for pca
    components: int
    nodes: tuple[str, ...]  # those that have been learned
    flows: tuple[Flow, ...]
    total: float  # the network's usual traffic, in bit/s
    baseline: Forecaster | Projector
    yardstick: Yardstick
    limit: float

    @cached_property
    def groups(self) -> NodeGroups:
        return NodeGroups(self.flows, self.nodes)

    def covering(self, flows: tuple[Flow, ...]) -> Model:
        """The model with those of `flows` added that join learned nodes; they are expected idle."""
        nodes, known = set(self.nodes), set(self.flows)
        added = [flow for flow in flows if flow not in known and nodes.issuperset(flow)]
        if not added:
            return self
        wider = tuple(sorted([*known, *added]))
        columns = columns_of(wider, self.flows)
        return replace(
            self,
            flows=wider,
            baseline=self.baseline.with_columns(columns),
            yardstick=self.yardstick.with_columns(columns),
        )

    def score(self, traffic: TrafficMatrix, zone: ZoneInfo) -> Scored:
        """Score the bins that follow the last ones seen."""
        observed = traffic.with_flows(self.flows)
        hours = hours_of(traffic, zone)
        expected, spread = self.baseline.run(observed.values, hours)
        departures = Departures(observed.values, expected, spread, hours, self.total)
        if isinstance(self.baseline, Projector):
            q = departures.squared_residual()
        else:
            blocks = map(departures.cells, departures.blocks())
            q = np.concatenate([self.yardstick.terms(cells, self.groups).q() for cells in blocks])
        return Scored(traffic, self, departures, np.where(observed.present, q, np.nan))


@dataclass(frozen=True, eq=False)
class Scored:
    """Consecutive bins under one model."""

    traffic: TrafficMatrix  # all flows, also those of nodes that are still being learned
    model: Model
    departures: Departures  # of the model's flows
    q: Floats  # NaN where nothing was measured

    def after(self, row: int) -> Scored:
        departures = self.departures.rows(slice(row, None))
        return Scored(self.traffic.rows(row, len(self.q)), self.model, departures, self.q[row:])


def hours_of(traffic: TrafficMatrix, zone: ZoneInfo) -> Ints:
    return np.asarray(traffic.clock(zone).hour)
