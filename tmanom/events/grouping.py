"""One cause, one event: whether a change is part of an open event, widens some, or is new."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Bools
from tmanom.events.change import Change
from tmanom.events.event import SILENT_KINDS
from tmanom.events.follower import Follower
from tmanom.events.location import Location
from tmanom.events.parameters import MOST, EventParameters
from tmanom.events.track import Track

_MOVE_BINS = 2  # by which the two sides of a move may be counted apart


def _masks(change: Change) -> dict[int, Bools]:
    """By direction, the columns that it changed."""
    columns, masks = change.seen.now.columns, {}
    for sign in (1, -1):
        touched = columns.of(load.link for load in change.touched if sign * load.change > 0)
        own = [part.columns for part in change.parts if part.sign == sign]
        masks[sign] = columns.mask(np.concatenate([touched, *own]))
    return masks


def _are_alike(change: Change, follower: Follower) -> bool:
    """Missing values and changed traffic never explain one another, nor do two thresholds."""
    thresholds = {change.parts[0].threshold, *(side.threshold for side in follower.track.sides)}
    is_other = change.parts[0].threshold is not None and len(thresholds - {None}) > 1
    return follower.is_silent == (change.kind in SILENT_KINDS) and not is_other


def narrower(change: Change, followers: Sequence[Follower]) -> list[Follower]:
    """The events, oldest first, that began with `change` and of which it is a fuller account."""
    told = {(follower.track.location, follower.track.direction) for follower in followers}
    if change.kind is None and (change.location, change.direction) in told:
        return []
    masks, found = _masks(change), []
    for follower in followers:
        track = follower.track
        has_crept = not (track.is_sudden or change.seen.is_sudden) and not track.is_critical
        if not (change.began.is_soon_after(track.start) or has_crept) or not _are_alike(
            change, follower
        ):
            continue
        if _is_fuller(change, follower, masks):
            found.append(follower)
    return found


def _is_fuller(change: Change, follower: Follower, masks: dict[int, Bools]) -> bool:
    track, limits = follower.track, change.began.limits
    if not track.sides or track.sides[0].measure != change.seen.measure:
        return False
    if change.kind == "link-failure":
        # The bin within which a link fails shows only a part of that, and may be read as anything.
        is_touched = (masks[1] | masks[-1])[follower.columns].mean() > MOST
        is_with_it = track.start >= change.began.start - change.began.bins.step
        return track.kind != "link-failure" and is_with_it and bool(is_touched)
    if track.kind == "link-failure" and change.location.scope != "network":
        return False
    if change.location.scope == "network" and track.direction == change.direction == "up":
        # A flood of one place is no part of a far milder rise of all.
        before = change.seen.reference.sum()
        if _growth(track) * before > limits.much_worse * change.size:
            return False
    if change.inference and track.inference:
        has_grown = change.size > limits.regrowth * track.inference.size
        return has_grown and follower.share_in(masks) > limits.named_share
    is_wider = change.width > len(follower.columns) or (
        change.is_move and track.direction != "moved"
    )
    is_same = change.location == track.location
    if track.is_sudden and not change.seen.is_sudden:
        return False
    if not change.is_move and change.kind is None:  # the rest of the wider place has hardly changed
        part = change.parts[0]
        is_same |= (
            follower.share_of(part.columns, part.sign, change.seen.gap) > limits.explained_share
        )
    return is_wider and not is_same and follower.share_in(masks) > MOST


def _growth(track: Track) -> float:
    """Its change, as a multiple of what its place carried before."""
    level = track.sides[0].baseline.level
    return track.extents[0].size / level if level else np.inf


def host(change: Change, followers: Sequence[Follower]) -> Follower | None:
    """The narrowest event that already tells of most of `change`."""
    hosts = [
        follower
        for follower in followers
        if _are_alike(change, follower)
        and _has_most(follower, change)
        and not _stands_apart(change, follower)
    ]
    return min(hosts, key=lambda follower: len(follower.columns), default=None)


def adds_to(change: Change, host: Follower) -> bool:
    """Whether it shows the event in a further measure, on its own scale or past a threshold."""
    if (threshold := change.parts[0].threshold) is not None:
        return threshold not in {side.threshold for side in host.track.sides}
    is_newly_watched = change.is_watched and not (host.track.is_watched or host.track.is_critical)
    return is_newly_watched or not host.has_measure(change.seen.measure)


def _has_most(follower: Follower, change: Change) -> bool:
    shares = [follower.share_of(part.columns, part.sign, change.seen.gap) for part in change.parts]
    if change.is_move and follower.track.direction == "moved":
        return (max(shares) > MOST and change.began.is_soon_after(follower.track.start)) or min(
            shares
        ) > MOST
    return min(shares) > MOST


def _stands_apart(change: Change, follower: Follower) -> bool:
    """A new step in one corner of an older event, or a far larger one, has a cause of its own."""
    track, limits = follower.track, change.began.limits
    is_soon = change.began.is_soon_after(track.start)
    if change.kind == "link-failure":
        if track.kind == "link-failure":
            return not np.isin(change.parts[0].columns, follower.columns).all()
        return track.location.scope != "network" or not is_soon
    before = float(change.seen.reference[change.parts[0].columns].sum())
    if track.location.scope == "network" and change.is_watched and change.direction == "up":
        return change.size > limits.much_worse * _growth(track) * before
    is_corner = follower.share_in(_masks(change)) < MOST
    if change.parts[0].threshold is not None and is_corner:
        return True
    if not change.seen.is_sudden:
        return False
    if is_soon:
        is_later = change.began.start > track.start + change.began.bins.step
        return is_corner and is_later and change.size > track.peak.change
    if track.is_critical and track.kind != "link-failure":
        is_dark = change.parts[0].sign < 0 and change.size >= limits.dark_loss * before
        return is_corner and is_dark and not (track.was_outage or track.is_out(limits))
    is_worse = change.size > limits.much_worse * track.peak.change
    is_other_measure = track.sides[0].measure != change.seen.measure
    is_settled = change.began.start - track.start >= limits.settled
    return is_corner or (is_settled and (is_worse or is_other_measure))


def fits_by_chance(move: Change, followers: Sequence[Follower], own: Sequence[Follower]) -> bool:
    """Whether one side of a move had changed well before the other, or is a corner of more.

    The move is a fuller account of its `own` events.
    """
    latest = move.began.start - _MOVE_BINS * move.began.bins.step
    return move.is_move and any(
        follower.track.direction in ("up", "down")
        and (follower.track.start < latest or follower not in own)
        and follower.share_of(part.columns, part.sign, move.seen.gap) > MOST
        for follower in followers
        for part in move.parts
    )


def is_catching_up(change: Change, followers: Sequence[Follower]) -> bool:
    """Whether this rise is the traffic of a fall just before, counted late."""
    limits = change.began.limits
    return change.direction == "up" and any(
        (track.location, track.direction) == (change.location, "down")
        and change.began.start <= track.end + change.began.bins.step
        and change.size < limits.much_worse * track.peak.change
        for track in (follower.track for follower in followers)
    )


def companions(new: Track, followers: Sequence[Follower], change: Change) -> list[Follower]:
    """The events, oldest first, that began with the `new` one at a related place."""
    limits, hubs = change.began.limits, change.began.columns.hubs
    young = [
        follower
        for follower in followers
        if change.began.is_soon_after(follower.track.start)
        and follower.track.sides
        and _is_like(follower.track, new, limits)
    ]
    if new.kind in ("link-failure", "missing-values", "silent-link"):
        return young
    if related := [follower for follower in young if _are_related(follower.track, new, hubs)]:
        return related
    failing = [follower for follower in young if _has_failed(follower.track, limits)]
    places = sum(
        len(track.location.parts) for track in (new, *(follower.track for follower in failing))
    )
    return failing if _has_failed(new, limits) and places >= limits.many_places else []


def _is_like(one: Track, other: Track, limits: EventParameters) -> bool:
    if "link-failure" in (one.kind, other.kind):
        return one.kind == other.kind
    sides = one.sides[0], other.sides[0]
    are_same = (one.kind, one.direction, one.basis) == (other.kind, other.direction, other.basis)
    are_out = one.is_out(limits) and other.is_out(limits)  # however slowly either seemed to come
    are_same &= one.is_sudden == other.is_sudden or are_out or one.is_watched or other.is_watched
    return (
        are_same
        and sides[0].threshold == sides[1].threshold
        and "network" not in (one.location.scope, other.location.scope)
    )


def _are_related(one: Track, other: Track, hubs: set[str]) -> bool:
    """Both ways of a node or of a pair of nodes; or falls or rises that meet at a node."""
    if one.direction == "moved":
        return _move_nodes(one.location) == _move_nodes(other.location)
    if one.kind in SILENT_KINDS:
        return False
    return bool({*one.location.nodes} & {*other.location.nodes} - hubs)


def _move_nodes(move: Location) -> tuple[set[str], set[str]]:
    left, went = ({node for part in side for node in part.nodes} for side in (move.left, move.went))
    return left - went, went - left


def _has_failed(track: Track, limits: EventParameters) -> bool:
    """Whether it is a silence, a dark place or a watched key: what may strike many at once."""
    is_dark = track.direction == "down" and track.share_left <= 1 - limits.dark_loss
    return track.is_watched or track.kind in SILENT_KINDS or is_dark


def joint_location(tracks: Sequence[Track]) -> Location:
    """Of those, largest first."""
    lead = tracks[0].location
    if len(tracks) == 1:
        return lead
    if lead.scope == "move":
        return _joint_move(tracks)
    if lead.links:
        return Location.on(
            list(dict.fromkeys(link for track in tracks for link in track.location.links))
        )
    places = list(dict.fromkeys(part for track in tracks for part in track.location.parts))
    for place in places:
        node = place.origin or place.destination
        is_end = place.scope in ("origin", "destination", "router")
        ways = {
            (other.origin == node, other.destination == node)
            for other in places
            if other.scope != "flow"
        }
        if (
            is_end
            and node
            and (len(ways) > 1 or (True, True) in ways)
            and all(node in other.nodes for other in places)
        ):
            return Location.router(node)
    return Location.of_all(places)


def _joint_move(tracks: Sequence[Track]) -> Location:
    """Several origins have moved between the same destinations, or the reverse."""
    lead = tracks[0].location
    if lead.left[0].scope != "flow":
        return lead
    left, went = _move_nodes(lead)
    is_egress = lead.left[0].origin == lead.went[0].origin
    ends = [
        tuple(
            Location.between(None, node) if is_egress else Location.between(node)
            for node in sorted(nodes)
        )
        for nodes in (left, went)
    ]
    return Location.move(*ends) if all(ends) else lead
