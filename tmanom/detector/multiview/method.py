"""Fit the multi-view detector, around a given way to correlate two views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.detector import tuning
from tmanom.detector.method import Fit
from tmanom.detector.multiview.measure import MeasureFit, fit_measure
from tmanom.detector.multiview.scorer import MultiViewScorer, MultiViewScores, q_statistic
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.subspace import Correlate, Decomposition, Subspace
from tmanom.detector.options import DetectOptions
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import limit_for_rate, matching_sums, nominal_limit
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.traffic.quantities import format_duration

_MAX_STEP = pd.Timedelta(hours=3)


@dataclass(frozen=True)
class MultiView:
    correlate: Correlate
    scorer_type: ClassVar[type[MultiViewScorer]] = MultiViewScorer
    has_views: ClassVar[bool] = True
    follows_time: ClassVar[bool] = True

    def fit(
        self,
        history: TrafficMatrix,
        settings: Settings,
        counts: Sequence[int | None],
        routes: Routes | None,
    ) -> Iterator[Callable[[], Fit]]:
        sizes: dict[Measure, list[Subspace]] = {}
        series = {name: Series.fit(history, name) for name in _measures_to_learn(history)}
        for name, each in series.items():
            found = self._decomposed(history, each, settings)
            sizes[name] = [found.subspace(count or found.chosen_components()) for count in counts]
            del found  # it holds arrays as large as the history

        def finish(place: int) -> Fit:
            parts = {
                name: fit_measure(history, settings.zone, each, sizes[name][place], routes)
                for name, each in series.items()
            }
            return _fit(history, parts)

        return (partial(finish, place) for place in range(len(counts)))

    def _decomposed(
        self, history: TrafficMatrix, series: Series, settings: Settings
    ) -> Decomposition:
        if series.measure != "bits":  # it may be younger than the bits, and has no link loads
            options = replace(settings.options, views="auto")
            settings = replace(settings, options=options)
        return Decomposition(series.watched(history), series, settings, self.correlate)

    def warnings(self, traffic: TrafficMatrix) -> Iterator[str]:
        if traffic.step > _MAX_STEP:
            yield (
                f"Bins of {format_duration(traffic.step)} are long enough for nights and weekends "
                "to look like anomalies. Export bins of an hour or less."
            )

    def spectrum(
        self, history: TrafficMatrix, settings: Settings, length: int
    ) -> dict[str, Floats]:
        found = self._decomposed(history, Series.fit(history, "bits"), settings)
        chance = np.full(len(found.correlations), found.chance())
        return {"correlation": found.correlations, "chance": chance}

    def loadings(self, history: TrafficMatrix, settings: Settings, count: int) -> Floats:
        found = self._decomposed(history, Series.fit(history, "bits"), settings)
        return found.subspace(count).loadings[:count, : len(history.flows)]


def _measures_to_learn(history: TrafficMatrix) -> Iterator[Measure]:
    """Bits, and each other measure that has a day of traffic beside them."""
    yield "bits"
    for name in MEASURES:
        if name in history.measures:
            carried = np.fmax.reduce(history.measures[name], axis=1) > 0
            if (carried & history.present).sum() >= max(history.bins_in("1D"), 2):
                yield name


def _fit(history: TrafficMatrix, parts: dict[Measure, MeasureFit]) -> Fit:
    run = parts["bits"].run
    measured = np.unique((run.lead + np.flatnonzero(history.present)) // run.width)
    # By half hours, which is enough to place a limit.
    q = q_statistic(each for part in parts.values() for each in part.strongest.items())[measured]

    @cache
    def scores(first: int) -> MultiViewScores:
        own = {name: part.scores(first) for name, part in parts.items()}
        return MultiViewScores(own, history.values[first:])

    def limit(options: DetectOptions) -> float:
        if options.limit != "calibrated":
            found = nominal_limit(matching_sums(scores(0).q[history.present]), options)
        else:
            found = _calibrated(q, options.alarms_per_day, 24 / run.hours_a_period)
        # On noiseless traffic Q is rounding error. A lone burst within its tail is no alarm.
        return max(found, tuning.BURST_WEIGHT**2)

    return Fit(MultiViewScorer({name: part.scorer for name, part in parts.items()}), limit, scores)


def _calibrated(q: Floats, aim: float, periods_a_day: float) -> float:
    """A standing limit follows the median Q, which grows with the terms and ignores incidents.

    It rises only where it would pass the aim threefold: one bad week must not blind the next.
    """
    lowest, highest = (limit_for_rate(q, rate, periods_a_day, 1) for rate in (3 * aim, 2 * aim / 3))
    standing = tuning.STANDING_LIMIT * (np.median(q) / aim) ** 0.5
    return float(np.clip(standing, lowest, max(highest, lowest)))
