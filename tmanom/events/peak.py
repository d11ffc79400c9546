"""The figures of an event in one bin: its size, its place's rates and its culprits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Floats, pick
from tmanom.events.bins import Bin
from tmanom.events.change import Inference, largest
from tmanom.events.event import MAX_CULPRITS, Culprit, LinkLoad, Rates
from tmanom.events.finders.failures import link_loads
from tmanom.events.follower import Follower
from tmanom.events.reading import SideColumns
from tmanom.events.track import Peak
from tmanom.traffic.measures import Measure

_LEAST_FLOWS = 3  # for one factor, since two flows may agree by chance
_LEAST_SHARE = 0.01  # of an origin; its smaller flows are too noisy to show a factor


def peak_at(follower: Follower, now: Bin) -> Peak:
    track, first = follower.track, follower.track.sides[0]
    sides = [own for own in follower.sides if own.side.measure == first.measure]
    if follower.is_silent:
        return _of_silence(follower, now)
    along = [own for own in sides if own.side.sign == first.sign]
    against = [own for own in sides if own.side.sign != first.sign]
    # Where unrelated places changed together, the rates are those of the first.
    stated = along[:1] if track.location.also else along

    def size(measure: Measure) -> float:
        seen, due = _sums(along, now, measure)
        if not against:
            return max(first.sign * (seen - due), 0)
        other_seen, other_due = _sums(against, now, measure)
        moved = min(abs(seen - due), first.sign * (other_due - other_seen))
        return moved if moved > 0 else abs(seen - due)

    observed, expected = _sums(stated, now, "bits")
    rates = None
    if first.measure != "bits":
        packets = _sums(stated, now, "packets")
        lengths = [
            bits / 8 / count if count else None
            for bits, count in zip((observed, expected), packets, strict=True)
        ]
        rates = Rates(size(first.measure), *_sums(stated, now, first.measure), *lengths)
    peak = Peak(
        time=now.start,
        size_bps=size("bits"),
        observed_bps=observed,
        expected_bps=expected,
        measure=first.measure,
        rates=rates,
        flows=_culprits(sides, now),
        factor=_common_factor(follower.sides[0], now) if track.location.scope == "origin" else None,
    )
    return peak if track.basis == "flows" else _with_links(peak, follower, now)


def _cells(sides: Sequence[SideColumns], now: Bin, measure: Measure) -> tuple[Floats, Floats]:
    """By column, the observed rates and the baseline. NaN is outside the sides, or unmeasured."""
    expected = np.full(len(now.columns) + 1, np.nan)  # the last is for flows that the traffic lacks
    for own in sides:
        expected[own.columns] = own.expected(now.row, measure)
    observed = np.where(np.isnan(expected[:-1]), np.nan, now.observed(measure))
    return observed, np.where(np.isnan(observed), np.nan, expected[:-1])


def _sums(sides: Sequence[SideColumns], now: Bin, measure: Measure) -> tuple[float, float]:
    observed, expected = _cells(sides, now, measure)
    return float(np.nansum(observed)), float(np.nansum(expected))


def _culprits(sides: Sequence[SideColumns], now: Bin) -> tuple[Culprit, ...]:
    """The largest changes of each direction, in the event's measure, with their rates in bits."""
    sizes: dict[int, float] = {}
    for sign in {own.side.sign for own in sides}:
        observed, expected = _cells(
            [own for own in sides if own.side.sign == sign], now, sides[0].side.measure
        )
        changes = np.nan_to_num(sign * (observed - expected)).clip(0)
        # What only passed a threshold may not have changed at all.
        order = largest(changes if changes.any() else np.isfinite(observed).astype(float))
        sizes |= dict(zip(order.tolist(), changes[order].tolist(), strict=True))
    observed, expected = np.nan_to_num(_cells(sides, now, "bits"))
    return tuple(
        Culprit(*now.columns.flows[column], float(observed[column]), float(expected[column]))
        for column in sorted(sizes, key=lambda column: (-sizes[column], column))[:MAX_CULPRITS]
    )


