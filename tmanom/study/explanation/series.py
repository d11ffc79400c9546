"""The traffic of an event's place around it, against what was normal before it.

The detector's forecast comes to follow a change that stays. So from an event's start on, the
expected rate here is carried along the place's usual day, through the one that the event states.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.events.event import Event
from tmanom.events.location import Location
from tmanom.study.band import TAILS
from tmanom.traffic.matrix import Flow, TrafficMatrix

PAST = pd.Timedelta(days=7)  # before the event: gives the usual day and the band
_MARGIN, _SLOW_MARGIN = pd.Timedelta(hours=4), pd.Timedelta(hours=14)  # a slow change is found late
_SLOW_HORIZON = "2h"  # the least that its band allows for: the last day is no close guide
_MIN_MARGIN_BINS = 16
_ROUNDING = 1e-3
_MIN_ERRORS = 24  # for a band
_HORIZONS = 12  # at which the errors of a carried level are measured


def span_around(event: Event, step: pd.Timedelta) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The time that is shown: before, during and after."""
    least = max(_SLOW_MARGIN if _is_slow(event) else _MARGIN, (event.end - event.start) / 3)
    margin = max(least // step, _MIN_MARGIN_BINS) * step
    return event.start - margin, event.end + margin


def rows_around(event: Event, traffic: TrafficMatrix) -> slice:
    """The bins that are shown, and the past before them."""
    start, end = span_around(event, traffic.step)
    return slice(*(max(traffic.row_at(time), 0) for time in (start - PAST, end)))


def place_series(
    event: Event, traffic: TrafficMatrix, expected: Floats, zone: ZoneInfo
) -> list[PlaceSeries]:
    """One for the event's place, or one for each side of a move. `expected` is the detector's."""
    rows = rows_around(event, traffic)
    traffic, expected, place = traffic.rows(rows.start, rows.stop), expected[rows], event.location
    own = None
    if event.observed_bps is not None and event.expected_bps is not None:
        own = event.observed_bps - event.expected_bps

    def series(name: str, holds: Callable[[Flow], bool], change: float | None) -> PlaceSeries:
        columns = np.flatnonzero(list(map(holds, traffic.flows)))
        cells = traffic.values[:, columns], expected[:, columns]
        return PlaceSeries(name, event, traffic, zone, change, *sums(*cells))

    def listed(holds: Callable[[Flow], bool]) -> float:
        return sum(
            (each.observed_bps or 0) - (each.expected_bps or 0)
            for each in event.flows
            if holds(each.flow)
        )

    if place is None and event.flows and event.kind != "network-wide":  # as release 1.0.0 wrote it
        named = {each.flow for each in event.flows}.__contains__
        name = "of its listed flows" if event.flows[1:] else str(event.flows[0].flow)
        return [series(name, named, listed(named))]
    if place is None or place.scope != "move":
        place = place or Location.between()
        return [series(describe_place(place), place.holds, own)]
    left, went = (Location.move(side, ()).holds for side in (place.left, place.went))
    return [
        series(describe_place(*place.left), left, min(listed(left), -event.size_bps)),
        series(describe_place(*place.went), went, own),
    ]


def describe_place(*parts: Location) -> str:
    """What follows the word `traffic`: `to B`, `A->B and A->C` or `of all nodes`."""
    leads = {"network": "of ", "router": "from and to "}
    return " and ".join(leads.get(part.scope, "") + str(part) for part in parts)


@dataclass(frozen=True, eq=False)
class PlaceSeries:
    """Rates for each bin of `traffic`, which begins up to `PAST` before what is shown."""

    name: str
    event: Event
    traffic: TrafficMatrix
    zone: ZoneInfo
    change: float | None  # observed less expected at the peak, as the event has it
    observed: Floats
    forecast: Floats  # the detector's
    unmeasured: Floats  # the part of that for flows with no reading: a gap is not a drop

    @cached_property
    def shown(self) -> slice:
        start = span_around(self.event, self.traffic.step)[0]
        return slice(max(self.traffic.row_at(start), 0), len(self.traffic))

    @cached_property
    def expected(self) -> Floats:
        expected, first = self.forecast.copy(), self._held_from
        if levels := self._known_levels():
            rows, bins = np.array(list(levels)), np.arange(first, len(expected))
            usual = self._usual_at(pd.DatetimeIndex([self.traffic.time_of(row) for row in levels]))
            carried = _carried(
                np.array([*levels.values()])[:, None], usual[:, None], self._usual[first:]
            )
            later = np.interp(bins, rows, np.arange(len(rows)))
            expected[first:] = (1 - later) * carried[0] + later * carried[-1]
        return np.maximum(expected - self.unmeasured, 0)

    def table(self, others: Sequence[Event]) -> pd.DataFrame:
        """The shown bins. The band learns nothing from the times of the `others`."""
        calm = np.arange(len(self.traffic)) < self._held_from
        for other in others:
            first, stop = (max(self.traffic.row_at(time), 0) for time in (other.start, other.end))
            calm[first:stop] = False
        lower, upper = np.maximum(np.sqrt(self.expected) + self._edges(calm), 0) ** 2
        columns = {
            "observed": self.observed,
            "expected": self.expected,
            "lower": lower,
            "upper": upper,
            "day_before": self._earlier(1),
            "week_before": self._earlier(7),
        }
        return pd.DataFrame(columns, self.traffic.times).iloc[self.shown]

    @cached_property
    def _held_from(self) -> int:
        """By the time that a slow change is found, the forecast has long followed it."""
        start = min(max(self.traffic.row_at(self.event.start), 0), len(self.traffic))
        return self.shown.start if _is_slow(self.event) else start

    def _known_levels(self) -> dict[int, float]:
        """The normal rate by row: the last forecast before the event, and its own at its peak."""
        event, levels = self.event, {}
        before, peak = self._held_from - 1, self.traffic.row_at(event.peak_time)
        if not np.isnan(forecast := _cell(self.forecast, before)):
            levels[before] = forecast
        observed, stated = _cell(self.observed, peak), event.expected_bps
        if self.change is not None and not np.isnan(observed):
            stated = max(observed + _cell(self.unmeasured, peak) - self.change, 0)
        # An event of only some of the place's flows does not know what was normal for the rest.
        is_whole = np.isclose(observed, event.observed_bps or 0, _ROUNDING) or np.isnan(observed)
        if stated is not None and (is_whole or not levels):
            levels[peak] = stated
        return levels

    @cached_property
    def _usual(self) -> Floats:
        return self._usual_at(self.traffic.times)

    def _usual_at(self, times: pd.DatetimeIndex) -> Floats:
        """The median at that time of day before the event; flat if no whole day is known."""
        past = pd.Series(self.observed + self.unmeasured)[: self._held_from]
        hours = self._hours(self.traffic.times[: self._held_from])
        day = past.groupby(hours.astype(int)).median().dropna()
        if past.count() < self.traffic.bins_in("1D"):
            return np.zeros(len(times))
        usual: Floats = np.interp(self._hours(times), day.index + 0.5, day, period=24)
        return usual

    def _hours(self, times: pd.DatetimeIndex) -> Floats:
        clock = (times + self.traffic.step / 2).tz_convert(self.zone)
        return np.asarray(clock.hour + clock.minute / 60)

    def _edges(self, calm: Bools) -> Floats:
        """Below and above the root of each expected rate: how far such forecasts erred before."""
        whole = np.where(calm, self.observed + self.unmeasured, np.nan)
        since_start = np.arange(len(whole)) - self.traffic.row_at(self.event.start) + 1
        ahead = np.maximum(
            since_start, self.traffic.bins_in(_SLOW_HORIZON) if _is_slow(self.event) else 1
        )
        horizons = np.unique(np.geomspace(1, ahead.max(initial=1), _HORIZONS).round().astype(int))
        recent = pd.Series(whole).rolling(self.traffic.bins_in("1h"), 1).median()
        usual = pd.Series(self._usual)
        forecasts = (
            _carried(recent.shift(bins).to_numpy(), usual.shift(bins).to_numpy(), self._usual)
            for bins in horizons.tolist()
        )
        tails = np.array([_tails(whole, forecast) for forecast in forecasts])
        own = _tails(whole, self.forecast)
        tails[0] = np.where(np.isnan(own), tails[0], own)
        reach = np.fmax.accumulate(np.maximum(tails * [-1, 1], 0))  # never surer further ahead
        return np.array(
            [-np.interp(ahead, horizons, reach[:, 0]), np.interp(ahead, horizons, reach[:, 1])]
        )

    def _earlier(self, days: int) -> Floats:
        """The same time on the local clock, that many days before."""
        clock = self.traffic.clock(self.zone)
        rates = pd.Series(self.observed, clock)[~clock.duplicated()]
        return rates.reindex(clock - pd.Timedelta(days=days)).to_numpy()


def _is_slow(event: Event) -> bool:
    return event.trigger is not None and event.trigger.span == "long"


def _cell(series: Floats, row: int) -> float:
    return float(series[row]) if 0 <= row < len(series) else np.nan


def sums(observed: Floats, expected: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the columns: the last three arguments of `PlaceSeries`."""

    def total(cells: Floats) -> Floats:
        return np.where(np.isnan(cells).all(axis=1), np.nan, np.nansum(cells, axis=1, dtype=float))

    seen = total(observed)
    unmeasured = np.nansum(expected, axis=1, where=np.isnan(observed), dtype=float)
    return seen, total(expected), np.where(np.isnan(seen), 0, unmeasured)


def _carried(level: Floats, usual_then: Floats, usual_now: Floats) -> Floats:
    """`level` at another time of day. What it had above the usual rate does not follow the day."""
    share = np.minimum(level / np.maximum(usual_then, 1), 1)
    carried: Floats = share * usual_now + np.maximum(level - usual_then, 0)
    return carried


def _tails(observed: Floats, expected: Floats) -> Floats:
    errors = np.sqrt(observed) - np.sqrt(expected)
    errors = errors[~np.isnan(errors)]
    return np.quantile(errors, TAILS) if len(errors) >= _MIN_ERRORS else np.full(2, np.nan)
