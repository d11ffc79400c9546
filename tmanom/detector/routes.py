"""What is known of the flows when only their links are measured."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, known_median
from tmanom.detector.parameters import DetectorParameters
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.tomogravity import flows_from_loads

_SOUND_STEPS = 0.995  # share of the steps between bins


@dataclass(frozen=True, eq=False)
class Routes:
    routing: Routing  # its links are the model's columns, in their order
    usual: Floats  # each flow's usual rate, estimated from the loads
    covariance: Floats  # links by links: of the loads' usual steps between bins

    @classmethod
    def fit(
        cls, history: TrafficMatrix, routing: Routing, parameters: DetectorParameters
    ) -> Routes:
        routing = routing.with_links(history.flows)
        level = known_median(history.values)
        steps = np.nan_to_num(np.diff(history.values[history.present], axis=0)).astype(float)
        # One corrupt bin may be thousands of times the usual, and must not set the bound.
        largest = np.quantile(np.abs(steps), _SOUND_STEPS, axis=0)
        bound = parameters.link_clip * np.minimum(np.abs(steps), largest).mean(axis=0)
        steps = steps.clip(-bound, bound)
        covariance = steps.T @ steps / len(steps)
        variance = np.diag(covariance)
        least = max(
            parameters.idle_link_median * np.median(variance),
            parameters.idle_link_mean * variance.mean(),
            1,
        )
        covariance += np.diag(parameters.link_ridge * (variance + least))
        return cls(routing, flows_from_loads(level[None], routing)[0], covariance)
