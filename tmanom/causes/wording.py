"""Contributors in words, with the well-known pattern that each one likely is."""

from collections.abc import Sequence

from tmanom.events.contributor import Contributor, Match
from tmanom.ingest.parsing.nodes import printable_name

_REFLECTORS = {
    17: "QOTD",
    19: "chargen",
    53: "DNS",
    69: "TFTP",
    111: "portmap",
    123: "NTP",
    137: "NetBIOS",
    161: "SNMP",
    389: "CLDAP",
    427: "SLP",
    520: "RIP",
    1434: "MSSQL",
    1900: "SSDP",
    3283: "ARMS",
    3702: "WS-Discovery",
    5353: "mDNS",
    5683: "CoAP",
    10001: "Ubiquiti discovery",
    11211: "memcached",
}
_FLAG_NAMES = {"S": "SYN", "AS": "SYN-ACK", "A": "ACK", "R": "RST", "AR": "RST-ACK", "F": "FIN"}
_MANY = 10  # addresses; fewer may be one service's servers
_MAX_BARE_BYTES = 100  # of a packet that is little more than its headers
_MIN_BULK_BYTES = 500
_QUIC = 443


def pattern_of(match: Match, sources: int, targets: int, size: float | None) -> str | None:
    """Of a rise between so many addresses, in packets of that mean size."""
    has_source, has_target = (
        "/" not in str(match.get(key, "/")) for key in ("src_addr", "dst_addr")
    )
    is_bare = match.get("tcp_flags") == "S" or (size is not None and size <= _MAX_BARE_BYTES)
    if is_bare and not has_target and targets >= _MANY * max(sources, 1):
        return "scan"
    if has_source and has_target and is_bare and "dst_port" not in match:
        return "port scan" if match.get("proto") == "tcp" else None
    if has_source and has_target and not is_bare:
        is_bulk = size is None or size >= _MIN_BULK_BYTES
        return "single transfer" if is_bulk and match.get("proto") != "icmp" else None
    flood = _flood(match, sources, is_bare=is_bare)
    if flood and not has_target and targets >= _MANY:
        return f"carpet bombing ({flood})"
    return flood


def _flood(match: Match, sources: int, *, is_bare: bool) -> str | None:
    protocol, port = match.get("proto"), match.get("src_port")
    if match.get("tcp_flags") == "S":
        return "SYN flood"
    if sources < _MANY:
        return None
    if protocol == "udp" and isinstance(port, int) and port in _REFLECTORS:
        return f"{_REFLECTORS[port]} reflection"
    if protocol == "udp" and port == 0:
        return "fragment flood"
    if "dst_addr" not in match or "src_as" in match:  # as when one network serves a new release
        return None
    if protocol == "tcp":
        flags = _FLAG_NAMES.get(str(match.get("tcp_flags")), "TCP")
        return f"{flags} flood" if is_bare else None
    if protocol in ("udp", "icmp", "gre") and port != _QUIC:
        return f"{str(protocol).upper()} flood"
    return None


def description(match: Match) -> str:
    """Such as `UDP from port 123 to 203.0.113.7`."""
    protocol = match.get("proto", "")
    words = [f"protocol {protocol}" if isinstance(protocol, int) else protocol.upper() or "traffic"]
    if flags := match.get("tcp_flags"):
        words.append(_FLAG_NAMES.get(str(flags), f"with flags {flags}"))
    for side, word in (("src", "from"), ("dst", "to")):
        address, network, port = (match.get(f"{side}_{part}") for part in ("addr", "as", "port"))
        end = [str(address)] if address else []
        if network:
            end.append(f"(AS{network})" if address else f"AS{network}")
        if port is not None:
            end.append(f"port {port}")
        if end:
            words += [word, *end]
    for way, word in (("in", "entering"), ("out", "leaving")):
        if f"{way}_if" in match:
            words.append(f"{word} {match['exporter']} by interface {match[f'{way}_if']}")
    if "max_packet_bytes" in match:
        words.append(
            f"of {match['min_packet_bytes']} to {match['max_packet_bytes']} bytes a packet"
        )
    return printable_name(" ".join(words))


def sentences(contributors: Sequence[Contributor], change: str) -> str:
    """`change` is a noun, such as `rise`."""
    if not contributors:
        return f"Nothing stands out: the {change} is spread over the usual traffic."
    told: list[str] = []
    for contributor in contributors:
        of_what = "" if told else f" of the {change}"
        text = f"{contributor.share:.0%}{of_what} is {contributor.description}"
        if change == "rise" and not told and (details := _details(contributor)):
            text += f", {details}"
        told.append(
            f"{text}: {likely(contributor.pattern)}." if contributor.pattern else f"{text}."
        )
    return " ".join(told)


def likely(pattern: str) -> str:
    if pattern.endswith(("reflection", ")")):
        return f"likely {pattern}"
    return f"likely {'an' if pattern.startswith(('ACK', 'ICMP', 'RST')) else 'a'} {pattern}"


def _details(contributor: Contributor) -> str:
    details = []
    if contributor.packet_bytes and "max_packet_bytes" not in contributor.match:
        details.append(f"in packets of {contributor.packet_bytes:.0f} bytes")
    if (contributor.sources or 0) > 1:
        details.append(f"from {contributor.sources:,} sources")
    if (contributor.destinations or 0) > 1:
        details.append(f"to {contributor.destinations:,} addresses")
    return " ".join(details)
