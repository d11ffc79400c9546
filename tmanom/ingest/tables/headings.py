"""Which columns of a table hold the times, the nodes and the values."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from tmanom.errors import InputError
from tmanom.ingest.flags import use
from tmanom.ingest.limits import check_size
from tmanom.ingest.measures import FIELDS, beside_bits, flag_of, given
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import column_key, find_column
from tmanom.ingest.parsing.flows import (
    DESTINATIONS,
    ORIGINS,
    from_labels,
    may_name_flow,
    parse_flows,
    two_way_nodes,
    warn_of_remarks,
)
from tmanom.ingest.parsing.units import Unit, counted, counting, split_unit, unit_in
from tmanom.ingest.tables.count_columns import count_column, count_series
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

log = logging.getLogger(__name__)

_TIMES = (
    *("timestamp", "datetime", "time", "time_utc", "ts", "bin_start", "start", "start_time"),
    *("interval", "period", "date", "epoch", "bin", "t", "__index_level_0__"),
)
_FLOWS = ("flow", "od", "odpair", "pair", "link", "series", "metric", "tags")
_NOT_VALUES = ("", "unit", "units", "name")  # InfluxQL's first column names the measurement
_TIME_OF_DAY = re.compile(r"\d[ T]\d\d?:\d\d")
_DATES = ("date", "day")
_CLOCKS = ("time", "hour", "hr", "time_of_day", "hour_of_day", "clock")
_MINUTES = ("minute", "min")
_FIRST_CELLS, _SAMPLE_CELLS = 5, 50  # of a row, in which to look for a time and for a flow
FLOW_HEADINGS = (
    "Head each ORIGIN->DESTINATION, as in LON->PAR. If they are interfaces, give --links."
)
_VALUES = ("value", "traffic", "rate", "volume", "demand", "load", "throughput", "bandwidth")


@dataclass(frozen=True)
class Headings:
    """Positions of columns."""

    times: list[int]  # one; a date, a time of day and perhaps minutes; or none, with --start
    keys: list[int]  # in a long table, origin and destination, or one column of flows
    values: list[int]
    units: list[Unit | None]  # that the headings of `values` state
    flows: Sequence[Flow] = ()  # in a wide table, those of `values`
    unused: Sequence[int] = ()  # in a wide table, the columns that name no flow
    measures: dict[Measure, "Headings"] = field(default_factory=dict)  # beside `values`
    of_interfaces: bool = False  # `keys` name an interface, and `values` may be in and out


def header_tests(options: ReadOptions) -> list[Callable[[list[str]], bool]]:
    """Tests of whether a row of text heads a table of traffic, from the surest down."""
    if time_column := options.time_column:
        return [lambda cells: find_column(cells, time_column) is not None]
    return [partial(_names_times_and_flows, options=options), _names_flows, _names_times]


def _names_times_and_flows(cells: list[str], options: ReadOptions) -> bool:
    sample = cells[:_SAMPLE_CELLS]
    if _names_times(cells) and (any(map(may_name_flow, sample)) or find_column(sample, *_FLOWS)):
        return True
    origins, destinations = _end_headings(options)
    return (
        len(cells) > 2
        and find_column(sample, options.origin_column or "", *origins) not in (None, "")
        and find_column(sample, options.destination_column or "", *destinations) not in (None, "")
    )


def _names_flows(cells: list[str]) -> bool:
    arrows = sum("->" in cell for cell in cells)
    is_data = re.search(r"\d:\d\d|^\d{8}", cells[0])
    return arrows >= max(1, sum(map(bool, cells)) - 2) and not is_data


def _names_times(cells: list[str]) -> bool:
    is_fact = cells[1][:1].isdigit() and not may_name_flow(cells[1])  # Date,2026-03-14 is a title
    return not is_fact and bool(find_column(map(_stem, cells[:_FIRST_CELLS]), *_TIMES))


def _end_headings(options: ReadOptions) -> tuple[list[str], list[str]]:
    """The usual headings of origins and of destinations, after those of --series-labels."""
    first, _, second = options.series_labels.partition(",")
    return [first, *ORIGINS], [second or first, *DESTINATIONS]


def read_headings(names: Sequence[str], options: ReadOptions, name: str) -> Headings:
    check_size(1, len(names) - 1)
    is_time = [bool(_TIME_OF_DAY.search(each)) for each in names]
    if sum(is_time) > 2:
        raise InputError(f"{name}: its times run across. Transpose it, so that each has a row.")
    if any(is_time[:1]):
        raise InputError(
            f"{name}: it has no header. Add one such as time,origin,destination,value "
            "or time,A->B,B->A."
        )
    names = [from_labels(each, options) for each in names]
    keys = key_columns(names, options, name)
    times = time_columns(names, options, name)
    others = sorted(set(range(len(names))).difference(keys, times))
    if len(keys) == 2:
        use("origin_column", "destination_column")
    if keys:
        headings = _long(names, Headings(times, keys, [], []), others, options, name)
        if not times:
            raise _no_times(names, name)
        return headings
    counts = {measure: count_series(names, others, measure) for measure in FIELDS}
    rest = sorted(set(others).difference(*counts.values()))
    if counts.get(counted()) or not any(may_name_flow(names[each]) for each in rest):
        return _wide(names, times, counts.get(counted()) or others, options, name)
    headings = _wide(names, times, rest, options, name)
    for measure in filter(counts.get, _sought(options)):
        with counting(measure):
            headings.measures[measure] = _wide(
                names, headings.times, counts[measure], options, name
            )
    return headings


def _sought(options: ReadOptions) -> list[Measure]:
    return beside_bits(options) if counted() == "bits" else []


def _long(
    names: Sequence[str], shared: Headings, others: list[int], options: ReadOptions, name: str
) -> Headings:
    def column(measure: Measure, among: list[int]) -> int | None:
        use(f"{FIELDS[measure]}_column")
        if named := given(options, measure, "_column"):
            return _position(names, named, (), flag_of(measure, "_column"), name)
        return count_column(names, among, measure)

    def headed(position: int) -> Headings:
        return replace(shared, values=[position], units=[unit_in(names[position])], measures={})

    use("value_column")
    value = None if counted() == "bits" else column(counted(), others)
    if value is None:
        named = {column_key(given(options, measure, "_column")) for measure in FIELDS}
        counts = {count_column(names, others, measure) for measure in FIELDS}
        rest = [
            each for each in others if each not in counts and column_key(names[each]) not in named
        ]
        is_alone = all(column_key(names[each]) in _NOT_VALUES for each in rest)
        value = value_column(names, others if is_alone else rest, options, name)
    headings = headed(value)
    for measure in _sought(options):
        if (position := column(measure, [each for each in others if each != value])) is not None:
            with counting(measure):
                headings.measures[measure] = headed(position)
    return headings


@lru_cache(maxsize=1)
def _parsed_once(stems: tuple[str, ...], name: str) -> dict[int, Flow]:
    """Each measure of a table names the same flows."""
    return parse_flows(stems, name)


def _wide(
    names: Sequence[str], times: list[int], others: list[int], options: ReadOptions, name: str
) -> Headings:
    stems, units = (
        zip(*(split_unit(names[position]) for position in others), strict=True)
        if others
        else ((), ())
    )
    flows = _parsed_once(stems, name)
    if not flows:
        raise InputError(
            f"{name}: none of its columns ({listed(names)}) names a flow. {FLOW_HEADINGS} "
            "For a long table, give --origin-column and --destination-column."
        )
    _check_flows(flows, stems, name)
    rest = [position for index, position in enumerate(others) if index not in flows]
    if not times and not options.start:
        if rest[:1] != [0]:
            raise _no_times(names, name)
        times = [rest.pop(0)]
    return Headings(
        times,
        [],
        [others[index] for index in flows],
        [units[index] for index in flows],
        list(flows.values()),
        [position for position in rest if names[position]],
    )


def _check_flows(flows: dict[int, Flow], headings: Sequence[str], name: str) -> None:
    if len(set(flows.values())) < len(flows):
        [(twice, _)] = Counter(flows.values()).most_common(1)
        raise InputError(f"{name}: two columns are both named {twice}. Keep one, or sum them.")
    warn_of_remarks(flows, headings, name)
    index, flow = next(iter(flows.items()))
    if not re.search(r"(?i)[>\u2192]|[ _]to[ _]", headings[index]) and not two_way_nodes(
        flows.values()
    ):
        log.warning(
            "%s: the heading %r is read as the flow %s. Write it so, if it is one.",
            *(name, headings[index], flow),
        )


def _position(
    names: Sequence[str], given: str | None, usual: Sequence[str], flag: str, name: str
) -> int | None:
    """The column that `flag` names, or else the first with one of the `usual` names."""
    if given is None:
        found = find_column([each for each in names if "->" not in each], *usual)
    elif (found := given if given in names else find_column(names, given)) is None:
        if stem := find_column(map(_stem, names), given):
            return list(map(_stem, names)).index(stem)
        raise InputError(f"{name}: {flag} {given!r} is not among its columns ({listed(names)}).")
    return None if found is None else names.index(found)


def key_columns(names: Sequence[str], options: ReadOptions, name: str) -> list[int]:
    origins, destinations = _end_headings(options)
    origin = _position(names, options.origin_column, origins, "--origin-column", name)
    destination = _position(
        names, options.destination_column, destinations, "--destination-column", name
    )
    if any("->" in each for each in names):
        return []
    if origin is not None and destination is not None:
        if column_key(names[origin]) == column_key(origins[0]):
            use("series_labels")
        return [origin, destination]
    flow = _position(names, None, _FLOWS, "", name)
    return [] if flow is None else [flow]


def time_columns(names: Sequence[str], options: ReadOptions, name: str) -> list[int]:
    if options.time_column:
        use("time_column")
    stems = [each if "->" in each else _stem(each) for each in names]
    time = _position(
        names if options.time_column else stems, options.time_column, _TIMES, "--time-column", name
    )
    date, clock, minute = (
        _position(stems, None, usual, "", name) for usual in (_DATES, _CLOCKS, _MINUTES)
    )
    if date is not None and clock is not None and time in (None, date, clock):
        has_minutes = minute == clock + 1 and column_key(stems[clock]) != "time"
        return [date, clock, clock + 1] if has_minutes else [date, clock]
    return [] if time is None else [time]


def _stem(heading: str) -> str:
    """`Time (UTC)` as `Time`."""
    return re.split(r"[(\[]", heading)[0]


def value_column(names: Sequence[str], others: list[int], options: ReadOptions, name: str) -> int:
    if (given := _position(names, options.value_column, (), "--value-column", name)) is not None:
        return given
    named = [each for each in others if column_key(names[each]) not in _NOT_VALUES]
    likely = [
        position
        for position in named
        if unit_in(names[position]) or column_key(names[position]) in _VALUES
    ]
    if len(likely or named) != 1:
        raise InputError(
            f"{name}: it is not clear which of its columns ({listed(names)}) holds the traffic. "
            "Give --value-column."
        )
    return (likely or named)[0]


def _no_times(names: Sequence[str], name: str) -> InputError:
    return InputError(
        f"{name}: there is no time column among {listed(names)}. Name it with --time-column, "
        "or give --start and --step if the rows are consecutive bins."
    )


def listed(names: Sequence[str]) -> str:
    return ", ".join(each[:40] for each in names[:6]) + (", ..." if len(names) > 6 else "")
