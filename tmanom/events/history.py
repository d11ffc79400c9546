"""The traffic that events are judged against."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, row_blocks
from tmanom.detector.settings import Settings
from tmanom.events.columns import Columns
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure


class Stretch(NamedTuple):
    """Consecutive bins."""

    traffic: TrafficMatrix
    clock: Floats  # see `local_days`

    @classmethod
    def of(cls, traffic: TrafficMatrix, zone: ZoneInfo) -> Stretch:
        return cls(traffic, local_days(traffic.times + traffic.step / 2, zone))

    def between(self, start: datetime, end: datetime) -> Stretch:
        first, stop = (max(self.row_at(time), 0) for time in (start, end))
        return Stretch(self.traffic.rows(first, stop), self.clock[first:stop])

    def row_at(self, time: datetime) -> int:
        return self.traffic.row_at(pd.Timestamp(time))

    def cells(self, measure: Measure) -> Floats:
        return self.traffic.in_measure(measure).values

    def sum(self, columns: Ints, measure: Measure) -> Floats:
        """Of what was measured in each bin; NaN where nothing was."""
        cells, sums = self.cells(measure), np.full(len(self.clock), np.nan)
        for rows in row_blocks(len(cells), len(columns)):
            sums[rows] = known_sum(cells[rows].take(columns, axis=1))
        return sums


class History:
    """Most bins need only the last hours, so the older traffic is loaded when first asked for."""

    def __init__(
        self,
        traffic: TrafficMatrix,
        zone: ZoneInfo,
        span: timedelta,
        *,
        is_review: bool = False,
        load_all: Callable[[], TrafficMatrix] | None = None,
        unlearned: Callable[[TrafficMatrix], TrafficMatrix] | None = None,
    ) -> None:
        """`load_all` gives the same flows, from `span` before the first bin that is judged."""
        self.zone, self.span, self.is_review = zone, span, is_review
        self.step, self.columns = traffic.step.to_pytimedelta(), Columns(traffic)
        self.measures: tuple[Measure, ...] = ("bits", *traffic.measures)
        self._loaded, self._load_all = Stretch.of(traffic, zone), load_all
        self._unlearned = unlearned

    @classmethod
    def of(cls, traffic: TrafficMatrix, settings: Settings, *, is_review: bool = False) -> History:
        span = settings.history.to_pytimedelta()
        return cls(settings.without_excluded(traffic), settings.zone, span, is_review=is_review)

    @cached_property
    def _all(self) -> Stretch:
        return Stretch.of(self._load_all(), self.zone) if self._load_all else self._loaded

    def between(self, start: datetime, end: datetime) -> Stretch:
        is_loaded = start >= self._loaded.traffic.start
        return (self._loaded if is_loaded else self._all).between(start, end)

    def learned_by(self, time: datetime) -> Stretch:
        """The bins that tell what is usual at `time`. Early in a review, later ones do too."""
        start = time - self.span
        if self.is_review and start < self._all.traffic.start:
            start = self._all.traffic.start
        return self._learnable.between(start, start + self.span)

    @cached_property
    def _learnable(self) -> Stretch:
        traffic, clock = self._all
        return Stretch(self._unlearned(traffic) if self._unlearned else traffic, clock)

    def bins_in(self, span: timedelta, least: int = 1) -> int:
        return max(least, round(span / self.step))


def local_days(times: pd.DatetimeIndex, zone: ZoneInfo) -> Floats:
    """Times on the local clock, in days from 1970."""
    seconds: Floats = times.tz_convert(zone).tz_localize(None).as_unit("s").to_numpy().astype(float)
    return seconds / 86_400


def known_sum(cells: Floats) -> Floats:
    """Along the last axis; NaN where no cell is known."""
    sums: Floats = cells.sum(axis=-1, dtype=float)
    if np.isnan(sums).any():
        return np.where(
            np.isnan(cells).all(axis=-1), np.nan, np.nansum(cells, axis=-1, dtype=float)
        )
    return sums
