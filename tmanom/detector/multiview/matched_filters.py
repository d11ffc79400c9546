"""Estimate the change along each signature from the links' residuals, by generalised least squares.

Whitening takes out what the links usually do together, such as a bursty flow in transit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tmanom.arrays import Floats, known_mean, known_median
from tmanom.detector import tuning
from tmanom.detector.multiview.signatures import Signatures
from tmanom.detector.routes import Routes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class MatchedFilters:
    """Changes and spreads are in noise units. A change that was not measured is NaN."""

    signatures: Signatures
    precision: Floats  # links by links: the inverse covariance P of the residuals
    usual_spread: Floats  # of each link
    deviation: Floats  # of each signature a's estimate at that spread: 1 / sqrt(a'Pa)

    @classmethod
    def fit(cls, routes: Routes, change: Floats, spread: Floats, periods: int) -> MatchedFilters:
        """From bins by links, which span that many half hours."""
        usual_spread = known_median(spread) + tuning.LOG_OFFSET
        change = change.clip(-tuning.GATE * spread, tuning.GATE * spread)
        precision = np.linalg.inv(_covariance(change, routes, periods))
        signatures = Signatures.of(routes)
        information = (signatures.matrix * (signatures.matrix @ precision)).sum(axis=1)
        deviation = information.clip(_TINY) ** -0.5
        return cls(
            signatures, precision.astype(np.float32), usual_spread, deviation.astype(np.float32)
        )

    def estimates(self, change: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """Signatures by bins: the size a'Pr / a'Pa, and its deviation at the present spreads."""
        size = self.signatures.matrix @ _times_precision(change, self.precision).T
        size *= np.square(self.deviation)[:, None]
        growth = np.nan_to_num((spread + tuning.LOG_OFFSET) / self.usual_spread, nan=1)
        return size, self._deviations @ growth.T

    def rises(self, change: Floats, spread: Floats) -> Floats:
        """Bins by signatures: the size over its deviation, as for a flow; a fall is negative.

        Routes overlap, so one flow's burst shows along many. Each counts only by how much of the
        residual it explains beside the best, which leaves a bursty flow's bursts to its own tail.
        """
        size, deviation = self.estimates(change, spread)
        explained = size / self.deviation[:, None]
        explained *= explained
        explained /= explained.max(axis=0).clip(_TINY)
        size *= explained
        deviation += tuning.RISE_FLOOR
        size /= deviation
        return np.ascontiguousarray(size.T)

    @cached_property
    def _deviations(self) -> csr_array:
        """Signatures by links: the deviation, shared out by how much each link tells."""
        told = self.signatures.matrix.power(2) * np.diag(self.precision)
        shared: csr_array = told * (self.deviation / told.sum(axis=1).clip(_TINY))[:, None]
        return shared.tocsr()


def _covariance(change: Floats, routes: Routes, periods: int) -> Floats:
    """That of the residuals, shrunk towards the correlations that shared flows imply.

    The more links there are for each half hour of history, the less the sample is trusted.
    """
    variance = np.nan_to_num(known_mean(np.square(change, dtype=float)))
    # Without a floor, a nearly idle link would outvote all others on a signature.
    deviation = np.sqrt(variance + tuning.LOG_OFFSET**2)
    carried = routes.routing.shares * routes.usual
    implied = _correlations(carried @ carried.T)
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
