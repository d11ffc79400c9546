"""Each series' own level and noise, over a short and a long span, renewed every half hour."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from tmanom.arrays import Floats, Ints, has_unknown, known_median, pick
from tmanom.detector import tuning
from tmanom.parallel import in_parallel, runs

SHORT, LONG = 0, 1
_BLOCK_SERIES = 1 << 15  # on fewer than half as many, threads mostly wait for each other


@dataclass(frozen=True, eq=False)
class Levels:
    """Spans by series, in logs."""

    level: Floats
    noise: Floats  # the mean absolute residual
    held: Floats  # hours for which the series has stayed outside its gate
    stale: Floats  # from 0 to 1: how much of the level a gap has outdated

    @classmethod
    def starting(cls, logs: Floats, hours_a_bin: float) -> Levels:
        """From medians of each series' first hours and day: an opening burst sets no level."""
        level = known_median(logs)
        noise = [known_median(np.abs(each)) for each in (np.diff(logs, axis=0), logs - level)]
        opening = logs[: round(2 * tuning.SHORT_MEMORY / hours_a_bin) + 1]
        levels = np.stack([known_median(np.where(np.isnan(opening), level, opening)), level])
        return cls(
            levels, np.stack(noise) + tuning.MIN_NOISE, *np.zeros((2, *levels.shape), np.float32)
        )

    def with_columns(self, columns: Ints) -> Levels:
        """A series that is new, marked -1, has been idle."""
        return Levels(
            pick(self.level, columns, float(np.log(tuning.LOG_OFFSET))),
            pick(self.noise, columns, tuning.MIN_NOISE),
            pick(self.held, columns, 0),
            pick(self.stale, columns, 0),
        )

    def run(self, logs: Floats, hours: float) -> tuple[Floats, Floats, Levels]:
        """Follow `logs`, which is periods by bins by series, each period `hours` long.

        Return the level and its noise before each period and after the last, and the new state.
        """
        levels, noises = np.empty((2, len(logs) + 1, *self.level.shape), np.float32)
        state = np.stack([self.level, self.noise, self.held, self.stale])
        blocks = -(-logs.shape[-1] // _BLOCK_SERIES)

        @np.errstate(invalid="ignore")  # a series that was not measured has no mean
        def follow(block: slice) -> None:
            own = Levels(*state[..., block].copy())
            for period in range(len(levels)):
                is_stale = own.stale.any()
                noise = own.noise * (1 + tuning.GATE * own.stale**2) if is_stale else own.noise
                levels[period, :, block], noises[period, :, block] = own.level, noise
                if period < len(logs):
                    own = own._after(logs[period, :, block], tuning.GATE * noise, hours, is_stale)
            state[..., block] = own.level, own.noise, own.held, own.stale

        in_parallel(follow, runs(logs.shape[-1], -(-logs.shape[-1] // blocks)))
        return levels, noises, Levels(*state)

    def _after(self, bins: Floats, gate: Floats, hours: float, is_stale: np.bool_) -> Levels:
        """A gated moving average: what lies outside the gate is learned only once it has lasted."""
        gain, noise_gain, hold = gains(hours)
        level, ones = self.level, np.ones(len(bins), np.float32)  # BLAS sums fastest
        measured: Floats | int = len(bins)
        mean: Floats = ones @ bins
        residuals = bins - level[SHORT]
        sizes = np.abs(residuals)
        inside = (sizes < gate[SHORT]).astype(np.float32)
        np.minimum(sizes, gate[SHORT], out=sizes)
        if has_gaps := has_unknown(mean):
            missing = np.isnan(bins)
            residuals[missing] = sizes[missing] = 0
            measured = ones @ ~missing
            mean = ones @ np.where(missing, 0, bins)
        mean /= measured

        # The long span judges the period's mean, and the short one each bin.
        step = mean - level
        size = np.abs(step)
        outside = size >= gate
        is_back = size[LONG] < np.minimum(gate[SHORT], size[SHORT])
        step[LONG] *= ~outside[LONG]
        count, residuals = ones @ inside, np.multiply(residuals, inside, out=residuals)
        np.logical_not(count, out=outside[SHORT])
        np.divide(ones @ residuals, count + outside[SHORT], out=step[SHORT])
        np.divide(ones @ sizes, measured, out=size[SHORT])

        step *= np.maximum(gain, self.stale) if is_stale else gain
        level, held = level + step, (self.held + hours) * outside
        accepted = held > hold
        accepted[SHORT] |= outside[SHORT] & is_back
        np.copyto(level, mean, where=accepted)
        held[accepted] = 0
        size = np.minimum(size, tuning.GATE * self.noise, out=size)
        noise = self.noise + noise_gain * (size + tuning.MIN_NOISE - self.noise)
        stale = np.where(self.stale > gain, self.stale / 2, 0) if is_stale else self.stale
        if has_gaps and (unseen := np.isnan(mean)).any():
            for new, old in ((level, self.level), (noise, self.noise), (held, self.held)):
                np.copyto(new, old, where=unseen)
            stale = np.where(unseen, self.stale + gain * (1 - self.stale), stale)
        return Levels(level, noise, held, stale)


def gains(hours: float) -> tuple[Floats, Floats, Floats]:
    """By span: the share of a period's residual that the level and the noise take, and the hold."""
    return _gains(hours, tuning.SHORT_MEMORY, tuning.LONG_MEMORY, tuning.NOISE_MEMORY)


@cache
def _gains(hours: float, short: float, long: float, noise: float) -> tuple[Floats, Floats, Floats]:
    memory = np.array([[short], [long]], np.float32)
    gain, noise_gain = (-np.expm1(-hours / each) for each in (memory, np.maximum(memory, noise)))
    return gain, noise_gain, memory - hours / 2
