"""Step 1, the normal subspace: the moves of the nodes on which two views agree.

The first view is each node's move, Σ w · departure / Σ w over its flows, with w their precision.
Ridge CCA maximises u'C₁₂v under u'(C₁₁ + r₁I)u = v'(C₂₂ + r₂I)v = 1. Regression on the first
view's variates then gives every series its loadings L.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tmanom.arrays import Floats, Ints, has_unknown, known_mean, known_median, or_zero, pick
from tmanom.detector.multiview.habits import local_hours
from tmanom.detector.multiview.series import PERIOD, Series
from tmanom.detector.multiview.views import (
    SecondView,
    Standardiser,
    Variates,
    fit_second_view,
    principal_axes,
    robust_deviation,
)
from tmanom.detector.settings import Settings
from tmanom.subspace.cca import fit_cca
from tmanom.traffic.matrix import TrafficMatrix

# From two views, the wanted components and the ridge, to the name of what ran and its result.
Correlate = Callable[[Floats, Floats, int, float], tuple[str, Variates]]
_MOVES_A_COMPONENT = 3  # with fewer, the vote could follow one incident
_PRIOR_ROWS = 24  # half hours: how much a series that is mostly unknown leans on the typical one
_MIN_WITNESS_WEIGHT = 0.25  # of the mean: it leaves out the idle, the constant and the very bursty


@dataclass(frozen=True, eq=False, kw_only=True)
class Subspace:
    method: str
    components: int  # those in which the nodes vote
    second: SecondView
    correlations: Floats
    standardiser: Standardiser  # of the flows
    weights: Floats  # of each flow in its nodes' moves
    witnesses: Ints  # the flows that speak for the whole network
    loadings: Floats  # components by series, in logs
    flow_noise: Floats  # of each flow about the common move
    move_loadings: Floats  # components by the voters' ingress and egress
    move_noise: Floats

    def with_columns(self, flows: Ints, series: Ints, idle: float) -> Subspace:
        """A new flow, marked -1, has no say in the common move and no part in it."""
        return replace(
            self,
            standardiser=self.standardiser.with_columns(flows, idle),
            weights=pick(self.weights, flows, 0),
            witnesses=np.flatnonzero(flows >= 0)[self.witnesses],
            loadings=pick(self.loadings, series, 0),
            flow_noise=pick(self.flow_noise, flows, 1),
        )


def node_moves(departures: Floats, weights: Floats, series: Series) -> Floats:
    """Bins by the voters' ingress and egress; NaN where no flow with a weight was measured."""
    if has_unknown(departures):
        known = ~np.isnan(departures)
        departures, weights = np.where(known, departures, 0), np.where(known, weights, 0)
    with np.errstate(invalid="ignore"):
        return series.voting_groups.sum(departures * weights) / series.voting_groups.sum(weights)


