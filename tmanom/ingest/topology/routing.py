"""The routing matrix: read as it is, or derived from links and their IGP weights."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress, product
from pathlib import Path

import numpy as np

from tmanom.arrays import Floats, known_median
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.workbooks import first_table
from tmanom.ingest.limits import MAX_ROUTING_CELLS, MAX_TOPOLOGY_NODES
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.research import abilene
from tmanom.ingest.topology.link_list import read_link_list
from tmanom.ingest.topology.matrices import read_matrix
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import OUTSIDE, Routing, by_link

log = logging.getLogger(__name__)

Link = tuple[str, str]

_OVER_CAPACITY = 1.1  # framing and late polls can put a full link a little over


def read_routing(path: Path, traffic: TrafficMatrix, options: ReadOptions) -> Routing:
    """The share of each flow on each link, with nodes spelled as `traffic` spells them.

    `path` is a matrix, a list of links with weights, TOTEM's topology, or Abilene's or its `A`.
    With --links, the flows are all that `path` routes, and the links are its own and the
    edge interfaces in `traffic`.
    """
    options = replace(options, links=options.links or traffic.network == "links")
    document = Document.of(path / "A" if path.is_dir() else path, options.encoding)
    document = first_table(document, options.decimal)
    kind = abilene.routing_kind(document)
    if kind in ("links", "demands"):
        raise document.error("it is only an index. Give the file A, which names both itself.")
    if kind == "A":
        routing = _stated(document, traffic, options)
    elif not kind and (matrix := read_matrix(document, traffic, options)):
        flows = _flows(traffic, options, chain(*matrix.flows))
        _check_size(document, matrix.links, flows)
        routing = matrix.with_flows(flows)
    else:
        routing = _shortest_paths(document, traffic, options)
    if options.links:
        routing = _checked_against_loads(document, routing, traffic)
    else:
        _warn_of_loads(document, routing)
    _check_cover(document, routing.flows, routing.shares)
    return routing


def _flows(traffic: TrafficMatrix, options: ReadOptions, nodes: Iterable[str]) -> tuple[Flow, ...]:
    """Behind links are all pairs of `nodes`. A node's flow to itself shows only at its edge."""
    if not options.links:
        return traffic.flows
    at_edge = {node for link in traffic.flows if OUTSIDE in link for node in link}
    pairs = product(sorted(set(nodes) - {OUTSIDE}), repeat=2)
    return tuple(Flow(a, b) for a, b in pairs if a != b or a in at_edge)


def _stated(document: Document, traffic: TrafficMatrix, options: ReadOptions) -> Routing:
    stated = abilene.read_shares(document)
    spell = node_speller(traffic.nodes, (node for link, _, _ in stated for node in link))
    entries = [
        ((spell(link[0]), spell(link[1])), Flow(*map(spell, flow)), share)
        for link, flow, share in stated
    ]
    links = sorted({link for link, _, _ in entries})
    flows = _flows(traffic, options, chain(*links))
    _check_size(document, links, flows)
    row_of = {link: row for row, link in enumerate(links)}
    column_of = {flow: column for column, flow in enumerate(flows)}
    shares = np.zeros((len(links), len(flows)))
    for link, flow, share in entries:
        if flow in column_of:
            shares[row_of[link], column_of[flow]] = share
    return Routing(tuple(links), flows, shares)


