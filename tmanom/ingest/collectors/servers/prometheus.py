"""Prometheus range queries, asked of a server in pieces or read from saved replies."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import InputError, UsageError
from tmanom.ingest.collectors.node_map import UNMAPPED, NodeMap, report_unmapped
from tmanom.ingest.collectors.servers import promql, snmp
from tmanom.ingest.collectors.servers.replies import (
    Reply,
    Series,
    parse_reply,
    report_malformed,
    without_impossible,
)
from tmanom.ingest.collectors.servers.server import Server, span_to_ask
from tmanom.ingest.collectors.sums.query import step_of
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.grid.counts import for_counts
from tmanom.ingest.grid.matching import with_measure
from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import beside_bits, flag_of, given
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.interfaces import from_interface_labels
from tmanom.ingest.readings import Long
from tmanom.ingest.rejects import refuse
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow, TrafficMatrix

log = logging.getLogger(__name__)

# Far below the 11,000 that Prometheus allows: its timestamp() slows down sharply on long pieces.
_MAX_POINTS = 288
_MAX_SAMPLES = 500_000
# Thanos and VictoriaMetrics otherwise answer with what their reachable stores hold.
_WHOLE_REPLIES = {"partial_response": "false", "deny_partial_response": "1"}
_FALSE = {"0", "f", "false", "no"}


def read_prometheus(
    address: str, options: ReadOptions, since: pd.Timestamp | None, until: pd.Timestamp | None
) -> TrafficMatrix:
    """The answer to --query, with those to --packets-query and --flow-counts-query."""
    if options.links:
        options = snmp.with_implied_flags(options)
    server = Server("Prometheus", address, options)
    starts = span_to_ask(options, step_of(options), since, until)
    traffic = _answer(server, options, starts)
    for measure in beside_bits(options):
        if not (query := given(options, measure, "_query")):
            continue
        flag, own = flag_of(measure, "_query"), for_counts(options, of_volumes=traffic.of_volumes)
        try:
            counts = _answer(server, replace(own, query=query), starts)
            traffic = with_measure(traffic, measure, counts, flag)
        except NoRowsError:
            log.warning("%s found no series, so there are no %s.", flag, measure)
        except InputError as error:
            refuse(flag, f"{flag}: {error}")
    return traffic


def _answer(server: Server, options: ReadOptions, starts: range) -> TrafficMatrix:
    query = str(options.query)
    step, lag = starts.step, starts.step * _looks_back(query, options)
    # A counter needs one more reading, at the end of the last bin.
    points = range(starts.start + lag, starts.stop + lag + step * options.counters, step)
    own = {name: values[-1].lower() for name, values in server.parameters.items()}
    wishes = _WHOLE_REPLIES | own
    allows_partial = (
        wishes["partial_response"] not in _FALSE or wishes["deny_partial_response"] in _FALSE
    )
    warnings: list[str] = []

    def ask(query: str, piece: range, direction: str) -> Reply:
        request = {"query": query, "start": piece[0], "end": piece[-1], "step": step}
        answer = server.get("/api/v1/query_range", request, defaults=_WHOLE_REPLIES)
        reply = parse_reply(answer.content, server.name, asked=piece)
        if answer.status_code == HTTPStatus.PARTIAL_CONTENT:
            reply = reply._replace(partial=reply.partial or "HTTP 206")
        if reply.partial and not allows_partial:
            raise InputError(
                f"{server.name} gave a partial reply ({reply.partial}), which would look like a "
                "fall in traffic. Check its stores, and ask again."
            )
        warnings.extend(filter(None, [*reply.warnings, reply.partial]))
        within = [
            each.where(abs(each.times - np.clip(each.times, piece[0], piece[-1])) < step)
            for each in reply.series
        ]
        if direction:
            within = [each._replace(labels=each.labels | {"dir": direction}) for each in within]
        return reply._replace(series=within)

    parts: list[Long] = []
    for direction, each in (snmp.by_direction(query) if options.links else {"": query}).items():
        if parts and not Interface.of(parts[0].flows[0]):
            break  # the labels name links, which one direction measures
        left, size = points, _MAX_POINTS
        while piece := left[:size]:
            left = left[size:]
            reply = ask(each, piece, direction)
            check_size(len(starts), len(reply.series))
            report_malformed(reply, server.name)
            # The flows are checked first, since timestamp() would fail less clearly.
            if found := _usable(reply.series, options, server.name):
                if not promql.has_range(query):
                    scrapes = ask(f"timestamp({each}\n)", piece, direction).series
                    found = _fresh(found, scrapes, step, counters=options.counters)
                parts.append(_readings(found, options, server.name, lag))
                size = int(np.clip(_MAX_SAMPLES // len(found), 1, _MAX_POINTS))
    _warn(server.name, warnings)
    return _matrix(parts, replace(options, step=f"{step}s"), server.name)


def read_replies(paths: Sequence[Path], options: ReadOptions) -> TrafficMatrix:
    parts = []
    for path in paths:
        name = str(path)
        reply = parse_reply(Document.of(path, options.encoding).text(), name)
        if reply.partial:
            refuse(name, f"{name}: it is a partial reply ({reply.partial}). Save it again.")
            continue
        report_malformed(reply, name)
        if found := _usable(reply.series, options, name):
            _warn(name, reply.warnings)
            query = options.query or found[0].labels.get("__name__", "")
            lag = _step_of_reply(found, options) * _looks_back(query, options)
            parts.append(_readings(found, options, name, lag))
    return _matrix(parts, options, str(paths[0]))


def _step_of_reply(found: list[Series], options: ReadOptions) -> float:
    gaps = np.diff(np.unique(np.concatenate([each.times for each in found])))
    return float(gaps.min()) if len(gaps) else step_of(options).total_seconds()


def _warn(name: str, warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(warnings):
        log.warning("%s warns: %s", name, warning)


def _looks_back(query: str, options: ReadOptions) -> bool:
    """Whether a point, as of rate(x[5m]), describes the bin that ends at its time."""
    is_rate = promql.has_range(query) or promql.names_recorded_rate(query)
    if not options.counters:
        return options.sample_time == "end" if options.sample_time else is_rate
    if is_rate or options.sample_time:
        raise UsageError(
            "--counters: a query with a [range], a recorded rate or --sample-time already gives "
            "rates. Leave one out."
        )
    if promql.aggregates(query):
        raise UsageError(
            "--counters: a sum of counters jumps whenever one misses a poll or resets. Give the "
            "bare counter, or leave out --counters and give --unit B/s with "
            f"sum by ({options.series_labels}) (rate(...[5m]))."
        )
    if not promql.is_selector(query):
        log.warning(
            "--counters: the server tells the times of its polls only for a bare counter, so these "
            "rates are uneven unless the polls divide --step. Give the bare counter, or its rate()."
        )
    return False


def _fresh(
    found: list[Series], scrapes: list[Series], step: int, *, counters: bool
) -> list[Series]:
    """Without the points at which the server, lacking a new sample, repeated an old one."""

    def identity(series: Series) -> frozenset[tuple[str, str]]:
        return frozenset(label for label in series.labels.items() if label[0] != "__name__")

    scrapes = [each.where(np.isfinite(each.values)) for each in scrapes]
    scrapes_of = {identity(each): each for each in scrapes if len(each.times)}
    fresh = []
    for series in found:
        if scrape := scrapes_of.get(identity(series)):
            ages = series.times - np.interp(series.times, scrape.times, scrape.values)
            new = abs(ages) < step
            if counters and new.any():  # keep the true intervals, moved as one onto the grid
                series = series._replace(times=series.times - ages + np.median(ages[new]))
            series = series.where(new)
        fresh.append(series)
    return fresh


def _flow_of(series: Series, options: ReadOptions) -> Flow:
    ends = [label.strip() for label in options.series_labels.split(",")]
    if len(ends) != 2 or not all(ends):
        raise UsageError("--series-labels: name two labels, such as src_pop,dst_pop.")
    if options.links and (found := from_interface_labels(series.labels, options.series_labels)):
        return found.series if found.direction else Flow("", "")
    return Flow(*(series.labels.get(label, "") for label in ends))


def _usable(found: list[Series], options: ReadOptions, name: str) -> list[Series]:
    """The series that name a flow, at the times when no other series names it too."""
    flows = [_flow_of(each, options) for each in found]
    times: dict[Flow, list[Floats]] = {}
    unnamed = []
    for flow, series in zip(flows, found, strict=True):
        if all(flow) and not any("->" in node for node in flow):
            times.setdefault(flow, []).append(series.times)
        else:
            unnamed.append(series)
    if unnamed:
        problem = (
            f"the series {unnamed[0].name} names no link, and no router, ifName and direction. Ask "
            "for ifHCOutOctets alone, which brings ifHCInOctets too, or give --series-labels."
            if options.links
            else f"the labels {options.series_labels} do not name two nodes in the series "
            f"{unnamed[0].name}. Check --series-labels, or filter it out."
        )
        refuse(name, f"{name}: {problem}", len(unnamed))
    repeated = {}
    for flow in (flow for flow, arrays in times.items() if len(arrays) > 1):
        unique, counts = np.unique(np.concatenate(times[flow]), return_counts=True)
        if (counts > 1).any():
            repeated[flow] = unique[counts > 1]
    if repeated:
        problem = (
            f'are {interface}. Keep one, as in ifHCOutOctets{{job="snmp"}}.'
            if (interface := Interface.of(flow := next(iter(repeated))))
            else f"are the flow {flow}. Combine them in the query, as in "
            f"sum by ({options.series_labels.replace(',', ', ')}) (rate(...[5m]))."
        )
        refuse(name, f"{name}: several series {problem}", len(repeated))
    usable = (
        series.where(~np.isin(series.times, repeated[flow])) if flow in repeated else series
        for flow, series in zip(flows, found, strict=True)
        if flow in times
    )
    sampled = [each for each in usable if len(each.times)]
    return without_impossible(sampled, name, counters=options.counters)


def _readings(found: list[Series], options: ReadOptions, name: str, lag: float) -> Long:
    position: dict[Flow, int] = {}
    columns = [position.setdefault(_flow_of(each, options), len(position)) for each in found]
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
        hint = (
            " A rate needs two samples in its range: if polls are that far apart, give a longer "
            "range, as in irate(...[15m]), or --counters with the bare counter."
        ) * promql.has_range(options.query or "")
        raise NoRowsError(f"{name}: no series was found. Check --query, --span and --start.{hint}")
    traffic = to_matrix(parts, options)
    if not options.node_map or (options.links and Interface.of(traffic.flows[0])):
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
    if options.links:  # a part of a link's load would look like a drop
        sums = sums.mask(pd.DataFrame(np.isnan(traffic.values.T)).groupby(ends).any())
    flows = tuple(Flow(*flow) for flow in sums.index)
    return replace(traffic, flows=flows, values=np.ascontiguousarray(sums.to_numpy().T))
