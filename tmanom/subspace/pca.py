"""The PCA subspace method (Lakhina, Crovella, Diot 2004) and its Q statistic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, row_blocks
from tmanom.subspace.limits import PowerSums, power_sums
from tmanom.subspace.svd import EXACT_SIDE, centre, squared_lengths, truncated_svd

_TRACE_PROBES = 64
_MIN_RANK = 64  # eigenvalues that are worked out singly, for the limits of Q
_FILLING_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Pca:
    """Principal axes. Asking for more components than there are axes uses them all."""

    mean: Floats  # features
    axes: Floats  # features by rank, orthonormal
    variances: Floats  # along each axis, largest first
    peaks: Floats  # the fitted rows' largest projection on each axis, in standard deviations
    tail: PowerSums  # of the eigenvalues beyond the last axis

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


def fit_pca(data: Floats, *, components: int = 1, seed: int = 0) -> Pca:
    """Fit finite rows by features. Small data keeps every axis; large data over `components`."""
    rank = max(_MIN_RANK, components + 1)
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


def squared_residuals(data: Floats, mean: Floats, axes: Floats) -> Floats:
    """Q of each row, over its known cells. `axes` is components by features."""
    parts = (data[rows] - projection(data[rows], mean, axes) for rows in row_blocks(*data.shape))
    return np.concatenate([np.nansum(np.square(part, dtype=float), axis=1) for part in parts])


def projection(data: Floats, mean: Floats, axes: Floats) -> Floats:
    """The normal part of each row. An unknown cell is filled with its own, in rounds."""
    centred = data - mean
    missing = np.isnan(centred)
    centred[missing] = 0
    expected = centred @ axes.T @ axes
    holed = np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))
    for _ in range(_FILLING_ROUNDS if len(holed) else 0):
        filled = np.where(missing[holed], expected[holed], centred[holed])
        expected[holed] = filled @ axes.T @ axes
    return expected + mean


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
    squares, cubes = (float(squared_lengths(image.T).mean()) for image in (twice, thrice))
    return PowerSums(trace, squares * trace**2, cubes * trace**3)
