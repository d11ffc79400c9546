"""Dates and times of day as text, in capitals and with single spaces.

dateutil knows their spellings. Which number is the day is decided here, for a whole column.
"""

import re
from collections import Counter
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray

from tmanom.arrays import Bools
from tmanom.ingest.context import Context
from tmanom.ingest.options import DateOrder
from tmanom.ingest.parsing.cells import require

NOT_A_TIME = "is not a date and time. Write one such as 2026-03-14 09:30."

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
_MONTHS, _MAX_DAYS = 12, 31


class Clock(NamedTuple):
    times: NDArray[np.datetime64]  # without a zone
    is_utc: Bools


def split_intervals(texts: list[str]) -> tuple[list[str], pd.Timedelta | None]:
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


def read_dates(texts: list[str], context: Context) -> Clock:
    """`texts` as times, less any offset that they state."""
    parsed = [_parse(text) for text in _year_first(texts, context)]
    require([time is not None for time, _ in parsed], NOT_A_TIME)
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
        order = _date_order(found, context)
    require(
        [order or not match for match in matches],
        "does not show which number is the day and which the month. "
        "Give --date-order dmy, mdy or ymd.",
    )
    year, month, day = ((1, 3, 4)[str(order).index(part)] for part in "ymd")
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


def _date_order(dates: list[re.Match[str]], context: Context) -> DateOrder | None:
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
