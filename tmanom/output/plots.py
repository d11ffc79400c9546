"""Rates and scores over time, drawn in characters that need no colour."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from rich.text import Text

from tmanom.arrays import Floats
from tmanom.events.event import Event
from tmanom.traffic.measures import UNITS, Measure
from tmanom.traffic.quantities import format_rate

_LABEL_ROOM = 8  # beside the unit
_HEIGHT, _LABEL_EVERY = 13, 3  # lines
_MIN_WIDTH, _MAX_WIDTH = 20, 140  # of the plot itself
_HEADROOM = 1.5  # times the highest rate: a wider band is cut, or it would flatten the curves
_TICK_HOURS = (0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672, 2016, 8064)
_TICK_ROOM = 8  # columns


class Glyphs(NamedTuple):
    observed: str
    link: str
    expected: str
    band: str
    event: str
    rule: str
    tick: str
    axis: str
    bars: str


UNICODE = Glyphs("●", "│", "─", "░", "━", "─", "┬", "┤", " ▁▂▃▄▅▆▇█")
ASCII = Glyphs("*", "|", "-", ":", "=", "-", "+", "|", " ..,,oO##")


def score_bar(score: float, glyphs: Glyphs, *, is_flagged: bool) -> Text:
    """The upper half of the bars is for flagged bins."""
    if np.isnan(score):
        return Text(" ")
    if is_flagged:
        return Text(glyphs.bars[5 + int(np.log2(min(max(score, 1), 8)))], "red")
    return Text(glyphs.bars[1 + int(2.5 * min(score, 1))], "dim")


def rate_range(table: pd.DataFrame) -> tuple[float, float]:
    """The ends of the axis. It starts at 0, unless that would hide a small change."""
    curves = table[["observed", "expected"]].max().max()
    high = min(np.fmax(table["upper"].max(), curves), _HEADROOM * curves)
    low = table[["observed", "expected", "lower"]].min().min()
    return (float(low) if high / 2 < low < high else 0.0), float(high) or 1.0


class Plot:
    """Where bins share a column, the one furthest from what was expected is drawn."""

    def __init__(
        self, table: pd.DataFrame, step: pd.Timedelta, width: int, glyphs: Glyphs, measure: Measure
    ) -> None:
        self._measure, self._indent = measure, _LABEL_ROOM + len(UNITS[measure])
        self._table, self._step, self._glyphs = table, step, glyphs
        self._width = min(max(width - self._indent - 1, _MIN_WIDTH), _MAX_WIDTH)
        edges = np.arange(self._width + 1) * len(table) // self._width
        self._blocks = [slice(a, max(b, a + 1)) for a, b in pairwise(edges)]
        observed = table["observed"]
        apart = (observed - table["expected"].fillna(0)).abs().fillna(-1).to_numpy()
        self._shown = table.iloc[
            [int(block.start + apart[block].argmax()) for block in self._blocks]
        ]
        self._low, self._high = rate_range(table)

    def curves(self) -> Iterator[Text]:
        glyphs = self._glyphs
        observed, expected, lower, upper = (
            np.rint(self._shares(self._shown[f"{name}"].to_numpy()) * (_HEIGHT - 1))
            for name in ("observed", "expected", "lower", "upper")
        )
        before = np.array([np.nan, *observed[:-1]])
        for level in reversed(range(_HEIGHT)):
            rate = self._low + (self._high - self._low) * level / (_HEIGHT - 1)
            line = self._lead("" if level % _LABEL_EVERY else format_rate(rate, self._measure))
            line.append(glyphs.link if level % _LABEL_EVERY else glyphs.axis, "dim")
            marks = [
                (observed == level, glyphs.observed, "bold cyan"),
                ((observed - level) * (before - level) < 0, glyphs.link, "cyan"),
                (expected == level, glyphs.expected, ""),
                ((lower <= level) & (level <= upper), glyphs.band, "dim"),
            ]
            for column in range(self._width):
                line.append(*next((mark[1:] for mark in marks if mark[0][column]), (" ", "")))
            yield line

    def time_axis(self, events: Sequence[Event], zone: ZoneInfo) -> Iterator[Text]:
        """Two lines. The events are marked on the first."""
        times, glyphs = pd.DatetimeIndex(self._table.index), self._glyphs
        ticks = self._ticks(times.tz_convert(zone))
        during, critical = np.zeros((2, len(times)), bool)
        for event in events:
            rows = slice(*times.searchsorted([event.start, event.end]))
            during[rows] = True
            critical[rows] |= event.severity == "critical"
        rule, names = self._lead("event", 1), " " * self._indent
        for column, block in enumerate(self._blocks):
            if during[block].any():
                rule.append(glyphs.event, "bold red" if critical[block].any() else "yellow")
            else:
                rule.append(glyphs.tick if column in ticks else glyphs.rule, "dim")
            place = self._indent + 1 + column - 2
            name = ticks.get(column, "")
            if name and len(names.rstrip()) < place <= self._indent + 1 + self._width - len(name):
                names = names[:place].ljust(place) + name
        yield from (rule, Text(names, "dim"))

    def scores(self, scores: Floats) -> Text:
        line = self._lead("score", 1)
        for block in self._blocks:
            top = np.fmax.reduce(scores[block])
            line += score_bar(top, self._glyphs, is_flagged=top > 1)
        return line

    def bars(self, name: str, column: str) -> Iterator[Text]:
        """Two lines on the scale of the curves."""
        rates = self._table[column]
        yield from self._bars(
            name, self._shares(np.array([rates.iloc[block].mean() for block in self._blocks]))
        )

    def beside(self, name: str, series: pd.Series) -> Iterator[Text]:
        """Two lines of another series in the bins of the curves, from 0 to its own highest."""
        shown = series.reindex(self._shown.index)
        yield from self._bars(name, shown.to_numpy() / (shown.max() or 1))

    def _bars(self, name: str, shares: Floats) -> Iterator[Text]:
        steps = len(self._glyphs.bars) - 1
        heights = np.nan_to_num(np.maximum(np.rint(2 * steps * shares), 1)).astype(int)
        for label, part in (("", heights - steps), (name, heights)):
            bars = "".join(self._glyphs.bars[height] for height in part.clip(0, steps))
            yield self._lead(label, 1) + Text(bars, "cyan")

    def _shares(self, rates: Floats) -> Floats:
        return np.clip((rates - self._low) / (self._high - self._low), 0, 1)

    def _lead(self, label: str, gap: int = 0) -> Text:
        return Text.assemble((label.rjust(self._indent) + " " * gap, "dim"))

    def _ticks(self, clock: pd.DatetimeIndex) -> dict[int, str]:
        """By column."""
        stops = [block.stop for block in self._blocks]
        ticks = time_ticks(clock, self._step, self._width / _TICK_ROOM)
        return {int(np.searchsorted(stops, row, "right")): label for row, label in ticks.items()}


def time_ticks(clock: pd.DatetimeIndex, step: pd.Timedelta, most: float) -> dict[int, str]:
    """Round times on the local clock, by row."""
    least = max(len(clock) * step / most, step)
    periods = (pd.Timedelta(hours=hours) for hours in _TICK_HOURS)
    marks = clock.tz_localize(None).floor(next((gap for gap in periods if gap >= least), least))
    rows = np.flatnonzero(marks[1:] > marks[:-1]) + 1
    return {row: tick_label(clock[row]) for row in rows.tolist()}


def tick_label(time: datetime) -> str:
    return f"{time:%H:%M}" if time.hour or time.minute else f"{time.day} {time:%b}"
