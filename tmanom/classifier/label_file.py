"""The operator's labels: an export of events with its label column filled in."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tmanom.answers.mark import marks_with
from tmanom.classifier.model import UNKNOWN
from tmanom.classifier.triage import label_key
from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import column_key, find_column
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.tables.delimited import read_table

log = logging.getLogger(__name__)

MAX_LABELS = 50
_LABEL, _START, _END = ("label", "labels"), ("start", "start time", "time"), ("end", "end time")
_LINES_NAMED = 10


class Row(NamedTuple):
    line: int
    label: str
    id: str
    where: str
    start: str
    end: str


class LabelFile(NamedTuple):
    name: str
    rows: list[Row]  # those that have a label
    reading: ReadOptions


def read_labels(path: Path, reading: ReadOptions) -> LabelFile:
    """From a table, or from the marks in a monitor's state."""
    if path.is_dir():
        marks = marks_with(path, "real", "expected", "false")
        rows = [
            Row(
                number,
                mark.verdict,
                mark.id,
                mark.where,
                mark.start.isoformat(),
                mark.end.isoformat(),
            )
            for number, mark in enumerate(marks, 1)
        ]
        return LabelFile(str(path), rows, reading)
    table = read_table(Document.of(path, reading.encoding), _is_header)
    if not _is_header(list(table.columns)):
        raise InputError(
            f"{path}: it needs a column named label, and one named id or start. "
            "Write the events with `tmanom detect --format csv` and fill in their labels."
        )
    if sum(column_key(name) in _LABEL for name in table.columns) > 1:
        raise InputError(f"{path}: it has several label columns. Keep one.")
    table = table.loc[:, ~table.columns.duplicated()]
    headings = (
        find_column(table.columns, *names) for names in (_LABEL, ["id"], ["where"], _START, _END)
    )
    # An export puts an apostrophe before what a spreadsheet would take for a formula.
    cells = [
        table[heading].str.lstrip("'") if heading else [""] * len(table) for heading in headings
    ]
    rows = [Row(*row) for row in zip(table.index, *cells, strict=True)]
    rows = [row for row in rows if label_key(row.label) not in ("", UNKNOWN)]
    if not rows:
        raise InputError(f"{path}: its label column is empty. Say there what some events were.")
    spellings = Counter(" ".join(unicodedata.normalize("NFC", row.label).split()) for row in rows)
    usual = {label_key(label): label for label, _ in reversed(spellings.most_common())}
    if len(usual) > MAX_LABELS:
        raise InputError(
            f"{path}: it has {len(usual)} different labels, and the limit is {MAX_LABELS}. "
            "Give events of one sort the same short label."
        )
    rows = [row._replace(label=usual[label_key(row.label)]) for row in rows]
    return LabelFile(str(path), rows, reading)


def _is_header(names: list[str]) -> bool:
    return bool(find_column(names, *_LABEL) and find_column(names, "id", *_START))


def match_labels(file: LabelFile, events: Sequence[Event]) -> tuple[dict[Event, str], list[int]]:
    """The label of each event that a row stands for, and the lines that stand for none."""
    events = [event for event in events if event.trace]
    by_id = {label_key(event.id): event for event in events}
    matches = {row: by_id.get(label_key(row.id)) for row in file.rows}
    # Times are read only where they are needed, since spreadsheets like to mangle them.
    if timed := [row for row in file.rows if matches[row] is None and row.start]:
        starts = _times(file, {row.line: row.start for row in timed})
        ends = _times(file, {row.line: row.end for row in timed if row.end})
        free = list(set(events) - set(matches.values()))
        for row in timed:
            start = starts[row.line]
            matches[row] = _at(start, max(start, ends.get(row.line, start)), row.where, free)
    owners: dict[Event, Row] = {}
    for row, event in matches.items():
        if event and (first := owners.setdefault(event, row)).label != row.label:
            raise InputError(
                f"{file.name}: lines {first.line} and {row.line} give event {event.id} the labels "
                f"{first.label!r} and {row.label!r}. Keep one."
            )
    lost = [row.line for row, event in matches.items() if event is None]
    if lost:
        log.warning(
            "%s: %d of %d labelled rows match no traffic event: line %s%s. Give the traffic, "
            "--timezone and detector options that the events were exported with.",
            file.name, len(lost), len(matches), ", ".join(map(str, lost[:_LINES_NAMED])),
            " and more" * (len(lost) > _LINES_NAMED),
        )  # fmt: skip
    return {event: row.label for event, row in owners.items()}, lost


def _times(file: LabelFile, cells: dict[int, str]) -> dict[int, pd.Timestamp]:
    if not cells:
        return {}
    column = pd.Series(cells, dtype="str").rename_axis("line")
    times = read_times(column, Context(file.reading, file.name))
    return dict(zip(cells, times.starts, strict=True))


def _at(
    start: pd.Timestamp, end: pd.Timestamp, where: str, events: Sequence[Event]
) -> Event | None:
    """The strongest event in that span or at that moment, and at the place if one is named."""
    during = [
        event
        for event in events
        if start < event.end and (event.start < end or event.start == start)
    ]
    there = [event for event in during if label_key(event.where) == label_key(where)]
    related = [event for event in during if not where or _involves(event, where)]
    return max(there or related, key=lambda event: (event.peak_score, event.id), default=None)


def _involves(event: Event, where: str) -> bool:
    """A refit may tell the same event more widely or more narrowly: `to B` for `A->B`."""
    places = {
        label_key(place)
        for origin, destination, *_ in event.flows[:3]
        for place in (f"{origin}->{destination}", f"from {origin}", f"to {destination}")
    }
    return label_key(where) in places
