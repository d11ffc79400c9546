"""Estimate the change along each signature from the links' residuals, by generalised least squares.

Whitening takes out what the links usually do together, such as a bursty flow in transit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tmanom.arrays import CACHED_CELLS, Floats, known_mean, known_median
from tmanom.detector import tuning
from tmanom.detector.multiview.signatures import Signatures
from tmanom.detector.routes import Routes
from tmanom.parallel import runs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TINY = 1e-12
_LEAST_BINS = 48  # a sparse product is slow on fewer


@dataclass(frozen=True, eq=False)
class MatchedFilters:
    """Changes and spreads are in noise units. A change that was not measured is NaN."""

    signatures: Signatures
    precision: Floats  # links by links: the inverse covariance P of the residuals
    usual_spread: Floats  # of each link
    deviation: Floats  # of each signature a's estimate at that spread: 1 / sqrt(a'Pa)

    @classmethod
    def fit(cls, routes: Routes, change: Floats, spread: Floats, periods: int) -> MatchedFilters:
        """From arrays with links on the last axis, which span that many half hours."""
        usual_spread = known_median(spread.reshape(-1, spread.shape[-1])) + tuning.LOG_OFFSET
        change = change.clip(-tuning.GATE * spread, tuning.GATE * spread)
        change = change.reshape(-1, change.shape[-1])
        precision = np.linalg.inv(_covariance(change, routes, periods))
        signatures = Signatures.of(routes)
        information = (signatures.matrix * (signatures.matrix @ precision)).sum(axis=1)
        deviation = information.clip(_TINY) ** -0.5
        return cls(
            signatures, precision.astype(np.float32), usual_spread, deviation.astype(np.float32)
        )

    def sizes(self, change: Floats) -> Floats:
        """Bins by signatures: the size a'Pr / a'Pa, in the signature's usual deviations."""
        return np.ascontiguousarray((self._sizes @ _times_precision(change, self.precision).T).T)

    def deviations(self, spread: Floats) -> Floats:
        """Likewise: the deviation of that size at these spreads, plus RISE_FLOOR."""
        growth = np.ones((len(self.usual_spread) + 1, len(spread)), np.float32)
        growth[:-1] = np.nan_to_num((spread + tuning.LOG_OFFSET) / self.usual_spread, nan=1).T
        return np.ascontiguousarray((self._deviations @ growth).T)

    def rises(self, change: Floats, spread: Floats) -> Floats:
        """Periods by bins by signatures: the size over its deviation; a fall is negative.

        Routes overlap, so one flow's burst shows along many. Each counts only by how much of the
        residual it explains beside the best, which leaves a bursty flow's bursts to its own tail.
        """
        periods, width, links = change.shape
        rises = np.empty((periods, width, len(self.deviation)), np.float32)
        deviations = self.deviations(spread[:, 0])
        for own in runs(periods, max(CACHED_CELLS // rises[0].size, _LEAST_BINS // width)):
            size = self.sizes(change[own].reshape(-1, links)).reshape(rises[own].shape)
            explained = np.square(size)
            explained *= 1 / explained.max(axis=-1, keepdims=True).clip(_TINY)
            size /= deviations[own, None]
            np.multiply(size, explained, out=rises[own])
        return rises

    @cached_property
    def _sizes(self) -> csr_array:
        sizes: csr_array = (self.signatures.matrix * self.deviation[:, None]).tocsr()
        return sizes

    @cached_property
    def _deviations(self) -> csr_array:
        """Signatures by links: the share that each link tells. A last column has the floor."""
        from scipy import sparse

        told = self.signatures.matrix.power(2) * np.diag(self.precision)
        shares = told / told.sum(axis=1).clip(_TINY)[:, None]
        floor = sparse.coo_array(tuning.RISE_FLOOR / self.deviation[:, None])
        deviations: csr_array = sparse.hstack([shares, floor], "csr", np.float32)
        return deviations


def _covariance(change: Floats, routes: Routes, periods: int) -> Floats:
    """That of the residuals, shrunk towards the correlations that shared flows imply.

    The more links there are for each half hour of history, the less the sample is trusted.
    """
    from scipy.sparse import csr_array

    variance = np.nan_to_num(known_mean(np.square(change, dtype=float)))
    # Without a floor, a nearly idle link would outvote all others on a signature.
    deviation = np.sqrt(variance + tuning.LOG_OFFSET**2)
    carried = csr_array(routes.routing.shares) * routes.usual.astype(float)
    implied = _correlations((carried @ carried.T).toarray())
    implied = (1 - tuning.RIDGE) * implied + tuning.RIDGE * np.eye(len(implied))
    known = np.nan_to_num(change).astype(float)
    shrinkage = len(implied) / (len(implied) + periods)
    shrunk = shrinkage * implied + (1 - shrinkage) * _correlations(known.T @ known)
    covariance: Floats = shrunk * np.outer(deviation, deviation)
    return covariance


def _correlations(products: Floats) -> Floats:
    scale = np.sqrt(np.diag(products)).clip(_TINY)
    correlations: Floats = products / np.outer(scale, scale)
    np.fill_diagonal(correlations, 1)
    return correlations


def _times_precision(change: Floats, precision: Floats) -> Floats:
    """Bins by links: P r, with each missing residual as the measured ones predict it."""
    missing = np.isnan(change)
    product = np.where(missing, 0, change) @ precision
    for row in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
        own = precision[missing[row]]
        product[row] -= np.linalg.solve(own[:, missing[row]], product[row, missing[row]]) @ own
    return product
