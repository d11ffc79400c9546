"""Which files are new or have changed, at little cost even beside a year of old ones."""

from __future__ import annotations

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tmanom.ingest.files.paths import Known, expand_sources
from tmanom.monitor import codec
from tmanom.monitor.state.store import Store

WATCHED = 600  # the newest files, whose size and time are looked at in every tick
_SWEEP_SECONDS = 3600


class Stamp(NamedTuple):
    modified: float
    size: int


@dataclass(eq=False)
class _Read:
    watched: dict[str, Stamp] = field(default_factory=dict)
    old_until: float = 0.0  # no old file had been modified later
    swept: float = 0.0


class Ledger:
    """Older files are known by name alone, and looked at only in an occasional sweep."""

    def __init__(self, store: Store, now: pd.Timestamp, others: Sequence[Path]) -> None:
        self._store, self._now = store, now.timestamp()
        self._others = {path.name: path.resolve() for path in (*others, store.path)}
        self._read: _Read = codec.decode(store.cached("files")) or _Read()
        self._old = _unpacked(store.cached("old")) if self._read.old_until else {}
        self._sweeping = False
        self.present: dict[str, Stamp] = {}

    def changed(self, sources: Sequence[str], *, thorough: bool) -> list[str]:
        """The files to read, oldest first. `thorough` asks for a sweep, at most once an hour."""
        read = self._read
        self._sweeping = (
            not self._old
            or len(read.watched) > 1.5 * WATCHED
            or (thorough and abs(self._now - read.swept) >= _SWEEP_SECONDS)
        )
        if self._sweeping:
            self._old = {folder: set(names) for folder, names in self._old.items()}
        for path in expand_sources(sources, without=None if self._sweeping else self._old):
            with suppress(FileNotFoundError):  # rotated away since it was listed
                if self._is_traffic(path):
                    found = path.stat()
                    self.present[str(path)] = Stamp(found.st_mtime, found.st_size)
        changed = [name for name, stamp in self.present.items() if not self._is_read(name, stamp)]
        return self._by_age(changed)

    def is_new(self, name: str) -> bool:
        return name not in self._read.watched

    def latest(self, count: int, span: pd.Timedelta) -> list[str]:
        """Up to `count` files that were read before, and written within `span` of the last."""
        watched = self._read.watched
        since = max(watched.values(), default=Stamp(0, 0)).modified - span.total_seconds()
        recent = [name for name in self.present if name in watched and watched[name][0] >= since]
        return self._by_age(recent)[-count:]

    def save(self, unread: set[str]) -> None:
        """Every file but the `unread` has been taken in as it was found."""
        names = [name for name in self.present if name not in unread]
        read = self._read
        if self._sweeping and (self._old or len(names) > WATCHED):
            names = self._by_age(names)
            old, names = names[:-WATCHED], names[-WATCHED:]
            read.old_until = self.present[old[-1]].modified if old else 0.0
            read.swept = self._now
            self._store.set_cached("old", _packed(old))
        elif {name: self.present[name] for name in names} == read.watched:
            return
        read.watched = {name: self.present[name] for name in names}
        self._store.set_cached("files", codec.encode(read))

    def _is_traffic(self, path: Path) -> bool:
        other = self._others.get(path.name.removesuffix("-journal"))
        return other is None or other.parent != path.resolve().parent

    def _is_read(self, name: str, stamp: Stamp) -> bool:
        if name in self._read.watched:
            return stamp == self._read.watched[name]
        folder, _, own = name.rpartition(os.sep)
        is_old = self._sweeping and own in self._old.get(folder, ())
        return is_old and stamp.modified <= self._read.old_until

    def _by_age(self, names: list[str]) -> list[str]:
        return sorted(names, key=lambda name: (self.present[name].modified, name))


def _packed(paths: list[str]) -> bytes:
    """Names are joined by a slash, which none can hold: that splits faster than JSON parses."""
    folders = defaultdict(list)
    for folder, _, name in (path.rpartition(os.sep) for path in sorted(paths)):
        folders[folder].append(name)
    joined = {folder: "/".join(names) for folder, names in folders.items()}
    return zlib.compress(json.dumps(joined).encode())


def _unpacked(packed: bytes | None) -> Known:
    joined = json.loads(zlib.decompress(packed or b""))
    return {folder: names.split("/") for folder, names in joined.items()}
