"""A fitted model, and the bins that it has scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.cause import Cause
from tmanom.detector.method import Scorer, Scores
from tmanom.detector.routes import Routes
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure


@dataclass(frozen=True, eq=False)
class Model:
    """Plain numbers and arrays."""

    method: str  # its key in `METHODS`; the scorer names the one that really ran
    flows: tuple[Flow, ...]
    totals: dict[Measure, float]  # the history's usual traffic
    scorer: Scorer
    limit: float
    measure: Measure = "bits"  # which `total` is in
    routes: Routes | None = None  # of the flows behind the columns, if those are links

    @property
    def total(self) -> float:
        return self.totals[self.measure]

    def _covering(self, bins: TrafficMatrix) -> Model:
        """The model with the new flows of these bins. They are expected idle, and count at once."""
        # A new link changes routes, so it waits for the next fit.
        if bins.flows == self.flows or bins.network == "links":
            return self
        measured = compress(bins.flows, ~np.isnan(np.fmax.reduce(bins.values)))
        if not (added := set(measured).difference(self.flows)):
            return self
        wider = tuple(sorted([*self.flows, *added]))
        return replace(self, flows=wider, scorer=self.scorer.with_flows(self.flows, wider))

    def score(self, traffic: TrafficMatrix, zone: ZoneInfo) -> Scored:
        """Score the next bins. The result's model is the one that has seen them."""
        model = self._covering(traffic)
        observed = traffic.with_flows(model.flows)
        scores, scorer = model.scorer.score(observed, zone)
        return Scored.of(traffic, replace(model, scorer=scorer), observed, scores)


@dataclass(frozen=True, eq=False)
class Scored:
    """Consecutive bins under one model. Rates are in the model's measure."""

    traffic: TrafficMatrix  # all columns, also links that wait for the next fit
    model: Model
    modelled: TrafficMatrix  # the model's flows alone
    q: Floats  # NaN where nothing was measured
    scores: Scores

    @classmethod
    def of(
        cls, traffic: TrafficMatrix, model: Model, observed: TrafficMatrix, scores: Scores
    ) -> Scored:
        q = np.where(observed.present, scores.q, np.nan)
        return cls(traffic, model, observed, q, scores)

    @property
    def observed(self) -> Floats:
        """Bins by the model's flows; NaN where not measured."""
        return self.modelled.values

    def expected(self, rows: slice) -> tuple[Floats, Floats]:
        """The expected rate of each cell of `rows`, and its noise."""
        first, stop, _ = rows.indices(len(self.q))
        return self.scores.expected(slice(first, stop), self.model.measure)

    def causes(self, row: int) -> list[Cause]:
        """The series of any measure that stand out in a flagged bin, strongest first."""
        return self.scores.causes(row, self.model.limit)

    def in_measure(self, measure: Measure) -> Scored:
        """The same bins and Q, with their rates in another of the scorer's measures."""
        if measure == self.model.measure:
            return self
        traffic, modelled = self.traffic.in_measure(measure), self.modelled.in_measure(measure)
        return Scored(traffic, replace(self.model, measure=measure), modelled, self.q, self.scores)