def _common_factor(own: SideColumns, now: Bin) -> float | None:
    """The one factor by which an origin's larger flows changed, if it doubled or halved them."""
    limits = now.limits
    observed, expected = own.observed(now.row, "bits"), own.expected(now.row, "bits")
    larger = (expected > _LEAST_SHARE * expected.sum()) & ~np.isnan(observed)
    if larger.sum() < _LEAST_FLOWS or observed[larger].min() <= 0:
        return None
    ratios, least = np.log(observed[larger] / expected[larger]), np.log(limits.sampling_factor)
    middle = float(np.median(ratios))
    scatter = float(np.quantile(np.abs(ratios - middle), 2 / 3))
    is_alike = scatter < limits.sampling_scatter * min(abs(middle), 2 * least)
    return float(np.exp(middle)) if is_alike and abs(middle) + scatter > least else None


def _of_silence(follower: Follower, now: Bin) -> Peak:
    expected = np.zeros(len(now.columns))
    for own in follower.sides:
        expected[own.columns[own.columns >= 0]] = own.side.before["bits"][own.columns >= 0]
    order = follower.columns[np.argsort(-expected[follower.columns], kind="stable")]
    flows = tuple(
        Culprit(*now.columns.flows[int(column)], None, float(expected[column]))
        for column in order[:MAX_CULPRITS].tolist()
    )
    total = float(expected.sum())
    peak = Peak(
        time=follower.track.start, size_bps=total, expected_bps=total, flows=flows, change=np.inf
    )
    if follower.track.basis == "flows":
        return peak
    has_routes = now.bins.scored.model.routes is not None
    return replace(peak, flows=() if has_routes else flows, links=link_loads(now, order, expected))


def _with_links(peak: Peak, follower: Follower, now: Bin) -> Peak:
    """With the links that it names and those that it changed, and the flows behind them."""
    track, columns, baseline = follower.track, now.columns, follower.track.sides[0].baseline
    growth = float(baseline.at(np.array(now.clock))) / baseline.level if baseline.level else 1.0
    expected = _cells(follower.sides, now, "bits")[1]
    for column, load in zip(
        columns.of(load.link for load in track.touched).tolist(), track.touched, strict=True
    ):
        if column >= 0 and np.isnan(expected[column]) and peak.measure == "bits":
            expected[column] = growth * (load.expected_bps or 0)
    named = columns.of(track.location.links)
    named = named[named >= 0]
    expected[named] = np.where(np.isnan(expected[named]), now.recent()[named], expected[named])
    sizes = np.abs(now.observed() - expected)
    others = np.flatnonzero(~np.isnan(sizes) & ~columns.mask(named))
    links = link_loads(
        now, np.append(named, others[np.argsort(-sizes[others], kind="stable")]), expected
    )
    peak = replace(peak, links=links, factor=None)
    if track.inference:
        return _inferred(peak, track.inference, follower, now, growth)
    if now.bins.scored.model.routes:  # with routes an event's `flows` are flows
        return replace(peak, flows=track.carried)
    return replace(peak, flows=tuple(map(_as_culprit, links[:MAX_CULPRITS])))


def _as_culprit(load: LinkLoad) -> Culprit:
    return Culprit(load.source, load.target, load.observed_bps, load.expected_bps)


def _inferred(
    peak: Peak, inference: Inference, follower: Follower, now: Bin, growth: float
) -> Peak:
    """The changes are fitted. The rates before are rough, and at least what was then lost."""
    loads = pick(now.observed(), now.columns.of(inference.links), np.nan)
    fitted = float(inference.weights @ np.nan_to_num(loads - growth * inference.before))
    # Links off its route correct for noise, but what else happens there must not pass for it.
    seen, due = _sums(follower.sides[:1], now, "bits")
    local = inference.gain * abs(seen - due)
    size = float(np.clip(fitted, local / 2, 2 * local))
    flows = []
    for share in inference.shares:
        before = max(share.usual, -share.change * size)
        flows.append(Culprit(*share.flow, before + share.change * size, before))
    change = -size if follower.track.direction == "down" else size
    expected = max(inference.usual, -change)
    return replace(
        peak,
        size_bps=size,
        observed_bps=expected + change,
        expected_bps=expected,
        flows=tuple(flows),
    )
