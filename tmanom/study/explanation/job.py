"""All that `explain` says of one event, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import pick
from tmanom.events.event import Culprit, Event, expected_by_flow
from tmanom.events.history import local_days
from tmanom.events.location import Location
from tmanom.study.explanation.links import link_places
from tmanom.study.explanation.series import Place, Surroundings, places_of, span_around
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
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
    restated: Event | None = None  # a flood for drawing: its `_bps` fields are in its measure
    bits: dict[str, pd.DataFrame] = field(default_factory=dict)  # `places` in bit/s
    packet_bytes: dict[str, pd.Series] = field(default_factory=dict)  # beside a flood
    loads: dict[str, Loads] = field(default_factory=dict)  # on the links that tell most of it
    links: tuple[Flow, ...] = ()  # all that are measured
    routing: Routing | None = None

    @property
    def is_event(self) -> bool:
        """If not, `event` only holds the place and the time that were asked for."""
        return bool(self.event.id)

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return {
            "event": self.event.record() if self.is_event else None,
            "places": [{"name": name, "bins": _rows(self._bins(name))} for name in self.places],
            "loads": [loads.record(name, self.scores) for name, loads in self.loads.items()],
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
    scores: pd.Series | None,
    zone: ZoneInfo,
    *,
    routing: Routing | None = None,
) -> Explanation:
    """`scores` are those of `traffic`. Either is None if it is gone."""
    others = [other for other in events if other.id != event.id]
    here = [other for other in others if _share_a_place(event, other)]
    earlier = [other for other in here if other.start < event.start and other.end <= event.start]
    meanwhile = [other for other in others if other.start < event.end and other.end > event.start]
    if traffic is None:
        step = event.end - event.start
        return Explanation(event, step, {}, pd.Series(), earlier, meanwhile, routing=routing)
    disturbing = [*here, *(other for other in others if other.kind == "network-wide")]
    measure = event.measure if event.measure in traffic.measures else "bits"
    shown = traffic.between(*span_around(event, traffic.step))
    around = Surroundings.of(event, traffic, zone)
    places, bits, sizes = {}, {}, {}
    for place in places_of(event, traffic.flows) if event.basis == "flows" else ():
        table, in_bits = (around.table(place, name, disturbing) for name in (measure, "bits"))
        if table is not None and in_bits is not None:
            places[place.name], bits[place.name] = table, in_bits
            if measure != "bits" and "packets" in traffic.measures:
                sizes[place.name] = _packet_bytes(shown, place)
    return Explanation(
        event=event,
        step=traffic.step,
        places=places,
        scores=pd.Series(scores, shown.times, float),
        earlier=earlier,
        meanwhile=meanwhile,
        measure=measure,
        restated=in_own_measure(event, traffic, zone),
        bits=bits,
        packet_bytes=sizes,
        loads=_loads(event, traffic, zone, others, disturbing),
        links=measured_links(traffic),
        routing=routing,
    )


def _loads(
    event: Event,
    traffic: TrafficMatrix,
    zone: ZoneInfo,
    others: Sequence[Event],
    disturbing: Sequence[Event],
) -> dict[str, Loads]:
    if (loads := traffic if traffic.network == "links" else traffic.loads) is None:
        return {}
    measure = event.measure if event.measure in loads.measures else "bits"
    around, found = Surroundings.of(event, loads, zone), {}
    for place in link_places(event):
        crossing = [other for other in others if _links(other).intersection(place.flows)]
        if (table := around.table(place, measure, [*disturbing, *crossing])) is not None:
            found[place.name] = Loads(tuple(place.flows), table, measure)
    return found


def in_own_measure(event: Event, traffic: TrafficMatrix, zone: ZoneInfo) -> Event | None:
    """An event states its flows in bit/s, which say little of a flood."""
    row = traffic.row_at(event.peak_time)
    is_at_hand = event.measure in traffic.measures and 0 <= row < len(traffic)
    if event.rates is None or event.basis != "flows" or not is_at_hand:
        return None
    flows, peak = [culprit.flow for culprit in event.flows], traffic.rows(row, row + 1)
    cells = peak.in_measure(event.measure).values
    observed = pick(cells, columns_of(flows, traffic.flows), np.nan)
    sides = [side for side in event.sides if side.measure == event.measure]
    clock = local_days(peak.times + peak.step / 2, zone)
    pairs = np.vstack([observed, expected_by_flow(sides, flows, clock, event.measure)]).T.tolist()
    culprits = (
        Culprit(flow.origin, flow.destination, *(None if np.isnan(rate) else rate for rate in pair))
        for flow, pair in zip(flows, pairs, strict=True)
    )
    return replace(
        event,
        size_bps=event.rates.size,
        observed_bps=event.rates.observed,
        expected_bps=event.rates.expected,
        flows=tuple(culprits),
    )


def measured_links(traffic: TrafficMatrix) -> tuple[Flow, ...]:
    loads = traffic if traffic.network == "links" else traffic.loads
    return () if loads is None else loads.flows


def _packet_bytes(traffic: TrafficMatrix, place: Place) -> pd.Series:
    """The mean size of a packet in each bin, over the place's flows that have both measures."""
    own = traffic.with_flows(place.flows)
    cells = np.array([own.values, own.measures["packets"]], float)
    bits, packets = np.sum(cells, axis=2, where=~np.isnan(cells).any(axis=0))
    return pd.Series(bits / 8 / np.where(packets > 0, packets, np.nan), own.times)


def _share_a_place(one: Event, other: Event) -> bool:
    """Whether a part of either lies within a part of the other. The network is a place apart."""
    if any(event.location.scope == "link" for event in (one, other)):
        return bool(_links(one) & _links(other))
    pairs = product(one.location.parts, other.location.parts)
    return any(_within(a, b) or _within(b, a) for a, b in pairs)


def _links(event: Event) -> set[Flow]:
    """Those that it names, or else those that it changed. The network is a place apart."""
    named = event.location.links
    return {*named} or {load.link for load in event.links if event.kind != "network-wide"}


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
