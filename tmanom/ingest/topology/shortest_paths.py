"""Shortest paths, split at each hop among the links of equal cost, as OSPF and IS-IS do."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tmanom.arrays import Floats
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import by_link


def equal_cost_shares(
    ends: Sequence[tuple[str, str]], weights: Floats, flows: Sequence[Flow]
) -> tuple[list[tuple[str, str]], Floats]:
    """The links, sorted, and the share of each flow on each: links by flows.

    A link that is listed one way only runs both ways. Parallel links count as one, which
    takes a share for each of its members of least weight.
    """
    members = by_link(ends, weights)
    links = sorted(members)
    index = {node: row for row, node in enumerate(sorted({link[0] for link in links}))}
    tails, heads = (np.array([index[link[end]] for link in links], np.int32) for end in (0, 1))
    costs = np.array([min(members[link]) for link in links])
    widths = np.array([members[link].count(min(members[link])) for link in links])
    shape = (len(index), len(index))
    backwards = csr_array((costs, (heads, tails)), shape)

    columns_to = defaultdict(list)
    for column, flow in enumerate(flows):
        if flow.origin in index and flow.destination in index:
            columns_to[flow.destination].append(column)
    shares = np.zeros((len(links), len(flows)))
    for destination, columns in columns_to.items():
        distance = dijkstra(backwards, indices=[index[destination]])[0]
        is_closer = distance[heads] < distance[tails]
        is_shortest = np.isclose(distance[heads] + costs, distance[tails], rtol=1e-12, atol=0)
        usable = widths * (is_closer & is_shortest)
        split = usable / np.maximum(np.bincount(tails, usable), 1)[tails]
        forward = csr_array((split, (heads, tails)), shape)
        arriving = np.zeros((len(index), len(columns)))
        arriving[[index[flows[column].origin] for column in columns], range(len(columns))] = 1
        passing = arriving
        while (arriving := forward @ arriving).any():
            passing = passing + arriving
        shares[:, columns] = split[:, None] * passing[tails]
    return links, shares
