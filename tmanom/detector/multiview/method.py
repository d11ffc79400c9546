"""Fit the multi-view detector, around a given way to correlate two views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.detector import tuning
from tmanom.detector.method import Fit
from tmanom.detector.multiview.run import Run
from tmanom.detector.multiview.scorer import MultiViewScorer, MultiViewScores, q_statistic
from tmanom.detector.multiview.series import Series, network_noise
from tmanom.detector.multiview.subspace import Correlate, Decomposition, Subspace
from tmanom.detector.multiview.tails import fit_tail
from tmanom.detector.multiview.terms import TERMS
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import limit_for_rate, matching_sums, nominal_limit
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_duration

_MAX_STEP = pd.Timedelta(hours=3)


@dataclass(frozen=True)
class MultiView:
    correlate: Correlate
    has_views: ClassVar[bool] = True
    follows_time: ClassVar[bool] = True

    def fit(
        self, history: TrafficMatrix, settings: Settings, counts: Sequence[int | None]
    ) -> Iterator[Fit]:
        series = _series(history)
        decomposition = Decomposition(history, series, settings, self.correlate)
        subspaces = [
            decomposition.subspace(count or decomposition.chosen_components()) for count in counts
        ]
        del decomposition  # it holds arrays as large as the history
        for subspace in subspaces:
            yield _fit(history, settings, series, subspace)

    def warnings(self, traffic: TrafficMatrix) -> Iterator[str]:
        if traffic.step > _MAX_STEP:
            yield (
                f"Bins of {format_duration(traffic.step)} are long enough for nights and weekends "
                "to look like anomalies. Export bins of an hour or less."
            )

    def spectrum(
        self, history: TrafficMatrix, settings: Settings, length: int
    ) -> dict[str, Floats]:
        found = Decomposition(history, _series(history), settings, self.correlate)
        chance = np.full(len(found.correlations), found.chance())
        return {"correlation": found.correlations, "chance": chance}

    def loadings(self, history: TrafficMatrix, settings: Settings, count: int) -> Floats:
        found = Decomposition(history, _series(history), settings, self.correlate)
        return found.subspace(count).loadings[:count, : len(history.flows)]


def _series(history: TrafficMatrix) -> Series:
    return Series(history.flows, history.nodes, network_noise(history))


def _fit(history: TrafficMatrix, settings: Settings, series: Series, subspace: Subspace) -> Fit:
    """Follow the history, each bin forecast from earlier ones, and learn the tails from that."""
    run = Run(history, settings.zone, series, subspace, None)
    peaks = run.peaks()
    rests, memory = run.rests(peaks)
    tails, strongest = {}, {}
    for term in TERMS:
        each = peaks.pop(term)
        unmeasured = each == 0
        if term in rests:
            each *= each > rests[term][: run.periods]
        each[unmeasured] = np.nan
        tails[term] = fit_tail(each, run.hours)
        each /= tails[term][run.hours % 24]
        strongest[term] = np.nan_to_num(np.fmax.reduce(each, axis=1))
    measured = np.unique((run.lead + np.flatnonzero(history.present)) // run.width)
    q = q_statistic(strongest)[measured]  # by half hours, which is enough to place a limit

    @cache
    def scores(first: int) -> MultiViewScores:
        return MultiViewScores(run, tails, rests, first)

    def limit(options: DetectOptions) -> float:
        if options.limit != "calibrated":
            found = nominal_limit(matching_sums(scores(0).q[history.present]), options)
        else:
            found = _calibrated(q, options.alarms_per_day, 24 / run.hours_a_period)
        # On noiseless traffic Q is rounding error. A lone burst within its tail is no alarm.
        return max(found, tuning.BURST_WEIGHT**2)

    return Fit(MultiViewScorer(series, subspace, tails, memory), limit, scores)


def _calibrated(q: Floats, aim: float, periods_a_day: float) -> float:
    """Q is on the history's own scale already, so a standing limit suits most networks.

    It rises only where it would pass the aim by half: one bad week must not blind the next.
    """
    lowest, highest = (limit_for_rate(q, rate, periods_a_day, 1) for rate in (aim + aim / 2, aim))
    standing = tuning.STANDING_LIMIT / aim**0.5
    return float(np.clip(standing, lowest, max(highest, lowest)))
