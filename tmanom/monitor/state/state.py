"""The parts of the state, as one tick works on them."""

import time
from collections.abc import Sequence

import pandas as pd

from tmanom.ingest.context import Reject
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.monitor.state.journal import Journal
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.notices import Outbox
from tmanom.monitor.state.shares import Shares
from tmanom.monitor.state.store import Store, seconds, storable

COMMIT_SECONDS = 0.5  # a commit waits for the disk, and a usual tick needs only its last
_REJECTS_KEPT_SECONDS = 86_400


class State:
    def __init__(self, store: Store, now: pd.Timestamp, sinks: Sequence[str]) -> None:
        self.store, self.now = store, now
        self.checkpoint = Checkpoint.load(store) or Checkpoint.first(now)
        self.layouts = Layouts(store)
        self.shares = Shares(store, self.layouts)
        self.rejects = RejectLog(store, now)
        self.outbox = Outbox(store, sinks)
        self.journal = Journal(store, self.outbox)
        self._committed = time.monotonic()

    @property
    def history(self) -> History:
        return History(self.store, self.layouts, self.checkpoint.step)

    def commit(self) -> None:
        self.checkpoint.save(self.store)
        self.store.commit()
        self._committed = time.monotonic()

    def keep_progress(self) -> None:
        """Call this where the next tick could go on, so that a kill loses little work."""
        if time.monotonic() - self._committed >= COMMIT_SECONDS:
            self.commit()


class RejectLog:
    """The cells, samples and records that were left out in the last day."""

    def __init__(self, store: Store, now: pd.Timestamp) -> None:
        self._sql, self._now = store.sql, seconds(now)
        self.noted: list[Reject] = []  # in this tick

    def note(self, files: Sequence[str], rejects: Sequence[Reject]) -> None:
        """What one read of `files`, or of a server, left out. It replaces an earlier read's."""
        if not rejects:
            return
        self.noted += rejects
        files = list(map(storable, files))
        for file in files:
            self._sql("DELETE FROM rejects WHERE file = ?", [file])
        for reject in rejects:
            source = storable(reject.source)
            file = source if source in files else files[-1] if files else ""
            self._sql(
                "REPLACE INTO rejects (file, source, message, pieces, time) VALUES (?, ?, ?, ?, ?)",
                [file, source, storable(reject.message), int(reject.pieces), self._now],
            )

    def forget_old(self) -> None:
        self._sql(
            "DELETE FROM rejects WHERE abs(time - ?) >= ?", [self._now, _REJECTS_KEPT_SECONDS]
        )

    def recent(self) -> list[Reject]:
        """Oldest first."""
        rows = self._sql("SELECT source, message, pieces FROM rejects ORDER BY rowid")
        return [Reject(*row) for row in rows]