def _shortest_paths(document: Document, traffic: TrafficMatrix, options: ReadOptions) -> Routing:
    from tmanom.ingest.topology.shortest_paths import equal_cost_shares

    listed = read_link_list(document, options.decimal).wanted()
    weights = listed.weights(options.decimal)
    names = listed.table[["source", "target"]].to_numpy()
    spell = node_speller(traffic.nodes, names.flat)
    ends = [(spell(source), spell(target)) for source, target in names]
    inside = list(compress(ends, ~listed.is_edge))
    _check_size(document, inside, [])  # before the pairs of its nodes are made
    flows = _flows(traffic, options, chain(*inside))
    _check_size(document, inside, flows)
    links, shares = equal_cost_shares(inside, weights, flows)
    costs = by_link(inside, weights)
    routing = Routing(tuple(links), flows, shares, np.array([min(costs[link]) for link in links]))
    capacities, problem = listed.capacities()
    members = listed.link_capacities(spell)
    if options.links or options.link_loads:
        routing = routing.with_links(sorted(members))
        if problem:
            log.warning("%s: %s", document.name, problem)
    if np.isnan(capacities).all():
        return routing
    return replace(routing, capacities=np.array([members[link] for link in routing.links]))


def _checked_against_loads(document: Document, routing: Routing, loads: TrafficMatrix) -> Routing:
    """With a row for each edge interface, and without capacities that the loads disprove."""
    nodes, listed = set(chain(*routing.flows)), set(routing.links)
    edges = [(a, b) for a, b in loads.flows if {a, b} - nodes == {OUTSIDE}]
    routing = routing.with_links(sorted(listed.union(edges)))
    if unknown := sorted(set(loads.flows).difference(routing.links)):
        problem = (
            f"it lacks {len(unknown):,} of the {len(loads.flows):,} measured links, such as "
            f"{unknown[0]}, so no flow can be named for them. List them there or, if the source "
            "holds flows, leave out --links."
        )
        if len(unknown) == len(loads.flows):
            raise document.error(problem)
        log.warning("%s: %s", document.name, problem)
    if unmeasured := sorted(listed.difference(loads.flows)):
        log.warning(
            f"{document.name}: there is no load for {len(unmeasured)} of its {len(listed)} links, "
            f"such as {Flow(*unmeasured[0])}."
        )
    if routing.capacities is None:
        return routing
    usual = known_median(loads.with_flows([Flow(*link) for link in routing.links]).values)
    if (over := usual > _OVER_CAPACITY * routing.capacities).any():
        log.warning(
            f"{document.name}: capacities below the usual load are left out ({over.sum()}), such "
            f"as that of {Flow(*routing.links[int(over.argmax())])}. Check their unit, and --unit."
        )
    return replace(routing, capacities=np.where(over, np.nan, routing.capacities))


def _warn_of_loads(document: Document, routing: Routing) -> None:
    """Real flows also run between nodes that are no neighbours, unless all are."""
    links, series = (
        {pair for pair in pairs if OUTSIDE not in pair} for pairs in (routing.links, routing.flows)
    )
    nodes = len(set(chain(*links)))
    if series <= links and nodes <= len(series) and len(links) < nodes * (nodes - 1):
        log.warning(
            "%s: each of the source's flows is one of its links. If they are link loads, give "
            "--links.",
            document.name,
        )


def _check_size(document: Document, links: Sequence[Link], flows: Sequence[Flow]) -> None:
    nodes = len({node for link in links for node in link})
    if nodes > MAX_TOPOLOGY_NODES or len(links) * len(flows) > MAX_ROUTING_CELLS:
        raise document.error(
            f"it has {nodes:,} nodes and {len(links):,} links, for {len(flows):,} flows. The "
            f"limits are {MAX_TOPOLOGY_NODES:,} nodes and {MAX_ROUTING_CELLS:,} links times "
            "flows. List the core only."
        )


def _check_cover(document: Document, flows: Sequence[Flow], shares: Floats) -> None:
    crossing = np.array([flow.origin != flow.destination for flow in flows])
    unrouted = np.flatnonzero(crossing & ~shares.any(axis=0))
    if not len(unrouted):
        return
    problem = (
        f"it has no path for {len(unrouted):,} of {len(flows):,} flows, such as "
        f"{flows[unrouted[0]]}. Check that it names the nodes as the traffic does."
    )
    if len(unrouted) == sum(crossing):
        raise document.error(problem)
    log.warning("%s: %s", document.name, problem)
