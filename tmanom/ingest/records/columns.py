"""Which column of a flow record holds what: each collector's own names, or the user's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, permutations
from typing import Any, NamedTuple

from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.measures import beside_bits
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import SAMPLING, column_key, find_column, listed
from tmanom.ingest.parsing.units import BYTES, unit_in
from tmanom.options import flag_name
from tmanom.traffic.measures import Measure

JSON_START = re.compile(r'(?m)^[ \t\r\[]*\{\s*"')
HOW_TO_EXPORT = (
    "Export the records with: nfdump -R FOLDER -o "
    "'csv:%tsr,%ter,%ra,%nhb,%sas,%das,%pkt,%byt,%obyt,%in,%dir,%trr,%pr,%sa,%sp,%da,%dp,%flg' "
    "(up to 1.7.4: nfdump -R FOLDER -o csv)"
)
_TIME = r"(?:\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|\d{10})(?:\.\d+)?"
_ADDRESS = r"(?:\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f]*:[\da-f:.]*)"
_OTHER_OUTPUTS = {
    "it is nfdump's CSV without its header, as -q writes it": (
        rf"{_TIME},(?:{_TIME}|\d+\.\d+,\w+),(?:[\d.]+,)?{_ADDRESS},(?:\d+,)?{_ADDRESS},"
    ),
    "it is one of nfdump's tables for people, which round their sizes and name no router": (
        r"(?:Date (?:first seen|flow start)|Event time)  |Top \d+ .* ordered by "
        rf"|Aggregated flows \d|{_TIME} .*:\d+(?:\.\d+)? +-> +\S+:\d"
    ),
}
# What nfdump and pmacct write for an interval without traffic.
_NO_RECORDS = r'\[?\s*No matching flows|\[\s*\]\s*$|--START \(|\{"event_type": "purge_init"'

_DURATIONS = ("duration", "dur", "flowduration", "elapsed", "elapsedtime", "td")
TICKS_A_SECOND = {  # by the word that ends the heading of a duration
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 10**3),
    **dict.fromkeys(("us", "usec", "microseconds"), 10**6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 10**9),
    **dict.fromkeys(("", "s", "sec", "seconds"), 1),
}

# The names that a collector gives to each part, best first, in any case or punctuation.
# Beside a size, any one of its `marks` identifies it.
Collector = Mapping[str, str]
_ANY_TABLE: Collector = {
    "marks": "",
    "start": "timestamp time start ts starttime first",
    "end": "end last endtime lasttime stop flowend flowendmilliseconds flowendseconds",
    "duration": " ".join(word + unit for word in _DURATIONS for unit in TICKS_A_SECOND),
    "received": "timereceived received timereceivedns",
    "exporter": "exporteraddress exportername exporter sampleraddress",
    "origin": "origin source",
    "destination": "destination",
    "size": "bytes",
    "sampling": " ".join(SAMPLING),
    "packets": "packets ipkt inpackets pkts packetdeltacount dpkts npackets",
    "flows": "flows fl flowcount aggrflows deltaflowcount nflows",
    "direction": "flowdirection samplingdirection direction dir",
    "inlet": "inifname inif iniface ifacein inputsnmp ingressinterface input in",
}
_PMACCT: Collector = {
    **_ANY_TABLE,
    "marks": "peersrcip peeripsrc stampinserted timestampstart timestampmin",
    "start": "timestampstart timestampmin stampinserted timestamparrival",
    "end": "timestampend timestampmax",
    "received": "timestamparrival",
    "exporter": "peersrcip peeripsrc",
    "origin": "srcas assrc srcnet netsrc",
    "destination": "peerdstip peeripdst dstas asdst dstnet netdst",
}
_NFDUMP: Collector = {
    **_ANY_TABLE,
    "marks": "ibyt firstseen exportsysid ip4router ip6router",
    "start": "ts firstseen first tfirst",
    "end": "te lastseen last tlast",
    "received": "tr received",
    "exporter": "ra routerip ip4router",
    "origin": "",
    "destination": "nhb bgpnextip bgp4nexthop nextip nexthopip dstas",
    "size": "ibyt bytes inbytes",
    "sampling": "",  # nfcapd has already scaled the bytes
}
_GOFLOW2: Collector = {
    **_ANY_TABLE,
    "marks": "sampleraddress",
    "start": "timeflowstartns timeflowstartms timeflowstart timereceivedns timereceived",
    "end": "timeflowendns timeflowendms timeflowend",
    "destination": "bgpnexthop nexthop dstas",
    "protocol": "type",
}
_FLAGS = {
    "size": "bytes_column",
    "start": "time_column",
    **{part: f"{part}_column" for part in ("end", "duration", "received", "sampling", "packets")},
    "origin": "origin_column",
    "destination": "destination_column",
    "reply_size": "reply_bytes_column",
    "flows": "flow_counts_column",
}
# nfdump's JSON has only the keys that a record has, so the first records may not show these.
_NFDUMP_ADDRESSES = ("ip4_router", "bgp4_next_hop", "ip4_next_hop", "src4_addr", "dst4_addr")
_NFDUMP_RARE = (
    *("aggr_flows", "out_bytes", "out_packets", "direction", "input_snmp", "output_snmp"),
    *("src_port", "dst_port", "tcp_flags", "src_as", "dst_as"),
)
# A record that does not set the first column may set the second. goflow2 v1 has no milliseconds
# for sFlow.
_FALLBACKS = {
    "timeflowstartms": "timeflowstart",
    "timeflowendms": "timeflowend",
    **{key: key.replace("4", "6") for key in _NFDUMP_ADDRESSES},
}
_SOURCE_PORTS = "srcport portsrc sourceport sport sp sourcetransportport idorigp"
_TX_RX = ("tx", "rx")
_SIDES = (  # the words for a conversation's two ends, or its two ways
    *(("src", "dst"), ("source", "destination"), ("orig", "resp"), ("initiator", "responder")),
    *(("sent", "received"), ("sent", "rcvd"), ("toserver", "toclient"), ("client", "server")),
    *(("orig", "reply"), ("fwd", "bwd"), ("in", "out"), _TX_RX, ("i", "o"), ("s", "d")),
)
_IS_ADDRESS = re.compile(r"sas?|(?:id)?(?:src|source|orig)\w*(?:addr|address|ip|h|as|net|prefix)")
_IS_NEXT_HOP = re.compile(r"nhb?|.*next(?:hop|ip).*|peer(?:dstip|ipdst)")
_IS_INTERFACE = re.compile(
    r"(?:in|out)(?:put)?(?:if|iface|ifname|snmp)?|iface(?:in|out)|.*gressinterface"
)
_IS_REPLY = re.compile(r"o.yt|(?:out|dst|resp|reply|rcvd|server|bwd).*|.*received")
_IS_NO_START = re.compile(r"te|tr|.*(?:end|last|stop|receive|arriv|export|insert).*")


class Condition(NamedTuple):
    column: str
    operator: str
    value: str


class Columns(NamedTuple):
    """A table's own names for the parts of a record."""

    size: str
    origin: str  # or the name of a series
    start: str | None = None  # None: the time is in the file's name
    end: str | None = None
    duration: str | None = None
    received: str | None = None
    exporter: str | None = None
    destination: str | None = None  # None for series
    sampling: str | None = None
    packets: str | None = None
    flows: str | None = None  # how many flows a record sums
    reply_size: str | None = None
    reply_packets: str | None = None
    reply_origin: str | None = None  # None if the record's ends cannot be turned round
    direction: str | None = None  # ingress or egress
    inlet: str | None = None  # the interface by which the traffic came
    protocol: str | None = None  # of export. A record of sFlow is one packet, and no flow
    are_flows: bool = False  # a record that states no count is one flow
    origins_report: bool = True  # an origin without records is silent, and not idle
    of_interfaces: bool = False  # a series is an exporter's interface
    conditions: tuple[Condition, ...] = ()
    fallbacks: tuple[tuple[str, str], ...] = ()  # a column, and the one to read where it is unset

    @property
    def measures(self) -> list[Measure]:
        packets: list[Measure] = ["packets"] if self.packets else []
        return [*packets, "flows"] if self.flows or self.are_flows else packets

    @property
    def times(self) -> list[str]:
        parts = (self.start, self.end, self.received)
        return [name for part in parts for name in self.with_fallback(part)]

    def with_fallback(self, column: str | None) -> list[str]:
        return [name for name in (column, dict(self.fallbacks).get(column or "")) if name]


