"""The format of a file of flow records, and a tidy copy of any that DuckDB cannot read."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, Literal, NamedTuple

import pandas as pd
import pyarrow as pa

from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.workbooks import is_workbook
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import read_times, stated_zone
from tmanom.ingest.parsing.units import BYTES, find_unit
from tmanom.ingest.records.columns import (
    JSON_START,
    Columns,
    columns_of,
    has_ports,
    is_header,
    other_output,
    with_absent_keys,
)
from tmanom.ingest.tables.delimited import read_table
from tmanom.ingest.tables.parquet import open_parquet
from tmanom.traffic.quantities import parse_zone

# An ISO time in --timezone, in UTC or with its offset; or a Unix time, in ticks a second.
Clock = Literal["local", "utc", "offset", 1, 1_000, 1_000_000, 1_000_000_000]

NO_TIME = r"[0.:T -]*|\d{5,}-\d\d-\d\d.*"  # zeros, or the year of an overflow
_TICKS: tuple[Clock, ...] = (1, 1_000, 1_000_000, 1_000_000_000)
_TICKS_OF_UNIT: dict[str, Clock] = {"m": 1_000, "u": 1_000_000, "n": 1_000_000_000}
_ISO_TIME = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?"
)
_UNIX_TIME = re.compile(r"(?:[6-9]|[1-4]\d)\d{8}((?:\d{3}){0,3})(?:\.\d+)?")  # 1989 to 2128
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# A record with a wrong time gets a file of its own, so the year may be 1970 or 2106.
_TIME_IN_NAME = re.compile(
    r"(?<!\d)(1\d{9})(?!\d)"
    r"|(?<!\d)((?:19|2[01])\d\d)\D?(\d\d)\D?(\d\d)\D*(\d\d)(?:\D?(\d\d)(?:\D?00)?)?(?!\d)"
)
_MARKER = re.compile(
    r"--(START|END) \(|No matching flows|#(?!fields)\w+[\t ][^,;]*,?\s*$|[\s\[\]]*$"
)
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]+|(?:#|//|No matching flows).*)*")
_REST_OF_BROKEN = re.compile(r".*(?:\n(?![ \t\[,]*\{).*)*")
_BROKEN = "{}"  # has no bytes, so the query reports it like any other such record
_SAMPLE_ROWS = 50
_MAX_DEPTH = 4  # of the objects in a JSON record
_MAX_RECORD_CHARACTERS = 1 << 17


class FileFormat(NamedTuple):
    """Files of one format are read by one query."""

    kind: Literal["csv", "json", "parquet"]
    columns: Columns
    header: tuple[str, ...]
    clocks: tuple[Clock, ...]  # of each of `columns.times`
    separator: str = ","
    is_gzip: bool = False
    nested: tuple[tuple[str, ...], ...] = ()  # paths in JSON, whose columns are named as in a.b


def format_of(document: Document, spare: Path, context: Context) -> tuple[FileFormat, Path] | None:
    """How DuckDB reads the file, or a copy of it made at `spare`; None if it has no record."""
    if isinstance(path := document.content, bytes):  # from an archive
        spare.with_suffix(".member").write_bytes(path)
        path = spare.with_suffix(".member")
    if document.is_parquet:
        found = _parquet_format(document, context)
        return found and (found, path)
    if is_workbook(document):
        return _saved_as_parquet(document, spare, context), spare
    if problem := other_output(document.opening):
        raise document.error(problem)
    if JSON_START.search(document.opening):
        if not (found := _json_format(document, context)):
            return None
    elif not (lines := _first_lines(document)):
        return None
    elif not (found := _csv_format(lines, context)):
        return _saved_as_parquet(document, spare, context), spare
    with path.open("rb") as raw:
        magic = raw.read(2)
    is_aligned = found.separator == " " and re.search("(?m)^ |  | $", document.opening)
    if document.encoding != "utf-8" or magic not in (b"\x1f\x8b", document.head[:2]) or is_aligned:
        write_tidy_copy(document, found, spare, context)
        return found, spare
    return found._replace(is_gzip=magic == b"\x1f\x8b"), path


def time_in_name(name: str, context: Context) -> tuple[float, int]:
    """When the interval began whose totals pmacct wrote, and its seconds if the name shows them."""
    zone, path = parse_zone(context.options.timezone), Path(name)
    for text in (path.name, "/".join(path.absolute().parts[-5:])):
        for found in _TIME_IN_NAME.finditer(text):
            year, month, day, hour, minute = (int(part or 0) for part in found.groups()[1:])
            with suppress(ValueError):
                time = float(
                    found[1] or datetime(year, month, day, hour, minute, tzinfo=zone).timestamp()
                )
                return time, 0 if found[1] or found[6] else 3600
    raise context.about(name).error(
        "neither its rows nor its name hold a time. In pmacct, set print_history: 5m and a "
        "print_output_file such as tm-%Y%m%d-%H%M.csv."
    )


def _parquet_format(document: Document, context: Context) -> FileFormat | None:
    with open_parquet(document) as file:
        if (batch := next(file.iter_batches(_SAMPLE_ROWS), None)) is None:
            return None
        columns = columns_of(batch.schema.names, context)
        # As text, since a stray may lie beyond the years that Python has.
        cells = {name: batch[name] for name in columns.times}
        for name, column in cells.items():
            if pa.types.is_temporal(column.type):
                cells[name] = column.cast(pa.string())
        rows = pa.table(cells).to_pylist()
        return _with_clocks("parquet", columns, batch.schema.names, rows, context)


def _json_format(document: Document, context: Context) -> FileFormat | None:
    with document.open_text() as text:
        whole = (json.loads(record) for record in _json_records(text) if record != _BROKEN)
        records = (row for row in whole if not str(row.get("event_type")).startswith("purge_"))
        leaves = [dict(_leaves(row)) for row in islice(records, _SAMPLE_ROWS)]
    rows = [{".".join(path): value for path, value in row.items()} for row in leaves]
    if not rows and "purge_" not in document.opening:
        raise document.damaged("it holds no whole JSON record")
    if not rows:
        return None
    header = with_absent_keys(list(dict.fromkeys(chain(*rows))))
    found = _with_clocks("json", columns_of(header, context, rows), header, rows, context)
    nested = {path for path in chain(*leaves) if len(path) > 1}
    return found._replace(nested=tuple(sorted(nested)))


def _leaves(record: dict[str, object], *path: str) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in record.items():
        if isinstance(value, dict) and len(path) < _MAX_DEPTH:
            yield from _leaves(value, *path, key)
        else:
            yield (*path, key), value


def _first_lines(document: Document) -> list[str]:
    """Without the collectors' markers. There are none if nfdump's summary comes first."""
    with document.open_text() as text:
        first = list(islice(filterfalse(_MARKER.match, _lines(text)), _SAMPLE_ROWS))
    return [] if "Summary\n" in first[:2] else first


def _lines(text: IO[str]) -> Iterator[str]:
    """None is as long as the largest cell that `csv` takes."""
    return iter(lambda: text.readline(_MAX_RECORD_CHARACTERS - 1), "")


def _csv_format(lines: list[str], context: Context) -> FileFormat | None:
    """None unless the file is as a program writes it: a header, ISO times and bare numbers."""
    lines = [re.sub(r"(?i)^#fields:?\s+(.*\S)\s*$", r"\1", lines[0]), *lines[1:]]
    separator = next((mark for mark in "\t,|;" if mark in lines[0]), " ")
    try:
        header, *body = csv.reader(
            map(str.strip, lines) if separator == " " else lines,
            delimiter=separator,
            skipinitialspace=separator == " ",
        )
    except csv.Error:
        return None
    is_clean = all(cell == cell.strip() and cell.isprintable() for cell in header)
    is_clean &= all(header) and len({cell.lower() for cell in header}) == len(header)
    is_whole = len(body) == len(lines) - 1
    if not (is_clean and is_whole and (is_header(header, context.options) or has_ports(header))):
        return None
    rows = [dict(zip(header, cells, strict=False)) for cells in body if cells != header]
    size = columns_of(header, context).size
    rows = [row for row in rows if row.get(size, "") not in ("", "-")]
    columns = columns_of(header, context, rows)
    numbers = (
        row.get(name or "", "").strip(" -")
        for row in rows
        for name in (size, columns.sampling, columns.reply_size)
    )
    times = [time for name in columns.times for time in _set_times(name, rows)]
    if (
        all(number.isdigit() or not number for number in numbers)
        and not any("," in row.get(columns.duration or "", "") for row in rows)
        and all(_NUMBER.fullmatch(time) or _ISO_TIME.fullmatch(time) for time in times)
        and (any(map(_clock, times)) or not times)
        and stated_zone(columns.start or "") in (None, UTC)
    ):
        return _with_clocks("csv", columns, header, rows, context)._replace(separator=separator)
    return None


def _with_clocks(
    kind: Literal["csv", "json", "parquet"],
    columns: Columns,
    header: Sequence[str],
    rows: Sequence[Mapping[str, object]],
    context: Context,
) -> FileFormat:
    """A column's clock is that of most of its times, so that a stray changes nothing."""
    clocks: list[Clock] = []
    for column in columns.times:
        times = _set_times(column, rows)
        found = Counter(filter(None, map(_clock, times)))
        if not (found or all(map(_NUMBER.fullmatch, times))):
            raise context.error(
                f"{times[0][:60]!r} is not an ISO 8601 or Unix time. "
                "Name a column that holds one with --time-column."
            )
        unit = re.search(r"(?:_|(?=[A-Z]))(?i:([mun])s)$", column)  # as in TimeFlowStartMs
        if found:
            clock = found.most_common(1)[0][0]
        elif unit:
            clock = _TICKS_OF_UNIT[unit[1].lower()]
        else:
            is_numeric = any(_NUMBER.fullmatch(str(row.get(column))) for row in rows)
            clock = next(iter(clocks), 1 if is_numeric else "local")
        clocks.append("utc" if clock == "local" and stated_zone(columns.times[0]) == UTC else clock)
    return FileFormat(kind, columns, tuple(header), tuple(clocks))


