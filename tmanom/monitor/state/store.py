"""The state: one SQLite file, which a tick holds alone and changes in one transaction."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tmanom.errors import InputError

FORMAT_VERSION = 1
FILE_NAME = "monitor.sqlite"
WAIT_SECONDS = 20.0
_APPLICATION = int.from_bytes(b"tman")
# Times are Unix seconds. Every later release opens these tables, but may discard the cache.
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT_VERSION};
    BEGIN;
    CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE layouts (id INTEGER PRIMARY KEY, flows TEXT NOT NULL);
    CREATE TABLE bins (start INTEGER PRIMARY KEY, layout INTEGER NOT NULL, rates BLOB NOT NULL);
    CREATE TABLE events (
        id TEXT PRIMARY KEY, start INTEGER NOT NULL, ongoing INTEGER NOT NULL,
        record TEXT NOT NULL, opening TEXT
    );
    CREATE INDEX ongoing_events ON events (ongoing, start);
    CREATE TABLE outbox (id INTEGER PRIMARY KEY, sink TEXT NOT NULL, notice TEXT NOT NULL);
    CREATE TABLE cache (name TEXT PRIMARY KEY, content BLOB NOT NULL);
    COMMIT;
"""


class BusyError(InputError):
    """Another tick holds the state."""


class Store:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.sql, self.sql_many, self.path = database.execute, database.executemany, path

    def fact(self, name: str) -> dict[str, Any]:
        row = self.sql("SELECT json FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else {}

    def set_fact(self, name: str, value: dict[str, Any]) -> None:
        self.sql("REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])

    def cached(self, name: str) -> bytes | None:
        row = self.sql("SELECT content FROM cache WHERE name = ?", [name]).fetchone()
        return row[0] if row else None

    def set_cached(self, name: str, content: bytes) -> None:
        self.sql("REPLACE INTO cache VALUES (?, ?)", [name, content])

    def commit(self) -> None:
        """End the tick's transaction. Later statements each take effect at once."""
        self.sql("COMMIT")


@contextmanager
def open_store(folder: Path, *, write: bool) -> Iterator[Store]:
    """The state in a transaction. A writer keeps its lock beyond the commit, until it leaves."""
    path = folder / FILE_NAME
    try:
        if not path.exists():
            if not write:
                raise InputError(f"{folder} holds no state yet. Check --state, or run a tick.")
            _create(path)
        address = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, WAIT_SECONDS, 0, None, uri=True)) as database:
            database.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
            _check_format(database, path)
            if write:
                database.execute("PRAGMA locking_mode = EXCLUSIVE")
            yield Store(database, path)
    except (sqlite3.Error, json.JSONDecodeError, zlib.error) as error:
        raise _explained(error, path) from error
    except PermissionError as error:
        raise _unusable(error.filename, error.strerror) from error


def _create(path: Path) -> None:
    """The file appears whole, so an empty one is known to be damaged."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(b"")
            with closing(sqlite3.connect(partial)) as database:
                database.executescript(_SCHEMA)
            with suppress(FileExistsError):  # another first tick was quicker
                path.hardlink_to(partial)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _unusable(path, error.strerror) from error


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise sqlite3.DatabaseError("it is empty, or another program's")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {version}, and this tmanom reads up to {FORMAT_VERSION}. "
            "It was left as it is. Upgrade tmanom, or give another --state."
        )


def _explained(error: Exception, path: Path) -> InputError:
    code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    if code.startswith("BUSY"):
        return BusyError(f"another tick is still using {path}. Try again once it has ended.")
    if code.startswith(("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM")):
        return _unusable(path, error)
    return InputError(
        f"{path} is damaged ({error}), and was left as it is. "
        "Restore it from a backup, or move it away to learn afresh from the sources."
    )


def _unusable(path: Path, cause: object) -> InputError:
    return InputError(
        f"cannot use {path}: {cause}. Check that its folder is writable and has free space; "
        "the next tick then catches up."
    )
