"""The files that have been read: recent ones a row each, old ones packed by folder.

Paths are stored as the bytes that the system gives, since not every name is Unicode.
"""

import os
import zlib
from bisect import bisect_left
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


class _OldFiles(NamedTuple):
    """Of one folder."""

    names: list[str]  # sorted
    stamps: Floats  # a row for each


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
        self._old = {
            os.fsdecode(folder): _OldFiles(
                os.fsdecode(zlib.decompress(names)).split("/"),  # which no name holds
                np.frombuffer(stamps, _STAMP).reshape(-1, 2),
            )
            for folder, names, stamps in store.sql("SELECT folder, names, stamps FROM old_files")
        }

    def stamp_of(self, path: str) -> Stamp | None:
        """The file as it was when it was last tried."""
        if path in self.recent:
            return self.recent[path].stamp
        folder, name = os.path.split(path)
        if folder not in self._old or (row := _find(name, self._old[folder].names)) is None:
            return None
        return Stamp(*self._old[folder].stamps[row].tolist())

    def take_turn(self, count: int | None) -> tuple[set[str], dict[str, list[str]]]:
        """The recent paths with `count` old ones in turn; and by folder, the other old names."""
        total = sum(len(old.names) for old in self._old.values())
        first, stop = 0, total
        if count and total > count:
            first = self._store.fact("ledger").get("turn", 0)
            stop = first + count
            self._store.set_fact("ledger", {"turn": stop if stop < total else 0})
        due, resting = set(self.recent), {}
        for folder, (names, _) in self._old.items():
            turn, prefix = slice(max(first, 0), max(stop, 0)), os.path.join(folder, "")
            due.update(prefix + name for name in names[turn])
            resting[folder] = names[: turn.start] + names[turn.stop :]
            first, stop = first - len(names), stop - len(names)
        for folder, name in map(os.path.split, self.recent):  # one may have changed again
            if (row := _find(name, resting.get(folder, []))) is not None:
                del resting[folder][row]
        return due, resting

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
        folders: dict[str, dict[str, Sequence[float]]] = defaultdict(dict)
        for folder, old in self._old.items():
            files = dict(zip(old.names, old.stamps.tolist(), strict=True))
            kept = files.keys() & _names_in(folder) if forgets_gone else files
            folders[folder] = {name: files[name] for name in kept}
        for path, stamp in stamps.items():
            folder, name = os.path.split(path)
            folders[folder][name] = stamp
        self._old.clear()
        self._store.sql("DELETE FROM old_files")
        for folder, files in folders.items():
            if names := sorted(files):
                old = _OldFiles(names, np.array([files[name] for name in names], _STAMP))
                self._old[folder], packed = old, zlib.compress(os.fsencode("/".join(names)))
                self._store.sql(
                    "INSERT INTO old_files (folder, names, stamps) VALUES (?, ?, ?)",
                    [os.fsencode(folder), packed, old.stamps.tobytes()],
                )


def _find(name: str, ordered: list[str]) -> int | None:
    row = bisect_left(ordered, name)
    return row if name in ordered[row : row + 1] else None


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder or ".")
    return []
