"""What the studies measure on flagged bins."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.traffic.matrix import TrafficMatrix

Row = Mapping[str, Any]  # of a table of results, as in the JSON form
Rows = list[dict[str, Any]]


def count_alarms(flags: Bools, traffic: TrafficMatrix) -> int:
    """Stretches of flagged bins, as --alarms-per-day counts them."""
    gap = traffic.bins_in(QUIET_GAP)
    return int(np.count_nonzero(np.diff(np.flatnonzero(flags), prepend=-gap - 1) > gap))


def days_of(bins: int, traffic: TrafficMatrix) -> float:
    return bins * (traffic.step / pd.Timedelta(days=1))


def jaccard(one: Bools, other: Bools) -> float:
    """Bins flagged by both over bins flagged by either; 1 if neither flags any."""
    either = np.count_nonzero(one | other)
    return float(np.count_nonzero(one & other) / either) if either else 1.0


def rows_touched(traffic: TrafficMatrix, start: pd.Timestamp, end: pd.Timestamp) -> slice:
    """The bins that hold any part of the time from `start` up to `end`."""
    return slice(max((start - traffic.start) // traffic.step, 0), max(traffic.row_at(end), 0))
