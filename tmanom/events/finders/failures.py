"""Links that have gone dark, and whether their traffic is seen to take a detour."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, pick
from tmanom.events.bins import Bin
from tmanom.events.change import Change, Comparison, Part
from tmanom.events.event import MAX_CULPRITS, Culprit, LinkLoad
from tmanom.events.finders.rerouting import rerouted
from tmanom.events.follower import Follower
from tmanom.events.location import Location
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow, columns_of
from tmanom.traffic.routing import OUTSIDE

_FLOW_STEPS = 1000  # parts of the lost load; scipy finds maximum flows in whole numbers
_MIN_DETOUR = 2  # links, since a way round has two hops or more
_MIN_LINKS = 8  # for a median link: two paths of two hops, both ways


def by_place(lost: Sequence[Flow], working: Collection[Flow]) -> Location:
    """The router that has lost these and has no `working` link; else those links."""
    alive = {OUTSIDE, *(end for link in working for end in link)}
    neighbours = {frozenset(link) for link in lost}
    for node in lost[0]:
        if node not in alive and len(neighbours) > 1 and all(node in link for link in lost):
            return Location("router", node, node, links=tuple(lost))
    return Location.on(lost)


def common_factor(seen: Comparison) -> float:
    """By which the median link has changed. Among a few links, one path may be most of them."""
    known = seen.reference > 0
    if known.sum() < _MIN_LINKS:
        return 1.0
    return 1 + float(np.median(seen.gap[known] / seen.reference[known]))


def failures(now: Bin, dark: Ints, down: Collection[Flow]) -> Iterator[Change]:
    """Of the `dark` links, beside those that are `down` already. What empties together is one."""
    columns, limits = now.columns, now.limits
    usual = np.fmax(now.recent(), now.on_other_days())
    least = limits.empty_share * usual
    is_empty = (now.observed() <= least) & (usual > 0)
    is_down, back = columns.mask(columns.of(down)), _reverse(now)
    empty = np.flatnonzero(columns.mask(np.append(dark, back[dark])) & is_empty & ~is_down)
    is_out = is_empty | is_down | np.isnan(now.observed())
    ages = _bins_empty(now, empty, least[empty])
    while len(empty):
        is_newest = ages <= ages.min() + now.history.bins_in(limits.together)
        began, own = now.bins[now.row - int(ages[is_newest].max())], empty[is_newest]
        # A link that has faded carried little just before, too.
        before = began.recent()
        if not np.nansum(before[own]) > (1 - limits.dark_loss) * usual[own].sum():
            before = np.where(columns.mask(own), usual, before)
        seen = Comparison.of(now, "bits", before, now.forecast()[1], is_sudden=True)
        if change := _failure(seen, columns.mask(own), is_out, began, down):
            yield change
        empty, ages = empty[~is_newest], ages[~is_newest]


def _bins_empty(now: Bin, links: Ints, least: Floats) -> Ints:
    """For how many bins before this one each of those links has been empty, too."""
    past = now.history.between(now.start - now.history.span, now.start)
    cells = past.cells("bits")[::-1].take(links, axis=1)
    is_empty = (cells <= least) & (np.cumsum(cells > least, axis=0) == 0)
    ages: Ints = (is_empty * np.arange(1, len(cells) + 1)[:, None]).max(axis=0, initial=0)
    return ages


def _failure(
    seen: Comparison, is_empty: Bools, is_out: Bools, began: Bin, down: Collection[Flow]
) -> Change | None:
    """A link also empties when its flows stop.

    So one direction alone needs a detour, and so does any link while the whole network is out.
    """
    now, columns, limits, back = seen.now, seen.now.columns, seen.now.limits, _reverse(seen.now)
    has_way_round = np.zeros(len(columns), bool)
    if now.is_soon_after(began.start):  # over hours, anything may fit
        for link in np.flatnonzero(is_empty & (seen.gap < 0)).tolist():
            has_way_round[link] = _detour(seen, link, is_empty) > limits.detour_share
    is_detoured = has_way_round | (has_way_round[back] & (back >= 0))
    goes_on = common_factor(seen) > 1 - limits.outage_loss
    has_failed = is_empty & (is_out[back] | (back < 0)) & (is_detoured | goes_on)
    if not has_failed.any():  # beside a link that is out both ways, these only lost its traffic
        has_failed = has_way_round
    if not has_failed.any():
        return None
    failed = np.flatnonzero(has_failed)[np.argsort(seen.gap[has_failed], kind="stable")]
    links = columns.named(failed)
    place = by_place(links, columns.named(np.flatnonzero(~is_out)))
    touched = _changed_by(seen, failed, down, has_way_round=bool(has_way_round.any()))
    return Change(
        location=place,
        parts=(Part(place, -1, failed, is_pooled=True),),
        seen=seen,
        began=began,
        kind="link-failure",
        touched=link_loads(now, np.flatnonzero(touched & ~has_failed), seen.reference),
        carried=_carried(now, links),
    )


def is_echo(follower: Follower, links: Ints, seen: Comparison) -> bool:
    """Whether the change of `links` only follows from a link's failure, or from its return.

    That is so on the links that the failure changed: while the failed link itself differs from
    just before, while the forecast has not caught up, and as the detoured traffic varies.
    """
    now, track, limits = seen.now, follower.track, seen.now.limits
    if track.kind != "link-failure":
        return False
    sizes = np.abs(seen.gap[links])
    is_touched = follower.holds(links, 1) | follower.holds(links, -1)
    if 2 * sizes[is_touched].sum() <= sizes.sum():
        return False
    step = np.nansum((now.observed() - now.recent())[follower.columns])
    usual_variation = (1 - limits.dark_loss) * sum(side.baseline.level for side in track.sides)
    own = now.columns.named(links)
    detoured = max((abs(load.change) for load in track.touched if load.link in own), default=0)
    is_minor = seen.measure == "bits" and sizes.max() < max(
        usual_variation, limits.named_share * detoured
    )
    return bool(abs(step) > usual_variation or not seen.is_sudden or is_minor)


def draining(seen: Comparison) -> Change | None:
    """The link, if any, that has lost a part of its load both ways, and that to a detour.

    So looks the bin within which a link fails, or the loss of one of parallel links.
    """
    now, limits, loss = seen.now, seen.now.limits, -seen.gap
    is_plain = (loss > limits.significant * seen.noise) & (loss > limits.named_share * loss.max())
    back = _reverse(now)
    shares = np.where(is_plain, loss / np.where(is_plain, seen.reference, 1), 0)
    shares = np.minimum(shares, pick(shares, back, 0))
    own = np.array([lead := int(shares.argmax()), back[lead]])
    is_gain = seen.gap > (limits.significant * seen.noise).clip(limits.detour_share * loss[lead])
    is_detoured = (is_gain & is_gain[back] & (back >= 0)).any()
    if shares[lead] <= 0 or not is_detoured or 2 * _imbalance(seen).sum() > loss[own].sum():
        return None
    place, is_touched = Location.on(now.columns.named(own)), np.abs(loss) > seen.noise
    return Change(
        location=place,
        parts=(Part(place, -1, own),),
        seen=seen,
        began=now,
        kind="shift",
        touched=link_loads(now, np.flatnonzero(is_touched), seen.reference),
    )


def link_loads(now: Bin, columns: Ints, expected: Floats) -> tuple[LinkLoad, ...]:
    """Of those columns in this bin, with their capacities as far as those are given."""
    routes, links = now.bins.scored.model.routes, now.columns.named(columns)
    capacities = np.full(len(links), np.nan)
    if routes and routes.routing.capacities is not None:
        rows = columns_of(links, [Flow(*link) for link in routes.routing.links])
        capacities = pick(routes.routing.capacities, rows, np.nan)
    figures = np.transpose([now.observed()[columns], expected[columns], capacities]).tolist()
    return tuple(
        LinkLoad(*link, *(None if np.isnan(rate) else rate for rate in rates))
        for link, rates in zip(links, figures, strict=True)
    )


def connected(now: Bin, leads: Ints, among: Bools) -> Bools:
    """`leads`, and the links `among` these that join on to them, hop by hop."""
    columns, found, count = now.columns, now.columns.mask(leads), 0
    while found.sum() > count:
        count = int(found.sum())
        is_reached = np.zeros(len(columns.nodes), bool)
        is_reached[columns.origins[found]] = is_reached[columns.destinations[found]] = True
        is_reached &= np.array(columns.nodes) != OUTSIDE
        found |= among & (is_reached[columns.origins] | is_reached[columns.destinations])
    return found


def _reverse(now: Bin) -> Ints:
    """The column of each link's other direction, or -1."""
    return now.columns.of(Flow(link.destination, link.origin) for link in now.columns.flows)


