"""Which column of a flow record holds what: each collector's own names, or the user's."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tmanom.errors import InputError
from tmanom.ingest.collectors.conditions import Condition, conditions
from tmanom.ingest.collectors.records.nfdump import HOW_TO_EXPORT
from tmanom.ingest.collectors.sums.counted import FLOW_COLUMNS, PACKET_COLUMNS, has_ports
from tmanom.ingest.measures import beside_bits, flag_of, given
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import column_key, find_column
from tmanom.ingest.parsing.units import BYTES, unit_in
from tmanom.traffic.measures import Measure

SAMPLE_ROWS = 50
JSON_START = re.compile(r'(?m)^[ \t\r\[]*\{\s*"')
# nfdump's JSON has only the keys that a record has, so the first records may not show these.
_NFDUMP_KEYS = ("ip4_router", "bgp4_next_hop", "ip4_next_hop", "src4_addr", "dst4_addr")
# A record that does not set the first column may set the second. goflow2 v1 has no milliseconds
# for sFlow.
_FALLBACKS = {
    "timeflowstartms": "timeflowstart",
    "timeflowendms": "timeflowend",
    **{column_key(key): key.replace("4", "6") for key in _NFDUMP_KEYS},
}
# nfdump -A leaves 0 in what it did not aggregate by.
_NFDUMP_FLOW_KEYS = ("sa srcaddr src4addr", "da dstaddr dst4addr", "pr proto")


@dataclass(frozen=True)
class Columns:
    """A table's own names for the parts of a record."""

    start: str | None  # None: the time is in the file's name
    end: str | None
    duration: str | None
    exporter: str
    origin: str
    destination: str
    size: str
    sampling: str | None
    conditions: tuple[Condition, ...]
    fallbacks: tuple[tuple[str, str], ...]  # a column, and the one to read where it is not set
    packets: str | None = None
    flows: str | None = None  # how many flows a record sums
    are_flows: bool = False  # without that column: each record is one flow
    protocol: str | None = None  # of export. A record of sFlow is one packet, and no flow

    @property
    def measures(self) -> list[Measure]:
        told: dict[Measure, object] = {
            "packets": self.packets,
            "flows": self.flows or self.are_flows,
        }
        return [measure for measure in told if told[measure]]

    def with_fallback(self, column: str | None) -> list[str]:
        return [each for each in (column, dict(self.fallbacks).get(column or "")) if each]

    @property
    def times(self) -> list[str]:
        return [*self.with_fallback(self.start), *self.with_fallback(self.end)]

    @property
    def all(self) -> set[str]:
        parts: tuple[str | None, ...] = (
            self.start,
            self.end,
            self.duration,
            self.size,
            self.sampling,
        )
        parts += (self.packets, self.flows, self.protocol)
        keys = (self.exporter, self.origin, self.destination)
        tested = (each.column for each in self.conditions)
        return {name for each in (*parts, *keys, *tested) for name in self.with_fallback(each)}


@dataclass(frozen=True)
class Collector:
    """The names that a collector gives to each part, best first, in any case or punctuation."""

    marks: str  # with a size, any one of these identifies the collector
    start: str
    end: str = ""
    duration: str = ""
    exporter: str = ""
    origin: str = ""  # stands in where there is no exporter
    destination: str = ""
    size: str = "bytes"
    sampling: str = ""


PMACCT = Collector(
    marks="peersrcip peeripsrc stampinserted timestampstart timestampmin",
    start="timestampstart timestampmin stampinserted timestamparrival",
    end="timestampend timestampmax",
    exporter="peersrcip peeripsrc",
    origin="srcas assrc srcnet netsrc",
    destination="peerdstip peeripdst dstas asdst dstnet netdst",
    sampling="samplingrate",
)
NFDUMP = Collector(  # has no sampling column: nfcapd has already scaled the bytes
    marks="ibyt firstseen exportsysid ip4router ip6router",
    start="ts firstseen first tfirst",
    end="te lastseen last tlast",
    duration="duration",
    exporter="ra routerip ip4router",
    destination="nhb bgpnextip bgp4nexthop nextip nexthopip dstas",
    size="ibyt bytes inbytes",
)
GOFLOW2 = Collector(
    marks="sampleraddress",
    start="timeflowstartns timeflowstartms timeflowstart timereceivedns timereceived",
    end="timeflowendns timeflowendms timeflowend",
    exporter="sampleraddress",
    destination="bgpnexthop nexthop dstas",
    sampling="samplingrate",
)
ANY_TABLE = Collector(
    marks="", start="timestamp time start", origin="origin source", destination="destination"
)


