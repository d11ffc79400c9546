"""The `day` view: the same time on other days."""

import numpy as np

from tmanom.arrays import Floats, known_quantiles
from tmanom.views.clock import ClockView

_REACH = 14  # days either way; further ones would only cost time


def day_view(days: Floats) -> Floats:
    """The median of the other days, which no single day's incident can move."""
    view, cells = np.full_like(days, np.nan), days.reshape(len(days), -1)
    for day in range(len(days)):
        first = max(day - _REACH, 0)
        others = np.delete(cells[first : day + _REACH + 1], day - first, axis=0)
        # A hair to each side of the middle, so that an even count gives the mean of two.
        median = known_quantiles(others, 0.499, 0.501).mean(axis=0)
        view[day].flat = np.where(np.isnan(others).all(axis=0), np.nan, median)
    return view


DAY = ClockView(day_view, min_days=1.5)
