"""The sums that are held against bounds: the network, each node, each column and named groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from tmanom.arrays import Floats, Ints, column_blocks, has_unknown, row_blocks
from tmanom.events.columns import Columns
from tmanom.events.history import known_sum
from tmanom.events.location import NETWORK, Location
from tmanom.events.rules.places import Pattern, Places


class Keys:
    """A key is a number: 0, then one for each ingress and egress, each column and each group."""

    def __init__(self, columns: Columns, groups: Mapping[str, tuple[Pattern, ...]]) -> None:
        self.columns, self._group_names = columns, list(groups)
        self._first_column = 1 + len(columns.groups.sizes)
        self._first_group = self._first_column + len(columns)
        self._group_members = [self._matching(patterns) for patterns in groups.values()]

    def of_columns(self, columns: Ints) -> Ints:
        return self._first_column + columns

    def of_nodes(self, nodes: Ints) -> Ints:
        """Of those ingresses and egresses. One with a single flow, or with all, is that key."""
        groups, sizes = self.columns.groups, self.columns.groups.sizes[nodes]
        only_flow = groups.max(np.arange(len(self.columns), dtype=float)).astype(np.intp)[nodes]
        keys = np.where(sizes == 1, self.of_columns(only_flow), 1 + nodes)
        return np.unique(np.where((sizes > 1) & (sizes == len(self.columns)), 0, keys)[sizes > 0])

    def of_places(self, places: Places | None) -> Ints:
        """A node stands for its ingress and its egress, and a group for its sum."""
        if places is None:
            return np.zeros(1, np.intp)
        nodes = [pattern for pattern in places.named if pattern.is_node]
        fits = np.flatnonzero(
            [any(node.names(name) for node in nodes) for name in self.columns.nodes]
        )
        flows = self._matching(tuple(pattern for pattern in places.named if not pattern.is_node))
        groups = [self._first_group + self._group_names.index(name) for name in places.groups]
        at_nodes = self.of_nodes(np.concatenate([fits, len(self.columns.nodes) + fits]))
        return np.union1d(np.union1d(at_nodes, self.of_columns(flows)), groups).astype(np.intp)

    def _matching(self, patterns: tuple[Pattern, ...]) -> Ints:
        if not patterns:
            return np.zeros(0, np.intp)
        flows = self.columns.flows
        return np.flatnonzero([any(pattern.holds(*flow) for pattern in patterns) for flow in flows])

    def members(self, key: int) -> Ints:
        if key >= self._first_group:
            return self._group_members[key - self._first_group]
        if key >= self._first_column:
            return np.array([key - self._first_column])
        return self.columns.groups.members(key - 1) if key else np.arange(len(self.columns))

    def place(self, key: int) -> Location:
        if key >= self._first_group:
            return Location("group", self._group_names[key - self._first_group])
        if key >= self._first_column:
            return self.columns.place(key - self._first_column)
        return self.columns.node_place(key - 1) if key else NETWORK

    def in_blocks(self, cells: Floats, keys: Ints) -> Iterator[Floats]:
        """As `rates`, a few of the sorted `keys` at a time. Only sums are held all at once."""
        runs = np.split(keys, np.searchsorted(keys, [self._first_column, self._first_group]))
        for run, are_columns in zip(runs, (False, True, False), strict=True):
            sums = cells[:, :0] if are_columns else self.rates(cells, run)
            for block in column_blocks(len(cells), len(run)) if len(run) else ():
                if are_columns:
                    yield cells.take(run[block] - self._first_column, axis=1)
                else:
                    yield np.ascontiguousarray(sums[:, block])

    def rates(self, cells: Floats, keys: Ints) -> Floats:
        """Bins by `keys`: the sum of what was measured, or NaN where nothing was."""
        if (np.diff(keys) < 0).any():
            in_order, positions = np.unique(keys, return_inverse=True)
            return self.rates(cells, in_order)[:, positions]
        rates = np.empty((len(cells), len(keys)), np.float32)
        first_node, first_column, first_group = np.searchsorted(
            keys, [1, self._first_column, self._first_group]
        ).tolist()
        nodes, columns = slice(first_node, first_column), slice(first_column, first_group)
        for rows in row_blocks(*cells.shape):
            block = cells[rows]
            rates[rows, columns] = block.take(keys[columns] - self._first_column, axis=1)
            if first_node:
                rates[rows, :first_node] = known_sum(block)[:, None]
            if first_node < first_column:
                rates[rows, nodes] = self._by_node(block)[:, keys[nodes] - 1]
            for index in range(first_group, len(keys)):
                rates[rows, index] = known_sum(block.take(self.members(int(keys[index])), axis=1))
        return rates

    def _by_node(self, cells: Floats) -> Floats:
        groups = self.columns.groups
        if not has_unknown(cells):
            return groups.sum(cells)
        is_measured = groups.sum((~np.isnan(cells)).astype(np.float32)) > 0
        return np.where(is_measured, groups.sum(np.nan_to_num(cells)), np.nan)
