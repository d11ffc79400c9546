"""A track as the event that people and programs see."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from tmanom.events.event import FAULT_KINDS, SILENT_KINDS, Event, Trace
from tmanom.events.parameters import DAY, EventParameters
from tmanom.events.track import Track
from tmanom.events.wording import summary

_RISES = {"origin": "one-to-many", "destination": "many-to-one"}


def describe(track: Track, limits: EventParameters) -> Event:
    peak, kind = track.peak, kind_of(track, limits)
    was_critical = track.is_critical if track.is_open else track.critical_start is not None
    has_resumed = kind == "silent-exporter" and track.kind is None and track.state != "recovered"
    event = Event(
        id=track.id,
        start=pd.Timestamp(track.start),
        end=pd.Timestamp(track.end),
        kind=kind,
        location=track.location,
        where=str(track.location),
        direction=track.direction,
        basis=track.basis,
        trigger=track.trigger,
        peak_score=track.peak_score,
        peak_time=pd.Timestamp(peak.time),
        size_bps=peak.size_bps,
        observed_bps=peak.observed_bps,
        expected_bps=peak.expected_bps,
        measure=peak.measure,
        rates=peak.rates,
        flows=peak.flows,
        links=peak.links,
        alternatives=track.alternatives,
        outcome=track.outcome,
        ongoing=track.is_open,
        lasting=track.state == "accepted" and kind != "new-router",
        severity="critical" if was_critical else "warning",
        critical_start=_timestamp(track.critical_start),
        critical_end=_timestamp(track.critical_end),
        repeats=track.repeats,
        flaps=track.flaps,
        resumed=(track.share_left or None) if has_resumed else None,
        total=track.total,
        is_outage=track.is_outage,
        sides=track.sides,
        trace=_trace(track),
    )
    if track.verdict is not None:
        event = _with_verdict(event, track, limits)
    return replace(event, summary=summary(event, track))


def kind_of(track: Track, limits: EventParameters) -> str:
    place, peak = track.location, track.peak
    if track.kind is not None:
        return track.kind
    if track.direction == "moved":
        return "shift"
    if place.scope == "network":
        return "network-wide"
    if place.scope == "origin" and track.basis == "flows" and not place.also:
        if track.direction == "down" and peak.observed_bps == 0:
            return "silent-exporter"  # an origin that reports only zeros is more likely a fault
        held_for = limits.sampling_after if track.direction == "up" else DAY
        if peak.factor and track.is_sudden and track.end - track.start >= held_for:
            return "sampling-change"
    if track.direction == "down":
        return "drop"
    return "spike" if _has_one_flow(track, limits) else _RISES.get(place.scope, "spike")


def _has_one_flow(track: Track, limits: EventParameters) -> bool:
    """A slow rise is placed while it is small, when other flows may seem to have joined it."""
    peak = track.peak
    if track.is_sudden or track.basis != "flows" or peak.measure != "bits" or not peak.flows:
        return False
    gain = (peak.flows[0].observed_bps or 0) - (peak.flows[0].expected_bps or 0)
    return gain > limits.explained_share * peak.size_bps


def _with_verdict(event: Event, track: Track, limits: EventParameters) -> Event:
    """What the links deny is a data fault and no page. What they confirm is traffic."""
    assert track.verdict is not None
    event = replace(event, confirmed=track.verdict.confirmed, links=track.verdict.links)
    if not event.confirmed:
        kind = event.kind if event.kind in FAULT_KINDS else "collector-fault"
        return replace(event, kind=kind, severity="warning", critical_start=None, critical_end=None)
    if event.kind not in FAULT_KINDS:
        return event
    if event.direction == "up":
        return replace(event, kind="one-to-many")
    if track.kind in SILENT_KINDS:
        event = replace(
            event,
            severity="critical",
            critical_start=event.start + limits.page_after,
            critical_end=None if event.ongoing else event.end,
        )
    return replace(event, kind="drop", direction="down")


def _timestamp(time: datetime | None) -> pd.Timestamp | None:
    return None if time is None else pd.Timestamp(time)


def _trace(track: Track) -> Trace | None:
    if (residuals := track.residuals) is None:
        return None
    residual, expected, spread = (residuals.sums / residuals.bins).astype(np.float32)
    return Trace(
        residuals.flows, residual, expected, spread, np.array(residuals.sizes), track.total
    )
