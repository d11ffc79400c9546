"""One event in depth: its words and tables, which the page shares, and its terminal form."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from rich.console import Console
from rich.text import Text

from tmanom.events.event import Event
from tmanom.output.events import SEVERITY_STYLES, format_score, length, remarks, standing
from tmanom.output.indented import Indented
from tmanom.output.plots import ASCII, UNICODE, Plot
from tmanom.output.terminal import console, printable
from tmanom.study.band import COVERAGE
from tmanom.study.explanation.job import Explanation
from tmanom.study.explanation.series import describe_place
from tmanom.traffic.quantities import format_duration, format_rate

EARLIER = {"day_before_bps": "day before", "week_before_bps": "week before"}
_DAY = pd.Timedelta(days=1)
_SPANS = {"short": "its level of the last hours", "long": "its level of the last day"}
_TERMINAL_FLOWS, _TERMINAL_EVENTS = 8, 5

Cells = list[list[str]]  # the first row is the heading


def describe_time(event: Event, zone: ZoneInfo) -> str:
    start, end = (time.tz_convert(zone) for time in (event.start, event.end))
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M}"
    span = f"{start:%Y-%m-%d %H:%M} to {until} {end:%Z}, {format_duration(event.end - event.start)}"
    return span + ", and still open" * event.ongoing


def describe_trigger(found: Explanation, zone: ZoneInfo) -> str:
    event, trigger = found.event, found.event.trigger
    if not event.peak_score:
        return "No limit: this event rests on what was and was not reported."
    start = f"{event.start.tz_convert(zone):%H:%M}"
    top = f"The event's top score is {format_score(event.peak_score)}, where the limit is 1."
    if trigger is None:
        return f"Which series passed the limit at {start} was not recorded. {top}"
    if trigger.place.scope == "move":
        text = f"At {start}, traffic moved {trigger.place}, judged by {_SPANS[trigger.span]}"
    else:
        name = describe_place(trigger.place)
        text = f"At {start}, traffic {name} departed from {_SPANS[trigger.span]}"
        if name in found.places and event.start in (table := found.places[name]).index:
            observed, expected = (
                table[key][event.start] for key in ("observed_bps", "expected_bps")
            )
            text += f": {_rate(observed)}, expected {_rate(expected)}"
    score = found.scores.get(event.start, np.nan)
    grew = score > 1 and event.peak_time != event.start
    return f"{text}. " + (f"That bin scored {format_score(score)}. " if grew else "") + top


def comparison(table: pd.DataFrame, event: Event) -> Cells:
    """Mean rates. Of a long event only the first day, or a day earlier would be the event too."""
    times = table.index
    rest = "its first day" if event.end - event.start > _DAY else "during"
    spans = {
        "before": times < event.start,
        rest: (times >= event.start) & (times < min(event.end, event.start + _DAY)),
        "at its peak": times == event.peak_time,
        "after": times >= event.end,
    }
    rows = [
        ["Mean rate", "Observed", "Expected", *(name.capitalize() for name in EARLIER.values())]
    ]
    for name, inside in spans.items():
        if inside.any():
            means = table.loc[inside, ["observed_bps", "expected_bps", *EARLIER]].mean()
            rows.append([name, *map(_rate, means)])
    return rows


def flow_changes(event: Event, most: int) -> Cells:
    """The largest changes at the peak, each as a share of the event or its side of a move."""
    changes = np.array([(each.observed_bps, each.expected_bps) for each in event.flows], float)
    changes = changes.reshape(-1, 2) @ [1, -1]
    whole = (event.observed_bps or 0) - (event.expected_bps or 0)

    def change_cells(change: float) -> list[str]:
        side = changes[changes * change > 0].sum() if event.kind == "shift" else whole
        if np.isnan(change) or not side:
            return ["-", "-"]
        return ["+" * (change > 0) + format_rate(change), f"{round(100 * change / side)}%"]

    rows = [["Flow", "Observed", "Expected", "Change", "Share"]]
    for each, change in zip(event.flows[:most], changes.tolist(), strict=False):
        rates = _rate(each.observed_bps), _rate(each.expected_bps)
        rows.append([str(each.flow), *rates, *change_cells(change)])
    rest = change_cells(whole - float(changes[:most].sum()))
    if event.kind != "shift" and rest[1] not in ("0%", "-"):
        rows.append(["all others", "", "", *rest])
    elif left_out := len(event.flows[most:]):
        rows.append([f"and {left_out} more", "", "", "", ""])
    return rows


def _rate(bps: float | None) -> str:
    return "-" if bps is None or np.isnan(bps) else format_rate(bps)


def print_explanation(found: Explanation, zone: ZoneInfo) -> None:
    screen, event = console(), found.event
    screen.print(
        Text.assemble(
            (standing(event), SEVERITY_STYLES[standing(event)]),
            (printable(f" {event.kind}  {event.id}"), "bold"),
        )
    )
    _say(screen, event.summary, "")
    _say(screen, "; ".join([describe_time(event, zone), *remarks(event)]) + ".", "")
    for name, table in found.places.items():
        _title(screen, f"Traffic {name}")
        for line in _plot(screen, found, table, zone):
            line.rstrip()
            screen.print(line, no_wrap=True, overflow="crop")
        screen.print()
        _print_cells(screen, comparison(table, event))
    if event.flows:
        _title(
            screen, f"Flows that make up the change, at {event.peak_time.tz_convert(zone):%H:%M}"
        )
        _print_cells(screen, flow_changes(event, _TERMINAL_FLOWS))
    _title(screen, "What tripped the limit")
    _say(screen, describe_trigger(found, zone))
    if found.meanwhile:
        first = found.meanwhile[:_TERMINAL_EVENTS]
        _print_events(screen, "Other events at that time", first, len(found.meanwhile), zone)
    last = found.earlier[-_TERMINAL_EVENTS:]
    _print_events(screen, "Earlier events at this place", last, len(found.earlier), zone)


def _plot(
    screen: Console, found: Explanation, table: pd.DataFrame, zone: ZoneInfo
) -> Iterator[Text]:
    glyphs = ASCII if screen.options.ascii_only else UNICODE
    plot = Plot(table, found.step, screen.width, glyphs)
    keys = {
        "observed_bps": f"{glyphs.observed} observed",
        "expected_bps": f"{glyphs.expected} expected",
        "lower_bps": f"{glyphs.band} band of {COVERAGE:.0%}",
    }
    drawn = [key for column, key in keys.items() if table[column].count()]
    yield Text("  " + "   ".join([*drawn, f"{glyphs.event} the event"]), "dim")
    yield from plot.curves()
    yield from plot.time_axis(found.event.start, found.event.end, zone)
    if found.scores.count():
        yield plot.scores(found.scores.to_numpy())
    for column, name in EARLIER.items():
        if table[column].count():
            yield from plot.bars(name, column)


def _title(screen: Console, text: str) -> None:
    screen.print("\n" + printable(text), style="bold")


def _say(screen: Console, text: str, lead: str = "  ", style: str = "") -> None:
    screen.print(Indented(lead, Text(printable(text), style)))


def _print_cells(screen: Console, rows: Cells) -> None:
    """A first cell that is too long gets a line of its own."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(Text(cell).cell_len for cell in column) + 2 for column in zip(*rows, strict=True)]
    room = max(min(widths[0], screen.width - sum(widths[1:])), 0)
    for number, (name, *cells) in enumerate(rows):
        first = Text(f"  {name}")
        if first.cell_len > room:
            _say(screen, name)
            first = Text()
        first.pad_right(room - first.cell_len)
        line = first + "".join(map(str.rjust, cells, widths[1:]))
        line.rstrip()
        screen.print(line, style="" if number else "dim")


def _print_events(
    screen: Console, title: str, shown: Sequence[Event], count: int, zone: ZoneInfo
) -> None:
    _title(screen, title + f" ({len(shown)} of {count})" * (len(shown) < count))
    for each in shown:
        heading = (
            f"{each.start.tz_convert(zone):%Y-%m-%d %H:%M}  {length(each):12} {standing(each):9}"
        )
        screen.print(Text.assemble(f"  {heading} ", (printable(each.id), "dim")))
        _say(screen, each.summary, "    ")
    if not shown:
        _say(screen, "None.")
