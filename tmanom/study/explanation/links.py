"""An event's links: how each one changed, and the loads of those that tell most of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, pick
from tmanom.detector import tuning
from tmanom.events.bins import RECENT
from tmanom.events.event import Event, LinkLoad
from tmanom.study.explanation.series import PlaceSeries, rows_around, sums
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.routing import Routing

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
    failed = event.location.links if event.kind == "link-failure" and event.location else ()

    def state(load: LinkLoad) -> State:
        if load.link in failed:
            return "down"
        if np.isnan(change := change_of(load)):
            return "no data"
        if event.confirmed is False:  # what differs is noise, or something else's doing
            return "steady"
        return "rose" if change > 0 or is_link_flood(event) else "fell"

    states: dict[Flow, State] = dict.fromkeys(failed, "down")
    return states | {each.link: state(each) for each in event.links}


def routed_changes(event: Event, routing: Routing) -> dict[Flow, float]:
    """What the changes of the event's listed flows come to on each link, the largest first."""
    changes = [(each.observed_bps or 0) - (each.expected_bps or 0) for each in event.flows]
    loads = routing.with_flows([each.flow for each in event.flows]).shares @ np.array(changes)
    least = tuning.MINOR**2 * np.abs(loads).max(initial=0)
    order = np.argsort(-np.abs(loads), kind="stable").tolist()
    return {Flow(*routing.links[k]): float(loads[k]) for k in order if abs(loads[k]) > least}


def describe_links(*links: Flow) -> str:
    """What follows the word `load`."""
    return f"on {in_words(links[0])}" if len(links) == 1 else f"on {len(links)} links together"


def link_series(
    event: Event, traffic: TrafficMatrix, expected: Floats, zone: ZoneInfo
) -> Iterator[tuple[tuple[Flow, ...], PlaceSeries]]:
    """For each chosen link, or set of links. `expected` is the detector's, of `traffic`."""
    if (loads := traffic if traffic.network == "links" else traffic.loads) is None:
        return
    rows = rows_around(event, loads)
    loads = loads.rows(rows.start, rows.stop)
    for chosen in _chosen(event):
        links = tuple(each.link for each in chosen)
        columns = columns_of(links, loads.flows)
        observed = pick(loads.values, columns, np.nan)
        if traffic.network != "links":  # the detector does not forecast loads beside flows
            recent = pd.DataFrame(observed).rolling(loads.bins_in(RECENT), 1).median()
            forecast = recent.shift().ffill().to_numpy()
        else:
            forecast = pick(expected[rows], columns, np.nan)
        seen, normal = np.array([each[2:4] for each in chosen], float).sum(axis=0).tolist()
        if is_link_flood(event):  # drawn in another measure than it states
            seen = normal = np.nan
        known = [None if np.isnan(each) else each for each in (seen, normal, seen - normal)]
        own = replace(event, observed_bps=known[0], expected_bps=known[1])
        name = describe_links(*links)
        yield links, PlaceSeries(name, own, loads, zone, known[2], *sums(observed, forecast))


def _chosen(event: Event) -> list[tuple[LinkLoad, ...]]:
    """The first link, and the one that changed most the other way, or else the second."""
    if not event.links:
        return []
    if event.kind == "network-wide":
        return [event.links]
    named = event.location.links if event.location else ()
    first, *rest = sorted(event.links, key=lambda each: each.link not in named)
    against = [each for each in rest if change_of(each) * change_of(first) < 0]
    if against and event.confirmed is not False and not is_link_flood(event):
        rest = [max(against, key=lambda each: abs(change_of(each)))]
    return [(each,) for each in (first, *rest[:1])]
