"""The columns of a table that say when each reading was taken, and of which flow."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.ingest.context import Context
from tmanom.ingest.grid.steps import SECOND, microseconds, step_between
from tmanom.ingest.limits import check_size
from tmanom.ingest.parsing.cells import place
from tmanom.ingest.parsing.columns import column_key
from tmanom.ingest.parsing.flows import from_labels, parse_flows, with_remarks
from tmanom.ingest.parsing.times import Times, counted_times, read_times
from tmanom.ingest.tables.headings import INTERVAL, Headings
from tmanom.ingest.tables.table import Table
from tmanom.traffic.matrix import Flow
from tmanom.traffic.quantities import parse_duration

_MIDNIGHT = re.compile(r"[ T]00:00(?::00(?:\.0+)?)?(?:Z|\+00:?00)?$")
_CLOCK = re.compile(r"\d\d?:\d\d|\d\d?\.\d\d$|\d\d? ?[AP]\.?M", re.IGNORECASE)
_COUNT = re.compile(r"(\d\d?)(?:\.0| ?h)?", re.IGNORECASE)
_HHMM = re.compile(r"([01]?\d|2[0-4])?([0-5]\d)|(\d)")
_MIN_HHMM_SHARE = 0.9  # a count of bins or minutes has fewer cells that look like a time
_SECONDS_OF_UNIT = {"s": 1, "se": 1, "mi": 60, "ms": 1e-3}  # by its first letters
_SAME_LENGTH = 0.1  # relative difference
_DATE = re.compile(r"\d{8}|(?=.*\d\D+\d)[^:]{6,30}")


def times_of_rows(
    table: Table, positions: list[int], context: Context, series: Ints | None = None
) -> Times:
    """From one column; from a date, a time of day and perhaps minutes; or from --start."""
    if not positions:
        rows = table.row_numbers
        times, step = counted_times(int(rows[-1]) + 1, context)
        return Times(times[rows], step)
    first, *others = map(table.column, positions)
    cells = _joined(first, others, context) if others else first
    return read_times(cells, context, series)


def seconds_of_rows(
    table: Table, headings: Headings, times: Times, context: Context
) -> Floats | None:
    """How long each row took, as a column, if the table plainly says so.

    An `interval` may number the rows and a `duration` may be that of flows. So unless it is an
    interval in a stated unit, most of the column must equal the time between the rows.
    """
    for position in headings.unused(table.names):
        if not (match := INTERVAL.fullmatch(column_key(table.names[position]))):
            continue
        cells = table.column(position).astype("str").str.replace(",", ".")
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        stated = _SECONDS_OF_UNIT.get((match[2] or "")[:2])
        spacing = (step_between(microseconds(times.starts.dropna())) or 0) / SECOND
        if not spacing and context.options.step:
            spacing = parse_duration(context.options.step, "--step").total_seconds()
        for unit in [stated] if stated else _SECONDS_OF_UNIT.values():
            seconds = np.where(numbers > 0, numbers * unit, np.nan)
            fits = np.isclose(seconds, spacing, rtol=_SAME_LENGTH)
            is_plain = stated and match[1] in ("interval", "period") and (numbers > 0).any()
            if is_plain or fits.mean() >= 0.5:
                return np.nan_to_num(seconds, nan=spacing or np.nan)[:, None]
    return None


def flows_of_rows(
    table: Table, positions: list[int], context: Context
) -> tuple[Sequence[Flow], Ints]:
    """The flows that two columns of nodes, or one of flows, name, and each row's; -1 if none."""
    keys = [table.column(position) for position in positions]
    codes, names = pd.factorize(pd.concat([cells.astype("str") for cells in keys]).fillna(""))
    spellings = [str(name).strip() for name in names]
    ends = codes.reshape(len(keys), -1)
    good = np.ones(len(table), dtype=bool)

    def require(is_good: list[bool], problem: str) -> None:
        bad: Bools = ~np.array(is_good)[ends] & good
        if bad.any():
            row = int(bad.any(axis=0).argmax())
            cell = spellings[ends[bad[:, row].argmax(), row]]
            context.refuse(
                problem.format(cell[:60]), int(bad.any(axis=0).sum()), place(keys[0], row)
            )
            good[bad.any(axis=0)] = False

    require([bool(name) for name in spellings], "a node has no name. Fill it in.")
    if len(keys) == 1:
        texts = [from_labels(name, context) for name in spellings]
        if context.options.series:
            found = dict(enumerate(map(Flow, texts)))
        else:
            found = parse_flows(texts, context.source)
        require(
            [code in found for code in range(len(spellings))],
            "{!r} is not a flow. Write ORIGIN->DESTINATION; for tags give --series-labels, and "
            "for plain names --series.",
        )
        if remarks := with_remarks(found):
            context.skip(
                f"the rows of {found[remarks[0]]} and the like are no traffic.", len(remarks)
            )
            good &= ~np.isin(ends[0], remarks)
        columns, used = pd.factorize(ends[0, good])
        flows = [found[code] for code in used]
    else:
        require(["->" not in name for name in spellings], "the node {!r} has ->. Rename it.")
        columns, used = pd.factorize(ends[0, good] * len(names) + ends[1, good])
        check_size(1, len(used))
        flows = [Flow(*(spellings[end] for end in divmod(pair, len(names)))) for pair in used]
    padded = np.full(len(table), -1)
    padded[good] = columns
    return flows, padded


