"""Each series' logs and levels through a run. A large run holds only a stretch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, row_blocks
from tmanom.detector.multiview.common_move import CommonMove
from tmanom.detector.multiview.levels import Levels
from tmanom.parallel import runs

_WHOLE_CELLS = 1 << 26  # a run of no more is one stretch, so nothing is worked out twice
_STRETCH_CELLS = 1 << 23


class Logs:
    """A run's rows, less the common move: any `earlier` ones, and from `lead` on the traffic."""

    def __init__(self, move: CommonMove, lead: int, earlier: Floats | None) -> None:
        self._move, self._lead, self._earlier = move, lead, earlier
        self.stop, self.count = lead + len(move.traffic), move.loadings.shape[1]

    def rows(self, first: int, stop: int) -> Floats:
        logs = np.empty((stop - first, self.count), np.float32)
        begin, end = (min(max(each, first), stop) - first for each in (self._lead, self.stop))
        logs[:begin] = logs[end:] = np.nan
        self._move.remove(first + begin - self._lead, logs[begin:end])
        if self._earlier is not None:
            earlier = self._earlier[first:stop]
            logs[: len(earlier)] = earlier
        return logs

    def first_day(self) -> Floats:
        """A day of measured bins; of a series that begins later, its own first ones."""
        measured = np.flatnonzero(self._move.present)[: self._move.traffic.bins_in("1D")]
        logs = self.rows(self._lead, self._lead + measured.max(initial=0) + 1)[measured]
        if len(late := np.flatnonzero(np.isnan(logs).all(axis=0))):
            blocks = row_blocks(self.stop, self.count)
            later = np.vstack([self.rows(each.start, each.stop)[:, late] for each in blocks])
            for column, own in zip(late, later.T, strict=True):
                known = own[~np.isnan(own)][: len(logs)]
                logs[: len(known), column] = known
        return logs


class Stretch(NamedTuple):
    periods: slice
    logs: Floats  # periods by bins by series, from the period before
    level: Floats  # periods by spans by series, as each period begins
    noise: Floats

    def within(self, first: int, stop: int) -> Stretch:
        first, stop = max(first, self.periods.start), min(stop, self.periods.stop)
        own = slice(first - self.periods.start, stop - self.periods.start)
        logs = self.logs[own.start : own.stop + 1]
        return Stretch(slice(first, stop), logs, self.level[own], self.noise[own])


class Stretches:
    """From period 1 on. Only the levels at each stretch's start are kept, and the last stretch."""

    def __init__(self, logs: Logs, levels: Levels, width: int, hours: float) -> None:
        """`levels` are those after period 0. A period is `width` rows and `hours` long."""
        self._logs, self._width, self._hours, self._whole = logs, width, hours, logs.stop // width
        periods, cells = -(-logs.stop // width), width * logs.count
        self._size = periods if periods * cells <= _WHOLE_CELLS else max(_STRETCH_CELLS // cells, 1)
        self._periods, self._starts = runs(periods, self._size, 1), [levels]
        self._last: Stretch | None = None

    def over(self, first: int, stop: int) -> Iterator[Stretch]:
        """Those periods, in as many parts as they lie in."""
        for index in range((first - 1) // self._size, (stop - 2) // self._size + 1):
            yield self._stretch(index).within(first, stop)

    def final_levels(self) -> Levels:
        """At the end of the last whole period."""
        return self._levels_before(len(self._periods))

    def _levels_before(self, index: int) -> Levels:
        while len(self._starts) <= index:
            self._stretch(len(self._starts) - 1)
        return self._starts[index]

    def _stretch(self, index: int) -> Stretch:
        own, width = self._periods[index], self._width
        if self._last is None or self._last.periods != own:
            levels, self._last = self._levels_before(index), None
            logs = self._logs.rows((own.start - 1) * width, own.stop * width)
            logs = logs.reshape(-1, width, logs.shape[1])
            level, noise, levels = levels.run(logs[1 : 1 + self._whole - own.start], self._hours)
            self._starts[index + 1 : index + 2] = [levels]
            self._last = Stretch(own, logs, level, noise)
        return self._last
