"""A column of times in any common spelling, as UTC."""

import re
import warnings
from datetime import tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.errors import InputError
from tmanom.ingest.flags import use
from tmanom.ingest.limits import check_size
from tmanom.ingest.options import DateOrder, ReadOptions
from tmanom.ingest.parsing.cells import CellError, place, require
from tmanom.ingest.parsing.zones import localize, stated_zone
from tmanom.traffic.quantities import parse_duration, parse_time, parse_zone

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_INTERVAL = r"^(.*[ T])(\d\d?:\d\d(?::\d\d)?) ?(?:-|\u2013|TO) ?(\d\d?:\d\d(?::\d\d)?)$"
_OFFSET = (
    rf"^(.*?(?:[ T]{_CLOCK}(?: ?[AP]M)?|T\d{{4,6}})) ?"
    r"(Z|UTC|GMT)?(?:([+-])(\d\d?):?(\d\d)?)?(?: UTC| \(.*\))?$"
)
_ZONE_NAME = rf"({_CLOCK}(?: ?[AP]M)?) (?![AP]M|UTC|GMT)[A-Z]{{3,5}}\b"
_YEAR_LAST = rf"^(.*) ({_CLOCK} \S+) (\d{{4}})$"  # as `date` prints it
_STRAY_ZONE = r"UTC|GMT|\+|\dZ|:\d\d ?-\d"
_NUMERIC_DATE = r"^(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4}|\d\d)\b,?(.*)$"
_HAS_YEAR = r"\d{4}|\d[ -][A-Z]{3,}[ -]\d\d(?: |$)"
_ROUNDED = r"\d[.,]\d{1,5}E\+\d\d"
_NOT_A_TIME = "is not a date and time. Write one such as 2026-03-14 09:30."
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
_SPREADSHEET_EPOCH = 25_569


class Times(NamedTuple):
    starts: pd.DatetimeIndex
    step: pd.Timedelta | None  # known when the cells are intervals


def parse_times(cells: "pd.Series[Any]", options: ReadOptions, name: str) -> pd.DatetimeIndex:
    """`cells` in UTC, by `options.timezone` and `options.date_order`. `name` is the file's."""
    return read_times(cells, options, name).starts


