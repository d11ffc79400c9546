"""Sum files of one format into the table `sums`, by the quickest way that reads them whole."""

import glob
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb

from tmanom.errors import InputError
from tmanom.ingest.collectors.records.formats import FileFormat
from tmanom.ingest.collectors.records.pmacct import time_in_name
from tmanom.ingest.collectors.records.rewrite import rewrite_csv, rewrite_json
from tmanom.ingest.collectors.records.scan import CUT_SHORT, Scan
from tmanom.ingest.collectors.sums.database import Sums, and_more
from tmanom.ingest.collectors.sums.query import sum_query
from tmanom.ingest.files.documents import Document
from tmanom.ingest.rejects import leave_out, refuse

Files = dict[int, Path]  # what DuckDB reads for each document, by its number


class _UnreadableError(InputError):
    """DuckDB gave up on one of the files, and added nothing."""


def sum_files(
    sums: Sums, file_format: FileFormat, files: Files, documents: Sequence[Document], zone: ZoneInfo
) -> None:
    """Strictly, else leniently, else from copies without the lines that DuckDB cannot read."""
    scan = Scan(file_format, zone)
    with suppress(_UnreadableError):
        if strict := scan.strict():
            return _insert(sums, file_format, files, strict, [], zone)
    try:
        _insert(sums, file_format, files, scan.lenient(), ["fault"], zone)
        # A line of JSON that is not one record may be several, or a part of one.
        damaged = _take_back_broken(sums) if file_format.kind == "json" else []
    except _UnreadableError:
        if file_format.kind == "parquet":
            raise
        damaged = list(files)
    copies = {number: sums.folder / f"{number}-rewritten" for number in damaged}
    for number, copy in copies.items():
        if file_format.kind == "json":
            rewrite_json(documents[number], copy)
        else:
            rewrite_csv(documents[number], copy, len(file_format.header))
    if copies:
        unpacked = file_format._replace(is_gzip=False)
        _insert(sums, unpacked, copies, Scan(unpacked, zone).lenient(), ["fault"], zone)
    return _reject_faults(sums)


def _insert(
    sums: Sums, file_format: FileFormat, files: Files, records: str, keys: list[str], zone: ZoneInfo
) -> None:
    columns, names = file_format.columns, [sums.sources[number] for number in files]
    values: dict[str, object] = {
        "files": [glob.escape(str(path.absolute())) for path in files.values()],
        "numbers": list(files),
    }
    if columns.start is None:
        values["stamps"] = [time_in_name(Path(name), zone) for name in names]
    varies = {"file": len(files) > 1, "exporter": columns.exporter != columns.origin}
    keys = [*keys, *filter(varies.get, varies)]
    query = sum_query(records, sums.step_seconds, keys, columns.measures)
    try:
        sums.database.execute(
            f"INSERT INTO sums SELECT * REPLACE ($numbers[file + 1] AS file) FROM ({query})", values
        )
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, UnicodeError) as error:
        summary = " ".join(str(error).split("Possible")[0].split())[:400]
        name = and_more(names[0], len(names))
        raise _UnreadableError(f"{name}: it cannot be read: {summary}") from None


def _take_back_broken(sums: Sums) -> list[int]:
    """Delete the sums of the files that have a row without bytes, and return those files."""
    broken = f"SELECT DISTINCT file FROM sums WHERE fault = '{CUT_SHORT}'"
    if numbers := [number for (number,) in sums.rows(broken)]:
        sums.database.execute(f"DELETE FROM sums WHERE file IN ({broken})")
    return numbers


def _reject_faults(sums: Sums) -> None:
    found = sums.rows(f"""
        SELECT file, min(fault), sum(records)::BIGINT FROM sums WHERE fault != ''
        GROUP BY file, fault = '{CUT_SHORT}' ORDER BY ALL
    """)
    for number, fault, rows in found:
        name = sums.sources[number]
        if fault == CUT_SHORT:
            leave_out(name, f"{name}: left out rows that have no bytes or are cut short.", rows)
        else:
            refuse(name, f"{name}: {fault}. Correct its row.", rows)
    if found:
        sums.database.execute("DELETE FROM sums WHERE fault != ''")
