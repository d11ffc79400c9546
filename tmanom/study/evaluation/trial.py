"""A span of traffic made ready for judging: what is scored, and its rounds of incidents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector.settings import Settings
from tmanom.errors import UsageError
from tmanom.study.evaluation.real_changes import near_large_change
from tmanom.study.evaluation.routed import Routed
from tmanom.study.evaluation.suites import inject_round
from tmanom.study.incidents import Incident
from tmanom.study.options import Suite
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure

_MAX_LEFT_OUT = 0.75  # of the measured bins: where large changes are the rule, they are judged


class Round(NamedTuple):
    traffic: TrafficMatrix  # as detectors see it
    incidents: list[Incident]


@dataclass(frozen=True, eq=False)
class Trial:
    traffic: TrafficMatrix  # untouched, as detectors see it, with its history
    settings: Settings
    since: pd.Timestamp
    suite: Suite | None  # None if the incidents are known ones
    routed: Routed | None = None

    @classmethod
    def of(
        cls, traffic: TrafficMatrix, settings: Settings, since: pd.Timestamp, suite: Suite | None
    ) -> "Trial":
        traffic = traffic.rows(traffic.row_at(since - settings.history), len(traffic))
        traffic, routing = settings.without_excluded(traffic), settings.routing
        if traffic.network == "links" and routing and suite:
            routed = Routed.of_loads(traffic, routing)
        elif traffic.network == "links" or suite != "links":
            return cls(traffic, settings, since, suite)
        elif routing:
            routed = Routed.of_flows(traffic, routing)
        else:
            raise UsageError("--suite links needs --routing, which says what each link carries.")
        return cls(routed.loads, settings, since, suite, routed)

    @property
    def flows(self) -> TrafficMatrix:
        """What incidents are injected into."""
        return self.routed.flows if self.routed else self.traffic

    @cached_property
    def totals(self) -> dict[Measure, float]:
        """The history's usual totals, of which sizes are shares."""
        history = self.flows.rows(0, self.flows.row_at(self.since))
        return {name: history.in_measure(name).usual_total for name in MEASURES}

    @cached_property
    def judged(self) -> Bools:
        """The bins to score, less those of large real changes, which would use up the budget."""
        scored = self.traffic.present & (self.traffic.times >= self.since)
        if self.suite in (None, "measures"):  # a flood is no larger in bits than a usual burst
            return scored
        calm = scored & ~near_large_change(self.flows, self.totals["bits"])
        return calm if calm.sum() >= (1 - _MAX_LEFT_OUT) * scored.sum() else scored

    def round(
        self, kinds: Sequence[str], seed: int, turn: int, sizes: tuple[float, float] | None = None
    ) -> Round:
        """Each seed, turn and first bin has its own draws."""
        rng = np.random.default_rng([seed, turn, abs(int(self.since.timestamp()))])
        changed, incidents = inject_round(self.flows, self.since, kinds, sizes, rng)
        return Round(self.routed.loads_of(changed) if self.routed else changed, incidents)
