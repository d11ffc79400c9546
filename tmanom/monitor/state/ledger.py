"""The files that have been read: recent ones a row each, old ones packed by folder.

Paths are stored as the bytes that the system gives, since not every name is Unicode.
"""

import itertools
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats
from tmanom.monitor.state.store import Store, storable

_STAMP = "<f8"


class Stamp(NamedTuple):
    modified: float
    size: int


class Entry(NamedTuple):
    stamp: Stamp  # as it was when it was read
    problem: str | None = None  # why that failed
    writing_since: float | None = None  # since when it has failed while it was being written


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        rows = store.sql(
            "SELECT path, modified, size, problem, writing_since FROM files ORDER BY id"
        )
        self.recent = {  # in the order in which they were last tried
            os.fsdecode(path): Entry(Stamp(modified, size), problem, writing_since)
            for path, modified, size, problem, writing_since in rows
        }
        self._in_turn: dict[str, Stamp] = {}
        self._load_old()

    def _load_old(self) -> None:
        """`old` has each file's row in its folder's stamps. No name holds the joining slash."""
        self.old: dict[str, dict[str, int]] = {}
        self._stamps: dict[str, Floats] = {}
        for path, packed, stamps in self._store.sql("SELECT folder, names, stamps FROM old_files"):
            names = os.fsdecode(zlib.decompress(packed)).split("/")
            self.old[os.fsdecode(path)] = dict(zip(names, itertools.count()))
            self._stamps[os.fsdecode(path)] = np.frombuffer(stamps, _STAMP).reshape(-1, 2)

    def stamp_of(self, path: str) -> Stamp | None:
        """The file as it was when it was last tried."""
        if path in self.recent:
            return self.recent[path].stamp
        if path in self._in_turn:
            return self._in_turn[path]
        folder, name = os.path.split(path)  # as when a source names it outright
        row = self.old.get(folder, {}).get(name)
        return None if row is None else Stamp(*self._stamps[folder][row].tolist())

    def take_turn(self, count: int | None) -> set[str]:
        """Take out of `old` the files to look at: the recent ones, and `count` others in turn."""
        total = sum(map(len, self.old.values()))
        first, stop = 0, total
        if count and total > count:
            first = self._store.fact("ledger").get("turn", 0)
            stop = first + count
            self._store.set_fact("ledger", {"turn": stop if stop < total else 0})
        for folder, rows in self.old.items():
            names = list(itertools.islice(rows, max(first, 0), max(stop, 0)))
            first, stop = first - len(rows), stop - len(rows)
            stamps = self._stamps[folder][[rows.pop(name) for name in names]].tolist()
            prefix = os.path.join(folder, "")
            for name, stamp in zip(names, stamps, strict=True):
                self._in_turn[prefix + name] = Stamp(*stamp)
        for folder, name in map(os.path.split, self.recent):
            self.old.get(folder, {}).pop(name, None)
        return {*self._in_turn, *self.recent}

    def note(self, path: str, entry: Entry) -> None:
        entry = entry._replace(problem=entry.problem and storable(entry.problem))
        self.recent.pop(path, None)
        self.recent[path] = entry
        self._store.sql(
            "REPLACE INTO files (path, modified, size, problem, writing_since) "
            "VALUES (?, ?, ?, ?, ?)",
            [os.fsencode(path), *entry.stamp, entry.problem, entry.writing_since],
        )

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            del self.recent[path]
            self._store.sql("DELETE FROM files WHERE path = ?", [os.fsencode(path)])

    def retire(self, stamps: Mapping[str, Stamp], *, forgets_gone: bool = False) -> None:
        """Make old files of these."""
        self.remove(self.recent.keys() & stamps.keys())
        self._in_turn |= stamps
        self._load_old()
        folders: dict[str, dict[str, Sequence[float]]] = defaultdict(dict)
        for folder, rows in self.old.items():
            kept = rows.keys() & _names_in(folder) if forgets_gone else rows.keys()
            own = self._stamps[folder].tolist()
            folders[folder] = {name: own[rows[name]] for name in kept}
        for path, stamp in stamps.items():
            folder, name = os.path.split(path)
            folders[folder][name] = stamp
        self._store.sql("DELETE FROM old_files")
        for folder, files in folders.items():
            if names := sorted(files):
                self._store.sql(
                    "INSERT INTO old_files (folder, names, stamps) VALUES (?, ?, ?)",
                    [
                        os.fsencode(folder),
                        zlib.compress(os.fsencode("/".join(names))),
                        np.array([files[name] for name in names], _STAMP).tobytes(),
                    ],
                )


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder or ".")
    return []