def collector_of(header: Sequence[str], options: ReadOptions) -> Collector | None:
    """The collector that wrote this header; None if it is not one of flow records."""
    for collector in (GOFLOW2, NFDUMP, PMACCT):
        if _first(collector.marks, header) and _first(collector.size, header):
            return collector
    # Aggregated by AS or by prefix, pmacct's CSV has only its capitals to show for itself.
    if list(header[-2:]) == ["PACKETS", "BYTES"] and _first(PMACCT.origin, header):
        return PMACCT
    return ANY_TABLE if options.bytes_column else None


def is_header(cells: Sequence[str], options: ReadOptions) -> bool:
    named = options.bytes_column
    return len(cells) > 2 and bool(
        find_column(cells, named) if named else collector_of(cells, options)
    )


def with_absent_keys(keys: list[str], options: ReadOptions) -> list[str]:
    """The `keys` of some JSON records, and those that later records of their collector may have."""
    if collector_of(keys, options) is not NFDUMP or "in_bytes" not in keys:
        return keys
    return [
        *dict.fromkeys([*keys, *_NFDUMP_KEYS, *(key.replace("4", "6") for key in _NFDUMP_KEYS)])
    ]


def columns_of(header: Sequence[str], options: ReadOptions, name: str) -> Columns:
    """Match `header` to the parts of a record. A column that the user names comes first."""
    if (collector := collector_of(header, options)) is None:
        raise InputError(
            f"{name}: name its columns with --bytes-column and the other column flags."
        )
    listing = f"Its columns are {', '.join(header[:60])}."

    def named(given: str, flag: str) -> str:
        found = given if given in header else find_column(header, given)
        if found is None:
            raise InputError(f"{flag}: {name} has no column {given!r}. {listing}")
        return found

    def optional(part: str, given: str | None, usual: str) -> str | None:
        return named(given, f"--{part}-column") if given else _first(usual, header)

    def needed(part: str, given: str | None, usual: str) -> str:
        if found := optional(part, given, usual):
            return found
        if collector is NFDUMP:
            raise InputError(
                f"{name}: it names no router or next hop: nfdump's default CSV has had none since "
                f"1.7.5. {HOW_TO_EXPORT}"
            )
        raise InputError(f"{name}: name the records' {part} with --{part}-column. {listing}")

    size = needed("bytes", options.bytes_column, collector.size)
    if len(size) > 1 and unit_in(size) not in (None, BYTES):
        raise InputError(f"{name}: {size!r} is not in bytes. Give a --bytes-column that is.")
    find_start = optional if collector is PMACCT else needed
    origin = needed("origin", options.origin_column, f"{collector.exporter} {collector.origin}")
    columns = Columns(
        start=find_start("time", options.time_column, collector.start),
        # The collector's end does not belong with another start, such as the time of arrival.
        end=optional("end", options.end_column, "" if options.time_column else collector.end),
        duration=None if options.time_column else _first(collector.duration, header),
        exporter=_first(collector.exporter, header) or origin,
        origin=origin,
        destination=needed("destination", options.destination_column, collector.destination),
        size=size,
        sampling=optional("sampling", options.sampling_column, collector.sampling),
        conditions=tuple(
            each._replace(column=named(each.column, "--where")) for each in conditions(options)
        ),
        fallbacks=tuple(
            (first, second)
            for key, other in _FALLBACKS.items()
            if (first := _first(key, header)) and (second := _first(other, header))
        ),
    )
    return _with_counts(columns, collector, header, options, named)


def _with_counts(
    columns: Columns,
    collector: Collector,
    header: Sequence[str],
    options: ReadOptions,
    named: Callable[[str, str], str],
) -> Columns:
    def column(measure: Measure, usual: Sequence[str]) -> str | None:
        name = given(options, measure, "_column")
        return named(name, flag_of(measure, "_column")) if name else find_column(header, *usual)

    if "packets" in beside_bits(options):
        columns = replace(columns, packets=column("packets", PACKET_COLUMNS))
    if "flows" in beside_bits(options):
        # A sum over an interval has no start and end of its own.
        own_times = {PMACCT: _first("timestampstart", header), ANY_TABLE: columns.end}
        columns = replace(
            columns,
            flows=column("flows", FLOW_COLUMNS),
            are_flows=bool(own_times.get(collector, True)) or has_ports(header),
            protocol=_first("type", header) if collector is GOFLOW2 else None,
        )
    return columns


def checked_for_sums(
    columns: Columns, rows: Sequence[Mapping[str, object]], options: ReadOptions
) -> Columns:
    """`columns`, which count no flows if the first `rows` show nfdump to have aggregated them."""
    if not (rows and columns.are_flows) or collector_of(list(rows[0]), options) is not NFDUMP:
        return columns
    keys = filter(None, (_first(names, rows[0]) for names in _NFDUMP_FLOW_KEYS))
    unset = ("0", "0.0.0.0", "::")
    are_sums = any(all(str(row.get(key)).strip() in unset for row in rows) for key in keys)
    return replace(columns, are_flows=not are_sums)


def _first(names: str, header: Iterable[str]) -> str | None:
    return find_column(header, *names.split())
