"""Tables of interfaces: a column for each direction of each, or a row for each poll."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.ingest.context import Context
from tmanom.ingest.limits import MAX_HEADING, check_size
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import column_key, find_column, listed
from tmanom.ingest.parsing.flows import from_labels, labels_in, parse_flows
from tmanom.ingest.parsing.interfaces import (
    DESCRIPTION,
    DIRECTIONS,
    NOT_TRAFFIC,
    from_interface_labels,
    interface_keys,
    named_by_file,
    router_and_name,
    split_direction,
)
from tmanom.ingest.parsing.units import find_unit, split_unit
from tmanom.ingest.tables.headings import Headings, key_columns, time_columns, value_column
from tmanom.ingest.tables.margins import SUMMARY
from tmanom.ingest.tables.table import Table
from tmanom.traffic.interfaces import Interface
from tmanom.traffic.matrix import Flow

MEMBER = re.compile(r"to (.+) #\d+")  # the made-up interface of one of several columns A->B
_UNNAMED, _OTHER_FIELD = -1, -2  # in place of a row's series
_SIZE = re.compile(r"(?i)[kmg]?(?:bits|bytes|octets|bps)(?![a-z])")


def link_headings(
    headings: tuple[str, ...], context: Context, graph: str | None = None
) -> tuple[str, ...]:
    """The names of a wide table's columns, with each interface's written as its series.

    Where they name only a direction, the interface is that of the `graph`'s title, or of the
    file's name. In a graph, octets are those of a second.
    """
    options, source, title = context.options, context.source, graph or ""
    names = [from_labels(heading, context) for heading in headings]
    if any("->" in name for name in names):
        return _with_members(names)
    if interface_keys(names, options.labels) or key_columns(names, context):
        return headings
    times = time_columns(names, context) or ([] if options.start else [0])
    stems = {
        position: DESCRIPTION.sub("", split_unit(name[:MAX_HEADING])[0])
        for position, name in enumerate(names)
        if name and position not in times
    }
    has_directions = any(split_direction(stem)[1] for stem in stems.values())
    links = parse_flows(list(stems.values()), source) if not has_directions else {}
    pairs = {tuple(stem.split("-")) for stem in stems.values()}  # IN-US and US-IN are links
    if links or all(len(pair) == 2 and pair[::-1] in pairs for pair in pairs):
        return headings
    folder, file = named_by_file(source)
    for position, stem in stems.items():
        rest, direction = split_direction(stem)
        if NOT_TRAFFIC.search(stem) or re.fullmatch("(?i)traffic total|total traffic", stem):
            context.skip(f"the column {names[position]} is not traffic in or out.")
            names[position] = ""
        elif (direction or not has_directions) and not SUMMARY.match(rest):
            if rest:
                router, name = router_and_name(rest)
                router = router or file or folder
            else:
                router, name = router_and_name(title if router_and_name(title)[0] else file)
            series = Interface(router or folder, name or "interface", direction).series
            names[position] = (
                f"{series}{_unit(names[position], options, of_rates=graph is not None)}"
            )
    return tuple(names)


def _unit(heading: str, options: ReadOptions, *, of_rates: bool) -> str:
    """The unit in `heading`, as the ending of another. --unit overrules a bare word like octets."""
    stem, unit = split_unit(heading)
    if unit and (unit.is_rate or heading.endswith((")", "]"))):
        return heading[len(stem) :]
    word = _SIZE.search(heading)
    if not (word and (unit := find_unit(word[0]))) or (options.unit and not unit.is_rate):
        return ""
    # Bare bits are those of a second, unless they are counters.
    means_rate = of_rates or (unit.bits == 1 and not options.counters)
    return f" ({word[0]}/s)" if means_rate and not unit.is_rate else f" ({word[0]})"


def _with_members(names: list[str]) -> tuple[str, ...]:
    """Columns of one link, alike or numbered as in `A->B #2`, are its parallel members."""
    stems = [split_unit(name)[0] for name in names]
    links = [re.sub(r" *(?:#\d+|\(\d+\))$", "", stem) for stem in stems]
    kinds = list(zip(links, (split_unit(name)[1] for name in names), strict=True))
    counts, seen = Counter(kinds), Counter[str]()
    for position, link in enumerate(links):
        is_link = link.count("->") == 1 and not re.search(r"\](?:->|$)", link)  # no interface
        if is_link and counts[kinds[position]] > 1:
            seen[link] += 1
            source, target = (end.strip() for end in re.split("-+>", link))
            member = Interface(source, f"to {target} #{seen[link]}", "out")
            names[position] = f"{member.series}{names[position][len(stems[position]) :]}"
    return tuple(names)


def interface_columns(names: Sequence[str], context: Context) -> Headings | None:
    """The headings of a long table of interfaces; None if it is another kind of table."""
    options = context.options
    if not options.links or any("->" in name for name in names):
        return None
    ends = interface_keys(names, options.labels)
    keys = [names.index(name) for name in ends or [find_column(names, "tags", "series")] if name]
    times = time_columns(names, context)
    others = [position for position in range(len(names)) if position not in (*keys, *times)]
    directed = [position for position in others if _is_directed_traffic(names[position])]
    if not (keys and times and (ends or directed)):
        return None
    is_directed = directed or find_column(names, *DIRECTIONS)
    if not is_directed and len(key_columns(names, context)) == 2:
        return None  # its rows name both ends of their links
    context.use("series_labels")
    if directed and not options.value_column:
        # Tables from SNMP often have the 32-bit counters beside the 64-bit ones.
        sized = [position for position in directed if _SIZE.search(names[position])] or directed
        values = [position for position in sized if "ifhc" in column_key(names[position])] or sized
        if len(values) > len({split_direction(names[position])[1] for position in values}):
            raise context.error(
                f"several columns have one direction ({listed([names[at] for at in values])}). "
                "Keep one for in and one for out."
            )
    else:
        keys += [position for position in others if find_column([names[position]], *DIRECTIONS)]
        values = [value_column(names, [at for at in others if at not in keys], context)]
    units = [split_unit("value" + _unit(names[at], options, of_rates=False))[1] for at in values]
    return Headings(times, keys, values, units, of_interfaces=True)


def _is_directed_traffic(name: str) -> bool:
    return bool(split_direction(name)[1]) and not NOT_TRAFFIC.search(name)


def interfaces_of_rows(
    table: Table, headings: Headings, context: Context
) -> tuple[Sequence[Flow], Ints]:
    """The series, and that of each row's value in each column of values; negative if none."""
    keys = [table.column(position).astype("str").fillna("") for position in headings.keys]
    codes, distinct = pd.MultiIndex.from_arrays(keys).factorize()
    check_size(1, len(distinct))
    folder, file = named_by_file(context.source)
    ways = [split_direction(table.names[position])[1] for position in headings.values]
    rows = []
    for cells in distinct:
        labels = {str(key.name): cell.strip() for key, cell in zip(keys, cells, strict=True)}
        labels |= labels_in(cells[0])
        field = " ".join(labels[key] for key in labels if find_column([key], *DIRECTIONS))
        rows.append((from_interface_labels(labels, context.options.labels, file or folder), field))
    with_wide_counters = {found for found, field in rows if "ifhc" in field.lower()}
    series: dict[Flow, int] = {}
    columns = np.full((len(distinct), len(ways)), _UNNAMED)
    for code, (found, field) in enumerate(rows):
        if found is None:
            continue
        is_narrow = found in with_wide_counters and "ifhc" not in field.lower()
        if field and (is_narrow or NOT_TRAFFIC.search(field) or not (found.direction or ways[0])):
            columns[code] = _OTHER_FIELD
        else:
            named = (found._replace(direction=found.direction or way).series for way in ways)
            columns[code] = [series.setdefault(name, len(series)) for name in named]
    if (unnamed := columns[codes, 0] == _UNNAMED).any():
        problem = "its router or its interface has no name. Fill it in."
        context.refuse(problem, int(unnamed.sum()), place(keys[0], int(unnamed.argmax())))
    if (other := columns[codes, 0] == _OTHER_FIELD).any():
        example = rows[codes[other.argmax()]][1]
        context.skip(
            f"the rows of other fields, such as {example}, are not read.", int(other.sum())
        )
    return list(series), columns[codes]
