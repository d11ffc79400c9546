"""Flows from the headings that name them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.limits import MAX_HEADING, check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.interfaces import from_interface_labels
from tmanom.traffic.matrix import NO_NODE, Flow

_ENDS = ("", "node", "router", "pop", "site", "name", "id")
ORIGINS = [
    word + end for word in ("origin", "source", "src", "from", "ingress", "orig") for end in _ENDS
]
DESTINATIONS = [
    word + end for word in ("destination", "target", "dst", "dest", "to", "egress") for end in _ENDS
]
# The first mark that any heading holds is the table's: `lon-1->par-1` splits at its arrow.
_MARKS = (r"-+>", "\u2192|=>|>", r"(?i) to |_to_", " [-\u2013] ", "[-\u2013]", "_")
_ARROWS = _MARKS[:2]
FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")
_LABEL = re.compile(r"""(?:^|[{,]) *([\w.-]+) *[=:] *(?:"([^"]*)"|((?:\\.|[^,}\\])*))""")
_MAX_LABELS = 5000  # characters
_SCRAPE_LABELS = ("__name__", "job", "instance")  # which Prometheus adds to every series
_PORT_OR_LABELS = re.compile(r"->|\d/\d|\{|=(?!>)")
# Words that name an interface, a direction or a measure.
_NOT_A_NODE = re.compile(
    r"(?<![a-z])(?:"
    r"[fgx]e|[gx]?et|xle|ae|lo|gr|lt|irb|fxp|br|bridge|v?eth|ether(?:net)?|[a-z]{0,20}ethernet|bond|bundle"
    r"|lag|port(?=\d)|(?:port)?channel|[vw]?lan|vxlan|wan|tun|tunnel|wg|ppp(?:oe)?|q?sfp|if|iface"
    r"|interface|(?:up|down)?link|in|out|inbound|outbound|ingress|egress|rx|tx|recv|received?"
    r"|sent|trans|transmit(?:ted)?|upload|download|traffic|total|sum|avg|average|mean|min|max|peak"
    r"|[kmg]?bps|pps|bits|bytes|octets|packets|errors|drops|cpu|load|time|date"
    r")(?![a-z])",
    re.IGNORECASE,
)
_REMARK = (
    r"total|sum|avg|average|mean|median|min(?:imum)?|max(?:imum)?|peak|9\dth|p9\d|%|pct|percent"
    r"|util\w*|errors|drops|discards|loss|latency|rtt|capacity|baseline|forecast|expected|trend"
)
_REMARK_AFTER = re.compile(rf"(?i)(.+?)(?:[\s_:,;(\[]+|(?=%))(?:{_REMARK})(?![a-z]).*")
_REMARK_BEFORE = re.compile(rf"(?i)(?:{_REMARK})[\s_:,;]+(.+)")


def parse_flows(headings: Sequence[str], name: str) -> dict[int, Flow]:
    """The flow that each heading names, by position; headings that name none are left out."""
    headings = [FORMULA_GUARD.sub("", heading) for heading in headings]
    if backward := [heading for heading in headings if "<-" in heading]:
        raise InputError(f"{name}: write {backward[0]!r} one way, as ORIGIN->DESTINATION.")
    splits = next(filter(any, (_likely_splits(headings, mark) for mark in _MARKS)), [])
    certain = {node for options in splits if len(options) == 1 for node in options[0]}
    known = certain | two_way_nodes(chain(*splits))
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
    return flows


def with_remarks(flows: Mapping[int, Flow]) -> list[int]:
    """The positions of those that are another flow and a remark: `A->B (%)`, `Peak A->B`."""
    origins, destinations = ({flow[end] for flow in flows.values()} for end in (0, 1))
    nodes = origins | destinations

    def is_remarked(end: str, remark: re.Pattern[str], other_ends: set[str]) -> bool:
        match = remark.fullmatch(end)
        return bool(match and match[1] in nodes and end not in other_ends)

    return [
        position
        for position, flow in flows.items()
        if is_remarked(flow.destination, _REMARK_AFTER, origins)
        or is_remarked(flow.origin, _REMARK_BEFORE, destinations)
        or (flow.destination == NO_NODE and is_remarked(flow.origin, _REMARK_AFTER, set()))
    ]


def labels_in(series: str) -> dict[str, str]:
    """With the metric's name, if one stands before the braces."""
    if "{" not in series and "=" not in series:
        return {}
    name = re.match(r"([\w:]+)\{", series)
    return ({"__name__": name[1]} if name else {}) | {
        key: quoted or re.sub(r"\\(.)", r"\1", bare.strip())
        for key, quoted, bare in _LABEL.findall(series[name.end(1) if name else 0 : _MAX_LABELS])
    }


