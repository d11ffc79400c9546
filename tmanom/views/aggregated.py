"""The `aggregated` view: the same traffic by ingress, by egress and by link."""

import numpy as np

from tmanom.arrays import Floats
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups
from tmanom.traffic.routing import Routing
from tmanom.views.same_time import SameTimeView


def aggregated_view(traffic: TrafficMatrix, routing: Routing | None) -> Floats:
    """Bins by ingress totals, egress totals and, with routing, link loads."""
    totals = NodeGroups(traffic.flows, traffic.nodes).sum(traffic.values)
    if routing is None:
        return totals
    return np.hstack([totals, traffic.values @ routing.with_flows(traffic.flows).shares.T])


def _columns(traffic: TrafficMatrix, routing: Routing | None) -> list[str]:
    totals = [f"{side} {node}" for side in ("from", "to") for node in traffic.nodes]
    return totals + [f"link {a}->{b}" for a, b in (routing.links if routing else ())]


AGGREGATED = SameTimeView(aggregated_view, columns=_columns)
