"""A synthetic backbone under synthetic traffic, and the loads that SNMP would show on it."""

import numpy as np

from tmanom.arrays import Floats
from tmanom.ingest.topology.shortest_paths import equal_cost_shares
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

MAX_BACKBONE_NODES = 300  # its routing matrix grows as the cube
TOPOLOGY_COLUMNS = ("source", "target", "weight", "capacity")
_LINKS_A_NODE = 2  # each both ways, as in research backbones
_WEIGHT_ACROSS = 1000
_FRAMING = 1.03  # counters include the link layer's bytes
_POLL_NOISE = 0.01
_HEADROOM = 2.5  # over the usual load, so that a link can take a detour
_SPEEDS = np.array([1, 10, 40, 100, 400, 800, 3200, 12_800]) * 1e9
_BLOCK_BINS = 512


def synthesize_links(traffic: TrafficMatrix, seed: int) -> tuple[TrafficMatrix, Routing]:
    """The loads of `traffic` on a ring with short cuts, whose weights are distances."""
    from scipy.sparse import csr_array

    rng, nodes = np.random.default_rng([seed, 4]), traffic.nodes
    weights = {
        (nodes[a], nodes[b]): weight
        for pair, weight in _backbone(rng.random((len(nodes), 2))).items()
        for a, b in (pair, pair[::-1])
    }
    links, shares = equal_cost_shares(list(weights), np.array([*weights.values()]), traffic.flows)
    paths = csr_array(shares, dtype=np.float32)
    blocks = np.array_split(traffic.values, 1 + len(traffic) // _BLOCK_BINS)
    loads = np.concatenate([(paths @ block.T).T for block in blocks])
    loads *= _FRAMING * (1 + _POLL_NOISE * rng.standard_normal(loads.shape, np.float32))
    rates = np.maximum(_HEADROOM * np.median(loads, axis=0), loads.max(axis=0))
    one_way = dict(zip(links, rates, strict=True))
    needed = [max(one_way[link], one_way[link[::-1]]) for link in links]
    capacities = _SPEEDS[np.searchsorted(_SPEEDS[:-1], needed)]
    costs = np.array([weights[link] for link in links], float)
    columns = tuple(Flow(*link) for link in links)
    return (
        TrafficMatrix(traffic.start, traffic.step, columns, loads.copy("C"), network="links"),
        Routing(tuple(links), traffic.flows, shares, costs, capacities),
    )


def topology_rows(routing: Routing) -> list[dict[str, object]]:
    assert routing.weights is not None and routing.capacities is not None
    return [
        dict(zip(TOPOLOGY_COLUMNS, (*link, int(weight), f"{rate / 1e9:g}G"), strict=True))
        for link, weight, rate in zip(
            routing.links, routing.weights, routing.capacities, strict=True
        )
    ]


def _backbone(places: Floats) -> dict[tuple[int, int], int]:
    """The weight of each pair of joined nodes. The ring gives every link a detour."""
    count, (east, north) = len(places), (places - places.mean(axis=0)).T
    ring = np.argsort(np.arctan2(north, east)).tolist()
    pairs = {(min(pair), max(pair)) for pair in zip(ring, ring[1:] + ring[:1], strict=True)}
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    # Each node's nearest neighbour, then each one's second nearest, and so on.
    for neighbours in np.argsort(distances, axis=1).T[1:].tolist():
        for pair in enumerate(neighbours):
            if len(pairs) < _LINKS_A_NODE * count:
                pairs.add((min(pair), max(pair)))
    return {pair: 1 + round(_WEIGHT_ACROSS * distances[pair]) for pair in sorted(pairs)}
