"""The notices that sinks have yet to take, in a queue for each."""

import json
import logging
from collections.abc import Sequence

from tmanom.monitor.state.notices import Notice, Recorded
from tmanom.monitor.state.store import Store

log = logging.getLogger(__name__)

MAX_WAITING = 2_000  # notices for each sink


class Outbox:
    def __init__(self, store: Store, sinks: Sequence[str] = ()) -> None:
        self._sql, self._sinks = store.sql, sinks

    def queue(self, notice: Notice) -> None:
        record = {"change": notice.change, "event": notice.event.record()}
        text = json.dumps(record | {"opening": notice.opening})
        surplus = "SELECT id FROM outbox WHERE sink = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        for sink in self._sinks:
            self._sql("INSERT INTO outbox (sink, notice) VALUES (?, ?)", [sink, text])
            dropped = self._sql(f"DELETE FROM outbox WHERE id IN ({surplus})", [sink, MAX_WAITING])
            if dropped.rowcount:
                log.warning(
                    "Over %d notices wait for %s, so the oldest are dropped. --events lists them.",
                    *(MAX_WAITING, sink),
                )

    def waiting(self, sink: str) -> list[tuple[int, Notice]]:
        rows = self._sql("SELECT id, notice FROM outbox WHERE sink = ? ORDER BY id", [sink])
        records = ((key, json.loads(text)) for key, text in rows)
        return [
            (key, Notice(each["change"], Recorded.of(each["event"]), each["opening"]))
            for key, each in records
        ]

    def delivered(self, sink: str, last: int) -> None:
        self._sql("DELETE FROM outbox WHERE sink = ? AND id <= ?", [sink, last])

    def undelivered(self) -> dict[str, int]:
        return dict(self._sql("SELECT sink, count(*) FROM outbox GROUP BY sink"))

    def drop_removed(self) -> dict[str, int]:
        """Drop the queues of sinks that are no longer set, and return their lengths."""
        removed = {sink: n for sink, n in self.undelivered().items() if sink not in self._sinks}
        for sink in removed:
            self._sql("DELETE FROM outbox WHERE sink = ?", [sink])
        return removed
