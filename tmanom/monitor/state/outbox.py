"""The notices that sinks have yet to take, in a queue for each."""

import json
import logging
from collections.abc import Sequence
from typing import Any

from tmanom.events.event import Event
from tmanom.monitor.state.event_records import event_of
from tmanom.monitor.state.notices import Notice
from tmanom.monitor.state.store import Store

log = logging.getLogger(__name__)

MAX_WAITING = 2_000  # notices for each sink


class Outbox:
    def __init__(self, store: Store, sinks: Sequence[str] = ()) -> None:
        self._store, self._sql, self._sinks = store, store.sql, sinks

    def queue(self, notice: Notice) -> None:
        record = {"change": notice.change, "event": notice.event.record()}
        labels = {"opening": notice.opening, "stage": notice.stage, "replaced": notice.replaced}
        text = json.dumps(record | labels)
        surplus = "SELECT id FROM outbox WHERE sink = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        for sink in self._sinks:
            self._sql("INSERT INTO outbox (sink, notice) VALUES (?, ?)", [sink, text])
            dropped = self._sql(f"DELETE FROM outbox WHERE id IN ({surplus})", [sink, MAX_WAITING])
            if dropped.rowcount:
                log.warning(
                    "Over %d notices wait for %s, so the oldest are dropped. --events lists them.",
                    *(MAX_WAITING, sink),
                )

    def amend(self, event: Event) -> bool:
        """Give its cause to its waiting notices. Return whether every sink has one of them."""
        query = "SELECT id, sink, notice FROM outbox WHERE json_extract(notice, '$.event.id') = ?"
        rows = self._sql(query, [event.id]).fetchall()
        for key, _, text in rows:
            stored = json.loads(text)
            told = event_of(stored["event"]).with_cause(event.cause, event.contributors)
            text = json.dumps(stored | {"event": told.record()})
            self._sql("UPDATE outbox SET notice = ? WHERE id = ?", [text, key])
        return {sink for _, sink, _ in rows} >= set(self._sinks)

    def waiting(self, sink: str) -> list[tuple[int, Notice]]:
        rows = self._sql("SELECT id, notice FROM outbox WHERE sink = ? ORDER BY id", [sink])
        return [(key, _notice(json.loads(text))) for key, text in rows]

    def delivered(self, sink: str, last: int) -> None:
        self._sql("DELETE FROM outbox WHERE sink = ? AND id <= ?", [sink, last])

    def undelivered(self) -> dict[str, int]:
        return dict(self._sql("SELECT sink, count(*) FROM outbox GROUP BY sink"))

    def last_sinks(self) -> list[str]:
        """Those of the last tick."""
        return [*self._store.fact("sinks").get("names", ())]

    def drop_removed(self) -> dict[str, int]:
        """Drop the queues of sinks that are no longer set, and return their lengths."""
        self._store.set_fact("sinks", {"names": list(self._sinks)})
        removed = {sink: n for sink, n in self.undelivered().items() if sink not in self._sinks}
        for sink in removed:
            self._sql("DELETE FROM outbox WHERE sink = ?", [sink])
        return removed


def _notice(record: dict[str, Any]) -> Notice:
    event = event_of(record["event"])
    return Notice(record["change"], event, record["opening"], record["stage"], record["replaced"])
