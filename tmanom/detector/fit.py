"""Fit a model on a span of history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tmanom.arrays import known_median
from tmanom.detector.learnable import learnable_part
from tmanom.detector.method import Fit, method_named
from tmanom.detector.model import Model, Scored, Usual
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.errors import UsageError
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    fit: Fit
    history: TrafficMatrix
    learned: TrafficMatrix

    def scored(self, first: int = 0) -> Scored:
        """The history from row `first` on, scored by the model that was fitted on it."""
        history, learned = (each.rows(first, len(each)) for each in (self.history, self.learned))
        return Scored.of(history, self.model, learned, self.fit.scores(first))


def fit(history: TrafficMatrix, settings: Settings) -> Fitted:
    return fit_each(history, settings, [settings.options.components])[0]()


def fit_each(
    history: TrafficMatrix, settings: Settings, counts: Sequence[int | None]
) -> list[Callable[[], Fitted]]:
    """Decompose once, and give what finishes the fit for each count (None: the data's)."""
    history = settings.without_excluded(history)
    learned = learnable_part(history, settings)
    if max(count or 0 for count in counts) >= max(2, len(learned.flows)):
        raise UsageError(
            f"--components must be below the number of learned flows, {len(learned.flows)}."
        )
    routes = None
    if learned.network == "links" and settings.routing:
        routes = Routes.fit(learned, settings.routing, settings.parameters)

    @cache
    def usual_in(measure: Measure) -> Usual:
        return _usual(learned.in_measure(measure), settings)

    def fitted(finish: Callable[[], Fit]) -> Fitted:
        each = finish()
        usual = {name: usual_in(name) for name in each.scorer.measures}
        limit = each.limit(settings.options)
        model = Model(
            method=settings.options.method,
            flows=learned.flows,
            usual=usual,
            scorer=each.scorer,
            limit=limit,
            routes=routes,
        )
        return Fitted(model, each, history, learned)

    method = method_named(settings.options.method)
    return [partial(fitted, each) for each in method.fit(learned, settings, counts, routes)]


def _usual(history: TrafficMatrix, settings: Settings) -> Usual:
    """An hour that has no bin of its own takes the nearest earlier one that has."""
    rows = np.flatnonzero(history.present)[:: history.bins_in("30min")]
    hours = np.asarray(history.clock(settings.zone).hour)[rows]
    seen = np.unique(hours)
    medians = np.stack([known_median(history.values[rows[hours == hour]]) for hour in seen])
    return Usual(history.usual_total, medians[np.searchsorted(seen, np.arange(24), "right") - 1])
