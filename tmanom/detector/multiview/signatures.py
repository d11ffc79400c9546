"""What a change of one flow, or of one node's flows, does to the links' loads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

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
        shares = routes.routing.shares
        routed, columns = np.asarray(shares.any(axis=0)), np.arange(len(flows))
        ends = np.r_[groups.origins.node, len(groups.nodes) + groups.destinations.node]
        parts: list[Any] = [sparse.eye_array(len(flows), format="csr")[columns[routed]]]
        for weights in (routes.usual * routed, routed.astype(np.float32)):
            means = np.tile(weights, 2) / groups.sum(weights).clip(1e-30)[ends]
            shape = len(groups.sizes), len(flows)
            parts.append(sparse.csr_array((means, (ends, np.tile(columns, 2))), shape))
        rows: Any = (sparse.vstack(parts, "csr") @ sparse.csr_array(shares.T)).astype(np.float32)
        rows.sort_indices()
        return cls(rows.indptr, rows.indices, rows.data, len(shares), len(groups.nodes))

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
