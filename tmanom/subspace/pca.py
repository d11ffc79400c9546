"""The PCA subspace method (Lakhina, Crovella, Diot 2004) and its Q statistic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats
from tmanom.subspace.limits import PowerSums, power_sums
from tmanom.subspace.svd import EXACT_SIDE, centre, row_blocks, squared_lengths, truncated_svd

_TRACE_PROBES = 64


@dataclass(frozen=True, eq=False)
class Pca:
    """Principal axes. Asking for more components than there are axes uses them all."""

    mean: Floats  # features
    axes: Floats  # features by rank, orthonormal
    variances: Floats  # along each axis, largest first
    peaks: Floats  # the fitted rows' largest projection on each axis, in standard deviations
    tail: PowerSums  # of the eigenvalues beyond the last axis

    def residual(self, data: Floats, components: int) -> Floats:
        """What is left of each row outside the mean and the first `components` axes."""
        centred, axes = data - self.mean, self.axes[:, :components]
        centred -= centred @ axes @ axes.T
        return centred

    def q(self, data: Floats, components: int) -> Floats:
        """The squared length of each row's residual."""
        return self.q_by_components(data, [components])[:, 0]

    def q_by_components(self, data: Floats, counts: Sequence[int]) -> Floats:
        """Q as rows by `counts`, for about the cost of the largest count alone."""
        axes = self.axes[:, : max(counts)]
        # Adding up from the smallest term avoids the cancellation of subtracting from the total.
        terms = np.empty((len(data), axes.shape[1] + 1))
        for rows in row_blocks(*data.shape):
            centred = data[rows] - self.mean
            scores = centred @ axes
            terms[rows, 0] = squared_lengths(centred - scores @ axes.T)
            terms[rows, 1:] = np.square(scores[:, ::-1], dtype=np.float64)
        return terms.cumsum(axis=1)[:, np.maximum(axes.shape[1] - np.array(counts), 0)]

    def residual_sums(self, components: int) -> PowerSums:
        """What the limits need to know of the eigenvalues after the first `components`."""
        return PowerSums(*np.add(power_sums(self.variances[components:]), self.tail).tolist())

    def three_sigma_components(self) -> int:
        """The axes before the first whose projection leaves three standard deviations.

        At least one; if no projection does, the last axis is left to the residual.
        """
        return max(1, int(min(np.flatnonzero(self.peaks > 3), default=len(self.peaks) - 1)))


def fit_pca(data: Floats, *, rank: int = 64, seed: int = 0) -> Pca:
    """Fit finite rows by features. Small data keeps every axis; large data the first `rank`."""
    mean, centred = centre(data)
    complete = min(data.shape) <= max(EXACT_SIDE, rank)
    svd = truncated_svd(centred, None if complete else rank, seed=seed)
    freedom = max(len(data) - 1, 1)
    tail = PowerSums(0, 0, 0)
    if not complete:
        for rows in row_blocks(*data.shape):
            centred[rows] -= svd.left[rows] * svd.values.astype(mean.dtype) @ svd.right.T
        tail = _estimate_power_sums(centred, freedom, seed)
    peaks = np.abs(svd.left).max(axis=0) * freedom**0.5
    return Pca(mean, svd.right, svd.values**2 / freedom, peaks, tail)


def _estimate_power_sums(centred: Floats, freedom: int, seed: int) -> PowerSums:
    """Traces of the covariance's powers: the first exact, the others by Hutchinson's probes."""
    total = float(squared_lengths(centred).sum())
    if total == 0:
        return PowerSums(0, 0, 0)
    norm, trace = total**0.5, total / freedom
    signs = np.array([-1, 1], centred.dtype)
    probes = np.random.default_rng([seed, 1]).choice(signs, (centred.shape[1], _TRACE_PROBES))
    twice = centred.T @ (centred @ probes / norm) / norm
    thrice = centred @ twice / norm
    squares, cubes = (float(squared_lengths(each.T).mean()) for each in (twice, thrice))
    return PowerSums(trace, squares * trace**2, cubes * trace**3)
