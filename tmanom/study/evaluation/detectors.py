"""Our methods and the baselines behind one interface: a score a bin, and a flow to blame."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.pipeline import collect, detect_events
from tmanom.study.evaluation.baselines import BASELINES, score_baseline
from tmanom.study.variants import with_limit, with_options
from tmanom.traffic.matrix import Flow, TrafficMatrix


class Run(NamedTuple):
    scores: Floats  # a bin of the traffic each; NaN where not scored
    blame: Callable[[slice], Flow | None] | None  # the flow named first for some flagged bins


def run_detector(
    name: str,
    traffic: TrafficMatrix,
    settings: Settings,
    since: pd.Timestamp,
    threshold: float | None = None,
) -> Run:
    """Score from `since` on. Events form above `threshold`, or by default the method's limit."""
    if name in BASELINES:
        scores, columns = score_baseline(name, traffic, settings.zone, since)
        if columns is None:
            return Run(scores, None)
        return Run(scores, lambda rows: traffic.flows[columns[rows][np.nanargmax(scores[rows])]])

    settings = with_options(settings, method=name)
    if threshold is None:
        found = detect_events(traffic, settings, since)
    else:
        parts = RollingFit(since).advance(traffic, settings)
        scaled = (with_limit(part, part.model.limit * threshold) for part in parts)
        found = collect(scaled, traffic, settings)

    def blame(rows: slice) -> Flow | None:
        start, end = traffic.time_of(rows.start), traffic.time_of(rows.stop)
        during = [each for each in found.events if each.start < end and each.end > start]
        strongest = max(during, key=lambda event: event.peak_score, default=None)
        return strongest.flows[0].flow if strongest and strongest.flows else None

    return Run(found.scores["score"].reindex(traffic.times).to_numpy() * (threshold or 1), blame)
