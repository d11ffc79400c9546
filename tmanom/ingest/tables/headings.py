"""Which columns of a table hold the times, the nodes and the values."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tmanom.errors import InputError
from tmanom.ingest.flags import use
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.columns import column_key, find_column
from tmanom.ingest.parsing.flows import may_name_flow, parse_flows
from tmanom.ingest.parsing.units import Unit, split_unit, unit_in
from tmanom.traffic.matrix import Flow

log = logging.getLogger(__name__)

_TIMES = (
    *("timestamp", "datetime", "time", "time_utc", "ts", "bin_start", "start", "start_time"),
    *("interval", "period", "date", "epoch", "bin", "t", "__index_level_0__"),
)
_ENDS = ("", "node", "router", "pop", "site", "name", "id")
ORIGINS = [
    word + end for word in ("origin", "source", "src", "from", "ingress", "orig") for end in _ENDS
]
DESTINATIONS = [
    word + end for word in ("destination", "target", "dst", "dest", "to", "egress") for end in _ENDS
]
_FLOWS = ("flow", "od", "odpair", "pair", "link", "series", "metric")
_VALUES = ("value", "traffic", "rate", "volume", "demand", "load", "throughput", "bandwidth")


@dataclass(frozen=True)
class Headings:
    """Positions of columns."""

    times: list[int]  # one, a date and a time of day, or none when --start gives the times
    keys: list[int]  # in a long table, origin and destination, or one column of flows
    values: list[int]
    units: list[Unit | None]  # that the headings of `values` state
    flows: Sequence[Flow] = ()  # in a wide table, those of `values`


def is_header(cells: list[str], options: ReadOptions) -> bool:
    """Whether a row of text heads a table of traffic, and is neither a title nor data."""
    if options.time_column:
        return find_column(cells, options.time_column) is not None
    if find_column(cells, options.origin_column or "", *ORIGINS) and len(cells) > 2:
        return find_column(cells, options.destination_column or "", *DESTINATIONS) is not None
    if find_column(map(_stem, cells[:5]), *_TIMES):
        return bool(find_column(cells, *_FLOWS)) or any(map(may_name_flow, cells[:50]))
    arrows = sum("->" in cell for cell in cells)
    return arrows >= max(1, sum(map(bool, cells)) - 2) and not re.search(
        r"\d:\d\d|^\d{8}", cells[0]
    )


def read_headings(names: Sequence[str], options: ReadOptions, name: str) -> Headings:
    check_size(1, len(names) - 1)
    is_time = [bool(re.search(r"\d[ T]\d\d?:\d\d", each)) for each in names]
    if sum(is_time) > 2:
        raise InputError(f"{name}: its times run across. Transpose it, so that each has a row.")
    if any(is_time[:1]):
        raise InputError(
            f"{name}: it has no header. Add one such as time,origin,destination,value "
            "or time,A->B,B->A."
        )
    names = [_from_labels(each, options) if "{" in each else each for each in names]
    keys = _keys(names, options, name)
    times = _times(names, options, name)
    others = [position for position in range(len(names)) if position not in keys + times]
    if len(keys) == 2:
        use("origin_column", "destination_column")
    if keys:
        use("value_column")
        value = _value(names, others, options, name)
        if not times:
            raise _no_times(names, name)
        return Headings(times, keys, [value], [unit_in(names[value])])
    stems, units = (
        zip(*(split_unit(names[position]) for position in others), strict=True)
        if others
        else ((), ())
    )
    flows = parse_flows(stems, name)
    if not flows:
        raise InputError(
            f"{name}: none of its columns ({_listed(names)}) names a flow. Head them "
            "ORIGIN->DESTINATION, or for a long table give --origin-column and "
            "--destination-column."
        )
    rest = [position for index, position in enumerate(others) if index not in flows]
    if not times and not options.start:
        if rest[:1] != [0]:
            raise _no_times(names, name)
        times = [rest.pop(0)]
    if unused := [names[position] for position in rest if names[position]]:
        log.warning("%s: left out columns that name no flow: %s.", name, _listed(unused))
    values = [others[index] for index in flows]
    return Headings(times, [], values, [units[index] for index in flows], list(flows.values()))


def _from_labels(heading: str, options: ReadOptions) -> str:
    """Grafana's default legend, `{dst="B", src="A"}`, as `A->B`."""
    labels = dict(re.findall(r'\b(\w+)="([^"]*)"', heading))
    use("series_labels")
    first, _, second = options.series_labels.partition(",")
    origin = find_column(labels, first, *ORIGINS)
    destination = find_column(labels, second, *DESTINATIONS)
    return f"{labels[origin]}->{labels[destination]}" if origin and destination else heading


def _position(
    names: Sequence[str], given: str | None, usual: Sequence[str], flag: str, name: str
) -> int | None:
    """The column that `flag` names, or else the first with one of the `usual` names."""
    if given is None:
        found = find_column([each for each in names if "->" not in each], *usual)
    elif (found := given if given in names else find_column(names, given)) is None:
        if stem := find_column(map(_stem, names), given):
            return list(map(_stem, names)).index(stem)
        raise InputError(f"{name}: {flag} {given!r} is not among its columns ({_listed(names)}).")
    return None if found is None else names.index(found)


def _keys(names: Sequence[str], options: ReadOptions, name: str) -> list[int]:
    origin = _position(names, options.origin_column, ORIGINS, "--origin-column", name)
    destination = _position(
        names, options.destination_column, DESTINATIONS, "--destination-column", name
    )
    if any("->" in each for each in names):
        return []
    if origin is not None and destination is not None:
        return [origin, destination]
    flow = _position(names, None, _FLOWS, "", name)
    return [] if flow is None else [flow]


def _times(names: Sequence[str], options: ReadOptions, name: str) -> list[int]:
    if options.time_column:
        use("time_column")
    stems = [each if "->" in each else _stem(each) for each in names]
    time = _position(
        names if options.time_column else stems, options.time_column, _TIMES, "--time-column", name
    )
    if time is None:
        return []
    date = _position(stems, None, ("date", "day"), "", name)
    is_clock = column_key(stems[time]) == "time" and date is not None
    return [date, time] if date is not None and is_clock else [time]


def _stem(heading: str) -> str:
    """`Time (UTC)` as `Time`."""
    return re.split(r"[(\[]", heading)[0]


def _value(names: Sequence[str], others: list[int], options: ReadOptions, name: str) -> int:
    if (given := _position(names, options.value_column, (), "--value-column", name)) is not None:
        return given
    named = [each for each in others if column_key(names[each]) not in ("", "unit", "units")]
    likely = [
        position
        for position in named
        if unit_in(names[position]) or column_key(names[position]) in _VALUES
    ]
    if len(likely or named) != 1:
        raise InputError(
            f"{name}: it is not clear which of its columns ({_listed(names)}) holds the traffic. "
            "Give --value-column."
        )
    return (likely or named)[0]


def _no_times(names: Sequence[str], name: str) -> InputError:
    return InputError(
        f"{name}: there is no time column among {_listed(names)}. Name it with --time-column, "
        "or give --start and --step if the rows are consecutive bins."
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(each[:40] for each in names[:6]) + (", ..." if len(names) > 6 else "")
