"""Links that go dark, and whether that is a failure: their traffic takes a detour."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from tmanom.arrays import Bools, Floats
from tmanom.detector import tuning
from tmanom.events.bins import Bin, Bins
from tmanom.events.changes import Changes
from tmanom.events.event import MAX_CULPRITS
from tmanom.events.links.attribution import common_factor
from tmanom.events.links.pattern import Pattern, Share
from tmanom.events.links.rerouting import rerouted
from tmanom.events.links.topology import by_place, reverse
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow, columns_of
from tmanom.traffic.routing import OUTSIDE

_FLOW_STEPS = 1000  # parts of the lost load; scipy finds maximum flows in whole numbers


def far_below_usual(bins: Bins) -> dict[int, list[int]]:
    """For each row, the links that are nearly empty, though the history never has them idle."""
    day = bins.model.usual_day
    is_steady = day.min(axis=0) > bins.negligible / day.shape[1]
    is_low = bins.scored.observed < tuning.DARK * (day * is_steady)[bins.hours.astype(int)]
    rows = np.flatnonzero(is_low.any(axis=1)).tolist()
    return {row: np.flatnonzero(is_low[row]).tolist() for row in rows}


def dark_links(now: Bin, length: int) -> tuple[Bools, Bools]:
    """The links that have been dark for the last `length` bins, and those that have been empty.

    Dark is against the least load before, so that an idle spell is not. A failed link carries far
    less still, and need only have carried anything lately, or not have been measured.
    """
    loads, usual = np.vstack([now.bins.before(now.row), now.observed]), now.on(now.model.usual_day)
    since, before = loads[-length:].max(axis=0), loads[:-length]
    was_dark = np.fmax.reduce(before) < tuning.DARK * usual
    is_empty = (since < tuning.DARK**2 * usual) & ~was_dark
    return is_empty | (since < tuning.DARK * np.fmin.reduce(before)), is_empty


def failures(changes: Changes, dark: Bools, down: Collection[Flow]) -> list[Pattern]:
    """Those among the `dark` links, besides the links that are `down` already.

    A link also empties when its flows stop. So one direction alone needs a detour, and so does
    any link while the whole network has lost much of its traffic.
    """
    now, links = changes.now, changes.now.model.flows
    is_up = ~(now.observed < tuning.DARK**2 * now.on(now.model.usual_day)) & ~np.isnan(now.observed)
    is_out = dict(zip(links, dark | ~is_up | [each in down for each in links], strict=True))
    detours = {
        links[each]: _detour(changes, int(each), dark) > tuning.MINOR
        for each in np.flatnonzero(dark)
    }
    goes_on = common_factor(changes) > 1 - tuning.MINOR
    failed = [
        each
        for each in detours
        if detours[each] or detours.get(reverse(each)) or (goes_on and is_out.get(reverse(each)))
    ]
    order = np.argsort([changes.change[links.index(each)] for each in failed], kind="stable")
    places = by_place(
        [failed[each] for each in order], [each for each in links if not is_out[each]]
    )
    found = []
    for location in places:
        own = np.array([link in location.links for link in links])
        touched = own | _moved(changes, {*down, *failed}, down)
        size, lost = -float(changes.change[own].sum()), -changes.change[own].min()
        has_detour = _gains(changes, lost)[touched].any() or any(map(detours.get, location.links))
        found.append(
            Pattern(
                location, "moved" if has_detour else "down", changes.change * touched / size,
                -own.astype(float), float(np.linalg.norm(changes.noise[own])), touched,
                _carried(changes.now, own), is_failure=True,
            )
        )  # fmt: skip
    return found


def draining(changes: Changes) -> Pattern | None:
    """The link, if any, that has lost a part of its load both ways, and that to a detour.

    So looks the bin within which a link fails, or the loss of one of parallel links.
    """
    links, loss = changes.now.model.flows, -changes.change
    is_plain = (loss > tuning.SIGNIFICANT * changes.noise) & (loss > tuning.MINOR * loss.max())
    back = columns_of([reverse(each) for each in links], links)
    shares = loss / (changes.expected + changes.now.bins.negligible / len(links))
    shares = np.minimum(shares, shares[back]) * (
        is_plain & (back >= 0) & (loss > changes.noise)[back]
    )
    lead = int(shares.argmax())
    own = np.isin(np.arange(len(links)), [lead, back[lead]])
    gains = _gains(changes, float(loss[lead]))
    is_detoured = (gains & gains[back] & (back >= 0)).any()
    if shares[lead] <= 0 or not is_detoured or 2 * _imbalance(changes).sum() > loss[own].sum():
        return None
    touched, noise = np.abs(loss) > changes.noise, float(np.linalg.norm(changes.noise[own]))
    loads = changes.change * touched / float(loss[own].sum())
    location = Location.on([links[lead], links[back[lead]]])
    return Pattern(location, "moved", loads, -own.astype(float), noise, touched)


def _gains(changes: Changes, lost: float) -> Bools:
    """The links that plainly gained more than a minor part of a `lost` load."""
    is_gain: Bools = changes.change > (tuning.SIGNIFICANT * changes.noise).clip(tuning.MINOR * lost)
    return is_gain


def _imbalance(changes: Changes) -> Floats:
    """At each node, the change of what it sends less what it receives, beyond the noise."""
    sent, received = changes.groups.sum(changes.change).reshape(2, -1)
    noise = np.sqrt(changes.groups.sum(np.square(changes.noise)).reshape(2, -1).sum(axis=0))
    excess: Floats = (np.abs(sent - received) - tuning.SIGNIFICANT * noise).clip(0)
    return excess


def _detour(changes: Changes, link: int, dark: Bools) -> float:
    """The share of a link's lost load that gets from its one end to the other in another way.

    Traffic is conserved at each node, so whatever the new routes are, their change is a flow
    between those ends: forwards over links that gained, and backwards over links that lost.
    That understates it where both directions have failed, since their changes partly cancel.
    """
    from scipy.sparse import csgraph, csr_array

    links, groups, lost = changes.now.model.flows, changes.groups, -changes.change[link]
    if OUTSIDE in links[link] or len(set(links[link])) == 1:  # there is no way round
        return 0.0
    usable = ~dark & [OUTSIDE not in each for each in links]
    # On a far busier link the noise alone would make room.
    usable &= np.abs(changes.change) > changes.noise
    room = (np.abs(changes.change / lost).clip(max=1) * usable * _FLOW_STEPS).astype(np.int32)
    ends = np.array([groups.origins.node, groups.destinations.node], np.int32)
    tails, heads = np.where(changes.change > 0, ends, ends[::-1])
    graph = csr_array((room, (tails, heads)), shape=(len(groups.nodes), len(groups.nodes)))
    detour = csgraph.maximum_flow(graph, *ends[:, link])
    # Where traffic also appears or vanishes along it, the flows themselves have changed.
    is_conserved = _imbalance(changes)[np.unique(detour.flow.nonzero()[0])].sum() < lost
    gained = detour.flow.toarray()[ends[0], ends[1]].clip(0) @ (changes.change > 0)
    return float(min(detour.flow_value, gained) / _FLOW_STEPS * is_conserved)


def _moved(changes: Changes, down: Collection[Flow], earlier: Collection[Flow]) -> Bools:
    """The links that the failure changes: by the new routes, or else as they are seen to."""
    routes = changes.now.model.routes
    if routes is None or (after := rerouted(routes.routing, frozenset(down))) is None:
        is_plain: Bools = np.abs(changes.change) > changes.noise
        return is_plain
    before = rerouted(routes.routing, frozenset(earlier)) if earlier else routes.routing.shares
    is_changed: Bools = ~np.isclose(after, np.asarray(before), atol=1e-6).all(axis=1)
    return is_changed


def _carried(now: Bin, links: Bools) -> tuple[Share, ...]:
    """The largest flows that usually cross these links."""
    if (routes := now.model.routes) is None:
        return ()
    rates = routes.usual * routes.routing.shares[links].max(axis=0)
    order: Sequence[int] = np.argsort(-rates, kind="stable")[:MAX_CULPRITS].tolist()
    flows = routes.routing.flows
    return tuple(
        Share(flows[each], float(routes.usual[each]), 0.0) for each in order if rates[each]
    )
