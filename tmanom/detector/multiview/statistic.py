"""Step 5: put the terms on their scales, add them up to Q, and set its limit.

Q = (Σ over terms (weight · max over series of value / tail)^p)^(2/p), with p = q_power.
A term's peaks are its highest values in each period, as periods by series.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints, known_median, known_quantiles
from tmanom.detector.multiview.spans import LONG, SHORT
from tmanom.detector.multiview.terms import Term
from tmanom.detector.parameters import DetectorParameters
from tmanom.detector.thresholds import limit_for_rate

REST_LAG = 2  # periods: a change takes one to fill the mean, so the last peak is its own onset
_DAY, _POOLED_HOURS = 24, 3
_LEAST_ALARMS, _MOST_ALARMS = 2 / 3, 3  # times the aim: one bad week must not blind the next


def rests(peaks: Floats, carried: Floats, hours: float, parameters: DetectorParameters) -> Floats:
    """What a long term must pass in each period: its earlier peak, decayed over the long span.

    So it fires at an onset or a new extreme, and then rests. The first period is a past one, and
    `carried` holds the rests of the `REST_LAG` after it. The result has that many more periods.
    """
    table = np.vstack([np.zeros_like(peaks[:1]), carried, peaks[1:]])
    decay = float(np.exp(-hours / parameters.long_memory))
    for before, rest in pairwise(table[REST_LAG:]):
        np.maximum(before * decay, rest, out=rest)
    return table


class Tail(NamedTuple):
    """What was a large value of a term in the history: the product of the two."""

    by_series: Floats
    by_hour: Floats  # of the local day

    @classmethod
    def fit(cls, peaks: Floats, clock: Ints, hours: float, parameters: DetectorParameters) -> Tail:
        """A period is `hours` long, and NaN where not measured. `clock` has the hour of each."""
        by_hour = _hourly_scale(peaks, clock, parameters)
        peaks = peaks / by_hour[clock % _DAY, None]
        return cls(_series_tail(peaks, hours, parameters), by_hour)

    def at(self, clock: Ints) -> Floats:
        """Periods by series."""
        return self.by_hour[clock % _DAY, None] * self.by_series


def _hourly_scale(peaks: Floats, clock: Ints, parameters: DetectorParameters) -> Floats:
    """What the highest series reaches near each hour on the median day, over the median hour's.

    So no hour of the day raises more alarms than another, however well its traffic is forecast.
    """
    highest = np.full((clock.max() // _DAY + 1) * _DAY, np.nan, np.float32)
    np.fmax.at(highest, clock, np.fmax.reduce(peaks, axis=1))
    near = np.fmax.reduce([np.roll(highest, shift) for shift in (-1, 0, 1)]).reshape(-1, _DAY)
    is_known = np.count_nonzero(~np.isnan(near), axis=0) >= parameters.worst_days
    if not is_known.any():
        return np.ones(_DAY, np.float32)
    usual = known_median(near).clip(1)
    return np.where(is_known, usual / np.median(usual[is_known]), 1)


def _series_tail(peaks: Floats, hours: float, parameters: DetectorParameters) -> Floats:
    """own + pooled. A series' own tail keeps a bursty one from flooding.

    The pooled tail is what the highest of all usually reaches, as a quiet one's own is too small.
    """
    highest = np.fmax.reduce(peaks, axis=1, keepdims=True)
    pooled = max(float(known_median(_highest_in(_POOLED_HOURS / hours, highest))[0]), 1.0)
    own = known_quantiles(peaks, 1 - parameters.tail_share)[0]
    if len(daily := _highest_in(_DAY / hours, peaks)) >= parameters.worst_days:
        own = np.fmin(own, -np.sort(-daily, axis=0)[parameters.worst_days - 1])  # NaN goes last
    tails: Floats = own.clip(0, parameters.max_own_tail * pooled) + pooled
    return tails


def _highest_in(periods: float, peaks: Floats) -> Floats:
    """In each run of so many periods, after the past one."""
    size = max(round(periods), 1)
    return np.stack([np.fmax.reduce(peaks[row : row + size]) for row in range(1, len(peaks), size)])


def weight(term: Term, parameters: DetectorParameters) -> float:
    """Harmful rises are sudden, and harmful falls stay below the day's level."""
    if term.level in ("route", "routes-by-rate"):  # one healthy flow's burst can look like these
        return parameters.drift_weight
    if term.level == "network":
        return 1.0 if term.span == SHORT else parameters.drift_weight
    if term.level == "flow" and term.span == SHORT:
        return parameters.burst_weight
    if term.rose == (term.span == LONG):
        return parameters.drift_weight if term.rose else parameters.dip_weight
    # Several flows stand behind these, so each counts in Q as two terms do.
    is_shared = term.level == "consensus" or (term.level == "node" and term.rose)
    return float(2 ** (1 / parameters.q_power)) if is_shared else 1.0


def weighted(strongest: Iterable[tuple[Term, Floats]], parameters: DetectorParameters) -> Floats:
    """Terms by bins: each term's highest series over its tail, as it counts in Q."""
    return np.array([weight(term, parameters) * top.clip(0) for term, top in strongest], float)


def q_statistic(strongest: Iterable[tuple[Term, Floats]], parameters: DetectorParameters) -> Floats:
    """Near the square of the top term, and more when several agree."""
    q: Floats = np.linalg.norm(weighted(strongest, parameters), parameters.q_power, axis=0) ** 2
    return q


def calibrated_limit(q: Floats, aim: float, hours: float, parameters: DetectorParameters) -> float:
    """standing_limit · √(median Q / aim), as far as the history's own alarms allow.

    The median grows with the number of terms, and ignores incidents. `q` is by periods of `hours`.
    """
    lowest = limit_for_rate(q, _MOST_ALARMS * aim, _DAY / hours, gap=1)
    highest = limit_for_rate(q, _LEAST_ALARMS * aim, _DAY / hours, gap=1)
    standing = parameters.standing_limit * (np.median(q) / aim) ** 0.5
    return float(np.clip(standing, lowest, max(highest, lowest)))
