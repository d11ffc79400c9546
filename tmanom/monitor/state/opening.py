"""The SQLite file of the state, and the lock that lets one tick at a time change it.

A status check may have read access alone, and must not wait for a tick. A write-ahead log needs
files that such a reader cannot create, so the file keeps its rollback journal. Changes stay in
memory until their commit, which is then the only moment at which a reader waits.
"""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from tmanom.errors import InputError
from tmanom.monitor.state.schema import FORMAT_VERSION
from tmanom.monitor.state.store import STATE_ERRORS, Store

FILE_NAME = "monitor.sqlite"
WAIT_SECONDS = 20.0
_APPLICATION = int.from_bytes(b"tman")


class BusyError(InputError):
    """Another tick holds the state."""


@contextmanager
def open_store(folder: Path, *, write: bool) -> Iterator[Store]:
    """A reader sees the last commit. A writer waits for the lock, and holds it until it leaves.

    A state of an older version is migrated: for a writer in its first commit, and for a reader in
    a copy in memory.
    """
    path = folder / FILE_NAME
    try:
        if not path.exists():
            if not write:
                raise InputError(f"{folder} holds no state yet. Check --state, or run a tick.")
            _create(path)
        with ExitStack() as stack:
            if write:
                stack.enter_context(_tick_lock(path))
            store = Store(stack.enter_context(_connected(path)), path)
            _check_format(store)
            if store.version < FORMAT_VERSION:
                from tmanom.monitor.state.migration import migrate

                store = store if write else store.copy(stack)
                migrate(store)
            yield store
    except (*STATE_ERRORS, json.JSONDecodeError, msgspec.DecodeError) as error:
        raise _explained(error, path) from error
    except PermissionError as error:
        raise _unusable(error.filename, error.strerror) from error


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode=rw"
    with closing(
        sqlite3.connect(address, timeout=WAIT_SECONDS, isolation_level=None, uri=True)
    ) as database:
        database.execute("PRAGMA cache_spill = OFF")  # a spill locks readers out until the commit
        yield database


@contextmanager
def _tick_lock(path: Path) -> Iterator[None]:
    """SQLite's lock on an empty file beside `path`, which the system frees after a kill."""
    lock = path.with_suffix(".lock")
    if not lock.exists():
        lock.touch()
        shutil.copymode(path, lock)
        with suppress(AttributeError, PermissionError):  # one tick by root must not bar the rest
            os.chown(lock, path.stat().st_uid, path.stat().st_gid)
    with _connected(lock) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("BEGIN IMMEDIATE")
        yield


def _create(path: Path) -> None:
    """The file appears whole, so an empty one is known to be damaged."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(b"")
            with _connected(partial) as database:
                store = Store(database, partial)
                store.sql(f"PRAGMA application_id = {_APPLICATION}")
                store.extend_schema()
                store.commit()
            with suppress(FileExistsError):  # another first tick was quicker
                path.hardlink_to(partial)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _unusable(path, error.strerror) from error


def _check_format(store: Store) -> None:
    if store.value("PRAGMA application_id") != _APPLICATION:
        raise sqlite3.DatabaseError("it is empty, or another program's")
    if store.version > FORMAT_VERSION:
        raise InputError(
            f"{store.path} is in format {store.version}, and this tmanom reads up to "
            f"{FORMAT_VERSION}. It was left as it is. Upgrade tmanom, or give another --state."
        )


def _explained(error: Exception, path: Path) -> InputError:
    code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    if code.startswith("BUSY"):
        return BusyError(f"another tick is still using {path}. Try again once it has ended.")
    if code == "READONLY_ROLLBACK":
        return InputError(f"a tick was killed as it wrote {path}. The next one repairs that.")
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
