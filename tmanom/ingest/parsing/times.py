"""A column of times in any common spelling, as UTC.

dateutil knows the spellings of dates. Which number is the day is decided here, for a whole column.
"""

import logging
import re
from collections import Counter
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray

from tmanom.arrays import Bools, Ints
from tmanom.ingest.context import Context
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import DateOrder
from tmanom.ingest.parsing.cells import parse_good_cells, place, require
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
_NOT_A_TIME = "is not a date and time. Write one such as 2026-03-14 09:30."

_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T](?!24)\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\+\d\d:\d\d)?")
_CLOCK = r"(\d\d?:\d\d(?::\d\d)?(?: ?[AP]\.? ?M\b\.?)?)"
_INTERVAL = re.compile(rf"(.*[ T]){_CLOCK} ?(?:-|\u2013|TO) ?{_CLOCK}")
_NUMERIC_DATE = re.compile(r"(?<![\w:./+-])(\d\d?)([./ -]) ?(\d\d?)[./ -] ?(\d{4}|\d\d)\b(?!:)")
_END_OF_DAY = re.compile(r"(?:(?<=[ T])|(?<=\d{8}-))24(?=:?00(?::?00(?:[.,]0+)?)?(?![\d:]))")
_RESPELLINGS = {  # of what dateutil refuses or misreads
    r"([AP])\.? ?M\b\.?": r"\1M",
    r"(\d{4}\W\d\d\W\d\d)[_:-](\d\d)[-.:]?(\d\d)(?:[-.:]?(\d\d))?": r"\1 \2:\3:\4",
    r"(?<=\d{4})[_:](?=\d\d)| @ ": " ",
    r"(?<=\d)(,? \d\d?)\.(\d\d)(?:\.(\d\d))?( ?[AP]M)?$": r"\1:\2:\3\4",
    r"(?<=:\d\d):(?!\d)": "",
    r"(?:UTC|GMT)(?=[+-])| \(.*\)$|(?<=[+-]\d{4}) [A-Z]+$": "",
}
_GROUPS = {"dmy": (4, 3, 1), "mdy": (4, 1, 3), "ymd": (1, 3, 4)}  # of the year, month and day
_MONTHS, _MAX_DAYS = 12, 31


class Times(NamedTuple):
    starts: pd.DatetimeIndex  # NaT where a cell was refused
    step: pd.Timedelta | None  # known when the cells are intervals


class Clock(NamedTuple):
    times: NDArray[np.datetime64]  # without a zone
    is_utc: Bools


def read_times(cells: "pd.Series[Any]", context: Context, series: Ints | None = None) -> Times:
    """`cells` in UTC. In a long table, `series` says which rows belong to one flow."""
    codes, distinct = cells.array.factorize(use_na_sentinel=False)

    def parse(good: Bools) -> tuple[Clock, pd.Timedelta | None]:
        own = distinct if good.all() else distinct[good]
        clock, step = _read_distinct(own, np.bincount(codes)[good], context)
        require((clock.times >= _SPAN[0]) & (clock.times < _SPAN[1]), _NOT_A_TIME)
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
    require([len(text) <= _MAX_CHARACTERS for text in texts], _NOT_A_TIME)
    is_number = np.array([bool(_NUMBER.fullmatch(text)) for text in texts], bool)
    numbers = int(is_number.sum())
    # The rows decide between numbers and dates. Junk that is neither has no say.
    is_date = ~is_number & np.array([bool(_DATE_LIKE.search(text)) for text in texts], bool)
    compact = sum(1 for text in texts if _COMPACT_DATE.fullmatch(text))
    if rows[is_number].sum() > rows[is_date].sum() and compact <= numbers / 2:
        require(is_number, _NOT_A_TIME)
        if all(map(_ROUNDED.fullmatch, texts)):
            problem = "is a time that a spreadsheet has rounded. Give the original file."
            require([False] * numbers, problem)
        values = [float(text.replace(",", ".")) for text in texts]
        return _read_numbers(values, rows, context), None
    texts, step = _split_intervals(texts)
    return _read_dates(texts, context), step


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
    require(np.abs(seconds) < _MAX_EPOCH, _NOT_A_TIME)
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


def _split_intervals(texts: list[str]) -> tuple[list[str], pd.Timedelta | None]:
    """The starts and the length of intervals such as `30-June-2018 09:00-09:05`."""
    matches = [_INTERVAL.fullmatch(text) for text in texts]
    found = [m for m in matches if m and all(m[2].count(c) == m[3].count(c) for c in ":M")]
    if len(found) <= len(texts) / 2:
        return texts, None
    [(length, count)] = Counter(map(_length, found)).most_common(1)
    # 09:00-05:00 is a time with an offset: there the second part stays put while the first moves.
    is_clear = len({match[3] for match in found}) > 2 or "M" in found[0][3]
    is_short = length <= 3600 and not re.search(r"\dT", found[0][0])
    if not (length and count > len(texts) / 2 and (is_clear or is_short)):
        return texts, None
    starts = [m[1] + m[2] if m else text for m, text in zip(matches, texts, strict=True)]
    return starts, pd.Timedelta(seconds=length)


