"""Whether the links show an event's change, and what that makes of the event."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, known_median, pick
from tmanom.detector import tuning
from tmanom.detector.thresholds import QUIET_GAP
from tmanom.events.beside.comparison import Comparison
from tmanom.events.bins import RECENT
from tmanom.events.event import COLLECTOR_FAULT, FAULT_KINDS, Event, LinkLoad
from tmanom.traffic.matrix import columns_of

_LAST = 3  # bins, so that a median outvotes one


class Verdict(NamedTuple):
    confirmed: bool
    links: tuple[LinkLoad, ...]
    size_bps: float  # of the event, as it was judged

    def holds_for(self, event: Event) -> bool:
        """Without new loads. What has grown since may no longer be only a fault."""
        return self.confirmed or (1 - tuning.MINOR) * event.size_bps < self.size_bps

    def applied_to(self, event: Event) -> Event:
        event = replace(event, confirmed=self.confirmed, links=self.links)
        if not self.confirmed:
            kind = event.kind if event.kind in FAULT_KINDS else COLLECTOR_FAULT
            return replace(event, kind=kind, severity="warning")
        if event.kind not in FAULT_KINDS:
            return event
        if event.direction == "up":
            return replace(event, kind="one-to-many")
        is_long = not event.observed_bps and event.end - event.start > pd.Timedelta(QUIET_GAP)
        severity = "critical" if is_long else event.severity
        return replace(event, kind="drop", direction="down", severity=severity)


def can_be_judged(event: Event) -> bool:
    """Not the links' own, a new router, or a flood that leaves the bits as they were."""
    if event.location is None or event.expected_bps is None or event.basis != "flows":
        return False
    return event.measure == "bits" or event.size_bps > tuning.MINOR * event.expected_bps


def judge(event: Event, bins: Comparison) -> Verdict | None:
    """None if the loads cannot tell. `bins` reach from before the event to its end."""
    assert event.location is not None
    first, stop = bins.traffic.row_at(event.start), bins.traffic.row_at(event.end)
    if not bins.keeps_time(first):
        return None
    own = np.array([event.location.holds(flow) for flow in bins.traffic.flows])
    change, excess, before = _change(event, bins, own, first), bins.excess(own), bins.recent(first)
    recorded = bins.route(change)
    # What was amiss before the event is not its doing, unless it was creeping on already.
    creep = -recorded[before]
    amiss = (excess[before] - excess[before].clip(creep.clip(max=0), creep.clip(0))) / bins.noise[
        before
    ]
    if known_median(np.abs(amiss[-_LAST:]).reshape(-1, 1)) > 1:
        return None  # most links were off just before, as when the loads' clock has jumped
    amiss = known_median(amiss)
    excess = excess - amiss * (np.abs(amiss) > 1) * known_median(bins.noise[before])

    sizes = {"up": change, "moved": change.clip(0)}.get(event.direction or "", -change).sum(axis=1)
    rows = first + np.flatnonzero(sizes[first:stop] > tuning.MINOR * event.size_bps)
    recorded = np.where(np.isnan(excess), 0, recorded)
    if not len(rows := rows[recorded[rows].any(axis=1)]):
        return None
    normal = bins.routed - recorded
    noise = np.maximum(bins.noise, bins.noise_at(normal))
    evidence = Evidence(recorded[rows], excess[rows], noise[rows], bins)
    if (confirmed := evidence.verdict(max(2, bins.traffic.bins_in(QUIET_GAP)))) is None:
        return None
    peak = rows[np.abs(rows - bins.traffic.row_at(event.peak_time)).argmin()]
    expected = normal[peak] + np.nan_to_num(bins.measured[peak] - bins.routed[peak] - excess[peak])
    links = bins.listed(peak, expected, recorded[peak])
    # Where loads are lacking it may have been larger, and of that they say nothing.
    size = event.size_bps * float(sizes[rows].max() / sizes[first:stop].max())
    verdict = Verdict(confirmed, links, size)
    return verdict if verdict.holds_for(event) else None


