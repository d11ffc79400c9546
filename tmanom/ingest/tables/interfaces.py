"""Tables of interfaces: a column for each direction of each, or a row for each poll."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.errors import InputError
from tmanom.ingest.limits import MAX_HEADING, check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import column_key, find_column
from tmanom.ingest.parsing.flows import from_labels, labels_in, parse_flows
from tmanom.ingest.parsing.interfaces import (
    DIRECTIONS,
    NOT_TRAFFIC,
    from_interface_labels,
    interface_keys,
    named_by_file,
    router_and_name,
    split_direction,
)
from tmanom.ingest.parsing.units import find_unit, split_unit
from tmanom.ingest.rejects import refuse
from tmanom.ingest.tables.headings import (
    Headings,
    key_columns,
    time_columns,
    value_column,
)
from tmanom.ingest.tables.margins import SUMMARY
from tmanom.ingest.tables.table import Table
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow

MEMBER = re.compile(r"to (.+) #\d+")  # the made-up interface of one of several columns A->B
_SIZE = re.compile(r"(?i)[kmg]?(?:bits|bytes|octets|bps)(?![a-z])")


def link_headings(
    table: Table, options: ReadOptions, *, title: str = "", of_rates: bool = False
) -> tuple[str, ...]:
    """The names of a wide table's columns, with each interface's written as its series.

    Where they name only a direction, the interface is that of the graph's `title`, or of the
    file's name. With `of_rates`, octets are those of a second.
    """
    names, source = [from_labels(each, options) for each in table.names], table.source
    if any("->" in each for each in names):
        return _with_members(names)
    if interface_keys(names, options.series_labels) or key_columns(names, options, source):
        return table.names
    times = time_columns(names, options, source) or [0] * (not options.start)
    stems = {
        position: split_unit(name[:MAX_HEADING])[0]
        for position, name in enumerate(names)
        if name and position not in times
    }
    has_directions = any(split_direction(stem)[1] for stem in stems.values())
    links = parse_flows(list(stems.values()), source) if not has_directions else {}
    pairs = {tuple(stem.split("-")) for stem in stems.values()}  # IN-US and US-IN are links
    if links or all(len(pair) == 2 and pair[::-1] in pairs for pair in pairs):
        return table.names
    folder, file = named_by_file(source)
    for position, stem in stems.items():
        rest, direction = split_direction(stem)
        if NOT_TRAFFIC.search(stem) or re.fullmatch("(?i)traffic total|total traffic", stem):
            names[position] = ""
        elif (direction or not has_directions) and not SUMMARY.match(rest):
            if rest:
                router, name = router_and_name(rest)
                router = router or file or folder
            else:
                router, name = router_and_name(title if router_and_name(title)[0] else file)
            series = Interface(router or folder, name or "interface", direction).series
            names[position] = f"{series}{_unit(names[position], options, of_rates=of_rates)}"
    return tuple(names)


def _unit(heading: str, options: ReadOptions, *, of_rates: bool) -> str:
    """The unit in `heading`, as the ending of another. --unit overrules a bare word like octets."""
    stem, unit = split_unit(heading)
    if unit and (unit.is_rate or heading.endswith((")", "]"))):
        return heading[len(stem) :]
    word = _SIZE.search(heading)
    if not (word and (unit := find_unit(word[0]))) or (options.unit and not unit.is_rate):
        return ""
    is_rate = not unit.is_rate and (of_rates or (unit.bits == 1 and not options.counters))
    return f" ({word[0]}{'/s' * is_rate})"


def _with_members(names: list[str]) -> tuple[str, ...]:
    """Columns of one link, alike or numbered as in `A->B #2`, are its parallel members."""
    stems = [split_unit(name)[0] for name in names]
    links = [re.sub(r" *(?:#\d+|\(\d+\))$", "", stem) for stem in stems]
    kinds = list(zip(links, (split_unit(name)[1] for name in names), strict=True))
    counts, seen = Counter(kinds), Counter[str]()
    for position, link in enumerate(links):
        if counts[kinds[position]] > 1 and link.count("->") == 1:
            seen[link] += 1
            source, target = (end.strip() for end in re.split("-+>", link))
            member = Interface(source, f"to {target} #{seen[link]}", "out")
            names[position] = f"{member.series}{names[position][len(stems[position]) :]}"
    return tuple(names)


def interface_columns(names: Sequence[str], options: ReadOptions, source: str) -> Headings | None:
    """The headings of a long table of interfaces; None if it is another kind of table."""
    if any("->" in each for each in names):
        return None
    ends = interface_keys(names, options.series_labels)
    named = [*(ends or [find_column(names, "tags", "series")])]
    keys = [names.index(each) for each in named if each]
    times = time_columns(names, options, source)
    others = [each for each in range(len(names)) if each not in (*keys, *times)]
    directed = [
        each
        for each in others
        if split_direction(names[each])[1] and not NOT_TRAFFIC.search(names[each])
    ]
    if not (keys and times and (ends or directed)):
        return None
    is_directed = directed or find_column(names, *DIRECTIONS)
    if not is_directed and len(key_columns(names, options, source)) == 2:
        return None  # its rows name both ends of their links
    if directed and not options.value_column:
        # Tables from SNMP often have the 32-bit counters beside the 64-bit ones.
        values = [each for each in directed if "ifhc" in column_key(names[each])] or directed
        if len(values) > len({split_direction(names[each])[1] for each in values}):
            raise InputError(
                f"{source}: several columns have one direction "
                f"({', '.join(names[each] for each in values)}). Keep one for in and one for out."
            )
    else:
        keys += [each for each in others if find_column([names[each]], *DIRECTIONS)]
        values = [
            value_column(names, [each for each in others if each not in keys], options, source)
        ]
    units = [
        split_unit("value" + _unit(names[each], options, of_rates=False))[1] for each in values
    ]
    return Headings(times, keys, values, units, of_interfaces=True)


def interfaces_of_rows(
    table: Table, headings: Headings, options: ReadOptions
) -> tuple[Sequence[Flow], Ints]:
    """The series, and that of each row's value in each column of values; -1 if it has none."""
    keys = [table.column(position).astype("str").fillna("") for position in headings.keys]
    codes, distinct = pd.MultiIndex.from_arrays(keys).factorize()
    check_size(1, len(distinct))
    folder, file = named_by_file(table.source)
    series: dict[Flow, int] = {}
    columns = np.full((len(distinct), len(headings.values)), -1)
    for code, cells in enumerate(distinct):
        labels = {str(key.name): cell.strip() for key, cell in zip(keys, cells, strict=True)}
        labels |= labels_in(cells[0])
        found = from_interface_labels(labels, options.series_labels, file or folder)
        said = " ".join(labels[key] for key in labels if find_column([key], *DIRECTIONS))
        for index, position in enumerate(headings.values if found else ()):
            assert found
            own = found._replace(
                direction=found.direction or split_direction(table.names[position])[1]
            )
            is_other = said and (NOT_TRAFFIC.search(said) or not own.direction)
            columns[code, index] = -2 if is_other else series.setdefault(own.series, len(series))
    for mark, problem in (
        (-1, "its router or its interface has no name. Fill it in."),
        (-2, "it is not traffic in or out. Keep only the rows of ifHCInOctets and ifHCOutOctets."),
    ):
        if (bad := columns[codes, 0] == mark).any():
            where = place(keys[0], int(bad.argmax()))
            refuse(table.source, f"{table.source}, {where}: {problem}", int(bad.sum()))
    return list(series), np.maximum(columns, -1)[codes]
