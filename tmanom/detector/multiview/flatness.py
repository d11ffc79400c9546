"""How much flatter than usual each node's total runs, as it does behind a full link."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, known_mean
from tmanom.detector import tuning
from tmanom.detector.multiview.levels import LONG, SHORT, gains


class Flatness(NamedTuple):
    steps: Floats  # spans by node groups: the mean step between bins, after the last whole period
    totals: Floats  # logs of that period's bins and any since, by node groups

    @classmethod
    def unknown(cls, groups: int) -> Flatness:
        return cls(np.zeros((2, groups), np.float32), np.empty((0, groups), np.float32))

    def run(self, totals: Floats, lead: int, width: int, hours: float) -> tuple[Floats, Flatness]:
        """Follow `totals`, which begin in row `lead` of periods of `width` rows and `hours`.

        Return each period's usual step over its recent one, at least 1, and the new state.
        """
        stop = lead + len(totals)
        periods, whole = -(-stop // width), stop // width
        rows = np.full((periods * width, totals.shape[1]), np.nan, np.float32)
        rows[: len(self.totals)], rows[lead:stop] = self.totals, totals
        steps = np.abs(np.diff(rows[width - 1 : whole * width], axis=0))
        steps = known_mean(steps.reshape(whole - 1, width, totals.shape[1]), axis=1)
        shares = gains(hours)[0] * ~np.isnan(steps[:, None])
        means = np.empty((periods + 1, *self.steps.shape), np.float32)
        means[:2] = mean = self.steps
        for period, (step, share) in enumerate(zip(steps, shares, strict=True), 2):
            # An outage's two steps must not make the day after it look flat.
            gated = np.fmin(step, tuning.GATE * (mean[LONG] + tuning.MIN_NOISE))
            means[period] = mean = mean + share * (gated - mean)
        usual, recent = (means[:periods, span] + tuning.MIN_NOISE for span in (LONG, SHORT))
        return np.maximum(usual / recent, 1), Flatness(
            mean, rows[(whole - 1) * width : stop].copy()
        )
