"""The parts of the state, as one tick works on them."""

import time
from collections.abc import Sequence

import pandas as pd

from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.monitor.state.journal import Journal
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.outbox import Outbox
from tmanom.monitor.state.rejects import RejectLog
from tmanom.monitor.state.shares import Shares
from tmanom.monitor.state.store import Store

COMMIT_SECONDS = 0.5  # a commit waits for the disk, and a usual tick needs only its last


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
