"""Which links carry each flow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tmanom.arrays import Floats, pick
from tmanom.traffic.matrix import Flow, columns_of


@dataclass(frozen=True, eq=False)
class Routing:
    """The routing matrix of the internal links; ingress and egress totals need none."""

    links: tuple[tuple[str, str], ...]  # from node, to node
    flows: tuple[Flow, ...]
    shares: Floats  # links by flows: the share of each flow that crosses each link

    def with_flows(self, flows: Sequence[Flow]) -> Routing:
        """The routing of `flows`; one without a known route crosses no link."""
        return Routing(
            self.links, tuple(flows), pick(self.shares, columns_of(flows, self.flows), 0)
        )
