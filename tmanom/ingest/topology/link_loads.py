"""Measured link loads: a table like that of the traffic, with a link for each flow."""

import logging
from itertools import chain
from pathlib import Path

import numpy as np

from tmanom.arrays import Floats
from tmanom.errors import InputError
from tmanom.ingest.flags import reporting_unused, use
from tmanom.ingest.options import LINK_LOAD_FLAGS, ReadOptions
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.read import read_traffic
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_duration
from tmanom.traffic.routing import Routing

log = logging.getLogger(__name__)


def read_link_loads(
    path: Path, options: ReadOptions, matrix: TrafficMatrix, routing: Routing
) -> Floats:
    """Bit/s on each of `routing.links` in each bin of `matrix`; NaN where it is not known."""
    use("link_loads")
    shared = {name: getattr(options, name) for name in LINK_LOAD_FLAGS}
    spelling = ReadOptions(step=f"{matrix.step.total_seconds():.0f}s", measures=["bits"], **shared)
    since, until = (time - matrix.step / 2 for time in (matrix.start, matrix.end))
    with reporting_unused(spelling, besides=shared):  # they may be meant for the traffic alone
        measured = read_traffic([path], spelling, since=since, until=until)
    spell = node_speller(chain(*routing.links), measured.nodes)
    column_of = {(spell(a), spell(b)): column for column, (a, b) in enumerate(measured.flows)}
    columns = np.array([column_of.get(link, -1) for link in routing.links])
    if (columns < 0).any():
        example = "->".join(routing.links[int(columns.argmin())])
        problem = (
            f"{path}: it has no load for {(columns < 0).sum()} of {len(columns)} links, such as "
            f"{example}. Name its columns after the links in --routing."
        )
        if (columns < 0).all():
            raise InputError(problem)
        log.warning("%s", problem)
    loads = np.full((len(matrix), len(columns)), np.nan, dtype=np.float32)
    first = matrix.row_at(measured.start - matrix.step / 2)
    loads[first : first + len(measured), columns >= 0] = measured.values[
        : len(matrix) - first, columns[columns >= 0]
    ]
    if (lag := matrix.end - measured.end) > matrix.step / 2:
        log.warning(
            "%s: the link loads end %s before the traffic, so the last bins go without them.",
            *(path, format_duration(lag)),
        )
    return loads
