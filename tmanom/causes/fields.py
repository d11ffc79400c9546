"""The fields by which records are told apart. In SQL each is a whole number, or 0 for none.

An address is two fields. Its `net` is an IPv4 address, or the first 64 bits of an IPv6 one, so
that a prefix of either kind is a range. Its `host` is the other 64 bits of an IPv6 address.
A protocol and a port are raised by one, since 0 is a value of theirs.
"""

from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

from tmanom.causes.dialects import Dialect
from tmanom.events.contributor import Match
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.records.query import Select

SIDES = ("src", "dst")
PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47}
TCP_FLAGS = {"U": 32, "A": 16, "P": 8, "R": 4, "S": 2, "F": 1}
# The least bytes a packet in each class. They part bare headers, queries, replies and full packets.
SIZE_CLASSES = (0, 100, 400, 1000, 65_536)
_PROTOCOL_SPELLINGS = PROTOCOLS | {
    "igmp": 2,
    "ipip": 4,
    "ipv6": 41,
    "esp": 50,
    "ah": 51,
    "ospf": 89,
    "sctp": 132,
    **dict.fromkeys(("icmp6", "icmpv6", "ipv6-icmp"), 58),
}
_WITH_PORTS = (-1, 6, 17, 132)  # -1 is untold. Others use those columns otherwise, as ICMP does
_IPV4_END = 1 << 32
# As nfdump, pmacct, goflow2, Akvorado, Zeek, AWS and IPFIX name them, best first.
_HEADINGS = {
    "src_addr": "srcaddr sa src4addr srcip ipsrc srchost sourceaddress sourceip saddr idorigh "
    "sourceipv4address src",
    "dst_addr": "dstaddr da dst4addr dstip ipdst dsthost destinationaddress destinationip destip "
    "daddr idresph destinationipv4address dst",
    "src_port": "srcport sp portsrc sourceport sport sourcetransportport idorigp",
    "dst_port": "dstport dp portdst destinationport destport dport destinationtransportport "
    "idrespp",
    "src_as": "srcas sas assrc sourceas bgpsourceasnumber",
    "dst_as": "dstas das asdst destinationas bgpdestinationasnumber",
    "src_if": "inifname inif iniface ifacein inputsnmp ingressinterface input in",
    "dst_if": "outifname outif outiface ifaceout outputsnmp egressinterface output out",
    "proto": "proto pr protocol ipproto protocolidentifier",
    "tcp_flags": "tcpflags flg flags tcpcontrolbits",
}
NUMBERS = (
    *(f"{side}_{part}" for side in SIDES for part in ("net", "host", "port", "as", "if")),
    *("proto", "tcp_flags", "size"),
)


class Value(NamedTuple):
    """The records whose `field` is `number`, once its last `shift` bits are cut off."""

    field: str
    shift: int
    number: int

    def condition(self) -> str:
        first, stop = self.number << self.shift, (self.number + 1) << self.shift
        return f"tm_{self.field}_key BETWEEN {first} AND {stop - 1}"

    @property
    def prefix(self) -> IPv4Network | IPv6Network:
        """Of a `net`."""
        first = self.number << self.shift
        if first < _IPV4_END:
            return IPv4Network((first, 32 - self.shift))
        return IPv6Network((first << 64, 64 - self.shift))


Slice = Mapping[str, Value]  # the records that have all of these values, by field


def columns_in(header: tuple[str, ...]) -> dict[str, str]:
    """The heading of each part that the records have."""
    found = {part: find_column(header, *names.split()) for part, names in _HEADINGS.items()}
    return {part: heading for part, heading in found.items() if heading}


def cells(select: Select, dialect: Dialect) -> dict[str, str]:
    """The SQL that reads each part of a record as a number, by its name in a query.

    An interface is a `label`. The `detail` is 2 for records with addresses, 1 for those with only
    other parts, and else 0.
    """
    columns = columns_in(select.header)
    sql = {"detail": str(bool(columns) + bool(columns.keys() & {"src_addr", "dst_addr"}))}
    for part, spelled in (("proto", _protocol_named), ("tcp_flags", _flags_lettered)):
        column = columns.get(part)
        sql[part] = dialect.whole(select, column, spelled(select.text(column))) if column else "-1"
    source, target = (_of_side(side, select, dialect) for side in SIDES)
    for side, own, other in (("src", source, target), ("dst", target, source)):
        for part in own:
            turned = f"if(tm_is_reply = 1, {other[part]}, {own[part]})"
            sql[f"{side}_{part}"] = turned if select.columns.reply_size else own[part]
    return {f"tm_{name}_cell": expression for name, expression in sql.items()}


