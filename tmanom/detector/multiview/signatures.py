"""Step 4 for link loads: estimate the change along each route, by generalised least squares.

A signature a is each link's share of a change of one flow, or of one node's flows. With r the
links' changes and P their inverse covariance, the change along a is b = a'Pr / a'Pa, and its
deviation is 1 / √(a'Pa). P takes out what links usually do together, as for a bursty flow.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tmanom.arrays import Floats, Ints, known_mean, known_median
from tmanom.detector.cause import Level
from tmanom.detector.parameters import DetectorParameters
from tmanom.detector.routes import Routes
from tmanom.traffic.nodes import NodeGroups

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TINY = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedFilters:
    """Changes and spreads are in noise units. A change that was not measured is NaN."""

    parameters: DetectorParameters
    node_count: int
    sparse_rows: tuple[Floats, Ints, Ints]  # of `signatures`: shares, their links, and row starts
    precision: Floats  # P, as links by links
    usual_spread: Floats  # of each link
    deviation: Floats  # of each signature's b, at that spread

    @classmethod
    def fit(
        cls,
        routes: Routes,
        change: Floats,
        spread: Floats,
        periods: int,
        parameters: DetectorParameters,
    ) -> MatchedFilters:
        """From arrays with links on the last axis, which span that many half hours."""
        links, bound = spread.shape[-1], parameters.link_clip * spread
        clipped = change.clip(-bound, bound).reshape(-1, links)
        precision = np.linalg.inv(_covariance(clipped, routes, periods, parameters))
        flows = routes.routing.flows
        groups = NodeGroups(flows, sorted({node for flow in flows for node in flow}))
        signatures = _signatures(routes, groups)
        information = (signatures * (signatures @ precision)).sum(axis=1)
        return cls(
            parameters=parameters,
            node_count=len(groups.nodes),
            sparse_rows=(signatures.data, signatures.indices, signatures.indptr),
            precision=precision.astype(np.float32),
            usual_spread=known_median(spread.reshape(-1, links)) + parameters.log_offset,
            deviation=(information.clip(_TINY) ** -0.5).astype(np.float32),
        )

    @cached_property
    def signatures(self) -> csr_array:
        from scipy import sparse

        return sparse.csr_array(self.sparse_rows, (len(self.deviation), len(self.precision)))

    @cached_property
    def kinds(self) -> dict[str, slice]:
        """The signatures of each level of terms."""
        stop, groups = len(self.deviation), 2 * self.node_count
        return {
            "route": slice(0, stop - 2 * groups),
            "routes-by-rate": slice(stop - 2 * groups, stop - groups),
            "routes-evenly": slice(stop - groups, stop),
        }

    def located(self, kind: str, index: int) -> tuple[Level, Ints]:
        """What a signature stands for, and its links, the most affected first."""
        (shares, links, starts), row = self.sparse_rows, self.kinds[kind].start + index
        own = slice(*starts[row : row + 2])
        links = links[own][np.argsort(-shares[own], kind="stable")].astype(np.intp)
        if kind == "route":
            return "flow", links
        return "origin" if index < self.node_count else "destination", links

    def sizes(self, change: Floats) -> Floats:
        """Bins by signatures: b, in the signature's usual deviations."""
        along = self.signatures @ _times_precision(change, self.precision).T
        sizes: Floats = np.multiply(along.T, self.deviation, order="C")
        return sizes

    def deviations(self, spread: Floats) -> Floats:
        """Likewise: the deviation of b at these spreads, plus rise_floor."""
        growth = np.nan_to_num((spread + self.parameters.log_offset) / self.usual_spread, nan=1)
        floor = self.parameters.rise_floor / self.deviation
        deviations: Floats = np.add((self._link_shares @ growth.T).T, floor, order="C")
        return deviations

    def rises(self, change: Floats, spread: Floats) -> Floats:
        """Periods by bins by signatures: (E / max E) · b / its deviation, where E = b² a'Pa.

        Routes overlap, so one flow's burst shows along many. Each counts only by how much of the
        residual it explains beside the best, which leaves a bursty flow's bursts to its own tail.
        """
        periods, width, links = change.shape
        size = self.sizes(change.reshape(-1, links)).reshape(periods, width, -1)
        rises: Floats = np.square(size)
        rises /= rises.max(axis=-1, keepdims=True).clip(_TINY)
        rises *= size
        rises /= self.deviations(spread[:, 0])[:, None]
        return rises

    @cached_property
    def _link_shares(self) -> csr_array:
        """Signatures by links: the share of b that each link tells."""
        told = self.signatures.power(2) * np.diag(self.precision)
        shares: csr_array = (told / told.sum(axis=1).clip(_TINY)[:, None]).tocsr()
        return shares


def _signatures(routes: Routes, groups: NodeGroups) -> Any:
    """Signatures by links. First come the flows' routes.

    Then, for each ingress and egress, the mean of its flows' routes by their usual rates, as in an
    outage; and then their plain mean, as in a flood.
    """
    from scipy import sparse

    shares, count = routes.routing.shares, len(routes.routing.flows)
    routed, columns = np.asarray(shares.any(axis=0)), np.arange(count)
    ends = np.r_[groups.origins.node, len(groups.nodes) + groups.destinations.node]
    parts: list[Any] = [sparse.eye_array(count, format="csr")[columns[routed]]]
    for weights in (routes.usual * routed, routed.astype(np.float32)):
        means = np.tile(weights, 2) / groups.sum(weights).clip(1e-30)[ends]
        shape = len(groups.sizes), count
        parts.append(sparse.csr_array((means, (ends, np.tile(columns, 2))), shape))
    rows: Any = (sparse.vstack(parts, "csr") @ sparse.csr_array(shares.T)).astype(np.float32)
    rows.sort_indices()
    return rows


def _covariance(
    change: Floats, routes: Routes, periods: int, parameters: DetectorParameters
) -> Floats:
    """That of the residuals, shrunk towards the correlations that shared flows imply.

    The more links there are for each half hour of history, the less the sample is trusted.
    """
    from scipy.sparse import csr_array

    variance = np.nan_to_num(known_mean(np.square(change, dtype=float)))
    # Without a floor, a nearly idle link would outvote all others on a signature.
    deviation = np.sqrt(variance + parameters.log_offset**2)
    carried = csr_array(routes.routing.shares) * routes.usual.astype(float)
    implied = _correlations((carried @ carried.T).toarray())
    implied = (1 - parameters.link_ridge) * implied + parameters.link_ridge * np.eye(len(implied))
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
