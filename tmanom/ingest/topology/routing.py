"""The routing matrix: read as it is, or derived from links and their IGP weights."""

import logging
from collections.abc import Sequence
from itertools import chain, permutations
from pathlib import Path

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.workbooks import is_workbook, sheets
from tmanom.ingest.flags import use
from tmanom.ingest.limits import MAX_ROUTING_CELLS, MAX_TOPOLOGY_NODES
from tmanom.ingest.options import DecimalMark, ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import find_column
from tmanom.ingest.parsing.flows import DESTINATIONS, ORIGINS
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.research import abilene
from tmanom.ingest.tables.delimited import read_table
from tmanom.ingest.topology.matrices import read_matrix
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

log = logging.getLogger(__name__)

Link = tuple[str, str]

_SOURCES = (*ORIGINS, "a", "node a", "a end", "node1", "x")
_TARGETS = (*DESTINATIONS, "b", "z", "node b", "b end", "z end", "node2", "y")
_WEIGHTS = [
    f"{protocol} {word}"
    for protocol in ("", "igp", "ospf", "isis", "link")
    for word in ("weight", "metric", "cost", "")
    if word or protocol not in ("", "link")
]


def read_routing(path: Path, traffic: TrafficMatrix, options: ReadOptions) -> Routing:
    """The share of each flow on each link, with nodes spelled as `traffic` spells them.

    `path` is a matrix, a list of links with weights, TOTEM's topology, or Abilene's or its `A`.
    """
    use("routing")
    document = Document.of(path / "A" if path.is_dir() else path, options.encoding)
    if is_workbook(document):
        document = sheets(document, options.decimal)[0]
    flows = traffic.flows
    if options.links:
        flows = tuple(Flow(*pair) for pair in permutations(traffic.nodes, 2))
    kind = abilene.routing_kind(document)
    if kind in ("links", "demands"):
        raise document.error("it is only an index. Give the file A, which names both itself.")
    if kind == "A":
        links, shares = _stated_shares(document, flows)
    elif not kind and (matrix := read_matrix(document, traffic, options)):
        _check_size(document, matrix.links, flows)
        links, shares = list(matrix.links), matrix.with_flows(flows).shares
    else:
        table = _link_table(document, kind)
        weights = _weights(document, table, options.decimal)
        listed = table.iloc[:, :2].to_numpy()
        spell = node_speller(chain(*flows), listed.flat)
        ends = [(spell(source), spell(target)) for source, target in listed]
        _check_size(document, ends, flows)
        from tmanom.ingest.topology.shortest_paths import equal_cost_shares

        links, shares = equal_cost_shares(ends, weights, flows)
    _check_cover(document, flows, shares)
    return Routing(tuple(links), tuple(flows), shares)


def _stated_shares(document: Document, flows: Sequence[Flow]) -> tuple[list[Link], Floats]:
    stated = abilene.read_shares(document)
    spell = node_speller(chain(*flows), (node for link, _, _ in stated for node in link))
    entries = [
        ((spell(link[0]), spell(link[1])), Flow(*map(spell, flow)), share)
        for link, flow, share in stated
    ]
    links = sorted({link for link, _, _ in entries})
    _check_size(document, links, flows)
    row_of = {link: row for row, link in enumerate(links)}
    column_of = {flow: column for column, flow in enumerate(flows)}
    shares = np.zeros((len(links), len(flows)))
    for link, flow, share in entries:
        if flow in column_of:
            shares[row_of[link], column_of[flow]] = share
    return links, shares


def _link_table(document: Document, kind: str | None) -> pd.DataFrame:
    """Source, target and weight, as text."""
    columns = ["source", "target", "weight"]
    if kind == "topology":
        return pd.DataFrame(abilene.read_topology_links(document), columns=columns, dtype="str")
    if document.opening.startswith("<"):
        from tmanom.ingest.research.xml import read_totem_links

        return pd.DataFrame(read_totem_links(document), columns=columns, dtype="str")
    table = read_table(document, _is_header)
    if isinstance(table.columns, pd.RangeIndex):
        if table.shape[1] == 3 and str(table.iat[0, 2])[:1].isdigit():
            return table.set_axis(columns, axis=1)
        raise document.error(
            "it is neither a routing matrix nor a list of links. "
            "Head a list's columns source,target,weight."
        )
    table = table.loc[:, ~table.columns.duplicated()]
    source, target, weight = (
        find_column(table, *names) for names in (_SOURCES, _TARGETS, _WEIGHTS)
    )
    if weight is None and sum(map(bool, table.columns)) > 2:
        raise document.error("none of its columns is the IGP weight. Head that one `weight`.")
    # A row of units or of totals names no node.
    is_remark = table[source].str.fullmatch("(?i)(total|sum)?:?") & (table[target] == "")
    table = table[~is_remark]
    return table[[source, target]].assign(weight=table[weight] if weight else "")


def _is_header(cells: list[str]) -> bool:
    names_ends = find_column(cells, *_SOURCES) and find_column(cells, *_TARGETS)
    return bool(names_ends) and not any(cell[:1].isdigit() for cell in cells)  # A,B,10 is a link


def _weights(document: Document, table: pd.DataFrame, decimal: DecimalMark | None) -> Floats:
    if table.empty:
        raise document.error("it has no links. List them as source,target,weight.")
    weights = parse_numbers(table[["weight"]], decimal, document.name)[0][:, 0]
    if np.isnan(weights).all():
        log.warning("%s gives no IGP weights, so paths are those of fewest hops.", document.name)
        weights = np.ones(len(table))
    good = (weights > 0) & np.isfinite(weights) & (table.iloc[:, :2] != "").all(axis=1).to_numpy()
    if not good.all():
        raise document.error(
            f"the link at {place(table, int(good.argmin()))} is incomplete. "
            "Give it two nodes and a weight above 0."
        )
    return weights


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
