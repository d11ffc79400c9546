"""Moves of the whole network, which the normal subspace would take for the daily cycle."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from tmanom.arrays import Floats, Ints, known_median, known_quantiles, pick
from tmanom.traffic.matrix import TrafficMatrix

_MOST_WITNESSES = 256
_CLIP = 0.3  # on each flow's log ratio, so that no single node can move the mean far
_LEAST_JUMP = 0.1
_LOST = 0.6  # once the cycle may have drifted this far, the last calm bin is no reference
_DAYS_FOR_BAND = 6.5  # with fewer, a weekend or a Monday would be a surprise


class Phase(Enum):
    CALM = auto()
    HELD = auto()
    RELEASED = auto()  # the first bin after a surge
    ACCEPTED = auto()  # the surge has lasted, and is the new normal


@dataclass(eq=False)
class SurgeWatch:
    """Watches the logs of the larger flows for a common jump, or a swell out of the usual band."""

    witnesses: Floats  # 1 for each flow that is watched, else 0
    centre: Floats  # of the witnesses' logs; their median distance from it is the network's height
    band: Floats  # the lowest and the highest usual height, by hour of the day
    jump: float  # the log ratio at which a surge begins
    drift: float  # how far the daily cycle may move it in a bin
    last: Floats  # the witnesses in the last bin
    calm: Floats  # and in the last bin outside a surge; NaN if there is none to trust
    age: int = 0  # bins since then
    held: int = 0  # bins of the surge so far
    outside: float = 0.0  # how far out of the band the network has been of late
    way_back: float = 0.0  # the jump that would undo the last accepted surge

    @classmethod
    def fit(cls, history: TrafficMatrix, hours: Ints, offset: float, centre: Floats) -> SurgeWatch:
        """A jump is twice as large as the largest of an ordinary day."""
        ranked = np.sort(centre)[-_MOST_WITNESSES:]
        watched = centre >= max(ranked[0], min(np.log(2), ranked[len(ranked) // 2]))
        logs, day = np.log1p(history.values[:, watched] / offset), history.bins_in("1D")

        def ordinary_largest(lag: int) -> float:
            days = (logs[first : first + day + 1 : lag] for first in range(0, len(logs), day))
            moves = [np.abs(_mean_ratio(np.diff(each, axis=0))).max(initial=0) for each in days]
            return float(np.median([move for move in moves if move > 0] or [0]))

        band = np.tile([[-np.inf], [np.inf]], 24)
        if history.present.sum() >= _DAYS_FOR_BAND * day:
            heights = _heights(logs - centre[watched])
            for hour in np.unique(hours[history.present]):
                near = np.isin((hours - hour) % 24, (23, 0, 1))
                band[:, hour] = known_quantiles(heights[near, None], 0.1, 0.9)[:, 0]
        jump, hour_bins = max(_LEAST_JUMP, 2 * ordinary_largest(1)), history.bins_in("1h")
        drift = 1.5 * ordinary_largest(hour_bins) / hour_bins
        unseen = np.full(watched.sum(), np.nan, np.float32)
        return cls(watched.astype(np.float32), centre[watched], band, jump, drift, unseen, unseen)

    def with_columns(self, columns: Ints) -> SurgeWatch:
        return replace(self, witnesses=pick(self.witnesses, columns, 0))

    def phases(self, logs: Floats, hours: Ints, patience: int) -> list[tuple[Phase, float]]:
        """Each bin's phase and, where a swell is first seen, how far it has already come."""
        logs = logs[:, self.witnesses > 0]
        before = np.vstack([self.last, logs[:-1]])
        jumps = np.abs(_mean_ratio(logs - before)) > self.jump
        breaks = (jumps | np.isnan(before).all(axis=1)).tolist()
        heights = _heights(logs - self.centre)
        excesses = (heights - heights.clip(*self.band[:, hours])).tolist()
        phases = []
        for now, excess, after_break in zip(logs, excesses, breaks, strict=True):
            self.age += 1
            measured = not math.isnan(excess)
            phases.append(
                self._step(now, excess, after_break, patience) if measured else (Phase.CALM, 0.0)
            )
        self.last, self.calm = logs[-1].copy(), self.calm.copy()
        return phases

    def _step(
        self, logs: Floats, excess: float, after_break: bool, patience: int
    ) -> tuple[Phase, float]:
        phase, swell = Phase.CALM, excess - self.outside
        if self.held or after_break:
            phase = self._judge(logs, excess, after_break, patience)
        elif abs(swell) > 1.5 * self.jump and swell * excess > 0:
            self.calm, self.age, self.held = logs - swell, 0, 1
            return Phase.HELD, swell
        if phase is not Phase.HELD:
            # Collectors often pile a long gap's traffic into the first bin after it.
            lost = self.age > 1 and self.drift * self.age > _LOST
            self.outside += swell if phase is not Phase.CALM or after_break else swell / patience
            self.way_back *= 1 - 0.02 / patience  # forgotten within days
            self.calm, self.age, self.held = logs * np.nan if lost else logs, 0, 0
        return phase, 0.0

    def _judge(self, logs: Floats, excess: float, after_break: bool, patience: int) -> Phase:
        move = float(known_median((logs - self.calm)[:, None])[0])
        # The cycle goes on during a surge or a gap, so a jump back need not land where it left.
        tolerance = self.jump + self.drift * (self.age - 1) if after_break else self.jump / 2
        if abs(move) < tolerance:
            return Phase.RELEASED if self.held else Phase.CALM
        undoes = abs(move - self.way_back) < abs(move) / 3
        if not self.held and (undoes or abs(excess) < abs(self.outside) - self.jump / 2):
            self.way_back = 0
            return Phase.RELEASED
        self.held += 1
        if self.held <= patience:
            return Phase.HELD
        self.way_back = -move
        return Phase.ACCEPTED


def _mean_ratio(ratios: Floats) -> Floats:
    mean: Floats = np.nan_to_num(ratios.clip(-_CLIP, _CLIP), copy=False).mean(axis=1)
    return mean


def _heights(distances: Floats) -> Floats:
    return np.where(np.isnan(distances).all(axis=1), np.nan, known_median(distances.T))
