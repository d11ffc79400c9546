"""Sudden moves of the whole network, which the normal subspace would take for the daily cycle."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from tmanom.arrays import Floats, Ints, pick

_CLIP = 0.3  # on each flow's log ratio, so that no single node can move the mean far
_LEAST_JUMP = 0.1
_LOST = 0.6  # once the cycle may have drifted this far, the last calm bin is no reference


class Phase(IntEnum):
    CALM = 0
    HELD = 1
    RELEASED = 2  # the first bin after a surge
    ACCEPTED = 3  # the surge has lasted, and is the new normal


@dataclass(eq=False)
class SurgeWatch:
    """Follows the flows' mean log ratio from one bin to the next, and across gaps."""

    weights: Floats  # of each flow in that mean
    jump: float  # the ratio at which a surge begins
    drift: float  # how far the daily cycle may move it in a bin
    last: Floats  # logs of the last bin
    calm: Floats  # logs of the last bin outside a surge; NaN if there is none to trust
    age: int = 0  # bins since then
    held: int = 0  # bins of the surge so far

    @classmethod
    def fit(cls, logs: Floats, centre: Floats, bins_an_hour: int, bins_a_day: int) -> SurgeWatch:
        """A surge is a jump twice as large as the largest of an ordinary day."""
        weights = -np.expm1(-centre)
        weights /= max(weights.sum(), 1e-9)

        def ordinary_largest(lag: int) -> float:
            days = (
                logs[first : first + bins_a_day + 1 : lag]
                for first in range(0, len(logs), bins_a_day)
            )
            largest = [
                np.abs(_mean_ratio(np.diff(day, axis=0), weights)).max(initial=0) for day in days
            ]
            return float(np.median([each for each in largest if each > 0] or [0]))

        jump = max(_LEAST_JUMP, 2 * ordinary_largest(1))
        drift = ordinary_largest(bins_an_hour) / bins_an_hour
        unseen = np.full_like(centre, np.nan)
        return cls(weights, jump, 1.5 * drift, unseen, unseen)

    def with_columns(self, columns: Ints) -> SurgeWatch:
        weights, last, calm = (
            pick(each, columns, 0) for each in (self.weights, self.last, self.calm)
        )
        return replace(self, weights=weights, last=last, calm=calm)

    def phases(self, logs: Floats, patience: int) -> list[Phase]:
        """The phase of each bin; a surge is accepted after `patience` bins."""
        before = np.vstack([self.last, logs[:-1]])
        jumps = np.abs(_mean_ratio(logs - before, self.weights)) > self.jump
        breaks = (jumps | np.isnan(before).all(axis=1)).tolist()
        absent = np.isnan(logs).all(axis=1).tolist()
        phases = []
        for row, now in enumerate(logs):
            self.age += 1
            phase, lost = Phase.CALM, self.age > 1 and self.drift * self.age > _LOST
            if not absent[row] and (self.held or breaks[row]):
                phase = self._judge(now, patience, after_break=breaks[row])
            if not absent[row] and phase != Phase.HELD:
                # Collectors often pile a long gap's traffic into the first bin after it.
                self.calm, self.age, self.held = now * np.nan if lost else now, 0, 0
            phases.append(phase)
        self.last, self.calm = logs[-1].copy(), self.calm.copy()
        return phases

    def _judge(self, logs: Floats, patience: int, *, after_break: bool) -> Phase:
        ratios = (logs - self.calm)[self.weights > self.weights.max() / 2]
        known = ratios[~np.isnan(ratios)]
        move = abs(float(np.median(known))) if len(known) else 0.0
        # The cycle goes on during a surge or a gap, so a jump back need not land where it left.
        tolerance = self.jump + self.drift * (self.age - 1) if after_break else self.jump / 2
        if move < tolerance:
            return Phase.RELEASED if self.held else Phase.CALM
        self.held += 1
        return Phase.HELD if self.held <= patience else Phase.ACCEPTED


def _mean_ratio(ratios: Floats, weights: Floats) -> Floats:
    mean: Floats = np.vecdot(np.nan_to_num(ratios.clip(-_CLIP, _CLIP), copy=False), weights)
    return mean
