"""Incidents that happen to flows, shown to a detector only as the loads of their links."""

from dataclasses import dataclass, replace

import numpy as np

from tmanom.arrays import Floats
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.tomogravity import flows_from_loads


@dataclass(frozen=True, eq=False)
class Routed:
    flows: TrafficMatrix  # those that cross a link
    loads: TrafficMatrix
    shares: Floats  # links by flows

    @classmethod
    def of_flows(cls, traffic: TrafficMatrix, routing: Routing) -> "Routed":
        links = tuple(sorted(Flow(*link) for link in routing.links))
        routing = _crossing(routing.with_links(links).with_flows(traffic.flows))
        cells = traffic.in_measure("bits").with_flows(routing.flows).values
        loads = np.where(traffic.present[:, None], np.nan_to_num(cells) @ routing.shares.T, np.nan)
        on_links = replace(_matrix(traffic, links, loads), network="links")
        return cls(_matrix(traffic, routing.flows, cells), on_links, routing.shares)

    @classmethod
    def of_loads(cls, loads: TrafficMatrix, routing: Routing) -> "Routed":
        """The flows are estimates, which only place and size the incidents."""
        routing = _crossing(routing.with_links(loads.flows))
        cells = np.where(loads.present[:, None], flows_from_loads(loads.values, routing), np.nan)
        return cls(_matrix(loads, routing.flows, cells), loads.in_measure("bits"), routing.shares)

    def loads_of(self, changed: TrafficMatrix) -> TrafficMatrix:
        """The loads, with the difference between `changed` and the flows on its routes."""
        added = np.nan_to_num(changed.values - self.flows.values) @ self.shares.T
        return replace(self.loads, values=(self.loads.values + added).clip(0).astype(np.float32))


def _crossing(routing: Routing) -> Routing:
    crosses = routing.shares.any(axis=0)
    return routing.with_flows([routing.flows[column] for column in np.flatnonzero(crosses)])


def _matrix(grid: TrafficMatrix, columns: tuple[Flow, ...], cells: Floats) -> TrafficMatrix:
    return TrafficMatrix(grid.start, grid.step, columns, np.ascontiguousarray(cells, np.float32))
