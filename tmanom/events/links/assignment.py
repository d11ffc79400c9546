"""Give each cause of a flagged bin of loads, and each dark link, to an event."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, or_zero
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.assignment import BaseAssignment
from tmanom.events.bins import RECENT
from tmanom.events.changes import Changes
from tmanom.events.faults import least_silence
from tmanom.events.links.attribution import attribute
from tmanom.events.links.failures import dark_links, draining, failures
from tmanom.events.links.open_event import LinkEvent, LinkSide
from tmanom.events.links.pattern import Pattern
from tmanom.events.open_event import OpenEvent
from tmanom.traffic.matrix import Flow


class LinkAssignment(BaseAssignment):
    """One bin that was flagged, or in which links are nearly empty."""

    _has_taken = False  # the first cause stands for the bin

    def take(self, low: Sequence[int], sunk: Sequence[OpenEvent], *, is_flagged: bool) -> None:
        """`low` are the links far below their usual load; `sunk`, falls that became outages."""
        for each in [each for each in self._known() if each in sunk]:
            self._take_sunk(each)
        if is_flagged:
            self.read_causes()
        # Failures go first: they explain the changes on their detours.
        links, down = self.now.model.flows, self._down()
        if low := [each for each in low if links[each] not in down]:
            self._take_low(np.isin(np.arange(len(links)), low))
        for cause in self.causes:
            self._take(cause, self._plainest(cause))

    def _plainest(self, cause: Cause) -> Ints:
        """The links of a cause that show it best. A node's routes may cross nearly all links."""
        changes = Changes(self.now, cause.expected, cause.spread, ())
        own = (changes.change / changes.noise)[cause.columns]
        own = own if cause.rose else -own
        return (
            cause.columns if cause.level == "shift" else cause.columns[2 * own > max(own.max(), 0)]
        )

    def _take_sunk(self, accepted: LinkEvent) -> None:
        """The outage opens in the place of the accepted fall, and with its normal."""
        self.events.remove(accepted)
        now, side = self.now, accepted.side
        side = LinkSide.measured(now, side.pattern, side.normal(now), side.noise)
        self._begin(self._loss(accepted.columns), side, is_slow=False).backdate(now.start)

    def _take_low(self, low: Bools) -> None:
        """Unless the bin is flagged, a link must be dark for longer than a missed poll."""
        now, length = self.now, 1 if self.causes else least_silence(self.now.bins.traffic)
        for each in self._open():
            if each.pattern.is_failure:  # if it has failed again, the event takes that up
                low &= ~each.side.vital
        dark, empty = (low & each for each in dark_links(now, length))
        if empty.any():
            self._take_empty(empty, length)
        down = self._down()
        dark &= [each not in down for each in now.model.flows] & (self.recent > now.bins.negligible)
        if dark.any() and not self.causes:
            self._take(self._loss(np.flatnonzero(dark)), np.flatnonzero(dark), since=length)

    def _take_empty(self, empty: Bools, length: int) -> None:
        now, usual = self.now, self.now.on(self.now.model.usual_day)
        # A link fails within a bin, whose loads are no normal, and may have opened an event.
        since, before = now.start - length * now.bins.step, now.bins.before(now.row)[-length - 1]
        begun = [each for each in self._open() if each.event.start >= since]
        before = np.where(np.isnan(before), self.recent, before)
        before = np.where(empty & (before < tuning.DARK * usual), usual, before)
        changes = Changes(now, before, self.spread, ())
        for pattern in failures(changes, empty, self._down()):
            side = LinkSide.measured(now, pattern, changes.reference, changes.noise)
            causes = [each for each in self.causes if pattern.touched[each.columns].any()]
            cause = causes[0] if causes else self._loss(np.flatnonzero(side.vital))
            if parts := [
                each
                for each in begun
                if each in self._open()
                and not each.pattern.is_failure
                and pattern.covers(each.pattern.loads, each.pattern.touched)
            ]:
                self._restate(parts, side, cause)
                parts[0].is_slow = False
            else:  # however small the link, the network is now without it
                opened = self._begin(cause, side, is_slow=False)
                if not causes:
                    opened.backdate(now.end - length * now.bins.step)

    def _loss(self, links: Ints) -> Cause:
        """For a loss that no score has told of."""
        return Cause("flow", links, False, "short", 0.0, self.recent, self.spread)

    def _take(self, cause: Cause, links: Ints, since: int = 0) -> None:
        if not len(links):
            return
        is_first, cause = not self._has_taken, cause._replace(columns=links)
        self._has_taken = True
        reference = self.explained.reference(cause.expected)
        rest = self.explained.rest(cause, reference)
        change = or_zero(self.now.observed - cause.expected)
        own = np.isin(np.arange(len(change)), cause.columns)
        if 2 * rest <= 1:
            self.is_large |= bool(np.abs(change[own]).max() >= self.least_size)
            hosts = [each for each in self._open() if each.pattern.covers(change, own)]
            if hosts:
                self._join(min(hosts, key=lambda each: len(each.columns)), cause)
        elif since or is_first or cause.score * rest**2 >= 1:
            changes, is_slow = self._changes(cause, reference)
            if changes.change[cause.columns].any():
                self._place(cause, changes, since, is_slow=is_slow)

    def _changes(self, cause: Cause, reference: Floats) -> tuple[Changes, bool]:
        """A sudden change is told best against the loads of just before. And whether it is slow."""
        slow = Changes(self.now, reference, cause.spread, ())
        sudden = Changes(self.now, self.explained.reference(self.recent), self.spread, ())
        whole, step = slow.change[cause.columns], sudden.change[cause.columns]
        is_slow = bool(step @ whole <= (1 - tuning.MINOR) * (whole @ whole))
        return slow if is_slow else sudden, is_slow

    def _place(self, cause: Cause, changes: Changes, since: int, *, is_slow: bool) -> None:
        """Open an event for a change that none explains, unless it belongs to one all the same."""
        pattern = self._attribute(changes, cause.columns)
        size = self._size(pattern, changes)
        if size <= 0 or size < self.least_size:
            return
        self.is_large = True
        if hosts := [
            each for each in self._open() if self._is_part(pattern, size, each, is_slow=is_slow)
        ]:
            self._join(hosts[0], cause)
        elif since or not self._is_in_doubt(pattern, size, is_slow=is_slow):
            side = LinkSide.measured(self.now, pattern, changes.reference, changes.noise)
            opened = self._begin(cause, side, is_slow=is_slow)
            if since:
                opened.backdate(self.now.end - since * self.now.bins.step)

    def _attribute(self, changes: Changes, links: Ints) -> Pattern:
        pattern = draining(changes)
        if pattern is not None and pattern.covers(
            changes.change, np.isin(np.arange(len(changes.change)), links)
        ):
            return pattern
        return attribute(changes, links, self._down())

    def _is_in_doubt(self, pattern: Pattern, size: float, *, is_slow: bool) -> bool:
        """Whether this may be only an echo of another change, in what the detector expects."""
        now = self.now
        if is_slow and pattern.location.scope == "network":  # it must also leave the usual behind
            usual = now.on(now.model.usual_day)
            if pattern.weights @ or_zero(now.observed - usual) < tuning.MINOR * size:
                return True
        edges = (each.seen_until if each.is_back else each.event.start for each in self._known())
        if not (self.strongest or any(now.start - each < RECENT for each in edges)):
            return False
        step = pattern.weights @ or_zero(now.observed - self.explained.reference(self.recent))
        # A large change also scores on the routes that overlap its own.
        is_faint = bool(self.strongest) and size < tuning.GATE * pattern.noise
        return bool(is_faint or step < tuning.MINOR * size)

    def _is_part(self, pattern: Pattern, size: float, event: LinkEvent, *, is_slow: bool) -> bool:
        known = event.pattern
        if (known.location, known.direction) == (pattern.location, pattern.direction):
            return True
        if known.is_failure:
            # Until the detector has learned the detours, it is wrong on other links too.
            is_new = self.now.start - event.event.start < pd.Timedelta(hours=tuning.LONG_MEMORY)
            added = np.abs(event.side.level[known.touched & pattern.touched]).max(initial=0)
            least = max(tuning.MINOR * added, tuning.DARK * event.event.size_bps)
            is_minor = is_slow or size < least  # the traffic on a detour varies, too
            is_on = event.is_young(self.now) and known.covers(pattern.loads, pattern.touched)
            return is_on or (is_new and is_minor)
        if known.is_like(pattern):
            return True
        if event.is_young(self.now) and known.overlaps(pattern):
            return True
        return is_slow and known.covers(pattern.loads, pattern.touched)

    def _join(self, event: LinkEvent, cause: Cause) -> None:
        """An event that has grown since it was attributed is plainer now, and is so again."""
        if event in self.strongest:
            return
        self.strongest[event] = cause
        if event.pattern.is_failure:
            return
        normal = np.where(np.isnan(event.side.before), self.recent, event.side.normal(self.now))
        changes = Changes(self.now, self.explained.beside([event], normal), cause.spread, ())
        if self._size(event.pattern, changes) <= event.attributed_at:
            return
        pattern = self._attribute(changes, event.columns)
        has_grown = (1 - tuning.MINOR) * self._size(pattern, changes) > event.attributed_at
        if has_grown and pattern.weights @ event.pattern.loads > 0:
            side = LinkSide.measured(self.now, pattern, changes.reference, changes.noise)
            alike = (each for each in self._open() if each is not event and each.is_young(self.now))
            self._restate(
                [event, *(each for each in alike if pattern.is_like(each.pattern))], side, cause
            )

    def _begin(self, cause: Cause, side: LinkSide, *, is_slow: bool) -> LinkEvent:
        self.events.append(opened := LinkEvent.begin(self.now, cause, side, is_slow=is_slow))
        self._note(opened, cause)
        return opened

    def _restate(self, events: Sequence[LinkEvent], side: LinkSide, cause: Cause) -> None:
        first, *others = events
        first.restate(side)
        self.merged += others
        self._note(first, cause)

    def _note(self, event: LinkEvent, cause: Cause) -> None:
        self.is_large, self.strongest[event] = True, cause
        event.attributed_at = float(event.pattern.weights @ event.side.level)
        self.explained.add(event, event.bounds(self.now))

    def _size(self, pattern: Pattern, changes: Changes) -> float:
        return float(pattern.weights @ changes.change)

    def _down(self) -> set[Flow]:
        failed = (each for each in self._known() if each.pattern.is_failure and not each.is_back)
        return {link for each in failed for link in each.location.links}

    def _known(self) -> list[LinkEvent]:
        return [
            each for each in self.events if isinstance(each, LinkEvent) and each not in self.merged
        ]

    def _open(self) -> list[LinkEvent]:
        return [each for each in self._known() if each.is_open]
