"""A look at the top of each file of flow records, to learn how DuckDB must read it."""

import csv
import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tmanom.ingest.collectors.records.columns import Columns, collector_of, columns_of
from tmanom.ingest.files.documents import Document
from tmanom.ingest.limits import MAX_LINE_BYTES
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import parse_times
from tmanom.ingest.parsing.units import BYTES, find_unit
from tmanom.ingest.parsing.zones import stated_zone
from tmanom.ingest.tables.delimited import read_table
from tmanom.traffic.quantities import parse_zone

Row = dict[str, Any]
Clock = Literal["local", "utc", "offset", 1, 1_000, 1_000_000, 1_000_000_000]  # ticks a second

_SAMPLE_LINES = 50
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?")
_EPOCH = re.compile(r"(1\d{9}|[2-9]\d{8,9})((?:\d{3}){0,3})(?:\.\d+)?")
_TICKS: tuple[Clock, ...] = (1, 1_000, 1_000_000, 1_000_000_000)
_MARKER = re.compile(r'--(START|END) \(|No matching flows|\{"event_type": "purge_|\s*$')


class FileFormat(NamedTuple):
    """Files of one shape are read by one query."""

    kind: Literal["csv", "json", "parquet"]
    columns: Columns
    start_clock: Clock
    end_clock: Clock
    header: tuple[str, ...] = ()
    is_gzip: bool = False


def format_of(path: Path, options: ReadOptions, spare: Path) -> tuple[FileFormat, Path] | None:
    """How to read the file, or the tidy copy of it made at `spare`; None if it has no record."""
    document = Document.of(path, options.encoding)
    if document.head.startswith(b"PAR1"):
        try:
            with pq.ParquetFile(path) as file:
                batch = next(file.iter_batches(_SAMPLE_LINES), None)
        except (pa.ArrowException, OSError) as error:
            raise document.damaged(error) from error
        if batch is None:
            return None
        columns = _columns(batch.schema.names, options, document)
        rows = batch.select([each for each in (columns.start, columns.end) if each]).to_pylist()
        return _required_shape("parquet", columns, rows, document), path
    with document.open_text() as text:
        lines = [text.readline(MAX_LINE_BYTES // _SAMPLE_LINES) for _ in range(_SAMPLE_LINES)]
        lines = [line for line in lines if not _MARKER.match(line)]
        lines = lines or [next((line for line in text if not _MARKER.match(line)), "")]
    if not lines[0] or lines[0].startswith("Summary") or lines[1:2] == ["Summary\n"]:
        return None
    is_json = lines[0].lstrip().startswith("{")
    shape = (_json_shape if is_json else _plain_csv_shape)(lines, options, document)
    if shape is None:
        return _tidy(document, options, spare), spare
    with path.open("rb") as raw:
        magic = raw.read(3)
    if document.encoding == "utf-8" and magic in (document.head[:3], b"\x1f\x8b\x08"):
        return _wary(shape._replace(is_gzip=magic != document.head[:3]), path, options), path
    with document.open_text() as text, spare.open("w", encoding="utf-8") as copy:
        shutil.copyfileobj(text, copy)
    return _wary(shape, spare, options), spare


def _wary(shape: FileFormat, path: Path, options: ReadOptions) -> FileFormat:
    """The quick parser of UTC times drops an offset, which a collector may begin to write."""
    if shape.start_clock != "local" or parse_zone(options.timezone).key != "UTC":
        return shape
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - 8192))
        if not (shape.is_gzip or re.search(rb":\d\d(\.\d+)?[+-]\d\d", raw.read())):
            return shape
    end = "offset" if shape.end_clock == "local" else shape.end_clock
    return shape._replace(start_clock="offset", end_clock=end)


def _columns(header: Sequence[str], options: ReadOptions, document: Document) -> Columns:
    collector = collector_of(header, options)
    if collector is None:
        raise document.error("name its columns with --bytes-column and the other column flags.")
    return columns_of(header, collector, options, document.name)


def _json_shape(lines: list[str], options: ReadOptions, document: Document) -> FileFormat:
    rows = []
    for line in lines:
        with suppress(ValueError, RecursionError):  # the last line may be half written
            rows.append(json.loads(line))
    rows = [row for row in rows if isinstance(row, dict)]
    if not rows:
        raise document.error("it is not one JSON record a line. Convert it with: jq -c")
    header = list({key: None for row in rows for key in row})
    return _required_shape("json", _columns(header, options, document), rows, document)