class Decomposition:
    """The CCA of one history, from which a subspace of any size follows."""

    def __init__(
        self, history: TrafficMatrix, series: Series, settings: Settings, correlate: Correlate
    ) -> None:
        self._parameters = parameters = series.parameters
        # Half-hour means hold the cycles that views share, and little of their noise.
        coarse = series.unexplained(history).coarser(history.bins_in(PERIOD))
        coarse = _since_first_use(series.habits.removed(coarse, local_hours(coarse, settings.zone)))
        logs, rows = series.logs(coarse.values), coarse.present
        self._standardiser = Standardiser.fit(logs, coarse, parameters)
        departures, level = self._standardiser.departures(logs, coarse), known_median(logs)
        del logs  # to save memory
        # A flow below the offset is steady in logs, but says nothing.
        self._shares = 1 - parameters.log_offset / np.exp(level)
        self._shares[np.isnan(departures).all(axis=0)] = 0
        step = robust_deviation(departures[1::2] - departures[:-1:2], parameters)
        noise = np.minimum(self._standardiser.deviation, parameters.noise_steps * step)
        precision = self._shares / (noise + parameters.weight_floor)
        self._weights = np.square(precision, dtype=np.float32)
        moves = node_moves(departures, self._weights, series)
        self._voting = int(np.count_nonzero(~np.isnan(moves).all(axis=0)))

        standard = _filled(moves / robust_deviation(moves, parameters))
        first = standard @ principal_axes(standard[rows])
        first[~rows] = np.nan
        second, finish = fit_second_view(first, coarse, series, settings)
        paired = rows & ~np.isnan(second).any(axis=1)
        self._pair, self._run = (first[paired], second[paired]), coarse.bins_in("3h")
        wanted = max(settings.options.components or 0, parameters.components)
        self._method, fitted = correlate(*self._pair, wanted, parameters.ridge)
        self.correlations, self._second = fitted.correlations, finish(fitted)

        totals = _total_departures(coarse, series.rates(level), series)
        self._variates = fitted.transform(first[rows]).astype(float)
        self._moves, self._flows, self._totals = moves[rows], departures[rows], totals[rows]

    def chosen_components(self) -> int:
        return max(1, min(self._parameters.components, self._voting // _MOVES_A_COMPONENT))

    def chance(self) -> float:
        """The top correlation that unrelated views of this shape reach.

        Shuffling runs of bins, not single ones, keeps the smoothness that inflates correlations.
        """
        first, second = self._pair
        runs = np.array_split(second, max(2, len(second) // self._run))
        order = np.random.default_rng(0).permutation(len(runs))
        shuffled = np.vstack([runs[place] for place in order])
        correlations = fit_cca(first, shuffled, ridge=self._parameters.ridge).correlations
        return float(correlations.max(initial=0))

    def subspace(self, count: int) -> Subspace:
        count, kept = min(count, len(self.correlations)), self.chosen_components()
        variates, parameters = self._variates[:, : max(count, kept)], self._parameters
        moves = _regress(self._moves, variates, np.zeros((variates.shape[1], 1)))
        typical = moves.sum(axis=1, keepdims=True) / max(self._voting, 1)
        flows = _regress(self._flows, variates, typical * self._shares)
        totals = _regress(self._totals, variates, typical)
        # The network's series is made from the flows', after their loadings have been applied.
        loadings = np.hstack([flows, totals, np.zeros((len(flows), 1))]).astype(np.float32)
        flow_bias = _bias(self._flows, variates, flows)
        centres = self._standardiser.centres - flow_bias
        sample = slice(None, None, 4)  # enough for a median
        fitted_flows = (variates[sample, :kept] @ flows[:kept]).astype(np.float32) - flow_bias
        fitted_moves = variates[:, :kept] @ moves[:kept] - _bias(self._moves, variates, moves)
        flow_noise = robust_deviation(self._flows[sample] - fitted_flows, parameters)
        # The vote hides a change of the flows that share the common move, so those must witness it.
        swing, floor = fitted_flows.std(axis=0), parameters.weight_floor
        clarity = np.square(self._shares * (swing + floor) / (flow_noise + floor))
        return Subspace(
            method=self._method,
            components=count,
            second=self._second,
            correlations=self.correlations[: variates.shape[1]],
            standardiser=replace(self._standardiser, centres=centres),
            weights=self._weights,
            witnesses=_witnesses(clarity, parameters.max_voters),
            loadings=loadings,
            flow_noise=flow_noise,
            move_loadings=moves,
            move_noise=robust_deviation(self._moves - fitted_moves, parameters),
        )


def _since_first_use(history: TrafficMatrix) -> TrafficMatrix:
    """The idle days before a flow began say nothing of its cycle."""
    rows, day = np.flatnonzero(history.present), history.bins_in("1D")
    late = np.flatnonzero(~(history.values[rows[:day]] > 0).any(axis=0))
    has_begun = np.logical_or.accumulate(history.values[:, late] > 0)
    if not (is_unused := ~has_begun & has_begun[-1]).any():
        return history
    values = history.values.copy()
    values[:, late] = np.where(is_unused, np.nan, values[:, late])
    return replace(history, values=values)


def _filled(moves: Floats) -> Floats:
    """A node that is unknown for a while moves as the others do. At 0 it would bend the axes."""
    is_unknown = np.isnan(moves)
    others = known_mean(moves, axis=1)[:, None] * ~is_unknown.all(axis=0)
    return np.nan_to_num(np.where(is_unknown, others, moves))


def _total_departures(history: TrafficMatrix, usual: Floats, series: Series) -> Floats:
    """Of each ingress and egress. A missing flow counts as usual, unless all are missing."""
    missing = np.isnan(history.values)
    totals = series.logs(series.groups.sum(np.where(missing, usual, history.values)))
    totals[series.groups.sum((~missing).astype(np.float32)) == 0] = np.nan
    return Standardiser.fit(totals, history, series.parameters).departures(totals, history)


def _witnesses(weights: Floats, most: int) -> Ints:
    best = np.argsort(-weights, kind="stable")[: min(most, max(np.count_nonzero(weights), 1))]
    witnesses: Ints = best[weights[best] >= _MIN_WITNESS_WEIGHT * weights[best].mean()]
    return witnesses


def _bias(cells: Floats, variates: Floats, loadings: Floats) -> Floats:
    """Each column's mean common move in its known rows: one closed at night is centred high."""
    known = ~np.isnan(cells)
    means = (variates - variates.mean(axis=0)).T.astype(np.float32) @ known
    bias: Floats = (means * loadings).sum(axis=0) / known.sum(axis=0).clip(1)
    return bias.astype(np.float32)


def _regress(cells: Floats, variates: Floats, typical: Floats) -> Floats:
    """Components by columns. Each column is fitted on its own known rows, with an intercept.

    One that lacks many rows, as a young flow does, is drawn towards the `typical` loadings.
    """
    design = np.column_stack([variates, np.ones(len(variates))])
    size, known = design.shape[1], ~np.isnan(cells)
    moments = design.T.astype(np.float32) @ or_zero(cells)
    fitted = np.linalg.solve(design.T @ design + np.eye(size), moments)
    if len(gappy := np.flatnonzero(~known.all(axis=0))):
        pull = _PRIOR_ROWS * (1 - known.mean(axis=0)) * known.any(axis=0)
        moments[:-1] += pull * typical
        products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        grams = (known[:, gappy].T @ products).reshape(-1, size, size) + np.eye(size)
        grams[:, :-1, :-1] += pull[gappy, None, None] * np.eye(size - 1)
        fitted[:, gappy] = np.linalg.solve(grams, moments[:, gappy].T[..., None])[..., 0].T
    return fitted[:-1]
