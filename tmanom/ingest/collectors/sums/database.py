"""From the rows of `sum_query` to a traffic matrix: sampling, node names, and bins."""

import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from tmanom.arrays import Ints
from tmanom.errors import InputError, UsageError
from tmanom.ingest.collectors.bins import add_up, fill_zeros
from tmanom.ingest.collectors.node_map import UNMAPPED, NodeMap, Prefix, key_of, report_unmapped
from tmanom.ingest.collectors.sums.nodes import name_keys
from tmanom.ingest.collectors.sums.query import SUMS
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.grid.steps import SECOND, check_strays, timestamp
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import format_duration

log = logging.getLogger(__name__)

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    "memory_limit": "650MB",
}
_MAX_THREADS = 8  # each needs buffers of its own within the memory limit
_BATCH_ROWS = 100_000
_MAX_FLOW_DAYS = 7
_BYTES = "(head + middle * (last_bin - first_bin - 1) + tail) * factor"


@contextmanager
def open_sums(name: str, step: pd.Timedelta, options: ReadOptions) -> Iterator["Sums"]:
    """A database in memory, which spills to a temporary folder."""
    with (
        tempfile.TemporaryDirectory(prefix="tmanom-") as folder,
        duckdb.connect(config=_SETTINGS | {"temp_directory": f"{folder}/spill"}) as database,
    ):
        database.execute(f"SET threads = least(current_setting('threads'), {_MAX_THREADS})")
        database.execute("SET enable_progress_bar = false")
        try:
            yield Sums(database, Path(folder), name, step, options)
        except (duckdb.OutOfMemoryException, duckdb.IOException, OSError) as error:
            raise InputError(
                f"{name}: the sums do not fit in memory and {tempfile.gettempdir()}. "
                "Read a shorter span, or point TMPDIR at a larger disk."
            ) from error


