"""The files that have been read: recent ones a row each, old ones packed by folder.

Paths are stored as the bytes that the system gives, since not every name is Unicode.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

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
        # Each old file's row in `_stamps`. Names are joined by a slash, which none holds.
        folders = store.sql("SELECT folder, names, stamps FROM old_files").fetchall()
        paths = []
        for folder, names, _ in folders:
            prefix = os.path.join(os.fsdecode(folder), "")
            paths += [prefix + name for name in os.fsdecode(zlib.decompress(names)).split("/")]
        self.old = dict(zip(paths, range(len(paths)), strict=True))
        self._stamps = np.frombuffer(b"".join(row[2] for row in folders), _STAMP).reshape(-1, 2)

    def stamp_of(self, path: str) -> Stamp | None:
        """The file as it was when it was last tried."""
        if path in self.recent:
            return self.recent[path].stamp
        return Stamp(*self._stamps[self.old[path]].tolist()) if path in self.old else None

    def next_in_turn(self, paths: list[str], count: int) -> list[str]:
        """So many of `paths`, going on from where the last tick stopped."""
        if len(paths) <= count:
            return paths
        first = self._store.fact("ledger").get("turn", 0) % len(paths)
        self._store.set_fact("ledger", {"turn": first + count})
        return (paths[first:] + paths[:count])[:count]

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

    def retire(self, stamps: Mapping[str, Stamp], kept: Iterable[str]) -> None:
        """Make old files of these, beside those that are `kept` of the old ones."""
        self.remove(self.recent.keys() & stamps.keys())
        rows = self._stamps.tolist()
        old = {path: rows[self.old[path]] for path in kept} | dict(stamps)
        self.old = dict(zip(old, range(len(old)), strict=True))
        self._stamps = np.array([*old.values()], _STAMP)
        folders: dict[str, dict[str, int]] = defaultdict(dict)
        for path in sorted(old):
            folder, name = os.path.split(path)
            folders[folder][name] = self.old[path]
        self._store.sql("DELETE FROM old_files")
        for folder, files in folders.items():
            names = zlib.compress(os.fsencode("/".join(files)))
            self._store.sql(
                "INSERT INTO old_files (folder, names, stamps) VALUES (?, ?, ?)",
                [os.fsencode(folder), names, self._stamps[[*files.values()]].tobytes()],
            )
