"""The one pass over flow records, in SQL that DuckDB and ClickHouse both run."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import pandas as pd

from tmanom.ingest.collectors.records.columns import Condition
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.quantities import parse_duration

_KEYS = "origin, destination, states_rate, first_bin, last_bin"
SUMS = {
    **dict.fromkeys(("exporter", "origin", "destination"), "VARCHAR"),
    "states_rate": "BOOLEAN",
    **dict.fromkeys(("first_bin", "last_bin", "head", "middle", "tail"), "DOUBLE"),
}


def step_of(options: ReadOptions) -> pd.Timedelta:
    return parse_duration(options.step or "5min", "--step")


def sum_query(records: str, step_seconds: int, *, has_exporter: bool = False) -> str:
    """Sum `records` into rows with the columns of SUMS.

    A record has origin, destination, size, sampling, and began and ended in seconds. Unless it
    `has_exporter`, its origin is that too, and the grouping has one key less.
    Its bytes are spread evenly over its duration, yet it is never cut into a row a bin: records
    with the same first and last bin are summed as `head` (bytes in the first bin), `middle`
    (bytes in each bin between) and `tail` (bytes in the last).
    """
    step, exporter = int(step_seconds), "exporter, " * has_exporter
    # The cases are told apart once a group, which is quicker than once a record.
    return f"""
        SELECT {exporter or "origin AS exporter, "}{_KEYS},
            if(last_bin > first_bin, opening, whole),
            if(last_bin > first_bin + 1, paces * {step}, 0),
            if(last_bin > first_bin,
                greatest(whole - opening - paces * {step} * (last_bin - first_bin - 1), 0), 0)
        FROM (
            SELECT {exporter}{_KEYS}, sum(scaled) AS whole, sum(pace) AS paces,
                sum(pace * ((first_bin + 1) * {step} - began)) AS opening
            FROM (
                SELECT {exporter}origin, destination, began,
                    sampling > 0 AS states_rate,
                    floor(began / {step}) AS first_bin,
                    greatest(ceil(ended / {step}) - 1, first_bin) AS last_bin,
                    size * greatest(sampling, 1) AS scaled,
                    scaled / greatest(ended - began, 1e-9) AS pace
                FROM ({records})
            )
            GROUP BY {exporter}{_KEYS}
        )"""


def filters(
    conditions: Iterable[Condition], text_of: Callable[[str], str], literal: Callable[[str], str]
) -> list[str]:
    """SQL tests for --where. Several wanted values of one column are alternatives."""
    values = defaultdict(list)
    for column, operator, value in conditions:
        values[column, "IN" if operator == "=" else "NOT IN"].append(literal(value))
    return [
        f"coalesce({text_of(column)}, '') {test} ({', '.join(listed)})"
        for (column, test), listed in values.items()
    ]
