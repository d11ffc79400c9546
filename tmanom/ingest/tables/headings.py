"""Which columns of a table hold the times, the names and the values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tmanom.ingest.context import Context
from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import FIELDS, beside_bits, flag_of, given
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import SAMPLING, column_key, find_column, listed
from tmanom.ingest.parsing.flows import (
    DESTINATIONS,
    FORMULA_GUARD,
    ORIGINS,
    from_labels,
    may_name_flow,
    parse_flows,
    two_way_nodes,
    with_remarks,
)
from tmanom.ingest.parsing.units import Unit, find_unit, split_unit, unit_in
from tmanom.ingest.tables.table import Table, holds_words
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

FLOW_HEADINGS = (
    "Head each ORIGIN->DESTINATION, as in LON->PAR. If they are interfaces, give --links, and if "
    "customers or other plain names, --series."
)
_TIMES = (
    *("timestamp", "datetime", "time", "time_utc", "ts", "bin_start", "start", "start_time"),
    *("interval", "period", "date", "epoch", "bin", "t", "__index_level_0__"),
)
_FLOWS = ("flow", "od", "odpair", "pair", "link", "series", "metric", "tags")
_VALUES = ("value", "traffic", "rate", "volume", "demand", "load", "throughput", "bandwidth")
_NOT_VALUES = ("", "unit", "units", "name", *SAMPLING)  # InfluxQL names the measurement
_NOT_KEYS = (
    *("", "unit", "units", "result", "table", "start", "stop", "field", "measurement"),
    *("remark", "remarks", "note", "notes", "comment", "comments"),
)
_NOT_SERIES = ("id", "index", "row", "unnamed0", "average", "mean", "median")
_DATES = ("date", "day")
_CLOCKS = ("time", "hour", "hr", "time_of_day", "hour_of_day", "clock")
_MINUTES = ("minute", "min")
_TIME_OF_DAY = re.compile(r"\d[ T]\d\d?:\d\d")
_BIN = "(?:interval|period|bin|bucket|window|slot)"
_END = re.compile(rf"(?:{_BIN}|time|ts)?end(?:ing|s|ed)?(?:of{_BIN}|time|timestamp|ts|at)?(?:utc)?")
# The key of a heading over each row's length: its word, and any unit.
INTERVAL = re.compile(
    r"(interval|period|duration|elapsed)(?:length|time)?(s|secs?|seconds|ms|mins?|minutes)?"
)
_REMARK = re.compile(r"(?i)(?:[ _](?:in|out)| [(\[].*[)\]])$")  # or a part of a node's name
_UNIT_ENDS = (")", "]", "s", "S")  # a quick first test of thousands of headings
_FIRST_CELLS, _SAMPLE_CELLS = 5, 50  # of a row, in which to look for a time and for a flow
MAX_LONG_COLUMNS = 20  # a table of --series with more has a column for each

_OPENING = r"(?i)(?:(?:n|num|in|total|sum|rate)[ _-]?)?"
_RATE = r"(?:[ _]?(?:/|per)[ _]?s(?:ec(?:ond)?)?|[ _](?:s|[kmg]?[pf]ps))?"
_ENDING = r"(?:[ _-]?(?:total|sum|count|counts|in|out|avg|rate))?(?: ?[(\[].{1,20}[)\]])?"
_COUNTS: dict[Measure, str] = {
    "packets": rf"{_OPENING}(?:(?:packets?|i?pkts?){_RATE}|[kmg]?pps|[kmg]?p/s){_ENDING}",
    "flows": rf"{_OPENING}(?:(?:flows|flow[ _-]?(?:counts?|rate)){_RATE}|[kmg]?fps){_ENDING}",
}


@dataclass(frozen=True)
class Headings:
    """Positions of columns."""

    times: list[int]  # one; a date, a time of day and perhaps minutes; or none, with --start
    keys: list[int]  # in a long table, origin and destination, or one column of names
    values: list[int]
    units: list[Unit | None]  # that the headings of `values` state
    flows: Sequence[Flow] = ()  # in a wide table, those of `values`
    measures: dict[Measure, "Headings"] = field(default_factory=dict)  # beside `values`
    of_interfaces: bool = False  # `keys` name an interface, and `values` may be in and out

    def unused(self, names: Sequence[str]) -> list[int]:
        counts = (headings.values for headings in self.measures.values())
        rest = set(range(len(names))).difference(self.times, self.keys, self.values, *counts)
        return sorted(position for position in rest if names[position])


def header_tests(options: ReadOptions) -> list[Callable[[list[str]], bool]]:
    """Tests of whether a row of text heads a table of traffic, from the surest down."""
    if time_column := options.time_column:
        return [lambda cells: find_column(cells, time_column) is not None]
    return [partial(_names_times_and_flows, options=options), _names_flows, _names_times]


def _names_times_and_flows(cells: list[str], options: ReadOptions) -> bool:
    sample = cells[:_SAMPLE_CELLS]
    if _names_times(cells) and (any(map(may_name_flow, sample)) or find_column(sample, *_FLOWS)):
        return True
    origin = find_column(sample, options.origin_column or "", options.labels[0], *ORIGINS)
    target = find_column(
        sample, options.destination_column or "", options.labels[-1], *DESTINATIONS
    )
    return len(cells) > 2 and bool(origin and target)


def _names_flows(cells: list[str]) -> bool:
    arrows = sum("->" in cell for cell in cells)
    is_data = re.search(r"\d:\d\d|^\d{8}", cells[0])
    return arrows >= max(1, sum(map(bool, cells)) - 2) and not is_data


def _names_times(cells: list[str]) -> bool:
    # `Date,2026-03-14` is a title, but `time,64500,64501` names series by their AS numbers.
    is_number = [cell[:1].isdigit() for cell in cells[1:3]]
    is_title = is_number in ([True], [True, False]) and not may_name_flow(cells[1])
    return not is_title and bool(find_column(map(_stem, cells[:_FIRST_CELLS]), *_TIMES))


def read_headings(table: Table, context: Context) -> Headings:
    check_size(1, len(table.names) - 1)
    is_time = [bool(_TIME_OF_DAY.search(name)) for name in table.names]
    if sum(is_time) > 2:
        raise context.error("its times run across. Transpose it, so that each has a row.")
    if any(is_time[:1]):
        raise context.error(
            "it has no header. Add one such as time,origin,destination,value or time,A->B,B->A."
        )
    names = [from_labels(name, context) for name in table.names]
    times = time_columns(names, context)
    if context.options.series:
        times = times or ([] if context.options.start else [0])
        keys = _series_column(table, times, context) if times else []
    else:
        keys = key_columns(names, context)
    others = sorted(set(range(len(names))).difference(keys, times))
    if keys:
        headings = _long(names, Headings(times, keys, [], []), others, context)
        if not times:
            raise _no_times(names, context)
        return headings
    counts = {measure: _count_series(names, others, measure) for measure in FIELDS}
    rest = sorted(set(others).difference(*counts.values()))
    has_bits = rest and (context.options.series or any(may_name_flow(names[at]) for at in rest))
    if context.measure in counts or not has_bits:
        return _wide(table, names, times, counts.get(context.measure) or rest or others, context)
    headings = _wide(table, names, times, rest, context)
    for measure in filter(counts.get, beside_bits(context.options)):
        own = replace(context, measure=measure)
        headings.measures[measure] = _wide(table, names, headings.times, counts[measure], own)
    return headings


def _count_column(names: Sequence[str], among: Sequence[int], measure: Measure) -> int | None:
    """In a long table, the one column that is headed as that measure."""
    found = [position for position in among if re.fullmatch(_COUNTS[measure], names[position])]
    return found[0] if len(found) == 1 else None


def _count_series(names: Sequence[str], among: Sequence[int], measure: Measure) -> list[int]:
    """In a wide table, the columns that are headed such as `A->B (packets/s)`."""
    units = (
        (at, split_unit(names[at], measure)[1]) for at in among if names[at].endswith(_UNIT_ENDS)
    )
    return [position for position, unit in units if unit and not unit.is_foreign]


def _long(names: Sequence[str], shared: Headings, others: list[int], context: Context) -> Headings:
    options = context.options

    def column(measure: Measure, among: list[int]) -> int | None:
        context.use(f"{FIELDS[measure]}_column")
        if named := given(options, measure, "_column"):
            return _named(names, named, flag_of(measure, "_column"), context)
        return _count_column(names, among, measure)

    def headed(position: int, measure: Measure) -> Headings:
        unit = unit_in(names[position], measure)
        return replace(shared, values=[position], units=[unit], measures={})

    value = None if context.measure == "bits" else column(context.measure, others)
    if value is None:
        counts = {column(measure, others) for measure in FIELDS}
        rest = [position for position in others if position not in counts]
        is_alone = all(column_key(names[position]) in _NOT_VALUES for position in rest)
        value = value_column(names, others if is_alone else rest, context)
    headings = headed(value, context.measure)
    for measure in beside_bits(options) if context.measure == "bits" else ():
        if (position := column(measure, [at for at in others if at != value])) is not None:
            headings.measures[measure] = headed(position, measure)
    return headings


def _wide(
    table: Table, names: Sequence[str], times: list[int], others: list[int], context: Context
) -> Headings:
    headings = [split_unit(names[position], context.measure) for position in others]
    stems = [stem for stem, _ in headings]
    if context.options.series:
        outer = {*others[:MAX_LONG_COLUMNS], *others[-MAX_LONG_COLUMNS:]}  # where remarks stand
        words = {position for position in outer if holds_words(table, position)}
        flows = {
            index: Flow(FORMULA_GUARD.sub("", stem))
            for index, stem in enumerate(stems)
            if stem and others[index] not in words and not _is_no_series(column_key(stem))
        }
    else:
        flows = parse_flows(stems, context.source)
    for index in with_remarks(flows):
        del flows[index]
    if not flows:
        raise context.error(
            f"none of its columns ({listed(names)}) names a flow. {FLOW_HEADINGS} For a long "
            "table, give --origin-column and --destination-column; for records, --bytes-column."
        )
    index, flow = next(iter(flows.items()))
    is_clear = context.options.series or re.search(r"(?i)[>\u2192]|[ _]to[ _]", stems[index])
    if not (is_clear or two_way_nodes(flows.values())):
        note = "the heading %r is read as the flow %s. Write it so if it is one, or give --series."
        context.warn(note, stems[index], flow)
    origins = {flow.origin for flow in flows.values()}
    remarked = (flow for flow in flows.values() if flow.destination not in origins)
    if doubtful := next((flow for flow in remarked if _REMARK.search(flow.destination)), None):
        context.warn("%s is read as a flow. If it is not one, remove its column.", doubtful)
    if not (times or context.options.start):
        if others[0] != 0 or 0 in flows:  # the first column is traffic, and so not the times
            raise _no_times(names, context)
        times = [0]
    values, units = [others[index] for index in flows], [headings[index][1] for index in flows]
    return Headings(times, [], values, units, list(flows.values()))


def _is_no_series(key: str) -> bool:
    return key in _NOT_SERIES or bool(INTERVAL.fullmatch(key))


def _usual(names: Sequence[str], *usual: str) -> int | None:
    found = find_column([name for name in names if name and "->" not in name], *usual)
    return None if found is None else names.index(found)


def _named(names: Sequence[str], name: str, flag: str, context: Context) -> int:
    """The column that `flag` names, with or without the remark in its heading."""
    for headings in (list(names), [_stem(heading) for heading in names]):
        if found := name if name in headings else find_column(headings, name):
            return headings.index(found)
    raise context.error(f"{flag} {name!r} is not among its columns ({listed(names)}).")


def key_columns(names: Sequence[str], context: Context) -> list[int]:
    options = context.options
    origin, destination = (
        _named(names, name, flag, context) if name else _usual(names, label, *usual)
        for name, flag, label, usual in (
            (options.origin_column, "--origin-column", options.labels[0], ORIGINS),
            (options.destination_column, "--destination-column", options.labels[-1], DESTINATIONS),
        )
    )
    if any("->" in name for name in names):
        return []
    if origin is not None and destination is not None and origin != destination:
        context.use("origin_column", "destination_column")
        if column_key(names[origin]) == column_key(options.labels[0]):
            context.use("series_labels")
        return [origin, destination]
    flow = _usual(names, *_FLOWS)
    return [] if flow is None else [flow]


def _series_column(table: Table, times: list[int], context: Context) -> list[int]:
    """The one key of a long table of --series; none if each column is a series."""
    names, options = table.names, context.options
    context.use("origin_column", "destination_column", "series_labels")
    if named := options.series_column():
        return [_named(names, named, "--series: the column", context)]
    if len(names) > MAX_LONG_COLUMNS:
        return []
    if (known := _usual(names, "tags", "series", *options.labels[:1])) is not None:
        return [known] if holds_words(table, known) or len(options.labels) == 1 else []
    counts = {_count_column(names, range(len(names)), measure) for measure in FIELDS}
    others = [
        position
        for position, name in enumerate(names)
        if position not in (*times, *counts) and column_key(name) not in (*_NOT_KEYS, *SAMPLING)
    ]
    value_names = (*_VALUES, column_key(options.value_column))
    values = [
        at for at in others if column_key(_stem(names[at])) in value_names or find_unit(names[at])
    ]
    words = [position for position in others if holds_words(table, position)]
    if not values and len(others) - len(words) > 1:
        return []
    keys = words or [position for position in others if values and position not in values]
    if len(keys) > 1:
        raise context.error(
            f"it is not clear which of {listed([names[key] for key in keys])} names the series. "
            "Give --origin-column."
        )
    return keys


def time_columns(names: Sequence[str], context: Context) -> list[int]:
    stems = [name if "->" in name else _stem(name) for name in names]
    time, date, clock, minute = (_usual(stems, *u) for u in (_TIMES, _DATES, _CLOCKS, _MINUTES))
    if context.options.time_column:
        context.use("time_column")
        time = _named(names, context.options.time_column, "--time-column", context)
    if date is not None and clock is not None and time in (None, date, clock):
        has_minutes = minute == clock + 1 and column_key(stems[clock]) != "time"
        return [date, clock, clock + 1] if has_minutes else [date, clock]
    return [] if time is None else [time]


def ends_bins(names: Sequence[str], times: list[int]) -> bool:
    """Whether the heading of the times says that each is the end of its bin."""
    return any(_END.fullmatch(column_key(_stem(names[position]))) for position in times)


def _stem(heading: str) -> str:
    """`Time (UTC)` as `Time`."""
    return heading.partition("(")[0].partition("[")[0]


def value_column(names: Sequence[str], others: list[int], context: Context) -> int:
    context.use("value_column")
    if context.options.value_column:
        return _named(names, context.options.value_column, "--value-column", context)
    named = [position for position in others if column_key(names[position]) not in _NOT_VALUES]
    likely = [at for at in named if unit_in(names[at]) or column_key(names[at]) in _VALUES]
    if len(likely or named) != 1:
        raise context.error(
            f"it is not clear which of its columns ({listed(names)}) holds the traffic. "
            "Give --value-column, or for flow records --bytes-column."
        )
    return (likely or named)[0]


def _no_times(names: Sequence[str], context: Context) -> Exception:
    return context.error(
        f"there is no time column among {listed(names)}. Name it with --time-column, "
        "or give --start and --step if the rows are consecutive bins."
    )
