"""The replies of Prometheus's /api/v1/query_range, and of the servers that share it."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.errors import InputError
from tmanom.ingest.limits import MAX_BPS
from tmanom.ingest.rejects import leave_out

_MAX_SECONDS = 7e9
_MAX_COUNTER = 2.0**64
# Other warnings, such as one about a metric's name, leave the data whole.
_STORE_FAILED = re.compile(
    r"(?i)unavailable|deadline ?exceeded|rpc error|connection refused|remote.read|partial|truncated"
    r"|no storeapis|(?:receive|fetch) series|failed to receive|context canceled|dial tcp"
    r"|connection reset|\btime(?:d )?out\b|\bEOF\b"
)


class Series(NamedTuple):
    labels: dict[str, str]
    times: Floats  # seconds
    values: Floats

    @property
    def name(self) -> str:
        return json.dumps(self.labels)[:300]

    def where(self, kept: Bools) -> "Series":
        return Series(self.labels, self.times[kept], self.values[kept])


class Reply(NamedTuple):
    series: list[Series]
    warnings: list[str]
    partial: str | None  # why it may lack some of the data


def parse_reply(text: str | bytes, name: str) -> Reply:
    try:
        reply = json.loads(text)
        if reply.get("status") == "error":
            raise InputError(f"{name} reports an error: {_one_line(reply['error'])}")
        data = reply.get("data", reply)
        if data["resultType"] != "matrix":
            raise InputError(f"{name} has one instant only. Save a reply of /api/v1/query_range.")
        found = [_series(each) for each in data["result"] if each.get("values")]
        warnings = [_one_line(each) for each in reply.get("warnings") or ()]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            f"{name}: this is not a whole reply of Prometheus's /api/v1/query_range. "
            "Check the address, or save the reply again."
        ) from None
    if not all(((each.times >= 0) & (each.times < _MAX_SECONDS)).all() for each in found):
        raise InputError(f"{name}: its times are not seconds since 1970. Save the reply again.")
    failures = filter(_STORE_FAILED.search, warnings)
    return Reply(found, warnings, "isPartial" if reply.get("isPartial") else next(failures, None))


def without_impossible(found: list[Series], name: str, *, counters: bool) -> list[Series]:
    """A sample that no traffic can give, such as the +Inf of a division by 0, becomes missing."""
    limit, first, count = _MAX_COUNTER if counters else MAX_BPS, "", 0
    for series in found:
        if len(bad := np.flatnonzero((series.values < 0) | (series.values > limit))):
            time = pd.Timestamp(series.times[bad[0]], unit="s", tz="UTC")
            first = first or f"{series.name} at {time:%Y-%m-%d %H:%M} UTC"
            series.values[bad] = np.nan
            count += len(bad)
    if count:
        leave_out(
            name,
            f"{name}: {count:,} infinite, negative or unreadable "
            f"{'samples count' if count > 1 else 'sample counts'} as missing, first in {first}.",
            count,
        )
    return found


def _series(result: Any) -> Series:
    times, cells = np.array(result["values"], dtype=object).T
    try:
        values = cells.astype(float)
    except (ValueError, TypeError, OverflowError):
        values = np.array([_number(cell) for cell in cells])
    labels = {label: str(value) for label, value in result["metric"].items()}
    if times.ndim != 1 or values.shape != times.shape:
        raise ValueError("a sample is not a pair")
    return Series(labels, times.astype(float), values)


def _number(cell: Any) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        return float(cell)
    return np.inf  # so that it is reported


def _one_line(text: object) -> str:
    return " ".join(str(text).split())[:300]
