"""What an excess on the links is: a failed link, other new routes, or unrecorded traffic."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np

from tmanom.arrays import Bools, Floats, pick
from tmanom.detector import tuning
from tmanom.detector.routes import Routes
from tmanom.events.beside.comparison import Comparison
from tmanom.events.event import MAX_CULPRITS, UNRECORDED_TRAFFIC, Culprit, Event
from tmanom.events.links.attribution import rivals_of
from tmanom.events.links.hypotheses import Hypotheses
from tmanom.events.links.topology import by_place
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow, columns_of


def described(bins: Comparison, row: int, excess: Floats) -> Event:
    """The event of `excess`, by link, with `row` for its peak. It has no id yet."""
    measured, noise = bins.measured[row], bins.noise[row]
    plain = np.where(np.abs(excess) > tuning.SIGNIFICANT * noise, excess, 0) * ~np.isnan(measured)
    links, lead = bins.listed(row, measured - excess, plain), int(plain.argmax())
    place, start = Location.on([each.link for each in links]), bins.traffic.time_of(row)
    event = Event(
        "", start, start + bins.traffic.step, UNRECORDED_TRAFFIC, "", start, 0.0,
        float(plain[lead]), links[0].observed_bps, links[0].expected_bps, (), location=place,
        direction="up", links=links, basis="links",
    )  # fmt: skip
    has_left = (plain < -tuning.GATE * noise) & (plain < -tuning.MINOR * plain[lead])
    if (dark := has_left & (measured < tuning.DARK * (measured - excess))).any():
        event = _failure(event, bins, row, excess, dark)
    elif has_left.any():
        event = replace(event, kind="shift", direction="moved")
    else:
        event = _with_flows(event, bins, row, excess)
    return replace(event, where=str(event.location))


def _failure(event: Event, bins: Comparison, row: int, excess: Floats, dark: Bools) -> Event:
    """The records say that its traffic still arrives, so that has taken a detour."""
    links = [Flow(*link) for link in bins.routing.links]
    failed = [links[each] for each in np.argsort(excess, kind="stable") if dark[each]]
    place = by_place(failed, list(compress(links, ~dark)))[0]
    own = np.array([link in place.links for link in links])
    observed, size = float(bins.measured[row, own].sum()), -float(excess[own].sum())
    return replace(
        event, kind="link-failure", location=place, direction="moved", size_bps=size,
        observed_bps=observed, expected_bps=observed + size, severity="critical",
    )  # fmt: skip


def _with_flows(event: Event, bins: Comparison, row: int, excess: Floats) -> Event:
    """`event` at the flows whose routes match the excess, if they leave little but noise."""
    routing, noise = bins.routing, bins.noise[row]
    known = ~np.isnan(bins.measured[row]) & (bins.usual.bias > 0)
    usual = pick(bins.usual.usual, columns_of(routing.flows, bins.usual.flows), 0)
    shares = routing.shares * np.nan_to_num(bins.usual.bias)[:, None]
    hypotheses = Hypotheses(Routes(routing, usual, np.diag(noise**2)), shares, known)
    if not (ranked := [each for each in hypotheses.ranked(excess) if each.changes.min() >= 0]):
        return event
    best = ranked[0]
    if (np.abs(excess - hypotheses.loads(best)) > tuning.GATE * noise)[known].any():
        return event
    recorded = np.nan_to_num(bins.traffic.values[row]).astype(float)
    order = np.argsort(-best.changes, kind="stable")[:MAX_CULPRITS]
    flows = tuple(
        Culprit(*routing.flows[int(flow)], float(recorded[flow] + change), float(recorded[flow]))
        for flow, change in zip(best.flows[order].tolist(), best.changes[order], strict=True)
    )
    expected = float(recorded[[best.location.holds(flow) for flow in routing.flows]].sum())
    size = float(best.changes.sum())
    return replace(
        event, location=best.location, size_bps=size, observed_bps=expected + size,
        expected_bps=expected, flows=flows, basis="routes",
        alternatives=tuple(each.location for each in rivals_of(ranked, hypotheses)),
    )  # fmt: skip
