"""Files of flow records, read out of core by DuckDB."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.readings import and_more
from tmanom.ingest.records.bins import blank_repeated_hour, note_partial_bins
from tmanom.ingest.records.formats import (
    NO_TIME,
    FileFormat,
    format_of,
    time_in_name,
    write_tidy_copy,
)
from tmanom.ingest.records.matrix import to_matrices
from tmanom.ingest.records.query import IS_SAMPLING, IS_SIZE, KEYS, Select
from tmanom.ingest.records.strays import MAX_TIME
from tmanom.ingest.records.sums import CUT_SHORT, NO_RECORD, Sums, open_sums
from tmanom.progress import track
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import parse_zone

_A_SAMPLING_RATE = "a sampling rate, such as 1000 for one in 1000"
_UNSET = "(?i) *(-?|n/?a|null|none)"


class UnreadableError(InputError):
    """DuckDB gave up on one of the files."""


def read_records(documents: Sequence[Document], context: Context) -> TrafficMatrix:
    """The sum of all the files. Raises NoRowsError if they hold no record."""
    [traffic] = _read(documents, context, by_file=False).values()
    note_partial_bins(traffic, context)
    return traffic


def read_each_file(
    documents: Sequence[Document], context: Context, known: Sequence[Flow]
) -> dict[str, TrafficMatrix]:
    """Each file's own sums, by its name. The `known` flows are zero where they have no record."""
    shares = _read(documents, context, by_file=True, known=known)
    return {documents[number].name: traffic for number, traffic in shares.items()}


@contextmanager
def counted_records(documents: Sequence[Document], context: Context) -> Iterator[Sums]:
    """A database whose view `counted` has the records behind the bins of the context's span.

    Its columns are those of `Select.records`, and tm_from_node, tm_to_node and tm_factor. The
    factor is the --sampling-rate by which tm_bytes and tm_packets are yet to be multiplied.
    """
    with _summed(documents, context, keep_records=True) as (sums, _):
        sums.name_nodes()
        same = (f"tm_{key} = named.{key}" for key in KEYS if key != "exporter")
        sums.database.execute(f"""
            CREATE VIEW counted AS
            SELECT records.*, from_node AS tm_from_node, to_node AS tm_to_node, factor AS tm_factor
            FROM records JOIN named ON {" AND ".join(same)}
                AND named.exporter IN (tm_exporter, tm_origin)
        """)
        yield sums


def _read(
    documents: Sequence[Document], context: Context, *, by_file: bool, known: Sequence[Flow] = ()
) -> dict[int, TrafficMatrix]:
    with _summed(documents, context) as (sums, formats):
        matrices = to_matrices(sums, by_file=by_file, known=known)
    if any("local" in found.clocks for found in formats):
        for traffic in matrices.values():
            blank_repeated_hour(traffic, sums.context)
    return matrices


@contextmanager
def _summed(
    documents: Sequence[Document], context: Context, *, keep_records: bool = False
) -> Iterator[tuple[Sums, list[FileFormat]]]:
    names = [document.name for document in documents]
    context = replace(context, source=and_more(names[0], len(names)), measure="bits")
    context.use("timezone")
    with open_sums(names, context) as sums:
        sums.database.execute("SET TimeZone = ?", [parse_zone(context.options.timezone).key])
        groups = _by_format(documents, sums)
        selects = [_Files(found, files, sums) for found, files in groups.items()]
        lengths = {length for select in selects for _, length in select.stamps}
        sums.choose_step(max(lengths, default=0))

        def insert() -> None:
            for select in selects:
                select.insert(documents, keep_records=keep_records)

        sums.fill(insert, [found.columns for found in groups])
        yield sums, list(groups)


def _by_format(documents: Sequence[Document], sums: Sums) -> dict[FileFormat, dict[int, Path]]:
    """What DuckDB reads for each document, by its number. Of copies, only the longest counts."""
    context, found = sums.context, {}
    for number, document in enumerate(track(documents, "Opening flow records")):
        if own := format_of(document, sums.folder / str(number), context.about(document.name)):
            found[number] = own

    def identity(number: int) -> tuple[float, bytes]:
        is_timed = found[number][0].columns.start is not None
        stamp = 0 if is_timed else time_in_name(documents[number].name, context)[0]
        return stamp, documents[number].head

    # A file sorts just before its copies, and before what it has since grown into.
    last = None
    for number in sorted(found, key=lambda number: (identity(number), -number)):
        if last is not None and identity(last)[0] == identity(number)[0]:
            for whole, copy in ((number, last), (last, number)):
                if documents[whole].head.startswith(documents[copy].head) and documents[
                    whole
                ].begins_with(documents[copy]):
                    context.about(documents[copy].name).skip(
                        f"it is a copy of {documents[whole].name}."
                    )
                    del found[copy]
                    number = whole
                    break
        last = number
    groups: dict[FileFormat, dict[int, Path]] = defaultdict(dict)
    for number, (file_format, path) in found.items():
        groups[file_format][number] = path
    return groups


