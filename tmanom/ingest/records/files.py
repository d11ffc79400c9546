"""Files of flow records, read out of core by DuckDB."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import duckdb
import numpy as np
import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.context import Context, Span
from tmanom.ingest.files.documents import Document, plain_head
from tmanom.ingest.grid.counters import refuse_counters
from tmanom.ingest.parsing.columns import listed
from tmanom.ingest.parsing.units import BYTES
from tmanom.ingest.readings import and_more
from tmanom.ingest.records.bins import blank_repeated_hour, note_partial_bins
from tmanom.ingest.records.columns import unread
from tmanom.ingest.records.formats import (
    NO_TIME,
    FileFormat,
    format_of,
    time_in_name,
    write_tidy_copy,
)
from tmanom.ingest.records.matrix import to_matrices
from tmanom.ingest.records.query import COUNTS, IS_SAMPLING, IS_SIZE, KEYS, Select
from tmanom.ingest.records.sums import CUT_SHORT, NO_RECORD, Sums, open_sums
from tmanom.progress import track
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import parse_zone

_A_RATE = "a sampling rate, such as 1000 for one in 1000"
_UNSET = "(?i) *(-?|n/?a|null|none)"


class UnreadableError(InputError):
    """DuckDB gave up on one of the files."""


class Wanted(Protocol):
    """The records that `counted_records` keeps, and what it keeps of them."""

    spans: Sequence[Span]

    def prepare(self, database: duckdb.DuckDBPyConnection, selects: Sequence[Select]) -> None:
        """Called before any record is read."""

    def selected(self, select: Select) -> dict[str, str]:
        """The SQL of further columns, by their names."""


def read_records(documents: Sequence[Document], context: Context) -> TrafficMatrix:
    """The sum of all the files. Raises NoRowsError if they hold no record."""
    [traffic] = _read(documents, context, by_file=False).values()
    note_partial_bins(traffic, context)
    if context.options.bytes_column:
        whole = traffic.rows(1, max(len(traffic) - 1, 1))  # the ends may hold fewer polls
        refuse_counters(whole, BYTES.to_bps(traffic.step), context.about(documents[0].name))
    return traffic


def read_each_file(
    documents: Sequence[Document], context: Context, known: Sequence[Flow]
) -> dict[str, TrafficMatrix]:
    """Each file's own sums, by its name. The `known` flows are zero where they have no record."""
    shares = _read(documents, context, by_file=True, known=known)
    if context.options.bytes_column:  # the monitor looks for counters in what it has stored
        context.report.bare_units["bits"] = BYTES.to_bps(next(iter(shares.values())).step)
    return {documents[number].name: traffic for number, traffic in shares.items()}


