"""From the sums of flow records to traffic matrices."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import beside_bits
from tmanom.ingest.records.bins import fill_zeros
from tmanom.ingest.records.sums import Sums
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.measures import Measure

_BATCH_ROWS = 100_000
_MAX_ACTIVE_TIMEOUT = 3600  # seconds; routers export a flow that goes on at least this often
_MIN_COLLECTED_SHARE = 0.1  # of an origin's usual traffic


def to_matrices(
    sums: Sums, *, by_file: bool = False, known: Sequence[Flow] = ()
) -> dict[int, TrafficMatrix]:
    """The matrix of each file by its number, or of all under 0. They are parts of one array."""
    sums.name_nodes()
    part, step = "file" if by_file else "0", sums.step_seconds
    sums.database.execute(f"""
        CREATE TABLE parts AS
        SELECT *, sum(bins) OVER (ORDER BY part) - bins AS first_row FROM (
            SELECT {part} AS part, min(first_bin)::BIGINT AS first,
                max(last_bin)::BIGINT - first + 1 AS bins
            FROM named GROUP BY part
        );
        CREATE TABLE flows AS
        SELECT *, row_number() OVER (ORDER BY from_node, to_node) - 1 AS flow
        FROM (SELECT DISTINCT from_node, to_node FROM named);
        CREATE VIEW cells AS SELECT *, (first_row + bin - first)::BIGINT AS row FROM (
            SELECT *, unnest(generate_series(first_bin::BIGINT, last_bin::BIGINT)) AS bin
            FROM named JOIN flows USING (from_node, to_node) JOIN parts ON part = {part}
        )
    """)
    parts = sums.rows("SELECT part, first, bins, first_row::BIGINT FROM parts ORDER BY part")
    measures = {measure for columns in sums.columns for measure in columns.measures}
    stack = _spread(sums, sum(bins for _, _, bins, _ in parts), measures)
    _blank_uncollected(sums, stack)
    for measure in measures:
        stack.measures[measure][np.isnan(stack.values)] = np.nan
        if np.isnan(stack.measures[measure]).all():
            del stack.measures[measure]
    _report_uncounted(sums, stack)
    stack = stack.with_flows(sorted({*stack.flows, *known}))
    fill_zeros(stack, origins_report=all(columns.origins_report for columns in sums.columns))
    return {
        number: replace(
            stack.rows(row, row + bins),
            start=pd.Timestamp(first * step, unit="s", tz="UTC").as_unit("us"),
        )
        for number, first, bins, row in parts
    }


def _spread(sums: Sums, rows: int, measures: Collection[Measure]) -> TrafficMatrix:
    """The rate of each flow in each row. A cell without a record is missing."""
    step, width = sums.step_seconds, len(sums.database.table("flows"))
    check_size(rows, width)

    def share(name: str) -> str:
        between = f"{name}_pace * {step}"
        rest = f"{name} - {name}_opening - {between} * (last_bin - first_bin - 1)"
        return f"""factor * CASE WHEN first_bin = last_bin THEN {name}
            WHEN bin = first_bin THEN {name}_opening WHEN bin < last_bin THEN {between}
            ELSE greatest({rest}, 0) END"""

    shares: dict[Measure, str] = {
        "bits": f"8 * {share('bytes')}",
        "packets": share("packets"),
        "flows": "flows * (bin = first_bin)::INTEGER",  # a flow counts where it begins
    }
    sheets = {
        m: np.full((rows, width), np.nan, np.float32) for m in shares if m in {"bits", *measures}
    }
    totals = ", ".join(f"sum({shares[measure]})" for measure in sheets)
    cells = sums.database.sql(f"SELECT row * {width} + flow, {totals} FROM cells GROUP BY 1")
    for batch in cells.to_arrow_reader(_BATCH_ROWS):
        for column, sheet in enumerate(sheets.values(), 1):
            sheet.flat[batch[0].to_numpy()] = batch[column].to_numpy() / step
    flows = tuple(map(Flow._make, sums.rows("SELECT from_node, to_node FROM flows ORDER BY flow")))
    start, values = pd.Timestamp(0, tz="UTC"), sheets.pop("bits")
    return TrafficMatrix(start, pd.Timedelta(seconds=step), flows, values, measures=sheets)


def _blank_uncollected(sums: Sums, stack: TrafficMatrix) -> None:
    """Where an origin has only a little traffic of long records, nothing was being collected."""
    is_short = f"(last_bin - first_bin) * {sums.step_seconds} <= {_MAX_ACTIVE_TIMEOUT}"
    if len(sums.rows(f"SELECT DISTINCT {is_short} FROM named")) < 2:
        return
    origins, starts, origin_of = np.unique(
        [flow.origin for flow in stack.flows], return_index=True, return_inverse=True
    )
    short = sums.database.sql(f"SELECT DISTINCT from_node, row FROM cells WHERE {is_short}").df()
    rows, columns = short["row"], pd.Index(origins).get_indexer(pd.Index(short["from_node"]))
    totals = np.add.reduceat(np.nan_to_num(stack.values), starts, axis=1)
    is_collected = totals >= _MIN_COLLECTED_SHARE * np.median(totals[rows, columns])
    is_collected[rows, columns] = True
    if not all(own.origins_report for own in sums.columns):  # then any origin speaks for all
        is_collected[:] = is_collected.any(axis=1, keepdims=True)
    stack.values[~is_collected[:, origin_of]] = np.nan


def _report_uncounted(sums: Sums, stack: TrafficMatrix) -> None:
    context = sums.context
    absent = [measure for measure in beside_bits(context.options) if measure not in stack.measures]
    if "packets" in absent and context.options.measures:
        context.inform("its records count no packets. If a column does, give --packets-column.")
    if "flows" in absent:
        context.inform(
            "flows are not counted, since its records may be sums or packet samples. "
            "If a column counts them, give --flow-counts-column."
        )
