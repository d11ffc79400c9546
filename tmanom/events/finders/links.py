"""From a change of the loads to the flows behind it, or else to the links along its path."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Ints, pick
from tmanom.events.change import Change, Comparison, FlowShare, Inference, Part, largest
from tmanom.events.event import MAX_CULPRITS
from tmanom.events.finders.failures import common_factor, connected, draining, link_loads
from tmanom.events.finders.flows import common_share
from tmanom.events.finders.hypotheses import Hypotheses, Hypothesis
from tmanom.events.finders.rerouting import hypotheses_for
from tmanom.events.location import NETWORK, Location
from tmanom.events.memory import Spell
from tmanom.events.parameters import DAY, MOST
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow

_MAX_AT_ONCE = 4  # changes in one bin that are tried, the plainest first


def on_links(links: Ints, seen: Comparison, down: Collection[Flow]) -> Change:
    """The change that those links are part of, while the links `down` have failed."""
    own, factor = seen.gap[links], common_factor(seen)
    sizes, drain = np.abs(own), draining(seen)
    if drain and sizes[_is_in(drain, links)].sum() > MOST * sizes.sum():
        return drain
    plainly = _along_path(seen, int(links[sizes.argmax()]))
    is_common = _is_most((factor - 1) * float(seen.reference.sum()), seen)
    if is_common and not 1 / 2 < factor < 2 and (factor - 1) * own.sum() > 0:
        return _of_network(seen, plainly)
    if (routed := _by_routes(links, seen, down, plainly)) is not None:
        return routed
    sign = 1 if factor > 1 else -1
    shared = sign * common_share(sign, seen) * seen.reference[links]
    return _of_network(seen, plainly) if is_common and 2 * shared @ own > own @ own else plainly


def is_rebound(links: Ints, sign: int, seen: Comparison, spells: Sequence[Spell]) -> bool:
    """Whether those links have only left a forecast that has learned an event which is over.

    The forecast takes about as long to forget it as the event lasted, and a day at most.
    """
    now = seen.now
    lead = now.columns.flows[int(links[(sign * seen.gap[links]).argmax()])]
    return not seen.is_sudden and any(
        spell.sign != sign
        and spell.end < now.start < spell.end + min(spell.end - spell.start, DAY)
        and spell.place.holds(lead)
        for spell in spells
    )


def of_dark(links: Ints, seen: Comparison) -> Change | None:
    """The fall of those among the dark `links` that have lost enough to matter."""
    now = seen.now
    links = links[np.argsort(seen.gap[links], kind="stable")]
    if not len(links := links[-seen.gap[links] > now.bins.negligible()]):
        return None
    place = Location.on(now.columns.named(links))
    part = Part(place, -1, links, is_pooled=True)
    return Change(location=place, parts=(part,), seen=seen, began=now)


def _is_most(common: float, seen: Comparison) -> bool:
    """Whether the change that all links have in `common`, summed, is most of their total's."""
    whole = float(seen.gap.sum())
    return 2 * common * whole > whole**2


def _is_in(change: Change, links: Ints) -> Ints:
    touched = change.seen.now.columns.of(load.link for load in change.touched)
    return np.flatnonzero(np.isin(links, touched))


def _by_routes(
    links: Ints, seen: Comparison, down: Collection[Flow], plainly: Change
) -> Change | None:
    now, model = seen.now, seen.now.bins.scored.model
    if model.routes is None or seen.measure != "bits":  # what they were fitted on
        return None
    modelled = now.columns.of(model.flows)
    hypotheses = hypotheses_for(
        model.routes, ~np.isnan(pick(now.observed(), modelled, np.nan)), down
    )
    gap, own = pick(seen.gap, modelled, 0).astype(float), seen.gap[links]
    for _ in range(_MAX_AT_ONCE):
        if not (ranked := hypotheses.ranked(gap)):
            break
        loads = hypotheses.loads(ranked[0])
        share = now.bins.widened(loads)[links] @ own / (own @ own)
        if 1 / now.limits.route_fit < share < now.limits.route_fit:
            if ranked[0].location != NETWORK:
                return _of_flows(ranked, hypotheses, seen)
            if _is_most(float(loads.sum()), seen):
                return _of_network(seen, plainly)
        gap = gap - loads
    return None


