"""What a place would carry without the event. Following, sentences and plots all use this."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from tmanom.arrays import Floats
from tmanom.events.parameters import EventParameters
from tmanom.events.usual import (
    QUIET_RANK,
    WEEK_DAYS,
    Days,
    around,
    by_day,
    daily_lows,
    held,
    least_busy,
    median,
    quantile,
    since_birth,
    slots_a_day,
    usual_low,
)

_BUSY_QUANTILE = 0.85
_MOST_SHRUNK = 1 / 3  # of its size by day: the least that a rise is expected to keep at night


@dataclass(frozen=True, eq=False)
class Baseline:
    """The place's usual week, fitted to the level that it had. Nothing moves it afterwards."""

    week: Floats  # the rate in each slot of the local week
    level: float  # the rate when the change began
    usual: float  # what the usual week had then
    margin: float  # how far it usually departs, as `departure` measures that
    rare: float  # how far it seldom does
    idle: float = 0.0  # while it is no higher, a loss cannot be seen

    @cached_property
    def busy(self) -> float:
        """The rate of its busy hours."""
        return float(np.quantile(self.week, _BUSY_QUANTILE))

    def is_bursty(self, limits: EventParameters) -> bool:
        return self.margin > limits.bursty_rest * self.level

    def at(self, clock: Floats) -> Floats:
        """`clock` is in local days from 1970."""
        return rate_at(self.week, clock)

    def departure(self, observed: Floats, expected: Floats, sign: int) -> Floats:
        """The size of a change, as it would be at the hour when it began.

        A loss shrinks and grows with the traffic. A gain may also be a fixed rate.
        """
        growth = expected / self.level if self.level else np.ones_like(expected)
        if sign > 0:
            growth = growth.clip(_MOST_SHRUNK, 1)
        return sign * (observed - expected) / np.where(growth > 0, growth, np.nan)


class Past:
    """The summed traffic of a place before a change, with what its baseline is made from."""

    def __init__(
        self, rates: Floats, clock: Floats, now: float, step: timedelta, limits: EventParameters
    ) -> None:
        """`rates` are NaN where they are no guide. `now` is the change's start, as in `clock`."""
        rates = since_birth(rates[:, None], clock)[:, 0]
        self.rates, self.clock, self.now, self.limits = rates, clock, now, limits
        self._slots, self._step = slots_a_day(step), step
        self._held_bins = max(2, round(limits.missed_poll / step))
        self._days = Days.of(rates[:, None], clock, self._slots)
        self._weekdays = self._days.usual_week()
        self._week = median(around(self._weekdays))[:, 0].astype(float)
        self.usual = float(rate_at(self._week, np.array(now)))

    def usual_at(self, clock: Floats) -> Floats:
        return rate_at(self._week, clock)

    def today(self) -> float:
        """The level of the last day, at this hour."""
        rows = (self.clock >= self.now - 1) & (self.clock < self.now) & ~np.isnan(self.rates)
        if not rows.any():
            return self.usual
        rates, usual = self.rates[rows], self.usual_at(self.clock[rows])
        is_busy = usual > self.limits.idle_share * usual.max()
        ratio = float(np.median(rates[is_busy] / usual[is_busy])) if is_busy.any() else np.inf
        if ratio <= self.limits.most_growth:
            return ratio * self.usual
        scale = self.limits.most_growth
        return max(scale * self.usual + float(np.median(rates - scale * usual)), self.usual)

    def level(self, sign: int, recent: float | None) -> float:
        """The rate that a change is told against. `recent` is None for one that came slowly.

        It is what ran just before, unless that was itself a passing burst or dip. So the end of
        one is no change.
        """
        low, high = sorted([self.today(), self.usual])
        if recent is None:
            return high if sign > 0 else low
        return max(recent, low) if sign > 0 else min(recent, high)

    def usual_step(self, sign: int) -> float:
        """How far the place often goes that way, from one bin to the next."""
        steps = quantile(sign * np.diff(self.rates), self.limits.usual_quantile)
        return float(np.nan_to_num(steps))

    def is_ordinary(self, rate: float, sign: int, clock: float) -> bool:
        """Whether the place has gone as far at that time of day, on more than an odd day."""
        same_time = self._days.rates[:, int(clock % 1 * self._slots), 0]
        beyond = np.count_nonzero(sign * (same_time - rate) >= 0)
        return bool(beyond > max(1, self.limits.odd_days * np.count_nonzero(~np.isnan(same_time))))

    def baseline(self, level: float, sign: int, *, is_watched: bool = False) -> Baseline:
        limits = self.limits
        scale = min(level / self.usual, limits.most_growth) if self.usual else 1.0
        week = scale * self._week + max(level - scale * self.usual, 0)
        usual = Baseline(self._week, self.usual, self.usual, margin=0, rare=0)
        departures = usual.departure(self.rates, self.usual_at(self.clock), sign)
        departures *= level / self.usual if sign < 0 and self.usual else scale
        seldom = max(1 - self._step / limits.noise_span, limits.usual_quantile)
        margin, rare = (
            max(float(np.nan_to_num(quantile(departures, share))), 0)
            for share in (limits.usual_quantile, seldom)
        )
        idle = limits.idle_share * float(np.quantile(week, QUIET_RANK if is_watched else 1))
        return Baseline(week, level, self.usual, margin=margin, rare=rare, idle=idle)

    @cached_property
    def _lows(self) -> Floats:
        least = least_busy(self._weekdays, self.limits.idle_share)
        return daily_lows(self.rates[:, None], self.clock, least, self._held_bins)

    @property
    def is_steady(self) -> bool:
        return bool(median(self._lows)[0] >= self.limits.steady_low)

    def low(self, *, is_sudden: bool) -> float:
        """The rate that the place seldom falls under, at this hour.

        A place that is bursty, or that only fails to wake, may just be resting as it does at night.
        """
        limits, rates = self.limits, self.rates[:, None]
        share = float(np.nan_to_num(usual_low(self._lows, limits.odd_days, limits))[0])
        if is_sudden and self.is_steady:
            return share * self.usual
        # Where outages are all that is odd, they are no rest.
        rank = 0.5 if self.is_steady else limits.odd_days
        rests = by_day(np.fmin, held(rates, self._held_bins, -1), self.clock)
        at_rest = quantile(np.where(np.isnan(self._lows), np.nan, rests), rank)
        return min(share * self.usual, float(np.nan_to_num(at_rest)[0]) / limits.under_lows)

    def median(self) -> float:
        return float(np.median(self._week))


def rate_at(week: Floats, clock: Floats) -> Floats:
    """Between the two nearest slots, each of which stands for its middle."""
    position = clock % WEEK_DAYS * (len(week) / WEEK_DAYS) - 0.5
    slot = np.floor(position).astype(np.intp)
    rates: Floats = week[slot] + (position - slot) * (week[(slot + 1) % len(week)] - week[slot])
    return rates
