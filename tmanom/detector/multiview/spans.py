"""Step 3: each series' own level and noise, over a short and a long span, and its residuals.

All is in logs, less the common move. Levels are renewed each period of half an hour.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints, has_unknown, known_mean, known_median, or_zero, pick
from tmanom.detector.parameters import DetectorParameters

SHORT, LONG = 0, 1


class Gains(NamedTuple):
    """By span, for a period of `hours`."""

    hours: float
    level: Floats  # the share of a period's residual that the level takes
    noise: Floats
    hold: Floats  # hours outside the gate, after which the level jumps

    @classmethod
    def of(cls, hours: float, parameters: DetectorParameters) -> Gains:
        memory = np.array([[parameters.short_memory], [parameters.long_memory]], np.float32)
        noise = -np.expm1(-hours / np.maximum(memory, parameters.noise_memory))
        return cls(hours, -np.expm1(-hours / memory), noise, memory - hours / 2)


@dataclass(frozen=True, eq=False)
class Levels:
    """Spans by series."""

    level: Floats
    noise: Floats  # the mean absolute residual
    held: Floats  # hours for which the series has stayed outside its gate
    stale: Floats  # from 0 to 1: how much of the level a gap has outdated

    @classmethod
    def starting(cls, logs: Floats, hours_a_bin: float, parameters: DetectorParameters) -> Levels:
        """From medians of each series' first hours and day: an opening burst sets no level."""
        level = known_median(logs)
        noise = [known_median(np.abs(errors)) for errors in (np.diff(logs, axis=0), logs - level)]
        opening = logs[: round(2 * parameters.short_memory / hours_a_bin) + 1]
        levels = np.stack([known_median(np.where(np.isnan(opening), level, opening)), level])
        zeros = np.zeros_like(levels)
        return cls(levels, np.stack(noise) + parameters.min_noise, held=zeros, stale=zeros)

    def with_columns(self, columns: Ints, idle: float, min_noise: float) -> Levels:
        """A series that is new, marked -1, has been idle."""
        return Levels(
            pick(self.level, columns, idle),
            pick(self.noise, columns, min_noise),
            pick(self.held, columns, 0),
            pick(self.stale, columns, 0),
        )

    def follow(
        self, logs: Floats, gains: Gains, parameters: DetectorParameters
    ) -> tuple[Floats, Floats, Levels]:
        """`logs` is periods by bins by series.

        Return the level and its noise before each period and after the last, and the new state.
        """
        level, noise = np.empty((2, len(logs) + 1, *self.level.shape), np.float32)
        state = self
        for period in range(len(level)):
            level[period] = state.level
            noise[period] = state.noise * (1 + parameters.gate * np.square(state.stale))
            if period < len(logs):
                gate = parameters.gate * noise[period]
                state = state._after(logs[period], gate, gains, parameters)
        return level, noise, state

    def _after(
        self, bins: Floats, gate: Floats, gains: Gains, parameters: DetectorParameters
    ) -> Levels:
        """A moving average of what lies inside the gate. The rest is learned once it has lasted."""
        errors = bins - self.level[SHORT]
        known = ~np.isnan(errors)
        errors[~known] = 0
        count = known.sum(axis=0, dtype=np.float32)
        is_measured = count > 0
        mean = self.level[SHORT] + errors.sum(axis=0) / np.maximum(count, 1)

        # The long span judges the period's mean, and the short one each bin.
        step = mean - self.level
        size = np.abs(step)
        is_outside = size >= gate
        is_back = size[LONG] < np.minimum(gate[SHORT], size[SHORT])
        step[LONG] *= ~is_outside[LONG]
        sizes = np.abs(errors)
        inside = (sizes < gate[SHORT]) & known
        count_inside = inside.sum(axis=0, dtype=np.float32)
        is_outside[SHORT] = count_inside == 0
        step[SHORT] = (errors * inside).sum(axis=0) / np.maximum(count_inside, 1)
        size[SHORT] = np.minimum(sizes, gate[SHORT]).sum(axis=0) / np.maximum(count, 1)

        level = self.level + is_measured * np.maximum(gains.level, self.stale) * step
        held = np.where(is_measured, (self.held + gains.hours) * is_outside, self.held)
        jumps = held > gains.hold
        jumps[SHORT] |= is_outside[SHORT] & is_back
        size = np.minimum(size, parameters.gate * self.noise) + parameters.min_noise
        fresher = self.stale / 2 * (self.stale > gains.level)
        return Levels(
            level=np.where(jumps & is_measured, mean, level),
            noise=self.noise + is_measured * gains.noise * (size - self.noise),
            held=held * ~(jumps & is_measured),
            stale=np.where(is_measured, fresher, self.stale + gains.level * (1 - self.stale)),
        )


