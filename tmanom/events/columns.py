"""Which columns of the traffic lie at which place. Only here do names become numbers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import compress

import numpy as np

from tmanom.arrays import Bools, Ints
from tmanom.events.location import NETWORK, Location
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.routing import OUTSIDE


class Columns:
    def __init__(self, traffic: TrafficMatrix) -> None:
        self.flows, self.nodes, self.network = traffic.flows, traffic.nodes, traffic.network
        self.groups = NodeGroups(self.flows, self.nodes)
        self.origins, self.destinations = self.groups.origins.node, self.groups.destinations.node

    def __len__(self) -> int:
        return len(self.flows)

    @cached_property
    def _column(self) -> dict[Flow, int]:
        return {flow: column for column, flow in enumerate(self.flows)}

    @cached_property
    def _node(self) -> dict[str | None, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    @cached_property
    def hubs(self) -> set[str]:
        """Nodes at one end of most flows, or of bare ports. That places share one says nothing."""
        is_hub = (2 * self.groups.sizes > len(self)).reshape(2, -1).any(axis=0)
        ports = filter(None, map(Interface.of, self.flows)) if self.network == "links" else ()
        return {
            OUTSIDE,
            *(port.router for port in ports),
            *compress(self.nodes, np.asarray(is_hub)),
        }

    def of(self, flows: Iterable[Flow]) -> Ints:
        """-1 for a flow that the traffic lacks."""
        return np.array([self._column.get(flow, -1) for flow in flows], np.intp)

    def named(self, columns: Ints) -> tuple[Flow, ...]:
        return tuple(self.flows[column] for column in columns.tolist())

    def mask(self, *sets: Ints) -> Bools:
        mask = np.zeros(len(self), bool)
        for columns in sets:
            mask[columns[columns >= 0]] = True
        return mask

    def at(self, place: Location) -> Bools:
        """As `Location.holds`, for all columns at once."""
        if place.scope == "move" or place.also:
            return np.asarray(np.any([self.at(part) for part in place.parts], axis=0))
        if place.scope in ("link", "group"):
            return self.mask(self.of(place.links))
        leaves: Bools = self.origins == self._node.get(place.origin, -1)
        arrives: Bools = self.destinations == self._node.get(place.destination, -1)
        if place.scope == "router":
            return leaves | arrives
        return (leaves | (place.origin is None)) & (arrives | (place.destination is None))

    def place(self, column: int) -> Location:
        flow = self.flows[column]
        if self.network == "links":
            return Location.on([flow])
        if self.network == "series":
            return Location("series", flow.origin)
        return Location.between(*flow)

    def node_place(self, group: int) -> Location:
        """Of a node's ingress or egress. One with a single flow, or with all, is named as that."""
        if self.groups.sizes[group] == 1:
            return self.place(int(self.groups.members(group)[0]))
        if self.groups.sizes[group] == len(self):
            return NETWORK
        node = self.nodes[group % len(self.nodes)]
        return (
            Location.between(node) if self.groups.is_origin(group) else Location.between(None, node)
        )
