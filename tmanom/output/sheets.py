"""Tables of figures, laid out once for the terminal and for pages."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd
from rich import box
from rich.table import Table

from tmanom.output.records import csv_text
from tmanom.output.terminal import console, printable
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import OUTSIDE


class Panel(NamedTuple):
    heading: str
    columns: list[str]
    rows: list[list[str]]


class Sheet(NamedTuple):
    """Named rows, and panels of figures that stand side by side where there is room."""

    title: str
    note: str
    corner: str
    labels: list[str]
    panels: list[Panel]


def figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def describe_span(start: pd.Timestamp, end: pd.Timestamp, zone: ZoneInfo) -> str:
    first, last = (f"{time.tz_convert(zone):%Y-%m-%d %H:%M}" for time in (start, end))
    return f"from {first} to {last} ({zone.key})"


def rows_csv(rows: Sequence[Mapping[str, object]]) -> str:
    return csv_text(list(rows[0]) if rows else ["method"], rows)


def print_sheets(sheets: Iterable[Sheet], ending: str) -> None:
    screen = console()
    for sheet in sheets:
        screen.print(sheet.title, style="bold")
        screen.print(printable(sheet.note), style="dim")
        headed = any(panel.heading for panel in sheet.panels)
        names = Panel(" " if headed else "", [sheet.corner], [[label] for label in sheet.labels])
        labels = _table(names, are_labels=True)
        lines: list[list[Table]] = []
        for table in map(_table, sheet.panels):
            widths = [
                screen.measure(part).maximum + 2 for part in [table, *(lines[-1] if lines else [])]
            ]
            if not lines or sum(widths) - 2 > screen.width:
                lines.append([labels])
            lines[-1].append(table)
        for line in lines:
            grid = Table.grid(padding=(0, 2))
            grid.add_row(*line)
            screen.print(grid, "")
    screen.print(printable(ending), style="bold", soft_wrap=True)


def _table(panel: Panel, *, are_labels: bool = False) -> Table:
    table = Table(
        title=panel.heading, title_style="bold", box=box.SIMPLE_HEAD, show_edge=False, padding=0
    )
    for column in panel.columns:
        table.add_column(column, justify="left" if are_labels else "right", overflow="fold")
    for row in panel.rows:
        table.add_row(*(printable(" ".join(cell.split())) for cell in row))
    return table


def describe_columns(traffic: TrafficMatrix) -> str:
    """Such as `12 nodes, 144 flows`. The far end of an interface is no node."""
    count = f"{len(traffic.flows):,}"
    if traffic.network == "series":
        return f"{count} series"
    if traffic.network == "flows":
        return f"{len(traffic.nodes)} nodes, {count} flows"
    if any(map(Interface.of, traffic.flows)):
        return f"{count} series of interfaces"
    return f"{len({*traffic.nodes} - {OUTSIDE})} nodes, {count} links"
