"""The same traffic at coarser levels of aggregation."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, known_median
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.quantities import format_duration
from tmanom.traffic.routing import Routing

Level = Callable[[TrafficMatrix], TrafficMatrix]
_STEPS = ("15min", "1h", "4h")


def coarser_levels(traffic: TrafficMatrix, routing: Routing | None) -> dict[str, Level]:
    """By name: ingress, egress, link if there is routing, and the next two lengths of bin.

    Links sum to what each node sends and receives, which includes its transit.
    """
    leaving, arriving = (
        ("sent", "received") if traffic.network == "links" else ("ingress", "egress")
    )
    nodes, groups = traffic.nodes, NodeGroups(traffic.flows, traffic.nodes)
    levels: dict[str, Level] = {
        leaving: _summed([(node, "") for node in nodes], partial(groups.origins.reduce, np.add)),
        arriving: _summed(
            [("", node) for node in nodes], partial(groups.destinations.reduce, np.add)
        ),
    }
    if routing is not None and traffic.network != "links":
        shares = routing.with_flows(traffic.flows).shares.astype(np.float32)
        levels["link"] = _summed(list(routing.links), lambda cells: cells @ shares.T)
    factors = [traffic.bins_in(step) for step in _STEPS if pd.Timedelta(step) >= 2 * traffic.step]
    for factor in factors[:2]:
        name = f"{format_duration(factor * traffic.step)} bins"
        levels[name] = partial(TrafficMatrix.coarser, factor=factor)
    return levels


def _summed(names: list[tuple[str, str]], add: Callable[[Floats], Floats]) -> Level:
    order = sorted(range(len(names)), key=names.__getitem__)

    def summed(cells: Floats) -> Floats:
        # One missing flow must not look like a fall of its whole sum.
        missing = np.isnan(cells)
        sums = add(np.where(missing, known_median(cells), cells))
        sums[add((~missing).astype(np.float32)) == 0] = np.nan
        return sums.take(order, axis=1)

    def level(traffic: TrafficMatrix) -> TrafficMatrix:
        measures = {name: summed(cells) for name, cells in traffic.measures.items()}
        flows = tuple(Flow(*names[column]) for column in order)
        return TrafficMatrix(
            traffic.start, traffic.step, flows, summed(traffic.values), None, measures
        )

    return level
