"""Tables of traffic: wide, with a column for each flow, or long, with a row for each reading."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document, NoRowsError, NotTrafficError
from tmanom.ingest.grid.counts import for_counts
from tmanom.ingest.measures import FIELDS
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import SAMPLING, column_key, find_column, listed
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import Times
from tmanom.ingest.parsing.units import Unit, parse_unit, split_unit
from tmanom.ingest.readings import Long, Readings, Wide
from tmanom.ingest.tables.delimited import read_text_table
from tmanom.ingest.tables.headings import (
    FLOW_HEADINGS,
    INTERVAL,
    Headings,
    ends_bins,
    header_tests,
    read_headings,
)
from tmanom.ingest.tables.interfaces import interface_columns, interfaces_of_rows, link_headings
from tmanom.ingest.tables.keys import (
    check_bare_dates,
    flows_of_rows,
    seconds_of_rows,
    times_of_rows,
)
from tmanom.ingest.tables.margins import (
    SUMMARY,
    titled_unit,
    with_speeds_only,
    with_units_row,
    without_footer,
)
from tmanom.ingest.tables.table import FrameTable, Table, TextTable, holds_numbers
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

_PACKETS = r"(?i)packet|pkts?\b|pps\b"
_MAX_HANDOVER_SHARE = 0.2  # of the rows, in which a series and its successor both have a value


def recognises(document: Document) -> bool:
    return True


def read(document: Document, context: Context) -> Readings:
    if document.is_log:
        opening = Document.of_text(document.name, document.opening.rpartition("\n")[0] + "\n")
        if not has_traffic(opening, context.options):
            raise NotTrafficError(
                f"{document.name}: it is a log in which no traffic was recognised. If it holds "
                "flow records, give --bytes-column and the other column flags."
            )
    if re.match(r'[\[\s]*\{\s*"', document.opening):
        raise document.error(
            "it is JSON of no known collector. For flow records, one a line, give "
            "--bytes-column; give a table of traffic as CSV or Parquet."
        )
    table = read_text_table(document, header_tests(context.options), context, needs_header=True)
    readings = read_text(table, context)
    if readings.unit or context.options.unit or context.measure != "bits":
        return readings
    return replace(readings, unit=titled_unit(table, context))


def read_text(table: TextTable, context: Context, graph: str | None = None) -> Readings:
    """`graph` is the title of a graph's export, in which octets are those of a second."""
    table = _named(table, context, graph)
    headings = _headings_of(table, context)
    if headings.times:
        table = without_footer(table, headings.times[0], context)
    return _readings(table, headings, context)


def read_frame(frame: pd.DataFrame, context: Context) -> Readings:
    """The readings in typed columns. The index may hold the times."""
    table = FrameTable.of(frame)
    if context.options.links:
        table = replace(table, names=link_headings(table.names, context))
    return _readings(table, _headings_of(table, context), context)


def has_traffic(document: Document, options: ReadOptions) -> bool:
    """Whether the text has rows under a header of times and flows."""
    context = Context(options, document.name, is_strict=False, is_quiet=True)
    try:
        table = read_text_table(document, header_tests(options), context, needs_header=False)
        return table.has_header and bool(_headings_of(_named(table, context), context))
    except InputError:
        return False


def _named(table: TextTable, context: Context, graph: str | None = None) -> TextTable:
    table = with_units_row(with_speeds_only(table), context)
    if not context.options.links:
        return table
    return replace(table, names=link_headings(table.names, context, graph))


def _headings_of(table: Table, context: Context) -> Headings:
    """A header that many files share is worked out once."""
    known, key = context.report.headings, (table.names, context.measure)
    headings: Headings | None = known.get(key)
    if headings is None:
        headings = interface_columns(table.names, context) or read_headings(table, context)
        _report_unused(table, headings, context)
    if not len(table):
        raise NoRowsError(
            f"{context.source}: there are no rows below the header. Check the export."
        )
    known[key] = headings
    return headings