def _plain_csv_shape(
    lines: list[str], options: ReadOptions, document: Document
) -> FileFormat | None:
    """None unless the file is as a program writes it: commas, ISO times and bare numbers."""
    try:
        header, *body = csv.reader(lines)
    except csv.Error:
        return None
    is_padded = any(cell != cell.strip() for cell in header)
    if is_padded or len(body) < len(lines) - 1 or not _is_header(header, options):
        return None
    columns = _columns(header, options, document)
    rows = [dict(zip(header, cells, strict=False)) for cells in body if cells != header]
    rows = [row for row in rows if row.get(columns.size)]
    shape = _shape("csv", columns, rows)
    numbers = [
        row.get(name) or "0" for row in rows for name in (columns.size, columns.sampling) if name
    ]
    if shape is None or not all(each.strip().isdigit() for each in numbers):
        return None
    return shape._replace(header=tuple(header))


def _is_header(cells: list[str], options: ReadOptions) -> bool:
    named = options.bytes_column
    return len(cells) > 2 and bool(
        find_column(cells, named) if named else collector_of(cells, options)
    )


def _required_shape(
    kind: Literal["json", "parquet"], columns: Columns, rows: list[Row], document: Document
) -> FileFormat:
    if shape := _shape(kind, columns, rows[:1]):
        return shape
    raise document.error(
        f"{rows[0].get(columns.start or '')!r} is not an ISO 8601 or Unix time. "
        "Name a column that holds one with --time-column."
    )


def _shape(
    kind: Literal["csv", "json", "parquet"], columns: Columns, rows: list[Row]
) -> FileFormat | None:
    starts, ends = (
        {_clock(row[name]) for row in rows if name and str(row.get(name) or "").strip("0.:- ")}
        for name in (columns.start, columns.end)
    )
    if len(starts) > 1 or len(ends) > 1 or None in starts | ends:
        return None
    start = (starts.pop() if starts else None) or "local"
    end = (ends.pop() if ends else None) or start
    if start == "local" and (zone := stated_zone(columns.start or "")):
        if zone == UTC:
            return FileFormat(kind, columns, "utc", "utc" if end == "local" else end)
        if kind == "csv":
            return None
    return FileFormat(kind, columns, start, end)


def _clock(time: object) -> Clock | None:
    if iso := _ISO_TIME.fullmatch(str(time)):
        return "offset" if iso[1] else "local"
    epoch = _EPOCH.fullmatch(str(time))
    return _TICKS[len(epoch[2]) // 3] if epoch else None


def _tidy(document: Document, options: ReadOptions, target: Path) -> FileFormat:
    """Read a table as a person saved it, in memory, and write it again as Parquet."""
    table = read_table(document, lambda cells: _is_header(cells, options))
    if isinstance(table.columns, pd.RangeIndex):
        raise document.error(
            f"no row names the column {options.bytes_column or 'bytes'!r}. "
            "Check --bytes-column, and that the table has a header."
        )
    table = table.loc[:, ~table.columns.duplicated() & (table.columns != "")]
    columns = _columns(list(table.columns), options, document)
    if len(table) and find_unit(table[columns.size].iloc[0].strip("()[]")) not in (None, BYTES):
        raise document.error(f"write {columns.size} as bare bytes, without a unit.")
    # Totals and remarks name no destination, and lack either bytes or a time.
    is_remark = table[columns.size] == ""
    if columns.start:
        is_remark |= ~table[columns.start].str.contains(r"\d")
    table = table[~is_remark | (table[columns.destination] != "")].copy()
    if columns.sampling:
        table[columns.sampling] = table[columns.sampling].str.replace("^1[:/]", "", regex=True)
    numbers = [each for each in (columns.size, columns.sampling, columns.duration) if each]
    values, unit = parse_numbers(table[numbers], options.decimal, document.name)
    if unit:
        raise document.error(f"write {columns.size} as bare bytes, without a unit.")
    table[numbers] = values
    for name in {columns.start, columns.end} - {None}:
        # The end is on the clock that the heading of the start names.
        cells = table[name][table[name] != ""].rename(columns.start)
        table[name] = pd.Series(parse_times(cells, options, document.name), cells.index)
    table.to_parquet(target, index=False)
    return FileFormat("parquet", columns, "offset", "offset")
