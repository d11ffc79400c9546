"""The flow records behind a traffic matrix, in files or on ClickHouse, opened for a comparison."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

import duckdb

from tmanom.causes import fields
from tmanom.causes.comparison import GONE, NO_FIELDS, NoCauseError, Records
from tmanom.causes.dialects import DUCKDB_MACROS, ClickHouse, DuckDB
from tmanom.causes.question import Question
from tmanom.ingest.context import Context, Span
from tmanom.ingest.files.documents import Document
from tmanom.ingest.records import clickhouse, files
from tmanom.ingest.records.query import Select


class Files:
    """They are read once more, for all questions together. DuckDB keeps the bins asked about."""

    def __init__(
        self, spans: Mapping[Document, Span], questions: Sequence[Question], context: Context
    ) -> None:
        self.spans: Sequence[Span] = [span for question in questions for span in question.spans]
        self._documents = [file for file, own in spans.items() if overlaps(own, self.spans)]
        self._context, self._stack = context, ExitStack()
        self._database: duckdb.DuckDBPyConnection | None = None
        self._select: Select | None = None
        self._failure: Exception | None = None

    def close(self) -> None:
        self._stack.close()

    def interrupt(self) -> None:
        """From another thread."""
        with suppress(duckdb.Error):
            if self._database is not None:
                self._database.interrupt()

    def prepare(self, database: duckdb.DuckDBPyConnection, selects: Sequence[Select]) -> None:
        if not any(fields.columns_in(select.header) for select in selects):
            raise NoCauseError(NO_FIELDS)
        self._database, self._select = database, selects[0]
        database.execute(DUCKDB_MACROS)

    def selected(self, select: Select) -> dict[str, str]:
        return fields.cells(select, DuckDB())

    def records(self) -> Records:
        """The first call reads the files. If that fails, so does each later call."""
        if not self._documents:
            raise NoCauseError(GONE)
        if self._failure:
            raise self._failure
        if self._database is None:
            try:
                reading = files.counted_records(self._documents, self._context, self)
                self._stack.enter_context(reading)
            except Exception as error:
                self._failure = error
                raise
        assert self._database is not None and self._select is not None
        database = self._database

        def keep(query: str, name: str) -> str:
            database.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")
            return name

        return Records("FROM counted", DuckDB(), self._select.frame, self._select.literal, keep)


def on_server(address: str, question: Question, context: Context) -> Records:
    """The user may be read-only, so nothing is kept there and each query reads the bins anew."""
    table = clickhouse.raw_table(address, context, question.spans)
    if not fields.columns_in(table.header):
        raise NoCauseError(NO_FIELDS)
    dialect = ClickHouse(table.types)
    own = ", ".join(f"{sql} AS {name}" for name, sql in fields.cells(table, dialect).items())
    query = f"SELECT *, {own} FROM ({clickhouse.counted_records(table)})"
    return Records(query, dialect, table.frame, table.literal, lambda query, _: f"({query})")


def overlaps(span: Span, others: Sequence[Span]) -> bool:
    return any(span[0] < stop and start < span[1] for start, stop in others)
