"""From the series of interfaces to the loads of links."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from unicodedata import normalize

import numpy as np

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.grid.assemble import within_capacity
from tmanom.ingest.grid.counters import in_cached_polls
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.interfaces import named_by_file
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.tables.interfaces import MEMBER
from tmanom.ingest.topology.link_list import LEFT_OUT, LinkList, read_link_list
from tmanom.traffic.interfaces import Direction, Interface
from tmanom.traffic.matrix import Flow, TrafficMatrix

# For each link, the columns of its members at the end that sends, and at that which receives.
Members = dict[Flow, dict[Direction, list[list[int]]]]
Key = tuple[str, ...]

_DIRECTIONS: tuple[Direction, ...] = ("out", "in")
_MIN_BINS = 12  # fewer say nothing of a series' habits
_MAX_ENDS_RATIO = 1.25  # framing differs between makers by far less
_SHORT_NAMES = {
    "fastethernet": "fa",
    "gigabitethernet": "gi",
    "tengigabitethernet": "te",
    "tengige": "te",
    "hundredgige": "hu",
    "ethernet": "et",
    "eth": "et",
}


class NoMapError(InputError):
    """A file that should map interfaces to links names none."""


def as_links(traffic: TrafficMatrix, context: Context) -> TrafficMatrix:
    """`traffic` with the interfaces of each link summed. Without a map they stay apart.

    A link is measured where it is sent. While a member has no reading there, the far end stands
    in; if that lacks one too, the load is missing, since a part of it would look like a drop.
    """
    context.use("interface_map")
    if (is_cached := in_cached_polls(traffic.values)).any():
        context.skip("a rate of 0 and its double are those of a cached poll.", int(is_cached.sum()))
        traffic = traffic.without(is_cached)
    if loops := [s for s in traffic.flows if s.origin == s.destination and not Interface.of(s)]:
        context.warn("%s is no link. --links and --link-loads are not for flows.", loops[0])
    members: Members = defaultdict(lambda: {way: [] for way in _DIRECTIONS})
    interfaces: dict[int, Interface] = {}
    for column, series in enumerate(traffic.flows):
        if not (interface := Interface.of(series)):
            members[series]["out"].append([column])
        elif member := MEMBER.fullmatch(interface.name):
            members[Flow(interface.router, member[1])]["out"].append([column])
        else:
            interfaces[column] = interface
    if parallel := [link for link, ends in members.items() if len(ends["out"]) > 1]:
        context.inform("parallel links are summed, such as the columns %s.", parallel[0])
    if interfaces and (listed := _read_map(context.options)):
        _add_mapped(members, listed, interfaces, context.about(listed.document.name))
    else:
        for column in interfaces:
            members[traffic.flows[column]]["out"].append([column])
    links = tuple(sorted(members))
    if links != traffic.flows:
        quiet = replace(context, is_quiet=True)
        counts = {m: _loads(cells, links, members, quiet) for m, cells in traffic.measures.items()}
        values = _loads(traffic.values, links, members, context)
        traffic = replace(traffic, flows=links, values=values, measures=counts, source_order=())
    traffic = replace(traffic, network="links")
    return within_capacity(traffic, _capacities(traffic, context.options), context)


def _capacities(loads: TrafficMatrix, options: ReadOptions) -> Floats:
    """Of each link, as the map or the topology states it; else NaN."""
    capacities = np.full(len(loads.flows), np.nan)
    for path in filter(None, (options.interface_map, options.routing)):
        with suppress(InputError):  # such as a routing matrix; a fault is told where it matters
            stated = read_link_list(Document.of(path, options.encoding), options.decimal).wanted()
            by_link = stated.link_capacities(node_speller(loads.nodes, stated.nodes))
            capacities = np.fmax(capacities, [by_link.get(link, np.nan) for link in loads.flows])
    return capacities


def _read_map(options: ReadOptions) -> LinkList | None:
    if not (path := options.interface_map or options.routing):
        return None
    document = Document.of(path, options.encoding)
    _ = document.head  # a file that cannot be opened is not one of another kind
    try:
        listed = read_link_list(document, options.decimal)
    except InputError:
        if options.interface_map or "interface" in document.opening.lower():
            raise
        listed = None  # such as a routing matrix
    if listed is None or (listed.table["interface"] == "").all():
        raise NoMapError(
            f"{path}: the loads are those of interfaces, and it does not say which link each is "
            "on. Give --routing or --interface-map the columns router,interface,neighbour."
        )
    return listed


def has_map(options: ReadOptions) -> bool | None:
    """Whether interfaces would be joined into links; None while the file cannot be read."""
    try:
        return _read_map(options) is not None
    except NoMapError:
        return False
    except InputError:
        return None


def _columns_by_row(
    listed: LinkList, interfaces: Mapping[int, Interface], context: Context
) -> dict[tuple[int, Direction | None], list[int]]:
    """The columns that measure each direction of each row of the map."""
    document, row_of = listed.document, _rows_by_key(listed)
    found: dict[tuple[int, Direction | None], list[int]] = defaultdict(list)
    unmapped = []
    for column, interface in interfaces.items():
        row = next((row_of[key] for key in _keys(interface) if key in row_of), None)
        if row is None or not interface.direction:
            unmapped.append(interface)
        else:
            found[row, interface.direction].append(column)
    if unmapped:
        example = unmapped[0]
        problem = f"the series {example} has no direction, so it is left out. Head it in or out."
        if example.direction:
            problem = (
                f"it lacks {_count(unmapped):,} of the interfaces, such as {example.router} "
                f"{example.name}, so they are left out. Add them, with the neighbour * for an edge "
                f"or {LEFT_OUT} for one to leave out."
            )
        if not found:
            raise document.error(problem)
        context.skip(problem, len(unmapped))
        context.warn("%s", problem)
    return found


def _add_mapped(
    members: Members, listed: LinkList, interfaces: Mapping[int, Interface], context: Context
) -> None:
    table, found = listed.table, _columns_by_row(listed, interfaces, context)
    spell = node_speller([], chain(table["source"], table["target"]))
    polled, absent = {way for _, way in found}, []
    rows = table[["source", "target", "interface"]].to_numpy()
    for row, (router, neighbour, name) in enumerate(rows):
        if name and neighbour != LEFT_OUT:
            link = Flow(spell(router), spell(neighbour))
            for way, own in zip(_DIRECTIONS, (link, Flow(*reversed(link))), strict=True):
                members[own][way].append(found.get((row, way), []))
                if way in polled and (row, way) not in found:
                    absent.append(Interface(router, name, way))
    for link in [link for link, ends in members.items() if not any(chain(*ends.values()))]:
        del members[link]
    if not members:
        raise context.error(f"every interface that is measured has the neighbour {LEFT_OUT}.")
    if absent:
        context.warn(
            f"{_count(absent)} of its interfaces have no readings, such as {absent[0].router} "
            f"{absent[0].name}. Their links are measured at the other end, or not at all."
        )


def _count(interfaces: Sequence[Interface]) -> int:
    """Both directions of one count once."""
    return len({(interface.router, interface.name) for interface in interfaces})


def _rows_by_key(listed: LinkList) -> dict[Key, int]:
    rows: dict[Key, int] = {}
    columns = listed.table[["source", "target", "interface", "address", "file"]].to_numpy()
    for row, (router, neighbour, name, address, file) in enumerate(columns):
        if not name:
            continue
        interface = f"the interface at {place(listed.table, row)}"
        if not (router and neighbour):
            raise listed.document.error(f"{interface} lacks an end. Add it.")
        if _key(router, name) in rows:
            raise listed.document.error(f"{interface} is listed twice. Keep one.")
        rows[_key(router, name)] = row
        if address:
            rows.setdefault(_key(re.sub(r"^([^:]+):\d+$", r"\1", address), name), row)
        if file:
            rows.setdefault(_key(named_by_file(file)[1]), row)
    return rows


def _keys(interface: Interface) -> Iterator[Key]:
    """A router may have its domain, and a file's name may be all that names the interface."""
    router, name, _ = interface
    yield _key(router, name)
    yield _key(re.sub(r"\.[^\W\d].*", "", router), name)
    yield _key(name)


