"""The cells, samples and records that were left out in the last day."""

from collections.abc import Sequence

import pandas as pd

from tmanom.ingest.context import Reject
from tmanom.monitor.state.store import Store, seconds, storable

KEPT_SECONDS = 86_400


class RejectLog:
    def __init__(self, store: Store, now: pd.Timestamp) -> None:
        self._sql, self._now = store.sql, seconds(now)
        self.noted: list[Reject] = []  # in this tick

    def note(self, files: Sequence[str], rejects: Sequence[Reject]) -> None:
        """What one read of `files`, or of a server, left out. It replaces an earlier read's."""
        if not rejects:
            return
        self.noted += rejects
        files = [*map(storable, files)] or [""]
        for file in filter(None, files):
            self._sql("DELETE FROM rejects WHERE file = ?", [file])
        for reject in rejects:
            source = storable(reject.source)
            file = source if source in files else files[-1]
            self._sql(
                "REPLACE INTO rejects (file, source, message, pieces, time) VALUES (?, ?, ?, ?, ?)",
                [file, source, storable(reject.message), int(reject.pieces), self._now],
            )

    def forget_old(self) -> None:
        self._sql("DELETE FROM rejects WHERE abs(time - ?) >= ?", [self._now, KEPT_SECONDS])

    def recent(self) -> list[Reject]:
        """Oldest first."""
        rows = self._sql("SELECT source, message, pieces FROM rejects ORDER BY rowid")
        return [Reject(*row) for row in rows]
