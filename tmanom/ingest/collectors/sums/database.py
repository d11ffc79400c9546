"""The DuckDB table `sums`, which holds the rows of `sum_query` until they become a matrix."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.collectors.sums.query import SUMS
from tmanom.ingest.parsing.nodes import printable_name
from tmanom.ingest.rejects import leave_out

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    "memory_limit": "650MB",
}
_MAX_THREADS = 8  # each needs buffers of its own within the memory limit
_MAX_NAMED_EXPORTERS = 10
_MAX_NAME_CHARACTERS = 100


@dataclass(frozen=True)
class Sums:
    database: duckdb.DuckDBPyConnection
    folder: Path  # for scratch files
    sources: Sequence[str]  # the name of each `file`
    step_seconds: int

    @property
    def name(self) -> str:
        return and_more(self.sources[0], len(self.sources))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.database.execute(query).fetchall()

    def leave_out(self, condition: str, reason: str) -> None:
        """Delete the rows that meet `condition`, and name their exporters and files.

        In `reason`, {time} is when the first of an exporter's records began.
        """
        if not self.rows(f"SELECT 1 FROM sums WHERE {condition} LIMIT 1"):
            return
        found = self.rows(f"""
            SELECT if(rank <= {_MAX_NAMED_EXPORTERS}, coalesce(exporter, 'no exporter'), 'others'),
                min(file), count(DISTINCT file), sum(records)::BIGINT,
                min(try(make_timestamp((first_bin * {self.step_seconds} * 1e6)::BIGINT)))::VARCHAR
            FROM (
                SELECT *, dense_rank() OVER (ORDER BY exporter) AS rank FROM sums WHERE {condition}
            ) GROUP BY 1 ORDER BY min(rank)
        """)
        for exporter, file, files, records, time in found:
            exporter = printable_name(exporter[:_MAX_NAME_CHARACTERS])
            leave_out(
                exporter,
                f"{and_more(self.sources[file], files)}: left out {records:,} "
                f"record{'s' * (records > 1)} from {exporter}, {reason.format(time=time)}",
                records,
            )
        self.database.execute(f"DELETE FROM sums WHERE {condition}")


@contextmanager
def open_sums(sources: Sequence[str], step: pd.Timedelta) -> Iterator[Sums]:
    """A database in memory, which spills to a temporary folder."""
    with (
        tempfile.TemporaryDirectory(prefix="tmanom-") as folder,
        duckdb.connect(config=_SETTINGS | {"temp_directory": f"{folder}/spill"}) as database,
    ):
        database.execute(f"""
            SET threads = least(current_setting('threads'), {_MAX_THREADS});
            SET enable_progress_bar = false;
            CREATE TABLE sums ({", ".join(map(" ".join, SUMS.items()))})
        """)
        sums = Sums(database, Path(folder), sources, int(step.total_seconds()))
        try:
            yield sums
        except (duckdb.OutOfMemoryException, duckdb.IOException, OSError) as error:
            raise InputError(
                f"{sums.name}: the sums do not fit in memory and {tempfile.gettempdir()}. "
                "Read a shorter span, or point TMPDIR at a larger disk."
            ) from error


def and_more(first: str, count: int) -> str:
    return f"{first} and {count - 1} more" if count > 1 else first
