"""One spelling for each node, however the files type it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from tmanom.arrays import Ints
from tmanom.ingest.context import Context
from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.readings import Long, Readings, flow_lists
from tmanom.traffic.matrix import Flow

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable_name(name: str) -> str:
    """`name` with its control characters spelled out, so that no output can be split by them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], name)


def with_one_spelling(parts: Sequence[Readings], context: Context) -> Sequence[Readings]:
    """Of names that differ only in letter case or the like, the commonest stands for all."""
    parts = _renamed(parts, {node: printable_name(node) for node in _nodes(parts)})
    nodes = _nodes(parts)
    are_distinct = len(set(map(node_key, nodes))) == len(nodes)
    if are_distinct and all(_composed(node) == node for node in nodes):
        return parts
    usual = {node_key(node): _composed(node) for node, _ in reversed(_uses(parts).most_common())}
    spelling = {node: usual[node_key(node)] for node in nodes}
    respelled = _renamed(parts, spelling)
    wide = flow_lists(part for part in respelled if not isinstance(part, Long))
    if any(len(set(flows)) < len(flows) for flows in wide.values()):
        return parts  # a table has a column for each, so they are different nodes
    if others := [node for node in nodes if _composed(node) != spelling[node]]:
        context.inform("read the node %r as %r.", min(others), spelling[min(others)])
    return respelled


def _nodes(parts: Sequence[Readings]) -> set[str]:
    return set(chain.from_iterable(chain(*flow_lists(parts).values())))


def _uses(parts: Sequence[Readings]) -> Counter[str]:
    """In how many columns of wide tables, and rows of long ones, each node is named."""
    counts: dict[int, Ints] = {}
    for part in parts:
        columns = part.columns if isinstance(part, Long) else np.arange(len(part.flows))
        own = np.bincount(columns, minlength=len(part.flows))
        counts[id(part.flows)] = counts.get(id(part.flows), 0) + own
    uses: Counter[str] = Counter()
    for key, flows in flow_lists(parts).items():
        for flow, count in zip(flows, counts[key].tolist(), strict=True):
            uses.update(dict.fromkeys(flow, count))
    return uses


def _renamed(parts: Sequence[Readings], names: dict[str, str]) -> Sequence[Readings]:
    if all(old == new for old, new in names.items()):
        return parts
    lists = {
        key: [Flow(names[origin], names[destination]) for origin, destination in flows]
        for key, flows in flow_lists(parts).items()
    }
    return [replace(part, flows=lists[id(part.flows)]) for part in parts]


def node_speller(known: Iterable[str], used: Iterable[str]) -> Callable[[str], str]:
    """Give each name in `used` its `known` spelling, whatever the case or punctuation."""
    exact, present = set(known), set(map(node_key, used))
    by_case = {node_key(node): node for node in sorted(exact)}
    # ATLA-M5 is ATLAM5, but r1-1 is not r11 where both are in use.
    by_letters = {
        column_key(node_key(node)): node for key, node in by_case.items() if key not in present
    }

    def spell(node: str) -> str:
        node = printable_name(node)
        if node in exact:
            return node
        return by_case.setdefault(
            node_key(node), by_letters.get(column_key(node_key(node)), _composed(node))
        )

    return spell


def node_key(node: str) -> str:
    return unicodedata.normalize("NFKC", node).casefold().rstrip(".")


def _composed(node: str) -> str:
    return unicodedata.normalize("NFC", node)
