"""Which links carry each flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tmanom.arrays import Floats, pick
from tmanom.traffic.matrix import Flow, columns_of

OUTSIDE = "*"  # the far end of an edge interface: `*->A` enters the network at A


@dataclass(frozen=True, eq=False)
class Routing:
    """The routing matrix. Parallel links count as one."""

    links: tuple[tuple[str, str], ...]  # from node, to node
    flows: tuple[Flow, ...]
    shares: Floats  # links by flows: the share of each flow that crosses each link
    weights: Floats | None = None  # each link's IGP weight, if the routes follow from those
    capacities: Floats | None = None  # each link's bit/s; NaN where none is given

    def with_flows(self, flows: Sequence[Flow]) -> Routing:
        """The routing of `flows`; one without a known route crosses no link."""
        shares = pick(self.shares, columns_of(flows, self.flows), 0)
        return replace(self, flows=tuple(flows), shares=shares)

    def with_links(self, links: Sequence[tuple[str, str]]) -> Routing:
        """The rows of `links`; of those not listed, only an edge's flows are known."""
        rows = columns_of(*([Flow(*link) for link in listed] for listed in (links, self.links)))
        weights, capacities = (
            None if values is None else pick(values, rows, float("nan"))
            for values in (self.weights, self.capacities)
        )
        shares = pick(self.shares.T, rows, 0).T
        for row, (source, target) in enumerate(links):
            if rows[row] < 0 and source == OUTSIDE:
                shares[row] = [flow.origin == target for flow in self.flows]
            elif rows[row] < 0 and target == OUTSIDE:
                shares[row] = [flow.destination == source for flow in self.flows]
        return Routing(tuple(links), self.flows, shares, weights, capacities)


def by_link(ends: Sequence[tuple[str, str]], values: Floats) -> dict[tuple[str, str], list[float]]:
    """The values of each link's parallel members; those of its return if it is not listed."""
    listed = defaultdict(list)
    for link, value in zip(ends, values.tolist(), strict=True):
        if link[0] != link[1]:
            listed[link].append(value)
    return {(target, source): own for (source, target), own in listed.items()} | listed
