"""Fit the multi-view detector around a given way to correlate two views, and score with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, pick
from tmanom.detector.method import Fit
from tmanom.detector.multiview import statistic
from tmanom.detector.multiview.run import Memory, Run
from tmanom.detector.multiview.scores import MeasureScores, MultiViewScores
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.signatures import MatchedFilters
from tmanom.detector.multiview.spans import SHORT
from tmanom.detector.multiview.statistic import Tail
from tmanom.detector.multiview.subspace import Correlate, Decomposition, Subspace
from tmanom.detector.multiview.terms import Term, link_changes
from tmanom.detector.options import DetectOptions
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import matching_sums, nominal_limit
from tmanom.parallel import in_parallel
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.traffic.quantities import format_duration

_MAX_STEP = pd.Timedelta(hours=3)


@dataclass(frozen=True, eq=False)
class MeasureScorer:
    """One measure's part of the detector: bits, packets or flows."""

    series: Series
    subspace: Subspace
    tails: dict[Term, Tail]
    memory: Memory

    def with_flows(self, wider: tuple[Flow, ...], flows: Ints) -> MeasureScorer:
        columns = np.append(flows, np.arange(len(self.series.flows), self.series.count))
        tails = dict(self.tails)
        for term, (by_series, by_hour) in self.tails.items():
            if term.level == "flow":
                tails[term] = Tail(pick(by_series, flows, float(by_series.min())), by_hour)
        return MeasureScorer(
            self.series.with_flows(wider, flows),
            self.subspace.with_columns(flows, columns, self.series.idle),
            tails,
            self.memory.with_columns(flows, columns, self.series),
        )

    def score(self, traffic: TrafficMatrix, zone: ZoneInfo) -> tuple[MeasureScores, MeasureScorer]:
        """Bins that do not come after the last ones seen are followed afresh, as a history is."""
        memory = self.memory if traffic.start >= self.memory.end else None
        run = Run(traffic, zone, self.series, self.subspace, memory)
        rests = run.rests(run.peaks())
        return MeasureScores(run, self.tails, rests), replace(self, memory=run.memory(rests))


@dataclass(frozen=True, eq=False)
class MultiViewScorer:
    parts: dict[Measure, MeasureScorer]

    @property
    def method(self) -> str:
        return self.parts["bits"].subspace.method

    @property
    def view(self) -> str:
        return self.parts["bits"].subspace.second.name

    @property
    def components(self) -> int:
        return self.parts["bits"].subspace.components

    @property
    def measures(self) -> tuple[Measure, ...]:
        return tuple(self.parts)

    def with_flows(self, known: tuple[Flow, ...], wider: tuple[Flow, ...]) -> MultiViewScorer:
        columns = columns_of(wider, known)
        return MultiViewScorer(
            {name: part.with_flows(wider, columns) for name, part in self.parts.items()}
        )

    def score(
        self, traffic: TrafficMatrix, zone: ZoneInfo
    ) -> tuple[MultiViewScores, MultiViewScorer]:
        scores, parts = {}, {}
        for name, part in self.parts.items():
            scores[name], parts[name] = part.score(traffic, zone)
        return MultiViewScores(scores, traffic.values), MultiViewScorer(parts)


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
        learned: dict[Measure, tuple[Series, list[Subspace]]] = {}
        for name in _measures_to_learn(history):
            series, found = self._decomposed(history, name, settings)
            learned[name] = series, [found.subspace(n or found.chosen_components()) for n in counts]
            del found  # it holds arrays as large as the history

        def finish(place: int) -> Fit:
            parts = {
                name: _fit_measure(Run(history, settings.zone, series, own[place], None), routes)
                for name, (series, own) in learned.items()
            }
            return _fit(history, parts)

        return (partial(finish, place) for place in range(len(counts)))

    def _decomposed(
        self, history: TrafficMatrix, measure: Measure, settings: Settings
    ) -> tuple[Series, Decomposition]:
        if measure != "bits":  # it may be younger than the bits, and has no link loads
            settings = replace(settings, options=replace(settings.options, views="auto"))
        series = Series.fit(history, measure, settings.zone, settings.parameters)
        return series, Decomposition(history, series, settings, self.correlate)

    def warnings(self, traffic: TrafficMatrix) -> Iterator[str]:
        if traffic.step > _MAX_STEP:
            yield (
                f"Bins of {format_duration(traffic.step)} are long enough for nights and weekends "
                "to look like anomalies. Export bins of an hour or less."
            )

    def spectrum(
        self, history: TrafficMatrix, settings: Settings, length: int
    ) -> dict[str, Floats]:
        _, found = self._decomposed(history, "bits", settings)
        chance = np.full(len(found.correlations), found.chance())
        return {"correlation": found.correlations, "chance": chance}

    def loadings(self, history: TrafficMatrix, settings: Settings, count: int) -> Floats:
        series, found = self._decomposed(history, "bits", settings)
        return found.subspace(count).loadings[:count, series.flow_columns].astype(float)


