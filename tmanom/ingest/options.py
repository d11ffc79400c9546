"""How sources are read. `ReadOptions` has them all; each class is a panel of --help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tmanom.errors import UsageError
from tmanom.options import option

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
Estimate = Literal["simple-gravity", "simple-tomogravity", "general-gravity", "general-tomogravity"]

# Those that describe --link-loads too. The others name the traffic's columns, records or server.
LINK_LOAD_FLAGS = ("unit", "timezone", "start", "counters", "counter_bits")
# These only settle what a file leaves open, so they apply to every file and harm none.
SPELLING_FLAGS = ("date_order", "decimal", "encoding")


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """Packets and flow counts."""

    packets: str | None = option(
        None, "Packets a second of the same flows, as any source: shows floods.", "SOURCE"
    )
    flow_counts: str | None = option(
        None, "Flows a second between the same nodes, as any source: shows scans.", "SOURCE"
    )
    measures: list[str] | None = option(
        None,
        "Read only these of bits, packets and flows. Default: all, but bits for convert.",
        "A,B,...",
    )
    counts_per: Literal["second", "bin"] | None = option(
        None,
        "What bare packet and flow counts are per. Default: bin if the traffic is a volume.",
        "second|bin",
    )
    packets_column: str | None = option(
        None, "The column of packets in a long table or in flow records.", "NAME"
    )
    flow_counts_column: str | None = option(
        None, "The column of flow counts in a long table or in summed flow records.", "NAME"
    )


@dataclass(frozen=True, kw_only=True)
class LinkOptions:
    """Links and routing."""

    links: bool = option(False, "The columns or series are links or interfaces, not flows.")
    routing: Path | None = option(
        None,
        "A routing matrix, a topology, or a list of links with IGP weights.",
        "FILE",
    )
    interface_map: Path | None = option(
        None,
        "The link of each interface: router,interface,neighbour. Default: those in --routing.",
        "FILE",
    )
    link_loads: str | None = option(
        None, "Measured loads beside the flows, read as --links reads. Needs --routing.", "SOURCE"
    )
    link_loads_query: str = option(
        "ifHCOutOctets", "What to ask Prometheus for, if --link-loads is its address.", "PROMQL"
    )


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Tables."""

    series: bool = option(False, "Each column or key is a series with a plain name, not a flow.")
    time_column: str | None = option(None, "The column of times.", "NAME")
    origin_column: str | None = option(
        None, "The column of origins in a long table, or of the names of --series.", "NAME"
    )
    destination_column: str | None = option(
        None, "The column of destinations in a long table.", "NAME"
    )
    value_column: str | None = option(None, "The column of values in a long table.", "NAME")
    date_order: DateOrder | None = option(
        None, "How to read a date such as 01/02/2026: dmy, mdy or ymd.", "NAME"
    )
    decimal: DecimalMark | None = option(
        None, "The decimal mark in a number such as 1,234: point or comma.", "NAME"
    )
    encoding: str | None = option(
        None, "Encoding of text files that are not Unicode, such as cp1252.", "NAME"
    )
    counters: bool = option(False, "The values are cumulative counters.")
    counter_bits: int | None = option(
        None, "The width of --counters that wrap to 0 when full: 32 or 64.", "N"
    )
    node_names: str | None = option(
        None, "Names of the nodes of a matrix that has no header, in its order.", "A,B,..."
    )
    abilene_estimate: Estimate = option(
        "general-tomogravity",
        "Which estimate in Abilene's files is the estimated view: simple-gravity, "
        "simple-tomogravity, general-gravity or general-tomogravity.",
        "NAME",
    )


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """Flow records."""

    node_map: Path | None = option(
        None, "Two columns: an address, prefix, AS number or name, then its node.", "FILE"
    )
    sampling_rate: list[str] | None = option(
        None, "The sampling rate of flow records that state none. Repeatable.", "[EXPORTER=]N"
    )
    bytes_column: str | None = option(
        None, "Read a table as flow records, whose bytes are in this column.", "NAME"
    )
    end_column: str | None = option(
        None, "When each flow record ended, to spread it over its bins.", "NAME"
    )
    duration_column: str | None = option(
        None, "How many seconds each flow record lasted, in place of its end.", "NAME"
    )
    received_column: str | None = option(
        None, "When each flow record was received, which overrules a wrong clock.", "NAME"
    )
    reply_bytes_column: str | None = option(
        None, "The bytes of each flow record that went the other way.", "NAME"
    )
    sampling_column: str | None = option(
        None, "The sampling rate by which to multiply each flow record.", "NAME"
    )
    where: list[str] | None = option(
        None, "Keep only flow records with this value (!= drops them). Repeatable.", "NAME=VALUE"
    )


@dataclass(frozen=True, kw_only=True)
class PrometheusOptions:
    """Prometheus."""

    query: str | None = option(
        None, "Ask a Prometheus server for this, one series a flow.", "PROMQL"
    )
    packets_query: str | None = option(None, "Likewise, for packets a second.", "PROMQL")
    flow_counts_query: str | None = option(None, "Likewise, for flows a second.", "PROMQL")
    series_labels: str = option(
        "origin,destination",
        "The labels that name a flow's two ends, or a router and its interface. One for --series.",
        "FROM,TO",
    )
    sample_time: Literal["start", "end"] | None = option(
        None,
        "Whether a Prometheus sample's time is the start or the end of its bin. Default: end for "
        "a range or a recording rule named like job:bits:rate5m, else start.",
        "start|end",
    )
    tenant: str | None = option(
        None, "The tenant to ask Mimir, Cortex or Thanos for (X-Scope-OrgID).", "NAME"
    )


@dataclass(frozen=True, kw_only=True)
class ClickHouseOptions:
    """ClickHouse."""

    table: str | None = option(
        None, "Ask a ClickHouse server to sum this table of flow records.", "[DATABASE.]TABLE"
    )
    preset: Literal["akvorado"] | None = option(
        None, "Use a collector's ClickHouse table, columns and filter: akvorado.", "NAME"
    )


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """Any server."""

    span: str = option(
        "28d", "How much to ask a server for: up to now, or from --start.", "DURATION"
    )
    credentials: Path | None = option(
        None, "A server's USER:PASSWORD or token. Default: $TMANOM_CREDENTIALS.", "FILE"
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(
    TableOptions,
    MeasureOptions,
    LinkOptions,
    RecordOptions,
    ServerOptions,
    PrometheusOptions,
    ClickHouseOptions,
):
    """Units and times."""

    unit: str | None = option(
        None,
        "Unit of numbers that state none: a rate (Mb/s, kB/s) or a volume a bin (bytes). "
        "Default: bit/s, or bytes for counters.",
        "UNIT",
    )
    timezone: str | None = option(
        None, "Zone of times without an offset, and of the daily cycle. Default: UTC.", "ZONE"
    )
    start: str | None = option(
        None,
        "Time of the first row of a file that has no times, or of the span to ask a server for.",
        "TIME",
    )
    step: str | None = option(
        None, "Length of a bin, such as 5min. Default: found from the times.", "DURATION"
    )

    @property
    def labels(self) -> list[str]:
        """Those of --series-labels."""
        return [label.strip() for label in self.series_labels.split(",")]

    @property
    def network(self) -> Literal["flows", "links", "series"]:
        """What the flags say that the columns are."""
        return "series" if self.series else "links" if self.links else "flows"

    def series_column(self) -> str | None:
        """The column that names the --series, which either flag may give."""
        if self.origin_column and self.destination_column:
            raise UsageError(
                "--series have one name: give --origin-column or --destination-column."
            )
        return self.origin_column or self.destination_column