def holds_records(document: Document, options: ReadOptions) -> bool:
    """Whether the file holds flow records, whose bytes add to those of other files."""
    text = document.opening
    if document.is_parquet and options.bytes_column:
        from tmanom.ingest.tables.parquet import open_parquet

        with open_parquet(document) as file:
            return not any("->" in name for name in file.schema_arrow.names)
    if options.bytes_column and not document.is_log:
        return True
    if "\0" in text:
        return False
    if re.match(_NO_RECORDS, text) or other_output(text):
        return True
    if JSON_START.search(text):
        headers = [re.findall(r'"([\w.-]+)" *:', text)]
    else:
        word = f"(?i)byt|octet|{re.escape(options.bytes_column or 'byt')}"
        lines = [line for line in text.splitlines() if re.search(word, line)]
        headers = [re.split(r'"? *[,;|\t] *"?| +', line) for line in lines[:3]]
    return any(is_header(cells, options) or has_ports(cells) for cells in headers)


def other_output(opening: str) -> str | None:
    """The problem and its fix, if `opening` starts an output of nfdump that cannot be summed."""
    problems = (problem for problem, start in _OTHER_OUTPUTS.items() if re.match(start, opening))
    return next((f"{problem}. {HOW_TO_EXPORT}" for problem in problems), None)


