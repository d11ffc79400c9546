"""A column of times in any common spelling, as UTC."""

import logging
import re
from datetime import timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Ints
from tmanom.ingest.context import Context
from tmanom.ingest.limits import check_size
from tmanom.ingest.parsing.cells import parse_good_cells, place, require
from tmanom.ingest.parsing.dates import NOT_A_TIME, Clock, read_dates, split_intervals
from tmanom.traffic.quantities import parse_date, parse_duration, parse_zone

_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)?(?:E\+?[0-9]{1,2})?")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_DATE_LIKE = re.compile(r"\d\D+\d")
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_MAX_CHARACTERS = 120
_SPAN = np.array(["1701-01-01", "2200-01-01"], dtype="datetime64[us]")
_MIN_EPOCH, _MAX_EPOCH = 1e8, 7e9  # seconds: 1973 to 2191
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_SPREADSHEET_EPOCH = 25_569
_UTC = re.compile(
    r"(?<![a-z])(?:UTC|GMT)(?![a-z]) ?(?:([+-])([01]?\d):?([0-5]\d)?)?", re.IGNORECASE
)
_OTHER_ZONE = re.compile(r"[(\[]([A-Z]{2,4}T|[A-Z][a-z]{3,}/[A-Z][\w/]+)[)\]]")


class Times(NamedTuple):
    starts: pd.DatetimeIndex  # NaT where a cell was refused
    step: pd.Timedelta | None  # known when the cells are intervals


def read_times(cells: "pd.Series[Any]", context: Context, series: Ints | None = None) -> Times:
    """`cells` in UTC. In a long table, `series` says which rows belong to one flow."""
    codes, distinct = cells.array.factorize(use_na_sentinel=False)

    def parse(good: Bools) -> tuple[Clock, pd.Timedelta | None]:
        own = distinct if good.all() else distinct[good]
        clock, step = _read_distinct(own, np.bincount(codes)[good], context)
        require((clock.times >= _SPAN[0]) & (clock.times < _SPAN[1]), NOT_A_TIME)
        return clock, step

    def describe(bad: Ints) -> tuple[str, object, int]:
        rows = np.flatnonzero(np.isin(codes, bad))
        cell = cells.iloc[rows[0]]  # pandas cannot print a time of a far year, but numpy can
        return place(cells, int(rows[0])), getattr(cell, "asm8", cell), len(rows)

    (clock, step), good = parse_good_cells(len(distinct), parse, describe, context)
    times, is_utc = np.full(len(good), "NaT", "datetime64[us]"), np.ones(len(good), dtype=bool)
    times[good], is_utc[good] = clock
    times, is_utc = times[codes], is_utc[codes]
    if not is_utc.all() and (zone := _zone(str(cells.name), context)) != ZoneInfo("UTC"):
        local = pd.DatetimeIndex(np.where(is_utc, np.datetime64("NaT", "us"), times))
        placed = np.asarray(_localize(local, zone, context, series), times.dtype)
        times = np.where(is_utc, times, placed)
    return Times(pd.DatetimeIndex(times, tz="UTC"), step)


def counted_times(count: int, context: Context) -> tuple[pd.DatetimeIndex, pd.Timedelta]:
    """The times of `count` rows that carry none, from --start and --step."""
    options = context.options
    if not (options.start and options.step):
        raise context.error(
            "it has no time column. Give --start and --step if its rows are consecutive "
            "bins, or add a header that names the times and the flows."
        )
    context.use("start", "timezone")
    start = parse_date(options.start, parse_zone(options.timezone), "--start")
    step = parse_duration(options.step, "--step")
    check_size(count, 1)
    if start.timestamp() + count * step.total_seconds() > _MAX_EPOCH:
        raise context.error(f"its {count:,} rows would run for centuries. Check --step.")
    return pd.date_range(start, periods=count, freq=step), step


def _zone(heading: str, context: Context) -> tzinfo:
    """A zone in the heading comes first, since --timezone also sets the daily cycle."""
    stated = stated_zone(heading)
    if isinstance(stated, tzinfo):
        return stated
    context.use("timezone")
    if stated and not context.options.timezone:
        raise context.error(
            f"the heading {heading!r} says that its times are local. "
            "Give their zone, such as --timezone Europe/Paris."
        )
    return parse_zone(context.options.timezone)


def _read_distinct(cells: Any, rows: Ints, context: Context) -> tuple[Clock, pd.Timedelta | None]:
    """`rows` says how often each of the `cells` occurs."""
    if isinstance(cells, pd.arrays.DatetimeArray):
        return Clock(np.asarray(cells, "datetime64[us]"), np.full(len(cells), bool(cells.tz))), None
    texts = [" ".join(str(cell).upper().split()).strip(" '") for cell in cells.tolist()]
    require([len(text) <= _MAX_CHARACTERS for text in texts], NOT_A_TIME)
    is_number = np.array([bool(_NUMBER.fullmatch(text)) for text in texts], bool)
    numbers = int(is_number.sum())
    # The rows decide between numbers and dates. Junk that is neither has no say.
    is_date = ~is_number & np.array([bool(_DATE_LIKE.search(text)) for text in texts], bool)
    if rows @ is_number > rows @ is_date and _matches(_COMPACT_DATE, texts) <= numbers / 2:
        require(is_number, NOT_A_TIME)
        if _matches(_ROUNDED, texts) == numbers:
            problem = "is a time that a spreadsheet has rounded. Give the original file."
            require([False] * numbers, problem)
        values = [float(text.replace(",", ".")) for text in texts]
        return _read_numbers(values, rows, context), None
    texts, step = split_intervals(texts)
    return read_dates(texts, context), step