class _Files(Select):
    """Every cell is read as text, so that a bad one costs only its own row."""

    unnest = "unnest"

    def __init__(self, found: FileFormat, files: dict[int, Path], sums: Sums) -> None:
        super().__init__(found.columns)
        self._format, self._files, self._sums = found, files, sums
        self._clocks = dict(zip(found.columns.times, found.clocks, strict=True))
        names = [sums.sources[number] for number in files]
        self._name = and_more(names[0], len(names))
        self.stamps = [] if self.columns.start else [time_in_name(n, sums.context) for n in names]

    def insert(self, documents: Sequence[Document], *, keep_records: bool) -> None:
        """Add to the table `sums`, from tidy copies if DuckDB cannot read the files as they are."""
        sums, kind = self._sums, self._format.kind
        try:
            self._insert(keep_records=keep_records)
            # A line of JSON that is not one record may be several, or a part of one.
            query = f"SELECT DISTINCT file FROM sums WHERE fault = '{CUT_SHORT}'"
            untidy = (
                {n for (n,) in sums.rows(query)} & self._files.keys() if kind == "json" else set()
            )
        except UnreadableError:
            if kind == "parquet":
                raise
            untidy = set(self._files)
        if not untidy:
            return
        copies = {number: sums.folder / f"{number}-tidy" for number in sorted(untidy)}
        for number, copy in copies.items():
            write_tidy_copy(
                documents[number], self._format, copy, sums.context.about(sums.sources[number])
            )
        sums.database.execute("DELETE FROM sums WHERE file IN ?", [list(copies)])
        sums.database.execute("DELETE FROM records WHERE tm_file IN ?", [list(copies)])
        _Files(self._format._replace(is_gzip=False), copies, sums)._insert(
            keep_records=keep_records
        )

    def _insert(self, *, keep_records: bool) -> None:
        sums, step = self._sums, self._sums.step_seconds
        since, until = sums.context.since, sums.context.until
        try:
            if self.columns.received and self.is_replay():
                self.columns = self.columns._replace(received=None)
            records = self.records(step)
            if keep_records:
                first = since.timestamp() if since else 0
                stop = until.timestamp() if until else MAX_TIME
                span = f"tm_ended >= {first} AND tm_began < {stop}"
                sums.database.execute(f"""
                    CREATE OR REPLACE TABLE records AS
                    FROM records UNION ALL BY NAME (FROM ({records}) WHERE {span})
                """)
                records = f"FROM records WHERE tm_file IN {list(self._files)}"
            sums.database.execute(f"INSERT INTO sums {self.sums(step, records)}")
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, UnicodeError) as error:
            summary = " ".join(str(error).split("Possible")[0].split())[:400]
            raise UnreadableError(f"{self._name}: it cannot be read: {summary}") from None

    def frame(self, query: str, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(self._sums.rows(query), columns=names)

    def file(self) -> str:
        return self._of_file(list(self._files))

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def text(self, column: str) -> str:
        cells = (f"{self._cell(name)}::VARCHAR" for name in self.columns.with_fallback(column))
        return f"coalesce({', '.join(cells)}, '')"

    def number(self, column: str) -> str:
        number = f"TRY_CAST({self._cell(column)} AS DOUBLE)"
        if column == self.columns.duration:  # which may be written as 00:01:30
            return f"coalesce({number}, epoch(TRY_CAST({self._cell(column)}::VARCHAR AS INTERVAL)))"
        return number

    def seconds(self, column: str | None) -> str:
        if column is None:
            return self._of_file([stamp for stamp, _ in self.stamps])

        def seconds(name: str) -> str:
            clock, cell = self._clocks[name], self._cell(name)
            if isinstance(clock, int):
                return f"TRY_CAST({cell} AS DOUBLE) / {clock}"
            kind = "TIMESTAMP" if clock == "utc" else "TIMESTAMPTZ"
            return f"epoch_us(TRY_CAST({cell} AS {kind})) / 1e6"

        first, *others = map(seconds, self.columns.with_fallback(column))
        return f"coalesce(nullif({first}, 0), {others[0]})" if others else first

    def fault(self) -> str:
        columns = self.columns

        def is_set(column: str | None, unset: str = " *-?") -> str:
            return f"NOT regexp_full_match({self.text(column)}, '{unset}')" if column else "false"

        def is_not(column: str | None, kind: str) -> str:
            return (
                f"""concat('"', left({self.text(column or columns.size)}, 60), '" is not {kind}')"""
            )

        size, ends = columns.size, (columns.origin, columns.destination or columns.origin)
        is_timed = "tm_start > 1e8" if columns.start else "true"
        # The header recurs in files that are joined end to end. In another order, it is a bad row.
        is_header = " AND ".join(
            f"{self.text(name)} = {self.literal(name)}" for name in (size, *ends)
        )
        is_cut = f"{is_timed} AND {is_set(ends[1])}"
        if self._format.kind == "json":  # there a line that is cut short has no field at all
            is_cut = "NOT starts_with(coalesce(event_type, ''), 'purge_')"
        has_no_size = f"if({is_cut}, '{CUT_SHORT}', '{NO_RECORD}')"
        bad_numbers = ""
        for column, is_good, kind in (
            (columns.sampling, f"IS NOT NULL AND {IS_SAMPLING}", _A_SAMPLING_RATE),
            (columns.reply_size, ">= 0", "a byte count"),
            (columns.duration, "IS NOT NULL", "a duration in seconds"),
        ):
            if column:
                is_bad = f"({self.number(column)} {is_good}) IS NOT TRUE"
                bad_numbers += f"WHEN {is_bad} AND {is_set(column, _UNSET)} "
                bad_numbers += f"THEN {is_not(column, kind)} "
        bad_start, bad_end = (
            f"if({is_set(column, NO_TIME)}, {is_not(column, 'a time like those above it')}, '')"
            for column in (columns.start, columns.end)
        )
        beyond = ""
        if self._format.kind == "csv" and "event_type" not in self._format.header:
            beyond = f"WHEN event_type IS NOT NULL THEN {is_not('event_type', 'under any heading')}"
        return f"""CASE
            WHEN ({IS_SIZE}) IS NOT TRUE THEN CASE
                WHEN {is_header} THEN '{NO_RECORD}'
                WHEN {is_set(size)} THEN {is_not(size, "a byte count")} ELSE {has_no_size} END
            {bad_numbers}
            WHEN tm_start IS NULL THEN CASE
                WHEN NOT ({is_set(ends[0])} OR {is_set(ends[1])}) THEN '{NO_RECORD}'
                ELSE {bad_start} END
            WHEN tm_stop IS NULL THEN {bad_end}
            {beyond}
            ELSE '' END"""

    def source(self) -> str:
        found = self._format
        paths = ", ".join(
            self.literal(glob.escape(str(p.absolute()))) for p in self._files.values()
        )
        settings = "hive_partitioning = false"
        wanted = " AND ".join(["true", *self.conditions("lower(trim({}))")])
        if found.kind == "parquet":
            return f"read_parquet([{paths}], {settings}, union_by_name = true) WHERE {wanted}"
        # pmacct's markers have an event_type. In CSV it takes the last cell of a #fields line.
        names = [*found.header, "event_type" if "event_type" not in found.header else "tm_spare"]
        names += {path[0] for path in found.nested}.difference(names)
        types = ", ".join(f"{self.literal(name)}: 'VARCHAR'" for name in names)
        settings += (
            f", compression = '{'gzip' if found.is_gzip else 'none'}', columns = {{{types}}}"
        )
        if found.kind == "json":
            wanted = f"{self._cell(self.columns.size)} IS NULL OR ({wanted})"
            return f"read_ndjson([{paths}], {settings}, ignore_errors = true) WHERE {wanted}"
        if found.separator != ",":
            settings += ", nullstr = ['', '-']"
            wanted += f" AND NOT starts_with({self.text(found.header[0])}, '#')"
        return f"""read_csv(
            [{paths}], {settings}, auto_detect = false, header = false, null_padding = true,
            delim = '{found.separator}', quote = '"', escape = '"'
        ) WHERE {wanted}"""

    def _of_file(self, values: Sequence[float]) -> str:
        return f"{list(values)}[file_index::INTEGER + 1]" if values[1:] else str(values[0])

    def _cell(self, column: str) -> str:
        for top, *keys in self._format.nested:
            if ".".join([top, *keys]) == column:
                pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
                return f"try({self._cell(top)} ->> {self.literal(pointer)})"
        return '"' + column.replace('"', '""') + '"'
