"""How far the monitor has come, and the settings under which it got there."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import DEFAULT_HISTORY
from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.state.store import Store

_TIMES = ("first_tick", "last_tick", "scored_since", "position", "last_bin")
# Bins that were read under other values of these do not compare with the stored ones.
_MEANING = (
    "unit", "step", "counters", "timezone", "query", "series_labels", "table", "preset",
    "where", "origin_column", "destination_column", "value_column", "bytes_column", "node_names",
)  # fmt: skip


@dataclass
class Checkpoint:
    first_tick: pd.Timestamp
    last_tick: pd.Timestamp
    scored_since: pd.Timestamp | None = None  # the --since under which `detect` agrees
    position: pd.Timestamp | None = None  # bins from here on are still to be scored
    last_bin: pd.Timestamp | None = None  # the end of the newest bin that has ended
    step_seconds: int | None = None
    summed: bool = False  # bins are sums of flow records, in which no record means no traffic
    score: float | None = None  # of the last scored bin
    learning: str | None = None  # why there is no model yet
    problems: list[str] = field(default_factory=list)  # with the sources, in the last tick

    @property
    def step(self) -> pd.Timedelta:
        """Until a bin has been read, the usual length of one."""
        return pd.Timedelta(seconds=self.step_seconds or 300)

    @classmethod
    def load(cls, store: Store) -> Checkpoint | None:
        stored = store.fact("progress")
        times = {name: pd.Timestamp(stored[name]) for name in _TIMES if stored.get(name)}
        return cls(**stored | times) if stored else None

    def record(self) -> dict[str, Any]:
        plain = asdict(self)
        return plain | {name: plain[name].isoformat() for name in _TIMES if plain[name]}


def check_settings(
    store: Store, detecting: DetectOptions, reading: ReadOptions, *, accept: bool
) -> None:
    """Refuse settings that differ from the stored ones or, to `accept` them, drop what they void.

    Only values other than the default are stored, so a later release's options are no change.
    """
    given = _chosen(detecting, DetectOptions()) | {
        name: value for name, value in _chosen(reading, ReadOptions()).items() if name in _MEANING
    }
    if given.get("history") == DEFAULT_HISTORY:
        del given["history"]
    stored = store.fact("settings")
    names = sorted(name for name in {*given, *stored} if given.get(name) != stored.get(name))
    if not names:
        return
    if (checkpoint := Checkpoint.load(store)) is not None and checkpoint.position is not None:
        reread = any(name in _MEANING for name in names)
        if not accept:
            changes = (
                f"--{name.replace('_', '-')} was {stored.get(name, 'the default')} "
                f"and is now {given.get(name, 'the default')}"
                for name in names
            )
            cost = "replaces the stored traffic by what the sources still hold" if reread else None
            raise InputError(
                f"the settings differ from those of {store.path}: {'; '.join(changes)}. Go back "
                f"to those, or run once with --accept-changes, which keeps the events and "
                f"{cost or 'fits anew on the stored traffic'}."
            )
        store.sql("DELETE FROM cache WHERE ? OR name = 'detector'", [reread])
        if reread:
            store.sql("DELETE FROM bins")
            store.sql("DELETE FROM layouts")
            store.set_fact(
                "progress", Checkpoint(checkpoint.first_tick, checkpoint.last_tick).record()
            )
    else:
        store.sql("DELETE FROM cache")
    store.set_fact("settings", given)


def _chosen(options: Any, defaults: Any) -> dict[str, Any]:
    values = ((each.name, getattr(options, each.name)) for each in fields(options))
    return {name: value for name, value in values if value not in ([], getattr(defaults, name))}
