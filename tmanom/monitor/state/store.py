"""The tables of the state, as one transaction sees them."""

import json
import sqlite3
import zlib
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pandas as pd

from tmanom.monitor.state.schema import FORMAT_VERSION, VERSIONS

STATE_ERRORS = (sqlite3.Error, zlib.error)


def seconds(time: pd.Timestamp) -> int:
    return int(time.timestamp())


def timestamp(seconds: int) -> pd.Timestamp:
    return pd.Timestamp(seconds, unit="s", tz="UTC")


def storable(text: str) -> str:
    """SQLite takes only Unicode, and the name of a file may be any bytes."""
    return text.encode(errors="backslashreplace").decode()


class Store:
    """The file, always within a transaction."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.sql, self.sql_many, self.path = database.execute, database.executemany, path
        self._database = database
        self.sql("BEGIN")

    @property
    def version(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def value(self, query: str, *parameters: object) -> Any:
        """The first cell of the answer, or None."""
        row = self.sql(query, parameters).fetchone()
        return row[0] if row else None

    def fact(self, name: str) -> dict[str, Any]:
        text = self.value("SELECT json FROM facts WHERE name = ?", name)
        return json.loads(text) if text else {}

    def set_fact(self, name: str, record: dict[str, Any]) -> None:
        """One that has not changed costs no write."""
        text = json.dumps(record)
        if text != (self.value("SELECT json FROM facts WHERE name = ?", name) or "{}"):
            self.sql("REPLACE INTO facts VALUES (?, ?)", [name, text])

    def cached(self, name: str) -> bytes | None:
        content: bytes | None = self.value("SELECT content FROM cache WHERE name = ?", name)
        return content

    def is_cached(self, name: str) -> bool:
        return bool(self.value("SELECT 1 FROM cache WHERE name = ?", name))

    def set_cached(self, name: str, content: bytes) -> None:
        self.sql(
            "INSERT INTO cache VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET content = excluded.content",
            [name, content],
        )

    def tracker(self) -> bytes | None:
        content: bytes | None = self.value("SELECT content FROM tracker")
        return content

    def set_tracker(self, content: bytes) -> None:
        """SQLite writes no page that an update leaves as it was."""
        if not self.sql("UPDATE tracker SET content = ?", [content]).rowcount:
            self.sql("INSERT INTO tracker VALUES (?)", [content])

    def extend_schema(self) -> None:
        """Add the tables and columns of the versions after this file's."""
        for version in range(self.version + 1, FORMAT_VERSION + 1):
            for statement in VERSIONS[version]:
                self.sql(statement)
            self.sql(f"PRAGMA user_version = {version}")

    def copy(self, until: ExitStack) -> "Store":
        """A copy in memory, which is closed with that stack."""
        database = until.enter_context(closing(sqlite3.connect(":memory:", isolation_level=None)))
        self._database.backup(database)
        return Store(database, self.path)

    def commit(self) -> None:
        self._database.commit()
        self.sql("BEGIN")

    def rollback(self) -> None:
        self._database.rollback()
        self.sql("BEGIN")