def _report_unused(table: Table, headings: Headings, context: Context) -> None:
    """Name the columns that are left out, and refuse a wide table that is mostly such."""
    unused = [at for at in headings.unused(table.names) if not _is_beside(table.names[at])]
    if not (names := [table.names[position] for position in unused]):
        return
    context.skip(f"the columns {listed(names, 20)} are not read as traffic.", len(names))
    unused = [position for position in unused if not _is_count(table.names[position])]
    unused = [at for at in unused if not INTERVAL.fullmatch(column_key(table.names[at]))]
    if headings.keys or not unused:
        return
    if len(unused) > len(headings.values):
        numbers = (table.names[position] for position in unused if holds_numbers(table, position))
        lost = [name for name in numbers if not SUMMARY.match(name)]
        kept = sum(len(own.values) for own in (headings, *headings.measures.values()))
        if len(lost) > kept:
            raise context.error(
                f"{len(lost)} of its {len(lost) + kept} columns of numbers name no flow "
                f"({listed(lost)}). {FLOW_HEADINGS} Remove those that are not traffic."
            )
    context.warn(
        "left out columns that name no flow: %s.", listed([table.names[at] for at in unused])
    )


def _is_beside(heading: str) -> bool:
    return find_column([heading], "unit", "units", *SAMPLING) is not None


def _is_count(heading: str) -> bool:
    """Whether a wide table's column is of a measure that was not asked for."""
    return any(split_unit(heading, measure)[1] for measure in FIELDS)


def _readings(table: Table, headings: Headings, context: Context) -> Readings:
    if headings.of_interfaces:
        return _interface_readings(table, headings, context)
    name, heading = context.source, table.names[headings.values[0]]
    values, unit = _read_values(table, headings, context)
    found: Readings
    if headings.keys:
        is_bare = context.measure == "bits" and not (unit or context.options.unit)
        if is_bare and re.search(_PACKETS, heading):
            raise context.error(
                f"{heading!r} counts packets, and the traffic is in bits. Give it as --packets "
                "beside the traffic or, to watch it alone as if it were bits, give --unit bit/s."
            )
        flows, columns = flows_of_rows(table, headings.keys, context)
        times = times_of_rows(table, headings.times, context, columns)
    else:
        times = times_of_rows(table, headings.times, context)
    seconds = _seconds_of_volumes(table, headings, times, unit, context)
    values, unit = _timed(values, unit, seconds, context)
    if headings.keys:
        found = Long(name, times.starts, flows, columns, values[:, 0], unit, times.step)
    else:
        found = _joined(Wide(name, times.starts, headings.flows, values, unit, times.step), context)
    found = replace(found, ends_bins=ends_bins(table.names, headings.times))
    check_bare_dates(table, times, headings, context)
    beside: dict[Measure, Readings] = {}
    for measure, own in headings.measures.items():
        with context.optional(measure) as counting:
            values, unit = _read_values(table, own, counting, is_beside=True)
            if seconds is not None:
                values, unit = _timed(values, unit, seconds, for_counts(counting, of_volumes=True))
            if isinstance(found, Long):
                counts = replace(found, values=values[:, 0], unit=unit)
                beside[measure] = counts.rows(counts.columns >= 0)
            else:
                wide = replace(found, flows=own.flows, values=values, unit=unit)
                beside[measure] = _joined(wide, counting)
    if isinstance(found, Long):
        found = found.rows(found.columns >= 0)
    return replace(found, measures=beside)


def _seconds_of_volumes(
    table: Table, headings: Headings, times: Times, unit: Unit | None, context: Context
) -> Floats | None:
    """Rates and counters have no use for a column of each row's length."""
    if context.options.counters or (unit or parse_unit(context.options.unit)).is_rate:
        return None
    return seconds_of_rows(table, headings, times, context)


