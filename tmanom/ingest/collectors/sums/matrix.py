"""From the table `sums` to a traffic matrix."""

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.ingest.collectors.node_map import UNMAPPED, NodeMap, report_unmapped
from tmanom.ingest.collectors.sums.database import Sums
from tmanom.ingest.collectors.sums.nodes import name_keys
from tmanom.ingest.collectors.sums.query import BYTES
from tmanom.ingest.collectors.sums.sampling import find_rates, given_rates
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import format_duration

log = logging.getLogger(__name__)

_BATCH_ROWS = 100_000
_MAX_ACTIVE_TIMEOUT = 3600  # seconds; routers export a flow that goes on at least this often
_MIN_COLLECTED_SHARE = 0.1  # of an origin's usual traffic


class MatrixBuilder:
    """Made before the records are summed, so that a bad flag or node map costs no wait."""

    def __init__(self, options: ReadOptions) -> None:
        self._nodes, self._rates = NodeMap(options.node_map, options.encoding), given_rates(options)
        self._has_step = bool(options.step)

    def build(
        self,
        sums: Sums,
        measures: Collection[Measure],
        *,
        has_rates: bool,
        may_be_binned: bool = False,
    ) -> TrafficMatrix:
        """A cell without a record is missing.

        `has_rates`: the records have a column for their sampling rate.
        `may_be_binned`: they may be totals of intervals longer than the step.
        """
        used = "SELECT DISTINCT unnest([first_bin, last_bin])::BIGINT AS bin FROM sums ORDER BY bin"
        bins = np.asarray(sums.database.execute(used).fetchnumpy()["bin"])
        if not len(bins):
            raise NoRowsError(f"{sums.name}: no flow record was found. Check the span and filters.")
        find_rates(sums, self._rates, self._nodes, expected=has_rates)
        name_keys(sums.database, self._nodes)
        sums.database.execute("""
            CREATE TABLE named AS
            SELECT origin, destination, first_bin, last_bin, head, middle, tail,
                packets, packet_paces, packet_opening, flows AS flow_count,
                if(states_rate, 1, coalesce(rate, 1)) AS factor,
                one.node AS from_node, other.node AS to_node
            FROM sums LEFT JOIN rates ON coalesce(exporter, '') = sender
                JOIN nodes one ON coalesce(origin, '') = one.key
                JOIN nodes other ON coalesce(destination, '') = other.key;
            DROP TABLE sums; DROP TABLE nodes
        """)
        _report_unmapped(sums)
        traffic = _spread(sums, bins, measures, self._width(sums, bins) if may_be_binned else 1)
        _blank_uncollected(sums, traffic)
        for measure in measures:
            traffic.measures[measure][np.isnan(traffic.values)] = np.nan
            if np.isnan(traffic.measures[measure]).all():
                del traffic.measures[measure]
        return traffic

    def _width(self, sums: Sums, bins: Ints) -> int:
        """How many steps the collector's own intervals span."""
        width = int(np.gcd.reduce(np.diff(bins))) if len(bins) > 2 else 1
        span = format_duration(pd.Timedelta(seconds=width * sums.step_seconds))
        if width > 1 and self._has_step:
            log.warning("%s has records only every %s. Check --step.", sums.name, span)
            return 1
        if width > 1:
            log.info("%s has records only every %s, so that is the step.", sums.name, span)
        return width


def _report_unmapped(sums: Sums) -> None:
    largest = sums.rows(f"""
        SELECT key, sum(size), sum(sum(size)) FILTER (key IS NOT NULL) OVER (),
            sum(sum(size)) OVER ()
        FROM (
            SELECT {BYTES} * factor AS size, CASE '{UNMAPPED}'
                WHEN from_node THEN 'from ' || coalesce(nullif(origin, ''), 'no origin')
                WHEN to_node THEN 'to ' || coalesce(nullif(destination, ''), 'no destination')
            END AS key FROM named
        ) GROUP BY key ORDER BY key IS NULL, 2 DESC, key LIMIT 3
    """)
    *_, unmapped, total = largest[0]
    report_unmapped(unmapped, total, [key for key, *_ in largest if key])


