"""Tables of traffic: wide, with a column for each flow, or long, with a row for each reading."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.errors import InputError
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.flows import parse_flows
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import Times, counted_times, read_times
from tmanom.ingest.parsing.units import BPS, Unit, find_unit
from tmanom.ingest.readings import Long, Readings, Wide
from tmanom.ingest.tables.headings import Headings, read_headings
from tmanom.traffic.matrix import Flow

log = logging.getLogger(__name__)

_PACKETS = r"(?i)packet|pkts?\b|pps\b"


def read_frame(table: pd.DataFrame, options: ReadOptions, name: str) -> Readings:
    """The readings in a table of text or of typed columns. Its index may hold the times."""
    table = _with_units_row(_flattened(table), options)
    headings = read_headings([str(each).strip() for each in table.columns], options, name)
    if not len(table):
        raise NoRowsError(f"{name}: there are no rows below the header. Check the export.")
    table = _without_footer(table, headings, name)
    values, unit = _read_values(table, headings, options, name)
    if not (unit or options.unit):
        _report_titled_unit(table.attrs.get("title", ""), name)
        if headings.keys and re.search(_PACKETS, heading := str(table.columns[headings.values[0]])):
            log.warning("%s: %s is read as bit/s. Rates and sizes will be wrong.", name, heading)
    if not headings.keys:
        times = _read_times(table, headings, options, name)
        return Wide(name, times.starts, headings.flows, values, unit, times.step)
    flows, columns = _read_flows(table.iloc[:, headings.keys], name)
    times = _read_times(table, headings, options, name, columns)
    return Long(name, times.starts, flows, columns, values[:, 0], unit, times.step)


def _flattened(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with one row of headings, and with its index as columns if that means anything."""
    if isinstance(table.columns, pd.MultiIndex):  # origin over destination, as from a pivot
        names = ["->".join(filter(None, map(str, each[-2:]))) for each in table.columns]
        table = table.set_axis(names, axis=1)
    index = table.index
    if index.name == "line" or (index.dtype.kind in "iu" and not index.name):
        return table
    return table.reset_index(
        names=None if index.name or index.nlevels > 1 else "timestamp", allow_duplicates=True
    )


def _with_units_row(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Move a row of units under the header into the headings."""
    if table.index.name != "line" or table.empty:
        return table
    cells = [str(cell).strip("()[] -") for cell in table.iloc[0]]
    has_numbers = any(re.search(r"\d", re.sub(r"^(UTC|GMT).*", "", cell)) for cell in cells)
    # Where rows are counted from --start, one of dashes is a bin that was not measured.
    if has_numbers or not (any(map(find_unit, cells)) or not (any(cells) or options.start)):
        return table
    names = [
        f"{heading} ({cell})" if find_unit(cell) or cell.startswith(("UTC", "GMT")) else heading
        for heading, cell in zip(table.columns, cells, strict=True)
    ]
    return table.iloc[1:].set_axis(names, axis=1)


def _report_titled_unit(title: str, name: str) -> None:
    """A title is prose, and its unit may be that of something else, such as a link's speed."""
    for word in re.findall(r"[A-Za-z/]{3,}", title):
        if find_unit(word) not in (None, BPS):
            log.warning("%s: its title says %s. If that is its unit, give --unit.", name, word)
            return


def _without_footer(table: pd.DataFrame, headings: Headings, name: str) -> pd.DataFrame:
    """Leave out the totals and remarks that end a spreadsheet."""
    if table.index.name != "line" or not headings.times:
        return table
    stop = len(table)
    while stop > max(1, len(table) - 10):
        row = table.iloc[stop - 1]
        time = row.iloc[headings.times[0]]
        is_remark = (row != "").sum() == 1 and time[:1].isalpha()
        if not is_remark and any(map(str.isdigit, time)):
            break
        stop -= 1
    if stop < len(table):
        log.info("%s: left out the rows from line %d, which have no time.", name, table.index[stop])
    return table.iloc[:stop]


def _read_times(
    table: pd.DataFrame,
    headings: Headings,
    options: ReadOptions,
    name: str,
    series: Ints | None = None,
) -> Times:
    if not headings.times:
        return Times(*counted_times(len(table), options, name))
    cells = table.iloc[:, headings.times[0]]
    if len(headings.times) == 2:  # a date, and a time of day
        clock = table.iloc[:, headings.times[1]].astype("str")
        is_clock = clock.str.match(r"\d\d?:\d\d").any()
        cells = cells.astype("str") + " " + clock if is_clock else table.iloc[:, headings.times[1]]
        cells = cells.rename(str(clock.name))
    return read_times(cells, options, name, series)


def _read_values(
    table: pd.DataFrame, headings: Headings, options: ReadOptions, name: str
) -> tuple[Floats, Unit | None]:
    cells = table.iloc[:, headings.values]
    if headings.keys and (column := find_column(table, "unit", "units")):
        numbers = cells.iloc[:, 0].astype("str")
        words = table[[column]].iloc[:, 0].astype("str").fillna("")
        # A number there is no unit of traffic, but one such as an interface's logical unit.
        stated = numbers + " " + words.where(words.str.match(r"\D"), "")
        cells = stated.where(numbers.str.contains(r"\d"), numbers).to_frame(cells.columns[0])
        cells.attrs = table.attrs
    values, unit = parse_numbers(cells, options.decimal, name)
    units = set(headings.units)
    if unit or len(units) == 1:
        return values, unit or units.pop()
    kinds = {each and each.is_rate for each in units}
    if len(kinds) > 1:
        raise InputError(f"{name}: only some columns are headed with a rate. Give all one unit.")
    return values * [each.bits for each in headings.units if each], Unit(1.0, bool(kinds.pop()))


def _read_flows(keys: pd.DataFrame, name: str) -> tuple[Sequence[Flow], Ints]:
    """The flows that origin and destination columns, or one column of flows, name in each row."""
    codes, names = pd.factorize(
        pd.concat([cells.astype("str") for _, cells in keys.items()]).fillna("")
    )
    spellings = [str(each).strip() for each in names]
    if "" in spellings:
        row = int(np.argmax(codes == spellings.index(""))) % len(keys)
        raise InputError(f"{name}, {place(keys, row)}: a node has no name. Fill it in.")
    if keys.shape[1] == 1:
        found = parse_flows(spellings, name)
        if unnamed := [each for position, each in enumerate(spellings) if position not in found]:
            raise InputError(f"{name}: {unnamed[0]!r} is not a flow. Write ORIGIN->DESTINATION.")
        return list(found.values()), codes
    if arrows := [each for each in spellings if "->" in each]:
        raise InputError(f"{name}: the node {arrows[0]!r} has -> in its name. Rename it.")
    columns, pairs = pd.factorize(codes[: len(keys)] * len(names) + codes[len(keys) :])
    check_size(1, len(pairs))
    return [Flow(*(spellings[end] for end in divmod(pair, len(names)))) for pair in pairs], columns
