"""How things stand, and how the sinks are told. A notice stays queued until its sink takes it."""

from __future__ import annotations

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pandas as pd

from tmanom.answers.mark import Mark, Marks
from tmanom.answers.store import Answers
from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.monitor.gauges import Readings, readings
from tmanom.monitor.health import Health
from tmanom.monitor.messages import describe
from tmanom.monitor.state.checkpoint import Checkpoint, time_text
from tmanom.monitor.state.journal import Journal
from tmanom.monitor.state.notices import Notice, Outbox
from tmanom.monitor.state.state import State
from tmanom.monitor.state.store import Store

MAX_SINK_SECONDS = 20  # after which a slow sink gets no further batch in this tick


class Standing(NamedTuple):
    """The monitor's own health, for a page."""

    level: str  # ok, unknown or critical
    text: str


@dataclass(frozen=True)
class Status(Health):
    """The last committed state, as it looks at the time `now`."""

    announced: list[Notice]  # of the open events, as they were written down
    undelivered: dict[str, int]  # notices, by sink
    folder: Path
    readings: Readings | None

    @classmethod
    def load(cls, store: Store, now: pd.Timestamp) -> Status:
        if (checkpoint := Checkpoint.load(store)) is None:
            raise InputError(f"no tick has finished with {store.path} yet. Run one.")
        outbox = Outbox(store)
        firing, folder = Journal(store, outbox).firing(), store.path.parent.absolute()
        return cls(now, checkpoint, firing, outbox.undelivered(), folder, readings(store))

    @cached_property
    def marks(self) -> Marks:
        """They may be newer than the last tick, which is what names any that cannot be read."""
        return Marks(Answers(self.folder, Mark).read()[0])

    @cached_property
    def firing(self) -> list[Notice]:
        return list(map(self.told, self.announced))

    def shown(self, event: Event) -> Event:
        """With its present mark, and the address of its page."""
        site = None if event.id in self.checkpoint.undrawn else self.checkpoint.pages_url
        return replace(self.marks.show(event), url=site and f"{site}/{page_name(event.id)}")

    def told(self, notice: Notice) -> Notice:
        command = ["tmanom", "explain", "--state", str(self.folder), "--event", notice.event.id]
        return notice._replace(event=self.shown(notice.event), explain=shlex.join(command))

    @property
    def standing(self) -> Standing:
        if causes := self.blindness:
            return Standing("critical" if self.stopped else "unknown", " ".join(causes))
        failure = self.checkpoint.refit_failure
        notes = [failure and f"The last refit failed: {failure}", self.checkpoint.lacking_loads]
        return Standing("ok", " ".join(["It scores the present traffic.", *filter(None, notes)]))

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


def page_name(key: str) -> str:
    return f"{key}.html"


class Sink(Protocol):
    name: str  # the key of its queue, which is shown and so holds no secret
    batch: int  # the most notices in one call; 0 for a sink that shows the status alone

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        """Called in every tick, with or without notices. An error keeps them queued."""


def deliver(state: State, sinks: Sequence[Sink]) -> list[str]:
    """Return why sinks failed."""
    return [failure for sink in sinks if (failure := _deliver(state, sink))]


def _deliver(state: State, sink: Sink) -> str | None:
    waiting, size = state.outbox.waiting(sink.name), sink.batch or 1
    deadline = time.monotonic() + MAX_SINK_SECONDS
    for first in range(0, len(waiting) or 1, size):
        if time.monotonic() > deadline:
            return f"{sink.name} is slow, so notices are left for later ticks."
        batch, status = waiting[first : first + size], Status.load(state.store, state.now)
        try:
            sink.send([status.told(notice) for _, notice in batch], status)
        except Exception as error:
            return f"{describe(error, f'sending to {sink.name}')} Later ticks try again."
        if batch:
            state.outbox.delivered(sink.name, batch[-1][0])
            state.store.commit()
    return None