class Evidence:
    """The share of the recorded change that the links show, by weighted least squares."""

    def __init__(self, recorded: Floats, excess: Floats, noise: Floats, bins: Comparison) -> None:
        # A link that is disturbed by something else can say no more than "all" or "none".
        margin = tuning.SIGNIFICANT * noise
        seen = np.nan_to_num(recorded + excess)
        seen = seen.clip(recorded.clip(max=0) - margin, recorded.clip(0) + margin)
        weights = recorded / noise
        self._seen = _running((weights * seen / noise).sum(axis=1))
        self._whole = _running((weights**2).sum(axis=1))
        self._drift = _running(weights * bins.usual.drift / bins.usual.noise)

    def verdict(self, span: int) -> bool | None:
        """The last that the bins so far were sure of; but `span` bins of a real change suffice.

        Otherwise an outage that comes during a collector's fault would pass for that.
        """
        stop = np.arange(1, len(self._whole))
        share, error, whole = self._share(np.maximum(stop - span, 0), stop)
        is_real = (share > 1 - tuning.MINOR) & (share > tuning.GATE * error)
        if (is_real & (whole > tuning.MINOR**2 * whole.max())).any():
            return True
        share, error, _ = self._share(0 * stop, stop)
        is_real = (share > 1 - tuning.MINOR) & (share > tuning.SIGNIFICANT * error)
        # To play an outage down is the worse mistake, so that takes more.
        is_fault = (share < tuning.MINOR) & (1 - share.clip(0) > tuning.GATE * error)
        sure = is_real[is_real | is_fault]
        return bool(sure[-1]) if len(sure) else None

    def _share(self, first: Ints, stop: Ints) -> tuple[Floats, Floats, Floats]:
        """Over each of those runs of bins: the share, its standard error, and its weight."""
        seen, whole, drift = (
            each[stop] - each[first] for each in (self._seen, self._whole, self._drift)
        )
        whole = whole.clip(np.finfo(float).eps)
        return seen / whole, np.sqrt(whole + (drift**2).sum(axis=1)) / whole, whole


def _running(cells: Floats) -> Floats:
    return np.concatenate([np.zeros_like(cells[:1]), np.cumsum(cells, axis=0)])


def _change(event: Event, bins: Comparison, own: Bools, first: int) -> Floats:
    """Bins by flows: the event's records less their normal. What is missing was lost."""
    traffic, before = bins.traffic, bins.recent(first)
    normal = known_median(traffic.values[before]).astype(float) * own
    named = np.array([each.expected_bps or 0 for each in event.flows] or [0], float)
    places = columns_of(traffic.flows, [each.flow for each in event.flows])
    if event.direction != "moved" and (rest := normal[places < 0].sum()):
        normal *= max((event.expected_bps or 0) - named.sum(), 0) / rest
    normal = np.where(places < 0, normal, pick(named, places, 0))
    growth = _growth(bins, before)
    growth /= growth[min(traffic.row_at(event.peak_time), len(traffic) - 1)]
    change: Floats = (np.nan_to_num(traffic.values) - np.outer(growth, normal)) * own
    return change


def _growth(bins: Comparison, before: Ints) -> Floats:
    """How busy the links are. Slowly, so that a night moves the normal and a collapse does not."""
    floor = bins.usual.floor
    ratios = np.log((bins.measured + floor) / (known_median(bins.measured[before]) + floor))
    common = np.where(np.isnan(ratios).all(axis=1), np.nan, known_median(ratios.T))
    gain = min(bins.traffic.step / RECENT, 1)
    slow = pd.Series(common.clip(-np.log(tuning.MUCH_WORSE))).ewm(alpha=gain, adjust=False).mean()
    growth: Floats = np.exp(slow.bfill().to_numpy())
    return growth
