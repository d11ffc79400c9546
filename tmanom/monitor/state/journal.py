"""Every event, under an id that is announced as it opens, escalates, eases and closes."""

import json
from dataclasses import replace
from datetime import datetime

import pandas as pd

from tmanom.events.contributor import Cause
from tmanom.events.event import Event, Side, event_id
from tmanom.events.rules.rule import with_severity
from tmanom.monitor.state import records
from tmanom.monitor.state.notices import Announcement, Notice, Outbox
from tmanom.monitor.state.store import Store, seconds

MAX_EVENTS = 10_000
_SEARCH_PERIOD = pd.Timedelta(minutes=30)  # for an event older than twice this; before, each bin


class Journal:
    def __init__(self, store: Store, outbox: Outbox) -> None:
        self._store, self._sql, self._outbox = store, store.sql, outbox
        self.unexplained: dict[str, Event] = {}  # those of this tick whose cause is worth a search

    def events(self, *, ongoing: bool = False) -> list[Event]:
        """All that are kept, muted ones too, or just the `ongoing` ones."""
        return self._events("ongoing >= ?", ongoing)

    def since(self, time: pd.Timestamp) -> list[Event]:
        """Those that are open, or that lasted beyond `time`."""
        lasted = "json_extract(record, '$.end') > ?"
        return self._events(f"ongoing OR {lasted}", time.tz_convert("UTC").isoformat())

    def event(self, key: str) -> Event | None:
        return next(iter(self._events("id = ?", key)), None)

    def _events(self, condition: str, *parameters: object) -> list[Event]:
        query = f"SELECT record FROM events WHERE {condition} ORDER BY start, id"
        return [records.event_of(json.loads(text)) for (text,) in self._sql(query, parameters)]

    def with_sides(self, event: Event) -> Event:
        """With the baselines that it was followed by, while the state has the traffic of then."""
        content = self._store.value("SELECT content FROM sides WHERE id = ?", event.id)
        sides = records.unpack(content, list[Side], list[records.Side]) if content else []
        return replace(event, sides=tuple(sides))

    def firing(self) -> list[Notice]:
        """The events that have been announced and have not closed."""
        rows = self._sql(
            "SELECT record, opening, announcement FROM events "
            "WHERE ongoing = 1 AND opening NOT NULL ORDER BY start, id"
        )
        return [
            Notice(
                "opened",
                records.event_of(json.loads(record)),
                json.loads(opening),
                json.loads(told)["stage"],
            )
            for record, opening, told in rows
        ]

    def free_id(self, key: str, start: datetime) -> str:
        """`key`, unless an event that has closed had it, as after the clock went back."""
        while self._store.value("SELECT 1 FROM events WHERE id = ? AND NOT ongoing", key):
            key = event_id(start, key)
        return key

    def note(self, event: Event) -> None:
        """Write down how `event` stands, and queue what is news of it."""
        if (stored := self.event(event.id)) and stored.cause:
            event = event.with_cause(stored.cause, stored.contributors)
        query = "SELECT opening, announcement FROM events WHERE id = ?"
        known = self._sql(query, [event.id]).fetchone()
        opening, announcement = known or (None, None)
        if opening is not None or not event.muted:
            event = replace(event, muted=False)  # what was announced stays so until it closes
            told = Announcement.load(announcement) if announcement else None
            event = _answered(event, told)
            opening = opening or json.dumps({"kind": event.kind, "where": event.where})
            announcement = self._announce(event, json.loads(opening), told).text()
        is_heard_of = opening is not None or event.is_silenced  # what a rule mutes may be many
        is_due = event.id in self.unexplained or _needs_search(event, stored)
        if event.sides and is_heard_of and is_due:
            self.unexplained[event.id] = event
        record = json.dumps(event.record() | {"total": event.total})
        self._sql("UPDATE pages SET mark = NULL WHERE id = ?", [event.id])
        self._sql(
            "REPLACE INTO events (id, start, ongoing, record, opening, announcement) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            [event.id, seconds(event.start), event.ongoing, record, opening, announcement],
        )
        if event.sides:
            sides = records.pack(event.sides, list[records.Side])
            self._sql("REPLACE INTO sides VALUES (?, ?, ?)", [event.id, seconds(event.end), sides])
        if known is None:
            surplus = (
                "SELECT id FROM events WHERE ongoing = 0 ORDER BY start DESC LIMIT -1 OFFSET ?"
            )
            self._sql(f"DELETE FROM events WHERE id IN ({surplus})", [MAX_EVENTS])

    def note_cause(self, key: str, cause: Cause) -> None:
        """Contributors give way only to others. News of them joins a notice, or else is one."""
        query = "SELECT record, opening, announcement FROM events WHERE id = ?"
        if (row := self._sql(query, [key]).fetchone()) is None:
            return
        record, opening, announcement = row
        event = records.event_of(json.loads(record))
        if event.contributors and not cause.contributors:
            return
        event = event.with_cause(cause.text, cause.contributors)
        is_on_its_way = self._outbox.amend(event)
        if announcement and (told := Announcement.load(announcement).with_causes(event)):
            announcement = told.text()
            if event.ongoing and not is_on_its_way:
                self._outbox.queue(Notice("updated", event, json.loads(opening), told.stage))
        self._sql(
            "UPDATE events SET record = ?, announcement = ? WHERE id = ?",
            [json.dumps(json.loads(record) | event.record()), announcement, key],
        )
        self._sql("UPDATE pages SET mark = NULL WHERE id = ?", [key])

    def forget_sides(self, before: pd.Timestamp) -> None:
        self._sql("DELETE FROM sides WHERE until < ?", [seconds(before)])

    def _announce(
        self, event: Event, opening: dict[str, str], told: Announcement | None
    ) -> Announcement:
        """Queue the news of `event`, and return what has then been told."""
        still_open = replace(event, ongoing=True, lasting=False, outcome=None)
        if told is None:
            told = Announcement.first(still_open)
            self._outbox.queue(Notice("opened", still_open, opening, told.stage))
        elif news := told.news(still_open):
            change, now_told = news
            still_open = replace(still_open, severity=now_told.event.severity)
            self._outbox.queue(Notice(change, still_open, opening, now_told.stage, told.stage))
            told = now_told
        if not event.ongoing:
            self._outbox.queue(Notice("closed", event, opening, told.stage))
        return told


