"""What stands around a table of text: a title, a row of units, a footer, PRTG's columns."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from tmanom.ingest.context import Context
from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.parsing.units import BPS, Unit, find_unit
from tmanom.ingest.tables.table import TextTable

SUMMARY = re.compile(
    r"(?i)\W*(?:(?:grand |sub)?total|sum|average|avg|mean|median|min(?:imum)?|max(?:imum)?|peak"
    r"|count|percentile|9\dth)s?(?![a-z])"
)
TOTAL = re.compile(SUMMARY.pattern + r"\W*")
_MAX_FOOTER_ROWS = 10
_UNIT_PHRASE = re.compile(r"(?<![\w/])(?<!\d )[A-Za-z/]{3,}(?: per [A-Za-z]+| ?/ ?[A-Za-z]+)?")
_SPEED = re.compile(r"(.*?) ?\(speed\)", re.IGNORECASE)
_NOT_TRAFFIC = re.compile(r"(?:downtime|coverage|.*\(raw\))", re.IGNORECASE)
_VOLUME = re.compile(r"(.*?) ?\(volume\)", re.IGNORECASE)


def with_units_row(table: TextTable, context: Context) -> TextTable:
    """Move a row of units under the header into the headings."""
    if not len(table) or table.cell(0, 0)[:1].isdigit():
        return table
    cells = [cell.strip("()[] -") for cell in table.row(0)]
    has_numbers = any(re.search(r"\d", cell) for cell in cells if cell[:3] not in ("UTC", "GMT"))
    # Where rows are counted from --start, one of dashes is a bin that was not measured.
    is_rule = not any(cells) and not context.options.start
    if has_numbers or not (is_rule or any(map(find_unit, cells))):
        return table
    names = tuple(
        f"{heading} ({cell})" if find_unit(cell) or cell.startswith(("UTC", "GMT")) else heading
        for heading, cell in zip(table.names, cells, strict=True)
    )
    return replace(table.rows(np.arange(len(table)) > 0), names=names)


def without_footer(table: TextTable, time_column: int, context: Context) -> TextTable:
    """Leave out the totals and remarks that end a spreadsheet."""
    stop = len(table)
    while stop > max(1, len(table) - _MAX_FOOTER_ROWS):
        time, line = table.cell(stop - 1, time_column), table.lines[stop - 1]
        is_summary = SUMMARY.match(time) or TOTAL.fullmatch(table.cell(stop - 1, 0))
        if time[:1].isdigit() and not (is_summary and "" in table.row(stop - 1)):
            break
        is_remark = time[:1].isalpha() and sum(map(bool, table.row(stop - 1))) == 1
        problem = f"left out line {line}, which has no time."
        if not (is_summary or is_remark) and any(map(str.isdigit, time)):
            break
        # A remark is usual in a saved file, but in a feed it may be the error of a collector.
        is_suspect = is_remark and context.now is not None
        if TOTAL.fullmatch(time) or ((is_summary or is_remark) and not is_suspect):
            context.skip(problem)
        else:
            context.leave_out(problem)
        stop -= 1
    if stop < len(table):
        context.inform("left out the rows from line %d, which have no time.", table.lines[stop])
    return table.rows(np.arange(len(table)) < stop)


def titled_unit(table: TextTable, context: Context) -> Unit | None:
    """A title is prose. A unit after a number is that of something else, such as a link's speed."""
    for phrase in _UNIT_PHRASE.findall(table.title):
        if (unit := find_unit(phrase)) and unit != BPS and unit.is_rate != context.options.counters:
            context.inform("it is read in %s, as its title says. --unit overrules that.", phrase)
            return unit
        if unit and not unit.is_rate:
            context.warn("its title says %s. If that is its unit, give --unit %s.", phrase, phrase)
    return None


def with_speeds_only(table: TextTable) -> TextTable:
    """`table` with one column for each channel, if it is PRTG's. The others lose their names."""
    if column_key(table.names[0]) != "datetime":
        return table
    speeds = {speed[1] for name in table.names if (speed := _SPEED.fullmatch(name))}

    def heading(name: str) -> str:
        if volume := _VOLUME.fullmatch(name):
            return "" if volume[1] in speeds else volume[1]
        speed = _SPEED.fullmatch(name)
        return speed[1] if speed else "" if _NOT_TRAFFIC.fullmatch(name) else name

    if not any(name.endswith(")") or _NOT_TRAFFIC.fullmatch(name) for name in table.names):
        return table
    cells = pc.replace_substring_regex(table.cells, r"^< ?0[.,]0*1 ", "0 ")  # too little to show
    return replace(table, names=tuple(map(heading, table.names)), cells=cells)
