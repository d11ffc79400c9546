"""The same bins some days earlier on the local clock."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.traffic.matrix import TrafficMatrix


def lagged_view(traffic: TrafficMatrix, zone: ZoneInfo, days: int) -> Floats:
    """Bins by flows; NaN where the earlier time is outside the matrix or the clocks skipped it."""
    clock = traffic.clock(zone) - pd.Timedelta(days=days)
    earlier = clock.tz_localize(zone, ambiguous=np.zeros(len(clock), bool), nonexistent="NaT")
    rows = np.rint(np.asarray((earlier - traffic.start) / traffic.step))
    found = (rows >= 0) & (rows < np.arange(len(rows)))
    view = np.full_like(traffic.values, np.nan)
    view[found] = traffic.values[rows[found].astype(np.intp)]
    return view
