"""From a series that stands out to the place that changed: a flow, a node or the network."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Ints
from tmanom.detector.cause import Cause
from tmanom.events.change import Change, Comparison, Part
from tmanom.events.location import NETWORK, Location


def is_named(causes: Sequence[Cause], columns: Ints, sign: int) -> bool:
    """Whether the detector has named this very series."""
    for cause in causes:
        if cause.level == "shift":
            if np.array_equal(cause.columns[[int(sign > 0)]], columns):
                return True
        elif cause.rose == (sign > 0) and np.array_equal(cause.columns, columns):
            return True
    return False


def place_of(lead: int, sign: int, seen: Comparison, causes: Sequence[Cause]) -> Part:
    """The flow `lead`, or all traffic at one of its ends if the other flows there joined in."""
    columns = seen.now.columns
    best, found = 0.0, Part(columns.place(lead), sign, np.array([lead]))
    for group in columns.groups.of(lead):
        members = columns.groups.members(group)
        if len(members) < len(columns):
            support = _support(members, lead, sign, seen, causes)
            if support > best:
                best, found = support, Part(columns.node_place(group), sign, members)
    return found


def _support(
    members: Ints, lead: int, sign: int, seen: Comparison, causes: Sequence[Cause]
) -> float:
    """In deviations, how plainly a node's other flows changed with `lead`; 0 if they did not."""
    limits, others = seen.now.limits, members[members != lead]
    others = others[(seen.reference[others] > 0) | (seen.gap[others] != 0)]
    own, theirs = sign * seen.gap[lead], seen.size(others, sign)
    left = float((seen.reference + seen.gap)[members].sum())
    if sign < 0 and len(others) > 1 and left <= limits.empty_share * theirs:
        return limits.significant  # they are empty too, however small and noisy
    # Over hours the other flows drift together, so beside a slow change they must add as much.
    is_large = theirs > (limits.node_share * (own + theirs) if seen.is_sudden else own)
    is_alike = 2 * theirs * seen.reference[lead] > own * seen.reference[others].sum()
    if theirs <= 0 or own + theirs <= 0 or not (is_large or is_alike):
        return 0.0
    votes = (sign * seen.gap[others] / seen.noise[others]).clip(
        -limits.significant, limits.significant
    )
    support = float(votes.sum() / np.sqrt(len(votes)))
    return support if support >= limits.significant or is_named(causes, members, sign) else 0.0


def common_share(sign: int, seen: Comparison) -> float:
    """The share of their traffic by which two thirds of the nodes changed, at both ends."""
    groups, shares = seen.now.columns.groups, []
    rates, gaps = (groups.sum(cells).reshape(2, -1) for cells in (seen.reference, sign * seen.gap))
    least = min(seen.now.bins.negligible(seen.measure), rates.max() / rates.size)
    for rate, gap in zip(rates, gaps, strict=True):
        if np.count_nonzero(counted := rate > least) > 1:
            shares.append(float(np.quantile(gap[counted] / rate[counted], 1 / 3, method="lower")))
    return min(shares, default=0.0)


def is_network_wide(part: Part, seen: Comparison, causes: Sequence[Cause]) -> bool:
    """Whether the part has changed little more than every node, or is little of all that has."""
    limits, sign, every = seen.now.limits, part.sign, np.arange(len(seen.gap))
    whole, own, common = (
        seen.size(every, sign),
        seen.size(part.columns, sign),
        common_share(sign, seen),
    )
    if whole <= 0 or len(every) == len(part.columns):
        return False
    before = float(seen.reference.sum())
    if _is_one_router(part, seen, whole / (before or 1)):
        return False
    if whole > 2 * own:
        is_jump = whole > limits.network_jump * min(before, before + sign * whole)
        is_spread = 2 * (sign * _by_node(seen)).max() < whole
        is_shared = 2 * common * before > whole
        if (common > 0 and is_named(causes, every, sign)) or (is_jump and (is_spread or is_shared)):
            return True
    rate, floor = float(seen.reference[part.columns].sum()), seen.now.bins.negligible(seen.measure)
    with_all, seen_to = (
        np.log((max(rate + sign * size, 0) + floor) / (rate + floor))
        for size in (common * rate, own)
    )
    return common > 0 and 2 * abs(with_all) > abs(seen_to)


def _is_one_router(part: Part, seen: Comparison, share: float) -> bool:
    """Whether the flows that pass by one of the part's nodes have little of the network's change.

    A router that fails takes a share of every other node's traffic with it.
    """
    columns, lead = seen.now.columns, part.columns[(part.sign * seen.gap[part.columns]).argmax()]
    for node in {*columns.flows[lead]} - columns.hubs:
        others = np.flatnonzero(~columns.at(Location.router(node)))
        least = seen.now.limits.bystander_share * share * seen.reference[others].sum()
        if len(others) and seen.size(others, part.sign) < least:
            return True
    return False


def _by_node(seen: Comparison) -> np.ndarray:
    """The change at each ingress and egress, but for one that has all flows."""
    groups = seen.now.columns.groups
    return np.where(groups.sizes < len(seen.gap), groups.sum(seen.gap), 0)


def at_place(columns: Ints, sign: int, seen: Comparison, causes: Sequence[Cause]) -> Change:
    """The change behind those columns, at the widest place that the bin supports."""
    lead = int(columns[(sign * seen.gap[columns]).argmax()])
    part = place_of(lead, sign, seen, causes)
    change = Change(location=part.place, parts=(part,), seen=seen, began=seen.now)
    if not is_network_wide(part, seen, causes):
        return change
    whole = Part(NETWORK, sign, np.arange(len(seen.gap)))
    return Change(location=NETWORK, parts=(whole,), seen=seen, began=seen.now, otherwise=change)