def _length(interval: re.Match[str]) -> int:
    """In seconds within a day, so that 23:55-00:00 is five minutes."""
    start, end = (_parse(f"2000-01-01 {clock}")[0] for clock in interval.groups()[1:])
    return (end - start).seconds if start and end else 0


def _read_dates(texts: list[str], context: Context) -> Clock:
    """`texts` as times, less any offset that they state."""
    parsed = [_parse(text) for text in _year_first(texts, context)]
    require([time is not None for time, _ in parsed], _NOT_A_TIME)
    require(
        [context.options.timezone or not isinstance(zone, str) for _, zone in parsed],
        "names its zone by letters that several zones share. Give --timezone.",
    )
    times = pd.array([time for time, _ in parsed], "datetime64[us]").to_numpy()
    offsets = [zone if isinstance(zone, timedelta) else None for _, zone in parsed]
    shifts = np.array([offset or timedelta() for offset in offsets], "timedelta64[us]")
    return Clock(times - shifts, np.array([offset is not None for offset in offsets], bool))


def _parse(text: str) -> tuple[datetime | None, timedelta | str | None]:
    """The time on its own clock, if it has a whole date, and its offset or its zone's letters."""
    zones: list[timedelta | str | None] = [None]

    def note_zone(letters: str | None, seconds: int | None) -> None:
        zones.append(letters if seconds is None else timedelta(seconds=seconds))

    try:
        if _ISO.fullmatch(text):
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=None), time.utcoffset()
        for pattern, replacement in _RESPELLINGS.items():
            text = re.sub(pattern, replacement, text)
        text, days = _END_OF_DAY.subn("00", text)
        # A part that is absent is taken from the default, and so differs between these two.
        time, again = (
            parser.parse(text, default=default, tzinfos=note_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if time != again:
            return None, None
        if str(time.year) not in text:
            time = time.replace(year=_full_year(f"{time.year % 100:02}"))
        return time + timedelta(days=days), zones[-1]
    except (ValueError, ArithmeticError):
        return None, None


def _year_first(texts: list[str], context: Context) -> list[str]:
    """Rewrite dates such as 14/03/2026 in the ISO order."""
    matches = [_NUMERIC_DATE.search(text) for text in texts]
    if not (found := [match for match in matches if match]):
        return texts
    order = context.options.date_order
    if not order or (order == "ymd" and not _has_short_year(found)):
        order = _date_order(found)
    require(
        [order or not match for match in matches],
        "does not show which number is the day and which the month. "
        "Give --date-order dmy, mdy or ymd.",
    )
    year, month, day = _GROUPS[order or "dmy"]
    require(
        [not match or int(match[month]) <= _MONTHS for match in matches],
        f"is not a date in the order {order}. Check --date-order, and that all rows agree.",
    )
    return [
        text.replace(m[0], f"{_full_year(m[year])}-{m[month]:0>2}-{m[day]:0>2}", 1) if m else text
        for m, text in zip(matches, texts, strict=True)
    ]


def _has_short_year(dates: list[re.Match[str]]) -> bool:
    return sum(len(match[4]) == 2 for match in dates) > len(dates) / 2


def _full_year(digits: str) -> int:
    """A year of two digits is at most the next one."""
    latest = date.today().year + 1
    return int(digits) if len(digits) == 4 else latest - (latest - int(digits)) % 100


def _date_order(dates: list[re.Match[str]]) -> DateOrder | None:
    """The order that most of the dates allow, if they allow only one."""
    firsts, seconds, lasts = ([int(match[group]) for match in dates] for group in (1, 3, 4))
    marks, is_short = {match[2] for match in dates}, _has_short_year(dates)
    day_first, month_first = (sum(number > _MONTHS for number in own) for own in (firsts, seconds))
    if month_first > day_first and marks != {"."}:
        return "mdy"
    # In 26/03/14 and 26/03/15 it is the last number that counts the days.
    if is_short and (marks == {"-"} or len(set(lasts)) > len(set(firsts))):
        return None
    if not (marks == {"."} or day_first or firsts == seconds):
        return None
    # A single day's 26/03/14 is in doubt, since it would be more recent with the year first.
    is_one_day = is_short and len(set(firsts)) == len(set(lasts)) and 1 <= lasts[0] <= _MAX_DAYS
    if is_one_day and _full_year(dates[0][4]) < _full_year(dates[0][1]) <= date.today().year:
        return None
    return "dmy"
