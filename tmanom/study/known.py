"""Read a list of known incidents: a truth file, exported events, or one that a person typed."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd

from tmanom.answers.mark import Mark, marks_with
from tmanom.errors import InputError, UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.flows import parse_flows
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.tables.delimited import read_table
from tmanom.study.incidents import Incident
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import MEASURES
from tmanom.traffic.quantities import parse_duration, parse_zone

log = logging.getLogger(__name__)

ASSUMED_SPAN = pd.Timedelta(hours=1)  # of an incident with no end
_HEADINGS = {
    "start": ("start", "start time", "started", "start at", "started at", "begin", "began",
              "timestamp", "time", "when", "datetime", "since", "from", "start date", "date"),
    "end": ("end", "end time", "ended", "end at", "ended at", "stop", "finish", "resolved",
            "until", "to", "end date"),
    "date": ("date", "day", "start date"),
    "end date": ("end date",),
    "duration": ("duration", "length"),
    "kind": ("kind", "type"),
    "flows": ("flows", "flow"),
    "size_bps": ("size_bps",),
    "measure": ("measure",),
    "size": ("size",),
}  # fmt: skip
_CLOCK_ALONE = r"(?i)\d\d?:\d\d(?::\d\d)? ?(?:[AP]M)?"


def read_incidents(path: Path, reading: ReadOptions, traffic: TrafficMatrix) -> list[Incident]:
    """Only a start is needed. A kind that is not given is empty, and such a size is NaN.

    Of a monitor's state, they are the events that are marked real.
    """
    if path.is_dir():
        return [_marked(mark, set(traffic.flows)) for mark in marks_with(path, "real")]
    name, columns = str(path), _columns(path, reading)
    starts, ends = _spans(columns, reading, name)
    blank = pd.Series("", columns.index)
    measures = columns.get("measure", blank).str.lower()
    counted = measures.isin(MEASURES[1:])  # elsewhere, a column named size may hold anything
    bits = columns.get("size_bps", blank)
    cells = pd.DataFrame(
        {"size_bps": bits, "size": columns.get("size", blank).where(counted, bits)}
    )
    bps, sizes = parse_numbers(cells, Context(reading, name))[0].T.tolist()
    flows = _flows(columns.get("flows", blank), traffic, name)
    kinds = columns.get("kind", blank).str.lower()
    measures = measures.where(counted, "bits")
    incidents = map(Incident, kinds, starts, ends, flows, bps, measures, sizes)
    return sorted(incidents, key=lambda incident: incident.start)


def _marked(mark: Mark, known: set[Flow]) -> Incident:
    start, end = pd.Timestamp(mark.start), pd.Timestamp(mark.end)
    flows = tuple(Flow(*flow) for flow in mark.flows if flow in known)
    return Incident(mark.kind, start, end, flows, mark.size_bps, mark.measure, mark.size)


def _columns(path: Path, reading: ReadOptions) -> pd.DataFrame:
    """The table's columns under the names of _HEADINGS."""

    def find(cells: list[str], role: str) -> str | None:
        bare = {re.sub(r"\(.*\)", "", cell): cell for cell in cells}  # as in `Start (local)`
        return bare.get(find_column(bare, *_HEADINGS[role]) or "(none)")

    table = read_table(
        Document.of(path, reading.encoding), lambda cells: find(cells, "start") is not None
    )
    if isinstance(table.columns, pd.RangeIndex):  # one column, or no header: a start and an end
        headings = table.index[[find([cell], "start") is not None for cell in table[0]]]
        table = table[table.index > max(headings, default=0)]
        if len(table) and not re.search(r"\d", table[0].iloc[0]):
            raise InputError(f"{path}: it has no column named start. Give its times that heading.")
        has_end = 1 in table and table[1].str.match(r"\d.*\d|$").all()
        table = table.rename(columns={0: "start", 1: "end" if has_end else "note"}).rename(
            columns=str
        )
    if table.empty:
        raise InputError(f"{path}: it lists no incident. Give a row for each, with its start.")
    names = list(table.columns)
    found = {role: find(names, role) for role in _HEADINGS}
    return pd.DataFrame({role: table.iloc[:, names.index(at)] for role, at in found.items() if at})


def _spans(
    columns: pd.DataFrame, reading: ReadOptions, name: str
) -> tuple[list[pd.Timestamp], list[pd.Timestamp]]:
    start, zone = columns["start"], parse_zone(reading.timezone)
    if "date" in columns:
        start = start.mask(start.str.fullmatch(_CLOCK_ALONE), columns["date"] + " " + start)
    end = columns.get("end", pd.Series("", columns.index))
    if "end date" in columns:
        end = end.mask(end.str.fullmatch(_CLOCK_ALONE), columns["end date"] + " " + end).str.strip()
    same_day = end.str.fullmatch(_CLOCK_ALONE)
    dated = (end != "") & ~same_day
    # Read together, so that one date above the 12th settles the order for both columns.
    times = read_times(pd.concat([start, end[dated]]), Context(reading, name)).starts
    starts = pd.Series(times[: len(start)], start.index)
    ends = pd.Series(times[len(start) :], end.index[dated]).reindex(start.index)
    local = starts.dt.tz_convert(zone)
    if (local == local.dt.normalize()).all() and not start.str.contains(r":|\dT\d|\d{10}").any():
        raise InputError(
            f"{name}: its starts have no time of day. Write them such as 2026-03-14 09:30."
        )
    if same_day.any():
        clocks = local[same_day].dt.strftime("%Y-%m-%d ") + end[same_day]
        closing = pd.Series(read_times(clocks, Context(reading, name)).starts, clocks.index)
        ends = ends.fillna(closing.mask(closing < starts[same_day], closing + pd.Timedelta(days=1)))
    if "duration" in columns:
        lengths = columns["duration"][ends.isna() & (columns["duration"] != "")]
        try:
            spans = [parse_duration(text, f"{name}, line {at}") for at, text in lengths.items()]
        except UsageError as error:
            raise InputError(str(error)) from None
        ends = ends.fillna(starts + pd.Series(pd.to_timedelta(spans), lengths.index))
    if (backwards := np.flatnonzero(ends < starts)).size:
        raise InputError(
            f"{name}, {place(start, backwards[0])}: it ends before it starts. Correct it."
        )
    if ends.isna().any():
        log.info(
            "%s: incidents with no end (%d) are taken to last an hour.", name, ends.isna().sum()
        )
    # One that ends as it starts still touches a bin.
    return list(starts), list(
        ends.fillna(starts + ASSUMED_SPAN).clip(starts + pd.Timedelta(seconds=1))
    )


def _flows(cells: "pd.Series[str]", traffic: TrafficMatrix, name: str) -> list[tuple[Flow, ...]]:
    lists = [[text.strip() for text in re.split("[;,\n]", cell) if text.strip()] for cell in cells]
    texts = sorted({text for listed in lists for text in listed})
    parsed = {text: parse_flows([text], name).get(0) for text in texts}
    spell = node_speller(traffic.nodes, [node for flow in parsed.values() for node in flow or ()])
    spelled = {text: Flow(*map(spell, flow)) for text, flow in parsed.items() if flow}
    known = set(traffic.flows)
    if unknown := [text for text in texts if spelled.get(text) not in known]:
        log.warning("%s: flows that the traffic lacks are ignored, such as %r.", name, unknown[0])
    return [
        tuple(spelled[text] for text in listed if spelled.get(text) in known) for listed in lists
    ]
