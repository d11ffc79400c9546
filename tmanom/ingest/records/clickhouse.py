"""Flow records in ClickHouse, summed by the server through its HTTP interface."""

import glob
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import duckdb
import pandas as pd

from tmanom.errors import UsageError
from tmanom.ingest.context import Context, Span
from tmanom.ingest.records.bins import note_partial_bins
from tmanom.ingest.records.columns import columns_of, conditions
from tmanom.ingest.records.matrix import to_matrices
from tmanom.ingest.records.query import (
    IS_SAMPLING,
    IS_SIZE,
    MAX_BYTES,
    MAX_RECORD_SECONDS,
    MAX_SAMPLING_RATE,
    SUMS,
    Select,
)
from tmanom.ingest.records.sums import IMPOSSIBLE, Sums, open_sums
from tmanom.ingest.servers.server import Server, span_to_ask
from tmanom.traffic.matrix import TrafficMatrix

_AKVORADO = {
    "table": "flows_5m0s",
    "time_column": "TimeReceived",
    "origin_column": "ExporterSite",
    "destination_column": "DstNetSite",
    "bytes_column": "Bytes",
    "sampling_column": "SamplingRate",
}
_ENTERS_THE_NETWORK = "InIfBoundary=external"  # so that traffic counts once, at its first router
_ROLL_UP = re.compile(r"_(?:(\d+)h)?(?:(\d+)m)?(\d+)s(?:_\w+)?$")  # as in flows_1h0m0s
_NUMBER = re.compile(r"^(?!Agg|Array|Map|Tuple).*\b(?:U?Int|Float)\d+\)*$")
_NOT_SUMS = "it did not answer with sums. Give the address of its HTTP interface."


def read_clickhouse(address: str, context: Context) -> TrafficMatrix:
    with _summed(address, context) as (sums, table):
        [traffic] = to_matrices(sums).values()
    if context.measure == "bits":
        context.report.record_servers.append(address)
    if table.columns.end or table.columns.duration:
        note_partial_bins(traffic, context)
    span = pd.to_datetime([table.starts.start, table.starts.stop], unit="s", utc=True)
    return traffic.between(*span)


def raw_table(address: str, context: Context, spans: Sequence[Span]) -> "Table":
    """The records of `spans`. Akvorado's roll-ups lack the addresses and ports of its raw table."""
    options = _with_preset(context).options if context.options.preset else context.options
    if options.preset:
        options = replace(options, table=_ROLL_UP.sub("", str(options.table)))
    first, stop = min(start for start, _ in spans), max(end for _, end in spans)
    since, until = pd.to_datetime([first, stop], unit="s", utc=True)
    server = Server("ClickHouse", address, context)
    context = replace(context, options=options, source=server.name, since=since, until=until)
    return Table(server, context, spans)


def counted_records(table: "Table") -> str:
    """A query of the table's records that count, as in `files.counted_records`.

    It has the table's own columns too. Only sums have travelled for it.
    """
    with open_sums([table.context.source], table.context) as sums:
        sums.choose_step(0)
        sums.fill(lambda: table.insert(sums), [table.columns])
        sums.name_nodes()

        def lookup(key: str, value: str, absent: str) -> str:
            pairs = sums.rows(f"SELECT DISTINCT {key}, {value}::VARCHAR FROM named")
            keys, values = (
                ", ".join(map(table.literal, side)) for side in zip(*pairs, strict=True)
            )
            return f"transform({table.key(key)}, [{keys}], [{values}], '{absent}')"

        route = "concat({}, ' ', {}, ' ', {}, ' ', {})"
        parts = ("exporter", "inlet", "origin", "destination")
        own = route.format(*map(table.key, parts))
        kept = sums.rows(f"SELECT DISTINCT {route.format(*parts)} FROM named WHERE is_egress")
        routes = ", ".join(table.literal(key) for (key,) in [("",), *kept])
        rate = lookup("exporter", "(max(factor) OVER (PARTITION BY exporter))", "1")
        return f"""
            SELECT *, {lookup("origin", "from_node", "")} AS tm_from_node,
                {lookup("destination", "to_node", "")} AS tm_to_node,
                if(tm_states_rate, 1, toFloat64({rate})) AS tm_factor
            FROM ({table.records(sums.step_seconds)})
            WHERE tm_fault = '' AND (NOT tm_is_egress OR {own} IN ({routes}))"""


@contextmanager
def _summed(address: str, context: Context) -> Iterator[tuple[Sums, "Table"]]:
    server = Server("ClickHouse", address, context)
    context = _with_preset(context) if context.options.preset else context
    context = context.about(server.name)
    context.use("table", "preset")
    if not context.options.bytes_column:
        raise UsageError("--table needs --bytes-column and the other column flags, or a --preset.")
    with open_sums([server.name], context) as sums:
        roll_up = _ROLL_UP.search(str(context.options.table))
        hours, minutes, seconds = map(int, roll_up.groups("0")) if roll_up else (0, 0, 0)
        sums.choose_step(3600 * hours + 60 * minutes + seconds)
        table = Table(server, context)
        sums.fill(lambda: table.insert(sums), [table.columns])
        yield sums, table