def read_times(
    cells: "pd.Series[Any]", options: ReadOptions, name: str, series: Ints | None = None
) -> Times:
    """As `parse_times`. In a long table, `series` says which rows belong to one flow."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    step = None
    try:
        if isinstance(distinct, pd.DatetimeIndex):
            clock = distinct.tz_convert(None) if distinct.tz else distinct
            is_utc = np.full(len(clock), distinct.tz is not None)
        else:
            text = pd.Series(distinct.astype("str")).fillna("").str.upper()
            text, step = _split_intervals(text.str.replace("[\\s\xa0\u202f]+", " ", regex=True))
            clock, is_utc = _read_text(text.str.strip(" '"), options)
        require((clock.year > 1700) & (clock.year < 2200), _NOT_A_TIME)
    except CellError as error:
        row = int(np.argmax(codes == error.position))
        cell = str(cells.iloc[row])[:60]
        raise InputError(f"{name}, {place(cells, row)}: {cell!r} {error.problem}") from None
    zone = parse_zone(options.timezone) if is_utc.all() else _zone(str(cells.name), options, name)
    clock = clock.as_unit("us")[codes]
    utc = clock.tz_localize("UTC")
    if zone != ZoneInfo("UTC") and not is_utc.all():
        local = localize(pd.DatetimeIndex(clock.where(~is_utc[codes])), zone, name, series)
        utc = utc.where(is_utc[codes], local)
    return Times(utc, step)


def _zone(heading: str, options: ReadOptions, name: str) -> tzinfo:
    """An offset in the heading comes first, since --timezone also sets the daily cycle."""
    stated = stated_zone(heading)
    if isinstance(stated, tzinfo):
        return stated
    use("timezone")
    if stated and not options.timezone:
        raise InputError(
            f"{name}: the heading {heading!r} says that its times are local. "
            "Give their zone, such as --timezone Europe/Paris."
        )
    return parse_zone(options.timezone)


def counted_times(
    count: int, options: ReadOptions, name: str
) -> tuple[pd.DatetimeIndex, pd.Timedelta]:
    """The times of `count` rows that carry none, from --start and --step."""
    if not (options.start and options.step):
        raise InputError(
            f"{name}: it has no time column. Give --start and --step if its rows are consecutive "
            "bins, or add a header that names the times and the flows."
        )
    use("start", "timezone")
    start = parse_time(options.start, parse_zone(options.timezone), "--start")
    step = parse_duration(options.step, "--step")
    check_size(count, 1)
    return pd.date_range(start, periods=count, freq=step), step


def _split_intervals(text: "pd.Series[str]") -> tuple["pd.Series[str]", pd.Timedelta | None]:
    """The starts and the length of intervals such as `30-June-2018 09:00-09:05`."""
    if text.empty or not re.match(_INTERVAL, text.iloc[0]):
        return text, None
    date, start, end = (column for _, column in text.str.extract(_INTERVAL).items())
    if not (start.str.count(":") == end.str.count(":")).all():
        return text, None
    first, last = (
        pd.to_timedelta((clock + ":00").str.extract(r"^(\d+:\d+:\d+)")[0]) for clock in (start, end)
    )
    lengths = (last - first).dt.seconds  # within a day, so 23:55-00:00 is five minutes
    length = int(lengths.mode().iloc[0])
    # 09:00-05:00 is a time with an offset: there the second part stays put while the first moves.
    is_short = length <= 3600 and not re.search(r"\dT", text.iloc[0])
    if length and (lengths == length).mean() > 0.5 and (end.nunique() > 2 or is_short):
        return date + start, pd.Timedelta(seconds=length)
    return text, None


def _read_text(text: "pd.Series[str]", options: ReadOptions) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """The times without a zone, and which of them are already in UTC."""
    is_number = text.str.fullmatch(r"\d+(?:[.,]\d+)?(?:E\+?\d+)?")
    is_compact = text.str.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
    if is_number.mean() > 0.5 and not is_compact.all():
        require(is_number, _NOT_A_TIME)
        if text.str.fullmatch(_ROUNDED).all():
            raise CellError(0, "is a time that a spreadsheet has rounded. Give the original file.")
        return _read_numbers(text.str.replace(",", ".").astype(float).to_numpy(), options)
    text = text.str.replace(r"([AP])\. ?M\.", r"\1M", regex=True)
    text = text.str.replace(r"(\d{4},? \d\d?)\.(\d\d)$", r"\1:\2", regex=True)
    text = text.str.replace(_YEAR_LAST, r"\1 \3 \2", regex=True)
    if options.timezone:
        text = text.str.replace(_ZONE_NAME, r"\1", regex=True)
    require(
        text.str.count(_ZONE_NAME) == 0,
        "names its zone by letters that several zones share. Give --timezone.",
    )
    parts = text.str.extract(_OFFSET)
    is_utc = (parts[1].notna() | parts[2].notna()).to_numpy()
    minutes = parts[3].astype(float).fillna(0) * 60 + parts[4].astype(float).fillna(0)
    offsets = pd.to_timedelta(minutes.where(parts[2] != "-", -minutes).to_numpy(), unit="min")
    text = _year_first(parts[0].fillna(text), options.date_order)
    require(text.str.contains(_HAS_YEAR) & ~text.str.contains(_STRAY_ZONE), _NOT_A_TIME)
    return _read_dates(text) - offsets, is_utc


def _read_numbers(numbers: np.ndarray, options: ReadOptions) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """Seconds to nanoseconds since 1970, a spreadsheet's count of days, or a count of bins."""
    ordered = np.unique(numbers)
    usual = ordered[len(ordered) // 2]
    is_days = _SPREADSHEET_DAYS[0] < ordered[0] and usual < _SPREADSHEET_DAYS[1]
    if is_days:
        seconds = np.round((numbers - _SPREADSHEET_EPOCH) * 86_400)
    elif usual >= 1e8:
        seconds = numbers / 1000 ** (int(np.log10(min(usual, 1e19)) - 8) // 3)
    elif options.start and options.step:
        first, step = counted_times(1, options, "")
        bins = (numbers - ordered[0]) / np.diff(ordered).min(initial=np.inf)
        seconds = first[0].timestamp() + bins * step.total_seconds()
    else:
        raise CellError(
            0, "is a count, not a time. Give --start and --step, or name the --time-column."
        )
    require(np.abs(seconds) < 7e9, _NOT_A_TIME)
    clock = pd.DatetimeIndex(np.round(seconds * 1000).astype("datetime64[ms]"))
    return clock, np.full(len(numbers), not is_days)


def _year_first(text: "pd.Series[str]", order: DateOrder | None) -> "pd.Series[str]":
    """Rewrite dates such as 14/03/2026 and 20260314-0930 in the ISO order."""
    text = text.str.replace(r"^(\d{8})[-_ ]?(\d{4}|\d{6})$", r"\1T\2", regex=True)
    parts = text.str.extract(_NUMERIC_DATE).dropna()
    if parts.empty:
        return text
    use("date_order")
    first, mark, second, last, clock = (column for _, column in parts.items())
    short_year = (last.str.len() == 2).all()
    if order is None or (order == "ymd" and not short_year):
        one, two = first.astype(int), second.astype(int)
        # In 26/03/14 and 26/03/15 it is the last number that counts the days.
        if short_year and ((mark == "-").all() or last.nunique() > first.nunique()):
            order = None
        elif (mark == ".").all() or (one > 12).any() or (one == two).all():
            order = "dmy"
        else:
            order = "mdy" if (two > 12).any() else None
    if order is None:
        raise CellError(
            parts.index[0],
            "does not show which number is the day and which the month. "
            "Give --date-order dmy, mdy or ymd.",
        )
    year, month, day = ((first, second, last)[order.index(part)] for part in "ymd")
    year = year.where(year.str.len() == 4, "20" + year.str.zfill(2))
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + clock
    require(
        (month.astype(int) <= 12).reindex(text.index, fill_value=True),
        f"is not a date in the order {order}. Check --date-order, and that all rows agree.",
    )
    return dates.reindex(text.index).fillna(text)


def _read_dates(text: "pd.Series[str]") -> pd.DatetimeIndex:
    clock = pd.Series(pd.NaT, text.index, dtype="datetime64[us, UTC]")
    # From quickest to slowest: ISO, the spelling of the first cell, each cell on its own.
    for spelling in ("ISO8601", None, "mixed"):
        rest = text[clock.isna()]
        if spelling != "ISO8601":  # these two would quietly swap the parts of 2026-13-01
            rest = rest[~rest.str.match(r"\d{4}\W(?:1[3-9]|[2-9]\d)\W|[\d.,]*$")]
        with warnings.catch_warnings(action="ignore"):
            read = pd.to_datetime(rest, format=spelling, errors="coerce", utc=True)
        clock = clock.fillna(read.dt.as_unit("us"))
    require(clock.notna(), _NOT_A_TIME)
    return pd.DatetimeIndex(clock).tz_convert(None)