def _imbalance(seen: Comparison) -> Floats:
    """At each node, the change of what it sends less what it receives, beyond the noise."""
    groups = seen.now.columns.groups
    sent, received = groups.sum(seen.gap).reshape(2, -1)
    noise = np.sqrt(groups.sum(np.square(seen.noise)).reshape(2, -1).sum(axis=0))
    excess: Floats = (np.abs(sent - received) - seen.now.limits.significant * noise).clip(0)
    return excess


def _detour(seen: Comparison, link: int, is_empty: Bools) -> float:
    """The share of a link's lost load that gets from its one end to the other in another way.

    Traffic is conserved at each node, so whatever the new routes are, their change is a flow
    between those ends: forwards over links that gained, and backwards over links that lost.
    That understates it where both directions have failed, since their changes partly cancel.
    """
    columns, lost = seen.now.columns, -seen.gap[link]
    own = columns.flows[link]
    if OUTSIDE in own or own.origin == own.destination or Interface.of(own):
        return 0.0  # no way round is known
    from scipy.sparse import csgraph, csr_array

    # On a far busier link the noise alone would make room.
    is_plain = np.abs(seen.gap) > seen.now.limits.significant * seen.noise
    usable = is_plain & ~is_empty & [OUTSIDE not in other for other in columns.flows]
    room = (np.abs(seen.gap / lost).clip(max=1) * usable * _FLOW_STEPS).astype(np.int32)
    ends = np.array([columns.origins, columns.destinations], np.int32)
    tails, heads = np.where(seen.gap > 0, ends, ends[::-1])
    graph = csr_array((room, (tails, heads)), shape=(len(columns.nodes), len(columns.nodes)))
    detour = csgraph.maximum_flow(graph, *ends[:, link])
    # Where traffic also appears or vanishes along it, the flows themselves have changed.
    if _imbalance(seen)[np.unique(detour.flow.nonzero()[0])].sum() >= lost:
        return 0.0
    gained = detour.flow.toarray()[ends[0], ends[1]].clip(0) @ (seen.gap > 0)
    return float(min(detour.flow_value, gained) / _FLOW_STEPS)


