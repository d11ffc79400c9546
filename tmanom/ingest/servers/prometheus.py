"""Prometheus range queries, asked of a server in pieces or read from saved replies."""

import json
import re
import reprlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.errors import InputError, UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.grid.counters import from_cached_polls
from tmanom.ingest.grid.counts import for_counts, with_measure
from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import beside_bits, flag_of, given
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.flows import labelled_flow
from tmanom.ingest.readings import Long
from tmanom.ingest.records.node_map import UNMAPPED, NodeMap, report_unmapped
from tmanom.ingest.servers import promql
from tmanom.ingest.servers.server import Server, span_to_ask
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import parse_duration

_MAX_SECONDS = 7e9
# Some servers answer with more than was asked for, but only a wrong time lies this far off.
_MAX_SECONDS_OFF = 365 * 86_400
# Other warnings, such as one about a metric's name, leave the data whole.
_STORE_FAILED = re.compile(
    r"(?i)unavailable|deadline ?exceeded|rpc error|connection refused|remote.read|partial|truncated"
    r"|no storeapis|(?:receive|fetch) series|failed to receive|context canceled|dial tcp"
    r"|connection reset|\btime(?:d )?out\b|\bEOF\b"
)
# Far below the 11,000 that Prometheus allows: its timestamp() slows down sharply on long pieces.
_MAX_POINTS = 288
_MAX_SAMPLES = 500_000
# Thanos and VictoriaMetrics otherwise answer with what their reachable stores hold.
_WHOLE_REPLIES = {"partial_response": "false", "deny_partial_response": "1"}
_FALSE = {"0", "f", "false", "no"}
_LEAD_POINTS = 3  # asked for before the span, to tell a cached poll by those before it
_MIN_SAMPLED_SHARE = 0.9  # of the rates around one that rests on fewer samples
_MAX_HANDOVER_POINTS = 12  # at which a series and its successor are both still in range
_DESCRIPTIONS = {"ifalias", "ifdescr", "description", "alias"}  # labels that operators edit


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


def read_prometheus(address: str, context: Context) -> TrafficMatrix:
    """The answer to --query, with those to --packets-query and --flow-counts-query."""
    server = Server("Prometheus", address, context)
    context = replace(
        context, source=server.name, options=promql.with_implied_flags(context.options)
    )
    context.use("query", "packets_query", "flow_counts_query", "sample_time", "tenant")
    starts = span_to_ask(context, _step_seconds(context.options))
    traffic = _answer(server, context, starts)
    for measure in beside_bits(context.options):
        if not (query := given(context.options, measure, "_query")):
            continue
        own = for_counts(replace(context, measure=measure), of_volumes=traffic.of_volumes)
        flag = own.about(flag_of(measure, "_query"))
        try:
            traffic = with_measure(
                traffic, _answer(server, own.with_options(query=query), starts), flag
            )
        except NoRowsError:
            flag.warn("it found no series, so there are no %s.", measure)
        except InputError as error:
            flag.refuse(str(error).removeprefix(f"{flag.source}: "))
    return traffic


