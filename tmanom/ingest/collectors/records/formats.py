"""A look at the top of each file of flow records, to learn how DuckDB must read it."""

import csv
import json
import re
from datetime import UTC
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tmanom.ingest.collectors.records import nfdump
from tmanom.ingest.collectors.records.clocks import Clocks, clocks_of, is_plain
from tmanom.ingest.collectors.records.columns import (
    JSON_START,
    SAMPLE_ROWS,
    Columns,
    checked_for_sums,
    columns_of,
    is_header,
    with_absent_keys,
)
from tmanom.ingest.collectors.records.in_memory import save_as_parquet
from tmanom.ingest.collectors.records.rewrite import (
    BROKEN,
    MAX_RECORD_CHARACTERS,
    copy_as_utf8,
    json_records,
    open_leniently,
)
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.zones import stated_zone
from tmanom.traffic.quantities import parse_zone

_TAIL_BYTES = 8192
_GZIP = b"\x1f\x8b\x08"
_MARKER = re.compile(r"--(START|END) \(|No matching flows|[\s\[\]]*$")


class FileFormat(NamedTuple):
    """Files of one format are read by one query."""

    kind: Literal["csv", "json", "parquet"]
    columns: Columns
    clocks: Clocks  # of each of `columns.times`
    header: tuple[str, ...] = ()  # of a CSV file
    is_gzip: bool = False


def format_of(
    document: Document, path: Path, spare: Path, options: ReadOptions
) -> tuple[FileFormat, Path] | None:
    """How to read the file at `path`, or a copy of it made at `spare`; None if it has no record."""
    if document.head.startswith(b"PAR1"):
        found = _parquet_format(document, path, options)
        return found and (found, path)
    if problem := nfdump.other_output(document.opening):
        raise document.error(problem)
    if JSON_START.search(document.opening):
        if not (found := _json_format(document, options)):
            return None
    elif not (lines := _first_lines(document)):
        return None
    elif not (found := _csv_format(lines, options, document.name)):
        columns = save_as_parquet(document, spare, options)
        return FileFormat("parquet", columns, tuple("offset" for _ in columns.times)), spare
    with path.open("rb") as raw:
        magic = raw.read(len(_GZIP))
    if document.encoding == "utf-8" and (magic == _GZIP or document.head.startswith(magic)):
        found = found._replace(is_gzip=magic == _GZIP)
    else:
        copy_as_utf8(document, path := spare)
    return _allowing_offsets(found, path, options), path


def _allowing_offsets(found: FileFormat, path: Path, options: ReadOptions) -> FileFormat:
    """The quick parser of UTC times drops an offset, which a collector may begin to write."""
    if "local" not in found.clocks or parse_zone(options.timezone).key != "UTC":
        return found
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        if not (found.is_gzip or re.search(rb":\d\d(\.\d+)?[+-]\d\d", raw.read())):
            return found
    clocks: Clocks = tuple("offset" if each == "local" else each for each in found.clocks)
    return found._replace(clocks=clocks)


def _parquet_format(document: Document, path: Path, options: ReadOptions) -> FileFormat | None:
    try:
        with pq.ParquetFile(path) as file:
            batch = next(file.iter_batches(SAMPLE_ROWS), None)
        if batch is None:
            return None
        columns = columns_of(batch.schema.names, options, document.name)
        times = batch.select([*dict.fromkeys(columns.times)])
        # As text, since a stray may lie beyond the years that Python has.
        fields = (
            field.with_type(pa.string()) if pa.types.is_temporal(field.type) else field
            for field in times.schema
        )
        rows = times.cast(pa.schema(fields)).to_pylist()
    except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
        raise document.damaged(error) from error
    return FileFormat("parquet", columns, clocks_of(columns.times, rows, document.name))


def _json_format(document: Document, options: ReadOptions) -> FileFormat | None:
    with open_leniently(document) as text:
        whole = (json.loads(record) for record in json_records(text) if record != BROKEN)
        records = (row for row in whole if not str(row.get("event_type")).startswith("purge_"))
        rows = list(islice(records, SAMPLE_ROWS))
    if not rows and "purge_" not in document.opening:
        raise document.damaged("it holds no whole JSON record")
    if not rows:
        return None
    header = with_absent_keys([*{key: None for row in rows for key in row}], options)
    columns = checked_for_sums(columns_of(header, options, document.name), rows, options)
    return FileFormat("json", columns, clocks_of(columns.times, rows, document.name))


def _first_lines(document: Document) -> list[str]:
    """Without the collectors' markers. There are none if nfdump's summary comes first."""
    with open_leniently(document) as text:
        lines = iter(lambda: text.readline(MAX_RECORD_CHARACTERS), "")
        first = list(islice((line for line in lines if not _MARKER.match(line)), SAMPLE_ROWS))
    return [] if "Summary\n" in first[:2] else first


def _csv_format(lines: list[str], options: ReadOptions, name: str) -> FileFormat | None:
    """None unless the file is as a program writes it: commas, ISO times and bare numbers."""
    try:
        header, *body = csv.reader(lines)
    except csv.Error:
        return None
    is_clean = all(cell == cell.strip() and cell.isprintable() for cell in header)
    if not is_clean or len(body) < len(lines) - 1 or not is_header(header, options):
        return None
    columns = columns_of(header, options, name)
    rows = [dict(zip(header, cells, strict=False)) for cells in body if cells != header]
    rows = [row for row in rows if row.get(columns.size)]
    columns = checked_for_sums(columns, rows, options)
    numbers = (
        row.get(each or "") or "0" for row in rows for each in (columns.size, columns.sampling)
    )
    if (
        all(number.strip().isdigit() for number in numbers)
        and all(is_plain([row.get(each) for row in rows]) for each in columns.times)
        and stated_zone(columns.start or "") in (None, UTC)
    ):
        return FileFormat("csv", columns, clocks_of(columns.times, rows, name), tuple(header))
    return None
