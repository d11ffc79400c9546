"""How things stand, and what a sink is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.monitor import health
from tmanom.monitor.state.checkpoint import Checkpoint, time_text
from tmanom.monitor.state.journal import Journal
from tmanom.monitor.state.notices import Notice
from tmanom.monitor.state.outbox import Outbox
from tmanom.monitor.state.store import Store


@dataclass(frozen=True)
class Status:
    """The last committed state, as it looks at the time `now`."""

    now: pd.Timestamp
    checkpoint: Checkpoint
    firing: list[Notice]
    undelivered: dict[str, int]  # notices, by sink

    @classmethod
    def load(cls, store: Store, now: pd.Timestamp) -> Status:
        if (checkpoint := Checkpoint.load(store)) is None:
            raise InputError(f"no tick has finished with {store.path} yet. Run one.")
        outbox = Outbox(store)
        return cls(now, checkpoint, Journal(store, outbox).firing(), outbox.undelivered())

    @property
    def problems(self) -> list[str]:
        return health.problems(self.checkpoint)

    @property
    def not_scoring(self) -> str | None:
        return health.not_scoring(self.checkpoint, self.now)

    @property
    def stopped(self) -> str | None:
        return health.stopped(self.checkpoint, self.now)

    @property
    def blindness(self) -> list[str]:
        return health.blindness(self.checkpoint, self.now)

    def record(self, events: Sequence[Event]) -> dict[str, Any]:
        checkpoint = self.checkpoint
        return {
            "last_tick": time_text(checkpoint.last_tick),
            "last_bin": time_text(checkpoint.last_bin),
            "scored_since": time_text(checkpoint.scored_since),
            "scored_until": time_text(checkpoint.scored_since and checkpoint.position),
            "last_scored": time_text(checkpoint.last_scored),
            "scoring": self.not_scoring is None,
            "blindness": self.blindness,
            "score": checkpoint.score,
            "coverage": checkpoint.coverage,
            "learning": checkpoint.learning,
            "refit_failure": checkpoint.refit_failure,
            "lacking_loads": checkpoint.lacking_loads,
            "problems": self.problems,
            "rejected": checkpoint.rejected,
            "rejects": checkpoint.rejects,
            "undelivered": self.undelivered,
            "events": [event.record() for event in events],
        }


class Sink(Protocol):
    name: str  # the key of its queue, which is shown and so holds no secret
    batch: int  # the most notices in one call; 0 for a sink that shows the status alone

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        """Called in every tick, with or without notices. An error keeps them queued."""
