"""Whether the links show an event's change."""

from __future__ import annotations

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, known_median
from tmanom.events.event import expected_by_flow
from tmanom.events.history import Stretch
from tmanom.events.loads.parameters import LoadParameters
from tmanom.events.loads.routed_bins import RoutedBins
from tmanom.events.track import LinkVerdict, Track

_LAST = 3  # bins, so that a median outvotes one


def can_be_judged(track: Track, limits: LoadParameters) -> bool:
    """Not a new router, or a flood that leaves the bits as they were."""
    peak = track.peak
    if not track.sides or peak.expected_bps is None:
        return False
    return peak.measure == "bits" or peak.size_bps > limits.minor_share * peak.expected_bps


def still_holds(verdict: LinkVerdict, track: Track, limits: LoadParameters) -> bool:
    """Without new loads. What has grown since may no longer be only a fault."""
    return verdict.confirmed or limits.real_share * track.peak.size_bps < verdict.size_bps


def judge(track: Track, bins: RoutedBins, zone: ZoneInfo) -> LinkVerdict | None:
    """None if the loads cannot tell. `bins` reach from before the event to its end."""
    limits = bins.limits
    first, stop, peak = (
        bins.traffic.row_at(pd.Timestamp(time))
        for time in (track.start, track.end, track.peak.time)
    )
    if not bins.keeps_time(first):
        return None
    change, is_own = _recorded_change(track, bins, zone)
    recorded = bins.route(change)
    if (excess := _new_excess(bins, bins.excess(is_own), recorded, bins.recent(first))) is None:
        return None
    sizes = change.clip(0).sum(axis=1) if track.direction == "moved" else np.abs(change.sum(axis=1))
    rows = first + np.flatnonzero(sizes[first:stop] > limits.minor_share * track.peak.size_bps)
    recorded = np.where(np.isnan(excess), 0, recorded)
    if not len(rows := rows[recorded[rows].any(axis=1)]):
        return None
    normal = bins.routed - recorded
    noise = np.maximum(bins.noise, bins.noise_at(normal))
    evidence = Evidence(recorded[rows], excess[rows], noise[rows], bins)
    if (
        confirmed := evidence.verdict(max(2, bins.traffic.bins_in(pd.Timedelta(limits.real_for))))
    ) is None:
        return None
    peak = int(rows[np.abs(rows - peak).argmin()])
    expected = normal[peak] + np.nan_to_num(bins.measured[peak] - bins.routed[peak] - excess[peak])
    # Where loads are lacking it may have been larger, and of that they say nothing.
    size = track.peak.size_bps * float(sizes[rows].max() / sizes[first:stop].max())
    verdict = LinkVerdict(confirmed, bins.listed(peak, expected, recorded[peak]), size)
    return verdict if still_holds(verdict, track, limits) else None


def _recorded_change(track: Track, bins: RoutedBins, zone: ZoneInfo) -> tuple[Floats, Bools]:
    """Bins by flows: the event's records less their baseline. What is missing was lost."""
    traffic, clock = bins.traffic, Stretch.of(bins.traffic, zone).clock
    expected = expected_by_flow(track.sides, traffic.flows, clock, "bits")
    return np.nan_to_num(np.nan_to_num(traffic.values) - expected), ~np.isnan(expected[0])


def _new_excess(bins: RoutedBins, excess: Floats, recorded: Floats, before: Ints) -> Floats | None:
    """Less what was amiss before the event, unless that was the event creeping on already."""
    creep = -recorded[before]
    amiss = excess[before] - excess[before].clip(creep.clip(max=0), creep.clip(0))
    amiss /= bins.noise[before]
    if known_median(np.abs(amiss[-_LAST:]).reshape(-1, 1)) > 1:
        return None  # most links were off just before, as when the loads' clock has jumped
    amiss = known_median(amiss)
    found: Floats = excess - amiss * (np.abs(amiss) > 1) * known_median(bins.noise[before])
    return found


class Evidence:
    """The share of the recorded change that the links show, by weighted least squares."""

    def __init__(self, recorded: Floats, excess: Floats, noise: Floats, bins: RoutedBins) -> None:
        self._limits = bins.limits
        # A link that is disturbed by something else can say no more than "all" or "none".
        margin = bins.limits.plain * noise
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
        limits, stop = self._limits, np.arange(1, len(self._whole))
        share, error, whole = self._share(np.maximum(stop - span, 0), stop)
        is_real = (share > limits.real_share) & (share > limits.certain * error)
        if (is_real & (whole > limits.minor_share**2 * whole.max())).any():
            return True
        share, error, _ = self._share(np.zeros_like(stop), stop)
        is_real = (share > limits.real_share) & (share > limits.plain * error)
        is_fault = (share < limits.fault_share) & (1 - share.clip(0) > limits.certain * error)
        sure = is_real[is_real | is_fault]
        return bool(sure[-1]) if len(sure) else None

    def _share(self, first: Ints, stop: Ints) -> tuple[Floats, Floats, Floats]:
        """Over each of those runs of bins: the share, its standard error, and its weight."""
        seen, whole, drift = (
            sums[stop] - sums[first] for sums in (self._seen, self._whole, self._drift)
        )
        whole = whole.clip(np.finfo(float).eps)
        return seen / whole, np.sqrt(whole + (drift**2).sum(axis=1)) / whole, whole


def _running(cells: Floats) -> Floats:
    return np.concatenate([np.zeros_like(cells[:1]), np.cumsum(cells, axis=0)])
