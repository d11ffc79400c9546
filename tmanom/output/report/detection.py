"""The page of `tmanom detect`."""

# matplotlib.dates has no annotations.
# mypy: allow-untyped-calls

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.dates import AutoDateLocator, num2date

from tmanom.arrays import Floats
from tmanom.events.detection import Detection
from tmanom.events.event import Event, expected_by_flow
from tmanom.events.history import local_days
from tmanom.output.contributors import contributor_tables
from tmanom.output.events import describe_fit
from tmanom.output.link_tables import Table, inferred_flows, link_table
from tmanom.output.plots import tick_label
from tmanom.output.report.curves import Curves, curves
from tmanom.output.report.figures import BLUE, INK, RED, drawing, inline_svg
from tmanom.output.report.heat_map import MAX_NODES, SHADES, HeatMap, heat_map
from tmanom.output.report.page import write_page
from tmanom.output.report.topology import Drawing, Topology
from tmanom.output.sheets import describe_columns
from tmanom.study.explanation.job import in_own_measure, measured_links
from tmanom.traffic.matrix import TrafficMatrix, columns_of
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.routing import Routing

MAX_CHARTED = 300
_MAX_NUMBERED = 12
_MAX_POINTS = 2000
_CARD_FLOWS, _CARD_LINKS = 4, 8


class Card(NamedTuple):
    event: Event
    curves: Curves | None
    map: HeatMap | None  # of measured flows only
    tables: list[Table]
    drawing: Drawing | None


def write_detection_page(
    path: Path,
    found: Detection,
    traffic: TrafficMatrix,
    zone: ZoneInfo,
    *,
    muted: int = 0,
    routing: Routing | None = None,
) -> None:
    """`found` must come from `detect_events(traffic, ..., keep_expected=True)`."""
    groups = NodeGroups(traffic.flows, traffic.nodes)
    if found.expected is None:
        raise ValueError("a page needs the expected traffic: detect with keep_expected=True")
    # A fault that Q does not measure has no score, and matters no less for that.
    ranked = sorted(enumerate(found.events, 1), key=lambda each: -(each[1].peak_score or np.inf))
    charts, topology = {}, Topology.of(measured_links(traffic), routing)
    for number, event in ranked[:MAX_CHARTED]:
        own, changes = in_own_measure(event, traffic, zone) or event, None
        if event.basis == "flows" and (forecast := found.expected_in(event.measure)) is not None:
            peak = traffic.in_measure(event.measure).values[traffic.row_at(event.peak_time)]
            named = columns_of(traffic.flows, [each.flow for each in event.flows]) >= 0
            changes = heat_map(peak, _normal(event, traffic, forecast, zone), named, groups)
        tables = link_table(own, routing, _CARD_LINKS), inferred_flows(event, _CARD_FLOWS)
        charts[number] = Card(
            own,
            curves(event, traffic, zone),
            changes,
            [*contributor_tables(event), *filter(None, tables)],
            topology.drawn(own) if topology else None,
        )
    strongest = [each for each in ranked if each[1].peak_score][:_MAX_NUMBERED]
    write_page(
        path,
        "detection.html",
        found=found,
        traffic=traffic,
        extent=describe_columns(traffic),
        fit=describe_fit(found),
        zone=zone.key,
        clock=lambda time: f"{time.tz_convert(zone):%Y-%m-%d %H:%M}",
        overview=None if found.scores.empty else _overview(found.scores, traffic, strongest, zone),
        strongest=strongest,
        charts=charts,
        muted=muted,
        shades=SHADES,
        most_nodes=MAX_NODES,
    )


def _normal(event: Event, traffic: TrafficMatrix, expected: Floats, zone: ZoneInfo) -> Floats:
    """Each flow's expected rate at the peak: the event's baseline, or else the forecast."""
    peak = traffic.row_at(event.peak_time)
    clock = local_days(traffic.times[peak : peak + 1] + traffic.step / 2, zone)
    sides = [side for side in event.sides if side.measure == event.measure]
    (baseline,) = expected_by_flow(sides, traffic.flows, clock, event.measure)
    normal: Floats = np.where(np.isnan(baseline), expected[peak], baseline)
    return normal


def _overview(
    scores: pd.DataFrame,
    traffic: TrafficMatrix,
    numbered: Sequence[tuple[int, Event]],
    zone: ZoneInfo,
) -> Markup:
    """Q and its limit. Where bins share a point, the one with the top score is drawn."""
    bins = scores.reindex(pd.date_range(scores.index[0], scores.index[-1], freq=traffic.step))
    blocks = np.arange(len(bins)) // -(-len(bins) // _MAX_POINTS)
    shown = bins.loc[bins["score"].fillna(-1).groupby(blocks).idxmax()]
    flagged = shown[shown["flag"].eq(True)]
    limit = float(scores["q_limit"].min())
    floor = float(np.clip(scores["q"].quantile(0.02), limit / 1000, limit / 3))
    with drawing(2.7) as figure:
        axes = figure.subplots()
        axes.plot(shown["q"].clip(lower=floor), color=BLUE, linewidth=0.6, label="Q")
        axes.plot(shown["q_limit"], "--", color=INK, linewidth=1, label="limit")
        axes.plot(flagged["q"], "o", color=RED, markersize=2.5, label="flagged")
        taken: list[pd.Timestamp] = []
        for number, event in numbered:
            time, room = event.peak_time, len(bins) * traffic.step / 40
            if all(abs(time - other) > room for other in taken):
                taken.append(time)
                axes.annotate(
                    str(number), (time, scores["q"][time]), (0, 5),
                    textcoords="offset points", ha="center", weight="bold",
                )  # fmt: skip
        axes.set_yscale("log")
        axes.margins(x=0.005, y=0.1)
        axes.set_ylim(bottom=floor)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.xaxis.set_major_locator(AutoDateLocator(zone, maxticks=14))
        axes.xaxis.set_major_formatter(lambda day, _: tick_label(num2date(day, zone)))
        figure.legend(loc="outside upper right", ncols=3)
        return inline_svg(figure, "Q against its limit over time")
