"""The routes while some links are down."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from tmanom.arrays import Bools, Floats
from tmanom.detector.routes import Routes
from tmanom.events.finders.hypotheses import Hypotheses
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE, Routing


def hypotheses_for(routes: Routes, known: Bools, down: Collection[Flow]) -> Hypotheses:
    """Of the `known` links that are up."""
    is_up = np.array([link not in down for link in routes.routing.links])
    return _hypotheses(routes, (known & is_up).tobytes(), frozenset(down))


@lru_cache(maxsize=2)
def _hypotheses(routes: Routes, known: bytes, down: frozenset[Flow]) -> Hypotheses:
    shares = rerouted(routes.routing, down) if down else routes.routing.shares
    if shares is None:  # where their flows went is not known, so those are never named
        is_down = np.array([link in down for link in routes.routing.links])
        shares = routes.routing.shares * ~routes.routing.shares[is_down].any(axis=0)
    return Hypotheses(routes, shares, np.frombuffer(known, bool))


@lru_cache(maxsize=2)
def rerouted(routing: Routing, down: frozenset[Flow]) -> Floats | None:
    """The shares without those links. None unless the routes follow from these links' weights."""
    if routing.weights is None:
        return None
    usual = _shortest(routing, routing.weights, frozenset())
    if usual is None or not np.allclose(usual, routing.shares, atol=1e-6):
        return None
    return _shortest(routing, routing.weights, down)


def _shortest(routing: Routing, weights: Floats, down: frozenset[Flow]) -> Floats | None:
    from tmanom.ingest.topology.shortest_paths import equal_cost_shares

    inner = np.flatnonzero([OUTSIDE not in link for link in routing.links])
    if not len(inner) or np.isnan(weights[inner]).any():
        return None
    is_down = np.array([link in down for link in routing.links])
    # Dearer than any path, so that a failed link is left only with the flows that are cut off.
    costs = np.where(is_down, 2 * weights[inner].sum(), weights)[inner]
    links, shares = equal_cost_shares([routing.links[row] for row in inner], costs, routing.flows)
    shares = Routing(tuple(links), routing.flows, shares).with_links(routing.links).shares
    carried: Floats = shares * ~shares[is_down].any(axis=0)
    return carried
