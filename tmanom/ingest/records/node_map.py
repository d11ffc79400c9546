"""The node map: which node an address, a prefix, an AS number or a name belongs to."""

import ipaddress
import logging
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.parsing.nodes import node_key, printable_name
from tmanom.ingest.tables.delimited import read_table

log = logging.getLogger(__name__)

UNMAPPED = "unmapped"
_MIN_WARNED_SHARE = 0.01
_AS_NUMBER = re.compile(r"(?:as ?)?(\d{1,10})", re.IGNORECASE)
_LOOKS_LIKE_ADDRESS = re.compile(r"[\d.]+\.[\d.]+\.[\d./]*|[\da-f]*:[\da-f]*:[\da-f:./]*", re.I)
_NODE_HEADINGS = {"node", "nodename", "site", "pop"}
_IPV4 = 0xFFFF << 32  # an IPv4 address is held as ::ffff:a.b.c.d, which collectors also write


class Prefix(NamedTuple):
    bits: int  # the first `length` of 128
    length: int


def key_of(text: str) -> Prefix | str:
    """One form for every spelling of an address, a prefix, an AS number or a name."""
    text = text.strip()
    if re.fullmatch(r"\[[\d, ]*\]", text):  # goflow2 v1 writes a next hop as a list of bytes
        with suppress(ValueError):
            text = str(ipaddress.ip_address(bytes(map(int, re.findall(r"\d+", text)))))
    address, _, mask = text.partition("/")
    # inet_pton is ten times quicker than ipaddress, and records may hold millions of addresses.
    with suppress(OSError, ValueError):
        if ":" in address:
            bits, length = int.from_bytes(socket.inet_pton(socket.AF_INET6, address)), 0
        else:
            bits, length = int.from_bytes(socket.inet_pton(socket.AF_INET, address)) | _IPV4, 96
        length = length + int(mask) if mask else 128
        return Prefix(bits >> (128 - length), length)
    number = _AS_NUMBER.fullmatch(text)
    return str(int(number[1])) if number else node_key(text)


_UNKNOWN = {key_of(text) for text in ("", "[]", "::", "::/0", "0.0.0.0", "0.0.0.0/0")}


class NodeMap:
    """Without a file, each key is a node of its own. With one, the longest prefix wins."""

    def __init__(self, context: Context) -> None:
        context.use("node_map")
        self._context, path = context, context.options.node_map
        self.is_given = path is not None
        self._listed = _read_map(path, context.options.encoding) if path else {}
        self._own = {key_of(node): node for node in self._listed.values()}
        self._lengths = sorted(
            {key.length for key in self._listed if isinstance(key, Prefix)}, reverse=True
        )

    def node_of(self, text: str) -> str:
        key = key_of(text)
        if key in _UNKNOWN:
            return UNMAPPED
        if not self.is_given and "->" in text:
            self._context.refuse(
                f"the node {text!r} has -> in its name. Rename it with --node-map."
            )
            return UNMAPPED
        if not self.is_given:
            return self._own.get(key) or self._own.setdefault(key, _spelling(key, text))
        if isinstance(key, Prefix):
            shortest = 96 if key.bits << (128 - key.length) >> 32 == _IPV4 >> 32 else 0
            for length in self._lengths:
                if shortest <= length <= key.length and (
                    node := self._listed.get(Prefix(key.bits >> (key.length - length), length))
                ):
                    return node
        return self._listed.get(key) or self._own.get(key, UNMAPPED)

    def ipv4_ranges(self) -> dict[int, str]:
        """Each IPv4 address at which the node may change, with the node from there on."""
        edges = {0, 1}
        for key in self._listed:
            if isinstance(key, Prefix) and key.length >= 96:
                edges |= {((key.bits + end) << (128 - key.length)) - _IPV4 for end in (0, 1)}
        starts = (edge for edge in edges if 0 <= edge < 1 << 32)
        return {start: self.node_of(str(ipaddress.IPv4Address(start))) for start in starts}


def report_unmapped(unmapped: float | None, total: float, largest: list[str]) -> None:
    if unmapped:
        log.log(
            logging.WARNING if unmapped >= _MIN_WARNED_SHARE * total else logging.INFO,
            f"{100 * unmapped / total:.3g}% of the traffic could not be mapped and is under the "
            f"node {UNMAPPED!r} (largest: {', '.join(largest)}). Add to --node-map, or choose "
            "another --origin-column or --destination-column.",
        )


def _spelling(key: Prefix | str, text: str) -> str:
    if isinstance(key, Prefix) and key.length == 128:
        address = ipaddress.IPv6Address(key.bits)
        return str(address.ipv4_mapped or address)
    return printable_name(text.strip())


def _read_map(path: Path, encoding: str | None) -> dict[Prefix | str, str]:
    listed: dict[Prefix | str, str] = {}
    spellings: dict[str, str] = {}
    for line, (text, node) in _read_pairs(path, encoding).items():
        key, node = key_of(text), spellings.setdefault(node.casefold(), printable_name(node))
        if isinstance(key, str) and _LOOKS_LIKE_ADDRESS.fullmatch(key):
            raise InputError(f"{path}, line {line}: {text!r} is not an address or a prefix.")
        if "->" in node:
            raise InputError(f"{path}, line {line}: {node!r} has -> in its name. Rename it.")
        if listed.setdefault(key, node) != node:
            raise InputError(
                f"{path}, line {line}: {text} is both {listed[key]} and {node}. Keep one."
            )
    if not listed:
        raise InputError(f"{path}: it maps nothing. Add lines such as 192.0.2.1,PAR.")
    return listed


def _read_pairs(path: Path, encoding: str | None) -> dict[int, list[str]]:
    """What is mapped and its node, by line. A header is optional, and either column may lead."""
    table = read_table(Document.of(path, encoding), lambda _: False)
    table = table.loc[:, (table != "").any()]
    headed = [column_key(cell) in _NODE_HEADINGS for cell in table.iloc[0]]
    if any(headed[2:]) and not any(headed[:2]):  # as in address,hostname,site
        table = table.iloc[:, [0, headed.index(True)]]
    pairs = {}
    for line, *cells in table.itertuples():
        cells = [cell.split(" #")[0].strip() for cell in cells]
        pairs[line] = cells[:2] if len(cells) > 1 else cells[0].split(maxsplit=1)
        if len(pairs[line]) < 2 or not all(pairs[line]):
            raise InputError(f"{path}, line {line}: write an address or a name, then its node.")
    first, second = (sum(_is_key(pair[side]) for pair in pairs.values()) for side in (0, 1))
    top = next(iter(pairs.values()))
    is_heading = [column_key(cell) in _NODE_HEADINGS for cell in top]
    if any(is_heading) and not any(map(_is_key, top)):
        pairs = {line: pair for line, pair in pairs.items() if pair != top}
    is_reversed = not first and (second > 0 or is_heading == [True, False])
    return {line: pair[::-1] if is_reversed else pair for line, pair in pairs.items()}


def _is_key(text: str) -> bool:
    """Whether `text` is an address, a prefix or an AS number, and so not a node's name."""
    return bool(_LOOKS_LIKE_ADDRESS.fullmatch(text) or re.fullmatch(r"(?i)as ?\d+", text))