def _spread(sums: Sums, bins: Ints, measures: Collection[Measure], width: int) -> TrafficMatrix:
    """The rate of each flow of the table `named`, in bins of `width` steps."""
    sums.database.execute("""
        CREATE TABLE flows AS
        SELECT *, row_number() OVER (ORDER BY from_node, to_node) - 1 AS flow
        FROM (SELECT DISTINCT from_node, to_node FROM named)
    """)
    size = int(bins[-1] - bins[0]) // width + 1, len(sums.database.table("flows"))
    check_size(*size)
    flows = sums.rows("SELECT from_node, to_node FROM flows ORDER BY flow")
    seconds = sums.step_seconds * width
    pace = f"packet_paces * {sums.step_seconds}"
    shares: dict[Measure, str] = {
        "bits": "8 * factor * CASE bin WHEN first_bin THEN head WHEN last_bin THEN tail "
        "ELSE middle END",
        "packets": f"""factor * CASE WHEN first_bin = last_bin THEN packets
            WHEN bin = first_bin THEN packet_opening WHEN bin < last_bin THEN {pace}
            ELSE greatest(packets - packet_opening - {pace} * (last_bin - first_bin - 1), 0) END""",
        "flows": "flow_count * (bin = first_bin)::INTEGER",  # a flow counts where it begins
    }
    sheets = {
        each: np.full(size, np.nan, np.float32) for each in shares if each in {"bits", *measures}
    }
    cells = sums.database.sql(f"""
        SELECT (bin - {bins[0]}) // {width} * {size[1]} + flow,
            {", ".join(f"sum({shares[each]})" for each in sheets)}
        FROM (
            SELECT *, unnest(generate_series(first_bin::BIGINT, last_bin::BIGINT)) AS bin
            FROM named JOIN flows USING (from_node, to_node)
        ) GROUP BY 1
    """)
    for batch in cells.to_arrow_reader(_BATCH_ROWS):
        for column, sheet in enumerate(sheets.values(), 1):
            sheet.flat[batch[0].to_numpy()] = batch[column].to_numpy() / seconds
    start = pd.Timestamp(int(bins[0]) * sums.step_seconds, unit="s", tz="UTC").as_unit("us")
    step = pd.Timedelta(seconds=seconds)
    values = sheets.pop("bits")
    return TrafficMatrix(start, step, tuple(map(Flow._make, flows)), values, measures=sheets)


def _blank_uncollected(sums: Sums, traffic: TrafficMatrix) -> None:
    """Where an origin has only a little traffic of long records, nothing was being collected."""
    is_short = f"(last_bin - first_bin) * {sums.step_seconds} <= {_MAX_ACTIVE_TIMEOUT}"
    if len(sums.rows(f"SELECT DISTINCT {is_short} FROM named")) < 2:
        return
    origins, starts, origin_of = np.unique(
        [flow.origin for flow in traffic.flows], return_index=True, return_inverse=True
    )
    short = sums.database.execute(f"""
        SELECT DISTINCT from_node, unnest(generate_series(first_bin::BIGINT, last_bin::BIGINT)) bin
        FROM named WHERE {is_short}
    """).df()
    rows = short["bin"] - int(traffic.start.timestamp()) // sums.step_seconds
    columns = pd.Index(origins).get_indexer(pd.Index(short["from_node"]))
    totals = np.add.reduceat(np.nan_to_num(traffic.values), starts, axis=1)
    is_collected = totals >= _MIN_COLLECTED_SHARE * np.median(totals[rows, columns])
    is_collected[rows, columns] = True
    traffic.values[~is_collected[:, origin_of]] = np.nan