def _set_times(column: str, rows: Sequence[Mapping[str, object]]) -> list[str]:
    cells = (row.get(column) for row in rows)
    texts = (f"{cell:f}" if isinstance(cell, float) else str(cell or "") for cell in cells)
    return [text for text in texts if not re.fullmatch(NO_TIME, text)]


def _clock(time: str) -> Clock | None:
    if iso := _ISO_TIME.fullmatch(time):
        return "offset" if iso[1] else "local"
    unix = _UNIX_TIME.fullmatch(time)
    return _TICKS[len(unix[1]) // 3] if unix else None


def _saved_as_parquet(document: Document, target: Path, context: Context) -> FileFormat:
    """Read a table as a person saved it, and write it with bare numbers and times in UTC."""
    options = context.options
    table = read_table(
        document, lambda cells: is_header(cells, options) or has_ports(cells), context
    )
    if isinstance(table.columns, pd.RangeIndex):
        raise context.error(
            f"no row names the column {options.bytes_column or 'bytes'!r}. "
            "Check --bytes-column, and that the table has a header."
        )
    table = table.loc[:, ~table.columns.duplicated() & (table.columns != "")]
    header, first_rows = list(table.columns), table.head(_SAMPLE_ROWS).iterrows()
    columns = columns_of(header, context, [dict(row) for _, row in first_rows])
    has_unit = context.error(f"write {columns.size} as bare bytes, without a unit.")
    if len(table) and find_unit(table[columns.size].iloc[0].strip("()[]")) not in (None, BYTES):
        raise has_unit
    # Totals and remarks name no destination, and lack either bytes or a time.
    is_remark = table[columns.size] == ""
    if columns.start:
        is_remark |= ~table[columns.start].str.contains(r"\d")
    label = table[columns.destination or columns.start or columns.origin]
    is_remark &= label.str.fullmatch(r"(?i)|totals?:?")
    if is_remark.any():
        context.skip("rows that are no records, such as totals.", int(is_remark.sum()))
    table = table[~is_remark].copy()
    if columns.sampling:
        table[columns.sampling] = table[columns.sampling].str.replace("^1[:/]", "", regex=True)
    if columns.duration:  # programs write it with three decimals, and never group its digits
        table[columns.duration] = table[columns.duration].str.replace(",", ".")
    numbers = [*filter(None, {columns.size, columns.reply_size, columns.sampling})]
    table[numbers], unit = parse_numbers(table[numbers], context)
    if unit:
        raise has_unit
    for count in {columns.packets, columns.reply_packets, columns.flows} & {*header} - {*numbers}:
        with context.optional("bits") as counting:
            table[count] = parse_numbers(table[[count]], counting)[0][:, 0]
    for name in dict.fromkeys(columns.times):
        # The end is on the clock that the heading of the start names.
        cells = table[name][~table[name].str.fullmatch(NO_TIME)].rename(columns.start)
        table[name] = times = pd.Series(read_times(cells, context).starts, cells.index)
        table = table.drop(times.index[times.isna()])  # these have been named already
    table.to_parquet(target, index=False)
    return FileFormat("parquet", columns, tuple(header), tuple("offset" for _ in columns.times))


def write_tidy_copy(document: Document, found: FileFormat, target: Path, context: Context) -> None:
    """Unpacked, in UTF-8, and with one record a line. A line that is no row is refused."""
    with document.open_text() as text, target.open("w", encoding="utf-8", newline="") as copy:
        if found.kind == "json":
            copy.writelines(f"{record}\n" for record in _json_records(text))
            return
        writer = csv.writer(copy, delimiter=found.separator, lineterminator="\n")
        width, bad = len(found.header), []
        for number, line in enumerate(_lines(text), 1):
            if found.separator == " ":
                line = " ".join(line.split())
            if line.startswith("#"):
                continue
            cells = next(csv.reader([line], delimiter=found.separator), [])
            if line.count('"') % 2:
                bad.append((number, "a quote is not closed"))
            elif extra := next(filter(None, cells[width:]), None):
                bad.append((number, f'"{extra[:60]}" is not under any heading'))
            else:
                writer.writerow(cells[:width])
    if bad:
        context.refuse(f"{bad[0][1]}. Correct its row.", len(bad), f"line {bad[0][0]}")


def _json_records(text: IO[str]) -> Iterator[str]:
    """Each object on one line, whether they came a line each, glued, indented or in an array."""
    decoder, buffer, start, most = json.JSONDecoder(), "", 0, _MAX_RECORD_CHARACTERS
    while True:
        if len(buffer) - start < most and (more := text.read(2 * most)):
            buffer, start = buffer[start:] + more, 0
        if start == len(buffer):
            return
        if (end := _end_of(_BETWEEN_RECORDS, buffer, start)) == start:
            try:
                # A slice, since each error counts the lines before it.
                value, length = decoder.raw_decode(buffer[start : start + most])
                end = start + length
            except (ValueError, RecursionError):
                value, end = None, _end_of(_REST_OF_BROKEN, buffer, start)
            yield buffer[start:end].replace("\n", " ") if isinstance(value, dict) else _BROKEN
        start = end


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
