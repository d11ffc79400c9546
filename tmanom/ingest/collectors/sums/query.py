"""The one pass over flow records, in SQL that DuckDB and ClickHouse both run."""

from collections.abc import Collection

import pandas as pd

from tmanom.ingest.options import ReadOptions
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import parse_duration

MAX_BYTES = 1e18
MAX_SAMPLING_RATE = 1e10
_COUNTS = ("packets", "packet_paces", "packet_opening", "flows")
SUMS = {
    "file": "INTEGER",
    **dict.fromkeys(("fault", "exporter", "origin", "destination"), "VARCHAR"),
    "states_rate": "BOOLEAN",
    **dict.fromkeys(("first_bin", "last_bin", "head", "middle", "tail", "records"), "DOUBLE"),
    # NaN where any of the records does not tell.
    **dict.fromkeys(_COUNTS, "DOUBLE"),
}
BYTES = "(head + middle * greatest(last_bin - first_bin - 1, 0) + tail)"  # of a row of SUMS
IS_SIZE = f"size BETWEEN 0 AND {MAX_BYTES}"
IS_SAMPLING = f"(sampling = 0 OR sampling BETWEEN 1 AND {MAX_SAMPLING_RATE})"
_UNKNOWN = "(1e308 * 10 * 0)"  # NaN, for which the engines have no spelling in common
_KEYS = "origin, destination, states_rate, first_bin, last_bin"
_OPTIONAL_KEYS = {"file": "0", "fault": "''", "exporter": "origin"}  # and what stands in for each


def step_of(options: ReadOptions) -> pd.Timedelta:
    return parse_duration(options.step or "5min", "--step")


def sum_query(
    records: str, step_seconds: int, keys: Collection[str] = (), measures: Collection[Measure] = ()
) -> str:
    """Sum `records` into rows with the columns of SUMS.

    A record has origin, destination, size, sampling, and began and ended in seconds. `keys` says
    which of file, fault and exporter it has too; each of them slows the grouping.
    Its bytes are spread evenly over its duration, yet it is never cut into a row a bin: records
    with the same first and last bin are summed as `head` (bytes in the first bin), `middle`
    (bytes in each bin between) and `tail` (bytes in the last).

    For the `measures`, a record also has packet_count and flow_count. Packets are scaled and spread
    like bytes. Flows are not scaled, since one sampled flow stands for no known number of others.
    """
    step, more = int(step_seconds), "".join(f"{key}, " for key in keys)
    optional = (key if key in keys else f"{sql} AS {key}" for key, sql in _OPTIONAL_KEYS.items())
    counts, parts = dict[str, str](), ""
    if "packets" in measures:
        counts["packets"], counts["packet_paces"] = "sum(scaled_packets)", "sum(packet_pace)"
        counts["packet_opening"] = f"sum(packet_pace * ((first_bin + 1) * {step} - began))"
        # Some firewalls export bytes with 0 packets.
        is_told = (
            f"packet_count <= {MAX_BYTES} AND (packet_count > 0 OR packet_count = 0 AND size = 0)"
        )
        parts += f""",
            if({is_told}, packet_count, {_UNKNOWN}) * greatest(sampling, 1) AS scaled_packets,
            scaled_packets / greatest(ended - began, 1e-9) AS packet_pace"""
    if "flows" in measures:
        counts["flows"] = "sum(told_flows)"
        parts += f", if(flow_count BETWEEN 0 AND {MAX_BYTES}, flow_count, {_UNKNOWN}) AS told_flows"
    totals = (name if name in counts else f"{_UNKNOWN} AS {name}" for name in _COUNTS)
    # The cases are told apart once a group, which is quicker than once a record.
    return f"""
        SELECT {", ".join(optional)}, {_KEYS},
            if(last_bin > first_bin, opening, whole),
            if(last_bin > first_bin + 1, paces * {step}, 0),
            if(last_bin > first_bin,
                greatest(whole - opening - paces * {step} * (last_bin - first_bin - 1), 0), 0),
            records, {", ".join(totals)}
        FROM (
            SELECT {more}{_KEYS}, count(*) AS records, sum(scaled) AS whole, sum(pace) AS paces,
                sum(pace * ((first_bin + 1) * {step} - began)) AS opening
                {"".join(f", {sql} AS {name}" for name, sql in counts.items())}
            FROM (
                SELECT {more}origin, destination, began,
                    sampling > 0 AS states_rate,
                    floor(began / {step}) AS first_bin,
                    greatest(ceil(ended / {step}) - 1, first_bin) AS last_bin,
                    size * greatest(sampling, 1) AS scaled,
                    scaled / greatest(ended - began, 1e-9) AS pace {parts}
                FROM ({records})
            )
            GROUP BY {more}{_KEYS}
        )"""
