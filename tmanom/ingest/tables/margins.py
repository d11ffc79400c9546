"""What stands around a table of text: a title, a row of units under the header, and a footer."""

import logging
import re
from dataclasses import replace

import numpy as np

from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.units import BPS, find_unit
from tmanom.ingest.rejects import leave_out, pass_over
from tmanom.ingest.tables.table import TextTable

SUMMARY = re.compile(
    r"(?i)\W*(?:(?:grand |sub)?total|sum|average|avg|mean|median|min(?:imum)?|max(?:imum)?|peak"
    r"|count|percentile|9\dth)s?(?![a-z])"
)
TOTAL = re.compile(SUMMARY.pattern + r"\W*")
_MAX_FOOTER_ROWS = 10
_UNIT_PHRASE = re.compile(r"[A-Za-z/]{3,}(?: per [A-Za-z]+| ?/ ?[A-Za-z]+)?")


def with_units_row(table: TextTable, options: ReadOptions) -> TextTable:
    """Move a row of units under the header into the headings."""
    if not len(table) or table.cell(0, 0)[:1].isdigit():
        return table
    cells = [cell.strip("()[] -") for cell in table.row(0)]
    has_numbers = any(re.search(r"\d", cell) for cell in cells if cell[:3] not in ("UTC", "GMT"))
    # Where rows are counted from --start, one of dashes is a bin that was not measured.
    if has_numbers or not (any(map(find_unit, cells)) or not (any(cells) or options.start)):
        return table
    names = tuple(
        f"{heading} ({cell})" if find_unit(cell) or cell.startswith(("UTC", "GMT")) else heading
        for heading, cell in zip(table.names, cells, strict=True)
    )
    return replace(table.rows(np.arange(len(table)) > 0), names=names)


def without_footer(table: TextTable, time_column: int) -> TextTable:
    """Leave out the totals and remarks that end a spreadsheet."""
    stop = len(table)
    while stop > max(1, len(table) - _MAX_FOOTER_ROWS):
        time, line = table.cell(stop - 1, time_column), table.lines[stop - 1]
        is_summary = SUMMARY.match(time) or TOTAL.fullmatch(table.cell(stop - 1, 0))
        if time[:1].isdigit() and not (is_summary and "" in table.row(stop - 1)):
            break
        is_remark = time[:1].isalpha() and sum(map(bool, table.row(stop - 1))) == 1
        message = f"{table.source}: left out line {line}, which has no time."
        if is_remark and not TOTAL.fullmatch(time):  # it may be the error of a collector
            pass_over(table.source, message)
        elif not is_summary:
            if any(map(str.isdigit, time)):
                break
            leave_out(table.source, message)
        stop -= 1
    if stop < len(table):
        note = "%s: left out the rows from line %d, which have no time."
        note_once(logging.INFO, note, table.source, table.lines[stop])
    return table.rows(np.arange(len(table)) < stop)


def report_titled_unit(table: TextTable) -> None:
    """A title is prose, and its unit may be that of something else, such as a link's speed."""
    for phrase in _UNIT_PHRASE.findall(table.title):
        if (unit := find_unit(phrase)) and unit != BPS:
            note = "%s: its title says %s. If that is its unit, give --unit %s."
            note_once(logging.WARNING, note, table.source, phrase, _as_flag(phrase))
            return


def _as_flag(phrase: str) -> str:
    return phrase.replace(" per ", "/").replace(" ", "")
