"""Views that are made from other times on the local clock, and so are known ahead."""

from collections.abc import Callable
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY

_WEEK_DAYS = 7


class ClockTable(NamedTuple):
    midnight: pd.Timestamp  # of the first day, on the local clock
    places: Ints  # of the history's bins, counted in times of day from then
    cells: Floats  # days by times of day by columns


class ClockView(NamedTuple):
    """`build` maps days by times of day by columns to the same days and times; unknown is NaN."""

    build: Callable[[Floats], Floats]
    min_days: float = 0
    parts: tuple[str, ...] = ()  # their names, if it sets several tables side by side

    def table(self, rows: Floats, history: TrafficMatrix, zone: ZoneInfo) -> ClockTable:
        """The view of `rows`, one for each bin of `history`, for its days and the week after."""
        midnight, slots = history.clock(zone)[0].floor("D"), max(1, DAY // history.step)
        places = (days_since(midnight, history, zone) * slots).astype(int)
        days, width = int(places.max()) // slots + 1 + _WEEK_DAYS, rows.shape[1]
        cells = np.full((days * slots, width), np.nan)
        cells[places] = rows
        return ClockTable(midnight, places, self.build(cells.reshape(days, slots, width)))


def days_since(midnight: pd.Timestamp, traffic: TrafficMatrix, zone: ZoneInfo) -> Floats:
    """At the middle of each bin, on the local clock."""
    return np.array((traffic.clock(zone) + traffic.step / 2 - midnight) / DAY)


def within_table(days: Floats, length: int) -> Floats:
    """Beyond a table of `length` days, its last week repeats."""
    within: Floats = days - np.ceil((days - length) / _WEEK_DAYS).clip(0) * _WEEK_DAYS
    return within
