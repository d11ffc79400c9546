"""Flow records in ClickHouse, summed by the server through its HTTP interface."""

import glob
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from tmanom.errors import InputError, UsageError
from tmanom.ingest.collectors.bins import fill_zeros
from tmanom.ingest.collectors.conditions import conditions, filters
from tmanom.ingest.collectors.servers.server import Server, span_to_ask
from tmanom.ingest.collectors.sums.counted import (
    FLOW_COLUMNS,
    PACKET_COLUMNS,
    has_ports,
    report_uncounted,
)
from tmanom.ingest.collectors.sums.database import Sums, open_sums
from tmanom.ingest.collectors.sums.matrix import MatrixBuilder
from tmanom.ingest.collectors.sums.query import (
    IS_SAMPLING,
    IS_SIZE,
    MAX_BYTES,
    MAX_SAMPLING_RATE,
    SUMS,
    step_of,
    sum_query,
)
from tmanom.ingest.collectors.sums.strays import leave_out_strays
from tmanom.ingest.measures import FIELDS, beside_bits
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import find_column
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

AKVORADO = {
    "table": "flows_5m0s",
    "time_column": "TimeReceived",
    "origin_column": "ExporterSite",
    "destination_column": "DstNetSite",
    "bytes_column": "Bytes",
    "sampling_column": "SamplingRate",
}
_ENTERS_THE_NETWORK = "InIfBoundary=external"  # so that traffic counts once, at its first router
_DIRECTION = "FlowDirection"  # from Akvorado 2.1
_NUMBER = re.compile(r"^(?!Agg|Array|Map|Tuple).*\b(?:U?Int|Float)\d+\)*$")
_EXPORTERS = ("ExporterAddress", "ExporterName")


def read_clickhouse(
    address: str, options: ReadOptions, since: pd.Timestamp | None, until: pd.Timestamp | None
) -> TrafficMatrix:
    server = Server("ClickHouse", address, options)
    options = _with_preset(options) if options.preset else options
    step = step_of(options)
    starts = span_to_ask(options, step, since, until)
    builder = MatrixBuilder(options)
    types = _column_types(server, options) if options.preset or beside_bits(options) else {}
    counts = _counts(types, options)
    query = query_for(options, starts, _exporter_with_directions(types, options), counts)
    # Unless it waits, the server reports a late failure at the end of a successful reply.
    request = {"query": query, "wait_end_of_query": 1}
    with open_sums([server.name], step) as sums:
        reply = sums.folder / "reply.csv"
        with reply.open("wb") as file:
            server.get("/", request, save_to=file)
        if not _loads(sums, reply):
            raise InputError(
                f"{server.name} did not answer with sums. Give the address of its HTTP interface."
            )
        sums.leave_out("isnan(first_bin)", "with an impossible size or sampling rate.")
        leave_out_strays(sums, until)
        traffic = builder.build(sums, counts, has_rates=bool(options.sampling_column))
    report_uncounted(traffic, options, server.name)
    fill_zeros(traffic)
    first, stop = (pd.Timestamp(each, unit="s", tz="UTC") for each in (starts.start, starts.stop))
    return traffic.rows(traffic.row_at(first), traffic.row_at(stop))


def _loads(sums: Sums, reply: Path) -> bool:
    """Insert the rows of `reply`, and say whether they are what the query can give."""
    try:
        sums.database.execute(
            "INSERT INTO sums FROM read_csv(?, columns = ?, auto_detect = false, quote = '\"')",
            [glob.escape(str(reply)), SUMS],
        )
    except (duckdb.InvalidInputException, duckdb.ConversionException):
        return False
    return not sums.rows(f"""
        SELECT 1 FROM sums WHERE (file = 0 AND records BETWEEN 1 AND {MAX_BYTES} AND (
            isnan(first_bin) OR (
                first_bin <= last_bin AND least(head, middle, tail) >= 0
                AND head + middle + tail <= {MAX_BYTES * MAX_SAMPLING_RATE}
            )
        )) IS NOT TRUE LIMIT 1
    """)


def _column_types(server: Server, options: ReadOptions) -> dict[str, str]:
    if not options.table:
        return {}
    reply = server.get("/", {"query": f"DESCRIBE TABLE {_table(options)} FORMAT TabSeparated"})
    rows = (line.split("\t") for line in reply.content.decode(errors="replace").splitlines())
    return {row[0]: row[1] for row in rows if row[1:]}


