"""Series over time, laid out for `chart.html` to draw.

The curves stretch to any width while the labels keep their size, so a phone can read them. A tick
draws these, and a page holds hundreds: matplotlib is far too slow for either.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.events.event import Event
from tmanom.output.plots import time_ticks

SIZE = 1000  # of the drawing, either way
_MAX_TICKS, _PHONE_TICKS = 12, 5


class Line(NamedTuple):
    name: str  # for the key; none to leave it out
    style: str  # a class in `chart.css`
    values: Floats


class Chart(NamedTuple):
    lines: list[tuple[str, str, str]]  # each one's name, style and SVG path
    band: str
    events: list[tuple[Event, float, float]]  # each with its left edge and width, in per cent
    times: list[tuple[float, str, bool]]  # in per cent from the left; whether a phone hides it
    levels: list[tuple[float, str]]  # in per cent from the top


class Timeline(NamedTuple):
    """What the charts of one span share."""

    times: pd.DatetimeIndex
    step: pd.Timedelta
    zone: ZoneInfo
    events: Sequence[Event]
    most_steps: int = 500

    def rates(
        self, lines: Sequence[Line], label: Callable[[float], str], band: Floats | None = None
    ) -> Chart:
        """From 0 up. Where bins share a step, the one in which the first two lines differ most."""
        highest = max(np.nan_to_num(line.values).max(initial=4) for line in lines)
        power = 10 ** math.floor(math.log10(highest / 4))
        gap = next(power * factor for factor in (1, 2, 2.5, 5, 10) if 4 * power * factor >= highest)
        count = math.ceil(highest / gap)
        levels = [(100 - 100 * level / count, label(level * gap)) for level in range(count + 1)]
        oddness = np.abs(lines[0].values - (np.nan_to_num(lines[1].values) if lines[1:] else 0))
        return self._chart(lines, band, oddness, lambda rates: rates / (count * gap), levels)

    def scores(self, scores: Floats) -> Chart:
        """On a log scale from a tenth of the limit."""
        decades = 1 + math.ceil(math.log10(np.nan_to_num(scores, posinf=0).max(initial=2)))
        powers = range(0, decades + 1, 1 + decades // 6)
        levels = [(100 - 100 * power / decades, f"{10.0 ** (power - 1):g}") for power in powers]
        lines = Line("score", "observed", scores), Line("limit", "expected", np.ones(len(scores)))
        return self._chart(
            lines, None, scores, lambda cells: (np.log10(cells.clip(0.1)) + 1) / decades, levels
        )

    def _chart(
        self,
        lines: Sequence[Line],
        band: Floats | None,
        oddness: Floats,
        share: Callable[[Floats], Floats],
        levels: list[tuple[float, str]],
    ) -> Chart:
        bins, oddness = len(self.times), np.nan_to_num(oddness, nan=-1)
        blocks = np.array_split(np.arange(bins), min(bins, self.most_steps))
        shown = [block[oddness[block].argmax()] for block in blocks]
        edges = [round(SIZE * row / bins) for row in (*(block[0] for block in blocks), bins)]

        def heights(values: Floats) -> Floats:
            tops: Floats = np.rint(SIZE * (1 - share(values[shown]).clip(0, 1)))
            return tops

        def left(time: pd.Timestamp) -> float:
            return float(np.clip(100 * ((time - self.times[0]) / (bins * self.step)), 0, 100))

        ticks = time_ticks(self.times.tz_convert(self.zone), self.step, _MAX_TICKS)
        every = math.ceil(len(ticks) / _PHONE_TICKS)
        date = next((index for index, label in enumerate(ticks.values()) if ":" not in label), 0)
        times = [
            (round(100 * row / bins, 2), label, (index - date) % every > 0)
            for index, (row, label) in enumerate(ticks.items())
        ]
        spans = [(event, left(event.start), left(event.end)) for event in self.events]
        return Chart(
            [(name, style, _steps(heights(values), edges)) for name, style, values in lines],
            "" if band is None else _area(heights(band[0]), heights(band[1]), edges),
            [(event, round(a, 2), round(b - a, 2)) for event, a, b in spans if a < b],
            times,
            levels,
        )


def _steps(heights: Floats, edges: Sequence[int]) -> str:
    is_known = ~np.isnan(heights)
    return "".join(
        f"{'V' if step and is_known[step - 1] else f'M{edges[step]} '}"
        f"{heights[step]:.0f}H{edges[step + 1]}"
        for step in np.flatnonzero(is_known).tolist()
    )


def _area(low: Floats, high: Floats, edges: Sequence[int]) -> str:
    return "".join(
        f"M{edges[step]} {low[step]:.0f}V{high[step]:.0f}H{edges[step + 1]}V{low[step]:.0f}z"
        for step in np.flatnonzero(~np.isnan(low + high)).tolist()
    )
