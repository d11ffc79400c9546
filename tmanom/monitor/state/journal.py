"""Every event, under an id that is announced once as it opens and once as it closes.

Whoever follows an event knows it by an *alias*, for as long as it lasts. That is its id, unless
a rebuilt detector found it again under another, or an earlier event has had that id.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from tmanom.detector.thresholds import QUIET_GAP
from tmanom.events.event import Event, event_id
from tmanom.monitor.state.notices import STALE, Notice, Recorded, is_fault
from tmanom.monitor.state.outbox import Outbox
from tmanom.monitor.state.store import Store, seconds, timestamp

MAX_EVENTS = 10_000


class Journal:
    def __init__(self, store: Store, outbox: Outbox) -> None:
        self._store, self._sql, self._outbox = store, store.sql, outbox

    def events(self, *, ongoing: bool = False) -> list[Recorded]:
        """All that are kept, muted ones too, or just the `ongoing` ones."""
        query = "SELECT record FROM events WHERE ongoing >= ? ORDER BY start, id"
        return [Recorded.of(json.loads(record)) for (record,) in self._sql(query, [ongoing])]

    def firing(self) -> list[Notice]:
        """The events that have been announced and have not closed."""
        rows = self._sql(
            "SELECT record, opening FROM events WHERE ongoing = 1 AND opening NOT NULL "
            "ORDER BY start, id"
        )
        return [Notice("opened", Recorded.of(json.loads(a)), json.loads(b)) for a, b in rows]

    def note(self, event: Event, *, muted: bool = False) -> None:
        """Write down how `event`, whose id is an alias, stands. Queue what is news of it."""
        alias = event.id if event.ongoing else None
        key = self._store.value("SELECT id FROM events WHERE alias = ?", event.id)
        key = key or self._begin(event)
        self._update(key, event, muted=muted)
        self._sql("UPDATE events SET alias = ? WHERE id = ?", [alias, key])

    def reconcile(self, replayed: Sequence[Event], went_back_to: pd.Timestamp | None) -> None:
        """Square the journal with the events that a rebuilt detector found in bins seen before.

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
            if went_back_to is None or (each.ongoing and each.start < went_back_to)
        ]
        for event in (each for each in replayed if each.ongoing):
            if twins := [each for each in candidates if _is_same(each, event)]:
                twin = max(twins, key=lambda each: (each.ongoing, each.id == event.id))
                self._sql("UPDATE events SET alias = ? WHERE id = ?", [event.id, twin.id])
                known.remove(twin)
                candidates.remove(twin)
        closed = {each.id: each for each in replayed if not each.ongoing}
        for event in (each for each in known if each.ongoing):
            ending = closed.get(event.id) or replace(event, ongoing=False)
            self._update(event.id, ending, muted=True)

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

    def _update(self, key: str, event: Event, *, muted: bool) -> None:
        query = "SELECT start, ongoing, opening FROM events WHERE id = ?"
        start, ongoing, opening = self._sql(query, [key]).fetchone()
        if not ongoing:
            return
        event = replace(event, id=key, start=timestamp(start))  # a rebuild may see only its end
        if opening is None and not muted:
            opening = json.dumps({"kind": event.kind, "where": event.where})
            self._outbox.queue(Notice("opened", replace(event, ongoing=True), json.loads(opening)))
        if opening is not None and not event.ongoing:
            self._outbox.queue(Notice("closed", event, json.loads(opening)))
        self._sql(
            "UPDATE events SET ongoing = ?, record = ?, opening = ? WHERE id = ?",
            [event.ongoing, json.dumps(event.record()), opening, key],
        )


def _is_same(known: Event, found: Event) -> bool:
    if known.id == found.id:
        return True
    goes_on = known.end + pd.Timedelta(QUIET_GAP) >= found.start
    if is_fault(known.kind) or is_fault(found.kind):
        return known.where == found.where and (goes_on or (known.lasting and is_fault(known.kind)))
    flows = {each.flow for each in known.flows}
    return goes_on and any(each.flow in flows for each in found.flows)