def _of_side(side: str, select: Select, dialect: Dialect) -> dict[str, str]:
    columns = columns_in(select.header)
    address = columns.get(f"{side}_addr")
    net, host = dialect.address(select, address) if address else ("0", "0")
    sql = {
        "net": dialect.unsigned.format(net),
        "host": dialect.unsigned.format(host),
        "label": "''",
    }
    for part in ("port", "as"):
        column = columns.get(f"{side}_{part}")
        sql[part] = dialect.whole(select, column) if column else "-1"
    if column := columns.get(f"{side}_if"):  # each exporter numbers its own
        name = select.text(column)
        sql["label"] = f"if({name} IN ('', '0'), '', concat(tm_exporter, ' ', {name}))"
    return sql


def keys(dialect: Dialect) -> dict[str, str]:
    """The SQL of each of `NUMBERS` over the `cells`, by its name in a query."""
    larger = (f"if(tm_bytes >= {least} * tm_packets, 1, 0)" for least in SIZE_CLASSES[:-1])
    has_flags = "tm_proto_cell IN (-1, 6) AND tm_tcp_flags_cell % 64 > 0"
    sql = {
        "proto": "if(tm_proto_cell BETWEEN 0 AND 255, tm_proto_cell + 1, 0)",
        "tcp_flags": f"if({has_flags}, tm_tcp_flags_cell % 64, 0)",
        "size": f"if(tm_packets BETWEEN 1 AND 1e30, {' + '.join(larger)}, 0)",
    }
    for side in SIDES:
        port, number, label = (f"tm_{side}_{part}_cell" for part in ("port", "as", "label"))
        has_port = f"tm_proto_cell IN {_WITH_PORTS} AND {port} BETWEEN 0 AND 65535"
        sql |= {
            f"{side}_net": f"tm_{side}_net_cell",
            f"{side}_host": f"tm_{side}_host_cell",
            f"{side}_port": f"if({has_port}, {port} + 1, 0)",
            f"{side}_as": f"if({number} BETWEEN 1 AND {_IPV4_END - 2}, {number}, 0)",
            f"{side}_if": f"if({label} != '', {dialect.hash}({label}), 0)",
        }
    return {f"tm_{field}_key": dialect.unsigned.format(sql[field]) for field in NUMBERS}


def to_match(values: Slice, labels: Mapping[str, str]) -> Match:
    """`labels` has the exporter and the interface of each side."""
    match: Match = {}
    if value := values.get("proto"):
        names = {number: name for name, number in PROTOCOLS.items()}
        match["proto"] = names.get(value.number - 1, value.number - 1)
    if value := values.get("tcp_flags"):
        match["tcp_flags"] = "".join(
            letter for letter, bit in TCP_FLAGS.items() if value.number & bit
        )
    for side, way in zip(SIDES, ("in", "out"), strict=True):
        if value := values.get(f"{side}_net"):
            prefix, host = value.prefix, values.get(f"{side}_host")
            is_address = host is not None or prefix.num_addresses == 1
            match[f"{side}_addr"] = str(
                prefix[host.number if host else 0] if is_address else prefix
            )
        if value := values.get(f"{side}_as"):
            match[f"{side}_as"] = value.number
        if value := values.get(f"{side}_port"):
            match[f"{side}_port"] = value.number - 1
        if f"{side}_if" in values:
            exporter, _, name = labels[side].partition(" ")
            match["exporter"] = exporter.removeprefix("::ffff:")
            match[f"{way}_if"] = int(name) if name.isascii() and name.isdigit() else name
    if value := values.get("size"):
        match["min_packet_bytes"] = SIZE_CLASSES[value.number - 1]
        match["max_packet_bytes"] = SIZE_CLASSES[value.number] - 1
    return match


def _protocol_named(text: str) -> str:
    cases = (f"WHEN '{name}' THEN {number}" for name, number in _PROTOCOL_SPELLINGS.items())
    return f"CASE lower({text}) {' '.join(cases)} ELSE -1 END"


def _flags_lettered(text: str) -> str:
    bits = (f"if({text} LIKE '%{letter}%', {bit}, 0)" for letter, bit in TCP_FLAGS.items())
    return " + ".join(bits)
