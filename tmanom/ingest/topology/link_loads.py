"""Link loads beside the flows: any source that --links reads, on the grid of the flows."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, pick
from tmanom.errors import InputError
from tmanom.ingest.context import Report
from tmanom.ingest.files.paths import is_server
from tmanom.ingest.options import LINK_LOAD_FLAGS, SPELLING_FLAGS, ReadOptions
from tmanom.ingest.parsing.nodes import node_speller
from tmanom.ingest.read import read_traffic
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_duration
from tmanom.traffic.routing import Routing

log = logging.getLogger(__name__)


def read_link_loads(
    source: str | Path,
    options: ReadOptions,
    matrix: TrafficMatrix,
    routing: Routing,
    files: Sequence[Path] = (),
    *,
    report: Report | None = None,
) -> Floats:
    """Bit/s on each of `routing.links` in each bin of `matrix`; NaN where it is not known.

    If `files` of the source are given, only those are read.
    """
    path = "--link-loads" if is_server(str(source)) else source  # an address may hold a password
    since, until = (time - matrix.step / 2 for time in (matrix.start, matrix.end))
    own = _own_options(source, options, matrix.step)
    # A flag may be for the traffic alone.
    report = replace(report or Report(), used=set(vars(own)), partial_bins=set())
    measured = read_traffic(
        files or [source], own, since=since, until=until, whole_bins=True, report=report
    )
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
    cells = measured.values[: len(matrix) - first]
    loads[first : first + len(cells)] = pick(cells, columns, np.nan)
    if (lag := matrix.end - measured.end) > matrix.step / 2:
        log.warning(
            f"{path}: the link loads end {format_duration(lag)} before the traffic, so the last "
            "bins go without them."
        )
    return loads


def _own_options(source: str | Path, options: ReadOptions, step: pd.Timedelta) -> ReadOptions:
    """A server's unit and counters follow from its query, and not from the traffic's flags."""
    if is_server(str(source)):
        shared = {name: getattr(options, name) for name in ("credentials", "tenant", "span")}
        shared["query"] = options.link_loads_query
    else:
        shared = {name: getattr(options, name) for name in (*LINK_LOAD_FLAGS, *SPELLING_FLAGS)}
    return ReadOptions(
        links=True,
        routing=options.routing,
        interface_map=options.interface_map,
        series_labels=options.series_labels,
        step=f"{step.total_seconds():.0f}s",
        measures=["bits"],
        **shared,
    )