def _timed(
    values: Floats, unit: Unit | None, seconds: Floats | None, context: Context
) -> tuple[Floats, Unit | None]:
    """Volumes over the `seconds` that they took, where those are known."""
    own = unit or parse_unit(context.options.unit)
    if seconds is None or own.is_rate:
        return values, unit
    if not unit:
        context.use("unit")
    return values / seconds, own._replace(is_timed=True)


def _joined(table: Wide, context: Context) -> Wide:
    """Columns of one flow may follow one another, as when a description is edited."""
    if len(set(table.flows)) == len(table.flows):
        return table
    columns: dict[Flow, list[int]] = defaultdict(list)
    for column, flow in enumerate(table.flows):
        columns[flow].append(column)
    cells, joined = table.dense(), []
    for flow, own in columns.items():
        is_shared = np.count_nonzero(~np.isnan(cells[:, own]), axis=1) > 1
        if is_shared.mean() > _MAX_HANDOVER_SHARE:
            raise context.error(f"two columns are both named {flow}. Keep one, or sum them.")
        joined.append(np.where(is_shared, np.nan, np.fmax.reduce(cells[:, own], axis=1)))
    return replace(table, flows=list(columns), values=np.column_stack(joined))


def _interface_readings(table: Table, headings: Headings, context: Context) -> Long:
    """The rows of other fields are left out first, since their values may be any text."""
    series, cells = interfaces_of_rows(table, headings, context)
    is_traffic = cells[:, 0] >= 0
    if not is_traffic.any():
        raise context.error("none of its rows is traffic in or out, such as ifHCInOctets.")
    table, cells = table.rows(is_traffic), cells[is_traffic]
    values, unit = _read_values(table, headings, context)
    times = times_of_rows(table, headings.times, context, cells[:, 0])
    seconds = _seconds_of_volumes(table, headings, times, unit, context)
    values, unit = _timed(values, unit, seconds, context)
    starts = times.starts.repeat(cells.shape[1])
    found = Long(context.source, starts, series, cells.ravel(), values.ravel(), unit, times.step)
    return replace(found, ends_bins=ends_bins(table.names, headings.times))


def _read_values(
    table: Table, headings: Headings, context: Context, *, is_beside: bool = False
) -> tuple[Floats, Unit | None]:
    """A column of units speaks of the first measure, and not of one that `is_beside` it."""
    has_one = headings.keys and len(headings.values) == 1 and not is_beside
    if has_one and (column := find_column(table.names, "unit", "units")):
        cells = table.column(headings.values[0])
        numbers = cells.astype("str")
        words = table.column(table.names.index(column)).astype("str").fillna("")
        # A number there is no unit of traffic, but one such as an interface's logical unit.
        stated = numbers + " " + words.where(words.str.match(r"\D"), "")
        frame = stated.where(numbers.str.contains(r"\d"), numbers).to_frame(cells.name)
        frame.attrs = cells.attrs
        values, unit = parse_numbers(frame, context)
    else:
        values, unit = table.numbers(headings.values, context)
    if headings.keys and context.measure != "flows":
        values = values * _sampling_rates(table, context)
    units = set(headings.units)
    if unit or len(units) == 1:
        return values, unit or units.pop()
    kinds = {unit and unit.is_rate for unit in units}
    if len(kinds) > 1:
        raise context.error("only some columns are headed with a rate. Give all one unit.")
    headed = [unit for unit in headings.units if unit]
    common = Unit(1.0, bool(kinds.pop()), any(unit.is_foreign for unit in headed))
    return values * [unit.bits for unit in headed], common


def _sampling_rates(table: Table, context: Context) -> Floats | int:
    """Each row's, where a long table has a column of them."""
    given = context.options.sampling_column
    context.use("sampling_column")
    if not (name := find_column(table.names, *([given] if given else SAMPLING))):
        if given and given.lower() != "none":
            raise context.error(f"--sampling-column {given!r} is not among its columns.")
        return 1
    cells = table.column(table.names.index(name)).astype("str")
    rates, _ = parse_numbers(cells.str.replace("^1[:/]", "", regex=True).to_frame(), context)
    return np.fmax(rates, 1)
