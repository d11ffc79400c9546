"""Scored bins as events read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, known_median, with_spare
from tmanom.detector import tuning
from tmanom.detector.model import Scored
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.traffic.matrix import Flow, TrafficMatrix

RECENT = pd.Timedelta(hours=tuning.SHORT_MEMORY)
_HOUR = pd.Timedelta(hours=1)
_CELLS_AHEAD = 1 << 12  # about as costly as the calls that take one bin alone


def _at_hour(day: Floats, hour: float) -> Floats:
    """Between the two nearest of 24 rows, each of which stands for the middle of its hour."""
    row, part = divmod(hour - 0.5, 1)
    value: Floats = (1 - part) * day[int(row) % 24] + part * day[int(row + 1) % 24]
    return value


class Bins:
    """Consecutive scored bins, with what all of their bins share."""

    def __init__(self, scored: Scored, zone: ZoneInfo, earlier: TrafficMatrix | None) -> None:
        self.scored, self.model, self.traffic = scored, scored.model, scored.traffic
        self.zone, self.step = zone, scored.traffic.step
        self.quiet_gap = self.traffic.bins_in(QUIET_GAP) * self.step
        self.recent_share = min(self.step / RECENT, 1)  # that one bin is of the recent ones
        self.negligible = tuning.NEGLIGIBLE * self.model.total  # bit/s
        self._loads: dict[bytes, tuple[int, list[float]]] = {}  # by the flows left out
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
        return own if row >= self._width else np.vstack([self._earlier[row:, columns], own])

    def last(self) -> TrafficMatrix:
        """What the next bins need as `earlier`."""
        start = self.traffic.time_of(len(self.traffic) - self._width)
        rates = self.before(len(self.traffic)).copy()
        return TrafficMatrix(start, self.step, self.model.flows, rates)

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
    def edges(self) -> list[pd.Timestamp]:
        """Where each bin starts, and where the last one ends."""
        return [*self.traffic.times, self.traffic.end]

    def loads(self, first: int, rates: Floats, beside: Ints) -> list[float]:
        """For each bin of `rates`, the median of its other large flows over their usual, or 0."""
        flows, hours = self._large_flows, self.hours[first : first + len(rates)].tolist()
        usual = np.array([_at_hour(self._large_day, hour) for hour in hours])
        is_other = np.ones(rates.shape[1] + 1, bool)  # the last is for a column -1
        is_other[beside] = False
        ratios = (rates[:, flows] / usual)[:, is_other[flows]]
        ratios.sort()  # NaN goes last
        counts = np.count_nonzero(~np.isnan(ratios), axis=1).tolist()
        return [
            float(own[count // 2]) if 2 * count > len(flows) else 0.0
            for own, count in zip(ratios, counts, strict=True)
        ]

    def observed_load(self, row: int, beside: Ints) -> float:
        """Worked out for the next bins as well, which an open event is about to ask for."""
        first, loads = self._loads.get(key := beside.tobytes(), (row, []))
        if not first <= row < first + len(loads):
            rates = self.scored.observed[row : row + 1 + _CELLS_AHEAD // len(self.model.flows)]
            first, loads = self._loads[key] = row, self.loads(row, rates, beside)
        return loads[row - first]

    @cached_property
    def _large_flows(self) -> Ints:
        """The larger half of the model's flows that are never idle for an hour of the day."""
        least = self.model.usual_day.min(axis=0)
        return np.flatnonzero((least > 0) & (least >= np.median(least)))

    @cached_property
    def _large_day(self) -> Floats:
        """The usual day of those flows."""
        return self.model.usual_day[:, self._large_flows]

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
        self.start, self.end = bins.edges[row : row + 2]
        self._hour = float(bins.hours[row])
        self.score = float(bins.scored.q[row] / bins.model.limit)
        self.observed = bins.scored.observed[row]  # of the model's flows

    @cached_property
    def rates(self) -> Floats:
        """Of all flows of the traffic, and last a NaN for a column -1."""
        return with_spare(self.bins.traffic.values[self.row], np.nan)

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
        steps = ((self.observed[own] - self.recent[own]) * sign for sign, own in sides.items())
        known = (each[~np.isnan(each)] for each in steps)
        return min(float(each.sum()) if len(each) else np.inf for each in known)

    def is_sudden(self, sides: dict[int, Ints], size: float) -> bool:
        return self.step(sides) > (1 - tuning.MINOR) * size

    def on(self, day: Floats, hours_ago: float = 0) -> Floats:
        """The value of a table of 24 hours at this time of day."""
        return _at_hour(day, self._hour - hours_ago)

    def load(self, beside: Ints, rates: Floats | None = None) -> float | None:
        """How busy the network is `beside` some flows, as observed or by other `rates`.

        None if it is dark or unmeasured, or is mostly those flows.
        """
        if rates is None:
            return self.bins.observed_load(self.row, beside) or None
        return self.bins.loads(self.row, rates[None], beside)[0] or None
