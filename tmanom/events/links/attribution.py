"""From a change of the loads to its pattern: of the flows behind it, or of the links alone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from tmanom.arrays import Bools, Ints
from tmanom.detector import tuning
from tmanom.events.changes import Changes
from tmanom.events.event import MAX_CULPRITS, Direction
from tmanom.events.links.hypotheses import CLOSE, Hypotheses, Hypothesis
from tmanom.events.links.pattern import Pattern, Share
from tmanom.events.links.rerouting import hypotheses_for
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE

_MIN_LINKS = 8  # two paths of two hops, both ways
_MAX_AT_ONCE = 4  # changes in one bin that are tried, the plainest first


def attribute(changes: Changes, columns: Ints, down: Collection[Flow]) -> Pattern:
    """The change that the links in `columns` are part of, while the links `down` have failed."""
    now, change = changes.now, changes.change.astype(float)
    own, factor = change[columns], common_factor(changes)
    if not 1 / 2 < factor < 2 and (factor - 1) * own.sum() > 0:
        return _of_network(changes)
    if now.model.routes is not None and now.model.measure == "bits":  # what they were fitted on
        hypotheses = hypotheses_for(now.model.routes, ~np.isnan(now.observed), down)
        for _ in range(_MAX_AT_ONCE):
            if not (ranked := hypotheses.ranked(change)):
                break
            loads = hypotheses.loads(ranked[0])
            if loads[columns] @ own > tuning.MINOR * (own @ own):
                if ranked[0].location.scope == "network":
                    return _of_network(changes)
                return _of_flows(ranked, hypotheses, changes)
            change = change - loads
    shared = changes.common_change(1 if factor > 1 else -1) * changes.expected[columns]
    if factor != 1 and 2 * np.sign(factor - 1) * shared @ own > own @ own:
        return _of_network(changes)
    return _of_links(changes, int(columns[np.abs(changes.change[columns]).argmax()]))


def _of_flows(ranked: Sequence[Hypothesis], hypotheses: Hypotheses, changes: Changes) -> Pattern:
    best = ranked[0]
    size, location = float(np.abs(best.changes).sum()), best.location
    direction: Direction = "up" if best.changes[0] > 0 else "down"
    own = hypotheses.held(location).copy()
    if location.scope == "move":
        size, direction, own[best.flows[0]] = size / 2, "moved", False
    order = np.argsort(-np.abs(best.changes), kind="stable")[:MAX_CULPRITS]
    parts = np.abs(best.changes[order]) / size
    order = order[MAX_CULPRITS * (1 - np.cumsum(parts) + parts) > 1] if len(order) > 2 else order
    shares = [
        Share(hypotheses.flows[flow], float(hypotheses.usual[flow]), change / size)
        for flow, change in zip(best.flows[order], best.changes[order].tolist(), strict=True)
    ]
    rivals = rivals_of(ranked, hypotheses)
    shares += [
        Share(hypotheses.flows[flow], float(hypotheses.usual[flow]), shares[0].change)
        for flow in (each.flows[0] for each in rivals if len(each.flows) == len(best.flows) == 1)
    ]
    loads = hypotheses.loads(best) / size
    weights = hypotheses.weights(loads)
    touched = np.abs(loads) > np.minimum(tuning.MINOR * np.abs(loads).max(), changes.noise / size)
    return Pattern(
        location, direction, loads, weights, hypotheses.noise(weights), touched,
        tuple(shares[:MAX_CULPRITS]), float(hypotheses.usual[own].sum()),
        tuple(each.location for each in rivals),
    )  # fmt: skip


def rivals_of(ranked: Sequence[Hypothesis], hypotheses: Hypotheses) -> list[Hypothesis]:
    """Those at other places that fit about as well as the first, and the flows on its route."""
    best, *others = ranked
    loads, rivals = hypotheses.loads(best)[hypotheses.known], dict[Location, Hypothesis]()
    for each in others:
        is_twin = len(each.flows) == len(best.flows) == 1
        is_twin = is_twin and np.allclose(hypotheses.loads(each)[hypotheses.known], loads)
        is_same = _is_within(each, best, hypotheses) or _is_within(best, each, hypotheses)
        if is_twin or (each.cost < best.cost + CLOSE and not is_same):
            rivals.setdefault(each.location, each)
    return list(rivals.values())


def _is_within(inner: Hypothesis, outer: Hypothesis, hypotheses: Hypotheses) -> bool:
    """Whether most of the one's change is on flows at the other's place."""
    is_held = hypotheses.held(outer.location)[inner.flows]
    return bool(2 * np.abs(inner.changes[is_held]).sum() > np.abs(inner.changes).sum())


def _of_links(changes: Changes, lead: int) -> Pattern:
    """The links that changed plainly, or by as much as `lead`, and that join on to it."""
    links, sizes = changes.now.model.flows, np.abs(changes.change)
    is_alike = (sizes > (1 - tuning.MINOR) * sizes[lead]) & (sizes > changes.noise)
    touched = _connected(links, lead, is_alike | (sizes > tuning.SIGNIFICANT * changes.noise))
    sign = np.sign(changes.change[lead])
    lead = int((sign * changes.change * touched).argmax())
    loads = np.where(touched, changes.change / sizes[lead], 0).astype(float)
    order = np.argsort(-np.abs(loads), kind="stable")
    named = [lead, *(each for each in order[np.abs(loads[order]) > tuning.MINOR] if each != lead)]
    direction: Direction = "up" if sign > 0 else "down"
    location = Location.on([links[each] for each in named])
    if 2 * (-sign * loads).max() > 1:
        direction = "moved"
    weights = loads / np.square(changes.noise, dtype=float)
    precision = float(loads @ weights)
    return Pattern(location, direction, loads, weights / precision, precision**-0.5, touched)


def _of_network(changes: Changes) -> Pattern:
    """Its size is that of all loads together, which is measured where the flows' total is not."""
    sign, every = np.sign(changes.change.sum()), np.ones(len(changes.change), bool)
    loads = sign * changes.expected / changes.expected.sum()
    direction: Direction = "up" if sign > 0 else "down"
    noise = float(np.linalg.norm(changes.noise))
    return Pattern(Location.between(), direction, loads, sign * every, noise, every)


def common_factor(changes: Changes) -> float:
    """By which the median link has changed. Among a few links, one path may be most of them."""
    known = changes.expected > 0
    if known.sum() < _MIN_LINKS:
        return 1.0
    return 1 + float(np.median(changes.change[known] / changes.expected[known]))


def _connected(links: Sequence[Flow], lead: int, among: Bools) -> Bools:
    found: Bools = np.arange(len(links)) == lead
    count = 0
    while found.sum() > count:
        count = found.sum()
        nodes = {end for link in compress(links, found) for end in link} - {OUTSIDE}
        found |= among & [not nodes.isdisjoint(link) for link in links]
    return found
