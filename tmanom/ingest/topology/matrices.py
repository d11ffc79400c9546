"""A routing matrix as numbers: a row for each link, a column for each flow."""

import logging
from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from tmanom.arrays import Floats
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import listed
from tmanom.ingest.parsing.flows import parse_flows
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.research import bare
from tmanom.ingest.tables.delimited import read_text_table
from tmanom.ingest.tables.margins import TOTAL
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

log = logging.getLogger(__name__)

_LINK_LIST_WIDTH = 3  # two nodes and a weight


def read_matrix(document: Document, traffic: TrafficMatrix, options: ReadOptions) -> Routing | None:
    """The matrix in `document`, bare or headed with flows; None if it holds something else."""
    if bare.is_npy(document):
        return _in_traffics_order(document, bare.load_npy(document), traffic, options)
    if bare.is_bare(document):
        shares = bare.read_cells(document, Context(options, document.name))
        fits_flows = not options.links and len(traffic.flows) == shares.shape[1]
        if shares.shape[1] == _LINK_LIST_WIDTH and (not fits_flows or shares.max() > 1):
            return None
        return _in_traffics_order(document, shares, traffic, options)
    if "->" in document.opening and not document.opening.startswith("<"):
        return _headed(document, traffic, options)
    return None


def _in_traffics_order(
    document: Document, shares: Floats, traffic: TrafficMatrix, options: ReadOptions
) -> Routing:
    if options.links:
        raise document.error(
            "it names neither its links nor its flows. Head its columns ORIGIN->DESTINATION and "
            "begin each row with its link, or give a list of links."
        )
    count = len(traffic.flows)
    if shares.ndim != 2 or shares.shape[1] != count:
        fix = "Transpose it" if shares.shape[:1] == (count,) else "Head its columns with the flows"
        raise document.error(
            f"its shape is {' by '.join(map(str, shares.shape))}, but a routing matrix needs a "
            f"row for each link and a column for each of the {count:,} flows. {fix}."
        )
    flows = traffic.source_order or _by_node_names(options)
    if sorted(flows) != list(traffic.flows):
        raise document.error(
            "the order of its columns is not known for this source. "
            "Head each with its flow, as ORIGIN->DESTINATION."
        )
    order = listed([str(flow) for flow in flows[:4]], 3)
    log.info("%s: its columns are read in the traffic's order: %s", document.name, order)
    return _routing(document, _numbered(len(shares)), flows, shares)


def _by_node_names(options: ReadOptions) -> list[Flow]:
    nodes = [node.strip() for node in (options.node_names or "").split(",")]
    return [Flow(origin, destination) for origin in nodes for destination in nodes]


def _headed(document: Document, traffic: TrafficMatrix, options: ReadOptions) -> Routing | None:
    """Under a header of flows. Another column may name the links, as `A->B`."""
    context = Context(options, document.name)
    table = read_text_table(document, [_names_flows], context, needs_header=False)
    if not (table.has_header and len(table)):
        return None
    named = parse_flows(table.names, document.name)
    if not named or len(set(named.values())) < len(named):
        raise document.error("give each flow one column, headed ORIGIN->DESTINATION.")
    labels = [list(table.column(at)) for at in range(len(table.names)) if at not in named]
    rows = zip([""] * len(table), *labels, strict=True)
    is_link = np.array([not any(map(TOTAL.fullmatch, row)) for row in rows])
    shares, _ = table.numbers(list(named), context)
    is_link &= ~np.isnan(shares).all(axis=1)
    names = (list(compress(cells, is_link)) for cells in labels)
    ends = (parse_flows(cells, document.name) for cells in names if "->" in "".join(cells[:1]))
    count = int(is_link.sum())
    links = next((list(found.values()) for found in ends if len(found) == count), _numbered(count))
    spell = node_speller(traffic.nodes, chain(*named.values(), *links))
    return _routing(
        document,
        [(spell(source), spell(target)) for source, target in links],
        [Flow(*map(spell, flow)) for flow in named.values()],
        np.nan_to_num(shares[is_link], posinf=np.inf),
    )


def _names_flows(cells: list[str]) -> bool:
    """Several, since a list of links may name each in a column."""
    return sum("->" in cell for cell in cells) > 1


def _numbered(count: int) -> list[tuple[str, str]]:
    return [("link", str(number)) for number in range(1, count + 1)]


def _routing(
    document: Document, links: Sequence[tuple[str, str]], flows: Sequence[Flow], shares: Floats
) -> Routing:
    if not (is_share := (shares >= 0) & (shares <= 1)).all():
        row, column = np.argwhere(~is_share)[0]
        raise document.error(
            f"row {row + 1} has {shares[row, column]:g} for {flows[column]}. "
            "Give the share of the flow that crosses the link, from 0 to 1."
        )
    return Routing(tuple(links), tuple(flows), shares.astype(float))
