"""Where to draw each node, so that distances on the page follow the hops between them.

This is stress majorisation (Gansner, Koren and North, 2004), begun from classical scaling.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from tmanom.arrays import Floats, Ints

_ROUNDS = 150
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
    return _signed(places @ np.linalg.svd(places, full_matrices=False).Vh.T)


def _laplacian(weights: Floats) -> Floats:
    laplacian: Floats = np.diag(weights.sum(axis=1)) - weights
    return laplacian


def _signed(columns: Floats) -> Floats:
    """An eigenvector's sign is the library's choice, and must not mirror the drawing."""
    signed: Floats = columns * np.where(np.arange(len(columns)) @ columns < 0, -1, 1)
    return signed
