"""Flow records as they count, and their sums, in SQL that DuckDB and ClickHouse both run.

What is added to a record's own columns begins with tm_. In ClickHouse an alias hides a column of
the same name.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv6Address

import numpy as np
import pandas as pd

from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.records.columns import TICKS_A_SECOND, Columns

MAX_BYTES = 1e18
MAX_SAMPLING_RATE = 1e10
MAX_RECORD_SECONDS = 25 * 3600  # the total of a day on which the clocks go back
IS_SIZE = f"tm_size BETWEEN 0 AND {MAX_BYTES}"
IS_SAMPLING = f"(tm_sampling = 0 OR tm_sampling BETWEEN 1 AND {MAX_SAMPLING_RATE})"
UNKNOWN = "(1e308 * 10 * 0)"  # NaN, for which the engines have no spelling in common
HAS_REPLY = "has a reply"  # the fault of a record whose ends cannot be turned round
# A record may wait this long for its export, and a good clock may be this far ahead.
_MAX_EXPORT_LAG, _MAX_CLOCK_LEAD = 1800, 300
_EGRESS = ("egress", "e", "1", "1.0", "out", "output", "outbound", "outgoing", "tx")
_REPLAY_SPAN, _BURST = 900, 20  # seconds: see `Select.is_replay`

# The columns of the sums: first those by which records are grouped.
KEYS = {
    "file": "INTEGER",
    **dict.fromkeys(("fault", "exporter", "origin", "destination", "inlet"), "VARCHAR"),
    **dict.fromkeys(("is_egress", "is_misdated", "states_rate"), "BOOLEAN"),
    **dict.fromkeys(("first_bin", "last_bin"), "DOUBLE"),
}
# Of one record: see `Select.records`.
COUNTS = ("began", "ended", "sampling", "bytes", "packets", "flows")
# A record is spread evenly over its duration, yet never cut into a row a bin. Those with the same
# first and last bin have a total, a pace a second, and an opening: their share of the first bin.
_SPREAD = [f"{name}{part}" for name in ("bytes", "packets") for part in ("", "_pace", "_opening")]
SUMS = KEYS | dict.fromkeys(
    ("records", "earliest", "longest", "stated_rate", *_SPREAD, "flows"), "DOUBLE"
)

Timely = Callable[[str, str], str]  # a test of a record, from the SQL of its start and its end


class Select(ABC):
    """The records of one table, or of files of one format. A subclass knows its engine's cells."""

    unnest: str  # the function that gives a row for each item of a list

    def __init__(self, columns: Columns, header: Sequence[str]) -> None:
        self.columns, self.header = columns, tuple(header)

    @abstractmethod
    def cell(self, column: str) -> str: ...

    @abstractmethod
    def text(self, column: str) -> str:
        """The cell as text, which is empty and never null where it is not set."""

    @abstractmethod
    def number(self, column: str) -> str: ...

    @abstractmethod
    def seconds(self, column: str | None) -> str: ...

    @abstractmethod
    def literal(self, text: str) -> str: ...

    @abstractmethod
    def source(self) -> str:
        """What follows FROM, with any WHERE."""

    @abstractmethod
    def fault(self) -> str:
        """Why a row is no record, or ''. It may use the columns that `_parts` adds."""

    @abstractmethod
    def frame(self, query: str, names: list[str]) -> pd.DataFrame: ...

    def file(self) -> str:
        return "0"

    def key(self, name: str) -> str:
        """The column of `records` that holds this one of `KEYS`, as the sums have it."""
        is_origin = name == "exporter" and self.columns.exporter in (None, self.columns.origin)
        return "tm_origin" if is_origin else f"tm_{name}"

    def conditions(self, fold: str = "({})") -> list[str]:
        """The tests of --where. Several wanted values of one column are alternatives."""
        values: dict[tuple[str, str], list[str]] = defaultdict(list)
        for column, operator, value in self.columns.conditions:
            spellings = (fold.format(self.literal(text)) for text in _spellings(value))
            values[column, "IN" if operator == "=" else "NOT IN"] += spellings
        return [
            f"{fold.format(self.text(column))} {test} ({', '.join(listed)})"
            for (column, test), listed in values.items()
        ]

    def records(self, step_seconds: int, only: Timely | None = None) -> str:
        """A row for each record and each reply, with its own columns and these others.

        tm_began and tm_ended are Unix times. tm_bytes and tm_packets are scaled by the record's
        own sampling rate, and the latter is NaN where it is not told, as tm_flows is. There is
        also one for each of `KEYS`. In a reply, tm_origin and tm_destination are turned round.
        """
        columns, step = self.columns, step_seconds
        turns = bool(columns.reply_size and columns.reply_origin)
        fault = self.fault()
        if columns.reply_size and not turns:  # some routers only repeat the size there
            fault = f"if(tm_reply_size > 0 AND tm_reply_size != tm_size, '{HAS_REPLY}', {fault})"
        began, ended, is_misdated = self._times()

        def either(forward: str, reply: str) -> str:
            return f"if(tm_is_reply = 1, {reply}, {forward})" if turns else forward

        size, packets = either("tm_size", "tm_reply_size"), either("tm_count", "tm_reply_count")
        # Some firewalls export bytes with 0 packets.
        is_told = f"{packets} <= {MAX_BYTES} AND ({packets} > 0 OR {packets} = 0 AND {size} = 0)"
        return f"""
            SELECT *, {either("tm_from", "tm_reply_from")} AS tm_origin,
                {either("tm_to", "tm_reply_to")} AS tm_destination,
                {size} * greatest(tm_sampling, 1) AS tm_bytes,
                if({is_told}, {packets}, {UNKNOWN}) * greatest(tm_sampling, 1) AS tm_packets,
                if(tm_stated_flows BETWEEN 0 AND {MAX_BYTES}, tm_stated_flows, {UNKNOWN})
                    AS tm_flows,
                tm_sampling > 0 AS tm_states_rate,
                floor(tm_began / {step}) AS tm_first_bin,
                greatest(ceil(tm_ended / {step}) - 1, tm_first_bin) AS tm_last_bin
            FROM (
                SELECT *, {fault} AS tm_fault, {is_misdated} AS tm_is_misdated,
                    {began} AS tm_began, {ended} AS tm_ended,
                    {f"{self.unnest}([0, 1])" if turns else "0"} AS tm_is_reply
                FROM ({self._parts(only and only(began, ended))})
            ) {"WHERE tm_is_reply = 0 OR tm_reply_size > 0 AND tm_fault = ''" if turns else ""}"""

    def sums(self, step_seconds: int, records: str | None = None) -> str:
        """The columns of `SUMS`. Flows are not scaled: a sampled one stands for no known number."""
        columns, step = self.columns, step_seconds
        # Each key slows the grouping, so those that cannot vary are left out.
        fixed = {
            "file": self.file() if self.file().isdigit() else None,
            "exporter": None if self.key("exporter") == "tm_exporter" else "tm_origin",
            "inlet": None if columns.direction and columns.inlet else "''",
            "is_egress": None if columns.direction else "0",
            "is_misdated": None if columns.received else "0",
        }
        totals = ["count(*)", "min(tm_began)", "max(tm_ended - tm_began)", "max(tm_sampling)"]
        for name in ("tm_bytes", "tm_packets" if columns.packets else None):
            pace = f"{name} / greatest(tm_ended - tm_began, 1e-9)"
            opening = f"{pace} * ((tm_first_bin + 1) * {step} - tm_began)"
            totals += [f"sum({part})" if name else UNKNOWN for part in (name, pace, opening)]
        totals.append("sum(tm_flows)" if "flows" in columns.measures else UNKNOWN)
        selected = [*(fixed.get(key) or f"tm_{key}" for key in KEYS), *totals]
        return f"""
            SELECT {", ".join(f"{sql} AS tm_sum{at}" for at, sql in enumerate(selected))}
            FROM ({records or self.records(step)})
            GROUP BY {", ".join(f"tm_{key}" for key in KEYS if not fixed.get(key))}"""

    def is_replay(self) -> bool:
        """Whether the records were sent to the collector later, so that their receipt says nothing.

        A wrong clock runs as fast as a right one. In a replay, hours arrive within minutes, or
        all arrive at once. It begins with its oldest records, so a look at those mostly settles it.
        """
        timed = f"SELECT * FROM ({self._parts()}) WHERE tm_received > 0 AND tm_stop > 0"
        late = f"if(tm_received - tm_stop > {_MAX_EXPORT_LAG}, 1, 0)"
        if not self.frame(f"SELECT sum({late}) FROM ({timed} LIMIT 1000)", ["late"])["late"].any():
            return False
        query = f"""
            SELECT tm_exporter, floor(tm_stop / 60) * 60 AS tm_minute, count(*), sum({late}),
                min(tm_received), max(tm_received)
            FROM ({timed}) GROUP BY tm_exporter, tm_minute"""
        minutes = self.frame(query, ["exporter", "minute", "records", "late", "first", "last"])
        is_mostly_late, replayed = minutes["late"].sum() > minutes["records"].sum() / 2, 0
        for _, own in minutes.groupby("exporter", dropna=False):
            weights = own["records"].to_numpy()
            ends = np.quantile(own["minute"], [0.1, 0.9], weights=weights, method="inverted_cdf")
            receipts = own["last"].max() - own["first"].min()
            if np.ptp(ends) > 2 * receipts + _REPLAY_SPAN or (is_mostly_late and receipts < _BURST):
                replayed += weights.sum()
        return bool(replayed > minutes["records"].sum() / 2)

    def _times(self) -> tuple[str, str, str]:
        """When a record began and ended, and whether the time of receipt has overruled its own."""
        began, stop = "coalesce(tm_start, 0)", "coalesce(tm_stop, 0)"
        ended = f"greatest({stop}, {began})"
        if not self.columns.received:
            return began, ended, "0"
        lag, length = f"tm_received - {stop}", f"{stop} - {began}"
        is_near = f"{lag} BETWEEN -{_MAX_CLOCK_LEAD} AND {_MAX_EXPORT_LAG}"
        is_likely = f"{length} BETWEEN -{_MAX_CLOCK_LEAD} AND {MAX_RECORD_SECONDS}"
        is_misdated = f"(tm_received > 0 AND NOT ({is_near} AND {is_likely}))"
        end = f"if({is_near}, {stop}, tm_received)"
        start = f"{end} - if({is_likely}, greatest({length}, 0), 0)"
        began, ended = f"if({is_misdated}, {start}, {began})", f"if({is_misdated}, {end}, {ended})"
        return began, ended, is_misdated

    def _parts(self, test: str | None = None) -> str:
        columns = self.columns

        def text(column: str | None) -> str:
            return self.text(column) if column else "''"

        def number(column: str | None, absent: str) -> str:
            return f"coalesce({self.number(column)}, {absent})" if column else absent

        def name(column: str | None) -> str:
            if columns.of_interfaces:  # each exporter numbers its own
                return f"concat({text(columns.exporter)}, ' ', {text(column)})"
            return text(column)

        start = stop = self.seconds(columns.start)
        if columns.end:
            stop = self.seconds(columns.end)
        elif columns.duration:
            heading = column_key(columns.duration).replace("duration", "")  # whose n is no nano
            ticks = next(ticks for end, ticks in TICKS_A_SECOND.items() if heading.endswith(end))
            stop = f"{start} + {number(columns.duration, '0')} / {ticks}"
        one = f"if({text(columns.protocol)} IN ('SFLOW_5', '1'), {UNKNOWN}, 1)"
        parts = {
            "exporter": text(columns.exporter or columns.origin),
            "from": name(columns.origin),
            "to": text(columns.destination),
            "reply_from": name(columns.reply_origin),
            "reply_to": text(columns.destination and columns.origin),
            "inlet": text(columns.direction and columns.inlet),
            "is_egress": f"lower(replace({text(columns.direction)}, ' ', '')) IN {_EGRESS}",
            "size": self.number(columns.size),
            "reply_size": "coalesce(tm_given_reply, 0)",
            "sampling": "coalesce(tm_given_sampling, 0)",
            "count": number(columns.packets, UNKNOWN),
            "reply_count": number(columns.reply_packets, UNKNOWN),
            "stated_flows": number(columns.flows, one if columns.are_flows else UNKNOWN),
        }
        received = f"coalesce({self.seconds(columns.received)}, 0)" if columns.received else "0"
        cells = {"file": self.file(), "start": start, "stop": stop, "received": received}
        given = {"sampling": columns.sampling, "reply": columns.reply_size}
        for key, column in (given | {"duration": columns.duration}).items():
            cells[f"given_{key}"] = self.number(column) if column else "0"  # null if it is none
        return f"""
            SELECT *, {_aliased(parts)} FROM (
                SELECT *, {_aliased(cells)} FROM {self.source()}
            ) {f"WHERE {test}" if test else ""}"""


def _aliased(parts: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS tm_{key}" for key, sql in parts.items())


def _spellings(value: str) -> list[str]:
    """`value`, and if it is an address or an AS number, the ways in which collectors write it."""
    if number := re.fullmatch(r"(?i)as ?(\d+)", value):
        return [value, number[1]]
    with suppress(ValueError):
        address = IPv6Address(value if ":" in value else f"::ffff:{value}")
        ipv4 = address.ipv4_mapped
        octets = str(list((ipv4 or address).packed)).replace(" ", "")  # goflow2 v1
        return [value, octets, *([str(ipv4), f"::ffff:{ipv4}"] if ipv4 else [str(address)])]
    return [value]
