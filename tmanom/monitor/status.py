"""How things stand, and what a sink is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.monitor.coverage import MIN_COVERAGE
from tmanom.monitor.feed.frozen import FROZEN
from tmanom.monitor.state.checkpoint import Checkpoint, time_text
from tmanom.monitor.state.journal import Journal
from tmanom.monitor.state.notices import Notice
from tmanom.monitor.state.outbox import Outbox
from tmanom.monitor.state.store import Store
from tmanom.traffic.quantities import format_duration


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
        checkpoint = self.checkpoint
        others = (checkpoint.tick_failure, checkpoint.scoring_problem)
        return [*filter(None, others), *checkpoint.source_problems]

    @property
    def not_scoring(self) -> str | None:
        """Why no recent bin has a score, or None if one has. Nothing is OK unless this is None."""
        checkpoint = self.checkpoint
        if checkpoint.learning:
            return f"Not scoring yet: {checkpoint.learning}"
        lag = None if checkpoint.last_scored is None else self.now - checkpoint.last_scored
        is_partial = checkpoint.coverage is not None and checkpoint.coverage < MIN_COVERAGE
        if is_partial and (lag is None or lag >= checkpoint.max_lag):
            return (
                f"Only {checkpoint.coverage:.0%} of the usual traffic is scored: the other flows "
                "have no values. Check the collector."
            )
        if lag is None:
            return "Not scoring yet: no bin has come since the first tick or a change of the clock."
        if lag < -checkpoint.step:
            return f"The last scored bin lies {format_duration(-lag)} ahead. Check the clock."
        if lag >= checkpoint.max_lag:
            return f"No bin has been scored for {format_duration(lag)}."
        if FROZEN in checkpoint.source_problems:
            return "Repeated values do not count as scored."
        return None

    def record(self, events: Sequence[Event]) -> dict[str, Any]:
        checkpoint = self.checkpoint
        return {
            "last_tick": time_text(checkpoint.last_tick),
            "last_bin": time_text(checkpoint.last_bin),
            "scored_since": time_text(checkpoint.scored_since),
            "scored_until": time_text(checkpoint.scored_since and checkpoint.position),
            "last_scored": time_text(checkpoint.last_scored),
            "scoring": self.not_scoring is None,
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
