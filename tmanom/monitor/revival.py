"""A track for an event of which only the record is left, as after an upgrade."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, known_mean, pick
from tmanom.events.baseline import Baseline, Past
from tmanom.events.event import LINK_KINDS, SILENT_KINDS, Event, Side
from tmanom.events.history import History, local_days
from tmanom.events.location import Location
from tmanom.events.opening import shares_of
from tmanom.events.parameters import DAY, EventParameters
from tmanom.events.track import Extent, LinkVerdict, Peak, Track
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

_WHOLE_SCOPES = ("network", "origin", "destination", "router")


def revived(
    event: Event, history: History, position: datetime, limits: EventParameters
) -> Track | None:
    """None if the traffic no longer has its place. A loss is followed even then."""
    is_of_loads = event.basis != "flows" and history.columns.network != "links"
    track = _track(event, max(min(event.end, position), event.start + history.step))
    if is_of_loads:
        track.kind = event.kind
        return track
    if event.measure not in history.measures:
        return None
    past = _Surroundings(event, history, position, limits)
    track.total = past.usual_total()
    for place, sign, flows in _parts(event, history):
        side, size = past.side(place, sign, flows)
        track.sides += (side,)
        track.extents.append(Extent(size, side.baseline.level + sign * size))
    return track if track.sides else None


def _track(event: Event, end: datetime) -> Track:
    """All that the record itself says."""
    track = Track(
        id=event.id,
        start=event.start,
        end=end,
        location=event.location,
        direction=event.direction,
        kind=event.kind if event.kind in LINK_KINDS else None,
        basis=event.basis,
        peak=Peak(
            time=event.peak_time,
            size_bps=event.size_bps,
            observed_bps=event.observed_bps,
            expected_bps=event.expected_bps,
            measure=event.measure,
            rates=event.rates,
            flows=event.flows,
            links=event.links,
            change=np.inf if event.basis == "routes" else event.size,
        ),
        touched=event.links,
        alternatives=event.alternatives,
        carried=event.flows,
        repeats=event.repeats,
        flaps=event.flaps,
        trigger=event.trigger,
        peak_score=event.peak_score,
        critical_start=event.critical_start,
        critical_end=event.critical_end,
    )
    if _is_silence(event):
        track.direction = None
        track.kind = event.kind if event.kind in SILENT_KINDS else "missing-values"
    if event.confirmed is not None:
        track.verdict = LinkVerdict(event.confirmed, event.links, event.size_bps)
    if event.critical_start is not None and event.critical_end is None:
        track.paged_at, track.severe_until = event.critical_start, end
    return track


def _is_silence(event: Event) -> bool:
    return event.observed_bps is None


def _parts(event: Event, history: History) -> Iterator[tuple[Location, int, tuple[Flow, ...]]]:
    """The place, the direction and the flows of each side that can be followed."""
    columns, place = history.columns, event.location
    sign = 1 if event.direction == "up" else -1
    if columns.network == "links":
        if event.kind in (*LINK_KINDS, *SILENT_KINDS):
            yield place, -1, place.links or columns.flows
            return
        sign = -1 if event.links and event.links[0].change < 0 else 1 if event.links else sign
        changed = [load.link for load in event.links if sign * load.change > 0]
        parts = [(place, sign, changed or list(columns.flows))]
    elif place.scope == "move":
        went, left = Location.of_all(place.went), Location.of_all(place.left)
        parts = [
            (side, way, [*filter(side.holds, columns.flows)])
            for side, way in ((went, 1), (left, -1))
        ]
    else:
        named = [culprit.flow for culprit in event.flows]
        parts = [(place, sign, [*filter(place.holds, columns.flows), *named])]
    for side, way, flows in parts:
        if (columns.of(flows) >= 0).any() or (flows and way < 0):
            yield side, way, tuple(dict.fromkeys(flows))


class _Surroundings:
    """The stored traffic around an event, from which its baselines are made again."""

    def __init__(
        self, event: Event, history: History, position: datetime, limits: EventParameters
    ) -> None:
        self._event, self._history, self._limits = event, history, limits
        self._stretch = history.between(event.start - history.span, position)
        totals = self._stretch.sum(np.arange(len(history.columns)), event.measure)
        self._totals = np.where(totals > 0, totals, np.nan)

    def usual_total(self) -> float:
        return 0.0 if np.isnan(self._totals).all() else float(np.nanmedian(self._totals))

    def side(self, place: Location, sign: int, flows: tuple[Flow, ...]) -> tuple[Side, float]:
        """With the size of its change."""
        event, columns = self._event, self._history.columns.of(flows)
        is_links = self._history.columns.network == "links"
        listed = {row[:2]: row[2:4] for row in (event.links if is_links else event.flows)}
        figures = np.array([listed.get(flow, (0, 0)) for flow in flows], float)
        observed, expected = np.nan_to_num(figures).T

        size, told = event.size, event.rates.expected if event.rates else event.expected_bps
        if is_links and expected.any():
            size, told = abs(observed.sum() - expected.sum()), expected.sum()
        elif event.direction == "moved":
            told = expected.sum()
        told = told or (size if sign < 0 else 0)
        baseline = self._baseline(columns[columns >= 0], sign, told)
        if sign < 0 and told:  # a loss is a share of the traffic
            size = min(size / told, 1) * baseline.level

        day = self._stretch.between(event.start - DAY, event.start).cells("bits")
        usual = np.nan_to_num(known_mean(pick(day, columns, np.nan)))
        shares = shares_of(usual if usual.any() else expected)
        levels: dict[Measure, float] = {"bits": event.expected_bps or 0}
        levels[event.measure] = baseline.level
        side = Side(
            place=place,
            measure=event.measure,
            sign=sign,
            flows=flows,
            before={measure: rate * shares for measure, rate in levels.items()},
            parts=shares if sign < 0 else shares_of((observed - expected).clip(0)),
            baseline=baseline,
            is_pooled=event.kind in LINK_KINDS,
            critical_size=self._critical_size(place, sign, size, baseline.level),
        )
        return side, size or 1.0

    def _baseline(self, columns: Ints, sign: int, told: float) -> Baseline:
        """The place's own week before the event; if that has gone, the network's.

        `told` is what the record expects at the peak, to which the network's week is scaled.
        """
        event, history, clock = self._event, self._history, self._stretch.clock
        start, peak = local_days(pd.DatetimeIndex([event.start, event.peak_time]), history.zone)
        rates: Floats = np.where(clock < start, self._stretch.sum(columns, event.measure), np.nan)
        has_a_day = np.count_nonzero(~np.isnan(rates)) >= history.bins_in(DAY)
        if not has_a_day or (sign < 0 and not (rates > 0).any()):
            rates = self._totals if self.usual_total() else np.ones(len(clock))
            rates = rates * told / Past(rates, clock, peak, history.step, self._limits).usual
        past = Past(rates, clock, start, history.step, self._limits)
        return past.baseline(past.level(sign, None), sign)

    def _critical_size(self, place: Location, sign: int, size: float, level: float) -> float | None:
        """What was critical stays so while most of it lasts. A node may yet go dark."""
        if _is_silence(self._event):
            return None
        if self._event.critical_start is not None:
            return self._limits.outage_loss * size
        is_whole_loss = sign < 0 and place.scope in _WHOLE_SCOPES
        return self._limits.outage_loss * level if is_whole_loss else None
