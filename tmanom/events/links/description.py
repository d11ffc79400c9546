"""What an event on links says of itself in one bin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector.model import Model
from tmanom.events.bins import Bin
from tmanom.events.description import kind_of
from tmanom.events.event import MAX_CULPRITS, Culprit, Event, LinkLoad
from tmanom.events.links.pattern import Pattern
from tmanom.traffic.matrix import columns_of


def described(event: Event, pattern: Pattern, now: Bin, normal: Floats, size: float) -> Event:
    """`event` with this bin for its peak. Arrays are by the model's links."""
    place, change = pattern.location, np.nan_to_num(now.observed - normal)
    named = columns_of(place.links, now.model.flows)
    order = np.argsort(-np.abs(change), kind="stable")
    is_listed = (
        pattern.touched & (pattern.loads * change > 0) & ~np.isin(np.arange(len(change)), named)
    )
    columns = np.append(named[named >= 0], order[is_listed[order]])
    links = link_loads(now.model, columns, now.observed, normal)
    kind = "shift" if pattern.direction == "moved" else kind_of(place, pattern.direction == "up")
    event = replace(
        event,
        kind="link-failure" if pattern.is_failure else kind,
        location=place,
        where=str(place),
        direction=pattern.direction,
        peak_time=now.start,
        links=links,
        alternatives=pattern.alternatives,
    )
    if pattern.shares and not pattern.is_failure:
        return _of_flows(event, pattern, size)
    own = links[: len(named)]
    if place.scope == "network":  # also the links that went against it
        own = link_loads(now.model, np.flatnonzero(~np.isnan(normal)), now.observed, normal)
    elif not pattern.is_failure:  # along a path each link has the same traffic
        own = links[:1]
    observed = sum(each.observed_bps or 0 for each in own)
    expected = sum(each.expected_bps or 0 for each in own if each.observed_bps is not None)
    carried = tuple(Culprit(*each.flow, None, each.usual) for each in pattern.shares)
    return replace(
        event,
        basis="links",
        size_bps=abs(observed - expected),
        observed_bps=observed,
        expected_bps=expected,
        flows=carried or named_links(now.model, links),
    )


def _of_flows(event: Event, pattern: Pattern, size: float) -> Event:
    """The changes are fitted. The rates before are rough, and at least what was then lost."""
    flows = []
    for each in pattern.shares:
        before = max(each.usual, -each.change * size)
        flows.append(Culprit(*each.flow, before + each.change * size, before))
    change = -size if pattern.direction == "down" else size
    expected = max(pattern.usual, -change)
    return replace(
        event,
        basis="routes",
        size_bps=size,
        observed_bps=expected + change,
        expected_bps=expected,
        flows=tuple(flows),
    )


def link_loads(
    model: Model, columns: Ints, observed: Floats, expected: Floats
) -> tuple[LinkLoad, ...]:
    capacities = model.routes.routing.capacities if model.routes else None
    figures = [observed, expected, observed * np.nan if capacities is None else capacities]
    return tuple(
        LinkLoad(*model.flows[column], *(None if np.isnan(each) else each for each in own))
        for column, own in zip(columns, np.transpose(figures)[columns].tolist(), strict=True)
    )


def named_links(model: Model, links: Sequence[LinkLoad]) -> tuple[Culprit, ...]:
    """With routes an event's `flows` are flows, and without them its links."""
    return () if model.routes else tuple(Culprit(*each[:4]) for each in links[:MAX_CULPRITS])