def _counts(types: dict[str, str], options: ReadOptions) -> dict[Measure, str]:
    """A row's packets and flows in SQL. Roll-ups have neither source ports nor end times."""
    numbers = [name for name, kind in types.items() if _NUMBER.search(kind)]
    columns: dict[Measure, str | None] = {
        "packets": options.packets_column or find_column(numbers, *PACKET_COLUMNS),
        "flows": options.flow_counts_column or find_column(numbers, *FLOW_COLUMNS),
    }
    counts: dict[Measure, str] = {"flows": "1"} if options.end_column or has_ports([*types]) else {}
    counts |= {each: _quoted(name, "`") for each, name in columns.items() if name}
    return {each: counts[each] for each in beside_bits(options) if each in counts}


def _exporter_with_directions(names: dict[str, str], options: ReadOptions) -> str | None:
    """The column of exporters, if Akvorado may hold traffic both as it came and as it left."""
    if not options.preset or any(each.column == _DIRECTION for each in conditions(options)):
        return None
    if _DIRECTION not in names:
        return None
    return next(filter(names.__contains__, _EXPORTERS), options.origin_column)


def query_for(
    options: ReadOptions, starts: range, exporter: str | None, counts: dict[Measure, str]
) -> str:
    """With the column of an `exporter`, its egress records count only where it sent no others."""

    def column(part: str) -> str:
        if not (name := getattr(options, f"{part}_column")):
            raise UsageError(f"--table needs --{part}-column, or a --preset.")
        return _quoted(name, "`")

    def text(part: str) -> str:
        return f"coalesce(toString({column(part)}), '')"

    start = column("time")
    end = f"greatest({start}, coalesce({column('end')}, {start}))" if options.end_column else start
    sampling = f"toFloat64(coalesce({column('sampling')}, 0))" if options.sampling_column else "0"
    tests = [f"{end} >= toDateTime({starts.start})", f"{start} < toDateTime({starts.stop})"]
    tests += filters(
        conditions(options),
        lambda name: f"toString({_quoted(name, '`')})",
        lambda v: _quoted(v, "'"),
    )
    table = _table(options)
    packets, flows = (f"coalesce(toFloat64({counts.get(each, 0)}), nan)" for each in FIELDS)
    if exporter:
        key = f"toString({_quoted(exporter, '`')}), intDiv(toUInt32({start}), {starts.step})"
        is_egress = f"toString({_DIRECTION}) = 'egress'"
        others = f"SELECT {key} FROM {table} WHERE {' AND '.join(tests)} AND NOT {is_egress}"
        tests.append(f"(NOT {is_egress} OR ({key}) GLOBAL NOT IN ({others}))")
    # An alias hides a column of the same name here, so the table is read under unlikely ones.
    records = f"""
        SELECT tm_from AS origin, tm_to AS destination, tm_size AS size,
            tm_rate AS sampling, tm_end AS ended,
            tm_packets AS packet_count, tm_flows AS flow_count,
            if({IS_SIZE} AND {IS_SAMPLING}, tm_start, nan) AS began
        FROM (
            SELECT {text("origin")} AS tm_from, {text("destination")} AS tm_to,
                toFloat64(coalesce({column("bytes")}, 0)) AS tm_size, {sampling} AS tm_rate,
                {packets} AS tm_packets, {flows} AS tm_flows,
                toFloat64(toDateTime({start})) AS tm_start, toFloat64(toDateTime({end})) AS tm_end
            FROM {table} WHERE {" AND ".join(tests)}
        )"""
    return f"{sum_query(records, starts.step, measures=counts)} FORMAT CSV"


def _with_preset(options: ReadOptions) -> ReadOptions:
    """The user's own flags come before the preset's."""
    settings: dict[str, Any] = {key: getattr(options, key) or AKVORADO[key] for key in AKVORADO}
    if settings["table"].endswith(AKVORADO["table"]) and step_of(options).total_seconds() % 300:
        raise UsageError(
            "--step must be a multiple of 5min, or give a finer --table such as flows."
        )
    where = options.where or []
    if not any(each.column == "InIfBoundary" for each in conditions(options)):
        where = [*where, _ENTERS_THE_NETWORK]
    return replace(options, **settings, where=where)


def _table(options: ReadOptions) -> str:
    return ".".join(_quoted(part, "`") for part in str(options.table).split(".", 1))


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
