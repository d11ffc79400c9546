"""How large a departure must be to stand out, given what the history brought at that hour."""

from itertools import pairwise

import numpy as np

from tmanom.arrays import Floats, Ints, known_quantiles

_FEWEST_DAYS = 3
_HABIT_WEIGHT = 0.8


def usual_by_hour(series: Floats, tail: Floats, hours: Ints) -> Floats:
    """Hours by series: each one's `tail`, or its habit at that hour (a nightly backup) if more."""
    starts = np.flatnonzero(np.diff(hours, prepend=-1))
    peaks = np.stack([np.fmax.reduce(series[a:b]) for a, b in pairwise([*starts, len(hours)])])
    daily = np.nan_to_num(np.fmax.reduceat(peaks, np.arange(0, len(peaks), 24)))
    if len(daily) >= _FEWEST_DAYS:
        # A burst touches two days at most, so it cannot raise the third worst day.
        tail = np.minimum(tail, np.sort(daily, axis=0)[-_FEWEST_DAYS])
    usual = np.tile(np.maximum(tail, 0), (24, 1))
    for hour in range(24):
        same_hour = peaks[hours[starts] == hour]
        if len(same_hour) >= _FEWEST_DAYS:
            # The hours on either side allow for a job that drifts, and for a clock change.
            near = (hour + np.arange(-1, 2)) % 24
            habit = known_quantiles(same_hour, 0.4)[0]
            usual[near] = np.maximum(usual[near], _HABIT_WEIGHT * habit)
    return usual