def _of_flows(
    ranked: Sequence[Hypothesis], hypotheses: Hypotheses, seen: Comparison
) -> Change | None:
    best, now = ranked[0], seen.now
    size, is_move = float(np.abs(best.changes).sum()), best.location.scope == "move"
    at_place = hypotheses.held(best.location).copy()
    if is_move:
        size, at_place[best.flows[0]] = size / 2, False
    modelled_loads = hypotheses.loads(best)
    loads = now.bins.widened(modelled_loads)
    least, is_seen = now.limits.named_share * np.abs(loads).max(), loads * seen.gap > 0
    is_touched = is_seen & (np.abs(loads) > np.minimum(least, seen.noise))
    is_main = is_seen & (np.abs(loads) > least)
    parts = tuple(
        Part(Location.on(now.columns.named(columns)), sign, columns)
        for sign in (1, -1)
        if len(columns := np.flatnonzero(is_main & (sign * loads > 0)))
    )
    if not parts:
        return None
    rivals = hypotheses.rivals(ranked)
    inference = Inference(
        shares=_shares(best, rivals, hypotheses, size),
        usual=float(hypotheses.usual[at_place].sum()),
        size=size,
        gain=size / seen.size(parts[0].columns, parts[0].sign),
        links=now.columns.flows,
        before=seen.reference,
        weights=now.bins.widened(hypotheses.weights(modelled_loads / size)),
    )
    return Change(
        location=best.location,
        parts=parts,
        seen=seen,
        began=now,
        kind="shift" if is_move else None,
        touched=link_loads(now, np.flatnonzero(is_touched), seen.reference),
        inference=inference,
        alternatives=tuple(rival.location for rival in rivals),
    )


def _shares(
    best: Hypothesis, rivals: Sequence[Hypothesis], hypotheses: Hypotheses, size: float
) -> tuple[FlowShare, ...]:
    """Its flows, the largest change first; then the single flows that fit about as well."""
    order = largest(np.abs(best.changes)) if len(best.flows) > 2 else np.arange(len(best.flows))
    changes = dict(
        zip(best.flows[order].tolist(), (best.changes[order] / size).tolist(), strict=True)
    )
    for rival in rivals:
        if len(rival.flows) == len(best.flows) == 1:
            changes[int(rival.flows[0])] = float(best.changes[0] / size)
    shares = [
        FlowShare(hypotheses.flows[flow], float(hypotheses.usual[flow]), change)
        for flow, change in changes.items()
    ]
    return tuple(shares[:MAX_CULPRITS])


def _along_path(seen: Comparison, lead: int) -> Change:
    """The links that changed plainly, or by as much as `lead`, and that join on to it."""
    now, limits, sizes = seen.now, seen.now.limits, np.abs(seen.gap)
    # Of a router's many bursty ports some always fit, and nothing says where they lead.
    is_port = Interface.of(now.columns.flows[lead]) is not None
    is_alike = (
        (not is_port) & (sizes > (1 - limits.named_share) * sizes[lead]) & (sizes > seen.noise)
    )
    is_touched = connected(
        now, np.array([lead]), is_alike | (sizes > limits.significant * seen.noise)
    )
    sign = 1 if seen.gap[lead] > 0 else -1
    gaps = sign * seen.gap * is_touched
    lead, against = int(gaps.argmax()), int(gaps.argmin())
    order = np.argsort(-np.abs(gaps), kind="stable")
    is_named = (np.abs(gaps[order]) > limits.named_share * gaps[lead]) & (order != lead)
    named = np.append(lead, order[is_named])
    part = Part(now.columns.place(lead), sign, np.array([lead]))
    change = Change(
        location=Location.on(now.columns.named(named[gaps[named] >= 0])),
        parts=(part,),
        seen=seen,
        began=now,
        touched=link_loads(now, named[gaps[named] >= 0], seen.reference),
    )
    is_fit = limits.move_fit * gaps[lead] < -gaps[against] < gaps[lead] / limits.move_fit
    if is_port or not is_fit or -gaps[against] < limits.significant * seen.noise[against]:
        return change
    return replace(
        change,
        location=Location.on(now.columns.named(named)),
        parts=(part, Part(now.columns.place(against), -sign, np.array([against]))),
        touched=link_loads(now, np.flatnonzero(is_touched), seen.reference),
        otherwise=change,
    )


def _of_network(seen: Comparison, otherwise: Change) -> Change:
    """Its size is that of all loads together, which is measured where the flows' total is not."""
    part = Part(NETWORK, 1 if seen.gap.sum() > 0 else -1, np.arange(len(seen.gap)))
    return Change(location=NETWORK, parts=(part,), seen=seen, began=seen.now, otherwise=otherwise)
