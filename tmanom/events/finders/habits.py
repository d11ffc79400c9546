"""The bounds that a day's traffic should keep to, whatever the detector says of it.

Every node and link has a lower one, so an outage never depends on a score. Watched keys have
both, on their own scale, and a rule may set fixed ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import compress

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events.finders.keys import Keys
from tmanom.events.history import History, Stretch
from tmanom.events.parameters import EventParameters
from tmanom.events.rules.rule import Rule, Rules
from tmanom.events.usual import (
    BUSY_RANK,
    QUIET_RANK,
    WEEK_DAYS,
    Days,
    around,
    by_day,
    daily_lows,
    held,
    least_busy,
    median,
    quantile,
    since_birth,
    slots_a_day,
    usual_low,
    week_slot,
)
from tmanom.traffic.measures import Measure

_SAMPLE_BINS = 200  # enough to tell which nodes are too small to matter
_FIRST_HOURS = timedelta(hours=6)  # a node that is idle for these, in a review, is not there yet
_MOST_FACTOR = 10  # by which an aim may move a bound, so that it hides no outage or flood
_CHANCE_ALARMS = 3  # in a history, beyond the aim: a few real incidents must not blunt few keys
_HINDSIGHT = 2  # a new day passes a bound this much more often than those that have shaped it
_MONTH_DAYS = 30


@dataclass(frozen=True, eq=False, kw_only=True)
class Bounds:
    measure: Measure
    sign: int  # 1 for upper bounds
    keys: Ints
    rates: Floats  # slots of the day by keys; NaN is no bound
    bins: int  # for which a key must be beyond it
    rule: int | None = None  # the position of the rule that asks for them
    is_fixed: bool = False
    pause: int = 1  # bins for which the history's keys stayed over the lows that set it

    @property
    def threshold(self) -> float | None:
        return float(self.rates[0, 0]) if self.is_fixed else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Habits:
    """Of one local day, from the history before it."""

    shape: Floats  # the network's usual traffic in each slot
    nodes: tuple[str, ...]  # those that have carried traffic
    bounds: tuple[Bounds, ...]


class WeeklyHabits:
    """What one span of history says of each day of the week. A review's first days share one."""

    def __init__(
        self, history: History, time: datetime, keys: Keys, rules: Rules, limits: EventParameters
    ) -> None:
        self.history, self.past = history, history.learned_by(time)
        self.fixed = tuple(_fixed_bounds(history, keys, rules))
        self.shape: Floats = np.ones(WEEK_DAYS)
        self.learned: tuple[Bounds, ...] = ()
        if self.past.traffic.present.any():  # a gap may outlast the history
            learner = _Learner(self.past, history, keys, limits)
            self.shape, self.learned = learner.shape(), (learner.outages(), *learner.watched(rules))

    def holds_at(self, time: datetime) -> bool:
        past = self.history.learned_by(time).traffic
        return (past.start, past.end) == (self.past.traffic.start, self.past.traffic.end)

    def on(self, day: int, time: datetime) -> Habits:
        slots = len(self.shape) // WEEK_DAYS
        today = slice(day % WEEK_DAYS * slots, (day % WEEK_DAYS + 1) * slots)
        learned = (replace(bounds, rates=bounds.rates[today].copy()) for bounds in self.learned)
        return Habits(
            shape=self.shape[today],
            nodes=_nodes_by(time, self.past, self.history),
            bounds=(*learned, *self.fixed),
        )


def _nodes_by(time: datetime, past: Stretch, history: History) -> tuple[str, ...]:
    if not past.traffic.present.any():
        return history.columns.nodes
    start = past.traffic.time_of(int(past.traffic.present.argmax()))
    cells = past.between(start, max(time, start + _FIRST_HOURS)).cells("bits")
    has_carried = np.fmax.reduce(cells, axis=0, initial=0) > 0
    at_nodes = history.columns.groups.sum(has_carried.astype(np.float32)).reshape(2, -1)
    return tuple(compress(history.columns.nodes, at_nodes.sum(axis=0)))


