"""How things stand, and what a sink is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tmanom.errors import InputError
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.journal import Journal, Notice
from tmanom.monitor.state.store import Store


@dataclass(frozen=True)
class Status:
    checkpoint: Checkpoint
    firing: list[Notice]
    undelivered: dict[str, int]  # notices, by sink

    @classmethod
    def load(cls, store: Store) -> Status:
        if (checkpoint := Checkpoint.load(store)) is None:
            raise InputError(f"no tick has finished with {store.path} yet. Run one.")
        journal = Journal(store)
        return cls(checkpoint, journal.firing(), journal.undelivered())

    def record(self) -> dict[str, Any]:
        stored = self.checkpoint.record()
        names = ("last_tick", "last_bin", "scored_since", "score", "learning", "problems")
        return {name: stored[name] for name in names} | {
            "scored_until": stored["scored_since"] and stored["position"],
            "undelivered": self.undelivered,
            "events": [notice.event.record() for notice in self.firing],
        }


class Sink(Protocol):
    name: str  # the key of its queue, which is shown and so holds no secret
    batch: int  # the most notices in one call; 0 for a sink that shows the status alone

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        """Called in every tick, with or without notices. An InputError keeps them queued."""
