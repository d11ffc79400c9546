"""Scored bins as events read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, known_median
from tmanom.detector import tuning
from tmanom.detector.model import Scored
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.traffic.matrix import Flow, TrafficMatrix

RECENT = pd.Timedelta(hours=tuning.SHORT_MEMORY)


_HOUR = pd.Timedelta(hours=1)


class Bins:
    """Consecutive scored bins, with what all of their bins share."""

    def __init__(self, scored: Scored, zone: ZoneInfo, earlier: TrafficMatrix | None) -> None:
        self.scored, self.model, self.traffic = scored, scored.model, scored.traffic
        self.zone, self.step = zone, scored.traffic.step
        self.quiet_gap = self.traffic.bins_in(QUIET_GAP) * self.step
        self.negligible = tuning.NEGLIGIBLE * self.model.total  # bit/s
        self._width = max(self.traffic.bins_in(RECENT), 3)  # so that a median outvotes one bin
        self._earlier = np.full((self._width, len(self.model.flows)), np.nan, np.float32)
        if earlier is not None and earlier.step == self.step:
            rows = earlier.with_flows(self.model.flows).values[
                max(0, -self.traffic.row_at(earlier.end)) :
            ]
            self._earlier[: len(rows)] = rows

    def before(self, row: int, columns: Ints | slice = slice(None)) -> Floats:
        """The observed rates of the recent bins before `row`, also from before these bins."""
        own = self.scored.observed[max(0, row - self._width) : row, columns]
        return np.vstack([self._earlier[row:, columns], own])

    def last(self) -> TrafficMatrix:
        """What the next bins need as `earlier`."""
        start = self.traffic.time_of(len(self.traffic) - self._width)
        return TrafficMatrix(start, self.step, self.model.flows, self.before(len(self.traffic)))

    @cached_property
    def usual_total(self) -> Floats:
        """In each hour of the day."""
        total: Floats = self.model.usual_day.sum(axis=1)
        return total

    @cached_property
    def hours(self) -> Floats:
        """The middle of each bin on the local clock, in hours after midnight."""
        clock = (self.traffic.times + self.step / 2).tz_convert(self.zone)
        return np.asarray(clock.hour + clock.minute / 60)

    @cached_property
    def large_flows(self) -> Ints:
        """The larger half of the model's flows that are never idle for an hour of the day."""
        least = self.model.usual_day.min(axis=0)
        return np.flatnonzero((least > 0) & (least >= np.median(least)))

    def columns(self, flows: Sequence[Flow]) -> tuple[Ints, Ints]:
        """Where `flows` stand in the model, and in the traffic; -1 where they do not."""
        in_model, in_traffic = (
            np.array([position.get(flow, -1) for flow in flows], np.intp)
            for position in self._positions
        )
        return in_model, in_traffic

    @cached_property
    def _positions(self) -> list[dict[Flow, int]]:
        return [
            {flow: column for column, flow in enumerate(flows)}
            for flows in (self.model.flows, self.traffic.flows)
        ]


class Bin:
    """One measured bin."""

    def __init__(self, bins: Bins, row: int) -> None:
        self.bins, self.model, self.row = bins, bins.model, row
        self.start: pd.Timestamp = bins.traffic.time_of(row)
        self.end: pd.Timestamp = self.start + bins.step
        self.score = float(bins.scored.q[row] / bins.model.limit)
        self.observed = bins.scored.observed[row]  # of the model's flows

    @cached_property
    def recent(self) -> Floats:
        """Each flow's median over the bins just before, carried on by the network's usual day.

        NaN where it was not measured.
        """
        rates, usual = self.bins.before(self.row), self.bins.usual_total
        then = self.on(usual, (len(rates) + 1) / 2 * (self.bins.step / _HOUR))
        growth = (self.on(usual) + self.bins.negligible) / (then + self.bins.negligible)
        return np.where(np.isnan(rates).all(axis=0), np.nan, known_median(rates) * growth)

    def step(self, sides: dict[int, Ints]) -> float:
        """How much of a change on these sides came since the bins just before; all, if unknown."""
        steps = [(self.observed[own] - self.recent[own]) * sign for sign, own in sides.items()]
        return min(np.inf if np.isnan(step).all() else float(np.nansum(step)) for step in steps)

    def is_sudden(self, sides: dict[int, Ints], size: float) -> bool:
        return self.step(sides) > (1 - tuning.MINOR) * size

    def on(self, day: Floats, hours_ago: float = 0) -> Floats:
        """The value of a table of 24 hours at this time of day, between its two nearest rows."""
        hour, part = divmod(float(self.bins.hours[self.row]) - hours_ago - 0.5, 1)
        value: Floats = (1 - part) * day[int(hour) % 24] + part * day[int(hour + 1) % 24]
        return value

    def load(self, rates: Floats, beside: Ints) -> float | None:
        """How busy the network is `beside` some flows: the median of `rates` over the usual.

        None if it is dark or unmeasured, or is mostly those flows.
        """
        others = np.ones(len(rates) + 1, bool)  # the last takes the columns that are -1
        others[beside] = False
        flows = self.bins.large_flows
        ratios = rates[flows] / self._usual
        ratios = np.sort(ratios[others[flows] & ~np.isnan(ratios)])
        return float(ratios[len(ratios) // 2]) or None if 2 * len(ratios) > len(flows) else None

    @cached_property
    def _usual(self) -> Floats:
        return self.on(self.model.usual_day)[self.bins.large_flows]
