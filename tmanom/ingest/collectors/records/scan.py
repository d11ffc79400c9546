"""The DuckDB query that turns files of one shape into the records that `sum_query` takes.

It expects the parameters $files and $names and, where the time is in the name, $stamps.
"""

from zoneinfo import ZoneInfo

from tmanom.ingest.collectors.records.formats import Clock, FileFormat
from tmanom.ingest.collectors.sums.query import filters

_CSV = "auto_detect = false, delim = ',', quote = '\"', escape = '\"'"
BLAME = "\x1e"  # in an error of DuckDB's, our own message follows this


def records_query(shape: FileFormat, zone: ZoneInfo) -> str:
    """A row without bytes gets no `began`; any other unreadable cell stops the query."""
    columns = shape.columns
    source, tests = _source(shape)
    tests += _filters(shape)
    began = _seconds("start_cell", shape.start_clock, zone)
    ended = _seconds("end_cell", shape.end_clock, zone)
    if not columns.start:
        began = "$stamps[file]"
    if columns.duration and not columns.end:
        ended = f"{began} + TRY_CAST(end_cell AS DOUBLE)"
    # A JSON line that was cut short has no field at all, yet must be told from an empty row.
    nameless = "''" if shape.kind == "json" else "NULL"
    return f"""
        SELECT exporter, origin, destination,
            CASE WHEN bytes BETWEEN 0 AND 1e18 THEN bytes
                WHEN NOT {_is_unset("size_cell", " ")} THEN {_blame("size_cell", "a byte count")}
            END AS size,
            CASE WHEN rate = 0 OR rate BETWEEN 1 AND 1e10 THEN rate
                WHEN {_is_unset("rate_cell", " ")} THEN 0
                ELSE {_blame("rate_cell", "a sampling rate, such as 1000 for one in 1000")}
            END AS sampling,
            CASE WHEN bytes IS NULL THEN NULL WHEN start BETWEEN -1e5 AND 7e9 THEN start
                WHEN origin IS NULL AND destination IS NULL THEN NULL -- a spreadsheet's total
                ELSE {_blame("start_cell", "a time like those above it")}
            END AS began,
            CASE WHEN stop < 7e9 THEN greatest(start, stop)
                WHEN bytes IS NULL OR {_is_unset("end_cell", "0.:- ")} THEN start
                ELSE {_blame("end_cell", "a time like those above it")}
            END AS ended
        FROM (
            SELECT *, TRY_CAST(size_cell AS DOUBLE) AS bytes, TRY_CAST(rate_cell AS DOUBLE) AS rate,
                {began} AS start, {ended} AS stop
            FROM (
                SELECT file_index::BIGINT + 1 AS file,
                    {_text(shape, columns.exporter)} AS exporter,
                    coalesce({_text(shape, columns.origin)}, {nameless}) AS origin,
                    {_text(shape, columns.destination)} AS destination,
                    {_cell(shape, columns.size)} AS size_cell,
                    {_cell(shape, columns.sampling)} AS rate_cell,
                    {_cell(shape, columns.start)} AS start_cell,
                    {_cell(shape, columns.end or columns.duration)} AS end_cell
                FROM {source} WHERE {" AND ".join(tests) or "true"}
            )
        )"""


def strict_query(shape: FileFormat, zone: ZoneInfo) -> str | None:
    """A quicker `records_query` for CSV of nothing but whole records; any other row fails it."""
    columns = shape.columns
    has_trailer = columns.size == "ibyt"  # nfdump up to 1.7.4
    if shape.kind != "csv" or not columns.start or columns.duration or has_trailer:
        return None
    kinds: dict[str | None, str] = {columns.size: "DOUBLE", columns.sampling: "DOUBLE"}
    for name, clock in ((columns.start, shape.start_clock), (columns.end, shape.end_clock)):
        kinds[name] = _time_type(clock, zone)
    for name in (columns.origin, columns.destination, *(c.column for c in columns.conditions)):
        kinds.pop(name, None)
    types = ", ".join(
        f"c{number}: '{kinds.get(name, 'VARCHAR')}'" for number, name in enumerate(shape.header)
    )
    began = _seconds(_cell(shape, columns.start), shape.start_clock, zone)
    ended = _seconds(_cell(shape, columns.end), shape.end_clock, zone) if columns.end else "began"
    sampling = f"{_cell(shape, columns.sampling)}::DOUBLE" if columns.sampling else "0"
    is_sound = "bytes BETWEEN 0 AND 1e18 AND (sampling = 0 OR sampling BETWEEN 1 AND 1e10)"
    is_sound += " AND began BETWEEN 0 AND 7e9 AND stop < 7e9"
    return f"""
        SELECT *, if({is_sound}, bytes, error($names[1])) AS size, greatest(began, stop) AS ended
        FROM (
            SELECT {_text(shape, columns.exporter)} AS exporter,
                {_text(shape, columns.origin)} AS origin,
                {_text(shape, columns.destination)} AS destination,
                {_cell(shape, columns.size)}::DOUBLE AS bytes, {sampling} AS sampling,
                {began} AS began, {ended} AS stop
            FROM read_csv($files, columns = {{{types}}}, header = true, {_CSV}, {_plain(shape)})
            WHERE {" AND ".join(_filters(shape)) or "true"}
        )"""


