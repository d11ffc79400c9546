"""Losses that an event would hide: what stays down as the rest returns, and a move that fails."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events.bins import Bin
from tmanom.events.change import Change, Comparison, Part
from tmanom.events.event import expected_by_flow
from tmanom.events.finders import flows, links
from tmanom.events.follower import Follower
from tmanom.events.history import Stretch
from tmanom.events.location import Location
from tmanom.events.parameters import MOST
from tmanom.events.reading import Reading


def leftover(now: Bin, follower: Follower) -> Change | None:
    """The large flows of a critical fall that have stayed down, as it closes in this bin."""
    track, limits = follower.track, now.limits
    if track.state != "recovered" or track.critical_start is None or track.direction == "up":
        return None
    expected = _baseline(now, follower, sign=-1)
    usual = np.minimum(expected, now.on_other_days())
    highest = np.fmax.reduce(now.history.between(track.end, now.end).cells("bits"))
    is_large = usual > max(limits.leftover_share * expected.sum(), now.bins.negligible())
    down = np.flatnonzero(is_large & (highest < (1 - limits.deep_loss) * usual))
    if not len(down):
        return None
    seen = Comparison.of(now, "bits", usual, now.forecast()[1], is_sudden=True)
    down = down[np.argsort(seen.gap[down], kind="stable")]
    fall = links.of_dark(down, seen) if now.columns.network == "links" else _fall(down, seen)
    began = now.bins[now.row - (now.start - track.end) // now.bins.step]
    return fall and replace(fall, began=began)


def failed_move(now: Bin, follower: Follower) -> Change | None:
    """The fall of a young move's old place, once the new one has lost what it had gained."""
    track, limits = follower.track, now.limits
    if not _is_move_of_flows(follower) or now.start - track.start >= limits.settled:
        return None
    lately = _last(now, limits.slow_span)
    gains, losses = (
        own.side.sign
        * (lately.sum(own.columns[own.columns >= 0], "bits") - own.side.baseline.at(lately.clock))
        for own in follower.sides
    )
    if (
        not (gains < limits.calm_rest * losses).all()
        or not (losses > MOST * track.peak.size_bps).all()
    ):
        return None
    old = follower.sides[1]
    seen = Comparison.of(
        now, "bits", _baseline(now, follower, sign=-1), now.forecast()[1], is_sudden=True
    )
    part = Part(old.side.place, -1, old.columns[old.columns >= 0])
    return Change(location=part.place, parts=(part,), seen=seen, began=now)


def lost_move(now: Bin, follower: Follower, reading: Reading) -> Change | None:
    """Traffic that has left the place that it had settled in, and is not back at its old one."""
    track, limits = follower.track, now.limits
    if not _is_move_of_flows(follower) or now.start - track.start < limits.settled:
        return None
    moved = min(extent.size for extent in track.extents)
    gain, loss = (side.departure[now.row] / moved for side in reading.sides)
    if not (gain < MOST < loss):
        return None
    seen = Comparison.of(now, "bits", now.recent(), now.forecast()[1], is_sudden=True)
    new, old = (own.columns[own.columns >= 0] for own in follower.sides)
    gone, noise = seen.size(new, -1), float(np.linalg.norm(seen.noise[new]))
    if gone <= max(limits.significant * noise, MOST * moved):
        return None
    if seen.size(old, 1) > limits.regained_share * gone:
        return None
    part = flows.place_of(int(new[seen.gap[new].argmin()]), -1, seen, ())
    if seen.size(part.columns, -1) < limits.real_share * gone:
        return None
    return Change(location=part.place, parts=(part,), seen=seen, began=now, is_given=True)


def _is_move_of_flows(follower: Follower) -> bool:
    track = follower.track
    return track.basis == "flows" and [side.sign for side in track.sides] == [1, -1]


def _last(now: Bin, span: timedelta) -> Stretch:
    """At least three bins, since the two sides of a move may be counted two apart."""
    return now.history.between(now.end - max(span, 3 * now.bins.step), now.end)


def _baseline(now: Bin, follower: Follower, *, sign: int) -> Floats:
    """By column, for the sides that changed that way; 0 for the other columns."""
    sides = [side for side in follower.track.sides if side.sign == sign]
    expected = expected_by_flow(sides, now.columns.flows, np.array([now.clock]), "bits")
    return np.asarray(np.nan_to_num(expected[0]))


def _fall(columns: Ints, seen: Comparison) -> Change:
    parts = tuple(
        Part(seen.now.columns.place(column), -1, np.array([column])) for column in columns.tolist()
    )
    location = Location.of_all([part.place for part in parts])
    return Change(location=location, parts=parts, seen=seen, began=seen.now)
