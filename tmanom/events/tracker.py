"""Take scored bins in order: ask the finders, group what they saw, and follow every open event."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from tmanom.arrays import Bools, Ints, pick
from tmanom.detector.cause import Cause
from tmanom.detector.min_size import MinSize
from tmanom.events import finding, grouping
from tmanom.events.bins import Bin, Bins
from tmanom.events.change import Change
from tmanom.events.event import MAX_CULPRITS, SILENT_KINDS, Basis, Culprit, Side, event_id
from tmanom.events.finders import crossings, failures, silence
from tmanom.events.finders.crossings import Crossing, Crossings
from tmanom.events.finders.habits import Habits
from tmanom.events.finders.keys import Keys
from tmanom.events.follower import Follower
from tmanom.events.location import Location
from tmanom.events.opening import Spell, sides_of
from tmanom.events.parameters import EventParameters
from tmanom.events.peak import peak_at
from tmanom.events.reading import Reading
from tmanom.events.rules.rule import Rules
from tmanom.events.track import Extent, Peak, Residuals, Track
from tmanom.traffic.matrix import Flow, columns_of

_MAX_SIZES = 4096  # bins of an event that a classifier sees


@dataclass(eq=False)
class Memory:
    """All that carries over from one bin to the next."""

    since: datetime | None = None  # the first bin that was judged
    tracks: list[Track] = field(
        default_factory=list
    )  # open, or accepted and still there; oldest first
    spells: list[Spell] = field(default_factory=list)  # of the events that have gone
    new_nodes: dict[str, datetime] = field(default_factory=dict)  # that have been announced lately
    link_tracks: list[Track] = field(default_factory=list)  # of loads that no record explains
    closed_before_loads: list[Track] = field(default_factory=list)  # they may explain some
    loads_until: datetime | None = None  # how far those have been watched

    def all_spells(self, now: datetime, limits: EventParameters) -> list[Spell]:
        """Also those that go on. A change that was accepted by age is the normal, and has none."""
        return self.spells + [
            spell
            for track in self.tracks
            if track.is_open or (track.by_person and now - track.end < limits.accepted_return)
            for spell in spells_of(track)
        ]


def spells_of(track: Track) -> list[Spell]:
    if track.kind in SILENT_KINDS:
        return []
    return [
        Spell(
            place=side.place,
            lead=side.flows[int(side.parts.argmax())],
            measure=side.measure,
            sign=side.sign,
            is_move=track.direction == "moved" and track.kind != "link-failure",
            start=track.start,
            end=track.last_seen or track.end,
            size=size,
            has_gone=track.state == "recovered",
        )
        for side, (size, _) in zip(track.sides, track.extents, strict=True)
    ]


class Tracker:
    """For the bins of one day. How the bins are split over trackers changes nothing."""

    def __init__(
        self,
        memory: Memory,
        bins: Bins,
        *,
        habits: Habits,
        keys: Keys,
        rules: Rules,
        min_size: MinSize,
        is_raised: Callable[[Track], bool],
    ) -> None:
        """`is_raised` says whether a rule makes a track critical, so that its age cannot close it."""
        self.memory, self.bins, self.limits = memory, bins, bins.limits
        self.habits, self.keys, self.min_size, self.is_raised = habits, keys, min_size, is_raised
        self.crossings = Crossings(bins, habits.bounds, keys, rules)
        self.followers = [Follower(track, bins) for track in memory.tracks]
        self.closed: list[Track] = []
        self._flagged_for: dict[Track, Cause] = {}  # in the present bin, with the strongest cause

    def run(self) -> Bools:
        """Which bins are flagged: those over the limit whose change an event holds."""
        bins, scored = self.bins, self.bins.scored
        q = scored.q[bins.first : bins.first + len(bins)]
        is_over, flags = q > scored.model.limit, np.zeros(len(bins), bool)
        silent, new_nodes = silence.silent_columns(bins), self._new_nodes()
        due = {*np.flatnonzero(is_over).tolist(), *self.crossings.by_row, *silent, *new_nodes}
        for row in np.flatnonzero(bins.stretch.traffic.present).tolist():
            if not (self.followers or row in due):
                continue
            now, self._flagged_for = bins[row], {}
            if row in new_nodes:
                self._announce(now, new_nodes[row])
            if row in silent:
                self._take_silent(now, silent[row])
            if is_over[row]:
                self._take_flagged(now)
            for crossing in self.crossings.by_row.get(row, ()):
                self._take_crossing(now, crossing)
            self._follow_all(now)
            flags[row] = any(track.end == now.end for track in self._flagged_for)
        for follower in self.followers:
            self._take_peak(follower)
        self.memory.tracks = [follower.track for follower in self.followers]
        return flags

    # Finding

    def _open(self) -> list[Follower]:
        return [follower for follower in self.followers if follower.track.is_open]

    def _spells(self, now: Bin) -> list[Spell]:
        self.memory.tracks = [follower.track for follower in self.followers]
        self.memory.spells = [
            spell for spell in self.memory.spells if now.start - spell.end < self.limits.remembered
        ]
        return self.memory.all_spells(now.start, self.limits)

    def _down(self) -> set[Flow]:
        failed = (
            follower.track for follower in self.followers if follower.track.kind == "link-failure"
        )
        return {
            link for track in failed if track.state != "returning" for link in track.location.links
        }

    def _take_flagged(self, now: Bin) -> None:
        causes = self.bins.causes(now.row)
        # Failed links go first, since they explain the changes on their detours.
        if now.columns.network == "links" and (dark := self.crossings.dark_now(now.row)):
            self._take_crossing(now, dark)
        for cause in causes:
            suspect = finding.Suspect(now, cause)
            if not suspect.has_changed:
                continue
            track = self._holder(now, suspect)
            if track is None:
                change = suspect.change(causes, self._down())
                least = self.min_size.least(cause.measure, self.bins.totals[cause.measure])
                track = self._admit(change, least)
            if track is not None and track not in self._flagged_for:
                self._flagged_for[track] = cause
                track.trigger = track.trigger or suspect.trigger()

    def _holder(self, now: Bin, suspect: finding.Suspect) -> Track | None:
        """The event that plainly has this series' change, so that no new account is needed."""
        for follower in reversed(self._open()):
            track = follower.track
            if failures.is_echo(follower, suspect.columns, suspect.seen):
                return track
            if (
                follower.is_silent
                or follower.share_of(suspect.columns, suspect.sign, suspect.seen.gap) <= 0.5
            ):
                continue
            if suspect.cause.measure not in [side.measure for side in track.sides]:
                continue
            is_told = track in self._flagged_for and len(suspect.columns) <= len(follower.columns)
            is_settled = track.is_sudden and not (
                suspect.seen.is_sudden or now.is_soon_after(track.start)
            )
            if is_told or is_settled:
                return track
        return None

    def _take_crossing(self, now: Bin, crossing: Crossing) -> None:
        bounds = crossing.bounds
        if bounds.rule is not None:
            threshold = float(bounds.rates[0, 0]) if bounds.is_fixed else None
            untold = self._untold(bounds.sign, threshold, is_watched=True)
            keys = [key for key in crossing.keys.tolist() if untold[self.keys.members(key)].any()]
            crossing = Crossing(bounds, np.array(keys, np.intp))
            for change in crossings.on_own_scale(now, crossing, self.keys, self._spells(now)):
                self._admit(change)
            return
        for dark in finding.dark_sets(now, crossing, self.keys):
            untold, spells = self._untold(-1, None, is_watched=False), self._spells(now)
            if now.columns.network == "links":
                for change in finding.of_dark_links(
                    now, dark, untold, crossing, spells, self._down()
                ):
                    self._admit(change)
            elif untold[dark].any():
                for change in finding.of_outages(now, dark, crossing, spells):
                    self._admit(change, must_page=True)

    def _untold(self, sign: int, threshold: float | None, *, is_watched: bool) -> Bools:
        """The columns of which no event says yet that they are out of bounds that way."""
        told = [np.zeros(0, np.intp)]
        for follower in self.followers:
            track = follower.track
            is_grave = (
                track.is_critical
                or track.is_watched
                or track.share_left <= 1 - self.limits.outage_loss
            )
            told += [
                own.columns
                for own in follower.sides
                if (own.side.sign, own.side.threshold) == (sign, threshold)
                and not follower.is_silent
                and (is_grave or threshold is not None)
            ]
        return ~self.bins.columns.mask(np.concatenate(told))

    def _take_silent(self, now: Bin, is_silent: Bools) -> None:
        for follower in self.followers:
            if follower.is_silent:
                is_silent = is_silent & ~now.columns.mask(follower.columns)
        watched = [
            self.keys.members(key)
            for bounds in self.habits.bounds
            if bounds.rule is not None and bounds.sign < 0 and is_silent.any()
            for key in bounds.keys[
                self.keys.rates(now.observed()[None], bounds.keys)[0]
                != self.keys.rates(now.observed()[None], bounds.keys)[0]
            ].tolist()
        ]
        is_watched = now.columns.mask(np.concatenate([np.zeros(0, np.intp), *watched]))
        for change in silence.silences(now, is_silent, is_watched) if is_silent.any() else ():
            self._admit(change)

    def _new_nodes(self) -> dict[int, list[str]]:
        """By the row in which they first carry traffic."""
        columns, cells, found = (
            self.bins.columns,
            self.bins.stretch.cells("bits"),
            dict[int, list[str]](),
        )
        if columns.network == "links":
            return found
        self.memory.new_nodes = {
            node: time
            for node, time in self.memory.new_nodes.items()
            if self.bins.start - time < self.bins.history.span
        }
        told = {node for track in self.memory.tracks for node in track.location.nodes}
        least = self.bins.negligible() if columns.network == "series" else 0
        for node in sorted(
            {*columns.nodes} - {*self.habits.nodes, *self.memory.new_nodes, *told, ""}
        ):
            carries = (cells[:, columns.at(Location.router(node))] > least).any(axis=1)
            if carries.any():
                found.setdefault(int(carries.argmax()), []).append(node)
        return found

    def _announce(self, now: Bin, nodes: Sequence[str]) -> None:
        self.memory.new_nodes |= dict.fromkeys(nodes, now.start)
        lead, *others = (
            Location("series", node) if now.columns.network == "series" else Location.router(node)
            for node in nodes
        )
        place = replace(lead, also=tuple(others))
        rates = np.nan_to_num(now.observed()) * now.columns.at(place)
        order = np.argsort(-rates, kind="stable")[:MAX_CULPRITS].tolist()
        flows = tuple(
            Culprit(*now.columns.flows[column], float(rates[column]), None)
            for column in order
            if rates[column]
        )
        size = float(rates.sum())
        track = Track(
            id=event_id(now.start, f"new {place}"),
            start=now.start,
            end=now.end,
            location=place,
            direction=None,
            kind="new-router",
            peak=Peak(time=now.start, size_bps=size, observed_bps=size, flows=flows),
        )
        track.accept(by_person=False)
        self.closed.append(track)

    # Grouping

    def _admit(
        self, change: Change, least: float = 0.0, *, must_page: bool = False
    ) -> Track | None:
        """The event that tells of `change` from now on; None if it is not real, or too small."""
        now, followers = change.seen.now, self._open()
        narrower = grouping.narrower(change, followers)
        host = None if narrower else grouping.host(change, followers)
        if host and not self._adds_to(host, change):
            return host.track
        if not host and grouping.is_catching_up(change, followers):
            return None
        found = sides_of(change, self._spells(now)) if change.size >= least else None
        if (
            found
            and must_page
            and not change.is_move
            and not any(
                side.critical_size and change.size >= side.critical_size for side in found[0]
            )
        ):
            found = None
        if found is None:
            if change.otherwise:
                return self._admit(change.otherwise, least, must_page=must_page)
            host = host or grouping.host(change, followers)
            return host and host.track
        if host:
            self._add_sides(host, found[0], change)
            return host.track
        follower = self._begin(change, *found)
        if narrower:
            return self._join([*narrower, follower], now, [follower])
        if companions := grouping.companions(follower.track, followers, change):
            return self._join([*companions, follower], now, [*companions, follower])
        return follower.track

    def _adds_to(self, host: Follower, change: Change) -> bool:
        """Whether it shows the event in a further measure, or on a watched key's own scale."""
        track = host.track
        is_new_measure = change.seen.measure not in [side.measure for side in track.sides]
        return is_new_measure or (change.is_watched and not (track.is_watched or track.is_critical))

    def _add_sides(self, host: Follower, sides: Sequence[Side], change: Change) -> None:
        """The event is told in the measure in which it has risen most."""
        track, now = host.track, change.seen.now
        self._take_peak(host)
        added = self._sizes(sides, now)
        old = track.sides[0]
        growth = (
            added[0].size
            * old.baseline.level
            / max(track.extents[0].size * sides[0].baseline.level, 1e-9)
        )
        track.is_watched |= change.is_watched
        if (
            sides[0].measure != old.measure
            and growth > self.limits.most_growth
            and not track.inference
        ):
            track.sides, track.extents = (*sides, *track.sides), [*added, *track.extents]
            track.total, track.residuals = self.bins.totals[sides[0].measure], None
            self._renew(host, now, has_new_peak=True)
        else:
            track.sides, track.extents = (*track.sides, *sides), [*track.extents, *added]
            self._renew(host, now, has_new_peak=False)

    def _sizes(self, sides: Sequence[Side], now: Bin) -> list[Extent]:
        trial = Track(
            id="",
            start=now.start,
            end=now.end,
            location=sides[0].place,
            direction=None,
            peak=Peak(time=now.start),
            sides=tuple(sides),
        )
        reading = Reading(
            trial, Follower(trial, self.bins).sides, self.bins, np.zeros(len(now.columns), bool)
        )
        return [
            Extent(
                float(np.nan_to_num(side.departure[now.row], posinf=1)) or 1.0,
                side.observed[now.row],
            )
            for side in reading.sides
        ]

    def _begin(self, change: Change, sides: tuple[Side, ...], repeats: int) -> Follower:
        now, start = change.seen.now, change.began.start
        basis: Basis = (
            "flows" if now.columns.network != "links" else "routes" if change.inference else "links"
        )
        subject = f"{change.kind} {change.direction} {change.location} {change.seen.measure} {change.parts[0].threshold}"
        track = Track(
            id=event_id(start, subject),
            start=start,
            end=start,
            location=change.location,
            direction=None if change.kind in SILENT_KINDS else change.direction,
            kind=change.kind,
            basis=basis,
            peak=Peak(time=now.start),
            sides=sides,
            extents=self._sizes(sides, now),
            is_sudden=change.seen.is_sudden,
            is_watched=change.is_watched,
            touched=change.touched,
            inference=change.inference,
            alternatives=change.alternatives,
            carried=change.carried,
            total=self.bins.totals[change.seen.measure],
            repeats=repeats,
        )
        self.followers.append(follower := Follower(track, self.bins))
        return self._renew(follower, now, has_new_peak=True)

    def _join(self, followers: Sequence[Follower], now: Bin, accounts: Sequence[Follower]) -> Track:
        """The first of `followers` goes on for all, with the sides of `accounts`."""
        for follower in followers:
            self._take_peak(follower)
        told = sorted(
            (follower.track for follower in accounts), key=lambda track: -track.peak.change
        )
        first, *others = (follower.track for follower in followers)
        lead = replace(told[0])
        location = grouping.joint_location(told) if told[1:] else lead.location
        sides = tuple(side for track in told for side in track.sides)
        sizes = [size for track in told for size in track.extents]
        touched = tuple(load for track in told for load in track.touched)
        first.location, first.sides, first.extents, first.touched, first.bins = (
            location,
            sides,
            sizes,
            touched,
            0,
        )
        first.direction, first.kind, first.basis = lead.direction, lead.kind, lead.basis
        first.inference, first.carried, first.repeats = lead.inference, lead.carried, lead.repeats
        first.is_sudden, first.total, first.alternatives = (
            lead.is_sudden,
            lead.total,
            lead.alternatives,
        )
        for follower, other in zip(followers[1:], others, strict=True):
            first.is_watched |= other.is_watched
            first.trigger, first.peak_score = (
                first.trigger or other.trigger,
                max(first.peak_score, other.peak_score),
            )
            if other.paged_at and not first.is_critical:
                first.severe_for, first.severe_until = other.severe_for, other.severe_until
                first.page(other.paged_at)
            if other in self._flagged_for:
                self._flagged_for.setdefault(first, self._flagged_for.pop(other))
            other.merge()
            self._drop(follower)
            if (
                other.end > other.start
            ):  # else it began in this very bin, and nobody has heard of it
                self.closed.append(other)
        if first.end == first.start:
            first.start = first.end = min(track.start for track in (first, *others))
        return self._renew(followers[0], now, has_new_peak=True).track

    def _renew(self, follower: Follower, now: Bin, *, has_new_peak: bool) -> Follower:
        """After a track's sides have changed."""
        renewed = Follower(follower.track, self.bins)
        self.followers[self.followers.index(follower)] = renewed
        self._read_again(renewed)
        if has_new_peak:
            track = renewed.track
            reading = Reading(track, renewed.sides, self.bins, np.zeros(len(now.columns), bool))
            peak = peak_at(renewed, now)
            track.peak = replace(peak, change=max(peak.change, reading.change(now.row)))
            track.share_left = float(np.nan_to_num(reading.sides[0].left[now.row]))
        return renewed

    def _drop(self, follower: Follower) -> None:
        self.followers.remove(follower)
        self._read_again(follower)

    def _read_again(self, changed: Follower) -> None:
        """Have the events that share flows with `changed` read them anew."""
        is_shared = self.bins.columns.mask(changed.columns)
        for follower in self.followers:
            if follower.reading is not None and is_shared[follower.columns].any():
                follower.reading = None

    # Following

    def _reading(self, follower: Follower) -> Reading:
        """An event is judged by the flows that newer ones leave it."""
        if follower.reading is None:
            newer = self.followers[self.followers.index(follower) + 1 :]
            taken = [
                other.columns for other in newer if other.track.is_open and not other.is_silent
            ]
            is_taken = self.bins.columns.mask(np.concatenate([np.zeros(0, np.intp), *taken]))
            follower.reading = Reading(
                follower.track, follower.sides, self.bins, is_taken & (not follower.is_silent)
            )
        return follower.reading

    def _follow_all(self, now: Bin) -> None:
        for follower in [
            follower for follower in self.followers if follower.track.direction == "moved"
        ]:
            self._reading(follower)
            if change := finding.lost_move(now, follower):
                self._admit(change, self.min_size.least("bits", self.bins.totals["bits"]))
        for follower in list(self.followers):
            self._follow(follower, now)

    def _follow(self, follower: Follower, now: Bin) -> None:
        track, reading, limits = follower.track, self._reading(follower), self.limits
        cause, was_open = self._flagged_for.get(track), track.is_open
        if (seen := reading.sighting(now.row, is_flagged=cause is not None)) is None:
            track.end = max(track.end, now.end if track.end == track.start else track.end)
            return
        track.follow(seen, now.end, self.bins.step, limits)
        track.end = max(track.end, track.start + self.bins.step)
        if was_open and track.end == now.end and seen.presence != "gone":
            reading.learn(now.row)
            if (change := reading.change(now.row)) > track.peak.change:
                track.peak, follower.peak_row = replace(track.peak, change=change), now.row
            if cause is not None:
                self._note_flag(track, cause, now, max(change, 0))
            if track.is_too_old(seen, limits) and not self.is_raised(track):
                track.accept(by_person=False)
        if was_open and not track.is_open:
            self._take_peak(follower)
            self.closed.append(replace(track))
            self._read_again(follower)
            track.residuals = None
        if not track.is_open and (
            track.has_gone(now.end, self.bins.step, limits) or track.is_normal_now(now.end, limits)
        ):
            if track.state == "recovered" or (
                track.by_person and now.start - track.end < limits.accepted_return
            ):
                self.memory.spells += spells_of(track)
            self._drop(follower)

    def _take_peak(self, follower: Follower) -> None:
        if follower.peak_row is not None:
            peak = peak_at(follower, self.bins[follower.peak_row])
            follower.track.peak, follower.peak_row = (
                replace(peak, change=follower.track.peak.change),
                None,
            )

    def _note_flag(self, track: Track, cause: Cause, now: Bin, size: float) -> None:
        track.peak_score = max(track.peak_score, cause.score)
        if cause.measure != track.peak.measure:
            return
        flows = now.columns.flows
        own = track.residuals = track.residuals or Residuals(flows, np.zeros((3, len(flows))))
        if own.flows != flows:
            own.flows, own.sums = flows, pick(own.sums, columns_of(flows, own.flows), 0)
        own.sums += [
            np.nan_to_num(now.observed(cause.measure) - cause.expected),
            cause.expected,
            cause.spread,
        ]
        own.bins += 1
        if (position := (now.start - track.start) // self.bins.step) < _MAX_SIZES:
            own.sizes += [0.0] * (position - len(own.sizes)) + [size]
