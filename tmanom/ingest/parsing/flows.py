"""Flows from the headings that name them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from tmanom.errors import InputError
from tmanom.ingest.flags import use
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.matrix import Flow

# The first mark that any heading holds is the table's: `lon-1->par-1` splits at its arrow.
_MARKS = (r"-+>", "\u2192|=>|>", r"(?i) to |_to_", " [-\u2013] ", "[-\u2013]", "_")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")


def parse_flows(headings: Sequence[str], name: str) -> dict[int, Flow]:
    """The flow that each heading names, by position; headings that name none are left out."""
    headings = [_FORMULA_GUARD.sub("", heading) for heading in headings]
    if backward := [heading for heading in headings if "<-" in heading]:
        raise InputError(f"{name}: write {backward[0]!r} one way, as ORIGIN->DESTINATION.")
    tries = ((mark, _splits(headings, mark)) for mark in _MARKS)
    mark, splits = next((each for each in tries if any(each[1])), ("", []))
    origins = {flow.origin for options in splits for flow in options}
    destinations = {flow.destination for options in splits for flow in options}
    if mark == "_" and not origins & destinations:  # in_bps and out_bps name no flows
        return {}
    certain = {node for options in splits if len(options) == 1 for node in options[0]}
    known = certain | (origins & destinations)
    flows = {}
    for position, options in enumerate(splits):
        if len(options) > 1:  # a node's name holds the mark: the other headings may tell where
            fits = [(flow.origin in known) + (flow.destination in known) for flow in options]
            options = [flow for flow, fit in zip(options, fits, strict=True) if fit == max(fits)]
        if len(options) > 1:
            raise InputError(
                f"{name}: {headings[position]!r} could be {options[0]} or {options[1]}. "
                "Write each flow as ORIGIN->DESTINATION."
            )
        if options:
            flows[position] = options[0]
    if len(set(flows.values())) < len(flows):
        [(twice, _)] = Counter(flows.values()).most_common(1)
        raise InputError(f"{name}: two columns are both named {twice}. Keep one, or sum them.")
    return flows


def _splits(headings: Sequence[str], mark: str) -> list[list[Flow]]:
    """For each heading, every way to cut it in two at `mark`."""
    pattern = re.compile(mark)
    return [
        [
            flow
            for cut in pattern.finditer(heading[:500])
            if all(flow := Flow(heading[: cut.start()].strip(), heading[cut.end() :].strip()))
        ]
        for heading in headings
    ]


def may_name_flow(heading: str) -> bool:
    """Whether `heading` has the look of a flow's name, and not that of a date or a number."""
    is_date = re.match(r"[\d.,]+e-\d|\d+-\w+-\d\d|-", heading, re.IGNORECASE)
    return any(_splits([heading], mark)[0] for mark in _MARKS[: 2 if is_date else None])


@lru_cache(maxsize=1)  # a set of one matrix a file asks again for each file
def _pairs(nodes: tuple[str, ...]) -> tuple[Flow, ...]:
    check_size(1, len(nodes) ** 2)
    return tuple(Flow(origin, destination) for origin in nodes for destination in nodes)


def all_pairs(
    count: int, options: ReadOptions, name: str, usual: Sequence[str] = ()
) -> tuple[Flow, ...]:
    """The flows of a square matrix of `count` nodes with no header, origin by origin."""
    nodes = list(usual) or [f"N{number:0{len(str(count))}}" for number in range(1, count + 1)]
    use("node_names")
    if options.node_names:
        nodes = [node.strip() for node in options.node_names.split(",")]
    if len(nodes) != count or len(set(nodes) - {""}) != count:
        raise InputError(f"{name}: it has {count} nodes. Give that many different --node-names.")
    return _pairs(tuple(nodes))
