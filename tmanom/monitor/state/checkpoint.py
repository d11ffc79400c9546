"""How far the monitor has come, and what is in its way."""

from __future__ import annotations

import msgspec
import pandas as pd

from tmanom.monitor.state.store import Store
from tmanom.traffic.matrix import Flow

_USUAL_STEP_SECONDS = 300


class Checkpoint(msgspec.Struct):
    """A stored record: keep its names, and give a new field a default."""

    first_tick: pd.Timestamp
    last_tick: pd.Timestamp  # of the last tick that finished
    clock: pd.Timestamp  # of the last tick that began
    step_seconds: int | None = None
    summed: bool = False  # bins are sums of flow records, in which no record means no traffic
    record_seconds: int = 0  # how long those records last, and so how late they come
    asked_until: pd.Timestamp | None = None  # where an unfinished catch-up on servers goes on
    last_bin: pd.Timestamp | None = None  # the end of the newest bin that has ended
    position: pd.Timestamp | None = None  # bins from here on are still to be scored
    detector_position: pd.Timestamp | None = None  # later than that after the clock went back
    scored_since: pd.Timestamp | None = None  # the --since under which `detect` agrees
    last_scored: pd.Timestamp | None = None  # the end of the newest bin that got a score
    score: float | None = None  # of that bin
    coverage: float | None = None  # the share of the usual traffic that the last score speaks for
    max_lag_seconds: int = 0  # how old `last_scored` may grow while scoring
    learning: str | None = None  # why there is no model yet
    refit_failure: str | None = None  # why the model is older than --refit
    lacking_loads: str | None = None  # why --link-loads says nothing of the last bin
    loads_until: pd.Timestamp | None = None  # the end of those loads, while they lag
    scoring_failure: str | None = None  # why the last bins could not be scored
    scoring_problem: str | None = None  # such as a --routing file that cannot be read
    tick_failure: str | None = None  # why the last tick did not finish
    frozen: str | None = None  # which traffic only repeats its values
    frozen_share: float = 0.0
    unusable_since: pd.Timestamp | None = None  # bins have come since then that tell nothing
    ahead_until: pd.Timestamp | None = None  # the end of data that runs ahead of the clock
    source_problems: list[str] = msgspec.field(default_factory=list, name="problems")
    rejected: int = 0  # cells, samples and records that were left out lately
    rejects: list[str] = msgspec.field(default_factory=list)  # the newest messages about those
    pages_url: str | None = None  # where the last tick has put its pages
    undrawn: tuple[str, ...] = ()  # events whose page it could not draw
    source_order: tuple[Flow, ...] = ()  # as tables list the flows, for a bare routing matrix

    @property
    def step(self) -> pd.Timedelta:
        """Until a bin has been read, the usual length of one."""
        return pd.Timedelta(seconds=self.step_seconds or _USUAL_STEP_SECONDS)

    @property
    def max_lag(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=self.max_lag_seconds)

    @classmethod
    def first(cls, now: pd.Timestamp) -> Checkpoint:
        return cls(now, now, now, learning="the first tick has not finished.")

    @classmethod
    def load(cls, store: Store) -> Checkpoint | None:
        if not (record := store.fact("progress")):
            return None
        return msgspec.convert(record, cls, dec_hook=lambda _, text: pd.Timestamp(text))

    def save(self, store: Store) -> None:
        store.set_fact("progress", msgspec.to_builtins(self, enc_hook=time_text))


def time_text(time: pd.Timestamp | None) -> str | None:
    return None if time is None else time.isoformat()
