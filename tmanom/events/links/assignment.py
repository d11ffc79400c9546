"""Give each cause of a flagged bin of loads, and each dark link, to an event."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tmanom.arrays import Bools, Floats
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.assignment import BaseAssignment
from tmanom.events.changes import Changes
from tmanom.events.faults import least_silence
from tmanom.events.links.attribution import attribute
from tmanom.events.links.failures import dark_links, failures
from tmanom.events.links.open_event import LinkEvent, LinkSide
from tmanom.events.links.pattern import Pattern
from tmanom.events.open_event import OpenEvent
from tmanom.traffic.matrix import Flow


class LinkAssignment(BaseAssignment):
    """One bin that was flagged, or in which links are nearly empty."""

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
            self._take(cause)

    def _take_sunk(self, accepted: LinkEvent) -> None:
        """The outage opens in the place of the accepted fall, and with its normal."""
        self.events.remove(accepted)
        now, side = self.now, accepted.side
        cause = Cause("flow", accepted.columns, False, "short", 0.0, self.recent, self.spread)
        side = LinkSide.measured(now, side.pattern, side.normal(now), side.noise)
        self._begin(cause, side, is_slow=False).backdate(now.start)

    def _take_low(self, low: Bools) -> None:
        """Unless the bin is flagged, a link must be dark for longer than a missed poll."""
        now, length = self.now, 1 if self.causes else least_silence(self.now.bins.traffic)
        mended = [each for each in self._known() if each.pattern.is_failure and each.is_back]
        earlier = np.full(len(low), np.nan)  # the normal of links that failed not long ago
        for each in mended:
            if each.is_open:  # it takes them up again
                low &= ~each.side.vital
            earlier[each.side.vital] = each.side.normal(now)[each.side.vital]
        dark = low & dark_links(now, length, earlier)
        for each in range(1, least_silence(now.bins.traffic) + 1) if self.causes else ():
            dark |= low & dark_links(now, each, earlier)
        if not dark.any():
            return
        # A link fails within a bin, whose loads may have opened an event already.
        begun = [
            each
            for each in self._open()
            if each.is_young(now)
            and not each.pattern.is_failure
            and (each.pattern.loads[dark] < 0).any()
        ]
        reference = self.explained.beside([*begun, *mended], self.recent)
        reference = np.where(dark, np.fmax(self.recent, earlier), reference)
        changes = Changes(now, reference, self.spread, ())
        cause = Cause("flow", np.flatnonzero(dark), False, "short", 0.0, self.recent, self.spread)
        for pattern in failures(changes, dark, self._down()):
            cause_of = next(
                (each for each in self.causes if pattern.touched[each.columns].any()), cause
            )
            side = LinkSide.measured(now, pattern, reference, changes.noise)
            own = [
                each
                for each in begun
                if each in self._open() and pattern.touched[each.columns].any()
            ]
            if own:
                self._restate(own, side, cause_of)
                own[0].is_slow = False
            elif self._size(pattern, changes) >= self.least_size:
                opened = self._begin(cause_of, side, is_slow=False)
                if cause_of is cause:
                    opened.backdate(now.end - length * now.bins.step)
        down = self._down()
        lost = dark & [each not in down for each in now.model.flows]
        if (lost := lost & (reference > now.bins.negligible)).any() and not self.causes:
            self._take(cause._replace(columns=np.flatnonzero(lost)), since=length)

    def _take(self, cause: Cause, since: int = 0) -> None:
        reference = self.explained.reference(cause.expected)
        rest = self.explained.rest(cause, reference)
        change = np.nan_to_num(self.now.observed - cause.expected)
        own = np.isin(np.arange(len(change)), cause.columns)
        if 2 * rest <= 1:
            self.is_large |= bool(np.abs(change[own]).max() >= self.least_size)
            hosts = [each for each in self._open() if each.pattern.covers(change, own)]
            if hosts and not (host := min(hosts, key=lambda each: len(each.columns))).is_back:
                self._join(host, cause)
        elif since or cause is self.causes[0] or cause.score * rest**2 >= 1:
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
        pattern = attribute(changes, cause.columns, self._down())
        size = self._size(pattern, changes)
        if size <= 0 or size < self.least_size:
            return
        self.is_large = True
        if hosts := [
            each for each in self._open() if self._is_part(pattern, each, is_slow=is_slow)
        ]:
            self._join(hosts[0], cause)
        elif since or not self.strongest or not is_slow:  # beside another, it may be a drift
            side = LinkSide.measured(self.now, pattern, changes.reference, changes.noise)
            opened = self._begin(cause, side, is_slow=is_slow)
            if since:
                opened.backdate(self.now.end - since * self.now.bins.step)

    def _is_part(self, pattern: Pattern, event: LinkEvent, *, is_slow: bool) -> bool:
        known = event.pattern
        if (known.location, known.direction) == (pattern.location, pattern.direction):
            return True
        if known.is_failure:  # a sudden change beside a settled failure is an event of its own
            is_on = 2 * np.abs(pattern.loads[known.touched]).sum() > np.abs(pattern.loads).sum()
            return bool(is_on) and (is_slow or event.is_young(self.now))
        is_alongside = event.is_young(self.now) or is_slow
        return known.is_like(pattern) or (
            is_alongside and known.covers(pattern.loads, pattern.touched)
        )

    def _join(self, event: LinkEvent, cause: Cause) -> None:
        """An event that has grown since it was attributed is plainer now, and is so again."""
        if event in self.strongest:
            return
        self.strongest[event] = cause
        if event.pattern.is_failure or not (event.is_young(self.now) or event.is_slow):
            return
        normal = np.where(np.isnan(event.side.before), self.recent, event.side.normal(self.now))
        changes = Changes(self.now, self.explained.beside([event], normal), cause.spread, ())
        if not changes.change[event.columns].any():
            return
        pattern = attribute(changes, event.columns, self._down())
        has_grown = (1 - tuning.MINOR) * self._size(pattern, changes) > event.attributed_at
        if has_grown and pattern.weights @ event.pattern.loads > 0:
            side = LinkSide.measured(self.now, pattern, changes.reference, changes.noise)
            self._restate([event], side, cause)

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