def _changed_by(
    seen: Comparison, failed: Ints, down: Collection[Flow], *, has_way_round: bool
) -> Bools:
    """The other links that a failure has changed. Only those on a detour count as gains."""
    now, limits, sizes = seen.now, seen.now.limits, np.abs(seen.gap)
    is_large = sizes > limits.detour_share * sizes[failed].max()
    if (is_rerouted := _rerouted_links(now, failed, down)) is not None:
        is_touched, has_detour = is_rerouted, (is_rerouted & (seen.gap > seen.noise)).any()
    else:
        is_link = np.array([not Interface.of(link) for link in now.columns.flows])
        is_plain = sizes > np.where(is_large, 1, limits.significant) * seen.noise
        is_touched = connected(now, failed, is_link & is_plain)
        gains = is_touched & is_large & (seen.gap > limits.significant * seen.noise)
        has_detour = np.count_nonzero(gains) >= _MIN_DETOUR
    found: Bools = is_touched & ((seen.gap < 0) | has_detour | has_way_round)
    return found


def _rerouted_links(now: Bin, failed: Ints, down: Collection[Flow]) -> Bools | None:
    """Those whose flows change with the routes. None if the new routes are not known."""
    routes, links = now.bins.scored.model.routes, now.columns.named(failed)
    if routes is None or (after := rerouted(routes.routing, frozenset({*down, *links}))) is None:
        return None
    before = rerouted(routes.routing, frozenset(down)) if down else routes.routing.shares
    is_changed = ~np.isclose(after, np.asarray(before), atol=1e-6).all(axis=1)
    return now.bins.widened(is_changed.astype(float)) > 0


def _carried(now: Bin, links: Sequence[Flow]) -> tuple[Culprit, ...]:
    """The largest flows that usually cross these links."""
    if (routes := now.bins.scored.model.routes) is None:
        return ()
    rates = routes.usual * routes.routing.with_links(links).shares.max(axis=0)
    order = np.argsort(-rates, kind="stable")[:MAX_CULPRITS].tolist()
    flows = routes.routing.flows
    return tuple(
        Culprit(flows[flow].origin, flows[flow].destination, None, float(routes.usual[flow]))
        for flow in order
        if rates[flow]
    )
