"""Each series' residual over the short and the long span, in its own noise."""

import numpy as np

from tmanom.arrays import Floats, has_unknown, or_zero
from tmanom.detector import tuning
from tmanom.detector.multiview.levels import LONG, SHORT
from tmanom.parallel import cached_property


class Residuals:
    """Of one span, as periods by bins by series. A cell that was not measured is 0."""

    def __init__(self, error: Floats, expected: Floats, noise: Floats) -> None:
        """`error` and `noise` are in logs. The bins of a period share `expected` and `noise`."""
        self._missing = np.isnan(error) if has_unknown(error) else None
        if self._missing is not None:
            error[self._missing] = 0
        self._error, self._expected, self._spread = error, expected, noise * expected

    @cached_property
    def change(self) -> Floats:
        """In noise units."""
        change = np.exp(self._error)  # without AVX-512, `expm1` takes five times as long
        change -= 1
        change *= self._expected
        return change

    @cached_property
    def rise(self) -> Floats:
        """The change over the series' spread; a small series must also gain enough to matter."""
        return self.change / (self._spread + tuning.RISE_FLOOR)

    @cached_property
    def relative(self) -> Floats:
        return self.change / (self._spread + tuning.LOG_OFFSET)

    @cached_property
    def fall(self) -> Floats:
        """In logs, so that a series' last tenth counts as its first nine do."""
        return self._error * (self._expected / (-tuning.LOG_OFFSET - self._spread))

    def lost(self, columns: slice) -> Floats:
        """Of `columns`: the share of the expected rate that is missing."""
        lost: Floats = (1 - np.exp(self._error[..., columns])).clip(0)
        return lost

    def measured(self, columns: slice) -> tuple[Floats, Floats]:
        """Of `columns`: each bin's change, NaN where not measured, and each period's spread."""
        change = self.change[..., columns]
        if self._missing is not None:
            change = np.where(self._missing[..., columns], np.nan, change)
        return change, self._spread[..., columns]


def residuals_of(logs: Floats, levels: Floats, noises: Floats, common: Floats) -> list[Residuals]:
    """Of each span. `levels` and `noises` are periods by spans by series; `common` has no spans.

    `logs` is periods by bins by series, and begins one period earlier.
    """
    short, long = levels[:, SHORT, None], levels[:, LONG, None]
    width, own, rows = logs.shape[1], logs[1:], logs.reshape(-1, logs.shape[2])
    away, lasting = own - long, _moving_mean(rows[1:], width).reshape(own.shape)
    # In logs one deep dip outweighs its half hour, so a fall must hold in the bin before too.
    before = rows[max(width - 1, 1) :][: len(rows) - width].reshape(own.shape)
    np.fmax(lasting, np.minimum(before, long), out=lasting)
    lasting -= long
    # Once a series is back, its noise about the long level must not count as a change.
    slack = np.minimum(noises[:, SHORT, None], np.abs(short - long) / tuning.SIGNIFICANT)
    beyond = away - np.minimum(np.maximum(away, -slack), slack)
    errors = _bounded(own - short, tuning.SIGNIFICANT * beyond), _bounded(lasting, away)
    expected = np.exp(levels + common[:, None])
    return [
        Residuals(errors[span], expected[:, span, None], noises[:, span, None])
        for span in (SHORT, LONG)
    ]


def _bounded(error: Floats, bound: Floats) -> Floats:
    """`error`, as far as it lies between 0 and `bound`. Both arrays are used up.

    This keeps the end of an incident from looking like another.
    """
    zero = np.zeros(error.shape[-1], error.dtype)  # numpy is far slower with a plain 0
    np.minimum(error, np.maximum(bound, zero), out=error)
    return np.maximum(error, np.minimum(bound, zero, out=bound), out=error)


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