class Sums:
    """Holds the table `sums`, which a reader fills before it asks for the matrix."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        folder: Path,
        name: str,
        step: pd.Timedelta,
        options: ReadOptions,
    ) -> None:
        self.database, self.folder, self.name = database, folder, name
        self.seconds = int(step.total_seconds())
        self._options = options
        self._nodes = NodeMap(options.node_map, options.encoding)
        self._rates = _given_rates(options)
        database.execute(f"CREATE TABLE sums ({', '.join(map(' '.join, SUMS.items()))})")

    def matrix(
        self,
        *,
        has_rates: bool,
        origins_report: bool = True,
        may_be_binned: bool = False,
        earlier: TrafficMatrix | None = None,
    ) -> TrafficMatrix:
        """`may_be_binned`: the rows may be totals of intervals longer than the step."""
        if self._rows("FROM sums WHERE first_bin IS NULL AND origin IS NOT NULL LIMIT 1"):
            log.warning("%s: left out rows that have no bytes or are cut short.", self.name)
        self.database.execute("DELETE FROM sums WHERE first_bin IS NULL")
        used = "SELECT DISTINCT unnest([first_bin, last_bin])::BIGINT AS bin FROM sums ORDER BY bin"
        bins = np.asarray(self.database.execute(used).fetchnumpy()["bin"])
        if not len(bins):
            raise NoRowsError(f"{self.name}: no flow record was found. Check the span and filters.")
        check_strays(bins * self.seconds * SECOND)
        self._report_endless()
        self._name_nodes()
        self._report_unmapped()
        if has_rates:
            self._report_unsampled()
        traffic = self._spread(bins, self._width(bins) if may_be_binned else 1)
        traffic = traffic if earlier is None else add_up([earlier, traffic])
        fill_zeros(traffic, origins_report=origins_report)
        return traffic

    def _rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.database.execute(query).fetchall()

    def _name_nodes(self) -> None:
        """Make the table `named`: `sums` with nodes, and the sampling rate still to be applied."""
        exporters = [text for (text,) in self._rows("SELECT DISTINCT exporter FROM sums")]
        given = pa.array(list(map(self._rate_of, exporters)), pa.int64())
        factors = pa.table([pa.array(exporters, pa.string()), given], names=["sender", "given"])
        self.database.register("factors", factors)
        name_keys(self.database, self._nodes)
        self.database.execute("""
            CREATE TABLE named AS
            SELECT sums.*, given, if(states_rate, 1, coalesce(given, 1)) AS factor,
                one.node AS from_node, other.node AS to_node
            FROM sums JOIN factors ON exporter IS NOT DISTINCT FROM sender
                JOIN nodes one ON coalesce(origin, '') = one.key
                JOIN nodes other ON coalesce(destination, '') = other.key;
            DROP TABLE sums; DROP TABLE nodes
        """)

    def _rate_of(self, exporter: str | None) -> int | None:
        keys = (key_of(exporter or ""), key_of(self._nodes.node_of(exporter or "")), "")
        return next((self._rates[key] for key in keys if key in self._rates), None)

    def _report_endless(self) -> None:
        """A router whose uptime wraps, at 49.7 days, dates the start of a flow that far back."""
        [(exporter, days)] = self._rows(f"""
            SELECT exporter, (last_bin - first_bin) * {self.seconds} / 86400 AS days
            FROM sums ORDER BY days DESC LIMIT 1
        """)
        if days > _MAX_FLOW_DAYS:
            log.warning(
                "%s sent a record that lasts %d days, and its bytes are spread over them. "
                "If its clock is at fault, give the column of end times as --time-column.",
                *(exporter, days),
            )

    def _report_unmapped(self) -> None:
        largest = self._rows(f"""
            SELECT key, sum(size), sum(sum(size)) FILTER (key IS NOT NULL) OVER (),
                sum(sum(size)) OVER ()
            FROM (
                SELECT {_BYTES} AS size, CASE '{UNMAPPED}'
                    WHEN from_node THEN 'from ' || coalesce(nullif(origin, ''), 'no origin')
                    WHEN to_node THEN 'to ' || coalesce(nullif(destination, ''), 'no destination')
                END AS key FROM named
            ) GROUP BY key ORDER BY key IS NULL, 2 DESC, key LIMIT 3
        """)
        *_, unmapped, total = largest[0]
        report_unmapped(unmapped, total, [key for key, *_ in largest if key])

    def _report_unsampled(self) -> None:
        silent = "FROM named WHERE NOT states_rate AND given IS NULL"
        names = [
            str(name) for (name,) in self._rows(f"SELECT DISTINCT exporter {silent} ORDER BY 1")
        ]
        if names:
            log.warning(
                "%s%s sent records with no sampling rate; they count as unsampled. "
                "Give --sampling-rate %s=N (1 if it does not sample).",
                *(
                    ", ".join(names[:5]),
                    f" and {len(names) - 5} more" if names[5:] else "",
                    names[0],
                ),
            )

    def _width(self, bins: Ints) -> int:
        """How many steps the collector's own intervals span."""
        width = int(np.gcd.reduce(np.diff(bins))) if len(bins) > 2 else 1
        span = format_duration(pd.Timedelta(seconds=width * self.seconds))
        if width > 1 and self._options.step:
            log.warning("%s has records only every %s. Check --step.", self.name, span)
            return 1
        if width > 1:
            log.info("%s has records only every %s, so that is the step.", self.name, span)
        return width

    def _spread(self, bins: Ints, width: int) -> TrafficMatrix:
        self.database.execute("""
            CREATE TABLE flows AS
            SELECT *, row_number() OVER (ORDER BY from_node, to_node) - 1 AS flow
            FROM (SELECT DISTINCT from_node, to_node FROM named)
        """)
        size = (
            int(bins[-1] - bins[0]) // width + 1,
            self._rows("SELECT count(*) FROM flows")[0][0],
        )
        check_size(*size)
        flows = self._rows("SELECT from_node, to_node FROM flows ORDER BY flow")
        seconds = self.seconds * width
        cells = self.database.sql(f"""
            SELECT (bin - {bins[0]}) // {width} * {size[1]} + flow, sum(
                factor * CASE bin WHEN first_bin THEN head WHEN last_bin THEN tail ELSE middle END
            )
            FROM (
                SELECT *, unnest(generate_series(first_bin::BIGINT, last_bin::BIGINT)) AS bin
                FROM named JOIN flows USING (from_node, to_node)
            ) GROUP BY 1
        """)
        values = np.full(size, np.nan, dtype=np.float32)
        for batch in cells.to_arrow_reader(_BATCH_ROWS):
            values.flat[batch[0].to_numpy()] = batch[1].to_numpy() * 8 / seconds
        start = timestamp(bins[0] * self.seconds * SECOND)
        step = pd.Timedelta(seconds=seconds)
        return TrafficMatrix(start, step, tuple(Flow(*flow) for flow in flows), values)


def _given_rates(options: ReadOptions) -> dict[Prefix | str, int]:
    """--sampling-rate by exporter; the rate for all the rest has the key ""."""
    rates = {}
    for text in options.sampling_rate or ():
        exporter, _, rate = str(text).rpartition("=")
        if not (match := re.fullmatch(r"(?:1[:/])?([1-9]\d{0,8})", rate.strip())):
            raise UsageError(f"--sampling-rate: write {text!r} as 1000 or as 192.0.2.1=1000.")
        rates[key_of(exporter)] = int(match[1])
    return rates
