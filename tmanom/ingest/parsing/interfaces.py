"""Interfaces and their directions, from labels, headings and the names of files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from tmanom.ingest.parsing.columns import column_key, find_column
from tmanom.traffic.interfaces import Direction, Interface

# Best first. Beside Telegraf's agent_host or source, `host` and `instance` are the poller.
ROUTERS = (
    *("router", "device", "sysname", "hostname", "agent host", "source"),
    *("host", "node", "instance", "exporter"),
)
INTERFACES = (
    *("ifname", "interface", "interface name", "interfaces interface name"),
    *("ifdescr", "port", "iface", "ifindex"),
)
DIRECTIONS = ("direction", "dir", "__name__", "metric", "field", "counter", "oid")

_WORDS: dict[Direction, str] = {
    "in": "in(?:bound|coming|put)?|ingress|rx|recv|received?|ds0|entrant|eingehend",
    "out": "out(?:bound|going|put)?|egress|tx|trans|transmit(?:ted)?|sent|ds1|sortant|ausgehend",
}
_MEASURE = r"traffic|[kmg]?(?:bits|bytes|octets|bps)"
_START, _END = r"(?<![^\W_])", r"(?![^\W_])"
# The direction with the words that go with it, as in `Traffic In`, `ifHCInOctets` or `rx_bytes`.
_DIRECTION = re.compile(
    rf"(?i){_START}(?:if(?:hc)?|(?:{_MEASURE})[ _-]?)?"
    rf"(?:(?P<in>{_WORDS['in']})|(?P<out>{_WORDS['out']}))(?:[ _-]?(?:{_MEASURE}))*{_END}"
)
NOT_TRAFFIC = re.compile(
    r"(?i)err(?:or)?s|discard|drop|packets|pkts|pps\b|p/s|[uitd]cast|protos|percentile|95th|%"
    r"|utili[sz]|qlen|queue|frames|power|dbm\b"
)
# What an operator typed after an interface's name, as in Gi0/1 (link in to par): Bits sent.
DESCRIPTION = re.compile(r"(?<=\d) ?\((?!\w+\)$)[^()]*\)")
_PADDING = " _-:/,;|.()"
_TRAFFIC = re.compile(rf"(?i){_START}(?:traffic|interface){_END}")
_DATE = re.compile(r"(?<!\d)20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[ T_-]?\d\d(?:[-_.:]?\d\d){1,2}Z?)?")
_SUFFIXES = re.compile(r"(?i)(?:\.(?:[ct]sv|txt|log|old|xml|json|rrd|xlsx|parquet|pq|gz|bz2|xz))+$")


def split_direction(text: str) -> tuple[str, Direction | None]:
    """`text` without its direction, which is taken from its end if there may be several."""
    if not (matches := list(_DIRECTION.finditer(text))):
        return text, None
    last = matches[-1]
    rest = (text[: last.start()].strip(_PADDING), text[last.end() :].strip(_PADDING))
    return " ".join(filter(None, rest)), "in" if last["in"] else "out"


def interface_keys(
    names: Iterable[str], given_labels: Sequence[str]
) -> tuple[str | None, str] | None:
    """Which labels or columns name the router and the interface; None if they name a link."""
    names = list(names)
    first, second = given_labels[0], "".join(given_labels[1:])
    given = find_column(names, first), find_column(names, second)
    if given[0] and given[1]:
        is_interface = find_column([second], *INTERFACES, "ifalias", "device", "name")
        return (given[0], given[1]) if is_interface else None
    interface = find_column(names, *INTERFACES)
    if not interface and find_column(names, "instance"):  # as node_exporter has it
        interface = find_column(names, "device")
    if not interface and find_column(names, "path") and find_column(names, "source"):
        interface = find_column(names, "name")  # as Telegraf has it from gNMI
    if not interface:
        return None
    return find_column([name for name in names if name != interface], *ROUTERS), interface


def from_interface_labels(
    labels: Mapping[str, str], given_labels: Sequence[str], router: str = ""
) -> Interface | None:
    """`router` stands in where no label names one."""
    if not (keys := interface_keys(labels, given_labels)):
        return None
    router = labels[keys[0]] if keys[0] else router
    router = re.sub(r"^([^:]+|\[.*\]):\d+$", r"\1", router)  # an instance has a port
    if not (router and labels[keys[1]]):
        return None
    stated = {column_key(key): value for key, value in labels.items()}
    said = (stated.get(column_key(key), "") for key in DIRECTIONS)
    ways = (split_direction(re.sub(r"(?<=if)(HC)?(In|Out)", r" \2 ", text))[1] for text in said)
    return Interface(router, labels[keys[1]], next(filter(None, ways), None))


def router_and_name(text: str) -> tuple[str, str]:
    """`r1 - Traffic - xe-0/0/1` or `r1_eth0` in two. The router is empty if there is one word."""
    text = _TRAFFIC.sub("", DESCRIPTION.sub("", f"{text} ")).strip(_PADDING)
    # A name such as 1/1/1 may follow a space, but xe_0_0_1 is one name.
    match = re.fullmatch(r"(?s)(.+?)(?:[ :|][ _:|-]*|_[_-]*(?!\d))([^\W_].*)", text)
    return (match[1].strip(_PADDING), match[2]) if match else ("", text)


def named_by_file(path: str) -> tuple[str, str]:
    """Its folder, and its name without any date, since each day may have a file."""
    file = PurePath(path)
    stem = _DATE.sub("", _SUFFIXES.sub("", file.name)).strip(_PADDING)
    return file.parent.name or "router", stem
