"""What is usual for a series: its week, learned from its own past. Arrays are bins by series."""

from __future__ import annotations

from datetime import timedelta
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events.parameters import EventParameters

WEEK_DAYS = 7
# Quantiles of a usual week. A place is idle under a small share of its busy hours, but a watched
# one may differ a thousandfold between its hours, and is idle only far under its median.
BUSY_RANK, QUIET_RANK = 0.9, 0.5
_WEEKEND, _LONG_IDLE = 2.5, 4  # days; the second is longer than a long weekend
_MOST_SLOTS = 48  # a day; habits keep to the half hour at best


def slots_a_day(step: timedelta) -> int:
    return int(np.clip(timedelta(days=1) // step, 1, _MOST_SLOTS))


def quantile(cells: Floats, share: float) -> Floats:
    """Along the first axis, of the known cells, by the nearest rank. NaN where there is none."""
    if not len(cells):
        return np.full(cells.shape[1:], np.nan)
    last = np.maximum(np.count_nonzero(~np.isnan(cells), axis=0) - 1, 0)
    ranks = np.rint(last * share).astype(np.intp)
    found: Floats = np.take_along_axis(np.sort(cells, axis=0), ranks[None], axis=0)[0]
    return found


def median(cells: Floats) -> Floats:
    return quantile(cells, 0.5)


def held(cells: Floats, bins: int, sign: int) -> Floats:
    """The rate that each series has stayed above (sign 1) or below for the last `bins` bins."""
    weakest = np.minimum if sign > 0 else np.maximum
    found = cells.copy()
    found[: bins - 1] = np.nan
    for back in range(1, bins):
        weakest(found[back:], cells[:-back], out=found[back:])
    return found


class Days(NamedTuple):
    """The mean rates in each slot of each local day. NaN where nothing was measured."""

    rates: Floats  # days by slots by series
    first: int  # the first day, counted from 1970

    @classmethod
    def of(cls, cells: Floats, clock: Floats, slots: int) -> Days:
        """`clock` has the middle of each bin, in local days from 1970."""
        first = int(clock[0])
        slot = ((clock - first) * slots).astype(np.intp)
        starts = _run_starts(slot)
        known = ~np.isnan(cells)
        sums = np.add.reduceat(np.where(known, cells, 0), starts)
        counts = np.add.reduceat(known, starts, dtype=np.float32)
        rates = np.full(((slot.max() // slots + 1) * slots, cells.shape[1]), np.nan, np.float32)
        rates[slot[starts]] = sums / np.where(counts > 0, counts, np.nan)
        return cls(rates.reshape(-1, slots, cells.shape[1]), first)

    def usual_day(self) -> Floats:
        """Slots by series: the median of the last seven days that have each slot."""
        later = np.cumsum(~np.isnan(self.rates[::-1]), axis=0)[::-1]
        day = median(np.where(later <= WEEK_DAYS, self.rates, np.nan))
        return np.where(np.isnan(day), np.nan_to_num(median(day)), day)

    def usual_week(self) -> Floats:
        """Weekdays by slots by series. It leaves the usual day where both last weeks did."""
        day, (days, slots, series) = self.usual_day(), self.rates.shape
        lead = self.first % WEEK_DAYS
        weeks = np.full(
            (-(-(lead + days) // WEEK_DAYS) * WEEK_DAYS, slots, series), np.nan, day.dtype
        )
        weeks[lead : lead + days] = self.rates
        weeks = weeks.reshape(-1, WEEK_DAYS, slots, series)
        is_shown = np.count_nonzero(~np.isnan(weeks), axis=0) > 1
        habit = np.clip(day, np.fmin.reduce(weeks), np.fmax.reduce(weeks))
        return np.where(is_shown, habit, day)


def since_birth(cells: Floats, clock: Floats) -> Floats:
    """Without the time before each series began, or began again after days. That is no habit.

    It must have run since, for longer than a series that is only used at weekends.
    """
    idle = np.flatnonzero((cells == 0).any(axis=0))
    if not len(idle) or len(cells) < 2:
        return cells
    is_active, times = cells[:, idle] > 0, clock[:, None]
    last_active = np.maximum.accumulate(np.where(is_active, times, -np.inf))
    is_birth = is_active[1:] & (cells[:-1, idle] == 0) & (times[1:] - last_active[:-1] > _LONG_IDLE)
    birth = (is_birth * np.arange(1, len(cells))[:, None]).max(axis=0)
    has_run = (last_active[-1] - clock[birth] > _WEEKEND) & (clock[-1] - last_active[-1] < _WEEKEND)
    cells = cells.copy()
    cells[:, idle] = np.where(times < clock[birth * has_run], np.nan, cells[:, idle])
    return cells


def around(week: Floats) -> Floats:
    """The slots of a week in a row, three times: as they are, and moved by a slot each way."""
    slots = week.reshape(-1, week.shape[-1])
    return np.stack([np.roll(slots, shift, axis=0) for shift in (-1, 0, 1)])


def week_slot(clock: Floats, slots: int) -> Ints:
    return (clock % WEEK_DAYS * slots).astype(np.intp)


def least_busy(week: Floats, idle_share: float, rank: float = BUSY_RANK) -> Floats:
    """The week's slots in a row, each as low as its neighbours; NaN where it is idle by habit.

    A habit begins and ends a little earlier or later each day.
    """
    nearby = around(week)
    least = nearby.min(axis=0)
    return np.where(least > idle_share * quantile(nearby[1], rank), least, np.nan)


def daily_lows(cells: Floats, clock: Floats, least: Floats, bins: int) -> Floats:
    """Days by series: the lowest share of `least_busy` that each stayed under for `bins` bins."""
    usual = least[week_slot(clock, len(least) // WEEK_DAYS)]
    lows = by_day(np.fmin, held(cells / usual, bins, -1), clock)
    # A day without any traffic was an outage, or came before the series began.
    return np.where(by_day(np.fmax, cells, clock) > 0, lows, np.nan)


def usual_low(lows: Floats, odd_days: float, limits: EventParameters) -> Floats:
    """The `daily_lows` of all but odd days. What is steady on most days is never dark by habit."""
    is_steady = median(lows) >= limits.steady_low
    return np.maximum(
        quantile(lows, odd_days), is_steady * (1 - limits.dark_loss) / limits.under_lows
    )


def by_day(extreme: np.ufunc, cells: Floats, clock: Floats) -> Floats:
    found: Floats = extreme.reduceat(cells, _run_starts(clock.astype(np.intp)))
    return found


def _run_starts(labels: Ints) -> Ints:
    return np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))
