"""Each series' own level and noise, over a short and a long span, renewed every half hour."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, Ints, known_mean, known_median, pick
from tmanom.detector import tuning
from tmanom.parallel import in_parallel, runs

SHORT, LONG = 0, 1
_BLOCK_SERIES = 8192  # a half hour of this many stays in the processor's cache
_MAX_NOISE = 1.0  # in logs: nothing is known of a series that has been silent for days


@dataclass(frozen=True, eq=False)
class Levels:
    """Spans by series, in logs; with a leading axis of half hours for a whole run."""

    level: Floats
    noise: Floats  # the mean absolute residual
    held: Floats  # hours for which the series has stayed outside its gate

    @classmethod
    def starting(cls, logs: Floats, first_day: Ints) -> Levels:
        """From the medians of each series' first day, so that an opening burst sets no level."""
        every, logs = logs, logs[first_day]
        for late in np.flatnonzero(np.isnan(logs).all(axis=0)):
            known = every[~np.isnan(every[:, late]), late][: len(logs)]
            logs[: len(known), late] = known
        level = known_median(logs)
        noise = [known_median(np.abs(each)) for each in (np.diff(logs, axis=0), logs - level)]
        levels = np.stack([level, level])
        return cls(levels, np.stack(noise) + tuning.MIN_NOISE, np.zeros_like(levels))

    def with_columns(self, columns: Ints) -> Levels:
        """A series that is new, marked -1, has been idle."""
        return Levels(
            pick(self.level, columns, float(np.log(tuning.LOG_OFFSET))),
            pick(self.noise, columns, tuning.MIN_NOISE),
            pick(self.held, columns, 0),
        )

    def run(self, logs: Floats, hours: float) -> tuple[Floats, Floats, Levels]:
        """Follow `logs`, which is periods by bins by series, each period `hours` long.

        Return the level and the noise before each period and after the last, and the new state.
        """
        level, noise = np.empty((2, len(logs) + 1, *self.level.shape), np.float32)
        level[0], noise[0], held = self.level, self.noise, self.held.copy()
        blocks = -(-logs.shape[-1] // _BLOCK_SERIES)
        in_parallel(
            lambda block: _follow(
                *(each[..., block] for each in (logs, level, noise, held)), hours=hours
            ),
            runs(logs.shape[-1], -(-logs.shape[-1] // blocks)),
        )
        return level, noise, Levels(level[-1].copy(), noise[-1].copy(), held)


def _follow(logs: Floats, levels: Floats, noises: Floats, held: Floats, *, hours: float) -> None:
    """A gated moving average: what lies outside the gate is learned only once it has lasted."""
    memory = np.array([[tuning.SHORT_MEMORY], [tuning.LONG_MEMORY]], np.float32)
    gain, hold = -np.expm1(-hours / memory), memory - hours / 2
    noise_gain = -np.expm1(-hours / np.maximum(memory, tuning.NOISE_MEMORY))
    step, size = np.empty((2, *held.shape), np.float32)
    outside = np.empty(held.shape, bool)
    for period, bins in enumerate(logs):
        level, noise = levels[period], noises[period]
        gate, mean = tuning.GATE * noise, bins.sum(axis=0) / len(bins)
        whole = not np.isnan(mean.sum())
        if not whole:
            mean = known_mean(bins)

        residuals = bins - level[SHORT]
        sizes = np.abs(residuals)
        inside = sizes < gate[SHORT]
        count = inside.sum(axis=0, dtype=np.float32)
        step[SHORT] = np.where(inside, residuals, 0).sum(axis=0) / np.maximum(count, 1)
        np.minimum(sizes, gate[SHORT], out=sizes)
        size[SHORT] = sizes.sum(axis=0) / len(bins) if whole else known_mean(sizes)
        outside[SHORT] = count == 0

        np.abs(np.subtract(mean, level[LONG], out=step[LONG]), out=size[LONG])
        is_back = size[LONG] < np.minimum(gate[SHORT], np.abs(mean - level[SHORT]))
        outside[LONG] = size[LONG] >= gate[LONG]
        step[LONG] *= ~outside[LONG]
        np.minimum(size[LONG], gate[LONG], out=size[LONG])

        so_far = (held + hours) * outside
        accepted = so_far > hold
        accepted[SHORT] |= outside[SHORT] & is_back
        so_far *= ~accepted
        levels[period + 1] = np.where(accepted, mean, level + gain * step)
        noises[period + 1] = noise + noise_gain * (size + tuning.MIN_NOISE - noise)
        if not whole:
            # Unseen, the short span decays into the long one, and that grows ever less sure.
            unseen = np.isnan(mean)
            wider = np.minimum(noise[LONG] * (1 + gain[LONG]), _MAX_NOISE)
            rate = np.array([gain[SHORT], [1]], np.float32)
            np.copyto(levels[period + 1], level + rate * (level[LONG] - level), where=unseen)
            np.copyto(noises[period + 1], noise + rate * (wider - noise).clip(0), where=unseen)
            np.copyto(so_far, held, where=unseen)
        held[:] = so_far
