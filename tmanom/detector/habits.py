"""What departures the history brought: how large they get, and which come back every day."""

from itertools import pairwise

import numpy as np

from tmanom.arrays import Floats, Ints, known_quantiles

_FEWEST_DAYS = 3
_STANDS_OUT = 4  # times the peak of an ordinary hour
_LEEWAY = 1.25


class HourlyPeaks:
    """The largest value of each series in each hour of the history."""

    def __init__(self, series: Floats, hours: Ints, *, sign: int = 1) -> None:
        starts = np.flatnonzero(np.diff(hours, prepend=-1))
        extreme = np.fmax if sign > 0 else np.fmin
        spans = pairwise([*starts, len(hours)])
        self._peaks = sign * np.stack([extreme.reduce(series[a:b]) for a, b in spans])
        self._hours = hours[starts]

    def daily(self) -> Floats:
        """NaN on a day without a measurement."""
        return np.fmax.reduceat(self._peaks, np.arange(0, len(self._peaks), 24))

    def cap(self, tail: Floats) -> Floats:
        """`tail`, held to the third worst day: one burst touches two days at most."""
        if len(daily := self.daily()) >= _FEWEST_DAYS:
            tail = np.fmin(tail, -np.sort(-daily, axis=0)[_FEWEST_DAYS - 1])
        return np.maximum(tail, 0)

    def by_hour(self, share: float) -> Floats:
        """Hours by series: that quantile of the days' peaks, or 0 if there are too few days."""
        typical = np.zeros((24, self._peaks.shape[1]), np.float32)
        for hour in range(24):
            if len(same_hour := self._peaks[self._hours == hour]) >= _FEWEST_DAYS:
                typical[hour] = known_quantiles(same_hour, share)[0]
        return typical

    def habits(self) -> Floats:
        """Hours by series: a peak that most days bring at that hour, such as a backup, or 0."""
        typical, ordinary = self.by_hour(0.4), np.maximum(known_quantiles(self._peaks, 0.6), 0)
        typical[typical < _STANDS_OUT * ordinary] = 0
        return _LEEWAY * with_neighbours(typical)


def with_neighbours(by_hour: Floats) -> Floats:
    """The hours on either side allow for a job that drifts, and for a clock change."""
    largest: Floats = np.max([np.roll(by_hour, shift, axis=0) for shift in (-1, 0, 1)], axis=0)
    return largest
