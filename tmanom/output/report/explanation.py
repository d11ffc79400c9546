"""The page of `tmanom explain`, which the monitor also keeps for each event."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.events.event import MAX_CULPRITS, Event
from tmanom.output import explanation as words
from tmanom.output.report.chart import Chart, Line, Timeline
from tmanom.output.report.page import write_page
from tmanom.output.report.topology import Topology
from tmanom.output.tables import contributor_tables
from tmanom.study.explanation.job import Explanation
from tmanom.traffic.quantities import format_rate

_MAX_EVENTS = 50


def write_explanation_page(
    path: Path,
    found: Explanation,
    zone: ZoneInfo,
    *,
    template: str = "explanation.html",
    link: Callable[[Event], str | None] = lambda event: event.url,
    **values: object,
) -> None:
    event, topology = found.event, Topology.of(found.links, found.routing)
    peak = f"{event.peak_time.tz_convert(zone):%Y-%m-%d %H:%M}"
    span = Timeline(pd.DatetimeIndex(found.scores.index), found.step, zone, [event])
    write_page(
        path,
        template,
        found=found,
        event=event,
        zone=zone.key,
        clock=lambda time: f"{time.tz_convert(zone):%Y-%m-%d %H:%M}",
        link=link,
        span=words.describe_time(event, zone),
        trigger=found.is_event and words.describe_trigger(found, zone),
        places=[
            (chart.title, _charts(span, chart), words.comparison(found, chart))
            for chart in words.charts(found)
        ],
        contributors=contributor_tables(event),
        tables=words.tables(found, MAX_CULPRITS, peak),
        drawing=topology and topology.drawn(found.restated or event),
        scores=span.scores(found.scores.to_numpy()) if found.scores.count() else None,
        most_events=_MAX_EVENTS,
        **values,
    )


def _charts(span: Timeline, chart: words.Chart) -> list[Chart]:
    """Against what was expected, then against the earlier days, then in other measures."""
    table, label = chart.table, partial(format_rate, measure=chart.measure)
    observed, expected = (Line(key, key, table[key].to_numpy()) for key in ("observed", "expected"))
    charts = [span.rates([observed, expected], label, table[["lower", "upper"]].to_numpy().T)]
    earlier = [
        Line(f"the {name}", style, table[key].to_numpy())
        for (key, name), style in zip(words.EARLIER.items(), ("second", "third"), strict=True)
        if table[key].count()
    ]
    if earlier:
        charts.append(span.rates([observed, *earlier], label))
    for name, series in chart.beside.items():
        line = Line(name, "observed", series.to_numpy())
        charts.append(span.rates([line], partial(words.format_beside, name)))
    return charts
