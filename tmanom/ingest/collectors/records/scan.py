"""The DuckDB queries that turn files of one format into the records that `sum_query` takes.

They expect the parameter $files and, where the time is in the file's name, $stamps.
"""

from zoneinfo import ZoneInfo

from tmanom.ingest.collectors.conditions import filters
from tmanom.ingest.collectors.records.clocks import NO_TIME, Clock
from tmanom.ingest.collectors.records.formats import FileFormat
from tmanom.ingest.collectors.sums.query import IS_SAMPLING, IS_SIZE

CUT_SHORT = "cut short"  # the fault of a row without bytes
_CSV = "auto_detect = false, delim = ',', quote = '\"', escape = '\"'"
_NO_CELL = "NULL::VARCHAR"


class Scan:
    def __init__(self, file_format: FileFormat, zone: ZoneInfo) -> None:
        self._format, self._columns, self._zone = file_format, file_format.columns, zone
        self._clocks = dict(zip(self._columns.times, file_format.clocks, strict=True))

    def strict(self) -> str | None:
        """The quicker query, which any row but a whole record fails. None if that is certain."""
        columns = self._columns
        has_trailer = columns.size == "ibyt"  # nfdump up to 1.7.4
        if self._format.kind == "json" or not columns.start or columns.duration or has_trailer:
            return None
        sampling = f"{self._cell(columns.sampling)}::DOUBLE" if columns.sampling else "0"
        is_whole = f"{IS_SIZE} AND {IS_SAMPLING} AND began + stop IS NOT NULL"
        return f"""
            SELECT *, if({is_whole}, greatest(began, stop), error('not a record')) AS ended
            FROM (
                SELECT {self._keys()}, {self._counts()},
                    {self._cell(columns.size)}::DOUBLE AS size,
                    {sampling} AS sampling, {self._seconds(columns.start)} AS began,
                    {self._seconds(columns.end or columns.start)} AS stop
                FROM {self._source(is_strict=True)} source WHERE {self._is_wanted()}
            )"""

    def lenient(self) -> str:
        """Here a row that is no record has a `fault`, and one without a time began in 1970."""
        columns = self._columns
        start = (
            self._seconds(columns.start) if columns.start else "$stamps[file_index::INTEGER + 1]"
        )
        stop = self._seconds(columns.end) if columns.end else "NULL::DOUBLE"
        if columns.duration and not columns.end:
            stop = f"{start} + {self._number(columns.duration)}"
        no_time = f"'{NO_TIME}'"
        return f"""
            SELECT file, exporter, origin, destination, size, coalesce(sampling, 0) AS sampling,
                packet_count, flow_count,
                coalesce(start, 0) AS began, greatest(began, stop) AS ended,
                CASE WHEN ({IS_SIZE}) IS NOT TRUE THEN if({_is_like("size_cell", "' *'")},
                        '{CUT_SHORT}', {_is_not("size_cell", "a byte count")})
                    WHEN ({IS_SAMPLING}) IS NOT TRUE AND NOT {_is_like("rate_cell", "' *'")}
                        THEN {_is_not("rate_cell", "a sampling rate, such as 1000 for one in 1000")}
                    WHEN start IS NULL AND NOT {_is_like("start_cell", no_time)}
                        THEN {_is_not("start_cell", "a time like those above it")}
                    WHEN stop IS NULL AND NOT {_is_like("end_cell", no_time)}
                        THEN {_is_not("end_cell", "a time like those above it")}
                    ELSE ''
                END AS fault
            FROM (
                SELECT {self._keys()}, {self._counts()},
                    {self._cell(columns.size)} AS size_cell,
                    {self._cell(columns.sampling)} AS rate_cell,
                    {self._cell(columns.start)} AS start_cell,
                    {self._cell(columns.end or columns.duration)} AS end_cell,
                    {self._number(columns.size)} AS size,
                    {self._number(columns.sampling)} AS sampling,
                    {start} AS start, {stop} AS stop
                FROM {self._source(is_strict=False)} source WHERE {self._is_row()}
            )"""

    def _keys(self) -> str:
        keys = ("exporter", "origin", "destination")
        texts = (f"{self._text(getattr(self._columns, key))} AS {key}" for key in keys)
        return f"file_index::INTEGER AS file, {', '.join(texts)}"

    def _counts(self) -> str:
        """A cell that is no number costs its own measure, and not the record's bytes."""
        columns = self._columns
        flows = self._number(columns.flows)
        if columns.are_flows and not columns.flows:
            is_sample = f"{self._cell(columns.protocol)}::VARCHAR IN ('SFLOW_5', '1')"
            flows = f"if({is_sample}, NULL, 1)::DOUBLE"
        return f"{self._number(columns.packets)} AS packet_count, {flows} AS flow_count"

    def _is_wanted(self) -> str:
        tests = filters(
            self._columns.conditions,
            lambda name: f"lower(trim({self._text(name)}))",
            lambda value: f"lower({_literal(value)})",
        )
        return " AND ".join(tests) or "true"

    def _is_row(self) -> str:
        """Not filtered out, nor a marker, header, total or trailer."""
        columns = self._columns
        size, destination = self._cell(columns.size), self._text(columns.destination)
        has_end = f"coalesce({destination}, {self._text(columns.origin)}) IS NOT NULL"
        if self._format.kind == "json":
            is_marker = "starts_with(coalesce(event_type, ''), 'purge_')"
            is_broken = f"{size} IS NULL AND NOT {has_end}"  # such a line has no field at all
            return f"NOT {is_marker} AND ({self._is_wanted()} OR {is_broken})"
        has_time = f"{self._seconds(columns.start)} IS NOT NULL" if columns.start else "true"
        tests = [
            self._is_wanted(),
            f"({destination} IS NOT NULL OR ({size} IS NOT NULL AND ({has_end} OR {has_time})))",
        ]
        if self._format.header:
            # It may recur, in files joined end to end. In another order, it is a bad row.
            names = (columns.size, columns.origin, columns.destination)
            differs = (f"{self._cell(name)} IS DISTINCT FROM {_literal(name)}" for name in names)
            tests.append(f"({' OR '.join(differs)})")
        return " AND ".join(tests)

    def _source(self, *, is_strict: bool) -> str:
        columns, kind = self._columns, self._format.kind
        if kind == "parquet":
            return "read_parquet($files, hive_partitioning = false, union_by_name = true)"
        packing = "gzip" if self._format.is_gzip else "none"
        common = f"hive_partitioning = false, compression = '{packing}'"
        if kind == "json":
            types = ", ".join(
                f"{_literal(name)}: 'VARCHAR'" for name in {*columns.all, "event_type"}
            )
            return f"read_ndjson($files, columns = {{{types}}}, ignore_errors = true, {common})"
        kinds = self._csv_types() if is_strict else {}
        types = ", ".join(
            f"c{number}: '{kinds.get(name, 'VARCHAR')}'"
            for number, name in enumerate(self._format.header)
        )
        rows = "header = true" if is_strict else "header = false, null_padding = true"
        return f"read_csv($files, columns = {{{types}}}, {rows}, {_CSV}, {common})"

    def _csv_types(self) -> dict[str | None, str]:
        """What the CSV parser itself can convert, which is quicker than a cast."""
        columns = self._columns
        kinds: dict[str | None, str] = dict.fromkeys(
            (columns.size, columns.sampling, columns.packets, columns.flows), "DOUBLE"
        )
        kinds |= {name: self._time_type(clock) for name, clock in self._clocks.items()}
        texts = {columns.origin, columns.destination, *(each.column for each in columns.conditions)}
        return {
            name: kind
            for name, kind in kinds.items()
            if name not in texts and kind != "TIMESTAMPTZ"
        }

    def _time_type(self, clock: Clock) -> str:
        if isinstance(clock, int):
            return "DOUBLE"
        is_bare_utc = clock == "utc" or (clock == "local" and self._zone.key == "UTC")
        return "TIMESTAMP" if is_bare_utc else "TIMESTAMPTZ"  # the slower

    def _seconds(self, column: str) -> str:
        def seconds(name: str) -> str:
            clock = self._clocks[name]
            cast = f"TRY_CAST({self._cell(name)} AS {self._time_type(clock)})"
            return f"{cast} / {clock}" if isinstance(clock, int) else f"epoch_us({cast}) / 1e6"

        first, *others = map(seconds, self._columns.with_fallback(column))
        return f"coalesce(nullif({first}, 0), {others[0]})" if others else first

    def _number(self, column: str | None) -> str:
        return f"TRY_CAST({self._cell(column)} AS DOUBLE)"

    def _text(self, column: str) -> str:
        first, *others = (
            f"{self._cell(each)}::VARCHAR" for each in self._columns.with_fallback(column)
        )
        return f"coalesce({first}, {others[0]})" if others else first

    def _cell(self, name: str | None) -> str:
        if name is None:
            return _NO_CELL
        header = self._format.header
        return f"c{header.index(name)}" if header else 'source."' + name.replace('"', '""') + '"'


def _is_like(cell: str, pattern: str) -> str:
    return f"({cell} IS NULL OR regexp_full_match({cell}::VARCHAR, {pattern}))"


def _is_not(cell: str, kind: str) -> str:
    return f"concat('\"', left({cell}::VARCHAR, 60), '\" is not {kind}')"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
