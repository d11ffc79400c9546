"""Ridge canonical correlation analysis: the directions on which two views agree."""

import numpy as np
from msgspec import Struct

from tmanom.arrays import Floats
from tmanom.subspace.svd import centre, squared_lengths, truncated_svd


class Cca(Struct, frozen=True, eq=False, tag=True):
    """As many components as the poorer view has rank: none if a view is constant."""

    first_mean: Floats
    second_mean: Floats
    first_weights: Floats  # features by components
    second_weights: Floats
    correlations: Floats  # largest first; a ridge shrinks them

    def transform(self, first: Floats) -> Floats:
        """The first view's canonical variates, rows by components."""
        return (first - self.first_mean) @ self.first_weights

    def transform_second(self, second: Floats) -> Floats:
        return (second - self.second_mean) @ self.second_weights


def fit_cca(
    first: Floats, second: Floats, *, ridge: float, rank: int | None = None, seed: int = 0
) -> Cca:
    """Maximise u' C12 v under u' (C11 + r1 I) u = v' (C22 + r2 I) v = 1, for paired finite rows.

    Each r is `ridge` times its view's mean column variance, so units change nothing.
    With `rank`, each view is first cut to that many principal axes; give one for wide views.
    """
    first_mean, first_white, first_whitener = whiten(first, ridge, rank, seed)
    second_mean, second_white, second_whitener = whiten(second, ridge, rank, seed)
    left, correlations, right = np.linalg.svd(first_white.T @ second_white, full_matrices=False)
    return Cca(
        first_mean,
        second_mean,
        first_whitener @ left,
        second_whitener @ right.T,
        np.minimum(correlations, 1),
    )


def whiten(
    view: Floats, ridge: float, rank: int | None, seed: int
) -> tuple[Floats, Floats, Floats]:
    """The mean, the whitened rows over sqrt(rows - 1), and the map that whitens a centred row."""
    mean, centred = centre(view)
    svd = truncated_svd(centred, rank, seed=seed)
    penalty = ridge * squared_lengths(centred).sum() / max(view.shape[1], 1)
    lengths = np.sqrt(svd.values**2 + penalty)
    white = svd.left * (svd.values / lengths).astype(mean.dtype)
    return mean, white, svd.right * ((len(view) - 1) ** 0.5 / lengths).astype(mean.dtype)
