"""An event's links: how each one changed, and the loads of those that tell most of it."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from tmanom.events.event import Event, LinkLoad
from tmanom.study.explanation.series import Place
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import Routing

_LEAST_ROUTED = 0.1  # share of the largest change on a link, under which another is not listed

State = Literal["down", "no data", "rose", "fell", "steady"]


def change_of(load: LinkLoad) -> float:
    """NaN if that is not known."""
    if load.observed_bps is None or load.expected_bps is None:
        return np.nan
    return load.observed_bps - load.expected_bps


def is_link_flood(event: Event) -> bool:
    """Its links rose in its measure, whatever their bits did."""
    return event.basis != "flows" and event.rates is not None


def link_states(event: Event) -> dict[Flow, State]:
    """Of each link that the event lists."""
    failed = event.location.links if event.kind == "link-failure" else ()

    def state(load: LinkLoad) -> State:
        if load.link in failed:
            return "down"
        if np.isnan(change := change_of(load)):
            return "no data"
        if event.confirmed is False:  # what differs is noise, or something else's doing
            return "steady"
        return "rose" if change > 0 or is_link_flood(event) else "fell"

    states: dict[Flow, State] = dict.fromkeys(failed, "down")
    return states | {load.link: state(load) for load in event.links}


def routed_changes(event: Event, routing: Routing) -> dict[Flow, float]:
    """What the changes of the event's listed flows come to on each link, the largest first."""
    changes = [(culprit.observed_bps or 0) - (culprit.expected_bps or 0) for culprit in event.flows]
    loads = routing.with_flows([culprit.flow for culprit in event.flows]).shares @ np.array(changes)
    least = _LEAST_ROUTED * np.abs(loads).max(initial=0)
    order = np.argsort(-np.abs(loads), kind="stable").tolist()
    return {Flow(*routing.links[k]): float(loads[k]) for k in order if abs(loads[k]) > least}


def describe_links(*links: Flow) -> str:
    """What follows the word `load`."""
    return f"on {in_words(links[0])}" if len(links) == 1 else f"on {len(links)} links together"


def link_places(event: Event) -> Iterator[Place]:
    """Each link, or set of links, whose loads are drawn."""
    for chosen in _chosen(event):
        links = [load.link for load in chosen]
        sides = [
            side
            for side in event.sides
            if event.basis != "flows"
            and side.measure == event.measure
            and not {*links}.isdisjoint(side.flows)
        ]
        change = sum(map(change_of, chosen))
        yield Place(describe_links(*links), links, sides, None if np.isnan(change) else change)


def _chosen(event: Event) -> list[tuple[LinkLoad, ...]]:
    """The first link, and the one that changed most the other way, or else the second."""
    if not event.links:
        return []
    if event.kind == "network-wide":
        return [event.links]
    named = event.location.links
    first, *rest = sorted(event.links, key=lambda load: load.link not in named)
    against = [load for load in rest if change_of(load) * change_of(first) < 0]
    if against and event.confirmed is not False and not is_link_flood(event):
        rest = [max(against, key=lambda load: abs(change_of(load)))]
    return [(load,) for load in (first, *rest[:1])]
