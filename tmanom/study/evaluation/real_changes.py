"""Changes in the untouched traffic that are too large to call an alarm on them false."""

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups

# How far from its centred median over what span, as a share of the total.
_FLOW_OR_NODE = (0.1, "72h")
_TOTAL = (0.2, "2h")


def near_large_change(traffic: TrafficMatrix, usual_total: float) -> Bools:
    """Bins within half an hour of such a change or of a gap. No detector has a say in this."""
    from scipy.ndimage import binary_dilation

    filled = pd.DataFrame(traffic.values).ffill().bfill().fillna(0).to_numpy()
    total = filled.sum(axis=1, keepdims=True)
    nodes = NodeGroups(traffic.flows, traffic.nodes).sum(filled) / np.maximum(total, 1)

    def departs(series: Floats, share: float, span: str, scale: float) -> Bools:
        able = pd.DataFrame(series[:, np.ptp(series, axis=0) > share * scale])
        usual = able.rolling(traffic.bins_in(span) + 1, center=True, min_periods=1).median()
        return np.asarray(((able - usual).abs() > share * scale).any(axis=1))

    large = (
        departs(filled, *_FLOW_OR_NODE, usual_total)
        | departs(nodes, *_FLOW_OR_NODE, 1)
        | departs(total, *_TOTAL, usual_total)
    )
    return binary_dilation(large | ~traffic.present, iterations=traffic.bins_in(QUIET_GAP))
