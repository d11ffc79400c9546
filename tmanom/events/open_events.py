"""The events that are followed through a run of bins: how a change enters, and each bin after."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import pick
from tmanom.detector.cause import Cause
from tmanom.events import grouping
from tmanom.events.bins import Bin, Bins
from tmanom.events.change import Change
from tmanom.events.event import SILENT_KINDS, Side, event_id
from tmanom.events.finders import remains
from tmanom.events.follower import Follower
from tmanom.events.memory import Memory, Spell, spells_of
from tmanom.events.opening import sides_of
from tmanom.events.peak import peak_at
from tmanom.events.reading import Others, Reading, first_extent
from tmanom.events.track import Peak, Residuals, Track
from tmanom.traffic.matrix import Flow, columns_of

_MAX_SIZES = 4096  # bins of an event that a classifier sees


class OpenEvents:
    def __init__(self, memory: Memory, bins: Bins, is_held: Callable[[Track], bool]) -> None:
        """`is_held` says whether a rule or a silence keeps a track from becoming the normal."""
        self.memory, self.bins, self.limits, self._is_held = memory, bins, bins.limits, is_held
        self.followers = [Follower(track, bins) for track in memory.tracks]  # oldest first
        self.closed: list[Track] = []
        self.flagged_for: dict[Track, Cause] = {}  # in the present bin, with the strongest cause

    def open(self) -> list[Follower]:
        """Without the accepted ones, which are followed only so that they are not told again."""
        return [follower for follower in self.followers if follower.track.is_open]

    def spells(self, now: Bin) -> list[Spell]:
        return self.memory.spells_at(now.start, self.limits)

    def down(self) -> set[Flow]:
        """The links that have failed."""
        return {
            link
            for track in self.memory.tracks
            if track.kind == "link-failure" and track.state != "returning"
            for link in track.location.links
        }

    # A change enters

    def admit(self, change: Change, least: float = 0, *, must_page: bool = False) -> Track | None:
        """The event that tells of `change` from now on; None if it is not real, or too small."""
        now, followers = change.seen.now, self.open()
        host, narrower = grouping.host(change, followers), grouping.narrower(change, followers)
        if change.otherwise and grouping.fits_by_chance(change, followers, narrower):
            return self.admit(change.otherwise, least, must_page=must_page)
        if host and not narrower and not grouping.adds_to(change, host):
            return host.track
        accepted = [follower for follower in self.followers if follower.track.by_person]
        if not host and (
            grouping.is_catching_up(change, followers) or grouping.host(change, accepted)
        ):
            return None

        found = sides_of(change, self.spells(now)) if change.size >= least else None
        if found is None or (must_page and not _would_page(change, found.sides)):
            if change.otherwise:
                return self.admit(change.otherwise, least, must_page=must_page)
            return host.track if host else None
        if host and not narrower:
            return self._add_sides(host, found.sides, change)
        new = self._begin(change, found.sides, found.repeats)
        if narrower:
            return self._join([*narrower, new], [new], now)
        if companions := grouping.companions(new.track, followers, change):
            return self._join([*companions, new], [*companions, new], now)
        return new.track

    def retell(self, follower: Follower, change: Change) -> None:
        """The event goes on under its id, as that change."""
        if found := sides_of(change, self.spells(change.seen.now)):
            new = self._begin(change, found.sides, found.repeats)
            self._join([follower, new], [new], change.seen.now)

    def _begin(self, change: Change, sides: tuple[Side, ...], repeats: int) -> Follower:
        now, start, measure = change.seen.now, change.began.start, change.seen.measure
        if start < (self.memory.since or start) - self.limits.known_after:
            sides = tuple(replace(side, critical_size=None, repeat=None) for side in sides)
        subject = change.kind, change.direction, change.location, measure, sides[0].threshold
        track = Track(
            id=event_id(start, " ".join(map(str, subject))),
            start=start,
            end=start,
            location=change.location,
            direction=None if change.kind in SILENT_KINDS else change.direction,
            kind=change.kind,
            basis=change.basis,
            peak=Peak(time=now.start),
            sides=sides,
            extents=[first_extent(side, now) for side in sides],
            is_sudden=change.seen.is_sudden,
            is_watched=change.is_watched,
            touched=change.touched,
            inference=change.inference,
            alternatives=change.alternatives,
            carried=change.carried,
            total=self.bins.totals[measure],
            repeats=repeats,
        )
        self.memory.tracks.append(track)
        self.followers.append(follower := Follower(track, self.bins))
        return self._restate(self._renew(follower), now)

    def _add_sides(self, host: Follower, sides: Sequence[Side], change: Change) -> Track:
        """The event is told in the measure in which it has risen most."""
        track, now, new, old = host.track, change.seen.now, sides[0], host.track.sides[0]
        self._take_peak(host)
        track.is_watched |= change.is_watched
        extents = [first_extent(side, now) for side in sides]
        least = self.limits.plainer * track.extents[0].size * new.baseline.level
        is_plainer = extents[0].size * old.baseline.level > least
        if new.measure == old.measure or track.inference or not is_plainer:
            track.sides, track.extents = (*track.sides, *sides), [*track.extents, *extents]
            return self._renew(host).track
        track.sides, track.extents = (*sides, *track.sides), [*extents, *track.extents]
        track.total, track.residuals = self.bins.totals[new.measure], None
        return self._restate(self._renew(host), now).track

    def _join(self, members: Sequence[Follower], accounts: Sequence[Follower], now: Bin) -> Track:
        """One of the `members` goes on for all, with the sides of the `accounts`.

        That is the oldest, unless another has paged already.
        """
        self.take_peaks()
        heir = max(members, key=lambda follower: follower.track.is_critical)
        told = sorted((account.track for account in accounts), key=lambda own: -own.peak.change)
        heir.track.tell_as(told, grouping.joint_location(told))
        for other in (member for member in members if member is not heir):
            is_unheard = other.track.end == other.track.start
            heir.track.take_in(other.track)
            if other.track in self.flagged_for:
                self.flagged_for.setdefault(heir.track, self.flagged_for.pop(other.track))
            self._drop(other)
            if not is_unheard:
                self.closed.append(other.track)
        return self._restate(self._renew(heir), now).track

    def _renew(self, follower: Follower) -> Follower:
        """After a track's sides have changed."""
        renewed = Follower(follower.track, self.bins)
        self.followers[self.followers.index(follower)] = renewed
        self._read_again(renewed)
        return renewed

    def _restate(self, follower: Follower, now: Bin) -> Follower:
        """Make the present bin its peak."""
        track = follower.track
        reading = Reading(track, follower.sides, self.bins, Others(now.columns.mask()))
        peak = peak_at(follower, now)
        track.peak = replace(peak, change=max(peak.change, reading.change(now.row)))
        track.share_left = reading.share_left(now.row)
        return follower

    def _drop(self, follower: Follower) -> None:
        self.memory.tracks.remove(follower.track)
        self.followers.remove(follower)
        self._read_again(follower)

    def _read_again(self, changed: Follower) -> None:
        """Have the events that share flows with `changed` read them anew."""
        is_shared = self.bins.columns.mask(changed.columns)
        for follower in self.followers:
            if follower.reading is not None and is_shared[follower.columns].any():
                follower.reading = None

    # Each bin after

    def reading(self, follower: Follower) -> Reading:
        """An event is judged by the flows that newer ones leave it."""
        has_loss = any(
            other.is_silent or (other.track.is_critical and other.track.direction == "down")
            for other in self.followers
            if other is not follower and other.track.is_open
        )
        if follower.reading is None or follower.reading.others.has_loss != has_loss:
            newer = self.followers[self.followers.index(follower) + 1 :]
            taken = [
                other.columns
                for other in newer
                if other.track.is_open and not (other.is_silent or follower.is_silent)
            ]
            others = Others(self.bins.columns.mask(*taken), has_loss)
            follower.reading = Reading(follower.track, follower.sides, self.bins, others)
        return follower.reading

    def follow(self, now: Bin) -> bool:
        """Take every event through this bin. Return whether one holds what was flagged in it."""
        for follower in list(self.followers):
            self._follow(follower, now)
            rest = remains.leftover(now, follower)
            if rest and (track := self.admit(rest)) and track.end == track.start:
                self._follow(self.followers[-1], now)
        flagged, self.flagged_for = self.flagged_for, {}
        return any(track.end == now.end for track in flagged)

    def _follow(self, follower: Follower, now: Bin) -> None:
        track, reading, limits = follower.track, self.reading(follower), self.limits
        cause, was_open = self.flagged_for.get(track), track.is_open
        seen = reading.sighting(now.row, is_flagged=cause is not None)
        if seen is not None:
            track.follow(seen, now.end, self.bins.step, limits)
        track.end = max(track.end, track.start + self.bins.step)
        if seen is None:
            return
        if was_open and track.end == now.end and seen.presence != "gone":
            reading.learn(now.row)
            if (change := reading.change(now.row)) > track.peak.change:
                track.peak, follower.peak_row = replace(track.peak, change=change), now.row
            if cause is not None:
                _note_flag(track, cause, now, max(change, 0))
            if track.is_too_old(seen, limits) and not self._is_held(track):
                track.accept(by_person=False)
        if was_open and not track.is_open:
            self._take_peak(follower)
            self.closed.append(replace(track))
            self._read_again(follower)
            track.residuals = None
        if track.has_gone(now.end, self.bins.step, limits) or track.is_normal_now(now.end, limits):
            spells = spells_of(track, now.start, limits)
            if self._is_held(track):
                spells = [replace(spell, has_gone=False) for spell in spells]
            self.memory.spells += spells
            self._drop(follower)

    def take_peaks(self) -> None:
        """A peak's figures are costly, so they are taken only when an event is to be told."""
        for follower in self.followers:
            self._take_peak(follower)

    def _take_peak(self, follower: Follower) -> None:
        if follower.peak_row is not None:
            peak = peak_at(follower, self.bins[follower.peak_row])
            follower.track.peak = replace(peak, change=follower.track.peak.change)
            follower.peak_row = None


def _would_page(change: Change, sides: Sequence[Side]) -> bool:
    sizes = [(side.repeat or side).critical_size or np.inf for side in sides]
    return change.is_move or change.size >= min(sizes)


def _note_flag(track: Track, cause: Cause, now: Bin, size: float) -> None:
    track.peak_score = max(track.peak_score, cause.score)
    if cause.measure != track.peak.measure:
        return
    flows = now.columns.flows
    own = track.residuals = track.residuals or Residuals(flows, np.zeros((3, len(flows))))
    if own.flows != flows:
        own.flows, own.sums = flows, pick(own.sums, columns_of(flows, own.flows), 0)
    residual = np.nan_to_num(now.observed(cause.measure) - cause.expected)
    own.sums += [residual, cause.expected, cause.spread]
    own.bins += 1
    if (position := (now.start - track.start) // now.bins.step) < _MAX_SIZES:
        own.sizes += [0.0] * (position - len(own.sizes)) + [size]
