"""Links whose polls stop. That is broken data, and says nothing of their traffic."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tmanom.arrays import Bools
from tmanom.detector.model import Scored
from tmanom.events.event import Event, event_id
from tmanom.events.faults import FaultWatch, Silence, least_silence
from tmanom.events.links.description import link_loads, named_links
from tmanom.events.links.topology import by_place
from tmanom.events.location import Location
from tmanom.traffic.matrix import columns_of
from tmanom.traffic.routing import OUTSIDE


def silences(watch: FaultWatch, scored: Scored) -> list[Event]:
    """Take in the next bins, and return the silences that ended in them."""
    traffic, closed, missing = scored.traffic, [], np.isnan(scored.observed)
    if not watch.silences and not missing[traffic.present].any():
        return []
    for row in np.flatnonzero(traffic.present).tolist():
        untold = missing[row] & scored.model.usual_day.any(axis=0)
        for name, silence in list(watch.silences.items()):
            assert silence.event.location is not None
            links = silence.event.location.links
            columns = columns_of(links, traffic.flows)
            if np.isnan(traffic.values[row, columns[columns >= 0]]).all():
                columns = columns_of(links, scored.model.flows)
                untold[columns[columns >= 0]] = False
                continue
            del watch.silences[name]
            if silence.is_open:
                closed.append(replace(silence.event, outcome="recovered"))
        for event in _begin(scored, row, untold) if untold.any() else ():
            watch.silences[event.id] = Silence(event)
        for silence in watch.silences.values():
            silence.bins += 1
            silence.announced = silence.bins >= least_silence(traffic)
            silence.event = replace(silence.event, end=traffic.time_of(row + 1))
    return closed


def _begin(scored: Scored, row: int, untold: Bools) -> list[Event]:
    links, observed = scored.model.flows, scored.observed[row]
    expected = scored.expected(slice(row, row + 1))[0][0]
    lost = [links[each] for each in np.argsort(-expected, kind="stable") if untold[each]]
    heard = [link for link, load in zip(links, observed, strict=True) if not np.isnan(load)]
    # A router may be polled for what it sends, or for what it receives, and its peers for the rest.
    places: list[Location] = []
    for end in (0, 1):
        speaking = {link[end] for link in heard}
        for node in dict.fromkeys(link[end] for link in lost if link[end] not in speaking):
            if sum(link[end] == node for link in lost) > 1 and node != OUTSIDE:
                own = tuple(link for link in lost if node in link)
                places.append(Location("router", node, node, links=own))
                lost = [link for link in lost if node not in link]
    start, events = scored.traffic.time_of(row), []
    for place in places + by_place(lost, heard):
        loads = link_loads(scored.model, columns_of(place.links, links), observed, expected)
        kind, size = f"silent-{place.scope}", sum(each.expected_bps or 0 for each in loads)
        events.append(
            Event(
                event_id(start, f"{kind} {place}"), start, start + scored.traffic.step, kind,
                str(place), start, 0.0, size, None, size, named_links(scored.model, loads),
                location=place, links=loads, basis="links",
            )
        )  # fmt: skip
    return events
