"""The `estimated` view: the matrix as it follows from link loads or node totals."""

from tmanom.arrays import Floats
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.same_time import SameTimeView
from tmanom.views.tomogravity import gravity, tomogravity


def estimated_view(traffic: TrafficMatrix, routing: Routing | None) -> Floats:
    """The source's own estimates, else tomogravity, else plain gravity."""
    if traffic.estimates is not None:
        return traffic.estimates
    if routing is None:
        return gravity(traffic.values, traffic.flows)
    return tomogravity(traffic.values, traffic.flows, routing.with_flows(traffic.flows))


ESTIMATED = SameTimeView(estimated_view)
