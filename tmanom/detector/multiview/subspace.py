"""The normal subspace: the moves of the nodes on which two views agree.

The second view says where in it a bin should lie. The bin's own nodes then correct that, by a
vote in which no one node counts for much.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, by_rows, has_unknown, known_median, or_zero, pick
from tmanom.detector import tuning
from tmanom.detector.multiview.second_view import SecondView, Variates, fit_second_view
from tmanom.detector.multiview.series import PERIOD, Series
from tmanom.detector.multiview.standard import Standardiser, principal_axes, robust_deviation
from tmanom.detector.settings import Settings
from tmanom.subspace.cca import fit_cca
from tmanom.traffic.matrix import TrafficMatrix

Correlate = Callable[[Floats, Floats, int], tuple[str, Variates]]
_VOTING_ROUNDS = 3
_CAUCHY_WIDTH = 2.385  # the textbook value, 95% efficient on normal errors


@dataclass(frozen=True, eq=False)
class Subspace:
    method: str
    components: int  # those in which the nodes vote
    second: SecondView
    standardiser: Standardiser  # of the flows
    weights: Floats  # of each flow in its nodes' moves
    flow_noise: Floats  # of each flow about the common move
    correlations: Floats
    node_loadings: Floats  # components by node groups
    node_noise: Floats
    loadings: Floats  # components by series, in logs

    def with_columns(self, flows: Ints, series: Ints) -> Subspace:
        return replace(
            self,
            standardiser=self.standardiser.with_columns(flows),
            weights=pick(self.weights, flows, 0),
            flow_noise=pick(self.flow_noise, flows, 1),
            loadings=pick(self.loadings, series, 0),
        )

    def prior(self, traffic: TrafficMatrix, zone: ZoneInfo) -> Floats:
        """Bins by components: where the second view puts each bin."""
        count = len(self.correlations)
        trusted = np.arange(count) < tuning.COMPONENTS
        return self.second.variates(traffic, zone)[:, :count] * self.correlations * trusted

    def correction(self, moves: Floats, prior: Floats) -> Floats:
        """Robust ridge regression of the nodes' `moves` on the loadings, with Cauchy weights.

        A late or weakly correlated component is held near its prior.
        """
        count, loadings = self.components, self.node_loadings / self.node_noise
        left, loadings = moves / self.node_noise - prior @ loadings, loadings[:count]
        known, left = ~np.isnan(left), np.nan_to_num(left)
        penalty = np.diag(np.arange(1, count + 1) ** 2 / (self.correlations[:count] ** 4 + 1e-9))
        products = (loadings[:, None] * loadings).reshape(count**2, loadings.shape[1]).T
        correction, weights = np.zeros((len(prior), count)), known.astype(float)
        for _ in range(_VOTING_ROUNDS):
            gram = (weights @ products).reshape(len(left), count, count) + penalty
            correction = np.linalg.solve(gram, ((weights * left) @ loadings.T)[..., None])[..., 0]
            weights = known / (1 + np.square(left - correction @ loadings) / _CAUCHY_WIDTH**2)
        return np.pad(correction, ((0, 0), (0, prior.shape[1] - count)))


def trust(residuals: Floats, noise: Floats) -> Floats:
    """From 1 for a flow that is where it was expected, towards 0 for one that is far off."""
    weights: Floats = 1 / (1 + np.square(np.square(residuals / (tuning.SIGNIFICANT * noise))))
    return weights


def node_moves(departures: Floats, weights: Floats, series: Series) -> Floats:
    """Bins by node groups: the weighted mean of the flows' clipped logs, less their centres."""
    if has_unknown(departures):
        known = ~np.isnan(departures)
        departures, weights = np.where(known, departures, 0), np.where(known, weights, 0)
    with np.errstate(invalid="ignore"):
        return series.groups.sum(departures * weights) / series.groups.sum(weights)