def from_labels(series: str, context: Context) -> str:
    """A series' labels, `{dst="B", src="A"}`, `{dst: B, src: A}` or `dst=B,src=A`, as `A->B`."""
    labels = labels_in(series)
    flow = labels and labelled_flow(labels, context, ORIGINS, DESTINATIONS)
    return str(flow) if flow else series


def labelled_flow(
    labels: Mapping[str, str],
    context: Context,
    origins: Sequence[str] = (),
    destinations: Sequence[str] = (),
) -> Flow | None:
    """What --series-labels name: a flow, an interface or a plain series."""
    options = context.options
    context.use("series_labels")
    if options.series:
        named = [find_column(labels, label) for label in options.labels]
        keys = [key for key in named if key] or [key for key in labels if key not in _SCRAPE_LABELS]
        is_clear = all(named) or (len(keys) == 1 and options.labels == ReadOptions().labels)
        return Flow(" ".join(labels[key] for key in keys)) if is_clear else None
    if options.links and (interface := from_interface_labels(labels, options.labels)):
        return interface.series
    origin = find_column(labels, options.labels[0], *origins)
    destination = find_column(labels, *options.labels[1:], *destinations)
    return Flow(labels[origin], labels[destination]) if origin and destination else None


def two_way_nodes(flows: Iterable[Flow]) -> set[str]:
    """The nodes that both send and receive, which shows that the names are those of nodes."""
    flows = list(flows)
    return {flow.origin for flow in flows} & {flow.destination for flow in flows}


def _likely_splits(headings: Sequence[str], mark: str) -> list[list[Flow]]:
    """An arrow always joins nodes. Other marks also occur in xe-0/0/1, br-lan and in_bps."""
    splits = _splits(headings, mark)
    if mark in _ARROWS:  # a node with an arrow in its name could not be written and read again
        return [[flow for flow in own if "->" not in f"{flow[0]} {flow[1]}"] for own in splits]
    splits = [
        [flow for flow in own if not any(map(_PORT_OR_LABELS.search, flow))] for own in splits
    ]
    known = two_way_nodes(chain(*splits))
    if mark == "_" and not known:
        return []

    def is_likely(flow: Flow, heading: str) -> bool:
        if known.issuperset(flow):
            return True
        if any(_NOT_A_NODE.search(node) for node in flow if node not in known):
            return False
        is_numbered = flow.destination.isdigit() and not flow.origin.isdigit()  # as in edge-1
        return bool(known.intersection(flow)) or not (is_numbered or _binds_tighter(heading, mark))

    return [
        [flow for flow in own if is_likely(flow, heading)]
        for own, heading in zip(splits, headings, strict=True)
    ]


def _binds_tighter(heading: str, mark: str) -> bool:
    """In `core north-west`, the dash joins two words and not two names."""
    return " " in heading and " " not in mark


def _splits(headings: Sequence[str], mark: str) -> list[list[Flow]]:
    """For each heading, every way to cut it in two at `mark`."""
    pattern = re.compile(mark)
    return [
        [
            flow
            for cut in pattern.finditer(heading if len(heading) <= MAX_HEADING else "")
            if all(flow := Flow(heading[: cut.start()].strip(), heading[cut.end() :].strip()))
        ]
        for heading in headings
    ]


def may_name_flow(heading: str) -> bool:
    """Whether `heading` has the look of a flow's name, and not that of a date or a number."""
    is_date = re.match(r"[\d.,]+e-\d|\d+-\w+-\d\d|-", heading, re.IGNORECASE)
    return any(_splits([heading], mark)[0] for mark in (_ARROWS if is_date else _MARKS))


@lru_cache(maxsize=1)  # a set of one matrix a file asks again for each file
def _pairs(nodes: tuple[str, ...]) -> tuple[Flow, ...]:
    check_size(1, len(nodes) ** 2)
    return tuple(Flow(origin, destination) for origin in nodes for destination in nodes)


def all_pairs(count: int, context: Context, usual: Sequence[str] = ()) -> tuple[Flow, ...]:
    """The flows of a square matrix of `count` nodes with no header, origin by origin."""
    nodes = list(usual) or [f"N{number:0{len(str(count))}}" for number in range(1, count + 1)]
    context.use("node_names")
    if context.options.node_names:
        nodes = [node.strip() for node in context.options.node_names.split(",")]
    if len(nodes) != count or len({node for node in nodes if node and "->" not in node}) != count:
        raise context.error(f"it has {count} nodes. Give that many different --node-names.")
    return _pairs(tuple(nodes))
