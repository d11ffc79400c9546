"""Which links carry each flow."""

from __future__ import annotations

from dataclasses import dataclass

from tmanom.arrays import Floats
from tmanom.traffic.matrix import Flow


@dataclass(frozen=True, eq=False)
class Routing:
    """The routing matrix of the internal links; ingress and egress totals need none."""

    links: tuple[tuple[str, str], ...]  # from node, to node
    flows: tuple[Flow, ...]
    shares: Floats  # links by flows: the share of each flow that crosses each link