def is_header(cells: Sequence[str], options: ReadOptions) -> bool:
    if options.bytes_column:
        return len(cells) > 2 and find_column(cells, options.bytes_column) is not None
    return len(cells) > 2 and _collector_of(cells) is not _ANY_TABLE


def has_ports(header: Sequence[str]) -> bool:
    """Sums over many flows do not keep the source port."""
    return _first(_SOURCE_PORTS, header) is not None


def with_absent_keys(keys: list[str]) -> list[str]:
    """The `keys` of some JSON records, and those that later records of their collector may have."""
    if _collector_of(keys) is not _NFDUMP or "in_bytes" not in keys:
        return keys
    ipv6 = (key.replace("4", "6") for key in _NFDUMP_ADDRESSES)
    return [*dict.fromkeys([*keys, *_NFDUMP_ADDRESSES, *ipv6, *_NFDUMP_RARE])]


def unread(header: Sequence[str], columns: Columns) -> list[str]:
    """The columns that the sums do without."""
    read = {*columns, *chain(*columns.fallbacks), *(test.column for test in columns.conditions)}
    optional = with_absent_keys(["in_bytes", "first_seen"]) if "in_bytes" in header else []
    return [name for name in header if name not in read and name not in optional]


def counterpart(name: str | None, header: Sequence[str]) -> str | None:
    """The column that says the same of the other end or way, as `dst_port` for `src_port`."""
    key = column_key(name or "")
    swaps = (pair for sides in _SIDES for pair in permutations(sides))
    # A short word occurs within other words by chance, so it must begin the name.
    names = [
        key.replace(word, opposite, 1)
        for word, opposite in swaps
        if key.startswith(word) or ((len(word) > 2 or word in _TX_RX) and word in key)
    ]
    return find_column(header, *names, f"reverse{key}", f"{key}rev") if key else None


def conditions(options: ReadOptions) -> list[Condition]:
    parsed = []
    for text in options.where or ():
        if not (match := re.fullmatch(r"([^=]+?) *(!?=) *(.*)", text.strip(), re.DOTALL)):
            raise UsageError(f"--where: write {text!r} as NAME=VALUE or NAME!=VALUE.")
        parsed.append(Condition(*match.groups()))
    return parsed


def columns_of(
    header: Sequence[str], context: Context, rows: Sequence[Mapping[str, object]] = ()
) -> Columns:
    """Match `header` to the parts of a record. The first `rows` may show that they are sums."""
    options, collector = context.options, _collector_of(header)
    context.use(*_FLAGS.values(), "where")
    parts = _named_parts(header, collector, context)
    size, origin = parts["size"], parts["origin"]
    if len(size) > 1 and unit_in(size) not in (None, BYTES):
        raise context.error(f"{size!r} is not in bytes. Give a --bytes-column that is.")
    tests = [
        test._replace(column=_named(test.column, "where", header, context))
        for test in conditions(options)
    ]
    # What a customer or a port receives and what it sends are different traffic.
    is_own_way = options.series and not (parts["exporter"] or counterpart(origin, header))
    if is_own_way or any(test.column == parts["direction"] for test in tests):
        parts["direction"] = None
    if collector is _PMACCT:  # a sum over an interval has no start and end of its own
        are_flows = bool(_first("timestampstart", header))
    else:
        are_flows = collector is not _ANY_TABLE or bool(parts["end"] or parts["duration"])
    are_flows = (are_flows or has_ports(header)) and not (collector is _NFDUMP and _are_sums(rows))
    parts |= {
        measure: None for measure in ("packets", "flows") if measure not in beside_bits(options)
    }

    exporter, key = parts["exporter"], column_key(origin)
    is_exporter = origin == exporter or key.startswith("exporter")
    if options.series:
        parts["reply_origin"] = counterpart(origin, header) or origin
    elif not (is_exporter or _IS_NEXT_HOP.fullmatch(column_key(parts["destination"]))):
        parts["reply_origin"] = parts["destination"]
    has_exporters = exporter and collector is not _ANY_TABLE
    is_passive = options.series or _IS_ADDRESS.fullmatch(key) or has_exporters
    return Columns(
        **parts,
        reply_packets=parts["reply_size"] and counterpart(parts["packets"], header),
        are_flows=are_flows and "flows" in beside_bits(options),
        origins_report=is_exporter or not is_passive,
        of_interfaces=bool(options.series and exporter and _IS_INTERFACE.fullmatch(key)),
        conditions=tuple(tests),
        fallbacks=tuple(
            (first, second)
            for name, other in _FALLBACKS.items()
            if (first := _first(name, header)) and (second := _first(other, header))
        ),
    )


