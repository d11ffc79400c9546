"""What an event says of itself: its kind, its size and its culprits in one bin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector import tuning
from tmanom.events.bins import Bin
from tmanom.events.event import MAX_CULPRITS, Culprit, Event
from tmanom.events.location import Location
from tmanom.events.normal import Reading, Side

_RISES = {"origin": "one-to-many", "destination": "many-to-one"}


def described(
    event: Event, location: Location, now: Bin, sides: Sequence[Side], readings: Sequence[Reading]
) -> Event:
    """`event` with this bin for its peak. Of a move, the last side is the one that gained."""
    side, reading = sides[-1], readings[-1]
    seen, is_origin = float(reading.observed.sum()) + reading.beside, location.scope == "origin"
    kind = kind_of(location, side.sign > 0)
    return replace(
        event,
        # An origin that reports only zeros is more likely a collector's fault.
        kind="silent-exporter" if is_origin and not seen else kind,
        location=location,
        where=str(location),
        direction="moved" if len(sides) > 1 else "up" if side.sign > 0 else "down",
        peak_time=now.start,
        size_bps=min(each.change for each in readings),
        observed_bps=seen,
        expected_bps=float(reading.normal.sum()) + reading.beside,
        flows=_culprits(sides, readings),
        factor=common_factor(side, reading.observed, reading.normal) if is_origin else None,
    )


def kind_of(location: Location, rose: bool) -> str:
    kind = {"move": "shift", "network": "network-wide"}.get(location.scope)
    return kind or (_RISES.get(location.scope, "spike") if rose else "drop")


def _culprits(sides: Sequence[Side], readings: Sequence[Reading]) -> tuple[Culprit, ...]:
    """The largest changes, until the rest could not fill one more place in a full list."""
    found: list[tuple[float, Culprit]] = []
    for side, (observed, normal, *_) in zip(sides, readings, strict=True):
        sizes = np.maximum(side.sign * (observed - normal), 0)
        order = np.argsort(-sizes, kind="stable")[:MAX_CULPRITS]
        rest = sizes.sum() - np.cumsum(sizes[order]) + sizes[order]
        found += [
            (sizes[each], Culprit(*side.flows[each], float(observed[each]), float(normal[each])))
            for each in map(int, order[MAX_CULPRITS * rest > sizes.sum()])
        ]
    found.sort(key=lambda each: -each[0])
    return tuple(culprit for _, culprit in found[:MAX_CULPRITS])


def common_factor(side: Side, observed: Floats, normal: Floats) -> float | None:
    """The one factor by which an origin's steady flows changed, if it doubled or halved them."""
    larger = (normal > 0) & (side.before > tuning.SIGNIFICANT * side.noise)
    if larger.sum() < 3 or observed[larger].min() <= 0:  # two flows may agree by chance
        return None
    ratios = np.log(observed[larger] / normal[larger])
    middle = float(np.median(ratios))
    scatter = float(np.quantile(np.abs(ratios - middle), 1 - tuning.MINOR))
    is_alike = scatter < tuning.MINOR * min(abs(middle), 2 * np.log(2))
    return float(np.exp(middle)) if is_alike and abs(middle) + scatter > np.log(2) else None