def _answer(server: Server, context: Context, starts: range) -> TrafficMatrix:
    options, step = context.options, starts.step
    query = str(options.query)
    lag = step if _looks_back(query, context) else 0
    is_rate = promql.sample_counts(query) != query
    first = starts.start + lag - (_LEAD_POINTS * step if options.counters or is_rate else 0)
    # A counter needs one more reading, at the end of the last bin.
    points = range(first, starts.stop + (step if options.counters else lag), step)
    parts: list[Long] = []
    for direction, own in (promql.by_direction(query) if options.links else {"": query}).items():
        if parts and not Interface.of(parts[0].flows[0]):
            break  # the labels name links, which one direction measures
        left, size = points, _MAX_POINTS
        while piece := left[:size]:
            left = left[size:]
            found = _ask(server, own, piece, direction, context)
            check_size(len(starts), len(found))
            # The flows are checked first, since timestamp() would fail less clearly.
            if not (found := _usable(found, context)):
                continue
            if not promql.has_range(query):
                scrapes = _ask(server, f"timestamp({own}\n)", piece, direction, context)
                found = _fresh(found, scrapes, step, counters=options.counters)
            elif is_rate:
                counts = _ask(server, promql.sample_counts(own), piece, direction, context)
                found = _sampled(found, counts)
            parts.append(_readings(found, context, lag))
            size = int(np.clip(_MAX_SAMPLES // len(found), 1, _MAX_POINTS))
    since = pd.Timestamp(starts.start - step / 2, unit="s", tz="UTC")
    return _matrix(parts, replace(context.with_options(step=f"{step}s"), since=since, until=None))


def _ask(
    server: Server, query: str, piece: range, direction: str, context: Context
) -> list[Series]:
    request = {"query": query, "start": piece[0], "end": piece[-1], "step": piece.step}
    answer = server.get("/api/v1/query_range", request, defaults=_WHOLE_REPLIES)
    reply = _parse_reply(answer.content, context, asked=piece)
    if answer.status_code == HTTPStatus.PARTIAL_CONTENT:
        reply = reply._replace(partial=reply.partial or "HTTP 206")
    wishes = _WHOLE_REPLIES | {name: own[-1].lower() for name, own in server.parameters.items()}
    is_denied = (
        wishes["partial_response"] in _FALSE and wishes["deny_partial_response"] not in _FALSE
    )
    if reply.partial and is_denied:
        raise InputError(
            f"{server.name} gave a partial reply ({reply.partial}), which would look like a "
            "fall in traffic. Check its stores, and ask again."
        )
    _pass_on_warnings(reply, context)
    labels = {"dir": direction} if direction else {}
    found = []
    for series in reply.series:
        is_asked = (series.times > piece[0] - piece.step) & (series.times < piece[-1] + piece.step)
        found.append(series.where(is_asked)._replace(labels=series.labels | labels))
    return found


def read_replies(documents: Sequence[Document], context: Context) -> TrafficMatrix:
    """Replies of /api/v1/query_range that were saved as files."""
    context.use("query", "sample_time")
    parts = []
    for document in documents:
        file = context.about(document.name)
        reply = _parse_reply(document.text(), file)
        if reply.partial:
            file.refuse(f"it is a partial reply ({reply.partial}). Save it again.")
        elif found := _usable(reply.series, file):
            _pass_on_warnings(reply, file)
            gaps = np.diff(np.unique(np.concatenate([series.times for series in found])))
            step = float(gaps.min()) if len(gaps) else _step_seconds(context.options)
            query = context.options.query or found[0].labels.get("__name__", "")
            parts.append(_readings(found, file, step if _looks_back(query, file) else 0))
    return _matrix(parts, context.about(documents[0].name))


def _step_seconds(options: ReadOptions) -> int:
    return int(parse_duration(options.step or "5min", "--step").total_seconds())


def _pass_on_warnings(reply: Reply, context: Context) -> None:
    for warning in filter(None, [*reply.warnings, reply.partial]):
        context.warn(f"the server warns: {warning}")


def _looks_back(query: str, context: Context) -> bool:
    """Whether a point, as of rate(x[5m]), describes the bin that ends at its time."""
    options = context.options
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
        context.warn(
            "the server tells the times of its polls only for a bare counter, so these "
            "rates are uneven unless the polls divide --step. Give the bare counter, or its rate()."
        )
    return False


def _fresh(
    found: list[Series], scrapes: list[Series], step: int, *, counters: bool
) -> list[Series]:
    """Without the points at which the server, lacking a new sample, repeated an old one."""
    scrapes = [scrape.where(np.isfinite(scrape.values)) for scrape in scrapes]
    scrapes_of = {scrape.identity: scrape for scrape in scrapes if len(scrape.times)}
    fresh = []
    for series in found:
        if scrape := scrapes_of.get(series.identity):
            ages = series.times - np.interp(series.times, scrape.times, scrape.values)
            new = abs(ages) < step
            if counters and new.any():  # keep the true intervals, moved as one onto the grid
                series = series._replace(times=series.times - ages + np.median(ages[new]))
            series = series.where(new)
        fresh.append(series)
    return fresh


def _sampled(found: list[Series], counts: list[Series]) -> list[Series]:
    """Without the rates that are artefacts of polling. `counts` are of the samples behind them.

    VictoriaMetrics gives 0 for a range with no sample, and an agent may repeat a cached counter.
    """
    counts_of, kept = {count.identity: count for count in counts}, []
    usual = float(np.median([count.values.max(initial=0) for count in counts] or 0))
    for series in found:
        samples = np.zeros(len(series.times))
        if (count := counts_of.get(series.identity)) and len(count.times):
            is_counted = np.isin(series.times, count.times)
            samples = is_counted * np.interp(series.times, count.times, count.values)
        is_false = ((series.values == 0) & (samples == 0)) | from_cached_polls(series.values)
        kept.append(series.where(~(is_false | _lacks_samples(series, samples, usual))))
    return kept


def _lacks_samples(series: Series, samples: Floats, usual_samples: float) -> Bools:
    """A rate is too low where polls fill only a part of its range, or of a sum's series."""
    # The first point after a long gap has only the other series to compare with.
    lacks: Bools = (len(samples) == 1) & (samples < usual_samples)
    # Fractions show that the query mixes in something else, such as a gauge that may itself fall.
    if np.ptp(samples) and (samples == samples.round()).all() and (samples != series.values).any():
        window = 2 * _LEAD_POINTS + 1
        is_full = samples >= pd.Series(samples).rolling(window, 1, center=True).max().to_numpy()
        usual = pd.Series(series.values).where(is_full).rolling(window, 1, center=True).median()
        lacks = ~is_full & (series.values < _MIN_SAMPLED_SHARE * usual.to_numpy())
    return lacks


def _flow_of(series: Series, context: Context) -> Flow | None:
    options = context.options
    if not all(options.labels) or not (options.series or len(options.labels) == 2):
        raise UsageError(
            "--series-labels: name two labels, such as src_pop,dst_pop, or give --series."
        )
    if (flow := labelled_flow(series.labels, context)) is None:
        return None
    if options.series:
        return flow if flow.origin else None
    interface = Interface.of(flow)
    is_named = all(flow) and not any("->" in node for node in flow)
    return flow if is_named and (not interface or interface.direction) else None


def _usable(found: list[Series], context: Context) -> list[Series]:
    """The series that name a flow, at the times when no other series names it too."""
    options = context.options
    by_flow: dict[Flow | None, list[Series]] = defaultdict(list)
    for series in found:
        if len(series.times):
            by_flow[_flow_of(series, context)].append(series)
    if unnamed := by_flow.pop(None, None):
        context.refuse(_why_unnamed(unnamed[0], options), len(unnamed))
    usable, clashes = [], []
    for flow, group in by_flow.items():
        if len(group) > 1:
            times, counts = np.unique(np.concatenate([s.times for s in group]), return_counts=True)
            if not _follow_one_another(group, shared := times[counts > 1]):
                clashes.append(flow)
            group = [series.where(~np.isin(series.times, shared)) for series in group]
        usable += [series for series in group if len(series.times)]
    if clashes and clashes[0]:
        if interface := Interface.of(clashes[0]):
            problem = f'are {interface}. Keep one, as in ifHCOutOctets{{job="snmp"}}.'
        else:
            example = f"sum by ({', '.join(options.labels)}) (rate(...[5m]))"
            problem = f"are the flow {clashes[0]}. Combine them in the query, as in {example}."
        context.refuse(f"several series {problem}", len(clashes))
    return usable


def _why_unnamed(series: Series, options: ReadOptions) -> str:
    if options.links:
        return (
            f"the series {series.name} names no link, and no router, ifName and direction. Ask for "
            "ifHCOutOctets alone, which brings ifHCInOctets too, or give --series-labels."
        )
    if options.series:
        return f"it is not clear which label names the series {series.name}. Give --series-labels."
    return (
        f"the labels {options.series_labels} do not name two nodes in the series {series.name}. "
        "Check --series-labels, filter it out, or give --series if one label names it."
    )


def _follow_one_another(group: list[Series], shared: Floats) -> bool:
    """Whether a label was edited, so that one series took over from another."""
    others = {
        frozenset(label for label in series.labels.items() if label[0].lower() not in _DESCRIPTIONS)
        for series in group
    }
    spans = sorted((series.times[0], series.times[-1]) for series in group)
    are_staggered = all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(spans))
    is_short = len(shared) <= _MAX_HANDOVER_POINTS * (len(group) - 1)
    return not len(shared) or (is_short and (len(others) == 1 or are_staggered))


def _readings(found: list[Series], context: Context, lag: float) -> Long:
    position: dict[Flow, int] = {}
    flows = filter(None, (_flow_of(series, context) for series in found))
    columns = [position.setdefault(flow, len(position)) for flow in flows]
    milliseconds = np.round((np.concatenate([series.times for series in found]) - lag) * 1000)
    return Long(
        context.source,
        pd.to_datetime(milliseconds.astype(np.int64), unit="ms", utc=True),
        list(position),
        np.repeat(columns, [len(series.times) for series in found]),
        np.concatenate([series.values for series in found]),
    )


def _matrix(parts: list[Long], context: Context) -> TrafficMatrix:
    options = context.options
    if not parts:
        problem = f"{context.source}: no series was found. Check --query, --span and --start."
        if promql.has_range(options.query or ""):
            problem += (
                " A rate needs two samples in its range: if polls are that far apart, give a "
                "longer range, as in irate(...[15m]), or --counters with the bare counter."
            )
        raise NoRowsError(problem)
    # No user can correct a sample, such as the +Inf of a division by 0.
    traffic = to_matrix(parts, replace(context, is_strict=False))
    if not options.node_map or (options.links and Interface.of(traffic.flows[0])):
        return traffic
    node_of = NodeMap(context).node_of
    ends = [[flow[end] and node_of(flow[end]) for flow in traffic.flows] for end in (0, 1)]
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


def _parse_reply(text: str | bytes, context: Context, *, asked: range | None = None) -> Reply:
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
