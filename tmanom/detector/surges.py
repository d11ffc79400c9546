"""Moves of the whole network, which the normal subspace would take for the daily cycle."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from tmanom.arrays import Floats, Ints, known_median, pick
from tmanom.detector.habits import HourlyPeaks, with_neighbours
from tmanom.traffic.matrix import TrafficMatrix

_MOST_WITNESSES = 256
_CLIP = 0.3  # on each flow's log ratio, so that no single node can move the mean far
_LEAST_JUMP = 0.1
_LOST = 0.6  # once the cycle may have drifted this far, the last calm bin is no reference
_DAYS_FOR_SWELLS = 6.5  # with fewer, a weekend or a Monday would be one


class Phase(Enum):
    CALM = auto()
    HELD = auto()
    RELEASED = auto()  # the first bin after a surge
    ACCEPTED = auto()  # the surge has lasted, and is the new normal


@dataclass(eq=False)
class SurgeWatch:
    """Watches the logs of the larger flows for a common jump, or a slower swell.

    The network's height is their median distance from their centres.
    """

    witnesses: Floats  # 1 for each flow that is watched, else 0
    centre: Floats
    trend: Floats  # the usual change of height in a bin, by hour of the day
    drift: float  # and the largest at any hour
    jump: float  # from one bin to the next, at which a surge begins
    swells: Floats  # likewise from the usual course: down and up, by hour
    patience: int  # bins after which a surge is accepted
    last: Floats  # the witnesses in the last bin
    calm: Floats  # and in the last bin outside a surge; NaN if there is none to trust
    age: int = 0  # bins since then
    held: int = 0  # bins of the surge so far
    course: float = math.nan  # the height that the last hours and the trend lead to
    way_back: float = 0.0  # the jump that would undo the last accepted surge

    @classmethod
    def fit(
        cls, history: TrafficMatrix, hours: Ints, offset: float, centre: Floats, patience: int
    ) -> SurgeWatch:
        ranked = np.sort(centre)[-_MOST_WITNESSES:]
        watched = centre >= max(ranked[0], min(np.log(2), ranked[len(ranked) // 2]))
        logs = np.log1p(history.values[:, watched] / offset)
        heights = _heights(logs - centre[watched])
        day, hour = history.bins_in("1D"), history.bins_in("1h")

        slopes = (heights[hour:] - heights[:-hour]) / hour
        middles = hours[hour // 2 :][: len(slopes), None] == np.arange(24)
        trend = known_median(np.where(middles, slopes[:, None], np.nan))
        jumps = np.abs(_mean_ratio(np.diff(logs, axis=0)))
        daily = np.fmax.reduceat(jumps, np.arange(0, len(jumps), day))
        # A calm day's largest jump: surges on most days must not hide the next one.
        calm = float(np.quantile(daily[daily > 0], 0.25)) if daily.any() else 0.0
        jump, no_swells = max(_LEAST_JUMP, 2 * calm), np.full((2, 24), np.inf)
        unseen = np.full(watched.sum(), np.nan, np.float32)
        drift = float(np.abs(trend).max()) + 0.03 / hour
        witnesses = watched.astype(np.float32)
        watch = cls(
            witnesses, centre[watched], trend, drift, jump, no_swells, patience, unseen, unseen
        )
        if history.present.sum() >= _DAYS_FOR_SWELLS * day:
            departures = watch._departures(heights, hours)[:, None]
            sides = (HourlyPeaks(departures, hours, sign=sign) for sign in (-1, 1))
            # Mornings differ between weekdays and weekends, and nights hardly do.
            usual = np.stack([with_neighbours(side.by_hour(0.9))[:, 0] for side in sides])
            one_node = 2 / watched.sum()  # how far it can move the median of so few flows
            watch.swells = np.clip(1.4 * usual + 0.8 * jump, jump, 3.5 * jump) + one_node
        return watch

    def _departures(self, heights: Floats, hours: Ints) -> Floats:
        """From the usual course, which here follows every bin."""
        course, departures = float(heights[~np.isnan(heights)][0]), []
        for height, trend in zip(heights.tolist(), self.trend[hours].tolist(), strict=True):
            departures.append(departure := height - course - trend)
            course += trend + (0 if math.isnan(height) else departure / self.patience)
        return np.array(departures)

    def with_columns(self, columns: Ints) -> SurgeWatch:
        return replace(self, witnesses=pick(self.witnesses, columns, 0))

    def phases(self, logs: Floats, hours: Ints) -> list[tuple[Phase, float]]:
        """Each bin's phase, and how far to push a filter that cannot go by the bin itself."""
        logs = logs[:, self.witnesses > 0]
        before = np.vstack([self.last, logs[:-1]])
        jumps = np.abs(_mean_ratio(logs - before)) > self.jump
        breaks = (jumps | np.isnan(before).all(axis=1)).tolist()
        heights, trends = _heights(logs - self.centre).tolist(), self.trend[hours].tolist()
        phases = []
        bins = zip(logs, heights, trends, self.swells.T[hours].tolist(), breaks, strict=True)
        for now, height, trend, swells, after_break in bins:
            self.age += 1
            self.course += trend
            phase, push = Phase.CALM, 0.0
            if not math.isnan(height):
                phase, push = self._step(now, height, swells, after_break)
            if self.age:  # this bin was no guide, so the usual trend stands in for it
                self.calm, push = self.calm + trend, push + trend
            phases.append((phase, push))
        self.last, self.calm = logs[-1].copy(), self.calm.copy()
        return phases

    def _step(
        self, logs: Floats, height: float, swells: list[float], after_break: bool
    ) -> tuple[Phase, float]:
        if math.isnan(self.course):
            self.course = height
        phase, push, departure = Phase.CALM, 0.0, height - self.course
        if self.held or after_break:
            phase, push = self._judge(logs, departure, after_break)
        elif abs(departure) > swells[departure > 0]:
            self.calm, self.age, self.held = logs - departure, 1, 1
            return Phase.HELD, -departure
        if phase is Phase.HELD:
            return phase, push
        self.course += departure if phase is Phase.ACCEPTED else departure / self.patience
        self.way_back *= 1 - 0.02 / self.patience  # forgotten within days
        if self.age > 1 and self.drift * self.age > _LOST:
            # Collectors often pile a long gap's traffic into the first bin after it.
            logs, self.course = logs * np.nan, math.nan
        self.calm, self.age, self.held = logs, 0, 0
        return phase, push

    def _judge(self, logs: Floats, departure: float, after_break: bool) -> tuple[Phase, float]:
        move = float(known_median((logs - self.calm)[:, None])[0])
        # The cycle goes on during a surge or a gap, so a jump back need not land where it left.
        tolerance = self.jump + self.drift * (self.age - 1) if after_break else self.jump / 2
        if abs(move) < tolerance or (self.held and abs(departure) < self.jump / 2):
            return Phase.RELEASED if self.held else Phase.CALM, 0.0
        undoes = abs(move - self.way_back) < abs(move) / 3
        # A jump onto the usual course ends a swell that was too slight to be seen.
        if not self.held and (undoes or abs(departure) < abs(move) / 2):
            self.way_back, self.course = 0.0, self.course + departure
            return Phase.RELEASED, move
        self.held += 1
        blackout = self.centre.any() and not (logs > 0).any()  # which is never the new normal
        if self.held <= self.patience or blackout:
            return Phase.HELD, 0.0
        self.way_back = -move
        return Phase.ACCEPTED, 0.0


def _mean_ratio(ratios: Floats) -> Floats:
    mean: Floats = np.nan_to_num(ratios.clip(-_CLIP, _CLIP), copy=False).mean(axis=1)
    return mean


def _heights(distances: Floats) -> Floats:
    return np.where(np.isnan(distances).all(axis=1), np.nan, known_median(distances.T))
