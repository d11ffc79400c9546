"""Loads that no record explains: a failed link, other new routes, or unrecorded traffic."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import compress

import numpy as np

from tmanom.arrays import Bools, Floats, known_median, pick
from tmanom.detector.routes import Routes
from tmanom.events.event import MAX_CULPRITS, Culprit, event_id
from tmanom.events.finders.failures import by_place
from tmanom.events.finders.hypotheses import Hypotheses
from tmanom.events.loads.routed_bins import RoutedBins
from tmanom.events.location import Location
from tmanom.events.parameters import EventParameters
from tmanom.events.track import Peak, Sighting, Track
from tmanom.traffic.matrix import Flow, columns_of
from tmanom.traffic.routing import Routing


def sighting(
    track: Track, bins: RoutedBins, row: int, scores: Floats, limits: EventParameters
) -> Sighting | None:
    """By the links that gained most. `scores` are that row's excess, in deviations."""
    if track.kind == "link-failure":
        return _of_failure(track, bins.loads[row], bins, limits)
    own = scores[_mask(bins, (load.link for load in track.peak.links if load.change > 0))]
    if np.isnan(own).all():
        return None
    return Sighting("plain" if (own > bins.limits.plain).any() else "gone")


def _of_failure(
    track: Track, loads: Floats, bins: RoutedBins, limits: EventParameters
) -> Sighting | None:
    """By the failed links themselves, since the calibration comes to learn their detours."""
    own = loads[_mask(bins, track.location.links)]
    if np.isnan(own).all():
        return None
    if np.nansum(own) > (1 - limits.dark_loss) * (track.peak.expected_bps or 0):
        return Sighting("gone")
    return Sighting("plain", impact=1.0, is_deep=True, is_dark=True)


def _mask(bins: RoutedBins, links: Iterable[Flow]) -> Bools:
    named = set(links)
    return np.array([link in named for link in bins.routing.links])


def mismatch(
    bins: RoutedBins,
    rows: slice,
    excess: Floats,
    is_high: Bools,
    *,
    known: Sequence[Track],
    limits: EventParameters,
) -> Track | None:
    """The event of the links that are high in all `rows`, unless a `known` one has them."""
    for track in known:
        # Where traffic was rerouted, no route is known any more.
        is_high = (
            is_high
            & ~_mask(bins, (load.link for load in track.touched))
            & (track.direction != "moved")
        )
    if not is_high.any() or not bins.keeps_time(rows.start):
        return None
    row, now = rows.stop - 1, known_median(excess[rows])
    if known:  # one that grows shows on more links by and by
        earlier = known_median(excess[bins.recent(rows.start)])
        is_new = (2 * earlier < now)[is_high].all()
        now = now - earlier
        if not (is_new and (now > bins.limits.certain * bins.noise[row])[is_high].any()):
            return None
    start = bins.traffic.time_of(rows.start).to_pydatetime()
    measured, noise = bins.measured[row], bins.noise[row]
    plain = np.where((np.abs(now) > bins.limits.plain * noise) & ~np.isnan(measured), now, 0)
    links = bins.listed(row, measured - now, plain)
    track = Track(
        id="",
        start=start,
        end=start,
        kind="unrecorded-traffic",
        location=Location.on([load.link for load in links]),
        direction="up",
        basis="links",
        touched=bins.listed(row, measured - now, (plain > 0).astype(float)),
        total=bins.usual.total,
        peak=Peak(
            time=bins.traffic.time_of(row).to_pydatetime(),
            size_bps=float(plain.max()),
            observed_bps=links[0].observed_bps,
            expected_bps=links[0].expected_bps,
            links=links,
        ),
    )
    has_left = (plain < -bins.limits.certain * noise) & (plain < -limits.detour_share * plain.max())
    if (is_dark := has_left & (measured < (1 - limits.dark_loss) * (measured - now))).any():
        _name_failure(track, bins, row, now, is_dark)
    elif has_left.any():
        track.kind, track.direction = "shift", "moved"
    else:
        _name_flows(track, bins, row, now)
    track.id = event_id(start, f"{track.kind} {track.location}")
    return track


def _name_failure(track: Track, bins: RoutedBins, row: int, excess: Floats, is_dark: Bools) -> None:
    """The records say that its traffic still arrives, so that has taken a detour."""
    links = [Flow(*link) for link in bins.routing.links]
    failed = [links[link] for link in np.argsort(excess, kind="stable") if is_dark[link]]
    observed, size = float(bins.measured[row, is_dark].sum()), -float(excess[is_dark].sum())
    track.kind, track.direction = "link-failure", "moved"
    track.location = by_place(failed, list(compress(links, ~is_dark)))
    track.peak = replace(
        track.peak, size_bps=size, observed_bps=observed, expected_bps=observed + size
    )


def _name_flows(track: Track, bins: RoutedBins, row: int, excess: Floats) -> None:
    """Those whose routes match the excess, if they leave little but noise."""
    routing, noise = bins.routing, bins.noise[row]
    known = ~np.isnan(bins.measured[row]) & (bins.usual.bias > 0)
    usual = pick(bins.usual.usual, columns_of(routing.flows, bins.usual.flows), 0)
    shares = routing.shares * np.nan_to_num(bins.usual.bias)[:, None]
    hypotheses = Hypotheses(Routes(routing, usual, np.diag(noise**2)), shares, known)
    if not (ranked := [found for found in hypotheses.ranked(excess) if found.changes.min() >= 0]):
        return
    best = ranked[0]
    if (np.abs(excess - hypotheses.loads(best)) > bins.limits.certain * noise)[known].any():
        return
    recorded = np.nan_to_num(bins.traffic.values[row]).astype(float)
    order = np.argsort(-best.changes, kind="stable")[:MAX_CULPRITS]
    flows = tuple(
        Culprit(*routing.flows[int(flow)], float(recorded[flow] + change), float(recorded[flow]))
        for flow, change in zip(best.flows[order].tolist(), best.changes[order], strict=True)
    )
    expected, size = (
        float(recorded[hypotheses.held(best.location)].sum()),
        float(best.changes.sum()),
    )
    track.location, track.basis = best.location, "routes"
    track.alternatives = tuple(rival.location for rival in hypotheses.rivals(ranked))
    track.peak = replace(
        track.peak, size_bps=size, observed_bps=expected + size, expected_bps=expected, flows=flows
    )


def is_explained(
    found: Track, tracks: Iterable[Track], routing: Routing, leeway: timedelta
) -> bool:
    """Whether an event of the flows already tells of the records that these links lack."""
    links = {load.link for load in found.peak.links}
    crossing = routing.shares[[link in links for link in routing.links]].any(axis=0)
    flows = {routing.flows[flow] for flow in np.flatnonzero(crossing).tolist()}
    return found.kind != "link-failure" and any(
        not (track.direction == "up" or (track.verdict and track.verdict.confirmed))
        and track.start <= found.start + leeway
        and track.end > found.start
        and any(not flows.isdisjoint(side.flows) for side in track.sides)
        for track in tracks
    )