def _needs_search(event: Event, stored: Event | None) -> bool:
    if stored is None or stored.muted != event.muted:
        return True
    if event.end - event.start <= 2 * _SEARCH_PERIOD:
        return event.end > stored.end
    return event.end.floor(_SEARCH_PERIOD) > stored.end.floor(_SEARCH_PERIOD)


def _answered(event: Event, told: Announcement | None) -> Event:
    """What a silence holds or a mark excuses is a warning. The time that it was critical stays."""
    if event.is_silenced:
        event = with_severity(event, "warning")
    elif event.mark is None or event.critical_start is not None:
        return event
    if told is None or told.event.critical_start is None:
        return event
    return replace(
        event,
        severity="warning" if event.ongoing else "critical",
        critical_start=told.event.critical_start,
        critical_end=told.event.critical_end or event.end,
    )


def closed_as(event: Event, reason: str, *, is_accepted: bool = True) -> Event:
    """An open event, closed for a reason that is not in the traffic."""
    plain = event.with_cause(None)
    return replace(
        plain,
        ongoing=False,
        lasting=is_accepted,
        outcome="accepted" if is_accepted else None,
        severity="critical" if event.critical_start else event.severity,
        critical_end=event.critical_start and (event.critical_end or event.end),
        summary=f"{plain.summary.removesuffix('.')}; {reason}.",
    ).with_cause(event.cause, event.contributors)
