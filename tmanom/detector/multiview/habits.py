"""What a flow does by the clock, unlike the others: a backup, a closed night, a weekly window.

A cell that keeps to its flow's habit counts as not measured. So it raises no alarm, moves no
level, and says nothing about any other flow. Tables here are of log rates, by local hours.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, column_blocks, known_median, known_quantiles
from tmanom.detector.parameters import DetectorParameters
from tmanom.parallel import in_parallel
from tmanom.traffic.matrix import TrafficMatrix

_DAY, _WEEK = 24, 168  # hours
_MIN_INSTANCES = {_DAY: 3, _WEEK: 2}
# The quantile of a flow's hourly peaks that is put down to chance. A week offers chance more hours.
_CHANCE = {_DAY: 0.75, _WEEK: 0.95}
_BUSY = 0.75  # the quantile of a flow's day that stands for its working hours
_SAMPLE_FLOWS = 512  # enough to tell the shape of the network's day


@dataclass(frozen=True, eq=False)
class Habits:
    columns: Ints  # the flows that have any
    low: Floats  # hours of the week by those flows: the least rate that is habit, or NaN
    high: Floats

    @classmethod
    def learn(
        cls, history: TrafficMatrix, zone: ZoneInfo, offset: float, parameters: DetectorParameters
    ) -> Habits:
        """`offset` is the rate that is added before a log."""
        hours = local_hours(history, zone)
        # Whole weeks that end with the history, so that a weekend lies in a week with weekdays.
        start = hours.max() + 1 - -(-(np.ptp(hours) + 1) // _WEEK) * _WEEK
        hours = hours - start
        rows = np.flatnonzero(history.present)[:: history.bins_in("6h")]
        largest = np.argsort(-known_median(history.values[rows]), kind="stable")[:_SAMPLE_FLOWS]
        sample = _hourly(np.fmax, history.values[:, largest], hours, offset)
        shapes = {cycle: _network_shape(sample, cycle, parameters) for cycle in _MIN_INSTANCES}

        def of_block(columns: slice) -> tuple[Ints, Floats, Floats]:
            rates = history.values[:, columns]
            lows, highs = (_hourly(extreme, rates, hours, offset) for extreme in (np.fmin, np.fmax))
            low, high = _ranges(lows, highs, shapes, parameters)
            found = np.flatnonzero(~np.isnan(low).all(axis=0))
            busy = known_quantiles(highs[:, found], _BUSY)
            # Nearly closed is as good as closed: so little traffic is mostly noise.
            low = np.exp(low[:, found]) - offset - np.exp(busy) / parameters.deepest_night
            high = np.exp(high[:, found]) - offset
            return columns.start + found, np.roll(low, start, 0), np.roll(high, start, 0)

        blocks = in_parallel(of_block, column_blocks(len(sample), len(history.flows)))
        return cls(*(np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True)))

    def with_columns(self, columns: Ints) -> Habits:
        """`columns` has the old flows in their order, and -1 for each new one between them."""
        return replace(self, columns=np.flatnonzero(columns >= 0)[self.columns])

    def kept(self, rates: Floats, hours: Ints) -> tuple[Ints, Ints]:
        """The rows and columns of the cells that keep to a habit. `hours` are `local_hours`."""
        hours, rates = hours % _WEEK, rates[:, self.columns]
        rows, places = np.nonzero((self.low[hours] <= rates) & (rates <= self.high[hours]))
        return rows, self.columns[places]

    def removed(self, traffic: TrafficMatrix, hours: Ints) -> TrafficMatrix:
        if not len(self.columns):
            return traffic
        values = traffic.values.copy()
        values[self.kept(values, hours)] = np.nan
        return replace(traffic, values=values)


def local_hours(traffic: TrafficMatrix, zone: ZoneInfo) -> Ints:
    """Of each bin, from 1970."""
    return traffic.clock(zone).to_numpy().astype("datetime64[h]").astype(np.intp)


def _hourly(extreme: np.ufunc, rates: Floats, hours: Ints, offset: float) -> Floats:
    """The log of each hour's extreme, or NaN."""
    table = np.full((hours.max() + 1, rates.shape[1]), np.nan, np.float32)
    starts = np.flatnonzero(np.diff(hours, prepend=-1))
    for first, stop in zip(starts, [*starts[1:], len(hours)], strict=True):
        table[hours[first]] = extreme.reduce(rates[first:stop])
    logs: Floats = np.log(table + np.float32(offset))
    return logs


