"""Rates that nothing could carry, as when a poller takes a counter's reset for a wrap."""

from dataclasses import replace

import numpy as np

from tmanom.arrays import Floats, known_median
from tmanom.ingest.context import Context
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_rate

ANY_CAPACITY = 1e15  # bit/s: more than the largest networks carry in all
_MAX_UTILISATION = 1.5  # framing and a late poll can put a full link over 1, but not this far


def within_capacity(
    traffic: TrafficMatrix, capacities: Floats | float, context: Context
) -> TrafficMatrix:
    """`traffic` with those rates missing. A capacity that the usual rate disproves is ignored."""
    limits = _MAX_UTILISATION * capacities
    if context.measure != "bits" or not (np.fmax.reduce(traffic.values) > limits).any():
        return traffic
    earlier = (context.history() or traffic).with_flows(traffic.flows)
    usual = known_median(np.vstack([earlier.values, traffic.values]))
    if not (is_over := (traffic.values > limits) & ~(usual > capacities)).any():
        return traffic
    row, column = np.argwhere(is_over)[0]
    rate = format_rate(traffic.values[row, column])
    context.leave_out(
        f"{traffic.flows[column]} at {traffic.times[row]} is {rate}, far beyond its capacity, "
        "and counts as missing. Check the poller.",
        int(is_over.sum()),
    )
    counts = {name: np.where(is_over, np.nan, cells) for name, cells in traffic.measures.items()}
    return replace(traffic, values=np.where(is_over, np.nan, traffic.values), measures=counts)