def _key(*names: str) -> Key:
    """Its words and numbers, since a file's name cannot have the slashes of xe-0/0/1."""
    words = re.findall(r"\d+|[^\W\d_]+", normalize("NFKC", " ".join(names)).casefold())
    return tuple(_SHORT_NAMES.get(word, word) for word in words if word != "traffic")


def _loads(cells: Floats, links: Sequence[Flow], members: Members, context: Context) -> Floats:
    loads, unlike = np.empty((len(cells), len(links)), np.float32), []
    for column, link in enumerate(links):
        sent, received = (_total(cells, members[link][way]) for way in _DIRECTIONS)
        # An agent that is stuck repeats its counter, which gives a rate of 0.
        loads[:, column] = np.where(sent > 0, sent, np.fmax(sent, received))
        if (both := (sent > 0) & (received > 0)).sum() >= _MIN_BINS:
            ratio = np.median(sent[both] / received[both])
            if max(ratio, 1 / ratio) > _MAX_ENDS_RATIO:
                unlike.append(link)
    if unlike:
        context.warn(
            f"the two ends of {len(unlike)} links disagree, such as {unlike[0]}. Check that the "
            "map has each of their interfaces, and not a bundle beside its members."
        )
    return loads


def _total(cells: Floats, members: list[list[int]]) -> Floats:
    """A member has several columns if its router was polled under several names."""
    if not (members and all(members)):
        return np.full(len(cells), np.nan, np.float32)
    return np.asarray(sum(np.fmax.reduce(cells[:, columns], axis=1) for columns in members))