def _named_parts(header: Sequence[str], collector: Collector, context: Context) -> dict[str, Any]:
    """A column that a flag names comes first, and the name `none` stands for no column."""
    options = context.options
    given = {part: name for part, flag in _FLAGS.items() if (name := getattr(options, flag))}
    if options.series:
        given = {part: given[part] for part in given.keys() - {"origin", "destination"}}
        given["origin"] = options.series_column() or ""
    named = {part: _named(name, _FLAGS[part], header, context) for part, name in given.items()}
    usual = _usual_parts(header, collector)
    size, start = (named.get(part) or usual[part] for part in ("size", "start"))
    if named.keys() & {"end", "duration"} or _IS_NO_START.fullmatch(column_key(start)):
        usual["end"] = usual["duration"] = None
    if "reply_size" not in named:
        usual["reply_size"] = _usual_reply(size, header, context)
    # As Zeek's orig_pkts goes with orig_ip_bytes.
    usual["packets"] = usual["packets"] or _first(
        re.sub("(ip)?bytes$", "pkts", column_key(size)), {*header} - {size}
    )
    parts: dict[str, Any] = usual | named
    if not (parts["end"] or parts["duration"]):
        parts["received"] = None  # a start alone may lie long before it
    needed = ["size", "origin"] if collector is _PMACCT else ["size", "start", "origin"]
    if options.series:
        parts["destination"] = None
    for part in needed if options.series else [*needed, "destination"]:
        if not parts[part] and collector is _NFDUMP and not options.series:
            raise context.error(
                "it names no router or next hop: nfdump's default CSV has had none since 1.7.5. "
                + HOW_TO_EXPORT
            )
        if not parts[part]:
            raise context.error(
                f"it holds flow records. Name their columns with {flag_name(_FLAGS[part])} and the "
                f"other column flags. Its columns are {listed(header, 60)}."
            )
    return parts


def _usual_reply(size: str | None, header: Sequence[str], context: Context) -> str | None:
    reply = None if _IS_REPLY.fullmatch(column_key(size)) else counterpart(size, header)
    # Without ports, a row may be one end's view of a link, whose other end has a row of its own.
    is_of_link = reply and all(word in column_key(f"{size}{reply}") for word in _TX_RX)
    if not is_of_link or has_ports(header):
        return reply
    if context.options.series:
        return None
    raise context.error(
        f"it has {reply} beside {size}. Give --reply-bytes-column {reply} to count that "
        "the other way, or --reply-bytes-column none if the other end has its own rows."
    )


def _usual_parts(header: Sequence[str], collector: Collector) -> dict[str, str | None]:
    usual = {part: _first(names, header) for part, names in collector.items() if part != "marks"}
    by_last_key = {name.rpartition(".")[2]: name for name in header}  # as in netflow.direction
    for part in ("sampling", "direction", "end"):
        usual[part] = usual[part] or by_last_key.get(_first(collector[part], by_last_key) or "")
    if collector is not _ANY_TABLE and usual["exporter"]:
        usual["origin"] = usual["exporter"]
    return usual


def _named(name: str, flag: str, header: Sequence[str], context: Context) -> Any:
    found = name if name in header else name and find_column(header, name)
    if found is None and (name.lower() != "none" or flag == "where"):
        raise context.about(flag_name(flag)).error(
            f"{context.source} has no column {name!r}. Its columns are {listed(header, 60)}."
        )
    return found or None


def _collector_of(header: Sequence[str]) -> Collector:
    for collector in (_GOFLOW2, _NFDUMP, _PMACCT):
        if _first(collector["marks"], header) and _first(collector["size"], header):
            return collector
    # Aggregated by AS or by prefix, pmacct's CSV has only its capitals to show for itself.
    is_pmacct = (
        header[-1:] == ["BYTES"] and "PACKETS" in header and _first(_PMACCT["origin"], header)
    )
    return _PMACCT if is_pmacct else _ANY_TABLE


def _are_sums(rows: Sequence[Mapping[str, object]]) -> bool:
    """nfdump -A leaves 0 in what it did not aggregate by."""
    names = ("sa srcaddr src4addr", "da dstaddr dst4addr", "pr proto") if rows else ()
    keys = filter(None, (_first(own, rows[0]) for own in names))
    return any(
        all(str(row.get(key)).strip() in ("0", "0.0.0.0", "::") for row in rows) for key in keys
    )


def _first(names: str, header: Iterable[str]) -> str | None:
    return find_column(header, *names.split())
