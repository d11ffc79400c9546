"""What RRDtool prints (fetch, xport and graph), and Cacti's export of it. Times end their bins."""

import csv
import io
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.xml import parse_xml
from tmanom.ingest.grid.steps import MICROSECOND, microseconds, step_between
from tmanom.ingest.limits import check_size
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.parsing.units import Unit, find_unit, parse_unit
from tmanom.ingest.readings import Readings
from tmanom.ingest.research.snapshots import stated_step
from tmanom.ingest.tables.layout import split_line
from tmanom.ingest.tables.table import TextTable
from tmanom.traffic.quantities import parse_duration

_VALUE = r"(?:-?\d[.,]\d{10}e[+-]\d\d+|-?(?i:nan|inf))"
_FETCH_ROW = re.compile(rf"\s*\d{{9,10}}: +{_VALUE}")
_FETCH_NAMES = re.compile(r"[\w \t-]+(?:[\r\n]|$)")
_GRAPH_ROW = re.compile(rf'\d{{9,10}}[,;\t]"{_VALUE}"')
_MAX_HEADER = 1 << 20  # characters
_CACTI_FACTS = {"verticallabel", "step", "totalrows", "graphid", "hostid"}
_MIN_CACTI_FACTS = 2  # any report may state one of them
_XML = re.compile(r"(?:<\?xml[^>]*>)?\s*<xport>")
_JSON = re.compile(r'(?s)\{.*"(?:about"\s*:\s*"RRDtool|legend"\s*:\s*\[)')


@dataclass(frozen=True)
class Export:
    text: Document  # as a delimited table
    step: pd.Timedelta | None = None
    unit: Unit | None = None
    title: str = ""  # of the graph

    def apply(self, readings: Readings, options: ReadOptions) -> Readings:
        """`readings` at the starts of their bins, and in the export's unit."""
        step = self.step or readings.step or _step_of(readings, options)
        unit = readings.unit or self.unit
        if not (unit or options.unit):
            note = "%s is read as bit/s. RRDtool often holds bytes a second: then give --unit B/s."
            note_once(logging.INFO, note, readings.name)
        return replace(readings, times=readings.times - step, step=step, unit=unit)


def is_xport(document: Document) -> bool:
    return bool(_XML.match(document.opening) or _JSON.match(document.opening))


def export_of(document: Document) -> Export | None:
    """The output of RRDtool that `document` is, if it is one."""
    opening = document.opening
    if is_xport(document):
        return _from_xml(document) if opening.startswith("<") else _from_json(document)
    if opening.startswith('"time"'):
        return Export(document) if _GRAPH_ROW.match(_first_row(document)) else None
    if _FETCH_NAMES.match(opening) and _FETCH_ROW.match(_first_row(document)):
        lines = (line.split() for line in document.text().splitlines())
        rows = [_fetched_row(cells) if cells else [] for cells in lines]
        return Export(_as_text(document, rows))
    return None


def cacti_export(table: TextTable, document: Document, options: ReadOptions) -> Export | None:
    """Cacti lists facts about the graph above its table."""
    rows = ([*filter(None, split_line(line, table.separator))] for line in table.title.splitlines())
    # A fact's value is the cell after its name or, where columns were moved, the one before.
    pairs = (chain(pairwise(row[::-1]), pairwise(row)) for row in rows)
    facts = {column_key(key): value for key, value in chain(*pairs)}
    if len(facts.keys() & _CACTI_FACTS) < _MIN_CACTI_FACTS:
        return None
    label = facts.get("verticallabel", "")
    unit = find_unit(label)
    unit = unit if unit and unit.is_rate else None
    # A person typed the label, so the flag comes first.
    if label and not (unit or options.unit):
        note = "%s: its label, %r, is no rate of traffic. It is read as bit/s; if not, give --unit."
        note_once(logging.WARNING, note, table.source, label)
    elif unit and options.unit and parse_unit(options.unit) != unit:
        note = "%s: its label says %s, but it is read as --unit %s."
        note_once(logging.WARNING, note, table.source, label, options.unit)
    step = stated_step(facts.get("step"), table.source)
    return Export(document, step, None if options.unit else unit, facts.get("title", ""))


def _first_row(document: Document) -> str:
    """The start of the first line below the header."""
    with document.open_text("replace") as stream:
        lines = stream.read(_MAX_HEADER).splitlines()
    return [*filter(str.strip, lines), "", ""][1]


def _fetched_row(cells: list[str]) -> list[str]:
    is_header = not cells[0].endswith(":") and not any(re.fullmatch(_VALUE, each) for each in cells)
    return ["time", *cells] if is_header else [cells[0].removesuffix(":"), *cells[1:]]


def _from_xml(document: Document) -> Export:
    root = parse_xml(document)
    meta = {each.tag: each.text for each in root.iterfind("meta/*")}
    legend = [entry.text or "" for entry in root.iterfind("meta/legend/entry")]
    rows = [[cell.text or "" for cell in row] for row in root.iterfind("data/row")]
    return _from_rows(document, meta, legend, rows, has_times=root.find("data/row/t") is not None)


def _from_json(document: Document) -> Export:
    try:
        reply = json.loads(document.text())
        meta, legend = reply["meta"], list(map(str, reply["meta"]["legend"]))
        rows = [["" if cell is None else _spelled(cell) for cell in row] for row in reply["data"]]
        has_times = bool(rows) and isinstance(reply["data"][0][0], str)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise document.damaged(error) from error
    return _from_rows(document, meta, legend, rows, has_times=has_times)


def _spelled(cell: object) -> str:
    return f"{cell:.10e}" if isinstance(cell, float) else str(cell)


def _from_rows(
    document: Document,
    meta: dict[str, Any],
    legend: list[str],
    rows: list[list[str]],
    *,
    has_times: bool,
) -> Export:
    check_size(len(rows), len(legend))
    try:
        start, end, step = (int(meta[key]) for key in ("start", "end", "step"))
        steps = (end - start) // step
    except (KeyError, ValueError, TypeError, ArithmeticError):
        raise document.damaged("it lacks its start, end or step") from None
    if not has_times:
        # Versions differ in whether the start is that of the first bin, or its end.
        if len(rows) not in (steps, steps + 1):
            raise document.error("its rows do not fill its span. Export it again with --showtime.")
        rows = [[str(end - step * (len(rows) - each)), *row] for each, row in enumerate(rows, 1)]
    table = _as_text(document, [["time", *(" ".join(each.split()) for each in legend)], *rows])
    return Export(table, stated_step(str(step), document.name))


def _as_text(document: Document, rows: Sequence[Sequence[str]]) -> Document:
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
    return Document.of_text(document.name, text.getvalue())


def _step_of(readings: Readings, options: ReadOptions) -> pd.Timedelta:
    if found := step_between(microseconds(readings.times.dropna())):
        return found * MICROSECOND
    if not options.step:
        raise InputError(f"{readings.name}: one time does not show how long a bin is. Give --step.")
    return parse_duration(options.step, "--step")
