"""The functions' keywords. `make docs` writes this file from the option classes."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict
from zoneinfo import ZoneInfo

import pandas as pd

Source: TypeAlias = pd.DataFrame | str | Path | Sequence[pd.DataFrame | str | Path]
MethodName: TypeAlias = Literal["cca", "pca", "deep-cca"]


class ReadKeywords(TypedDict, total=False):
    abilene_estimate: Literal["simple-gravity", "simple-tomogravity", "general-gravity", "general-tomogravity"] | None
    bytes_column: str | None
    counter_bits: int | None
    counters: bool | None
    counts_per: Literal["second", "bin"] | None
    credentials: str | Path | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal: Literal["point", "comma"] | None
    destination_column: str | None
    duration_column: str | None
    encoding: str | None
    end_column: str | None
    flow_counts: Source | None
    flow_counts_column: str | None
    flow_counts_query: str | None
    interface_map: str | Path | None
    link_loads: Source | None
    link_loads_query: str | None
    links: bool | None
    measures: Sequence[str] | None
    node_map: str | Path | None
    node_names: str | None
    origin_column: str | None
    packets: Source | None
    packets_column: str | None
    packets_query: str | None
    preset: Literal["akvorado"] | None
    query: str | None
    received_column: str | None
    reply_bytes_column: str | None
    routing: str | Path | None
    sample_time: Literal["start", "end"] | None
    sampling_column: str | None
    sampling_rate: int | Sequence[str | int] | None
    series: bool | None
    series_labels: str | None
    span: str | timedelta | None
    start: str | date | None
    step: str | timedelta | None
    table: str | None
    tenant: str | None
    time_column: str | None
    timezone: str | ZoneInfo | None
    unit: str | None
    value_column: str | None
    where: Sequence[str] | None


class DetectKeywords(ReadKeywords, total=False):
    alarms_per_day: float | None
    alarms_per_key: float | None
    components: int | None
    confidence: float | None
    exclude: Sequence[str] | None
    history: str | timedelta | None
    limit: Literal["calibrated", "jackson-mudholkar", "box"] | None
    method: Literal["cca", "pca", "deep-cca"] | None
    min_size: str | float | None
    model: str | Path | None
    mute: Sequence[str] | None
    no_contributors: bool | None
    refit: str | timedelta | None
    rules: str | Path | None
    show_muted: bool | None
    views: Literal["auto", "week", "day", "estimated", "synthetic", "aggregated"] | None
    watch: Sequence[str] | None


class SweepKeywords(ReadKeywords, total=False):
    alarms_per_day: float | None
    confidence: float | None
    exclude: Sequence[str] | None
    full: bool | None
    history: str | timedelta | None
    limit: Literal["calibrated", "jackson-mudholkar", "box"] | None
    method: Sequence[str] | None
    min_size: str | float | None
    seed: int | None
    views: Sequence[str] | None


class EvaluateKeywords(ReadKeywords, total=False):
    alarms_per_day: float | None
    components: int | None
    exclude: Sequence[str] | None
    history: str | timedelta | None
    incidents: str | Path | None
    kinds: Sequence[str] | None
    method: Sequence[str] | None
    refit: str | timedelta | None
    rounds: int | None
    seed: int | None
    since: str | date | None
    sizes: str | None
    suite: Literal["abrupt", "subtle", "measures", "links", "pages"] | None
    until: str | date | None
    views: Literal["auto", "week", "day", "estimated", "synthetic", "aggregated"] | None


class ClassifyKeywords(ReadKeywords, total=False):
    alarms_per_day: float | None
    components: int | None
    confidence: float | None
    exclude: Sequence[str] | None
    history: str | timedelta | None
    limit: Literal["calibrated", "jackson-mudholkar", "box"] | None
    min_size: str | float | None
    refit: str | timedelta | None
    views: Literal["auto", "week", "day", "estimated", "synthetic", "aggregated"] | None