def _joined(
    date: "pd.Series[Any]", parts: list["pd.Series[Any]"], context: Context
) -> "pd.Series[Any]":
    """A date and its time of day as one cell; or the one of them that holds a whole time."""
    days, clocks = ([str(cell).strip() for cell in cells.tolist()] for cells in (date, parts[0]))
    clocks = _with_colons(clocks)
    hours = [_COUNT.fullmatch(clock) for clock in clocks]
    if not _most([hour or _CLOCK.match(clock) for hour, clock in zip(hours, clocks, strict=True)]):
        return parts[0] if _most([len(clock) > len("HH:MM") for clock in clocks]) else date
    days = [_MIDNIGHT.sub("", day) for day in days]
    if any(re.search(r"\d:\d\d", day) for day in days[:2]):
        return date
    counted = {int(hour[1]) for hour in hours if hour}
    if 24 in counted and 0 not in counted:
        context.warn("its hours run to 24, and each is read as a bin's start: 1 is 01:00 to 02:00.")
    minutes = ["0"] * len(days)
    if len(parts) > 1:
        minutes = [str(cell).removesuffix(".0") for cell in parts[1]]
    cells = [
        f"{day} {hour[1]}:{minute or '?':0>2}" if hour else f"{day} {clock or '?'}"
        for day, hour, clock, minute in zip(days, hours, clocks, minutes, strict=True)
    ]
    return pd.Series(cells, date.index, name=f"{date.name} {parts[0].name}")


def _with_colons(clocks: list[str]) -> list[str]:
    """`905` as `9:05`, in a column that cannot be one of hours."""
    digits = [clock.removesuffix(".0") for clock in clocks]
    no_hours = [text for text in digits if text.isdecimal() and (len(text) > 2 or int(text) > 24)]
    if len(no_hours) < len(digits) / 2 or all(len(text) <= 2 for text in no_hours):
        return clocks
    times = [_HHMM.fullmatch(text) for text in digits]
    if sum(map(bool, times)) < _MIN_HHMM_SHARE * len(times):
        return clocks
    return [
        f"{time[1] or 0}:{time[2] or time[3]:0>2}" if time else clock
        for time, clock in zip(times, clocks, strict=True)
    ]


def check_bare_dates(table: Table, times: Times, headings: Headings, context: Context) -> None:
    """Refuse dates whose rows differ in a column that was not understood as the time of day."""
    positions, keys = headings.times, headings.keys
    if len(table) < 2 or not positions or (not keys and times.starts.is_unique):
        return
    values = (own.values for own in (headings, *headings.measures.values()))
    spare = sorted(set(range(len(table.names))).difference(positions[:1], keys, *values))
    if not spare:
        return
    dates = table.column(positions[0])
    if not all(_DATE.fullmatch(_MIDNIGHT.sub("", str(dates.iloc[end]))) for end in (0, -1)):
        return
    is_timed = np.asarray(times.starts.notna())
    ends = {str(key): table.column(key).array for key in keys}
    rows = pd.DataFrame({"time": times.starts, **ends})[is_timed]
    if (repeats := rows.duplicated().sum()) < max(len(rows) / 2, 1):
        return
    for position in spare:
        cells = table.column(position).astype("str").array[is_timed]
        if rows.assign(clock=cells).duplicated().sum() < repeats / 2:
            raise context.error(
                f"{dates.name!r} has no time of day, and the column "
                f"{table.names[position][:40]!r} is not read as one. If it is, head it Time, "
                "and write in it when each bin starts, such as 09:05."
            )


def _most(facts: Sequence[object]) -> bool:
    return sum(map(bool, facts)) >= len(facts) / 2