class Decomposition:
    """The CCA of one history, from which a subspace of any size follows."""

    def __init__(
        self, history: TrafficMatrix, series: Series, settings: Settings, correlate: Correlate
    ) -> None:
        # Half-hour means hold the cycles that views share, and little of their noise.
        coarse = history.coarser(history.bins_in(PERIOD))
        logs = series.logs(coarse.values)
        self.standardiser = Standardiser.fit(logs, coarse)
        departures = self.standardiser.departures(logs, coarse)
        # A flow below the offset is steady in logs, but says nothing.
        level = known_median(logs)
        share = 1 - tuning.LOG_OFFSET / np.exp(level)
        deviation = self.standardiser.deviation
        self.weights = np.square(
            share / (deviation + tuning.SIGNIFICANT * tuning.MIN_NOISE), dtype=np.float32
        )
        moves = node_moves(departures, self.weights, series)
        usual = series.rates(level)
        del logs  # to save memory
        totals = series.logs(by_rows(partial(_totals, series, usual), coarse.values))
        totals[np.isnan(moves)] = np.nan
        totals = Standardiser.fit(totals, coarse).departures(totals, coarse)

        standard = np.nan_to_num(moves / robust_deviation(moves))
        first = standard @ principal_axes(standard[coarse.present])
        first[~coarse.present] = np.nan
        second, finish = fit_second_view(first, coarse, series, settings)
        paired = coarse.present & ~np.isnan(second).any(axis=1)
        self._pair, self._run = (first[paired], second[paired]), coarse.bins_in("3h")
        wanted = max(settings.options.components or 0, tuning.COMPONENTS)
        self.method, fitted = correlate(*self._pair, wanted)
        self.correlations, self.second = fitted.correlations, finish(fitted)
        rows = coarse.present
        self._variates = fitted.transform(first[rows]).astype(float)
        self._moves, self._departures = moves[rows], (departures[rows], totals[rows])

    def chosen_components(self) -> int:
        """With fewer than three nodes' moves a component, the vote could follow one incident."""
        return max(1, min(tuning.COMPONENTS, self._moves.shape[1] // 3))

    def chance(self) -> float:
        """The top correlation that unrelated views of this shape reach.

        Shuffling runs of bins, not single ones, keeps the smoothness that inflates correlations.
        """
        first, second = self._pair
        runs = np.array_split(second, max(2, len(second) // self._run))
        order = np.random.default_rng(0).permutation(len(runs))
        shuffled = np.vstack([runs[each] for each in order])
        return float(fit_cca(first, shuffled, ridge=tuning.RIDGE).correlations.max(initial=0))

    def subspace(self, count: int) -> Subspace:
        count, kept = min(count, len(self.correlations)), self.chosen_components()
        variates = self._variates[:, : max(count, kept)]
        correlations = self.correlations[: variates.shape[1]]
        node_loadings = _regress(self._moves, variates)
        node_noise = robust_deviation(self._moves - variates[:, :kept] @ node_loadings[:kept])
        # The network's series is made from the nodes', after their loadings have been applied.
        loadings = np.hstack([_regress(each, variates) for each in self._departures])
        flows, own = self._departures[0][::4], loadings[:kept, : len(self.weights)]
        flow_noise = robust_deviation(flows - (variates[::4, :kept] @ own).astype(np.float32))
        loadings = np.pad(loadings, ((0, 0), (0, 1)))
        return Subspace(
            self.method, count, self.second, self.standardiser, self.weights, flow_noise,
            correlations, node_loadings, node_noise, loadings,
        )  # fmt: skip


def _totals(series: Series, usual: Floats, rates: Floats) -> Floats:
    return series.groups.sum(np.where(np.isnan(rates), usual, rates))


def _regress(cells: Floats, variates: Floats) -> Floats:
    """Components by columns. Each column is fitted on its own known rows, with an intercept."""
    design = np.column_stack([variates, np.ones(len(variates))])
    size, known = design.shape[1], ~np.isnan(cells)
    moments = design.T.astype(np.float32) @ or_zero(cells)
    fitted = np.linalg.solve(design.T @ design + np.eye(size), moments)
    if len(gappy := np.flatnonzero(~known.all(axis=0))):
        products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
        grams = (known[:, gappy].T @ products).reshape(-1, size, size) + np.eye(size)
        fitted[:, gappy] = np.linalg.solve(grams, moments[:, gappy].T[..., None])[..., 0].T
    return fitted[:-1]
