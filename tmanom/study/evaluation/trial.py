"""A span of traffic made ready for judging: what is scored, and its rounds of incidents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.errors import UsageError
from tmanom.study.evaluation.routed import Routed
from tmanom.study.evaluation.suites import inject_round
from tmanom.study.incidents import Incident
from tmanom.study.options import Suite
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.traffic.nodes import NodeGroups

_MAX_LEFT_OUT = 0.75  # of the measured bins: where large changes are the rule, they are judged


# A large real change lies this share of the total from its centred median over this span.
_FLOW_OR_NODE = (0.1, "72h")
_TOTAL = (0.2, "2h")


def near_large_change(traffic: TrafficMatrix, usual_total: float) -> Bools:
    """Bins within half an hour of a gap or a large real change. No detector has a say in this."""
    from scipy.ndimage import binary_dilation

    filled = pd.DataFrame(traffic.values).ffill().bfill().fillna(0).to_numpy()
    total = filled.sum(axis=1, keepdims=True)
    nodes = NodeGroups(traffic.flows, traffic.nodes).sum(filled) / np.maximum(total, 1)

    def departs(series: Floats, share: float, span: str, scale: float) -> Bools:
        able = pd.DataFrame(series[:, np.ptp(series, axis=0) > share * scale])
        usual = able.rolling(traffic.bins_in(span) + 1, center=True, min_periods=1).median()
        return np.asarray(((able - usual).abs() > share * scale).any(axis=1))

    large = (
        departs(filled, *_FLOW_OR_NODE, usual_total)
        | departs(nodes, *_FLOW_OR_NODE, 1)
        | departs(total, *_TOTAL, usual_total)
    )
    return binary_dilation(large | ~traffic.present, iterations=traffic.bins_in(QUIET_GAP))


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
