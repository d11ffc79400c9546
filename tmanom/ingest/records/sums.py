"""The DuckDB table `sums`, which holds the rows of `Select.sums` until they become a matrix."""

import math
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.limits import check_size
from tmanom.ingest.parsing.columns import listed
from tmanom.ingest.parsing.nodes import printable_name
from tmanom.ingest.parsing.totals import MAY_BE_TOTAL, report_totals, total_names
from tmanom.ingest.readings import and_more
from tmanom.ingest.records.columns import Columns
from tmanom.ingest.records.node_map import UNMAPPED, NodeMap, Prefix, key_of, report_unmapped
from tmanom.ingest.records.query import HAS_REPLY, MAX_RECORD_SECONDS, SUMS
from tmanom.ingest.records.strays import MAX_TIME, MIN_TIME, far_from_the_rest, latest_start
from tmanom.traffic.matrix import Flow
from tmanom.traffic.quantities import parse_duration

# The faults of rows that no user can correct. Any other names a cell.
NO_RECORD, CUT_SHORT, IMPOSSIBLE = "no record", "cut short", "impossible"
USUAL_STEP_SECONDS = 300

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    "memory_limit": "650MB",
}
_MAX_THREADS = 8  # each needs buffers of its own within the memory limit
_MAX_NAMED_EXPORTERS = 10
_MAX_NAME_CHARACTERS = 100
_MIN_STAMPS, _SURE_STAMPS = 3, 12  # distinct times that suggest a collector's interval, or show it
_CHECK_CLOCK = "Check that exporter's clock."
_IPV4 = r"\.".join([r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"] * 4)
_BATCH_ROWS = 100_000
_ROUTE = "lower(concat_ws(' ', trim({0}.exporter), trim({0}.origin), trim({0}.destination)))"
# An exporter that samples both ways reports the same traffic as it comes and as it leaves.
_IS_REPEATED = f"""is_egress AND EXISTS (
    FROM sums other WHERE NOT other.is_egress
        AND other.first_bin = sums.first_bin AND {_ROUTE.format("other")} = {_ROUTE.format("sums")}
) OR is_egress AND inlet NOT IN ('', '0') AND (exporter, first_bin, inlet) IN (
    SELECT (exporter, first_bin, inlet) FROM sums WHERE NOT is_egress
)"""


class Sums:
    """Made before the records are read, so that a bad flag or node map costs no wait."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        folder: Path,
        sources: Sequence[str],
        context: Context,
    ) -> None:
        self.database, self.context = database, context
        self.folder = folder  # for scratch files
        self.sources = sources  # the name of each `file`
        self.columns: Sequence[Columns] = ()
        self.step_seconds = USUAL_STEP_SECONDS
        self._nodes, self._rates = NodeMap(context), _given_rates(context)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.database.execute(query).fetchall()

    def choose_step(self, interval: int) -> None:
        """--step, or else one that suits records which each sum up `interval` seconds, if not 0."""
        if given := self.context.options.step:
            self.step_seconds = int(parse_duration(given, "--step").total_seconds())
        elif interval and USUAL_STEP_SECONDS % interval:
            self.step_seconds = interval
        if interval and self.step_seconds % interval:
            length = f"{interval // 60}min" if interval % 60 == 0 else f"{interval}s"
            raise UsageError(
                f"--step must be a multiple of {length}, which each record of "
                f"{self.context.source} sums up. Leave it out, or give finer records."
            )

    def fill(self, insert: Callable[[], None], columns: Sequence[Columns]) -> None:
        """Have `insert` sum the records, and delete those that do not count."""
        self.columns, step = columns, self.step_seconds
        insert()
        self._follow_interval()
        if self.step_seconds != step:
            self.context.inform(
                "it has records only every %d min, so that is the step.", self.step_seconds // 60
            )
            self.database.execute("DELETE FROM sums; DELETE FROM records")
            insert()
        self._leave_out_faults()
        self._leave_out_strays()
        if any(own.direction for own in columns) and self.rows("FROM sums WHERE is_egress LIMIT 1"):
            [(count,)] = self.rows(f"SELECT sum(records)::BIGINT FROM sums WHERE {_IS_REPEATED}")
            if count:
                reason = "egress records repeat traffic that was counted as it came in."
                self.context.skip(reason, count)
                self.context.inform("left out %d of its records: %s", count, reason)
                self.database.execute(f"DELETE FROM sums WHERE {_IS_REPEATED}")
        if not self.rows("FROM sums LIMIT 1"):
            raise NoRowsError(
                f"{self.context.source}: no flow record was found. Check the span and filters."
            )
        lengths = self.rows(
            "SELECT ceil(longest / 60)::INTEGER, sum(bytes)::HUGEINT FROM sums GROUP BY 1"
        )
        self.context.report.record_lengths.update(dict(lengths))

    def name_nodes(self) -> None:
        """Turn `sums` into `named`, with from_node, to_node and the `factor` of sampling."""
        self.database.execute(f"""
            CREATE TABLE keys AS
            SELECT key, {self._nodes.is_given} AND regexp_full_match(key, '{_IPV4}') AS is_ipv4
            FROM (SELECT origin AS key FROM sums UNION SELECT destination FROM sums)
        """)
        self._leave_out_totals()
        self._find_rates()
        self._find_nodes()
        destination = "''" if self.context.options.series else "other.node"
        self.database.execute(f"""
            CREATE TABLE named AS
            SELECT sums.*, if(states_rate, 1, coalesce(rate, 1)) AS factor,
                one.node AS from_node, {destination} AS to_node
            FROM sums LEFT JOIN rates ON exporter = sender
                JOIN nodes one ON origin = one.key JOIN nodes other ON destination = other.key;
            DROP TABLE sums; DROP TABLE nodes
        """)
        largest = self.rows(f"""
            SELECT key, sum(size), sum(sum(size)) FILTER (key IS NOT NULL) OVER (),
                sum(sum(size)) OVER ()
            FROM (
                SELECT bytes * factor AS size, CASE '{UNMAPPED}'
                    WHEN from_node THEN 'from ' || coalesce(nullif(origin, ''), 'no origin')
                    WHEN to_node THEN 'to ' || coalesce(nullif(destination, ''), 'no destination')
                END AS key FROM named
            ) GROUP BY key ORDER BY key IS NULL, 2 DESC, key LIMIT 3
        """)
        *_, unmapped, total = largest[0]
        if not self.context.is_quiet:
            report_unmapped(unmapped, total, [key for key, *_ in largest if key])

    def _follow_interval(self) -> None:
        """Records without a length may be the totals of a collector's own intervals."""
        if any(own.end or own.duration for own in self.columns):
            return
        if self.context.now and self.context.options.step:  # a tick sees only the last few
            return
        is_timed = f"fault = '' AND earliest BETWEEN {MIN_TIME} AND {MAX_TIME}"
        query = f"SELECT DISTINCT earliest FROM sums WHERE {is_timed}"
        stamps = [round(stamp) for (stamp,) in self.rows(query)]
        interval = math.gcd(*(stamp - stamps[0] for stamp in stamps))
        enough = _SURE_STAMPS if self.context.options.step else _MIN_STAMPS
        if len(stamps) >= enough and interval % 60 == 0 and self.step_seconds % interval:
            self.choose_step(interval)

    def _leave_out_faults(self) -> None:
        self._leave_out(f"fault = '{IMPOSSIBLE}'", "with an impossible size or sampling rate.")
        kinds = f"if(fault IN ('{NO_RECORD}', '{CUT_SHORT}', '{HAS_REPLY}'), fault, '')"
        for number, fault, rows in self.rows(f"""
            SELECT file, min(fault), sum(records)::BIGINT FROM sums WHERE fault != ''
            GROUP BY file, {kinds} ORDER BY ALL
        """):
            file = self.context.about(self.sources[number])
            if fault == HAS_REPLY:
                raise file.error(
                    "its records count replies too, as a firewall's do, and a router and its next "
                    "hop cannot be turned round. Give their two addresses as --origin-column and "
                    "--destination-column, or --reply-bytes-column none to drop the replies."
                )
            if fault == NO_RECORD:
                file.skip("rows that are no records, such as headers, markers and totals.", rows)
            elif fault == CUT_SHORT:
                file.leave_out("left out rows that have no bytes or are cut short.", rows)
            else:
                file.refuse(f"{fault}. Correct its row.", rows)
        self.database.execute("DELETE FROM sums WHERE fault != ''")

    def _leave_out_strays(self) -> None:
        step, now = self.step_seconds, self.context.now
        for exporter, file, records, _ in self._by_exporter("is_misdated"):
            file.warn(
                f"{exporter} dated records ({records:,}) far from when they were received, so the "
                f"time of receipt is used. {_CHECK_CLOCK}"
            )
        self._leave_out(
            f"earliest NOT BETWEEN {MIN_TIME} AND {MAX_TIME}",
            f"with no time, or one such as 1970. {_CHECK_CLOCK}",
        )
        self._leave_out(
            f"(last_bin - first_bin - 1) * {step} > {MAX_RECORD_SECONDS}",
            "lasting over 25 hours from {time} UTC, which is too long to tell when its traffic "
            "passed. If only its start times are wrong, give the end times as --time-column.",
        )
        if now is not None:
            self._leave_out(
                f"earliest > {latest_start(now)}",
                f"dated {{time}} UTC, in the future. {_CHECK_CLOCK}",
            )
        bins = self.database.sql(f"""
            SELECT file, last_bin, min(first_bin) * {step} AS start,
                (last_bin + 1) * {step} AS stop, sum(records) AS records, sum(bytes) AS bytes
            FROM sums GROUP BY file, last_bin ORDER BY last_bin
        """).df()
        if len(strays := far_from_the_rest(bins, step, now)):
            self.database.register("strays", strays)
            self._leave_out(
                "(file, last_bin) IN (SELECT (file, last_bin) FROM strays)",
                f"dated {{time}} UTC, far from the rest. {_CHECK_CLOCK}",
            )

    def _leave_out_totals(self) -> None:
        names = self.rows(f"""
            SELECT trim(key) FROM keys
            WHERE NOT is_ipv4 AND regexp_full_match(trim(key), '{MAY_BE_TOTAL}')
        """)
        if not (totals := total_names([name for (name,) in names])):
            return
        pairs = self.rows(
            "SELECT trim(origin), trim(destination), sum(bytes) FROM sums GROUP BY ALL ORDER BY ALL"
        )
        if report_totals(totals, {Flow(*ends): size for *ends, size in pairs}, self.context):
            self.database.execute(
                "DELETE FROM sums WHERE trim(origin) IN $1 OR trim(destination) IN $1", [[*totals]]
            )

    def _leave_out(self, condition: str, reason: str) -> None:
        """In `reason`, {time} is when the first of an exporter's records began."""
        found = self._by_exporter(condition)
        for exporter, file, records, time in found:
            count = f"{records:,} record" if records == 1 else f"{records:,} records"
            file.leave_out(
                f"left out {count} from {exporter}, {reason.format(time=time)}", records, exporter
            )
        if found:
            self.database.execute(f"DELETE FROM sums WHERE {condition}")

    def _by_exporter(self, condition: str) -> list[tuple[str, Context, int, str]]:
        """The exporters of the records that meet `condition`, their files, count and first time."""
        if not self.rows(f"FROM sums WHERE {condition} LIMIT 1"):
            return []
        name = f"coalesce(nullif(left(exporter, {_MAX_NAME_CHARACTERS}), ''), 'no exporter')"
        found = self.rows(f"""
            SELECT if(rank <= {_MAX_NAMED_EXPORTERS}, {name}, 'others'),
                min(file), count(DISTINCT file), sum(records)::BIGINT,
                min(try(make_timestamp((earliest * 1e6)::BIGINT)))::VARCHAR
            FROM (
                SELECT *, dense_rank() OVER (ORDER BY exporter) AS rank FROM sums WHERE {condition}
            ) GROUP BY 1 ORDER BY min(rank)
        """)
        about = self.context.about
        return [
            (printable_name(name), about(and_more(self.sources[file], files)), records, time)
            for name, file, files, records, time in found
        ]

    def _find_rates(self) -> None:
        """Make the table `rates`, for records that state none.

        It is that of --sampling-rate, or else the only one in the exporter's other records: after
        a restart, a collector does not know the rate until the router next sends it.
        """
        with_one_rate = self.rows("""
            SELECT exporter, max(stated_rate) FROM sums WHERE states_rate
            GROUP BY 1 HAVING min(stated_rate) = max(stated_rate)
        """)
        stated = dict(with_one_rate)
        found, origins_report = {}, all(own.origins_report for own in self.columns)
        query = "SELECT exporter, min(origin) FROM sums WHERE NOT states_rate GROUP BY 1 ORDER BY 1"
        is_expected = any(own.sampling for own in self.columns)
        for exporter, origin in self.rows(query) if self._rates or is_expected else ():
            names = [exporter, origin] if origins_report else [exporter]
            keys = map(key_of, [*names, *map(self._nodes.node_of, names), ""])
            found[exporter] = next(
                (self._rates[key] for key in keys if key in self._rates), stated.get(exporter)
            )
        senders, rates = pa.array([*found], pa.string()), pa.array([*found.values()], pa.float64())
        self.database.register("rates", pa.table({"sender": senders, "rate": rates}))
        if is_expected and (silent := [exporter for exporter, rate in found.items() if not rate]):
            self.context.warn(
                f"{listed(silent)} sent records with no sampling rate; they count as unsampled. "
                f"Give --sampling-rate {silent[0]}=N (1 if it does not sample)."
            )

    def _find_nodes(self) -> None:
        """Make the table `nodes`, of each of `keys` and its node.

        Records by host hold millions of IPv4 addresses, so DuckDB matches those to their prefixes.
        """
        database, nodes = self.database, self._nodes
        database.execute("CREATE TABLE nodes (key VARCHAR, node VARCHAR)")
        if nodes.is_given:
            ranges = nodes.ipv4_ranges()
            database.register("ranges", pa.table({"first": [*ranges], "node": [*ranges.values()]}))
            database.execute("""
                INSERT INTO nodes SELECT key, node FROM (
                    SELECT key, string_split(key, '.')::BIGINT[] AS octets,
                        ((octets[1] * 256 + octets[2]) * 256 + octets[3]) * 256 + octets[4]
                            AS address
                    FROM keys WHERE is_ipv4
                ) ASOF JOIN ranges ON address >= first
            """)
        else:
            check_size(1, len(database.table("keys")) - 1)
        # In order, so that the same spelling always stands for names that differ in letter case.
        with database.cursor() as reader:
            rest = reader.sql("SELECT key FROM keys WHERE NOT is_ipv4 ORDER BY key")
            for batch in rest.to_arrow_reader(_BATCH_ROWS):
                keys = batch[0].to_pylist()
                named = pa.table({"key": keys, "node": [nodes.node_of(str(key)) for key in keys]})
                database.from_arrow(named).insert_into("nodes")
        database.execute("DROP TABLE keys")


@contextmanager
def open_sums(sources: Sequence[str], context: Context) -> Iterator[Sums]:
    """A database in memory, which spills to a temporary folder."""
    with (
        tempfile.TemporaryDirectory(prefix="tmanom-") as folder,
        duckdb.connect(config=_SETTINGS | {"temp_directory": f"{folder}/spill"}) as database,
    ):
        database.execute(f"""
            SET threads = least(current_setting('threads'), {_MAX_THREADS});
            SET enable_progress_bar = false;
            CREATE TABLE sums ({", ".join(map(" ".join, SUMS.items()))});
            CREATE TABLE records (tm_file INTEGER)
        """)
        try:
            yield Sums(database, Path(folder), sources, context)
        except (duckdb.OutOfMemoryException, duckdb.IOException, OSError) as error:
            raise context.error(
                f"the sums do not fit in memory and {tempfile.gettempdir()}. "
                "Read a shorter span, or point TMPDIR at a larger disk."
            ) from error


def _given_rates(context: Context) -> dict[Prefix | str, int]:
    """Those of --sampling-rate, by exporter. The rate for all the rest has the key ""."""
    context.use("sampling_rate")
    rates = {}
    for text in context.options.sampling_rate or ():
        exporter, _, rate = str(text).rpartition("=")
        if not (match := re.fullmatch(r"(?:1[:/])?([1-9]\d{0,8})", rate.strip())):
            raise UsageError(f"--sampling-rate: write {text!r} as 1000 or as 192.0.2.1=1000.")
        rates[key_of(exporter)] = int(match[1])
    return rates