def _measures_to_learn(history: TrafficMatrix) -> Iterator[Measure]:
    """Bits, and each other measure that has a day of traffic beside them."""
    yield "bits"
    for name in MEASURES:
        if name in history.measures:
            carried = np.fmax.reduce(history.measures[name], axis=1) > 0
            if (carried & history.present).sum() >= max(history.bins_in("1D"), 2):
                yield name


class _MeasureFit(NamedTuple):
    scorer: MeasureScorer
    run: Run
    rests: dict[Term, Floats]
    strongest: dict[Term, Floats]  # each term's highest series in each period of the run


def _fit_measure(run: Run, routes: Routes | None) -> _MeasureFit:
    """Follow the history, each bin forecast from earlier ones, and learn the tails from that."""
    if routes is not None:
        run.series = replace(run.series, filters=_matched_filters(run, routes))
    peaks = run.peaks()
    rests = run.rests(peaks)

    def learn(term: Term) -> tuple[Tail, Floats]:
        own = peaks.pop(term)
        own[own == 0] = np.nan
        if term in rests:
            own *= own > rests[term][: run.periods]
        tail = Tail.fit(own, run.clock, run.gains.hours, run.series.parameters)
        own /= tail.at(run.clock)
        return tail, np.nan_to_num(np.fmax.reduce(own, axis=1))

    terms = list(peaks)
    learned = dict(zip(terms, in_parallel(learn, terms), strict=True))
    tails = {term: tail for term, (tail, _) in learned.items()}
    scorer = MeasureScorer(run.series, run.subspace, tails, run.memory(rests))
    return _MeasureFit(scorer, run, rests, {term: top for term, (_, top) in learned.items()})


def _matched_filters(run: Run, routes: Routes) -> MatchedFilters:
    shorts = (run.residuals(stretch)[SHORT] for stretch in run.stretches(1, run.periods))
    changes, spreads = zip(*(link_changes(short, run.series) for short in shorts), strict=True)
    periods = int(run.traffic.in_measure(run.series.measure).present.sum()) // run.width
    return MatchedFilters.fit(
        routes, np.concatenate(changes), np.concatenate(spreads), periods, run.series.parameters
    )


def _fit(history: TrafficMatrix, parts: dict[Measure, _MeasureFit]) -> Fit:
    run = parts["bits"].run
    parameters = run.series.parameters
    measured = np.unique((run.lead + np.flatnonzero(history.present)) // run.width)
    # By half hours, which is enough to place a limit.
    strongest = (item for part in parts.values() for item in part.strongest.items())
    q = statistic.q_statistic(strongest, parameters)[measured]

    @cache
    def scores(first: int) -> MultiViewScores:
        own = {
            name: MeasureScores(part.run, part.scorer.tails, part.rests, first)
            for name, part in parts.items()
        }
        return MultiViewScores(own, history.values[first:])

    def limit(options: DetectOptions) -> float:
        if options.limit == "calibrated":
            aim = options.alarms_per_day
            found = statistic.calibrated_limit(q, aim, run.gains.hours, parameters)
        else:
            found = nominal_limit(matching_sums(scores(0).q[history.present]), options)
        return max(found, parameters.min_limit)

    return Fit(MultiViewScorer({name: part.scorer for name, part in parts.items()}), limit, scores)
