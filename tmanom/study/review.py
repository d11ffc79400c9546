"""A span of time as someone on call reviews it: what needs action, and what mattered most."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import by_rows, known_mean
from tmanom.detector.settings import Settings
from tmanom.events.columns import Columns
from tmanom.events.detection import Detection
from tmanom.events.event import Event
from tmanom.events.history import known_sum
from tmanom.events.location import Location
from tmanom.study.outlook import calm, daily_outlooks
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY

WEEK = 7 * DAY
_MOVERS = 5  # each way
_LEAST_MOVE = 0.01  # share of the earlier rate
_HEADROOM = 2.5  # times the highest expected rate: one corrupt bin must not flatten the curves


class Mover(NamedTuple):
    where: str
    before: float  # mean bit/s
    after: float


class Growth(NamedTuple):
    """The last `length` of a span, against the same hours `shift` earlier."""

    length: pd.Timedelta
    shift: pd.Timedelta
    grew: list[Mover]
    shrank: list[Mover]


@dataclass(frozen=True, eq=False, kw_only=True)
class Review:
    events: Sequence[Event]
    bins: pd.DataFrame  # the network's observed, expected, lower, upper and score, with no gaps
    step: pd.Timedelta
    growth: Growth | None = None

    @classmethod
    def of(cls, found: Detection, traffic: TrafficMatrix, settings: Settings) -> Review:
        first = traffic.row_at(found.scores.index[0])
        observed = by_rows(known_sum, traffic.values)
        usual = calm(observed, traffic, found.events)
        expected, lower, upper = daily_outlooks(
            usual, traffic, first, settings.history, settings.zone
        )
        rates = {"observed": observed[first:], "expected": expected, "lower": lower, "upper": upper}
        bins = pd.DataFrame(rates, traffic.times[first:]).assign(score=found.scores["score"])
        moved = growth(traffic, traffic.time_of(first))
        return cls(events=found.events, bins=bins, step=traffic.step, growth=moved)

    @cached_property
    def ranked(self) -> list[Event]:
        return sorted(self.events, key=_gravity, reverse=True)

    @property
    def to_act_on(self) -> list[Event]:
        return [event for event in self.ranked if _needs_action(event)]

    @cached_property
    def folded(self) -> list[list[Event]]:
        """The ranked events, each with its repeats behind it. An open event stands alone."""
        folds: dict[object, list[Event]] = {}
        for event in self.ranked:
            change = event.kind, event.location, event.direction, event.measure
            answer = event.severity, event.muted, event.mark
            folds.setdefault(event.id if event.ongoing else (change, answer), []).append(event)
        return list(folds.values())

    @property
    def drawn(self) -> pd.DataFrame:
        """The bins, with the observed rate cut where it leaves the chart."""
        highest = _HEADROOM * self.bins["expected"].max()
        return self.bins.assign(observed=self.bins["observed"].clip(upper=highest or None))


def impact(event: Event) -> float:
    """Its size as a share of the network's usual traffic, times its hours."""
    share = event.size / event.total if event.total else 0
    return share * (event.end - event.start).total_seconds() / 3600


def _needs_action(event: Event) -> bool:
    return event.ongoing and not (event.muted or event.is_silenced or event.acknowledged)


def _gravity(event: Event) -> tuple[float, ...]:
    """Events that an older release stored have no total, and so rank by their size alone."""
    is_critical = event.severity == "critical"
    return _needs_action(event), not event.muted, is_critical, impact(event), event.size_bps


def growth(traffic: TrafficMatrix, since: pd.Timestamp) -> Growth | None:
    """Of nodes, or else of the columns. Like hours are compared, and like weekdays if possible."""
    held, span = traffic.end - traffic.start, traffic.end - max(since, traffic.start)
    period = WEEK if held >= min(span, DAY) + WEEK else DAY
    length = min(span, WEEK, held - WEEK if period == WEEK else (held / 2).floor("D"))
    shift = max((span - length) // period, -(-length // period)) * period
    if length < traffic.step or length + shift > held:
        return None
    bins = traffic.bins_in(length)
    late, early = traffic.values[-bins:], traffic.values[: -traffic.bins_in(shift)][-bins:]
    # A flow that is missing at either time says nothing of that hour.
    changes, before = known_mean(late[-len(early) :] - early), known_mean(early)
    rates, columns = np.nan_to_num([before, before + changes]), Columns(traffic)
    rates[:, np.isnan(changes)] = 0
    place: Callable[[int], Location] = columns.place
    if traffic.network == "flows":
        rates, place = columns.groups.sum(rates), columns.node_place
    order = np.argsort(rates[0] - rates[1], kind="stable").tolist()

    def movers(indexes: Sequence[int], sign: int) -> list[Mover]:
        found = (
            Mover(str(place(index)), *rates[:, index].clip(0).tolist())
            for index in indexes[:_MOVERS]
        )
        return [
            mover
            for mover in dict.fromkeys(found)
            if sign * (mover.after - mover.before) > _LEAST_MOVE * mover.before
        ]

    return Growth(length, shift, movers(order, 1), movers(order[::-1], -1))
