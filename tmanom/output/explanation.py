"""One event in depth: its words and tables, which the page shares, and its terminal form."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from rich.console import Console
from rich.text import Text

from tmanom.events.event import Event
from tmanom.events.location import Location, listed
from tmanom.output.events import SEVERITY_STYLES, events_table, format_score, remarks, standing
from tmanom.output.plots import ASCII, UNICODE, Plot
from tmanom.output.screen import print_cells, print_plot, print_title, say
from tmanom.output.tables import (
    Cells,
    Table,
    contributor_tables,
    inferred_flows,
    known_rate,
    link_table,
    signed_rate,
)
from tmanom.output.terminal import console, printable
from tmanom.study.band import COVERAGE
from tmanom.study.explanation.job import Explanation
from tmanom.study.explanation.series import describe_place
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import DAY, format_duration

EARLIER = {"day_before": "day before", "week_before": "week before"}
_SPANS = {"short": "its level of the last hours", "long": "its level of the last day"}
_TERMINAL_FLOWS, _TERMINAL_EVENTS = 8, 5


class Chart(NamedTuple):
    title: str
    table: pd.DataFrame
    measure: Measure
    beside: dict[str, pd.Series]


def charts(found: Explanation) -> list[Chart]:
    """Of its places, then of its links."""

    def title(name: str, measure: Measure, word: str) -> str:
        return f"{word if measure == 'bits' else measure.capitalize()} {name}"

    return [
        Chart(title(name, found.measure, "Traffic"), table, found.measure, _beside(found, name))
        for name, table in found.places.items()
    ] + [
        Chart(title(name, load.measure, "Load"), load.table, load.measure, {})
        for name, load in found.loads.items()
    ]


def describe_time(event: Event, zone: ZoneInfo) -> str:
    start, end = (time.tz_convert(zone) for time in (event.start, event.end))
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M}"
    span = f"{start:%Y-%m-%d %H:%M} to {until} {end:%Z}, {format_duration(event.end - event.start)}"
    return span + ", and still open" * event.ongoing


def describe_trigger(found: Explanation, zone: ZoneInfo) -> str:
    event, trigger = found.event, found.event.trigger
    if not event.peak_score and event.basis != "flows" and event.direction:
        return "No limit: this event rests on the links' loads, set against the flow records."
    if not event.peak_score:
        return "No limit: this event rests on what was and was not reported."
    start = f"{event.start.tz_convert(zone):%H:%M}"
    top = f"The event's top score is {format_score(event.peak_score)}, where the limit is 1."
    if trigger is None:
        return f"Which series passed the limit at {start} was not recorded. {top}"
    if trigger.place.scope == "move":
        text = f"At {start}, traffic moved {trigger.place}, judged by {_SPANS[trigger.span]}"
    else:
        subject, table = _tripped(found, trigger.place)
        text = f"At {start}, {subject} departed from {_SPANS[trigger.span]}"
        if table is not None and event.start in table.index:
            observed, expected = (
                known_rate(table[key][event.start], found.measure)
                for key in ("observed", "expected")
            )
            text += f": {observed}, expected {expected}"
    score = found.scores.get(event.start, np.nan)
    grew = score > 1 and event.peak_time != event.start
    return f"{text}. " + (f"That bin scored {format_score(score)}. " if grew else "") + top


def _tripped(found: Explanation, place: Location) -> tuple[str, pd.DataFrame | None]:
    """The trigger's series in words, and its rates if they are drawn."""
    if found.event.basis == "flows":
        return f"traffic {describe_place(place)}", found.places.get(describe_place(place))
    names = listed([in_words(link) for link in place.links]) or "all links"
    drawn = (load.table for load in found.loads.values() if load.links == place.links)
    return f"the load on {names}", next(drawn, None)


def _beside(found: Explanation, place: str) -> dict[str, pd.Series]:
    """What a flood or a scan did to the place's bits and to its mean packet size."""
    if found.measure == "bits":
        return {}
    sizes = {"packet size": found.packet_bytes[place]} if place in found.packet_bytes else {}
    return {"bits": found.bits[place]["observed"]} | sizes


def format_beside(name: str, value: float) -> str:
    return known_rate(value, "bits") if name == "bits" or np.isnan(value) else f"{value:.0f} B"


def comparison(found: Explanation, chart: Chart) -> Cells:
    """Mean rates. Of a long event only the first day, or a day earlier would be the event too."""
    event, table, others = found.event, chart.table, chart.beside
    times = table.index
    rest = "its first day" if event.end - event.start > DAY else "during"
    spans = {
        "before": times < event.start,
        rest: (times >= event.start) & (times < min(event.end, event.start + DAY)),
        "at its peak": (times == event.peak_time) & found.is_event,
        "after": times >= event.end,
    }
    # With other measures beside it, the table has room for only one earlier time.
    earlier = [key for key in EARLIER if table[key].count()][: 1 if others else None]
    names = ["mean rate", "observed", "expected", *(EARLIER[key] for key in earlier), *others]
    rows = [[name.capitalize() for name in names]]
    for name, inside in spans.items():
        if inside.any():
            means = table.loc[inside, ["observed", "expected", *earlier]].mean()
            more = (format_beside(key, series[inside].mean()) for key, series in others.items())
            rows.append([name, *(known_rate(mean, chart.measure) for mean in means), *more])
    return rows