def _recurring(table: Floats, cycle: int) -> tuple[Floats, Floats]:
    """By hour of the cycle: what two thirds of the instances reach, and the second highest."""
    ordered = _sorted(table.reshape(-1, cycle, table.shape[1]))
    count = (~np.isnan(ordered)).sum(axis=0, dtype=np.int16)
    ranks = np.stack([count // 3, count - 2]).clip(0)
    most, second = np.take_along_axis(ordered, ranks, axis=0)
    return np.where(count >= _MIN_INSTANCES[cycle], most, np.nan), second


def _sorted(instances: Floats) -> Floats:
    """Along the first axis, NaN last. For so few, insertion is several times as fast as np.sort."""
    ordered = instances.copy()
    for last, instance in enumerate(ordered):
        for earlier in ordered[:last]:
            lower = np.fmin(earlier, instance)
            np.maximum(earlier, instance, out=instance)
            earlier[:] = lower
    return ordered


def _busy(table: Floats, cycle: int) -> Floats:
    """The level of the busy hours in each hour's own day or week, so growth is no habit."""
    instances = table.reshape(-1, cycle, table.shape[1])
    busy = np.stack([known_quantiles(instance, _BUSY)[0] for instance in instances])
    return busy.repeat(cycle, axis=0)


def _network_shape(highs: Floats, cycle: int, parameters: DetectorParameters) -> Floats:
    """The median flow's usual cycle, about its busy hours."""
    shape = known_median(_recurring(highs - _busy(highs, cycle), cycle)[0].T)
    return shape.clip(-np.log(parameters.deepest_night), 0)[:, None].astype(np.float32)


def _ranges(
    lows: Floats, highs: Floats, shapes: dict[int, Floats], parameters: DetectorParameters
) -> tuple[Floats, Floats]:
    """Hours of the week by flows; NaN where there is no habit. One may be an hour early or late.

    A lasting habit keeps a flow far above its busy hours, or far below the network's day.
    A brief one is a peak or a dip that is far larger than those which the flow has by chance.
    """
    low, high = np.full((2, _WEEK, lows.shape[1]), np.nan, np.float32)
    margin, far = math.log(parameters.habit_margin), math.log(parameters.lasting_factor)
    bumps = [table - _lasting(table, parameters) for table in (highs, -lows)]
    chances = [known_quantiles(bump, *_CHANCE.values()) for bump in bumps]
    for place, (cycle, shape) in enumerate(shapes.items()):
        above = _recurring(lows - _busy(highs, cycle), cycle)[0]
        below = _recurring(_busy(lows, cycle) - highs, cycle)[0] + shape
        is_habit = (_lasting(above, parameters) > far) | (_lasting(below, parameters) > far)
        for bump, chance in zip(bumps, chances, strict=True):
            least = np.maximum(parameters.brief_ratio * chance[place], parameters.brief_size)
            is_habit |= _recurring(bump, cycle)[0] > least
        top, bottom = _recurring(highs, cycle)[1], _recurring(-lows, cycle)[1]
        is_near, repeats = _nearby(np.logical_or, is_habit, -1, 1), (_WEEK // cycle, 1)
        top = np.where(is_near, _nearby(np.fmax, top, -1, 1) + margin, np.nan)
        bottom = np.where(is_near, _nearby(np.fmax, bottom, -1, 1) + margin, np.nan)
        low, high = np.fmin(low, -np.tile(bottom, repeats)), np.fmax(high, np.tile(top, repeats))
    return low, high


def _lasting(table: Floats, parameters: DetectorParameters) -> Floats:
    """The table without its brief peaks: a morphological opening. Slopes and plateaus stay."""
    reach = parameters.brief_hours - 1
    opened: Floats = _nearby(np.fmax, _nearby(np.minimum, table, 0, reach), -reach, 0)
    return opened


def _nearby(extreme: np.ufunc, table: np.ndarray, first: int, last: int) -> np.ndarray:
    """The extreme of the hours from `first` to `last` about each, round the cycle."""
    wrapped = table[np.arange(first, len(table) + last) % len(table)]
    shifted = (wrapped[shift : shift + len(table)] for shift in range(last - first + 1))
    found: np.ndarray = reduce(extreme, shifted)
    return found
