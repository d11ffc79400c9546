"""How to read flow records and servers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tmanom.options import option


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
        "The labels of a series that name a flow's two ends, or a router and its interface.",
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
class CollectorOptions(RecordOptions, ServerOptions, PrometheusOptions, ClickHouseOptions):
    """Flow records and servers."""