def _matches(pattern: re.Pattern[str], texts: list[str]) -> int:
    return sum(1 for text in texts if pattern.fullmatch(text))


def _read_numbers(cells: list[float], rows: Ints, context: Context) -> Clock:
    """Seconds to nanoseconds since 1970, a spreadsheet's count of days, or a count of bins."""
    numbers, may_count = np.array(cells), bool(context.options.start and context.options.step)
    ordered = np.unique(numbers)
    usual = np.sort(np.repeat(numbers, rows))[rows.sum() // 2]
    is_count = may_count and ordered[0] <= _SPREADSHEET_DAYS[0]
    is_days = _SPREADSHEET_DAYS[0] < usual < _SPREADSHEET_DAYS[1]
    is_days &= ordered[len(ordered) // 10] > _SPREADSHEET_DAYS[0] and not is_count
    if is_days:
        seconds = np.round((numbers - _SPREADSHEET_EPOCH) * 86_400)
    elif usual >= _MIN_EPOCH:
        seconds = numbers / 1000 ** min(int(np.log10(usual / _MIN_EPOCH)) // 3, 3)
    else:
        require(
            np.full(len(numbers), may_count),
            "is a count, not a time. Give --start and --step, or name the --time-column.",
        )
        first, step = counted_times(1, context)
        bins = (numbers - ordered[0]) / np.diff(ordered).min(initial=np.inf)
        seconds = first[0].timestamp() + bins * step.total_seconds()
    require(np.abs(seconds) < _MAX_EPOCH, NOT_A_TIME)
    times = np.round(seconds * 1000).astype("datetime64[ms]").astype("datetime64[us]")
    return Clock(times, np.full(len(numbers), not is_days))


def stated_zone(heading: str) -> tzinfo | str | None:
    """The zone in a heading such as `time_utc` or `Time (UTC+2)`, or letters such as CET."""
    if found := _UTC.search(heading):
        offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    found = _OTHER_ZONE.search(heading)
    if found and "/" in found[1] and found[1] in available_timezones():
        return ZoneInfo(found[1])
    return found[1] if found else None


def _localize(
    clock: pd.DatetimeIndex, zone: tzinfo, context: Context, series: Ints | None = None
) -> pd.DatetimeIndex:
    """`clock` in UTC; NaT stays. The row order in each `series` settles a repeated hour."""
    if not (plain := clock.tz_localize(zone, "NaT", "NaT")).hasnans:
        return plain.tz_convert("UTC")
    one, other = (
        clock.tz_localize(zone, np.full(len(clock), is_summer), "NaT").tz_convert("UTC")
        for is_summer in (True, False)
    )
    is_local = np.asarray(clock.notna())
    skipped = np.asarray(one.isna()) & is_local
    if skipped.any():
        context.refuse(
            f"{clock[skipped][0]} never came in {zone}, where the clocks went forward. "
            "Check --timezone.",
            int(skipped.sum()),
        )
    twice = (one != other) & is_local & ~skipped
    if not twice.any():
        return one
    rows = pd.DataFrame({"clock": clock, "series": 0 if series is None else series})
    is_second = _second_pass(rows, twice, context)
    if is_second is None:
        return pd.DatetimeIndex(one.where(~twice))
    return one.where((one < other) != is_second, other)


def _second_pass(rows: pd.DataFrame, twice: Bools, context: Context) -> Bools | None:
    """Which rows were written after the clocks went back; None if their order does not tell."""
    moves = rows[~twice].groupby("series")["clock"].diff().dt.total_seconds()
    forward, backward = (moves > 0).any(), (moves < 0).any()
    hour = rows[twice][:: -1 if backward else 1]
    night = [hour["series"], hour["clock"].dt.date]
    is_repeat = hour.duplicated()
    has_fallen = (hour["clock"] < hour.groupby(night)["clock"].cummax()).groupby(night).cummax()
    is_second = is_repeat.where(hour.duplicated(keep=False), has_fallen)
    first = hour["clock"].min()
    if forward and backward and is_second.any():
        context.refuse(
            f"{first} came twice, as the clocks went back, and the rows are in no order "
            "that tells the two apart. Sort them as they were measured, or export times in UTC.",
            len(hour),
        )
        return None
    if not is_second.any():
        # In a file that ends within the hour, the second pass may just be still to come.
        level = logging.INFO if rows["clock"].max() == hour["clock"].max() else logging.WARNING
        context.warn(
            "%s came twice as the clocks went back; read as the first.", first, level=level
        )
    return is_second.reindex(rows.index, fill_value=False).to_numpy(dtype=bool)
