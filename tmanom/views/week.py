"""The `week` view: the same time in other weeks, beside the usual day."""

import numpy as np

from tmanom.arrays import Floats, known_mean
from tmanom.views.clock import ClockView
from tmanom.views.day import day_view


def week_view(days: Floats) -> Floats:
    """One week is too noisy a guide alone, and would repeat its incidents."""
    usual = day_view(days)
    weekly = np.empty_like(days)
    for day in range(len(days)):
        weekly[day] = known_mean(np.delete(days[day % 7 :: 7], day // 7, axis=0))
    return np.concatenate([usual, np.where(np.isnan(weekly), usual, weekly)], axis=-1)


WEEK = ClockView(week_view, min_days=7.5, parts=("other days", "other weeks"))
