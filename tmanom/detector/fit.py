"""Fit a model on a span of history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tmanom.detector.learnable import learnable_part
from tmanom.detector.method import Fit, method_named
from tmanom.detector.model import Model, Scored
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.errors import UsageError
from tmanom.traffic.matrix import TrafficMatrix


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    fit: Fit
    history: TrafficMatrix
    learned: TrafficMatrix

    def scored(self, first: int = 0) -> Scored:
        """The history from row `first` on, scored by the model that was fitted on it."""
        history, learned = (bins.rows(first, len(bins)) for bins in (self.history, self.learned))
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

    def fitted(finish: Callable[[], Fit]) -> Fitted:
        found = finish()
        model = Model(
            method=settings.options.method,
            flows=learned.flows,
            totals={name: learned.in_measure(name).usual_total for name in found.scorer.measures},
            scorer=found.scorer,
            limit=found.limit(settings.options),
            routes=routes,
        )
        return Fitted(model, found, history, learned)

    method = method_named(settings.options.method)
    return [partial(fitted, finish) for finish in method.fit(learned, settings, counts, routes)]
