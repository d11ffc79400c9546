"""What a place should carry on one day, told from its earlier days alone.

It is the usual week from which an event's baseline is made. Unlike the detector's forecast, it does
not follow a change, so an outage shows against it for as long as it lasts.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.events.baseline import Past, rate_at
from tmanom.events.event import Event
from tmanom.events.history import local_days
from tmanom.events.parameters import EventParameters
from tmanom.study.band import TAILS
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY

_MIN_ERRORS = 24  # for a band
_DISTURBING = 0.1  # share of a place's traffic: a smaller event is part of its noise


class Outlook(NamedTuple):
    week: Floats  # the rate in each slot of the local week
    edges: tuple[float, float]  # see `band_edges`

    @classmethod
    def learn(cls, rates: Floats, clock: Floats, step: pd.Timedelta) -> Outlook | None:
        """None with less than a day to learn from."""
        if np.count_nonzero(~np.isnan(rates)) < DAY // step:
            return None
        past = Past(rates, clock, float(clock[-1]), step.to_pytimedelta(), EventParameters())
        week = past.baseline(past.usual, 1).week
        return cls(week, band_edges(rates, rate_at(week, clock)))

    def at(self, clock: Floats) -> Floats:
        """The expected, the lower and the upper rates."""
        expected = rate_at(self.week, clock)
        return np.array([expected, *band(expected, self.edges)])


def band_edges(observed: Floats, expected: Floats) -> tuple[float, float]:
    """Errors are taken of the roots, which keeps them about as large by day as by night."""
    errors = np.sqrt(observed) - np.sqrt(expected)
    if len(errors := errors[~np.isnan(errors)]) < _MIN_ERRORS:
        return np.nan, np.nan
    low, high = np.quantile(errors, TAILS).tolist()
    return min(low, 0), max(high, 0)


def band(expected: Floats, edges: tuple[float, float]) -> Floats:
    limits: Floats = np.maximum(np.add.outer(edges, np.sqrt(expected)), 0) ** 2
    return limits


def calm(rates: Floats, traffic: TrafficMatrix, events: Iterable[Event]) -> Floats:
    """A place's `rates` without the times of its `events`, as long as a day is left."""
    kept, known = rates.copy(), rates[~np.isnan(rates)]
    least = _DISTURBING * np.median(known) if len(known) else 0
    for event in events:
        if event.size_bps >= least:
            kept[max(traffic.row_at(event.start), 0) : max(traffic.row_at(event.end), 0)] = np.nan
    return kept if np.count_nonzero(~np.isnan(kept)) >= traffic.bins_in(DAY) else rates


def daily_outlooks(
    rates: Floats, traffic: TrafficMatrix, first: int, history: pd.Timedelta, zone: ZoneInfo
) -> Floats:
    """`Outlook.at` from row `first` on. In the first week, later days tell what is usual too."""
    clock, size = local_days(traffic.times + traffic.step / 2, zone), traffic.bins_in(history)
    midnights = first + 1 + np.flatnonzero(np.diff(clock[first:].astype(int)))
    found = np.full((3, len(rates)), np.nan)
    for start, stop in pairwise([first, *midnights.tolist(), len(rates)]):
        past = slice(max(start - size, 0), max(start, min(size, traffic.bins_in("7D"))))
        if outlook := Outlook.learn(rates[past], clock[past], traffic.step):
            found[:, start:stop] = outlook.at(clock[start:stop])
    return found[:, first:]
