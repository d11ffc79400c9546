"""Flows grouped by the node that they leave and by the node that they reach."""

from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.traffic.matrix import Flow


class Ends:
    """The flows' origins, or their destinations, as positions in a list of nodes, or -1."""

    def __init__(self, names: Sequence[str], nodes: Sequence[str]) -> None:
        position = {node: index for index, node in enumerate(nodes)}
        self.node: Ints = np.array([position.get(name, -1) for name in names], dtype=np.intp)
        self._count = len(nodes)
        order = np.argsort(self.node, kind="stable")[np.count_nonzero(self.node < 0) :]
        self._order = None if np.array_equal(order, np.arange(len(names))) else order
        self._used, self._starts, self._sizes = np.unique(
            self.node[order], return_index=True, return_counts=True
        )

    def reduce(self, operation: np.ufunc, cells: Floats) -> Floats:
        """Fold the last axis from flows to nodes; a node without flows gets 0."""
        folded = np.zeros((*cells.shape[:-1], self._count), cells.dtype)
        if self._order is not None:
            cells = cells.take(self._order, axis=-1, mode="wrap")  # the quickest mode
        folded[..., self._used] = operation.reduceat(cells, self._starts, axis=-1)
        return folded

    def of_flows(self, cells: Floats) -> Floats:
        """The last axis from nodes to flows: each flow gets its node's cell."""
        if self._order is None:
            return cells[..., self._used].repeat(self._sizes, axis=-1)
        return cells.take(self.node, axis=-1)


class NodeGroups:
    """Two groups of flows a node: first those from each node, then those to each node.

    A flow counts at each of its ends that is among the nodes.
    """

    def __init__(self, flows: Sequence[Flow], nodes: Sequence[str]) -> None:
        self.nodes = nodes
        self.origins = Ends([flow.origin for flow in flows], nodes)
        self.destinations = Ends([flow.destination for flow in flows], nodes)
        places = self.origins.node * len(nodes) + self.destinations.node
        self._square: Bools | None = None  # the flows' cells among origins by destinations
        is_closed = (self.origins.node >= 0).all() and (self.destinations.node >= 0).all()
        if is_closed and 2 * len(flows) > len(nodes) ** 2 and (np.diff(places) > 0).all():
            self._square = np.zeros(len(nodes) ** 2, bool)
            self._square[places] = True
        self.sizes = self.sum(np.ones(len(flows), np.float32))

    def sum(self, cells: Floats) -> Floats:
        """Where most pairs have a flow, BLAS sums the square several times as fast as numpy."""
        if self._square is None:
            return self._both(np.add, cells)
        rows, count, square = cells.shape[:-1], len(self.nodes), cells
        if cells.shape[-1] < count**2:
            square = np.zeros((*rows, count**2), cells.dtype)
            square[np.broadcast_to(self._square, square.shape)] = cells.ravel()
        square, ones = square.reshape(*rows, count, count), np.ones(count, cells.dtype)
        with np.errstate(invalid="ignore"):  # BLAS may raise that flag for a missing cell
            return np.concatenate([square @ ones, ones @ square], axis=-1)

    def max(self, cells: Floats) -> Floats:
        return self._both(np.maximum, cells)

    def of(self, column: int) -> tuple[int, int]:
        """The two groups that hold a flow."""
        return int(self.origins.node[column]), len(self.nodes) + int(self.destinations.node[column])

    def members(self, group: int) -> Ints:
        ends = self.origins if self.is_origin(group) else self.destinations
        return np.flatnonzero(ends.node == group % len(self.nodes))

    def is_origin(self, group: int) -> bool:
        return group < len(self.nodes)

    def _both(self, operation: np.ufunc, cells: Floats) -> Floats:
        sides = [ends.reduce(operation, cells) for ends in (self.origins, self.destinations)]
        return np.concatenate(sides, axis=-1)
