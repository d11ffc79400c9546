"""The normal subspace: the directions of the flows on which two views agree."""

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.settings import Settings
from tmanom.subspace.cca import fit_cca
from tmanom.subspace.svd import centre, squared_lengths, truncated_svd
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.views.pairs import ViewPair, pair_views

RANK = 32  # each view is cut to this many principal axes before the CCA
_RIDGE = 0.1
_MOSTLY_KNOWN = 0.8
_YOUNG_RIDGE = 3.0  # in bins
_MOST_CHOSEN = 8
_FLOWS_A_COMPONENT = 8  # with fewer, the subspace could follow a single flow's incident


@dataclass(frozen=True, eq=False)
class NormalSubspace:
    pair: ViewPair
    offset: float  # added to each rate before its log is taken
    variates: Floats  # paired bins by components, of unit variance
    correlations: Floats
    chance: float  # the top correlation that unrelated views of this shape reach

    def chosen_components(self) -> int:
        most = min(_MOST_CHOSEN, self.pair.first.shape[1] // _FLOWS_A_COMPONENT)
        return max(1, min(most, int((self.correlations > self.chance).sum())))

    def loadings(self, components: int) -> Floats:
        """Components by flows: how each flow's log moves with each variate."""
        variates, first = self.variates[:, :components], self.pair.first
        fitted = np.linalg.pinv(variates) @ first
        # A young flow is fitted on its own bins, or it would seem to have no daily cycle.
        for flow in np.flatnonzero(self.pair.known.mean(axis=0) < _MOSTLY_KNOWN):
            if (known := self.pair.known[:, flow]).any():
                own = centre(variates[known])[1]
                ridge = _YOUNG_RIDGE * np.eye(own.shape[1])
                fitted[:, flow] = np.linalg.solve(own.T @ own + ridge, own.T @ first[known, flow])
        loadings: Floats = fitted * self.pair.scale
        return loadings


def fit_normal_subspace(
    history: TrafficMatrix, offset: float, settings: Settings
) -> NormalSubspace:
    # Half-hour means hold the cycles that views share, and little of the noise that they do not.
    coarse = history.coarser(max(1, min(history.bins_in("30min"), history.present.sum() // 96)))
    pair = pair_views(coarse, settings.options.views, offset, settings.zone, settings.routing)
    (first, ridge), (second, _) = _reduce(pair.first), _reduce(pair.second)
    if not first.size or not second.size:
        return NormalSubspace(pair, offset, first[:, :0], np.zeros(0), 0.0)

    linear = fit_cca(first, second, ridge=ridge)
    variates, correlations = linear.transform(first), linear.correlations
    if settings.options.method == "deep-cca":
        from tmanom.subspace.deep_cca import fit_deep_cca

        wanted = max(settings.options.components or 0, _MOST_CHOSEN)
        deep = fit_deep_cca(first, second, components=min(wanted, len(correlations)), ridge=ridge)
        variates, correlations = deep.transform(first), deep.correlations
    # Shuffling runs of bins, not single ones, keeps the smoothness that inflates correlations.
    runs = np.array_split(second, max(2, len(second) // coarse.bins_in("3h")))
    shuffled = np.vstack([runs[run] for run in np.random.default_rng(0).permutation(len(runs))])
    chance = float(fit_cca(first, shuffled, ridge=ridge).correlations[0])
    variates = centre(variates)[1]
    return NormalSubspace(
        pair, offset, variates / np.maximum(variates.std(axis=0), 1e-9), correlations, chance
    )


def _reduce(view: Floats) -> tuple[Floats, float]:
    """The view on its principal axes, and the ridge that equals _RIDGE on the whole view."""
    centred = centre(view)[1]
    svd = truncated_svd(centred, RANK)
    if not len(svd.values):
        return svd.left, _RIDGE
    column_variance = squared_lengths(centred).sum() / view.shape[1]
    return svd.left * svd.values, float(_RIDGE * column_variance / np.mean(svd.values**2))
