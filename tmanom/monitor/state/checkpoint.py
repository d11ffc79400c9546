"""How far the monitor has come, and what is in its way."""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd

from tmanom.monitor.state.store import Store
from tmanom.traffic.matrix import Flow

_USUAL_STEP_SECONDS = 300
_USUAL_MAX_LAG_BINS = 10


@dataclass
class Checkpoint:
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
    max_lag_seconds: int | None = None  # how old `last_scored` may grow while scoring
    learning: str | None = None  # why there is no model yet
    refit_failure: str | None = None  # why the model is older than --refit
    lacking_loads: str | None = None  # why --link-loads says nothing of the last bin
    scoring_problem: str | None = None  # such as a --routing file that cannot be read
    tick_failure: str | None = None  # why the last tick did not finish
    source_problems: list[str] = field(default_factory=list)
    rejected: int = 0  # cells, samples and records that were left out lately
    rejects: list[str] = field(default_factory=list)  # the newest messages about those
    source_order: tuple[Flow, ...] = ()  # as tables list the flows, for a bare routing matrix

    @property
    def step(self) -> pd.Timedelta:
        """Until a bin has been read, the usual length of one."""
        return pd.Timedelta(seconds=self.step_seconds or _USUAL_STEP_SECONDS)

    @property
    def max_lag(self) -> pd.Timedelta:
        if self.max_lag_seconds is None:  # no tick of this version has finished
            return _USUAL_MAX_LAG_BINS * self.step
        return pd.Timedelta(seconds=self.max_lag_seconds)

    @classmethod
    def first(cls, now: pd.Timestamp) -> Checkpoint:
        return cls(now, now, now, learning="the first tick has not finished.")

    @classmethod
    def load(cls, store: Store) -> Checkpoint | None:
        """What a record of version 1 lacks has a default here."""
        if not (record := store.fact("progress")):
            return None
        was_scoring = record["score"] is not None and not record["learning"]
        return cls(
            first_tick=pd.Timestamp(record["first_tick"]),
            last_tick=pd.Timestamp(record["last_tick"]),
            clock=pd.Timestamp(record.get("clock", record["last_tick"])),
            step_seconds=record["step_seconds"],
            summed=record["summed"],
            record_seconds=record.get("record_seconds", 0),
            asked_until=_time(record.get("asked_until")),
            last_bin=_time(record["last_bin"]),
            position=_time(record["position"]),
            detector_position=_time(record.get("detector_position", record["position"])),
            scored_since=_time(record["scored_since"]),
            last_scored=_time(record.get("last_scored", record["position"] if was_scoring else "")),
            score=record["score"],
            coverage=record.get("coverage"),
            max_lag_seconds=record.get("max_lag_seconds"),
            learning=record["learning"],
            refit_failure=record.get("refit_failure"),
            lacking_loads=record.get("lacking_loads"),
            scoring_problem=record.get("scoring_problem"),
            tick_failure=record.get("tick_failure"),
            source_problems=record["problems"],
            rejected=record.get("rejected", 0),
            rejects=record.get("rejects", []),
            source_order=tuple(map(Flow._make, record.get("source_order", ()))),
        )

    def save(self, store: Store) -> None:
        record = {
            "first_tick": time_text(self.first_tick),
            "last_tick": time_text(self.last_tick),
            "clock": time_text(self.clock),
            "step_seconds": self.step_seconds,
            "summed": self.summed,
            "record_seconds": self.record_seconds,
            "asked_until": time_text(self.asked_until),
            "last_bin": time_text(self.last_bin),
            "position": time_text(self.position),
            "detector_position": time_text(self.detector_position),
            "scored_since": time_text(self.scored_since),
            "last_scored": time_text(self.last_scored),
            "score": self.score,
            "coverage": self.coverage,
            "max_lag_seconds": self.max_lag_seconds,
            "learning": self.learning,
            "refit_failure": self.refit_failure,
            "lacking_loads": self.lacking_loads,
            "scoring_problem": self.scoring_problem,
            "tick_failure": self.tick_failure,
            "problems": self.source_problems,
            "rejected": self.rejected,
            "rejects": self.rejects,
            "source_order": self.source_order,
        }
        store.set_fact("progress", record)


def time_text(time: pd.Timestamp | None) -> str | None:
    return None if time is None else time.isoformat()


def _time(text: str | None) -> pd.Timestamp | None:
    return pd.Timestamp(text) if text else None
