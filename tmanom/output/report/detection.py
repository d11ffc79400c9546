"""The page of `--report`: a review, and under it a card for each event."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats
from tmanom.events.detection import Detection
from tmanom.events.event import Event, expected_by_flow
from tmanom.events.history import local_days
from tmanom.monitor.status import Standing
from tmanom.output.events import describe_fit, describe_flags
from tmanom.output.report.chart import Chart, Line, Timeline
from tmanom.output.report.heat_map import MAX_NODES, SHADES, HeatMap, heat_map
from tmanom.output.report.review import timeline, write_review_page
from tmanom.output.report.topology import Drawing, Topology
from tmanom.output.sheets import describe_columns
from tmanom.output.tables import Table, contributor_tables, inferred_flows, link_table
from tmanom.study.explanation.job import in_own_measure, measured_links
from tmanom.study.explanation.links import link_places
from tmanom.study.explanation.series import Surroundings, places_of
from tmanom.study.review import Review
from tmanom.traffic.matrix import TrafficMatrix, columns_of
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.quantities import format_duration, format_rate
from tmanom.traffic.routing import Routing

MAX_CHARTED = 300
_CARD_FLOWS, _CARD_LINKS, _CARD_STEPS = 4, 8, 180


class Card(NamedTuple):
    event: Event
    curves: Chart | None
    map: HeatMap | None  # of measured flows only
    tables: list[Table]
    drawing: Drawing | None


def write_report(
    path: Path,
    review: Review,
    traffic: TrafficMatrix | None,
    zone: ZoneInfo,
    *,
    found: Detection | None = None,
    health: Standing | None = None,
    muted: int = 0,
    routing: Routing | None = None,
) -> None:
    """Heat maps need a `found` from `detect_events(traffic, ..., keep_expected=True)`."""
    cards, method = {}, []
    if traffic is not None:
        cards = {card.event.id: card for card in _cards(review, traffic, zone, found, routing)}
        method.append(f"{describe_columns(traffic)}, in bins of {format_duration(traffic.step)}.")
    if found is not None:
        method.append(f"Scored by {describe_fit(found)}: {describe_flags(found)}.")
    scores = review.bins["score"]
    write_review_page(
        path,
        "detection.html",
        review,
        zone,
        link=lambda event: f"#event-{event.id}" if event.id in cards else event.url,
        health=health,
        muted=muted,
        cards=list(cards.values()),
        scores=timeline(review, zone).scores(scores.to_numpy()) if scores.count() else None,
        method=" ".join(method),
        traffic=traffic,
        shades=SHADES,
        most_nodes=MAX_NODES,
    )


def _cards(
    review: Review,
    traffic: TrafficMatrix,
    zone: ZoneInfo,
    found: Detection | None,
    routing: Routing | None,
) -> Iterator[Card]:
    groups = NodeGroups(traffic.flows, traffic.nodes)
    topology = Topology.of(measured_links(traffic), routing)
    repeats = [event for fold in review.folded for event in fold[1:]]
    events = [*(fold[0] for fold in review.folded), *repeats]
    for event in [event for event in events if event.end > traffic.start][:MAX_CHARTED]:
        own, changes = in_own_measure(event, traffic, zone) or event, None
        forecast = found.expected_in(event.measure) if found else None
        if event.basis == "flows" and forecast is not None:
            peak = traffic.in_measure(event.measure).values[traffic.row_at(event.peak_time)]
            named = columns_of(traffic.flows, [culprit.flow for culprit in event.flows]) >= 0
            changes = heat_map(peak, _normal(event, traffic, forecast, zone), named, groups)
        tables = link_table(own, routing, _CARD_LINKS), inferred_flows(event, _CARD_FLOWS)
        yield Card(
            own,
            curves(event, traffic, zone),
            changes,
            [*contributor_tables(event), *filter(None, tables)],
            topology.drawn(own) if topology else None,
        )


def curves(event: Event, traffic: TrafficMatrix, zone: ZoneInfo) -> Chart | None:
    is_of_flows = event.basis == "flows"
    if not is_of_flows and traffic.loads is not None:
        traffic = traffic.loads
    around, lines = Surroundings.of(event, traffic, zone), list[Line]()
    word = event.measure if event.measure != "bits" else "traffic" if is_of_flows else "load"
    for place in places_of(event, traffic.flows) if is_of_flows else link_places(event):
        if (rates := around.rates(place, event.measure)) is not None:
            observed, expected = np.array(rates)[:, around.shown]
            style, name = ("second", "") if lines else ("observed", "expected")
            lines += Line(f"{word} {place.name}", style, observed), Line(name, "expected", expected)
    if not lines:
        return None
    span = Timeline(around.traffic.times[around.shown], traffic.step, zone, [event], _CARD_STEPS)
    return span.rates(lines, partial(format_rate, measure=event.measure))


def _normal(event: Event, traffic: TrafficMatrix, expected: Floats, zone: ZoneInfo) -> Floats:
    """Each flow's expected rate at the peak: the event's baseline, or else the forecast."""
    peak = traffic.row_at(event.peak_time)
    clock = local_days(traffic.times[peak : peak + 1] + traffic.step / 2, zone)
    sides = [side for side in event.sides if side.measure == event.measure]
    (baseline,) = expected_by_flow(sides, traffic.flows, clock, event.measure)
    normal: Floats = np.where(np.isnan(baseline), expected[peak], baseline)
    return normal
