"""Tables of traffic: wide, with a column for each flow, or long, with a row for each reading."""

import logging
import re
from dataclasses import replace

import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.units import Unit, counted, counting
from tmanom.ingest.readings import Long, Readings, Wide
from tmanom.ingest.rejects import leaving_out
from tmanom.ingest.tables import prtg, rrdtool
from tmanom.ingest.tables.delimited import read_text_table
from tmanom.ingest.tables.headings import (
    FLOW_HEADINGS,
    Headings,
    header_tests,
    listed,
    read_headings,
)
from tmanom.ingest.tables.interfaces import interface_columns, interfaces_of_rows, link_headings
from tmanom.ingest.tables.keys import check_bare_dates, flows_of_rows, times_of_rows
from tmanom.ingest.tables.margins import (
    SUMMARY,
    report_titled_unit,
    with_units_row,
    without_footer,
)
from tmanom.ingest.tables.table import FrameTable, Table, TextTable

log = logging.getLogger(__name__)

_PACKETS = r"(?i)packet|pkts?\b|pps\b"
_NUMBER = re.compile(r"[+-]?[\d.,' ]*\d(?:[eE][+-]?\d+)? ?[A-Za-z/]*")
_SAMPLE_ROWS = 20


class TableReader:
    """Reads tables of traffic. A header that many files share is worked out once."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._tests = header_tests(options)
        self._headings: dict[tuple[str, ...], Headings] = {}

    def read_frame(self, frame: pd.DataFrame, name: str) -> Readings:
        """The readings in typed columns. The index may hold the times."""
        table = FrameTable(name, frame)
        if self._options.links:
            table.names = link_headings(table, self._options)
        return self._readings(table, self._headings_of(table))

    def read_text(self, document: Document) -> Readings:
        options = self._options
        export = rrdtool.export_of(document)
        table = read_text_table(export.text if export else document, self._tests, needs_header=True)
        export = export or rrdtool.cacti_export(table, document, options)
        table = self._named(with_units_row(prtg.with_speeds_only(table), options), export)
        headings = self._headings_of(table)
        if headings.times:
            table = without_footer(table, headings.times[0])
        readings = self._readings(table, headings)
        if export:
            beside = {m: export.apply(each, options) for m, each in readings.measures.items()}
            return replace(export.apply(readings, options), measures=beside)
        if not (readings.unit or options.unit):
            report_titled_unit(table)
        return readings

    def has_traffic(self, document: Document) -> bool:
        """Whether the text has rows under a header of times and flows."""
        try:
            table = read_text_table(document, self._tests, needs_header=False)
            return bool(self._headings_of(self._named(with_units_row(table, self._options))))
        except InputError:
            return False

    def _named(self, table: TextTable, export: rrdtool.Export | None = None) -> TextTable:
        if not self._options.links:
            return table
        title = export.title if export else ""
        names = link_headings(table, self._options, title=title, of_rates=bool(export))
        return replace(table, names=names)

    def _headings_of(self, table: Table) -> Headings:
        headings = self._headings.get(table.names)
        if headings is None:
            names, options = table.names, self._options
            if options.links:
                headings = interface_columns(names, options, table.source)
            headings = headings or read_headings(names, options, table.source)
            _report_unused(table, headings)
            if len(table):
                self._headings[table.names] = headings
        if not len(table):
            raise NoRowsError(
                f"{table.source}: there are no rows below the header. Check the export."
            )
        return headings

    def _readings(self, table: Table, headings: Headings) -> Readings:
        found = self._first_measure(table, headings)
        for measure, own in headings.measures.items():
            with counting(measure), leaving_out(table.source):
                values, unit = _read_values(table, own, self._options, is_beside=True)
                found.measures[measure] = (
                    replace(found, values=values[:, 0], unit=unit, measures={})
                    if isinstance(found, Long)
                    else replace(found, flows=own.flows, values=values, unit=unit, measures={})
                )
        if isinstance(found, Wide):
            return found
        named = found.columns >= 0
        beside = {measure: each.rows(named) for measure, each in found.measures.items()}
        return replace(found.rows(named), measures=beside)

    def _first_measure(self, table: Table, headings: Headings) -> Readings:
        options, name = self._options, table.source
        values, unit = _read_values(table, headings, options)
        if not headings.keys:
            times = times_of_rows(table, headings.times, options)
            check_bare_dates(table, times, headings)
            return Wide(name, times.starts, headings.flows, values, unit, times.step)
        if headings.of_interfaces:
            series, cells = interfaces_of_rows(table, headings, options)
            times = times_of_rows(table, headings.times, options, cells[:, 0])
            starts = times.starts.repeat(cells.shape[1])
            return Long(name, starts, series, cells.ravel(), values.ravel(), unit, times.step)
        heading = table.names[headings.values[0]]
        if counted() == "bits" and not (unit or options.unit) and re.search(_PACKETS, heading):
            note = "%s: %s is read as bit/s. Rates and sizes will be wrong."
            note_once(logging.WARNING, note, name, heading)
        flows, columns = flows_of_rows(table, headings.keys, options)
        times = times_of_rows(table, headings.times, options, columns)
        check_bare_dates(table, times, headings)
        return Long(name, times.starts, flows, columns, values[:, 0], unit, times.step)


def _report_unused(table: Table, headings: Headings) -> None:
    """Warn of the columns that name no flow, and refuse a table that is mostly such."""
    if not headings.unused:
        return
    names = [table.names[position] for position in headings.unused]
    if len(names) > len(headings.values):
        lost = [
            heading
            for position, heading in zip(headings.unused, names, strict=True)
            if not SUMMARY.match(heading) and _holds_numbers(table, position)
        ]
        if len(lost) > len(headings.values):
            raise InputError(
                f"{table.source}: {len(lost)} of its {len(lost) + len(headings.values)} columns of "
                f"numbers name no flow ({listed(lost)}). {FLOW_HEADINGS} Remove those that are "
                "not traffic."
            )
    log.warning("%s: left out columns that name no flow: %s.", table.source, listed(names))


def _holds_numbers(table: Table, position: int) -> bool:
    cells = table.column(position).iloc[:_SAMPLE_ROWS]
    return any(_NUMBER.fullmatch(str(cell)[:60]) for cell in cells)


def _read_values(
    table: Table, headings: Headings, options: ReadOptions, *, is_beside: bool = False
) -> tuple[Floats, Unit | None]:
    """A column of units speaks of the first measure, and not of one that `is_beside` it."""
    has_one = headings.keys and not (is_beside or headings.values[1:])
    if has_one and (column := find_column(table.names, "unit", "units")):
        cells = table.column(headings.values[0])
        numbers = cells.astype("str")
        words = table.column(table.names.index(column)).astype("str").fillna("")
        # A number there is no unit of traffic, but one such as an interface's logical unit.
        stated = numbers + " " + words.where(words.str.match(r"\D"), "")
        frame = stated.where(numbers.str.contains(r"\d"), numbers).to_frame(cells.name)
        frame.attrs = cells.attrs
        values, unit = parse_numbers(frame, options.decimal, table.source)
    else:
        values, unit = table.numbers(headings.values, options.decimal)
    units = set(headings.units)
    if unit or len(units) == 1:
        return values, unit or units.pop()
    kinds = {each and each.is_rate for each in units}
    if len(kinds) > 1:
        raise InputError(
            f"{table.source}: only some columns are headed with a rate. Give all one unit."
        )
    headed = [each for each in headings.units if each]
    unit = Unit(1.0, bool(kinds.pop()), any(each.is_foreign for each in headed))
    return values * [each.bits for each in headed], unit
