"""A node such as `all` is no node if it carries as much as the flows that it would sum."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import product

from tmanom.ingest.context import Context
from tmanom.traffic.matrix import Flow

_TOTAL = r"\(?(?:(?:grand |sub)?totals?|sum|all|overall|gesamt|summe)\)?"
MAY_BE_TOTAL = rf"(?i){_TOTAL}|(?:totals?|sum|all)[ _].*|.*[ _]total|any|\*"
_PLAIN_TOTAL = re.compile(_TOTAL, re.IGNORECASE)
_MIN_TOTAL_SHARE = 0.9  # of the flows that it would sum; with less, it is a node of that name
_SAME_TOTAL = 0.01  # relative difference, for a name that may well be a node's


def total_names(names: Collection[str], *, only_plain: bool = False) -> set[str]:
    """Those that plainly name a total or, if there are none, those that may."""
    plain = set(filter(_PLAIN_TOTAL.fullmatch, names))
    if plain or only_plain:
        return plain
    return set(filter(re.compile(MAY_BE_TOTAL).fullmatch, names))


def report_totals(totals: set[str], sizes: Mapping[Flow, float], context: Context) -> bool:
    """Whether the flows from and to `totals` sum the others. If so, leave them out."""
    summed: Counter[tuple[str, str]] = Counter()  # by ends, of which * stands for any node
    for (origin, destination), size in sizes.items():
        if not totals & {origin, destination}:
            summed.update(dict.fromkeys(product((origin, "*"), (destination, "*")), size))
    sums = [flow for flow in sizes if totals.intersection(flow)]
    any_node = dict.fromkeys((*totals, ""), "*")  # a row of totals may leave its other end blank
    due = sum(summed[any_node.get(a, a), any_node.get(b, b)] for a, b in sums)
    carried = sum(sizes[flow] for flow in sums)
    is_exact = abs(carried - due) < _SAME_TOTAL * due
    is_plain = any(map(_PLAIN_TOTAL.fullmatch, totals))
    if not (summed and (is_exact or (is_plain and carried >= _MIN_TOTAL_SHARE * due))):
        return False
    context.skip(f"{sums[0]} and the like are totals of other traffic.", len(sums))
    context.inform("left out %s and the like, which are totals of other traffic.", sums[0])
    return True