def _filters(shape: FileFormat) -> list[str]:
    return filters(
        shape.columns.conditions,
        lambda name: f"lower(trim({_text(shape, name)}))",
        lambda value: f"lower({_literal(value)})",
    )


def _plain(shape: FileFormat) -> str:
    return f"hive_partitioning = false, compression = '{'gzip' if shape.is_gzip else 'none'}'"


def _source(shape: FileFormat) -> tuple[str, list[str]]:
    """The table function, and the tests that leave out the rows which are not records."""
    if shape.kind == "parquet":
        return "read_parquet($files, hive_partitioning = false, union_by_name = true)", []
    columns = shape.columns
    common = _plain(shape)
    if shape.kind == "json":
        names = {columns.start, columns.end, columns.duration, columns.size, columns.sampling}
        names |= {columns.exporter, columns.origin, columns.destination, "event_type"}
        names |= {each.column for each in columns.conditions}
        types = ", ".join(f"{_literal(name)}: 'VARCHAR'" for name in names if name)
        return (
            f"read_ndjson($files, columns = {{{types}}}, ignore_errors = true, {common})",
            ["NOT starts_with(coalesce(event_type, ''), 'purge_')"],
        )
    types = ", ".join(f"c{number}: 'VARCHAR'" for number in range(len(shape.header) + 1))
    size = _cell(shape, columns.size)
    # Mixed line ends need the lax mode, which would also drop extra cells: hence one more column.
    too_long = _blame(f"c{len(shape.header)}", "under any heading", "file_index::BIGINT + 1")
    is_cut_short = f"{_cell(shape, columns.destination)} IS NOT NULL"
    # Of a header in another order, the heading over the bytes is then refused as a byte count.
    is_record = " OR ".join(
        f"{_cell(shape, name)} IS DISTINCT FROM {_literal(name)}"
        for name in (columns.size, columns.origin, columns.destination)
    )
    laxness = "header = false, null_padding = true, strict_mode = false"
    return (
        f"read_csv($files, columns = {{{types}}}, {_CSV}, {laxness}, {common})",
        # The header may recur, in files joined end to end. Markers and trailers have no bytes.
        [
            f"""CASE WHEN c{len(shape.header)} IS NOT NULL THEN {too_long}
            WHEN {size} IS NULL THEN {is_cut_short} ELSE {is_record} END"""
        ],
    )


def _seconds(cell: str, clock: Clock, zone: ZoneInfo) -> str:
    if isinstance(clock, int):
        return f"TRY_CAST({cell} AS DOUBLE) / {clock}"
    kind = "TIMESTAMP" if _is_bare_utc(clock, zone) else "TIMESTAMPTZ"  # the slower
    return f"epoch_us(TRY_CAST({cell} AS {kind})) / 1e6"


def _time_type(clock: Clock, zone: ZoneInfo) -> str:
    """What the CSV parser itself can make of a time."""
    if isinstance(clock, int):
        return "DOUBLE"
    return "TIMESTAMP" if _is_bare_utc(clock, zone) else "VARCHAR"


def _is_bare_utc(clock: Clock, zone: ZoneInfo) -> bool:
    return clock == "utc" or (clock == "local" and zone.key == "UTC")


def _is_unset(cell: str, padding: str) -> str:
    return f"({cell} IS NULL OR trim({cell}::VARCHAR, '{padding}') = '')"


def _blame(cell: str, kind: str, file: str = "file") -> str:
    message = (
        f"$names[{file}], ': \"', left({cell}::VARCHAR, 60), '\" is not {kind}. Correct its row.'"
    )
    return f"error(concat('{BLAME}', {message}))"


def _cell(shape: FileFormat, name: str | None) -> str:
    if name is None:
        return "NULL::VARCHAR"
    return f"c{shape.header.index(name)}" if shape.header else '"' + name.replace('"', '""') + '"'


def _text(shape: FileFormat, name: str) -> str:
    return f"{_cell(shape, name)}::VARCHAR"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