@contextmanager
def counted_records(
    documents: Sequence[Document], context: Context, wanted: Wanted
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database whose view `counted` has the records behind the wanted bins.

    It has the `COUNTS` of `Select.records`, the wanted columns, tm_from_node, tm_to_node, and
    tm_factor: the --sampling-rate by which tm_bytes and tm_packets are yet to be multiplied.
    """
    with _summed(documents, context, wanted) as (sums, _):
        sums.name_nodes()
        same = (f"tm_{key} = named.{key}" for key in KEYS)
        sums.database.execute(f"""
            CREATE VIEW counted AS
            SELECT records.*, from_node AS tm_from_node, to_node AS tm_to_node, factor AS tm_factor
            FROM records JOIN named ON {" AND ".join(same)}
        """)
        yield sums.database


def _read(
    documents: Sequence[Document], context: Context, *, by_file: bool, known: Sequence[Flow] = ()
) -> dict[int, TrafficMatrix]:
    with _summed(documents, context) as (sums, formats):
        step = sums.step_seconds
        query = "SELECT file, min(first_bin)::BIGINT, max(last_bin)::BIGINT FROM sums GROUP BY file"
        for number, first, last in sums.rows(query) if context.measure == "bits" else ():
            context.report.record_files[documents[number]] = first * step, (last + 1) * step
        matrices = to_matrices(sums, by_file=by_file, known=known)
    if any("local" in found.clocks for found in formats):
        for traffic in matrices.values():
            blank_repeated_hour(traffic, sums.context)
    return matrices


@contextmanager
def _summed(
    documents: Sequence[Document], context: Context, wanted: Wanted | None = None
) -> Iterator[tuple[Sums, list[FileFormat]]]:
    names = [document.name for document in documents]
    context = replace(context, source=and_more(names[0], len(names)), measure="bits")
    context.use("timezone")
    with open_sums(names, context) as sums:
        sums.database.execute("SET TimeZone = ?", [parse_zone(context.options.timezone).key])
        groups = _by_format(documents, sums)
        for found, files in groups.items():
            if others := unread(found.header, found.columns):
                group = context.about(and_more(names[min(files)], len(files)))
                group.skip(f"the columns {listed(others, 20)} are not in the sums.", len(others))
        selects = [_Files(found, files, sums) for found, files in groups.items()]
        lengths = {length for select in selects for _, length in select.stamps}
        sums.choose_step(max(lengths, default=0))
        if wanted:
            wanted.prepare(sums.database, selects)

        def insert() -> None:
            for select in selects:
                select.insert(documents, wanted)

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
        return stamp, plain_head(documents[number].head)

    # A file sorts just before its copies, and before what it has since grown into.
    kept: list[int] = []
    for number in sorted(found, key=lambda number: (identity(number), -number)):
        if kept and identity(kept[-1])[0] == identity(number)[0]:
            last, document = documents[kept[-1]], documents[number]
            if document.begins_with(last):
                context.about(last.name).skip(f"it is a copy of {document.name}.")
                kept.pop()
            elif last.begins_with(document):
                context.about(document.name).skip(f"it is a copy of {last.name}.")
                continue
        kept.append(number)
    groups: dict[FileFormat, dict[int, Path]] = defaultdict(dict)
    for number in sorted(kept):
        file_format, path = found[number]
        groups[file_format][number] = path
    return groups


class _Files(Select):
    """Every cell is read as text, so that a bad one costs only its own row."""

    unnest = "unnest"

    def __init__(self, found: FileFormat, files: dict[int, Path], sums: Sums) -> None:
        super().__init__(found.columns, found.header)
        self._format, self._files, self._sums = found, files, sums
        self._clocks = dict(zip(found.columns.times, found.clocks, strict=True))
        names = [sums.sources[number] for number in files]
        self._name = and_more(names[0], len(names))
        self.stamps = [] if self.columns.start else [time_in_name(n, sums.context) for n in names]

    def insert(self, documents: Sequence[Document], wanted: Wanted | None) -> None:
        """Add to the table `sums`, from tidy copies if DuckDB cannot read the files as they are."""
        sums, kind = self._sums, self._format.kind
        try:
            self._insert(wanted)
            # A line of JSON that is not one record may be several, or a part of one.
            query = f"SELECT DISTINCT file FROM sums WHERE fault = '{CUT_SHORT}'"
            cut = sums.rows(query) if kind == "json" else []
            untidy = {number for (number,) in cut if number in self._files}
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
        _Files(self._format._replace(is_gzip=False), copies, sums)._insert(wanted)

    def _insert(self, wanted: Wanted | None) -> None:
        sums, step = self._sums, self._sums.step_seconds
        try:
            if self.columns.received and self.is_replay():
                self.columns = self.columns._replace(received=None)
            records = None
            if wanted:
                self._keep(wanted)
                records = f"FROM records WHERE tm_file IN {list(self._files)}"
            sums.database.execute(f"INSERT INTO sums {self.sums(step, records)}")
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, UnicodeError) as error:
            summary = " ".join(str(error).split("Possible")[0].split())[:400]
            raise UnreadableError(f"{self._name}: it cannot be read: {summary}") from None

    def _keep(self, wanted: Wanted) -> None:
        """Add to the table `records`."""
        database, step = self._sums.database, self._sums.step_seconds
        starts = np.unique([start for span in wanted.spans for start in range(*span, step)])
        # From each bin, the start of the next that is wanted. A test of every span would be slow.
        following = starts[np.searchsorted(starts, np.arange(starts[0], starts[-1] + 1, step))]
        database.execute("SET VARIABLE following = ?", [following.tolist()])

        def is_wanted(began: str, ended: str) -> str:
            row = f"least(greatest(floor(({began} - {starts[0]}) / {step}), 0), {len(following)})"
            test = f"getvariable('following')[{row}::INTEGER + 1] <= {ended}"
            # A line of JSON that has no size may show that the file needs a tidy copy.
            is_json = self._format.kind == "json"
            return f"{test} OR {self.cell(self.columns.size)} IS NULL" if is_json else test

        if parse_zone(self._sums.context.options.timezone).key == "UTC":  # a fifth quicker
            self._clocks |= {name: "utc" for name, own in self._clocks.items() if own == "local"}
        columns = [f"{self.key(name)} AS tm_{name}" for name in (*KEYS, *COUNTS)]
        columns += [f"{sql} AS {name}" for name, sql in wanted.selected(self).items()]
        query = f"SELECT {', '.join(columns)} FROM ({self.records(step, is_wanted)})"
        if self._sums.rows("FROM records LIMIT 1"):
            database.execute(f"INSERT INTO records {query}")
        else:
            database.execute(f"CREATE OR REPLACE TABLE records AS {query}")

    def frame(self, query: str, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(self._sums.rows(query), columns=names)

    def file(self) -> str:
        return self._of_file(list(self._files))

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def text(self, column: str) -> str:
        cells = (f"{self.cell(name)}::VARCHAR" for name in self.columns.with_fallback(column))
        return f"coalesce({', '.join(cells)}, '')"

    def number(self, column: str) -> str:
        number = f"TRY_CAST({self.cell(column)} AS DOUBLE)"
        if column == self.columns.duration:  # which may be written as 00:01:30
            return f"coalesce({number}, epoch(TRY_CAST({self.cell(column)}::VARCHAR AS INTERVAL)))"
        return number

    def seconds(self, column: str | None) -> str:
        if column is None:
            return self._of_file([stamp for stamp, _ in self.stamps])

        zone = parse_zone(self._sums.context.options.timezone)
        is_utc_text = zone.key == "UTC" and self._format.kind != "parquet"

        def seconds(name: str) -> str:
            clock, cell = self._clocks[name], self.cell(name)
            if isinstance(clock, int):
                return f"TRY_CAST({cell} AS DOUBLE) / {clock}"
            bare = f"epoch_us(TRY_CAST({cell} AS TIMESTAMP)) / 1e6"  # which ignores any offset
            zoned = f"epoch_us(TRY_CAST({cell} AS TIMESTAMPTZ)) / 1e6"
            if clock == "local" and is_utc_text:  # sparing the zone saves a fifth of the time
                return f"if({cell} LIKE '%+%' OR {cell} LIKE '%:%-%', {zoned}, {bare})"
            return bare if clock == "utc" else zoned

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
            (columns.sampling, f"tm_given_sampling IS NOT NULL AND {IS_SAMPLING}", _A_RATE),
            (columns.reply_size, "tm_given_reply >= 0", "a byte count"),
            (columns.duration, "tm_given_duration IS NOT NULL", "a duration in seconds"),
        ):
            if column:
                bad_numbers += f"WHEN ({is_good}) IS NOT TRUE AND {is_set(column, _UNSET)} "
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
            wanted = f"{self.cell(self.columns.size)} IS NULL OR ({wanted})"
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

    def cell(self, column: str) -> str:
        for top, *keys in self._format.nested:
            if ".".join([top, *keys]) == column:
                pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
                return f"try({self.cell(top)} ->> {self.literal(pointer)})"
        return '"' + column.replace('"', '""') + '"'
