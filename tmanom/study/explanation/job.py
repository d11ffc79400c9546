"""All that `explain` says of one event, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.events.detection import Detection
from tmanom.events.event import Event
from tmanom.events.location import Location
from tmanom.study.explanation.links import link_series
from tmanom.study.explanation.measure import in_measure
from tmanom.study.explanation.series import place_series, span_around
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.routing import Routing


class Loads(NamedTuple):
    """Of one link, or of several together."""

    links: tuple[Flow, ...]
    table: pd.DataFrame  # as a place's
    measure: Measure

    def record(self, name: str, scores: pd.Series) -> dict[str, Any]:
        bins = self.table.add_suffix("_bps" * (self.measure == "bits")).assign(score=scores)
        return {"name": name, "links": [list(link) for link in self.links], "bins": _rows(bins)}


@dataclass(frozen=True, eq=False)
class Explanation:
    event: Event
    step: pd.Timedelta
    places: dict[str, pd.DataFrame]  # rates by bin, for its place or for each side of a move
    scores: pd.Series  # of the same bins; NaN where there is none
    earlier: list[Event]  # that began before it at its place
    meanwhile: list[Event]  # the others that overlap it in time
    measure: Measure = "bits"  # of `places`: the event's, unless that is no longer at hand
    restated: Event | None = None  # see `InMeasure`
    bits: dict[str, pd.DataFrame] = field(default_factory=dict)  # `places` in bit/s
    packet_bytes: dict[str, pd.Series] = field(default_factory=dict)  # beside a flood
    loads: dict[str, Loads] = field(default_factory=dict)  # on the links that tell most of it
    links: tuple[Flow, ...] = ()  # all that are measured
    routing: Routing | None = None

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "event": self.event.record(),
            "places": [{"name": name, "bins": _rows(self._bins(name))} for name in self.places],
            "loads": [each.record(name, self.scores) for name, each in self.loads.items()],
            "earlier": [event.record() for event in self.earlier],
            "meanwhile": [event.record() for event in self.meanwhile],
        }

    def _bins(self, name: str) -> pd.DataFrame:
        bits = self.bits[name].add_suffix("_bps").assign(score=self.scores)
        if self.measure == "bits":
            return bits
        return bits.join(self.places[name]).assign(packet_bytes=self.packet_bytes.get(name, np.nan))


def explain_event(
    event: Event,
    events: Sequence[Event],
    traffic: TrafficMatrix | None,
    found: Detection | None,
    zone: ZoneInfo,
    routing: Routing | None = None,
) -> Explanation:
    """`found` holds the scores and expected rates of `traffic`. Either is None if it is gone."""
    others = [each for each in events if each.id != event.id]
    here = [each for each in others if _share_a_place(event, each)]
    earlier = [each for each in here if each.start < event.start and each.end <= event.start]
    meanwhile = [each for each in others if each.start < event.end and each.end > event.start]
    if traffic is None:
        step = event.end - event.start
        return Explanation(event, step, {}, pd.Series(), earlier, meanwhile, routing=routing)
    if found is not None and found.expected is None:
        raise ValueError("explaining needs the expected traffic: detect with keep_expected=True")
    disturbing = [*here, *(each for each in others if each.kind == "network-wide")]
    measure = event.measure if event.measure in traffic.measures else "bits"
    views = {name: in_measure(name, event, traffic, found) for name in {measure, "bits"}}
    series = {
        name: place_series(*view, zone) if event.basis == "flows" else []
        for name, view in views.items()
    }
    tables = {
        name: {each.name: each.table(disturbing) for each in own if len(each.traffic)}
        for name, own in series.items()
    }
    places = {name: table for name, table in tables[measure].items() if table["observed"].count()}
    loads, of_loads = {}, measure if traffic.network == "links" else "bits"
    for links, each in link_series(*views[of_loads], zone):
        crossing = [other for other in others if _links(other).intersection(links)]
        if len(each.traffic) and (table := each.table(disturbing + crossing))["observed"].count():
            loads[each.name] = Loads(links, table, of_loads)
    shown = traffic.between(*span_around(event, traffic.step))
    times = shown.times
    scores = pd.Series(np.nan, times) if found is None else found.scores["score"].reindex(times)
    sizes = {}
    if measure != "bits" and event.location and "packets" in traffic.measures:
        sizes = dict.fromkeys(places, _packet_bytes(shown, event.location))
    return Explanation(
        event, traffic.step, places, scores, earlier, meanwhile,
        measure, views[measure].event, tables["bits"], sizes,
        loads, measured_links(traffic), routing,
    )  # fmt: skip


def measured_links(traffic: TrafficMatrix) -> tuple[Flow, ...]:
    loads = traffic if traffic.network == "links" else traffic.loads
    return () if loads is None else loads.flows


def _packet_bytes(traffic: TrafficMatrix, place: Location) -> pd.Series:
    """The mean size of a packet in each bin, over the place's flows that have both measures."""
    own = traffic.with_flows(list(filter(place.holds, traffic.flows)))
    cells = np.array([own.values, own.measures["packets"]], float)
    bits, packets = np.sum(cells, axis=2, where=~np.isnan(cells).any(axis=0))
    return pd.Series(bits / 8 / np.where(packets > 0, packets, np.nan), own.times)


def _share_a_place(one: Event, other: Event) -> bool:
    """Whether a part of either lies within a part of the other. The network is a place apart."""
    if any(each.location and each.location.scope == "link" for each in (one, other)):
        return bool(_links(one) & _links(other))
    return any(_within(a, b) or _within(b, a) for a in _parts(one) for b in _parts(other))


def _links(event: Event) -> set[Flow]:
    """Those that it names, or else those that it changed. The network is a place apart."""
    named = event.location.links if event.location else ()
    return {*named} or {each.link for each in event.links if event.kind != "network-wide"}


def _parts(event: Event) -> tuple[Location, ...]:
    if event.location is not None:
        return event.location.parts
    if event.kind == "network-wide" or not event.flows:
        return (Location.between(),)
    return (Location.between(*event.flows[0].flow),)


def _within(inner: Location, outer: Location) -> bool:
    if outer.scope == "router":
        return outer.origin in inner.nodes
    ends = (inner.origin, outer.origin), (inner.destination, outer.destination)
    return inner == outer or (outer.scope != "network" and all(b in (None, a) for a, b in ends))


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {"timestamp": time.isoformat()}
        | {
            str(name): float(cell) if np.isfinite(cell) else None
            for name, cell in zip(table, cells, strict=True)
        }
        for time, cells in zip(table.index, table.to_numpy(), strict=True)
    ]
