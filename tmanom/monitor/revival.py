"""A track for an event of which only the record is left, as after an upgrade."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, known_mean
from tmanom.events.baseline import Baseline, Past
from tmanom.events.event import LINK_KINDS, SILENT_KINDS, Event, Side
from tmanom.events.history import History, Stretch, local_days
from tmanom.events.location import Location
from tmanom.events.opening import shares_of
from tmanom.events.parameters import DAY, EventParameters
from tmanom.events.track import Extent, Peak, Track, Verdict


def revived(
    event: Event, history: History, position: datetime, limits: EventParameters
) -> Track | None:
    """None if the traffic no longer has its place."""
    end = max(min(event.end, position), event.start + history.step)
    is_silent = event.observed_bps is None
    is_of_loads = event.basis != "flows" and history.columns.network != "links"
    track = Track(
        id=event.id,
        start=event.start,
        end=end,
        location=event.location,
        direction=None if is_silent else event.direction,
        kind=event.kind if is_of_loads or event.kind in LINK_KINDS else None,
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
    if is_silent:
        track.kind = event.kind if event.kind in SILENT_KINDS else "missing-values"
    if event.confirmed is not None:
        track.verdict = Verdict(event.confirmed, event.links, event.size_bps)
    if event.critical_start is not None and event.critical_end is None:
        track.paged_at, track.severe_until = event.critical_start, end
    if is_of_loads:
        return track

    stretch = history.between(event.start - history.span, position)
    totals = stretch.sum(np.arange(len(history.columns)), "bits")
    track.total = float(np.median(totals[totals > 0])) if (totals > 0).any() else 0.0
    for place, sign, columns in _parts(event, history):
        if len(columns) and event.measure in history.measures:
            side, size = _side(event, place, sign, columns, stretch, history, limits)
            track.sides += (side,)
            track.extents.append(Extent(size, side.baseline.level + sign * size))
    return track if track.sides else None


def _parts(event: Event, history: History) -> Iterator[tuple[Location, int, Ints]]:
    """The place, the direction and the columns of each side."""
    columns, place = history.columns, event.location
    sign = 1 if event.direction == "up" else -1
    if columns.network == "links":
        is_out = event.kind in (*LINK_KINDS, *SILENT_KINDS)
        sign = -1 if is_out or not event.links or event.links[0].change < 0 else 1
        changed = [load.link for load in event.links if sign * load.change > 0]
        found = columns.of(place.links if is_out else changed)
        yield place, sign, found[found >= 0] if len(found) else np.arange(len(columns))
    elif place.scope == "move":
        for way, (lead, *others) in ((1, place.went), (-1, place.left)):
            side = Location(lead.scope, lead.origin, lead.destination, also=tuple(others))
            yield side, way, np.flatnonzero(columns.at(side))
    else:
        named = columns.mask(columns.of(culprit.flow for culprit in event.flows))
        yield place, sign, np.flatnonzero(columns.at(place) | named)


def _side(
    event: Event,
    place: Location,
    sign: int,
    columns: Ints,
    stretch: Stretch,
    history: History,
    limits: EventParameters,
) -> tuple[Side, float]:
    """With the size of its change."""
    flows = history.columns.named(columns)
    listed = event.links if history.columns.network == "links" else event.flows
    figures = {row[:2]: (row.observed_bps or 0, row.expected_bps or 0) for row in listed}
    observed, expected = np.array([figures.get(flow, (0, 0)) for flow in flows], float).T
    size, at_peak = event.size, event.rates.expected if event.rates else event.expected_bps or 0
    if history.columns.network == "links" and expected.any():
        size, at_peak = abs(observed.sum() - expected.sum()), expected.sum()
    elif event.direction == "moved":
        at_peak = expected.sum()

    baseline = _baseline(event, sign, columns, at_peak, stretch, history, limits)
    if sign < 0:
        size = min(size / (at_peak or size or 1), 1) * baseline.level
    critical = None
    if event.critical_start is not None and event.observed_bps is not None:
        critical = limits.outage_loss * size
    elif sign < 0 and place.scope in ("network", "origin", "destination", "router"):
        critical = limits.outage_loss * baseline.level if event.observed_bps is not None else None
    usual = known_mean(stretch.between(event.start - DAY, event.start).cells("bits")[:, columns])
    before = shares_of(np.nan_to_num(usual) if np.nansum(usual) > 0 else expected)
    side = Side(
        place=place,
        measure=event.measure,
        sign=sign,
        flows=flows,
        before={"bits": (event.expected_bps or 0) * before, event.measure: baseline.level * before},
        parts=before if sign < 0 else shares_of((observed - expected).clip(0)),
        baseline=baseline,
        is_pooled=event.kind in LINK_KINDS,
        critical_size=critical,
    )
    return side, size or 1.0


def _baseline(
    event: Event,
    sign: int,
    columns: Ints,
    at_peak: float,
    stretch: Stretch,
    history: History,
    limits: EventParameters,
) -> Baseline:
    """The place's own week before the event. If that has gone, the network's, at the told rate."""
    start, peak = local_days(pd.DatetimeIndex([event.start, event.peak_time]), history.zone)
    rates: Floats = np.where(stretch.clock < start, stretch.sum(columns, event.measure), np.nan)
    if np.count_nonzero(~np.isnan(rates)) < history.bins_in(DAY):
        totals = stretch.sum(np.arange(len(history.columns)), event.measure)
        rates = np.where(totals > 0, totals, np.nan) if (totals > 0).any() else np.ones(len(totals))
        rates = rates * at_peak / Past(rates, stretch.clock, peak, history.step, limits).usual
    past = Past(rates, stretch.clock, start, history.step, limits)
    return past.baseline(past.level(sign, None), sign)
