"""Take scored bins in order: ask the finders what began, and follow every open event."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Bools
from tmanom.detector.min_size import MinSize
from tmanom.events import finding
from tmanom.events.bins import Bin
from tmanom.events.finders import crossings, failures, newcomers, remains, silence
from tmanom.events.finders.crossings import Crossing, Crossings
from tmanom.events.finders.habits import Habits
from tmanom.events.finders.keys import Keys
from tmanom.events.open_events import OpenEvents
from tmanom.events.parameters import MOST
from tmanom.events.rules.rule import Rules
from tmanom.events.track import Track


class Tracker:
    """For the bins of one day. How the bins are split over trackers changes nothing."""

    def __init__(
        self, events: OpenEvents, *, habits: Habits, keys: Keys, rules: Rules, min_size: MinSize
    ) -> None:
        self.events, self.memory, self.bins = events, events.memory, events.bins
        self.habits, self.keys, self.min_size = habits, keys, min_size
        self.crossings = Crossings(self.bins, habits.bounds, keys, rules)

    def run(self) -> Bools:
        """Which bins are flagged: those over the limit whose change an event holds."""
        bins, scored, events = self.bins, self.bins.scored, self.events
        is_over = scored.q[bins.first : bins.first + len(bins)] > scored.model.limit
        silent, new_nodes = silence.silent_columns(bins), self._new_nodes()
        due = {*np.flatnonzero(is_over).tolist(), *self.crossings.by_row, *silent, *new_nodes}
        flags = np.zeros(len(bins), bool)
        for row in np.flatnonzero(bins.stretch.traffic.present).tolist():
            if not (events.followers or row in due):
                continue
            now = bins[row]
            if row in new_nodes:
                self._take_new(now, new_nodes[row])
            if row in silent:
                self._take_silent(now, silent[row])
            if is_over[row]:
                self._take_flagged(now)
            for crossing in self.crossings.by_row.get(row, ()):
                self._take_crossing(now, crossing)
            self._take_lost_moves(now)
            flags[row] = events.follow(now)
        events.take_peaks()
        return flags

    def _new_nodes(self) -> dict[int, list[str]]:
        memory, oldest = self.memory, self.bins.start - self.bins.history.span
        memory.new_nodes = {node: time for node, time in memory.new_nodes.items() if time > oldest}
        followed = {node for track in memory.tracks for node in track.location.nodes}
        return newcomers.first_rows(self.bins, {*self.habits.nodes, *memory.new_nodes, *followed})

    def _take_new(self, now: Bin, nodes: Sequence[str]) -> None:
        self.memory.new_nodes |= dict.fromkeys(nodes, now.start)
        self.events.closed.append(newcomers.announced(now, nodes))

    def _take_silent(self, now: Bin, is_silent: Bools) -> None:
        told = [follower.columns for follower in self.events.followers if follower.is_silent]
        if not (is_silent := is_silent & ~now.columns.mask(*told)).any():
            return
        watched = []
        for bounds in self.habits.bounds:
            if bounds.rule is not None and bounds.sign < 0:
                lacks_values = np.isnan(self.keys.rates(now.observed()[None], bounds.keys)[0])
                watched += [self.keys.members(key) for key in bounds.keys[lacks_values].tolist()]
        for change in silence.silences(now, is_silent, now.columns.mask(*watched)):
            self.events.admit(change)

    def _take_flagged(self, now: Bin) -> None:
        causes = self.bins.causes(now.row)
        # Failed links go first, since they explain the changes on their detours.
        if now.columns.network == "links" and (dark := self.crossings.dark_now(now.row)):
            self._take_crossing(now, dark)
        # The detector's forecasts take a while to settle after a large change has ended.
        is_after_page = any(
            track.state == "returning" and track.is_critical and now.is_soon_after(track.end)
            for track in self.memory.tracks
        )
        for cause in causes:
            is_beside_event = is_after_page or bool(self.events.flagged_for)
            suspect = finding.Suspect(now, cause, is_beside_event=is_beside_event)
            if not suspect.has_changed:
                continue
            if (track := self._holder(now, suspect)) is None:
                if now.columns.network == "links" and suspect.is_rebound(self.events.spells(now)):
                    continue
                least = self.min_size.least(cause.measure, self.bins.totals[cause.measure])
                track = self.events.admit(suspect.change(causes, self.events.down()), least)
            if track is not None:
                self.events.flagged_for.setdefault(track, cause)
                track.trigger = track.trigger or suspect.trigger()

    def _holder(self, now: Bin, suspect: finding.Suspect) -> Track | None:
        """The event that plainly has this series' change, so that no new account is needed."""
        for follower in reversed(self.events.open()):
            track, seen = follower.track, suspect.seen
            if failures.is_echo(follower, suspect.columns, seen):
                return track
            if follower.is_silent or not follower.has_measure(seen.measure):
                continue
            if follower.share_of(suspect.columns, suspect.sign, seen.gap) <= MOST:
                continue
            is_narrower = len(suspect.columns) <= len(follower.columns)
            is_new_step = seen.is_sudden or now.is_soon_after(track.start)
            if is_narrower and track in self.events.flagged_for:
                return track
            if track.is_sudden and not is_new_step:
                return track
        return None

    def _take_crossing(self, now: Bin, crossing: Crossing) -> None:
        events, bounds = self.events, crossing.bounds
        if bounds.rule is not None:
            is_untold = self._untold(bounds.sign, bounds.threshold)
            keys = [
                key for key in crossing.keys.tolist() if is_untold[self.keys.members(key)].any()
            ]
            crossing = Crossing(bounds, np.array(keys, np.intp))
            for change in crossings.on_own_scale(now, crossing, self.keys, events.spells(now)):
                events.admit(change)
            return
        for dark in finding.dark_sets(now, crossing, self.keys):
            is_untold, spells = self._untold(-1, None), events.spells(now)
            if now.columns.network == "links":
                for change in finding.of_dark_links(
                    now,
                    dark,
                    is_untold=is_untold,
                    crossing=crossing,
                    spells=spells,
                    down=events.down(),
                ):
                    events.admit(change)
            elif is_untold[dark].any() and (outage := finding.outage(now, dark, crossing, spells)):
                events.admit(outage, must_page=True)

    def _untold(self, sign: int, threshold: float | None) -> Bools:
        """The columns of which no event says yet that they are out of bounds that way."""
        told = []
        for follower in self.events.followers:
            track = follower.track
            is_out = track.is_out(self.bins.limits)
            is_grave = track.is_critical or track.is_watched or is_out or threshold is not None
            if is_grave and not follower.is_silent:
                told += [
                    own.columns
                    for own in follower.sides
                    if (own.side.sign, own.side.threshold) == (sign, threshold)
                ]
        return ~self.bins.columns.mask(*told)

    def _take_lost_moves(self, now: Bin) -> None:
        events, least = self.events, self.min_size.least("bits", self.bins.totals["bits"])
        for follower in list(events.followers):
            if follower.track.direction != "moved" or follower not in events.followers:
                continue
            if follower.track.is_open and (change := remains.failed_move(now, follower)):
                events.retell(follower, change)
            elif change := remains.lost_move(now, follower, events.reading(follower)):
                events.admit(change, least)
