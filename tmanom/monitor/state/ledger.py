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

    @property
    def swept(self) -> float:
        """When the old files were last found unchanged."""
        return float(self._store.fact("ledger").get("swept", 0))

    def note_sweep(self, time: float) -> None:
        self._store.set_fact("ledger", {"swept": time})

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

    def old_names(self) -> dict[str, list[str]]:
        """By folder. They are joined by a slash, which no name holds and which splits quickly."""
        rows = self._store.sql("SELECT folder, names FROM old_files")
        return {
            os.fsdecode(folder): os.fsdecode(zlib.decompress(names)).split("/")
            for folder, names in rows
        }

    def old(self) -> dict[str, Stamp]:
        names, stamps = self.old_names(), {}
        for stored, packed in self._store.sql("SELECT folder, stamps FROM old_files"):
            folder, pairs = os.fsdecode(stored), np.frombuffer(packed, _STAMP).reshape(-1, 2)
            for name, (modified, size) in zip(names[folder], pairs.tolist(), strict=True):
                stamps[os.path.join(folder, name)] = Stamp(modified, int(size))  # noqa: PTH118
        return stamps

    def set_old(self, stamps: Mapping[str, Stamp]) -> None:
        folders: dict[str, dict[str, Stamp]] = defaultdict(dict)
        for path in sorted(stamps):
            folder, name = os.path.split(path)
            folders[folder][name] = stamps[path]
        self._store.sql("DELETE FROM old_files")
        for folder, files in folders.items():
            names = zlib.compress(os.fsencode("/".join(files)))
            self._store.sql(
                "INSERT INTO old_files (folder, names, stamps) VALUES (?, ?, ?)",
                [os.fsencode(folder), names, np.array([*files.values()], _STAMP).tobytes()],
            )
