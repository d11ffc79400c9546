"""The scale of each term: what was a large value of it in the history."""

import numpy as np

from tmanom.arrays import Floats, Ints, known_median, known_quantiles, row_blocks
from tmanom.detector import tuning

_HOURS = 24
_WORST_DAYS = 3  # an incident or two in the history must not hide the next


def daily_peaks(peaks: Floats, hours: Ints) -> Floats:
    """Days by hours of the day by series, from periods by series; NaN where there is no period.

    `hours` counts each period's hour on the local clock, from a midnight.
    """
    every = np.arange((hours.max() // _HOURS + 1) * _HOURS)
    order = np.argsort(hours, kind="stable")
    first, stop = (np.searchsorted(hours[order], every, side) for side in ("left", "right"))
    # An hour with fewer periods than others takes its last one again.
    rows = (np.minimum(first + each, stop - 1) for each in range((stop - first).max()))
    table = peaks[order[next(rows)]]
    for own in rows:
        np.fmax(table, peaks[order[own]], out=table)
    table[first == stop] = np.nan
    return table.reshape(-1, _HOURS, peaks.shape[1])


def fit_tail(peaks: Floats, hours: Ints) -> Floats:
    """Hours of the day by series, from a term's half-hourly `peaks`; NaN is unmeasured.

    A series' own tail keeps a bursty one from flooding. What the highest of all series usually
    reaches is added, as a quiet one's own tail is too small to trust. It also bounds
    the own tail, so that a large incident stays one however often it recurs.
    """
    highest = daily_peaks(np.fmax.reduce(peaks, axis=1, keepdims=True), hours)
    pooled = max(float(known_median(np.fmax.reduce(highest.reshape(-1, 3, 1), axis=1))[0]), 1.0)
    blocks = row_blocks(*peaks.shape[::-1])
    return np.hstack([_own_tail(peaks[:, each], hours, pooled) for each in blocks]) + pooled


def _own_tail(peaks: Floats, hours: Ints, pooled: float) -> Floats:
    table = daily_peaks(peaks, hours)
    habit = _habits(table)
    if habit.any():
        peaks = np.where(habit[hours % _HOURS] > 0, np.nan, peaks)
        table = np.where(habit > 0, np.nan, table)

    own = known_quantiles(peaks, 1 - tuning.TAIL_SHARE)[0]
    if len(table) >= _WORST_DAYS:
        worst = -np.sort(-np.fmax.reduce(table, axis=1), axis=0)  # NaN goes last
        own = np.fmin(own, worst[_WORST_DAYS - 1])
    tail: Floats = np.maximum(own.clip(0, tuning.GATE * pooled), tuning.SIGNIFICANT * habit)
    return tail


def _habits(table: Floats) -> Floats:
    """Hours by series: what comes near that hour on most days, such as a backup."""
    days, _, width = table.shape
    habit = np.zeros((_HOURS, width), np.float32)
    # A median is high only if half of the days are, which spares sorting most series.
    above, below = (
        each.view(np.uint8).sum(axis=0, dtype=np.uint16)
        for each in (table > tuning.GATE, table <= tuning.GATE)
    )
    high = np.flatnonzero(((above >= below) & (above > 0)).any(axis=0))
    if days < _WORST_DAYS or not len(high):
        return habit
    hourly = known_median(table[..., high].reshape(days, -1)).reshape(_HOURS, -1)
    hourly *= hourly > tuning.GATE * np.maximum(known_median(hourly), 1)
    habit[:, high] = np.maximum.reduce([np.roll(hourly, shift, axis=0) for shift in (-1, 0, 1)])
    return habit