def _with_preset(context: Context) -> Context:
    """The user's own flags come before the preset's."""
    options = context.options
    settings = {flag: getattr(options, flag) or name for flag, name in _AKVORADO.items()}
    if options.series:
        del settings["origin_column"], settings["destination_column"]
    where = options.where or []
    if not any(test.column == "InIfBoundary" for test in conditions(options)):
        where = [*where, _ENTERS_THE_NETWORK]
    return context.with_options(**settings, where=where)


class Table(Select):
    unnest = "arrayJoin"

    def __init__(self, server: Server, context: Context, spans: Sequence[Span] = ()) -> None:
        """Without `spans`, it holds all of the context's span."""
        self._server, self.context, self._spans, self.starts = server, context, spans, range(0)
        self._name = ".".join(
            _quoted(part, "`") for part in str(context.options.table).split(".", 1)
        )
        reply = server.get("/", {"query": f"DESCRIBE TABLE {self._name} FORMAT TabSeparatedRaw"})
        rows = (line.split("\t") for line in reply.content.decode(errors="replace").splitlines())
        self.types = {row[0]: row[1] for row in rows if row[1:]}
        if not self.types:
            raise context.error(_NOT_SUMS)
        columns = columns_of(list(self.types), context)
        # A column may have a usual name and yet hold something else.
        kinds = dict.fromkeys(("packets", "flows", "sampling", "duration", "reply_size"), _NUMBER)
        kinds |= dict.fromkeys(("end", "received"), re.compile("DateTime|UInt32"))
        flags = vars(context.options).values()
        unfit: dict[str, Any] = {
            part: None
            for part, kind in kinds.items()
            if (name := getattr(columns, part))
            and name not in flags
            and not kind.search(self.types[name])
        }
        super().__init__(columns._replace(**unfit), list(self.types))

    def insert(self, sums: Sums) -> None:
        self.starts = span_to_ask(self.context, sums.step_seconds)
        if self.columns.received and self.is_replay():
            self.columns = self.columns._replace(received=None)
        reply = sums.folder / "reply.csv"
        with reply.open("wb") as file:
            self._server.get("/", _request(self.sums(sums.step_seconds)), save_to=file)
        try:
            sums.database.execute(
                "INSERT INTO sums FROM read_csv(?, columns = ?, auto_detect = false, "
                "quote = '\"', allow_quoted_nulls = false)",
                [glob.escape(str(reply)), SUMS],
            )
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            raise self.context.error(_NOT_SUMS) from None
        is_sum = f"first_bin <= last_bin AND bytes BETWEEN 0 AND {MAX_BYTES * MAX_SAMPLING_RATE}"
        is_row = f"file = 0 AND records BETWEEN 1 AND {MAX_BYTES} AND (fault != '' OR {is_sum})"
        if sums.rows(f"FROM sums WHERE ({is_row}) IS NOT TRUE LIMIT 1"):
            raise self.context.error(_NOT_SUMS)

    def frame(self, query: str, names: list[str]) -> pd.DataFrame:
        return pd.read_csv(io.BytesIO(self._server.get("/", _request(query)).content), names=names)

    def literal(self, text: str) -> str:
        return _quoted(text, "'")

    def cell(self, column: str) -> str:
        return _quoted(column, "`")

    def text(self, column: str) -> str:
        spell = "IPv6NumToString" if "FixedString(16)" in self.types[column] else "toString"
        return f"coalesce({spell}({self.cell(column)}), '')"

    def number(self, column: str) -> str:
        number = f"toFloat64({self.cell(column)})"
        return f"coalesce({number}, 0)" if column == self.columns.size else number

    def seconds(self, column: str | None) -> str:
        return f"coalesce(toFloat64(toDateTime({self.cell(str(column))})), 0)"

    def fault(self) -> str:
        return f"if({IS_SIZE} AND {IS_SAMPLING}, '', '{IMPOSSIBLE}')"

    def source(self) -> str:
        """The span is tested on the bare columns, so that the table's index serves."""
        columns = self.columns
        start = end = self.cell(str(columns.start))
        if columns.end:
            end = f"greatest({start}, coalesce({self.cell(columns.end)}, {start}))"
        elif columns.duration:
            end = f"{start} + {MAX_RECORD_SECONDS}"
        tests = []
        for span in self._spans or [(self.starts.start, self.starts.stop)]:
            first, stop = (f"toDateTime({time})" for time in span)
            tests.append(f"{end} >= {first} AND {start} < {stop}")
            if columns.received:
                tests.append(f"{self.cell(columns.received)} BETWEEN {first} AND {stop} + 3600")
        in_span = f"({' OR '.join(tests)})"
        return f"{self._name} WHERE {' AND '.join([in_span, *self.conditions()])}"


def _request(query: str) -> dict[str, object]:
    """Unless it waits, the server reports a late failure at the end of a successful reply."""
    return {"query": f"{query} FORMAT CSV", "wait_end_of_query": 1}


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
