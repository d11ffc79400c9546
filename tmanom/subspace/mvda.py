"""Multi-view discriminant analysis (Kan, Shan, Zhang, Lao, Chen 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.subspace.lda import Lda, fit_penalised_lda, ridge_of
from tmanom.subspace.svd import centre


@dataclass(frozen=True, eq=False)
class Mvda:
    """One projection a view into a common space; the views' features stand side by side."""

    mean: Floats  # features of all views
    weights: Floats  # features of all views by at most classes - 1
    classifier: Lda  # of an example's mean position in the common space

    def project(self, views: Sequence[Floats]) -> Floats:
        """Where each view puts each example: views by rows by components."""
        spread = pool_views(np.hstack(views) - self.mean, [view.shape[1] for view in views])
        return np.stack(np.split(spread @ self.weights, len(views)))

    def fused(self, views: int) -> Lda:
        """The mean over the views and its classifier, as one map of the features side by side."""
        last = self.classifier
        weights = self.weights / views @ last.weights
        return Lda(self.mean, weights, last.centres + last.mean @ last.weights)


def fit_mvda(views: Sequence[Floats], labels: Ints, *, ridge: float) -> Mvda:
    """Maximise class scatter between against within, both pooled over every view's projections.

    That is LDA on the pooled views, one generalised eigenproblem. Each view gets its own
    ridge, as in `fit_lda`.
    """
    mean, centred = centre(np.hstack(views, dtype=np.float64))
    widths, count = [view.shape[1] for view in views], len(views)
    # Each view is brought to one scale, so that the rank tolerance drops none for its unit.
    scales = np.sqrt(np.concatenate([ridge_of(view, 1) for view in views]))
    scales[scales == 0] = 1
    scaled = centred / scales
    penalty = np.eye(len(mean)) * ridge / count
    weights = fit_penalised_lda(pool_views(scaled, widths), np.tile(labels, count), penalty).weights
    # The mean of the views scatters less than each does, so its spread is measured afresh.
    fused = scaled @ weights / count
    classifier = fit_penalised_lda(fused, labels, weights.T @ penalty @ weights / count)
    return Mvda(mean, weights / scales[:, None], classifier)


def pool_views(joined: Floats, widths: Sequence[int]) -> Floats:
    """A row for each view of each example, view by view, with zeros for the other views."""
    owners = np.repeat(np.arange(len(widths)), widths)
    return np.vstack([joined * (owners == view) for view in range(len(widths))])
