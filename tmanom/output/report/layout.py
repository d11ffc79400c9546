"""Where to draw each node, so that distances on the page follow the hops between them.

This is stress majorisation (Gansner, Koren and North, 2004), begun from classical scaling.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from tmanom.arrays import Floats, Ints

_ROUNDS, _CLEARING_ROUNDS = 150, 20
_CLEARANCE = 0.25  # hops between a node and a link that passes it
_JITTER = 0.01  # hops: parts the nodes that have the same neighbours


def layout(count: int, pairs: Ints) -> Floats:
    """Nodes by x and y, in hops, longest along x. `pairs` is links by their two nodes."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), (count, count))
    hops = shortest_path(graph.tocsr(), directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1  # between separate networks
    squares = hops**2 - (hops**2).mean(axis=0)
    values, axes = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    places = _signed(axes[:, -2:]) * np.sqrt(np.abs(values[-2:]) / 2)
    places += np.random.default_rng(0).normal(0, _JITTER, places.shape)
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(_laplacian(weights) + 1 / count)
    for _ in range(_ROUNDS):
        apart = np.maximum(cdist(places, places), _JITTER**2)
        places = inverse @ (_laplacian(weights * hops / apart) @ places)
    for _ in range(_CLEARING_ROUNDS):
        places += _off_links(places, pairs) / 2
    return _signed(places @ np.linalg.svd(places, full_matrices=False).Vh.T)


def _off_links(places: Floats, pairs: Ints) -> Floats:
    """Each node's step away from the links of others, which would seem to end at it."""
    starts, spans = places[pairs[:, 0]], places[pairs[:, 1]] - places[pairs[:, 0]]
    lengths = np.maximum(np.hypot(*spans.T), _JITTER)
    normals = spans[:, ::-1] * [1, -1] / lengths[:, None]
    along, aside = (places @ axis.T - (starts * axis).sum(axis=1) for axis in (spans, normals))
    is_close = (np.abs(along / lengths**2 - 0.5) < 0.5 - _JITTER) & (np.abs(aside) < _CLEARANCE)
    steps: Floats = ((np.copysign(_CLEARANCE, aside) - aside) * is_close) @ normals
    return steps


def _laplacian(weights: Floats) -> Floats:
    laplacian: Floats = np.diag(weights.sum(axis=1)) - weights
    return laplacian


def _signed(columns: Floats) -> Floats:
    """An eigenvector's sign is the library's choice, and must not mirror the drawing."""
    signed: Floats = columns * np.where(np.arange(len(columns)) @ columns < 0, -1, 1)
    return signed
