"""What a change of one flow, or of one node's flows, does to the links' loads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector.cause import Level
from tmanom.detector.routes import Routes
from tmanom.traffic.nodes import NodeGroups

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Signatures:
    """Signatures by links, as compressed sparse rows: each link's share of a change of 1.

    First come the flows' routes. Then, for each node group, the mean of its flows' routes by
    their usual rates, as in an outage; and then their plain mean, as in a flood.
    """

    starts: Ints
    links: Ints
    shares: Floats
    link_count: int
    node_count: int

    @classmethod
    def of(cls, routes: Routes) -> Signatures:
        from scipy import sparse

        flows = routes.routing.flows
        groups = NodeGroups(flows, sorted({node for flow in flows for node in flow}))
        paths = sparse.csr_array(routes.routing.shares.T, dtype=np.float32)  # flows by links
        routed = np.diff(paths.indptr) > 0
        cells = np.r_[groups.origins.node, len(groups.nodes) + groups.destinations.node]
        parts = [paths[np.flatnonzero(routed)]]
        for weights in (routes.usual * routed, routed.astype(np.float32)):
            shares = np.tile(weights, 2) / groups.sum(weights).clip(1e-30)[cells]
            places = cells, np.tile(np.arange(len(flows)), 2)
            parts.append(
                sparse.csr_array((shares, places), (len(groups.sizes), len(flows))) @ paths
            )
        rows = sparse.csr_array(sparse.vstack(parts), dtype=np.float32)
        rows.sort_indices()
        return cls(rows.indptr, rows.indices, rows.data, paths.shape[1], len(groups.nodes))

    @cached_property
    def matrix(self) -> csr_array:
        from scipy import sparse

        shape = len(self.starts) - 1, self.link_count
        return sparse.csr_array((self.shares, self.links, self.starts), shape)

    @cached_property
    def kinds(self) -> dict[str, slice]:
        """The signatures of each level of terms."""
        stop, groups = len(self.starts) - 1, 2 * self.node_count
        return {
            "route": slice(0, stop - 2 * groups),
            "routes-by-rate": slice(stop - 2 * groups, stop - groups),
            "routes-evenly": slice(stop - groups, stop),
        }

    def located(self, kind: str, index: int) -> tuple[Level, Ints]:
        """What a signature stands for, and its links, the most affected first."""
        row = self.kinds[kind].start + index
        own = slice(*self.starts[row : row + 2])
        links = self.links[own][np.argsort(-self.shares[own], kind="stable")].astype(np.intp)
        if kind == "route":
            return "flow", links
        return "origin" if index < self.node_count else "destination", links
