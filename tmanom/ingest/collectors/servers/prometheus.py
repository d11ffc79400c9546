"""Prometheus range queries, asked of a server in pieces or read from saved replies."""

import json
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError, UsageError
from tmanom.ingest.collectors.node_map import UNMAPPED, NodeMap, report_unmapped
from tmanom.ingest.collectors.servers.server import Server, span_to_ask
from tmanom.ingest.collectors.sums.query import step_of
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.readings import Long
from tmanom.traffic.matrix import Flow, TrafficMatrix

log = logging.getLogger(__name__)

# Far below the 11,000 that Prometheus allows: its timestamp() slows down sharply on long pieces.
_MAX_POINTS = 288
_MAX_SAMPLES = 500_000
_STRING = r"""(["'`])(?:\\.|(?!\1).)*\1"""


class Series(NamedTuple):
    labels: dict[str, str]
    times: Floats  # seconds
    values: Floats


def read_prometheus(
    address: str, options: ReadOptions, since: pd.Timestamp | None, until: pd.Timestamp | None
) -> TrafficMatrix:
    server = Server("Prometheus", address, options)
    starts = span_to_ask(options, step_of(options), since, until)
    step, lag = starts.step, starts.step * _looks_back(options)
    if lag and options.counters:
        raise UsageError("--counters: a query with a [range] already gives rates. Leave one out.")
    # A counter needs one more reading, at the end of the last bin.
    points = range(starts.start + lag, starts.stop + lag + step * options.counters, step)

    def ask(query: str, piece: range) -> list[Series]:
        request = {"query": query, "start": piece[0], "end": piece[-1], "step": step}
        return _parse(server.get("/api/v1/query_range", request).content, server.name)

    parts, size = [], _MAX_POINTS
    while piece := points[:size]:
        points = points[size:]
        if found := ask(str(options.query), piece):
            check_size(len(starts), len(found))
            _flows_of(found, options, server.name)  # timestamp() would fail less clearly
            if not lag:
                scrapes = ask(f"timestamp({options.query}\n)", piece)
                found = _fresh(found, scrapes, step, counters=options.counters)
            parts.append(_readings(found, options, server.name, lag))
            size = int(np.clip(_MAX_SAMPLES // len(found), 1, _MAX_POINTS))
    return _matrix(parts, replace(options, step=f"{step}s"), server.name)


def read_replies(paths: Sequence[Path], options: ReadOptions) -> TrafficMatrix:
    lag = int(step_of(options).total_seconds()) * _looks_back(options)
    parts = [
        _readings(found, options, str(path), lag)
        for path in paths
        if (found := _parse(Document.of(path, options.encoding).text(), str(path)))
    ]
    return _matrix(parts, options, str(paths[0]))


def _looks_back(options: ReadOptions) -> bool:
    """Whether a point, as of rate(x[5m]), describes the bin that ends at its time."""
    return "[" in re.sub(_STRING, "", options.query or "")


def _parse(text: str | bytes, name: str) -> list[Series]:
    try:
        reply = json.loads(text)
        if reply.get("status") == "error":
            raise InputError(f"{name} reports an error: {str(reply['error'])[:300]}")
        for warning in reply.get("warnings") or ():
            log.warning("%s warns: %s", name, warning)
        data = reply.get("data", reply)
        if data["resultType"] != "matrix":
            raise InputError(f"{name} has one instant only. Save a reply of /api/v1/query_range.")
        found = [
            Series(dict(each["metric"]), *np.array(each["values"], dtype=object).astype(float).T)
            for each in data["result"]
            if each["values"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{name}: this is not a whole reply of Prometheus's /api/v1/query_range. "
            "Check the address, or save the reply again."
        ) from None
    if not all(((each.times >= 0) & (each.times < 7e9)).all() for each in found):
        raise InputError(f"{name}: its times are not seconds since 1970. Save the reply again.")
    return found


def _fresh(
    found: list[Series], scrapes: list[Series], step: int, *, counters: bool
) -> list[Series]:
    """Without the points at which the server, lacking a new sample, repeated an old one."""

    def identity(series: Series) -> frozenset[tuple[str, str]]:
        return frozenset(label for label in series.labels.items() if label[0] != "__name__")

    scrapes_of = {identity(each): each for each in scrapes}
    fresh = []
    for series in found:
        if scrape := scrapes_of.get(identity(series)):
            ages = series.times - np.interp(series.times, scrape.times, scrape.values)
            times, new = series.times, ages < step
            if counters and new.any():  # keep the true intervals, moved as one onto the grid
                times = times - ages + np.median(ages[new])
            series = Series(series.labels, times[new], series.values[new])
        fresh.append(series)
    return fresh


def _flows_of(found: list[Series], options: ReadOptions, name: str) -> list[Flow]:
    ends = [label.strip() for label in options.series_labels.split(",")]
    if len(ends) != 2 or not all(ends):
        raise UsageError("--series-labels: name two labels, such as src_pop,dst_pop.")
    flows = []
    times_of: dict[Flow, Floats] = {}
    for series in found:
        flow = Flow(*(str(series.labels.get(label, "")) for label in ends))
        if not all(flow) or any("->" in node for node in flow):
            raise InputError(
                f"{name}: the labels {' and '.join(ends)} do not name two nodes in the series "
                f"{json.dumps(series.labels)[:300]}. Check --series-labels, or filter it out."
            )
        earlier = times_of.get(flow, series.times[:0])
        if len(earlier) and np.isin(series.times, earlier).any():
            raise InputError(
                f"{name}: several series are the flow {flow}. Combine them in the query, as in "
                f"sum by ({', '.join(ends)}) (rate(...[5m]))."
            )
        times_of[flow] = np.concatenate([earlier, series.times])
        flows.append(flow)
    return flows


def _readings(found: list[Series], options: ReadOptions, name: str, lag: int) -> Long:
    position: dict[Flow, int] = {}
    columns = [position.setdefault(flow, len(position)) for flow in _flows_of(found, options, name)]
    milliseconds = np.round((np.concatenate([each.times for each in found]) - lag) * 1000)
    return Long(
        name,
        pd.to_datetime(milliseconds.astype(np.int64), unit="ms", utc=True),
        list(position),
        np.repeat(columns, [len(each.times) for each in found]),
        np.concatenate([each.values for each in found]),
    )


def _matrix(parts: list[Long], options: ReadOptions, name: str) -> TrafficMatrix:
    if not parts:
        raise NoRowsError(f"{name}: no series was found. Check --query, --span and --start.")
    traffic = to_matrix(parts, options)
    if not options.node_map:
        return traffic
    node_of = NodeMap(options.node_map, options.encoding).node_of
    ends = [[node_of(flow[end]) for flow in traffic.flows] for end in (0, 1)]
    sizes = np.asarray(np.nansum(traffic.values, axis=0))
    lost: Counter[str] = Counter()
    for flow, size, origin, destination in zip(traffic.flows, sizes, *ends, strict=True):
        if UNMAPPED in (origin, destination):
            lost[f"from {flow.origin}" if origin == UNMAPPED else f"to {flow.destination}"] += size
    report_unmapped(lost.total(), sizes.sum(), [key for key, _ in lost.most_common(3)])
    sums = pd.DataFrame(traffic.values.T).groupby(ends).sum(min_count=1)
    flows = tuple(Flow(*flow) for flow in sums.index)
    return replace(traffic, flows=flows, values=np.ascontiguousarray(sums.to_numpy().T))