def flatness(
    totals: Floats, steps: Floats, gains: Gains, parameters: DetectorParameters
) -> tuple[Floats, Floats]:
    """How much flatter than usual each node's total runs, as it does behind a full link.

    It is the mean step between the logs of half hours over the long span, divided by that over the
    short one. Those steps hold little of the jitter that a full link has from bin to bin.
    `totals` is periods by bins by totals, from the period before; `steps` is the state, by spans.
    Return the ratio before each period and after the last, and the new state.
    """
    floor, means = parameters.flat_floor, [steps]
    for step in np.abs(np.diff(known_mean(totals, axis=1), axis=0)):
        # An outage's two steps must not make the day after it look flat.
        gated = np.fmin(step, parameters.gate * (steps[LONG] + parameters.min_noise))
        steps = steps + gains.level * ~np.isnan(step) * (gated - steps)
        means.append(steps)
    floored = np.stack(means) + floor
    return np.maximum(floored[:, LONG] / floored[:, SHORT], 1), steps


class Residuals(NamedTuple):
    """Of one span, as periods by bins by series. A period's bins share the last two."""

    error: Floats  # e, in logs; NaN where not measured
    expected: Floats  # x̂, in noise units
    noise: Floats  # s, in logs


def residuals(
    logs: Floats, level: Floats, noise: Floats, common: Floats, parameters: DetectorParameters
) -> list[Residuals]:
    """Short: e = d - level. Long: e = the last half hour's mean d - level.

    Each is held within the bin's own departure from the long level, so a return is no anomaly.
    Part of the noise does not shrink with the traffic, so in logs it grows in quiet hours.
    `logs` is periods by bins by series, and begins one period earlier. `level` and `noise` are
    periods by spans by series, and `common` is periods by series.
    """
    short, long, ratio = level[:, SHORT, None], level[:, LONG, None], parameters.return_ratio
    width, own, rows = logs.shape[1], logs[1:], logs.reshape(-1, logs.shape[2])
    away, lasting = own - long, _moving_mean(rows[1:], width).reshape(own.shape)
    # In logs one deep dip outweighs its half hour, so a fall must hold in the bin before too.
    before = rows[max(width - 1, 1) :][: len(rows) - width].reshape(own.shape)
    lasting = np.fmax(lasting, np.minimum(before, long)) - long
    # Once a series is back, its noise about the long level must not count as a change.
    slack = np.minimum(noise[:, SHORT, None], np.abs(short - long) / ratio)
    beyond = away - np.minimum(np.maximum(away, -slack), slack)
    errors = _within(own - short, ratio * beyond), _within(lasting, away)
    expected = np.exp(level + common[:, None])
    fixed = parameters.fixed_noise**2
    noise = noise * np.sqrt((1 + fixed * np.exp(-2 * common)) / (1 + fixed))[:, None]
    return [
        Residuals(errors[span], expected[:, span, None], noise[:, span, None])
        for span in (SHORT, LONG)
    ]


def _within(error: Floats, bound: Floats) -> Floats:
    """`error`, as far as it lies between 0 and `bound`: the median of the three."""
    return np.maximum(np.minimum(error, bound), np.minimum(np.maximum(error, bound), 0))


def _moving_mean(logs: Floats, width: int) -> Floats:
    """The mean of the known cells of each `width` rows."""
    if not has_unknown(logs):
        return _moving_sum(logs, width) / np.float32(width)
    known = (~np.isnan(logs)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return _moving_sum(or_zero(logs), width) / _moving_sum(known, width)


def _moving_sum(cells: Floats, width: int) -> Floats:
    """From sums of half the width. A running total would round by where the rows begin."""
    if width == 1:
        return cells
    half = _moving_sum(cells, width // 2)
    total = half[: -(width // 2)] + half[width // 2 :]
    return total[:-1] + cells[width - 1 :] if width % 2 else total
