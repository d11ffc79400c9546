"""The replies of Prometheus's /api/v1/query_range, and of the servers that share it."""

import json
import re
import reprlib
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats
from tmanom.errors import InputError
from tmanom.ingest.context import Context

_MAX_SECONDS = 7e9
# Some servers answer with more than was asked for, but only a wrong time lies this far off.
_MAX_SECONDS_OFF = 365 * 86_400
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

    @property
    def identity(self) -> frozenset[tuple[str, str]]:
        """Its labels without the metric's name, which functions drop."""
        return frozenset(label for label in self.labels.items() if label[0] != "__name__")

    def where(self, kept: Bools) -> "Series":
        return Series(self.labels, self.times[kept], self.values[kept])


class Reply(NamedTuple):
    series: list[Series]
    warnings: list[str]
    partial: str | None  # why it may lack some of the data


def parse_reply(text: str | bytes, context: Context, *, asked: range | None = None) -> Reply:
    """`asked` are the times that a server was asked for."""
    name, span = context.source, (0.0, _MAX_SECONDS)
    if asked:
        span = (max(asked[0] - _MAX_SECONDS_OFF, 0), asked[-1] + _MAX_SECONDS_OFF)
    try:
        reply = json.loads(text)
        if reply.get("status") == "error":
            raise InputError(f"{name} reports an error: {_one_line(reply['error'])}")
        data = reply.get("data", reply)
        if data["resultType"] != "matrix":
            raise InputError(f"{name} has one instant only. Save a reply of /api/v1/query_range.")
        parsed = [_series(result, span) for result in data["result"] if result.get("values")]
        warnings = [_one_line(text) for text in reply.get("warnings") or ()]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            f"{name}: this is not a whole reply of Prometheus's /api/v1/query_range. "
            "Check the address, or save the reply again."
        ) from None
    found = [series for series, _ in parsed if len(series.times)]
    malformed = [(series, sample) for series, samples in parsed for sample in samples]
    if malformed and not found and not asked:
        raise InputError(f"{name}: its times are not seconds since 1970. Save the reply again.")
    if malformed:
        series, sample = malformed[0]
        context.leave_out(
            f"left out samples ({len(malformed):,}) with no value or no likely time in seconds "
            f"since 1970, first {reprlib.repr(sample)} in {series.name}.",
            len(malformed),
        )
    failures = filter(_STORE_FAILED.search, warnings)
    return Reply(found, warnings, "isPartial" if reply.get("isPartial") else next(failures, None))


def _series(result: Any, span: tuple[float, float]) -> tuple[Series, list[Any]]:
    """The samples that are pairs with a time within `span`, and the others."""
    samples = result["values"]
    if not isinstance(samples, list):
        raise TypeError("the samples are not a list")
    pairs = [pair if type(pair) is list and len(pair) == 2 else (None, None) for pair in samples]
    times, values = (_numbers([pair[end] for pair in pairs]) for end in (0, 1))
    labels = {label: str(value) for label, value in result["metric"].items()}
    is_timed = (times >= span[0]) & (times < span[1])
    malformed = [samples[position] for position in np.flatnonzero(~is_timed)]
    return Series(labels, times, values).where(is_timed), malformed


def _numbers(cells: list[Any]) -> Floats:
    if set(map(type, cells)) <= {str, int, float}:  # numpy would read null as NaN
        with suppress(ValueError, OverflowError):
            return np.array(cells, dtype=object).astype(float)
    return np.array([_number(cell) for cell in cells])


def _number(cell: Any) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(cell, bool):
            return float(cell)
    return np.inf  # so that it is reported


def _one_line(text: object) -> str:
    return " ".join(str(text).split())[:300]
