"""The way in to flow records and servers. Engines are imported only once they are needed."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tmanom.errors import InputError, UsageError
from tmanom.ingest.collectors.records.columns import JSON_START, collector_of
from tmanom.ingest.collectors.records.nfdump import other_output
from tmanom.ingest.files.documents import Document
from tmanom.ingest.flags import use
from tmanom.ingest.measures import flag_of
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.units import counted
from tmanom.traffic.matrix import TrafficMatrix

# What nfdump and pmacct write for an interval without traffic.
NO_RECORDS = re.compile(
    r'\[?\s*No matching flows|\[\s*\]\s*$|--START \(|\{"event_type": "purge_init"'
)
_RECORD_FLAGS = (
    *("time_column", "end_column", "origin_column", "destination_column", "bytes_column"),
    *("sampling_column", "sampling_rate", "where", "packets_column", "flow_counts_column"),
)


def is_server(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def read_server(
    source: str, options: ReadOptions, since: pd.Timestamp | None, until: pd.Timestamp | None
) -> TrafficMatrix:
    """The whole bins from `since` to `until`; --span and --start stand in for either."""
    if counted() != "bits" and not (options.query or options.table or options.preset):
        raise UsageError(f"{flag_of(counted())}: a server needs {flag_of(counted(), '_query')}.")
    if bool(options.query) == bool(options.table or options.preset):
        raise UsageError(
            "a server needs either --query (Prometheus), or --table or --preset (ClickHouse)."
        )
    use("span", "start", "timezone", "credentials")
    if options.query:
        from tmanom.ingest.collectors.servers.prometheus import read_prometheus

        use("query", "packets_query", "flow_counts_query", "series_labels", "sample_time", "tenant")
        return read_prometheus(source, options, since, until)
    from tmanom.ingest.collectors.servers.clickhouse import read_clickhouse

    use("table", "preset", *_RECORD_FLAGS)
    return read_clickhouse(source, options, since, until)


def recognises(path: Path, options: ReadOptions) -> bool:
    """Whether `read_files` is the reader of this file, judged by its first few kilobytes."""
    return _is_reply(path) or holds_records(path, options)


def holds_records(path: Path, options: ReadOptions) -> bool:
    """Whether the file holds flow records, whose bytes add to those of other files."""
    if options.bytes_column:
        return True
    text = _start_of(path)
    if "\0" in text:
        return False
    if NO_RECORDS.match(text) or other_output(text):
        return True
    if JSON_START.search(text):
        headers = [re.findall(r'"(\w+)" *:', text)]
    else:
        lines = [line for line in text.splitlines() if re.search("(?i)byt", line)]
        headers = [re.split(r'"?[,;|\t]"?', line) for line in lines[:3]]
    return any(collector_of(each, options) for each in headers)


def read_files(paths: Sequence[Path], options: ReadOptions) -> TrafficMatrix:
    """One matrix from files that `recognises` accepts. Partly covered bins are kept."""
    replies = [path for path in paths if _is_reply(path)]
    if not replies:
        return add_records(None, paths, options)
    if len(replies) < len(paths):
        raise InputError(
            f"{replies[0]} is a Prometheus reply among flow records. Convert each kind apart."
        )
    from tmanom.ingest.collectors.servers.prometheus import read_replies

    use("query", "series_labels", "sample_time")
    return read_replies(replies, options)


def add_records(
    earlier: TrafficMatrix | None,
    paths: Sequence[Path],
    options: ReadOptions,
    now: pd.Timestamp | None = None,
) -> TrafficMatrix:
    """`earlier` plus the flow records in `paths`: what one read of all the files would give.

    Each file must be added once. Raises NoRowsError if `paths` hold no record.
    A tick gives its time as `now`, by which strays are told even in a file of few records.
    """
    from tmanom.ingest.collectors.records.read import read_records

    use("timezone", *_RECORD_FLAGS)
    return read_records(paths, options, earlier, now)


def _is_reply(path: Path) -> bool:
    return bool(re.match(r'(?s)\{.*"(resultType|errorType)" *:', _start_of(path)))


def _start_of(path: Path) -> str:
    document = Document.of(path)
    return document.head.decode(document.encoding, "replace").lstrip()
