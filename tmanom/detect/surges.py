"""Sudden moves of the whole network, which the normal subspace would take for the daily cycle."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tmanom.arrays import Floats, Ints, known_median

_CLIP = 0.3  # on each flow's log ratio, so that no single node can move the mean far
_LEAST_JUMP = 0.1


class Phase(IntEnum):
    CALM = 0
    HELD = 1
    RELEASED = 2  # the first bin after a surge
    ACCEPTED = 3  # the surge has lasted, and is the new normal


@dataclass(eq=False)
class SurgeWatch:
    """Follows the mean log ratio of the flows to their last calm bin."""

    weights: Floats  # of each flow in that mean
    jump: float  # the mean log ratio at which a surge begins
    calm: Floats  # logs of the last calm bin
    held: int = 0
    peak: float = 0.0

    @classmethod
    def fit(cls, logs: Floats, centre: Floats, bins_a_day: int) -> SurgeWatch:
        """A surge is a jump twice as large as the largest of an ordinary day."""
        weights = -np.expm1(-centre)
        weights /= max(weights.sum(), 1e-9)
        days = (logs[first : first + bins_a_day + 1] for first in range(0, len(logs), bins_a_day))
        largest = [
            np.abs(_mean_ratio(np.diff(day, axis=0), weights)).max(initial=0) for day in days
        ]
        ordinary = known_median(np.where(np.array(largest) > 0, largest, np.nan)[:, None])[0]
        return cls(weights, max(_LEAST_JUMP, 2 * float(ordinary)), np.full_like(centre, np.nan))

    def phases(self, logs: Floats, patience: int) -> Ints:
        """The phase of each bin; a surge is accepted after `patience` bins."""
        before = np.vstack([self.calm, logs[:-1]])
        jumps = np.abs(_mean_ratio(logs - before, self.weights)) > self.jump
        phases = np.zeros(len(logs), np.int8)
        for row in range(len(logs)):
            if self.held or jumps[row]:
                phases[row] = self._step(logs[row], patience)
            if not self.held:
                self.calm = logs[row]
        self.calm = self.calm.copy()
        return phases

    def _step(self, logs: Floats, patience: int) -> Phase:
        move = float(_mean_ratio(logs - self.calm, self.weights))
        if not self.held or abs(move) > abs(self.peak) or move * self.peak < 0:
            self.peak = move
        if self.held and abs(move) < max(self.jump, abs(self.peak)) / 2:
            self.held = 0
            return Phase.RELEASED
        self.held = (self.held + 1) % (patience + 1)
        return Phase.HELD if self.held else Phase.ACCEPTED


def _mean_ratio(ratios: Floats, weights: Floats) -> Floats:
    mean: Floats = np.vecdot(np.nan_to_num(ratios.clip(-_CLIP, _CLIP), copy=False), weights)
    return mean
