"""Every event, under an id that is announced as it opens, escalates and closes.

Whoever follows an event knows it by an *alias*, for as long as it lasts. That is its id, unless
a rebuilt detector found it again under another, or an earlier event has had that id. An event
that has closed here keeps its alias until its follower has let go of it too.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tmanom.detector.thresholds import QUIET_GAP
from tmanom.events.event import Event, event_id, fields_of
from tmanom.monitor.state.announcement import Announcement
from tmanom.monitor.state.notices import STALE, Notice, Recorded, is_fault
from tmanom.monitor.state.outbox import Outbox
from tmanom.monitor.state.store import Store, seconds, timestamp

MAX_EVENTS = 10_000
_LOSSES = ("drop", "silent-exporter", "retired-router", "collector-fault")


class Journal:
    def __init__(self, store: Store, outbox: Outbox) -> None:
        self._store, self._sql, self._outbox = store, store.sql, outbox

    def events(self, *, ongoing: bool = False) -> list[Recorded]:
        """All that are kept, muted ones too, or just the `ongoing` ones."""
        query = "SELECT record FROM events WHERE ongoing >= ? ORDER BY start, id"
        return [Recorded.of(json.loads(record)) for (record,) in self._sql(query, [ongoing])]

    def followed(self) -> dict[str, Recorded]:
        """The events that have an alias, by that."""
        rows = self._sql("SELECT alias, record FROM events WHERE alias NOT NULL")
        return {alias: Recorded.of(json.loads(record)) for alias, record in rows}

    def firing(self) -> list[Notice]:
        """The events that have been announced and have not closed."""
        told = "announcement" if self._store.version > 1 else "NULL"
        rows = self._sql(
            f"SELECT record, opening, {told} FROM events WHERE ongoing = 1 AND opening NOT NULL "
            "ORDER BY start, id"
        )
        return [
            Notice(
                "opened",
                Recorded.of(json.loads(record)),
                json.loads(opening),
                Announcement.load(announcement, record).stage,
            )
            for record, opening, announcement in rows
        ]

    def note(self, event: Event) -> None:
        """Write down how `event`, whose id is an alias, stands. Queue what is news of it."""
        alias = event.id if event.ongoing else None
        key = self._store.value("SELECT id FROM events WHERE alias = ?", event.id)
        key = key or self._begin(event)
        self._update(key, event)
        self._sql("UPDATE events SET alias = ? WHERE id = ?", [alias, key])

    def accept(self, event: Event) -> None:
        """Close one of `events` as the new normal."""
        if event.kind != STALE:  # to have its summary made anew
            event = Event(**fields_of(event.record()))
        self._update(event.id, replace(event, ongoing=False, lasting=True, outcome="accepted"))

    def unrecovered(self) -> list[Recorded]:
        """The events that are open, and the losses that closed without having recovered."""
        return [
            each
            for each in self.events()
            if each.kind != STALE and (each.ongoing or (each.lasting and each.kind in _LOSSES))
        ]

    def reconcile(self, replayed: Sequence[Event], went_back_to: pd.Timestamp | None) -> None:
        """Square the journal with the events that a new tracker found in bins seen before.

        If the clock `went_back_to` that time, what opened or closed after it did not happen.
        """
        known = [each for each in self.events() if each.kind != STALE]
        self._store.sql_many(
            "UPDATE events SET alias = NULL WHERE id = ? AND alias NOT NULL",
            ([each.id] for each in known),
        )
        candidates = [
            each
            for each in known
            if went_back_to is None
            or ((each.ongoing or each.outcome == "accepted") and each.start < went_back_to)
        ]
        for event in (each for each in replayed if each.ongoing):
            if twin := _twin(event, [each for each in candidates if not _outlasts(event, each)]):
                self._sql("UPDATE events SET alias = ? WHERE id = ?", [event.id, twin.id])
                known.remove(twin)
                candidates.remove(twin)
        closed = [each for each in replayed if not each.ongoing]
        for event in (each for each in known if each.ongoing):
            if went_back_to is not None and event.start >= went_back_to:
                self._update(event.id, replace(event, ongoing=False))
            elif endings := [e for e in closed if e.end > event.start and _is_same(event, e)]:
                self._update(event.id, max(endings, key=lambda e: (e.id == event.id, e.end)))
            else:  # the new model sees nothing wrong there
                self.accept(event)

    def _begin(self, event: Event) -> str:
        key = event.id
        while self._store.value("SELECT 1 FROM events WHERE id = ?", key):
            key = event_id(event.start, key)
        self._sql(
            "INSERT INTO events (id, start, ongoing, record) VALUES (?, ?, 1, '')",
            [key, seconds(event.start)],
        )
        surplus = "SELECT id FROM events WHERE ongoing = 0 ORDER BY start DESC LIMIT -1 OFFSET ?"
        self._sql(f"DELETE FROM events WHERE id IN ({surplus})", [MAX_EVENTS])
        return key

    def _update(self, key: str, event: Event) -> None:
        query = "SELECT start, ongoing, record, opening, announcement FROM events WHERE id = ?"
        start, ongoing, record, opening, announcement = self._sql(query, [key]).fetchone()
        if not ongoing:
            return
        event = replace(event, id=key, start=timestamp(start))  # a rebuild may see only its end
        if opening is not None or not event.muted:
            event = replace(event, muted=False)  # what was announced stays so until it closes
            told = None if opening is None else Announcement.load(announcement, record)
            opening = opening or json.dumps({"kind": event.kind, "where": event.where})
            announcement = self._announce(event, json.loads(opening), told).text()
        self._sql(
            "UPDATE events SET ongoing = ?, record = ?, opening = ?, announcement = ? WHERE id = ?",
            [event.ongoing, json.dumps(event.record()), opening, announcement, key],
        )

    def _announce(
        self, event: Event, opening: dict[str, str], told: Announcement | None
    ) -> Announcement:
        """Queue the news of `event`, and return what has then been told."""
        still_open = replace(event, ongoing=True, lasting=False, outcome=None)
        if told is None:
            told = Announcement.first(still_open)
            self._outbox.queue(Notice("opened", still_open, opening, told.stage))
        elif worse := told.escalated(still_open):
            self._outbox.queue(Notice("escalated", still_open, opening, worse.stage, told.stage))
            told = worse
        if not event.ongoing:
            self._outbox.queue(Notice("closed", event, opening, told.stage))
        return told


def _outlasts(found: Event, known: Event) -> bool:
    """Whether an outage goes on past an event that nobody accepted, as 1.0.0 closed them early."""
    is_outage = found.kind == "drop" and found.severity == "critical"
    was_dropped = not known.ongoing and known.outcome != "accepted"
    return is_outage and was_dropped and found.end > known.end + pd.Timedelta(QUIET_GAP)


def _twin(found: Event, known: Sequence[Recorded]) -> Recorded | None:
    return max(
        (each for each in known if _is_same(each, found)),
        key=lambda each: (each.ongoing, each.id == found.id, each.where == found.where),
        default=None,
    )


def _is_same(known: Event, found: Event) -> bool:
    if known.id == found.id:
        return True
    goes_on = known.end + pd.Timedelta(QUIET_GAP) >= found.start
    if is_fault(known.kind) or is_fault(found.kind):
        return known.where == found.where and (goes_on or (known.lasting and is_fault(known.kind)))
    if not known.ongoing and known.where != found.where:
        return False
    if known.basis == "links" and known.where == found.where:
        return goes_on
    flows = {each.flow for each in known.flows}
    return goes_on and any(each.flow in flows for each in found.flows)