def tables(found: Explanation, most: int, peak: str) -> list[Table]:
    """Of its flows and of its links. `peak` is the time of that."""
    event, flows = found.event, inferred_flows(found.event, most)
    if event.basis == "flows" and event.flows:
        flows = Table(f"Flows that make up the change, at {peak}", _flow_changes(found, most))
    links = link_table(event if event.links else found.restated or event, found.routing, most)
    measured_first = (flows, links) if event.basis == "flows" else (links, flows)
    return [table for table in measured_first if table]


def _flow_changes(found: Explanation, most: int) -> Cells:
    """The largest changes at the peak, each as a share of the event or its side of a move."""
    event, measure = found.restated or found.event, found.measure
    changes = np.array(
        [(culprit.observed_bps, culprit.expected_bps) for culprit in event.flows], float
    )
    changes = changes.reshape(-1, 2) @ [1, -1]
    whole = (event.observed_bps or 0) - (event.expected_bps or 0)

    def change_cells(change: float) -> list[str]:
        side = changes[changes * change > 0].sum() if event.kind == "shift" else whole
        if np.isnan(change) or not side:
            return ["-", "-"]
        return [signed_rate(change, measure), f"{round(100 * change / side)}%"]

    rows = [["Flow", "Observed", "Expected", "Change", "Share"]]
    for culprit, change in zip(event.flows[:most], changes.tolist(), strict=False):
        rates = known_rate(culprit.observed_bps, measure), known_rate(culprit.expected_bps, measure)
        rows.append([str(culprit.flow), *rates, *change_cells(change)])
    rest = change_cells(whole - float(changes[:most].sum()))
    if event.kind != "shift" and rest[1] not in ("0%", "-"):
        rows.append(["all others", "", "", *rest])
    elif left_out := len(event.flows[most:]):
        rows.append([f"and {left_out} more", "", "", "", ""])
    return rows


def print_explanation(found: Explanation, zone: ZoneInfo) -> None:
    screen, event = console(), found.event
    if found.is_event:
        name = printable(f" {event.kind}  {event.id}"), "bold"
        screen.print(Text.assemble((standing(event), SEVERITY_STYLES[standing(event)]), name))
    say(screen, event.summary, "")
    say(screen, "; ".join([describe_time(event, zone), *remarks(event)]) + ".", "")
    for chart in charts(found):
        print_title(screen, chart.title)
        print_plot(screen, _plot(screen, found, chart, zone))
        screen.print()
        print_cells(screen, comparison(found, chart))
    peak = f"{event.peak_time.tz_convert(zone):%H:%M}"
    for table in [*contributor_tables(event), *tables(found, _TERMINAL_FLOWS, peak)]:
        print_title(screen, table.title)
        print_cells(screen, table.rows)
        if table.note:
            say(screen, table.note, style="dim")
        if table.to_copy:
            screen.print("  " + printable(table.to_copy), soft_wrap=True)
    if found.is_event:
        print_title(screen, "What tripped the limit")
        say(screen, describe_trigger(found, zone))
    if found.meanwhile:
        first = found.meanwhile[:_TERMINAL_EVENTS]
        title = "Other events at that time" if found.is_event else "Events at that time"
        _print_events(screen, title, first, len(found.meanwhile), zone)
    last = found.earlier[-_TERMINAL_EVENTS:]
    _print_events(screen, "Earlier events at this place", last, len(found.earlier), zone)


def _plot(screen: Console, found: Explanation, chart: Chart, zone: ZoneInfo) -> Iterator[Text]:
    glyphs = ASCII if screen.options.ascii_only else UNICODE
    table = chart.table
    plot = Plot(table, found.step, screen.width, glyphs, chart.measure)
    keys = {
        "observed": f"{glyphs.observed} observed",
        "expected": f"{glyphs.expected} expected",
        "lower": f"{glyphs.band} band of {COVERAGE:.0%}",
    }
    drawn = [key for column, key in keys.items() if table[column].count()]
    marked = "the event" if found.is_event else "the time asked for"
    yield Text("  " + "   ".join([*drawn, f"{glyphs.event} {marked}"]), "dim")
    yield from plot.curves()
    yield from plot.time_axis([found.event], zone)
    if found.scores.count():
        yield plot.scores(found.scores.to_numpy())
    for column, name in EARLIER.items():
        if table[column].count():
            yield from plot.bars(name, column)
    for name, series in chart.beside.items():
        yield from plot.beside(name, series)


def _print_events(
    screen: Console, title: str, shown: Sequence[Event], count: int, zone: ZoneInfo
) -> None:
    print_title(screen, title + f" ({len(shown)} of {count})" * (len(shown) < count))
    if shown:
        screen.print(events_table(shown, zone))
    else:
        say(screen, "None.")