def _fixed_bounds(history: History, keys: Keys, rules: Rules) -> Iterator[Bounds]:
    for position, rule in enumerate(rules.rules):
        for sign, rates in ((1, rule.above), (-1, rule.below)):
            for measure, rate in rates.rates.items() if rates else ():
                own = keys.of_places(rule.places)
                yield Bounds(
                    measure=measure,
                    sign=sign,
                    keys=own,
                    rates=np.full((1, len(own)), rate),
                    bins=max(1, -(-(rule.min_duration or history.step) // history.step)),
                    rule=position,
                    is_fixed=True,
                )


class _Learner:
    """Its bounds have a rate for each slot of the week."""

    def __init__(
        self, past: Stretch, history: History, keys: Keys, limits: EventParameters
    ) -> None:
        self.past, self.history, self.keys, self.limits = past, history, keys, limits
        self.slots = slots_a_day(history.step)

    def _weeks(self, keys: Ints, measure: Measure) -> Iterator[tuple[Floats, Floats]]:
        """The rates of a few keys at a time, and their usual week."""
        for block in self.keys.in_blocks(self.past.cells(measure), keys):
            rates = since_birth(block, self.past.clock)
            yield rates, Days.of(rates, self.past.clock, self.slots).usual_week()

    def shape(self) -> Floats:
        ((_, week),) = self._weeks(np.zeros(1, np.intp), "bits")
        usual = np.mean(around(week), axis=0)[:, 0]
        return np.asarray(usual.clip(self.limits.idle_share * usual.max() or 1), float)

    def outages(self) -> Bounds:
        """For the network, and for each node or link that is not negligible."""
        columns, limits, cells = self.history.columns, self.limits, self.past.cells("bits")
        sample = np.nan_to_num(cells[:: max(1, len(cells) // _SAMPLE_BINS)])
        least = limits.negligible * float(
            np.median(sample[sample.any(axis=1)].sum(axis=1)) if sample.any() else 0
        )
        if columns.network == "links":
            keys, least = self.keys.of_columns(np.arange(len(columns))), least / len(columns)
            left = 1 - limits.dark_loss
        else:
            keys, left = (
                self.keys.of_nodes(np.arange(2 * len(columns.nodes))),
                1 - limits.outage_loss,
            )
        keys = np.union1d(keys[self.keys.rates(sample.mean(axis=0)[None], keys)[0] > least / 2], 0)
        bins = self.history.bins_in(limits.missed_poll, least=2)
        usual, lows = self._lows(keys, bins)
        share = np.minimum(left, limits.under_lows * usual_low(lows, limits.odd_days, limits))
        rates = np.where(usual > least, usual * share, np.nan)
        return Bounds(measure="bits", sign=-1, keys=keys, rates=rates, bins=bins)

    def _lows(self, keys: Ints, bins: int, rank: float = BUSY_RANK) -> tuple[Floats, Floats]:
        """The least usual rates, and each past day's lowest share of such."""
        usual, lows = [], []
        for rates, week in self._weeks(keys, "bits"):
            least = least_busy(week, self.limits.idle_share, rank)
            usual.append(least)
            lows.append(daily_lows(rates, self.past.clock, least, bins))
        return np.hstack(usual), np.hstack(lows)

    def watched(self, rules: Rules) -> Iterator[Bounds]:
        bins = self.history.bins_in(self.limits.watched_for, least=2)
        aim = rules.alarms_per_key / _MONTH_DAYS / (1 + len(self.history.measures))
        for position, rule in enumerate(rules.rules):
            if not rule.watch or not len(keys := self.keys.of_places(rule.places)):
                continue
            if _is_for(rule, "down"):
                yield from self._floors(keys, bins, aim, position)
            for measure in self.history.measures if _is_for(rule, "up") else ():
                rates = self._ceilings(keys, measure, bins, aim)
                yield Bounds(
                    measure=measure, sign=1, keys=keys, rates=rates, bins=bins, rule=position
                )

    def _floors(self, keys: Ints, bins: int, aim: float, rule: int) -> Iterator[Bounds]:
        """Each is a share of what a key stays over for half its time. Longer ones are higher.

        The first is for its busy hours. The others also see a loss in its quiet ones.
        """
        limits, highest, rank = self.limits, 1 - self.limits.outage_loss, BUSY_RANK
        longest = self.history.bins_in(limits.watched_longest, least=2 * bins)
        while len(keys) and bins <= longest:
            pause = -(-bins // 2)
            usual, lows = self._lows(keys, pause, rank)
            low = usual_low(lows, limits.watched_odd_days, limits)
            with np.errstate(divide="ignore", invalid="ignore"):
                share = low / _factor(low / lows, 1 / limits.under_lows, aim)
            rates = usual * np.minimum(share, highest)
            yield Bounds(
                measure="bits", sign=-1, keys=keys, rates=rates, bins=bins, rule=rule, pause=pause
            )
            keys = keys[(share < highest) | np.isnan(usual).any(axis=0)]
            bins, rank = 2 * bins, QUIET_RANK

    def _ceilings(self, keys: Ints, measure: Measure, bins: int, aim: float) -> Floats:
        """A multiple of the usual rate at that time, plus the most that a day brings on top."""
        limits, clock, highs, ratios = self.limits, self.past.clock, [], []
        for rates, week in self._weeks(keys, measure):
            nearby = around(week)
            usual = np.maximum(nearby.max(axis=0), median(nearby[1]))
            lasting, by_bin = held(rates, bins, 1), usual[week_slot(clock, self.slots)]
            bursts = by_day(np.fmax, lasting - by_bin, clock)
            burst = quantile(bursts, 1 - limits.watched_odd_days).clip(0)
            # A key that has never carried anything has no scale of its own.
            high = np.where(usual + burst > 0, usual + burst, np.nan)
            highs.append(high)
            ratios.append(by_day(np.fmax, lasting / high[week_slot(clock, self.slots)], clock))
        return np.asarray(np.hstack(highs) * _factor(np.hstack(ratios), limits.watched_rise, aim))


def _is_for(rule: Rule, direction: str) -> bool:
    return not rule.directions or direction in rule.directions


def _factor(ratios: Floats, least: float, aim: float) -> float:
    """The least factor that the history's days by keys pass at most `aim` times a key and day.

    Those that pass any factor were incidents, and do not count.
    """
    passed = np.sort(ratios[(ratios > least) & (ratios < _MOST_FACTOR * least)])[::-1]
    allowed = int(aim * ratios.size / _HINDSIGHT) + _CHANCE_ALARMS
    return float(passed[allowed]) if len(passed) > allowed else least
