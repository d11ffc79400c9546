"""What to ask the records about an event: which place, and which bins against which."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints
from tmanom.events.event import Event, Side
from tmanom.events.history import Stretch
from tmanom.ingest.context import Span
from tmanom.traffic.matrix import TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure

Ends = tuple[str | None, str | None]  # an origin and a destination, where None is any node
Bins = Callable[[pd.Timestamp, pd.Timestamp], TrafficMatrix | None]  # the traffic of a span

# Each bin compared is read again and held in memory, so they are few.
_BEFORE = pd.Timedelta(minutes=20)  # long enough to even out single transfers
_LOOK_BACK = pd.Timedelta(hours=6)  # for a calm time, past a slow onset or an earlier wave
_DURING_BINS = 3  # that stand for a whole event, or for its present
_CALM_SHARE = 0.2  # of the change; a bin that departs less from the baseline is usual
_PRESENT_SHARE = 1 / 3  # of the change; a bin that departs more shows the event


class Rates(NamedTuple):
    before: float
    during: float


@dataclass(frozen=True, kw_only=True)
class Question:
    place: tuple[Ends, ...]  # any of these
    measure: Measure
    sign: int  # 1 for a rise, -1 for a fall
    step_seconds: int
    before: tuple[Span, ...]
    during: tuple[Span, ...]
    rates: Rates  # of the place in those bins, as the traffic matrix has them
    growth: float = 1.0  # the factor from the one time to the other that the daily cycle explains
    is_move: bool = False  # the place is where traffic went

    @property
    def spans(self) -> tuple[Span, ...]:
        return (*self.before, *self.during)


def question_of(
    event: Event, bins: Bins, zone: ZoneInfo, *, latest: bool = False
) -> Question | None:
    """About the whole event, or its `latest` bins. None if it is no change of measured flows."""
    sign = -1 if event.direction == "down" else 1
    sides = [side for side in event.sides if side.sign == sign]
    if event.is_fault or event.basis != "flows" or not sides:
        return None
    # An event has a side for each measure that shows it. Those of one measure pick the bins.
    lead = max(sides, key=lambda side: (len(side.flows), side.measure == event.measure))
    followed = [side for side in sides if side.measure == lead.measure]
    since = max(event.start, event.end - _LOOK_BACK) if latest else event.start
    earlier, later = bins(event.start - _LOOK_BACK, event.start), bins(since, event.end)
    if not (earlier and later):
        return None
    past, own = (_Place(traffic, followed, event.measure, zone) for traffic in (earlier, later))
    departures = sign * (own.observed - own.expected)
    during = np.flatnonzero(departures > 0)[-_DURING_BINS if latest else 0 :]
    if not len(during) or np.isnan(past.observed).all():
        return None

    changes = departures[during]
    size = float(np.quantile(changes, 0.5, weights=changes, method="inverted_cdf"))
    during = during[changes >= _PRESENT_SHARE * size]
    parts = np.array_split(during, min(len(during), _DURING_BINS))
    during = np.array([part[len(part) // 2] for part in parts])
    # The nearest bins that are calm, or else the calmest. The last may hold the onset.
    unrest = np.maximum(np.abs(past.observed - past.expected), _CALM_SHARE * size)
    order = np.lexsort((-np.roll(np.arange(len(unrest)), -1), unrest))
    before = np.sort(order[~np.isnan(unrest[order])][: earlier.bins_in(_BEFORE)])
    usual = float(past.expected[before].mean())
    return Question(
        place=tuple(dict.fromkeys(ends for side in sides for ends in _ends(side))),
        measure=event.measure,
        sign=sign,
        step_seconds=int(later.step.total_seconds()),
        before=_spans(earlier, before),
        during=_spans(later, during),
        rates=Rates(past.mean(before), own.mean(during)),
        growth=float(own.expected[during].mean()) / usual if usual > 0 else 1.0,
        is_move=event.direction == "moved",
    )


class _Place:
    """The sum of the sides, and its baseline, in the measure by which they are followed."""

    def __init__(
        self, traffic: TrafficMatrix, sides: list[Side], measure: Measure, zone: ZoneInfo
    ) -> None:
        stretch = Stretch.of(traffic, zone)
        columns = np.unique(columns_of([f for side in sides for f in side.flows], traffic.flows))
        self.observed = stretch.sum(columns[columns >= 0], sides[0].measure)
        self.expected: Floats = np.sum([side.baseline.at(stretch.clock) for side in sides], axis=0)
        self._rates = np.nan_to_num(stretch.sum(columns[columns >= 0], measure))

    def mean(self, rows: Ints) -> float:
        """In the event's own measure."""
        return float(self._rates[rows].mean())


def _ends(side: Side) -> list[Ends]:
    if side.is_whole:
        return [(side.place.origin, side.place.destination)]
    return [(flow.origin, flow.destination or None) for flow in side.flows]


def _spans(traffic: TrafficMatrix, rows: Ints) -> tuple[Span, ...]:
    runs = np.split(rows, 1 + np.flatnonzero(np.diff(rows) > 1))
    start, step = int(traffic.start.timestamp()), int(traffic.step.total_seconds())
    return tuple((start + int(run[0]) * step, start + int(run[-1] + 1) * step) for run in runs)
