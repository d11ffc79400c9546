"""One spelling for each node, however the files type it."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.readings import Long, Readings
from tmanom.traffic.matrix import Flow

log = logging.getLogger(__name__)


def with_one_spelling(parts: Sequence[Readings]) -> Sequence[Readings]:
    """Of names that differ only in letter case or the like, the commonest stands for all."""
    nodes = {node for part in parts for flow in part.flows for node in flow}
    if len(set(map(_key, nodes))) == len(nodes) and all(_composed(node) == node for node in nodes):
        return parts
    uses: Counter[str] = Counter()
    for part in parts:
        rows = np.bincount(part.columns) if isinstance(part, Long) else [1] * len(part.flows)
        for flow, count in zip(part.flows, rows, strict=False):
            uses.update(dict.fromkeys(flow, int(count)))
    usual = {_key(node): _composed(node) for node, _ in reversed(uses.most_common())}
    spelling = {node: usual.get(_key(node), node) for node in nodes}
    respelled = [
        replace(part, flows=[Flow(spelling[a], spelling[b]) for a, b in part.flows])
        for part in parts
    ]
    if any(len(set(new.flows)) < len(new.flows) for new in respelled if not isinstance(new, Long)):
        return parts  # a table has a column for each, so they are different nodes
    for node in sorted(node for node in nodes if _composed(node) != spelling[node])[:3]:
        log.info("Read the node %r as %r.", node, spelling[node])
    return respelled


def node_speller(known: Iterable[str], used: Iterable[str]) -> Callable[[str], str]:
    """Give each name in `used` its `known` spelling, whatever the case or punctuation."""
    exact, present = set(known), set(map(_key, used))
    by_case = {_key(node): node for node in sorted(exact)}
    # ATLA-M5 is ATLAM5, but r1-1 is not r11 where both are in use.
    by_letters = {
        column_key(_key(node)): node for key, node in by_case.items() if key not in present
    }

    def spell(node: str) -> str:
        if node in exact:
            return node
        return by_case.setdefault(
            _key(node), by_letters.get(column_key(_key(node)), _composed(node))
        )

    return spell


def _key(node: str) -> str:
    return unicodedata.normalize("NFKC", node).casefold().rstrip(".")


def _composed(node: str) -> str:
    return unicodedata.normalize("NFC", node)
