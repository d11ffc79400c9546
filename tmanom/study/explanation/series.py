"""The traffic around an event, against the baseline that the event was followed by."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, pick
from tmanom.events.baseline import Past
from tmanom.events.event import Event, Side, expected_by_flow
from tmanom.events.history import known_sum, local_days
from tmanom.events.location import Location, listed
from tmanom.events.parameters import EventParameters
from tmanom.study.outlook import band, band_edges
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure

PAST = pd.Timedelta(days=7)  # before what is shown: gives the band and the earlier days
_MARGIN, _SLOW_MARGIN = pd.Timedelta(hours=4), pd.Timedelta(hours=14)  # a slow change is found late
_MIN_MARGIN_BINS = 16


class Place(NamedTuple):
    """Flows or links that are drawn as one sum."""

    name: str
    flows: Sequence[Flow]
    sides: Sequence[Side]  # that hold them; none if the event did not follow them
    change: float | None  # observed less expected at the peak, in bit/s, if the event states it


def span_around(event: Event, step: pd.Timedelta) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The time that is shown: before, during and after."""
    is_slow = event.trigger is not None and event.trigger.span == "long"
    least = max(_SLOW_MARGIN if is_slow else _MARGIN, (event.end - event.start) / 3)
    margin = max(least // step, _MIN_MARGIN_BINS) * step
    return event.start - margin, event.end + margin


def places_of(event: Event, flows: Sequence[Flow]) -> Iterator[Place]:
    """The event's place, and any that changed with it; or each side of a move."""
    location, change = event.location, None
    sides = [side for side in event.sides if side.measure == event.measure]
    if event.observed_bps is not None and event.expected_bps is not None:
        change = event.observed_bps - event.expected_bps

    def place(parts: Sequence[Location], own: Sequence[Side], change: float | None) -> Place:
        followed = {flow for side in own for flow in side.flows}
        whole = [side.place for side in own if side.is_whole] if own else parts
        held = [
            flow for flow in flows if flow in followed or any(part.holds(flow) for part in whole)
        ]
        return Place(describe_place(*parts), held, own, change)

    if location.scope == "move":
        yield place(location.left, [side for side in sides if side.sign < 0], -event.size_bps)
        yield place(location.went, [side for side in sides if side.sign > 0], change)
    elif location.also and sides[1:]:
        yield place([location.lead], sides[:1], change)
        yield place(location.also, sides[1:], None)
    else:
        yield place(location.parts, sides, change)


def describe_place(*parts: Location) -> str:
    """What follows the word `traffic`: `to B`, `A->B and A->C` or `of all nodes`."""
    leads = {"network": "of ", "router": "from and to ", "series": "of ", "group": "of "}
    return listed([leads.get(part.scope, "") + str(part) for part in parts])


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The bins that are shown of an event, and the week before them."""

    event: Event
    traffic: TrafficMatrix
    zone: ZoneInfo

    @classmethod
    def of(cls, event: Event, traffic: TrafficMatrix, zone: ZoneInfo) -> Surroundings:
        start, end = span_around(event, traffic.step)
        return cls(event, traffic.between(start - PAST, end), zone)

    @cached_property
    def _clock(self) -> Floats:
        return local_days(self.traffic.times + self.traffic.step / 2, self.zone)

    def _row(self, time: pd.Timestamp) -> int:
        return min(max(self.traffic.row_at(time), 0), len(self.traffic))

    @cached_property
    def shown(self) -> slice:
        start = span_around(self.event, self.traffic.step)[0]
        return slice(self._row(start), len(self.traffic))

    def rates(self, place: Place, measure: Measure) -> tuple[Floats, Floats] | None:
        """The observed and the expected rate of each bin; None if no shown bin was measured."""
        columns = columns_of(place.flows, self.traffic.flows)
        cells = pick(self.traffic.in_measure(measure).values, columns, np.nan)
        if np.isnan(cells[self.shown]).all():
            return None
        observed = known_sum(cells)
        if not place.sides:
            return observed, self._baseline(observed, place.change if measure == "bits" else None)
        expected = expected_by_flow(place.sides, place.flows, self._clock, measure)
        # A gap in one flow is no drop. Where all are silent, the curve shows what is missing.
        is_counted = ~np.isnan(cells) | np.isnan(observed)[:, None]
        return observed, np.nansum(expected, axis=1, where=is_counted)

    def table(self, place: Place, measure: Measure, others: Sequence[Event]) -> pd.DataFrame | None:
        """The shown bins. The band learns nothing from the times of the `others`."""
        if (rates := self.rates(place, measure)) is None:
            return None
        observed, expected = rates
        lower, upper = self._band(observed, expected, others)
        table = {
            "observed": observed,
            "expected": expected,
            "lower": lower,
            "upper": upper,
            "day_before": self._earlier(observed, days=1),
            "week_before": self._earlier(observed, days=7),
        }
        return pd.DataFrame(table, self.traffic.times).iloc[self.shown]

    def _baseline(self, observed: Floats, change: float | None) -> Floats:
        """For what the event did not follow: one made alike, through the rate that it states."""
        peak = min(self._row(self.event.peak_time), len(observed) - 1)
        before = np.where(np.arange(len(observed)) < self._row(self.event.start), observed, np.nan)
        step = self.traffic.step.to_pytimedelta()
        past = Past(before, self._clock, float(self._clock[peak]), step, EventParameters())
        is_stated = change is not None and not np.isnan(observed[peak])
        level = max(float(observed[peak]) - (change or 0), 0) if is_stated else past.today()
        return past.baseline(level, 1).at(self._clock)

    def _band(self, observed: Floats, expected: Floats, others: Sequence[Event]) -> Floats:
        calm = observed.copy()
        calm[self._row(self.event.start) :] = np.nan
        for other in others:
            calm[self._row(other.start) : self._row(other.end)] = np.nan
        return band(expected, band_edges(calm, expected))

    def _earlier(self, observed: Floats, days: int) -> Floats:
        """The same time on the local clock, that many days before."""
        clock = self.traffic.clock(self.zone)
        rates = pd.Series(observed, clock)[~clock.duplicated()]
        return rates.reindex(clock - pd.Timedelta(days=days)).to_numpy()
