"""The fields by which records are told apart. In SQL each is a whole number, or 0 for none.

An address is two fields. Its `net` is an IPv4 address, or the first 64 bits of an IPv6 one, so
that a prefix of either kind is a range. Its `host` is the other 64 bits of an IPv6 address.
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
    **{"igmp": 2, "ipip": 4, "ipv6": 41, "esp": 50, "ah": 51, "ospf": 89, "sctp": 132},
    **dict.fromkeys(("icmp6", "icmpv6", "ipv6-icmp"), 58),
}
_WITH_PORTS = (6, 17, 132)  # others keep something else there, such as ICMP's type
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


def selected(select: Select, dialect: Dialect) -> dict[str, str]:
    """The SQL of each field over `Select.records`, by its name in a query.

    An interface's field is a hash, so it also has a `label`. The `detail` is 2 for records with
    addresses, 1 for those with only other fields, and else 0.
    """
    columns, sql = columns_in(select.header), dict.fromkeys(("proto", "tcp_flags", "size"), "0")
    protocol = str(PROTOCOLS["tcp"])  # where none is told, ports and flags are trusted
    if column := columns.get("proto"):
        protocol = dialect.whole(select, column, _protocol_named(select.text(column)))
        sql["proto"] = _plus_one(protocol, 255)
    if column := columns.get("tcp_flags"):
        flags = dialect.whole(select, column, _flags_lettered(select.text(column)))
        sql["tcp_flags"] = f"if({protocol} = 6 AND {flags} % 64 > 0, {flags} % 64 + 1, 0)"
    if select.columns.packets:
        larger = (f"if(tm_bytes >= {least} * tm_packets, 1, 0)" for least in SIZE_CLASSES[:-1])
        sql["size"] = f"if(tm_packets BETWEEN 1 AND 1e30, {' + '.join(larger)}, 0)"
    sql = {name: dialect.unsigned.format(number) for name, number in sql.items()}
    source, target = (_of_side(side, select, dialect, protocol) for side in SIDES)
    for side, own, other in (("src", source, target), ("dst", target, source)):
        for part in own:
            turned = f"if(tm_is_reply = 1, {other[part]}, {own[part]})"
            sql[f"{side}_{part}"] = turned if select.columns.reply_size else own[part]
    sql["detail"] = str(bool(columns) + bool(columns.keys() & {"src_addr", "dst_addr"}))
    return {f"tm_{name}_key": expression for name, expression in sql.items()}


def _of_side(side: str, select: Select, dialect: Dialect, protocol: str) -> dict[str, str]:
    columns, label = columns_in(select.header), "''"
    sql = dict.fromkeys(("net", "host", "port", "as", "if"), "0")
    if column := columns.get(f"{side}_addr"):
        sql["net"], sql["host"] = dialect.address(select, column)
    if column := columns.get(f"{side}_port"):
        port = _plus_one(dialect.whole(select, column), 65_535)
        sql["port"] = f"if({protocol} IN {_WITH_PORTS}, {port}, 0)"
    if column := columns.get(f"{side}_as"):
        number = dialect.whole(select, column)
        sql["as"] = f"if({number} BETWEEN 1 AND {_IPV4_END - 2}, {number}, 0)"
    if column := columns.get(f"{side}_if"):  # each exporter numbers its own
        label = f"concat(tm_exporter, ' ', {select.text(column)})"
        sql["if"] = f"if({select.text(column)} NOT IN ('', '0'), {dialect.hash}({label}), 0)"
    return {part: dialect.unsigned.format(sql[part]) for part in sql} | {"label": label}


def to_match(values: Slice, labels: Mapping[str, str]) -> Match:
    """`labels` has the exporter and the interface of each side."""
    match: Match = {}
    if value := values.get("proto"):
        names = {number: name for name, number in PROTOCOLS.items()}
        match["proto"] = names.get(value.number - 1, value.number - 1)
    if value := values.get("tcp_flags"):
        bits = value.number - 1
        match["tcp_flags"] = "".join(letter for letter, bit in TCP_FLAGS.items() if bits & bit)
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


def _plus_one(number: str, most: int) -> str:
    """For a field whose 0 is a value too."""
    return f"if({number} BETWEEN 0 AND {most}, {number} + 1, 0)"


def _protocol_named(text: str) -> str:
    cases = (f"WHEN '{name}' THEN {number}" for name, number in _PROTOCOL_SPELLINGS.items())
    return f"CASE lower({text}) {' '.join(cases)} ELSE -1 END"


def _flags_lettered(text: str) -> str:
    bits = (f"if(upper({text}) LIKE '%{letter}%', {bit}, 0)" for letter, bit in TCP_FLAGS.items())
    return " + ".join(bits)
