"""A fitted model, and the bins that it has scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, pick
from tmanom.detector.cause import Cause, Level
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
    usual_day: Floats  # hours of the local clock by flows: the median rate of the history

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
            usual_day=pick(self.usual_day, columns, 0),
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

    @property
    def observed(self) -> Floats:
        """Bins by the model's flows, in bit/s; NaN where not measured."""
        return self.departures.observed

    def expected(self, rows: slice) -> tuple[Floats, Floats]:
        """The expected rate of each cell of `rows`, and its noise, in bit/s."""
        return np.maximum(self.departures.expected[rows], 0), self.departures.spread[rows]

    def causes(self, row: int) -> list[Cause]:
        """The series that stand out in a flagged bin, strongest first."""
        groups, cells = self.model.groups, self.departures.cells(slice(row, row + 1))
        terms, residual = self.model.yardstick.terms(cells, groups), cells.residual[0]
        expected, spread = (each[0] for each in self.expected(slice(row, row + 1)))
        found: list[tuple[float, Level, Ints, bool]] = []
        if self.model.view is None:
            lead = np.abs(residual).argmax(keepdims=True)
            found.append((self.q[row] ** 0.5, "flow", lead, bool(residual[lead[0]] > 0)))
        for name, term in zip(terms._fields, terms, strict=True) if not found else ():
            least = min(self.model.limit**0.5, max(each.max() for each in terms))
            for place in np.flatnonzero(term[0] >= least).tolist():
                own = groups.members(place) if name not in ("rise", "fall") else np.array([place])
                level: Level = "origin" if groups.is_origin(place) else "destination"
                if name == "shift":
                    ends = [terms.fall[0, own].argmax(), terms.rise[0, own].argmax()]
                    level, own = "shift", own[ends]
                elif name == "tide":
                    level, own = "network", np.arange(len(residual))
                elif name in ("rise", "fall"):
                    level = "flow"
                found.append((term[0, place], level, own, bool(residual[own].sum() > 0)))
        return [
            Cause(level, own, rose, "short", float(size**2 / self.model.limit), expected, spread)
            for size, level, own, rose in sorted(found, key=lambda each: -each[0])[:32]
        ]

    def after(self, row: int) -> Scored:
        departures = self.departures.rows(slice(row, None))
        return Scored(self.traffic.rows(row, len(self.q)), self.model, departures, self.q[row:])


def hours_of(traffic: TrafficMatrix, zone: ZoneInfo) -> Ints:
    return np.asarray(traffic.clock(zone).hour)
