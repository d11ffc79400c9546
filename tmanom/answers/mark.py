"""A person's verdict on an event, and what it means for that event and for later ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from tmanom.answers.store import VERSION, Answer, Answers, author
from tmanom.errors import InputError
from tmanom.events.event import STALE_FEED, Direction, Event, Marked, Severity, Verdict
from tmanom.events.parameters import EventParameters
from tmanom.events.rules.rule import with_severity
from tmanom.options import one_of
from tmanom.traffic.measures import Measure

# Multiple of the marked size that is still about that size: no backup is the same on two nights.
SIZE_ALLOWANCE = 1.5
# Multiple of the known size at which an open event escalates. The daily cycle can double a change.
ESCALATION = 3
# The same change for much longer is a larger one. Short ones get an hour more, at least.
_LENGTH_ALLOWANCE, _SPARE_TIME = 2, timedelta(hours=1)
# Share of a change that must lie on the marked flows, if its place is told in another way.
_SAME_FLOWS = 0.8
# Share of its traffic that a dark place has lost. That is never just a somewhat larger fall.
_DARK = 0.9


class Mark(Answer, frozen=True, kw_only=True):
    """It has its event's id, and holds all that it needs of the event, which may be forgotten."""

    verdict: Verdict
    note: str
    author: str
    time: datetime
    is_acknowledged: bool

    # The event when it was marked
    start: datetime
    end: datetime
    ongoing: bool
    kind: str
    where: str
    location: dict[str, Any]
    direction: Direction | None
    severity: Severity
    measure: Measure
    size: float  # in that measure
    size_bps: float
    lost: float  # the share of its place's traffic
    flows: tuple[tuple[str, str], ...]

    @classmethod
    def of(
        cls, event: Event, verdict: Verdict, note: str, time: datetime, earlier: Mark | None = None
    ) -> Mark:
        """Saying that an acknowledged event is real does not make it page again."""
        was_acknowledged = earlier is not None and earlier.acknowledges(event)
        return cls(
            version=VERSION,
            id=event.id,
            verdict=verdict,
            note=note,
            author=author(),
            time=time,
            is_acknowledged=verdict == "acknowledged" or was_acknowledged,
            start=event.start.to_pydatetime(),
            end=event.end.to_pydatetime(),
            ongoing=event.ongoing,
            kind=event.kind,
            where=event.where,
            location=event.location.record(),
            direction=event.direction,
            severity=event.severity,
            measure=event.measure,
            size=float(event.size),
            size_bps=float(event.size_bps),
            lost=_lost(event),
            flows=tuple((culprit.origin, culprit.destination) for culprit in event.flows),
        )

    @property
    def shown(self) -> Marked:
        return Marked(self.id, self.verdict, self.note, self.author)

    @property
    def excuses(self) -> bool:
        """Whether such changes no longer page. Nothing excuses a monitor that is blind."""
        return self.verdict in ("expected", "false") and self.kind != STALE_FEED

    @property
    def longest(self) -> timedelta:
        length = self.end - self.start
        return max(_LENGTH_ALLOWANCE * length, length + _SPARE_TIME)

    def most_lost(self, allowance: float = SIZE_ALLOWANCE) -> float:
        return min(allowance * self.lost, _DARK if self.lost < _DARK else 1)

    def lasting_until(self, end: datetime) -> Mark:
        """An event that was marked while it was open has gone on since."""
        return msgspec.structs.replace(self, end=end)

    def acknowledges(self, event: Event) -> bool:
        """Whether `event` is the one that was acknowledged, and has not escalated since."""
        is_graver = (self.severity, event.severity) == ("warning", "critical")
        is_own = self.is_acknowledged and event.id == self.id
        return is_own and not is_graver and self._holds(event, ESCALATION)

    def covers(self, event: Event) -> bool:
        """Whether `event` is the excused change, here or again, and no larger."""
        if not (self.excuses and self._holds(event, SIZE_ALLOWANCE)):
            return False
        return event.id == self.id or (
            self._recurs_in(event) and event.end - event.start <= self.longest
        )

    def raises(self, event: Event) -> bool:
        """Whether `event` is to page although it is a repeat: a person has drawn the line."""
        if self.severity != "critical" or not (event.repeats and self._recurs_in(event)):
            return False
        if self.verdict == "real":
            return SIZE_ALLOWANCE * event.size >= self.size
        return self.excuses and not self.covers(event) and event.size >= self.size

    def _recurs_in(self, event: Event) -> bool:
        is_told_by_kind = event.is_fault or event.kind == "link-failure"
        is_of_its_kind = event.kind == self.kind or not is_told_by_kind
        return is_of_its_kind and event.start > self.start and self._is_alike(event)

    def _is_alike(self, event: Event) -> bool:
        if (event.direction, event.measure) != (self.direction, self.measure):
            return False
        return event.location.record() == self.location or self._has_flows_of(event)

    def _holds(self, event: Event, allowance: float) -> bool:
        if not self._is_alike(event):
            return False
        # A fall is judged by its share: the same outage is far larger at noon than at night.
        if (lost := _lost(event)) and self.lost:
            return lost <= self.most_lost(allowance)
        return event.size <= allowance * self.size

    def _has_flows_of(self, event: Event) -> bool:
        """A backup may be told as `A->B` on one night and as `to B` on the next."""
        if event.location.scope in ("network", "move") or event.basis != "flows" or event.rates:
            return False
        change = sum(
            (culprit.observed_bps or 0) - (culprit.expected_bps or 0)
            for culprit in event.flows
            if culprit.flow in self.flows
        )
        return abs(change) >= _SAME_FLOWS * event.size > 0


def _lost(event: Event) -> float:
    if event.direction != "down" or event.rates or not event.expected_bps:
        return 0.0
    return float(1 - (event.observed_bps or 0) / event.expected_bps)


def _may_page(event: Event) -> bool:
    """A warning that no rule has judged, and that has lasted for someone to look at it."""
    is_plain = event.severity == "warning" and event.rule is None and not event.is_fault
    has_lasted = event.end - event.start >= EventParameters().page_after
    return is_plain and has_lasted and event.critical_start is None


def marks_with(state: Path, *verdicts: Verdict) -> list[Mark]:
    if marks := [mark for mark in Answers(state, Mark).load() if mark.verdict in verdicts]:
        return marks
    raise InputError(
        f"{state} is a folder, but no monitor's state with an event marked {one_of(verdicts)}. "
        "Give a table, or record verdicts with `tmanom mark`."
    )


class Marks:
    def __init__(self, marks: Sequence[Mark] = ()) -> None:
        self.by_id = {mark.id: mark for mark in marks}

    def apply(self, event: Event) -> Event:
        """`event` as a warning if a mark covers it. Its own mark overrules those of others."""
        own = self.by_id.get(event.id)
        marks = self.by_id.values()
        excusing = [own] if own and own.verdict != "acknowledged" else marks
        if mark := next((mark for mark in excusing if mark.covers(event)), None):
            event = replace(with_severity(event, "warning"), mark=mark.shown, acknowledged=True)
        elif _may_page(event) and any(mark.raises(event) for mark in marks):
            event = with_severity(event, "critical")
        return self.show(event)

    def show(self, event: Event) -> Event:
        """`event` with its own mark as that is now, or else the one that covered it."""
        if own := self.by_id.get(event.id):
            is_known = own.acknowledges(event) or own.covers(event)
            return replace(event, mark=own.shown, acknowledged=is_known)
        is_undone = event.mark is not None and event.mark.event_id == event.id
        return replace(event, mark=None, acknowledged=False) if is_undone else event
