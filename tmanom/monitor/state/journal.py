"""Every event, and the notices of its opening and closing that sinks have yet to take."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import pandas as pd

from tmanom.detector.limits import QUIET_GAP
from tmanom.events.event import FAULT_KINDS, Event, event_id, fields_of
from tmanom.monitor.state.history import seconds
from tmanom.monitor.state.store import Store

log = logging.getLogger(__name__)

STALE = "stale-feed"
MAX_EVENTS = 10_000
MAX_WAITING = 2_000  # notices for each sink


@dataclass(frozen=True)
class Recorded(Event):
    """An event as it was written down, in the words of that time."""

    text: str = ""

    @property
    def summary(self) -> str:
        return self.text

    @classmethod
    def of(cls, record: dict[str, Any]) -> Recorded:
        return cls(**fields_of(record), text=record["summary"])


def stale_feed(since: pd.Timestamp, end: pd.Timestamp, *, ongoing: bool) -> Recorded:
    last = f"{since:%Y-%m-%d %H:%M} UTC"
    text = (
        f"No new data since {last}: the collector or its export has stopped."
        if ongoing
        else f"Data arrives again, after a stop at {last}."
    )
    return Recorded(
        event_id(since, STALE), since, end, STALE, "all nodes", since, 0.0, 0.0, None, None, (),
        ongoing, text=text,
    )  # fmt: skip


def is_fault(kind: str) -> bool:
    return kind in (*FAULT_KINDS, STALE)


class Notice(NamedTuple):
    change: Literal["opened", "closed"]
    event: Event
    opening: dict[str, str]  # the kind and the place as first announced; a peak may change them

    @property
    def labels(self) -> dict[str, str]:
        """What identifies the event in Prometheus and Alertmanager, from its opening to its end."""
        category = "data" if is_fault(self.opening["kind"]) else "traffic"
        return {"event_id": self.event.id, "category": category, **self.opening}

    def record(self) -> dict[str, Any]:
        return self.event.record() | {"change": self.change}


class Journal:
    def __init__(self, store: Store, sinks: Sequence[str] = ()) -> None:
        self._sql, self._sinks = store.sql, sinks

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
        """Write down how `event` stands, and queue what has not been announced of it."""
        query = "SELECT ongoing, record, opening FROM events WHERE id = ?"
        ongoing, before, opening = self._sql(query, [event.id]).fetchone() or (True, None, None)
        if not ongoing:
            return
        if before:  # a rebuilt detector may have seen only its end
            event = replace(event, start=pd.Timestamp(json.loads(before)["start"]))
        if opening is None and not muted:
            opening = json.dumps({"kind": event.kind, "where": event.where})
            self._queue("opened", replace(event, ongoing=True), opening)
        if opening is not None and not event.ongoing:
            self._queue("closed", event, opening)
        row = [event.id, seconds(event.start), event.ongoing, json.dumps(event.record()), opening]
        self._sql("REPLACE INTO events VALUES (?, ?, ?, ?, ?)", row)
        if not before:
            newest = "SELECT id FROM events WHERE ongoing = 0 ORDER BY start DESC"
            self._sql(f"DELETE FROM events WHERE id IN ({newest} LIMIT -1 OFFSET {MAX_EVENTS})")

    def reconcile(self, closed: Iterable[Event], ongoing: Iterable[Event]) -> dict[str, str]:
        """Square the journal with a rebuilt detector. Return the known ids of its open events."""
        known = [each for each in self.events() if each.kind != STALE]
        aliases: dict[str, str] = {}
        for event in ongoing:
            twins = [each for each in known if _is_same(each, event)]
            if twin := max(
                twins, key=lambda each: (each.ongoing, each.id == event.id), default=None
            ):
                aliases[event.id] = twin.id
                known.remove(twin)
        ends = {event.id: event for event in closed}
        for event in known:
            if event.ongoing:
                self.note(ends.get(event.id) or replace(event, ongoing=False))
        return aliases

    def waiting(self, sink: str) -> list[tuple[int, Notice]]:
        rows = self._sql("SELECT id, notice FROM outbox WHERE sink = ? ORDER BY id", [sink])
        stored = ((key, json.loads(notice)) for key, notice in rows)
        return [
            (key, Notice(each["change"], Recorded.of(each["event"]), each["opening"]))
            for key, each in stored
        ]

    def delivered(self, sink: str, last: int) -> None:
        self._sql("DELETE FROM outbox WHERE sink = ? AND id <= ?", [sink, last])

    def undelivered(self) -> dict[str, int]:
        return dict(self._sql("SELECT sink, count(*) FROM outbox GROUP BY sink"))

    def _queue(self, change: str, event: Event, opening: str) -> None:
        notice = {"change": change, "event": event.record(), "opening": json.loads(opening)}
        newest = (
            f"SELECT id FROM outbox WHERE sink = ? ORDER BY id DESC LIMIT -1 OFFSET {MAX_WAITING}"
        )
        for sink in self._sinks:
            self._sql("INSERT INTO outbox (sink, notice) VALUES (?, ?)", [sink, json.dumps(notice)])
            if self._sql(f"DELETE FROM outbox WHERE id IN ({newest})", [sink]).rowcount:
                log.warning(
                    "Over %d notices wait for %s, so the oldest are dropped. --events lists them.",
                    *(MAX_WAITING, sink),
                )


def _is_same(known: Event, found: Event) -> bool:
    if known.id == found.id:
        return True
    goes_on = known.end + pd.Timedelta(QUIET_GAP) >= found.start
    if is_fault(known.kind) or is_fault(found.kind):
        return known.where == found.where and (goes_on or (known.lasting and is_fault(known.kind)))
    flows = {each.flow for each in known.flows}
    return goes_on and any(each.flow in flows for each in found.flows)
