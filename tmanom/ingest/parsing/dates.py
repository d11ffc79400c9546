"""Dates and times of day as text. The text is in capitals, with single spaces."""

import logging
import re
from collections import Counter
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tmanom.arrays import Bools
from tmanom.ingest.flags import use
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import DateOrder, ReadOptions
from tmanom.ingest.parsing.cells import require

NOT_A_TIME = "is not a date and time. Write one such as 2026-03-14 09:30."

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_HALF_DAY = r"(?: ?[AP]\.? ?M\b\.?)"
_BOUND = rf"(\d\d?:\d\d(?::\d\d)?{_HALF_DAY}?)"
_INTERVAL = re.compile(rf"(.*[ T]){_BOUND} ?(?:-|\u2013|TO) ?{_BOUND}")
_PLAIN = re.compile(r"(\d{4}-\d\d-\d\d[ T](?!24)\d\d:\d\d(?::\d\d)?)(Z|\+00:00)?")
_TWELVE_HOUR = re.compile(rf"(?<![\d:])(0?\d|1[0-2])((?::\d\d){{0,2}}(?:[.,]\d+)?)({_HALF_DAY})")
_DOTTED_CLOCK = re.compile(r"(\d{4},? \d\d?)\.(\d\d)\b(?!\.)")
_END_OF_DAY = re.compile(r"(?<=[ T])24(:?00(?::?00(?:[.,]0+)?)?)$")
_OFFSET = re.compile(
    rf"(.*?(?:[ T]{_CLOCK}|T\d{{4,6}})) ?"
    r"(Z|UTC|GMT)?(?:([+-])([01]?\d):?([0-5]\d)?)?(?: UTC| \(.*\))?"
)
_ZONE_NAME = re.compile(rf"({_CLOCK}) (?!UTC|GMT)[A-Z]{{3,5}}\b(?! \d\d?\b)")
_YEAR_LAST = re.compile(rf"^(.*) ({_CLOCK} \S+) (\d{{4}})$")  # as `date` prints it
_COMPACT = re.compile(r"^(\d{8})[-_ ]?(\d{4}|\d{6})(?=Z?$)")
_NUMERIC_DATE = re.compile(r"(\d\d?)([./ -]) ?(\d\d?)[./ -] ?(\d{4}|\d\d)\b,?(.*)")
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAY = re.compile(r"\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\W+")
_CLOCK_FIRST = re.compile(rf"^({_CLOCK}(?: [A-Z]{{2,4}}[CT](?= [A-Z]))?),? (.*\d)$")
_DAY_NUMBER = r"(?P<day>\d\d?)(?:ST|ND|RD|TH)?"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NAMES)})[A-Z]*"
_TIME_OF_DAY = r"(?:[ ,:T]+(?:AT |@ )?(?P<clock>\d\d?:.*))?"
_NAMED_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"{_DAY_NUMBER}\W*(?:OF )?{_MONTH_NAME}\W*(?P<year>\d{{4}}|\d\d){_TIME_OF_DAY}",
        rf"{_MONTH_NAME}\W+{_DAY_NUMBER}\W+(?P<year>\d{{4}}){_TIME_OF_DAY}",
        rf"{_MONTH_NAME} {_DAY_NUMBER} (?P<clock>{_CLOCK}) (?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}})\W{_MONTH_NAME}\W{_DAY_NUMBER}{_TIME_OF_DAY}",
    )
]
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[./ -] ?(\d\d?)[./ -] ?(\d\d?)\.?|(\d\d)(\d\d))"
    r"(?:(?:,? |,? - |[T_:-])(\d\d|\d(?=[:H.]))"
    r"(?:[:H.]?(\d\d|(?<=:)\d)(?:[:.]?(\d\d|(?<=:)\d)(?:[.,](\d+))?)?)?)?"
)
_MONTHS, _MAX_DAYS = 12, 31
_HOUR, _DAY = 3600, 86_400


class Clock(NamedTuple):
    times: NDArray[np.datetime64]  # without a zone
    is_utc: Bools


def split_intervals(texts: list[str]) -> tuple[list[str], pd.Timedelta | None]:
    """The starts and the length of intervals such as `30-June-2018 09:00-09:05`."""
    matches = [_interval(text) for text in texts]
    found = [match for match in matches if match]
    if len(found) <= len(texts) / 2:
        return texts, None
    # Within a day, so that 23:55-00:00 is five minutes.
    lengths = Counter((_seconds(match[3]) - _seconds(match[2])) % _DAY for match in found)
    [(length, count)] = lengths.most_common(1)
    # 09:00-05:00 is a time with an offset: there the second part stays put while the first moves.
    is_clear = len({match[3] for match in found}) > 2 or "M" in found[0][3]
    is_short = length <= _HOUR and not re.search(r"\dT", found[0][0])
    if not (length and count > len(texts) / 2 and (is_clear or is_short)):
        return texts, None
    starts = [
        match[1] + match[2] if match else text for match, text in zip(matches, texts, strict=True)
    ]
    return starts, pd.Timedelta(seconds=length)


def read_dates(texts: list[str], options: ReadOptions, name: str) -> Clock:
    """`texts` as times, less any offset that they state."""
    parts = [_split_offset(text, has_zone=bool(options.timezone)) for text in texts]
    local = [text for text, _, _ in parts]
    require(
        [not (text[-1:].isalpha() and _ZONE_NAME.search(text)) for text in local],
        "names its zone by letters that several zones share. Give --timezone.",
    )
    local = _year_first(list(map(_month_as_number, local)), options.date_order, name)
    times = pd.array(list(map(_read_iso, local)), "datetime64[us]").to_numpy()
    require(~np.isnat(times), NOT_A_TIME)
    shifts = np.array([minutes for _, minutes, _ in parts], dtype="timedelta64[m]")
    return Clock(times + shifts, np.array([is_utc for _, _, is_utc in parts], bool))


def _interval(text: str) -> re.Match[str] | None:
    """A date, and a start and an end that are written alike."""
    match = None if _PLAIN.fullmatch(text) else _INTERVAL.fullmatch(text)
    is_alike = match and all(match[2].count(mark) == match[3].count(mark) for mark in ":M")
    return match if is_alike else None


def _seconds(clock: str) -> int:
    hours, minutes, seconds, *_ = map(int, re.findall(r"\d+", _in_24_hours(clock) + ":0"))
    return hours * _HOUR + minutes * 60 + seconds


def _in_24_hours(text: str) -> str:
    return _TWELVE_HOUR.sub(
        lambda time: f"{int(time[1]) % 12 + 12 * ('P' in time[3]):02}{time[2] or ':00'}", text
    )


def _split_offset(text: str, *, has_zone: bool) -> tuple[str, int, bool]:
    """The time on its own clock, the minutes to add to it, and whether that gives UTC."""
    if plain := _PLAIN.fullmatch(text):
        return plain[1], 0, bool(plain[2])
    text = _in_24_hours(_DOTTED_CLOCK.sub(r"\1:\2", _WEEKDAY.sub("", text)))
    text = _YEAR_LAST.sub(r"\1 \3 \2", _CLOCK_FIRST.sub(r"\2 \1", text))
    text = _COMPACT.sub(r"\1T\2", text)
    if has_zone:
        text = _ZONE_NAME.sub(r"\1", text)
    minutes, is_utc = 0, False
    if match := _OFFSET.fullmatch(text):
        text, is_utc = match[1], bool(match[2] or match[3])
        minutes = (int(match[4] or 0) * 60 + int(match[5] or 0)) * (1 if match[3] == "-" else -1)
    text, days = _END_OF_DAY.subn(r"00\1", text)
    return text, minutes + days * _DAY // 60, is_utc


def _month_as_number(text: str) -> str:
    """Rewrite dates such as 14-MAR-2026 and MARCH 14, 2026 in the ISO way."""
    if _PLAIN.fullmatch(text):
        return text
    date = next(filter(None, (pattern.fullmatch(text) for pattern in _NAMED_DATES)), None)
    if not date:
        return text
    month = _MONTH_NAMES.index(date["month"]) + 1
    return f"{_full_year(date['year'])}-{month:02}-{date['day']:0>2} {date['clock'] or '00:00'}"


def _year_first(texts: list[str], given: DateOrder | None, name: str) -> list[str]:
    """Rewrite dates such as 14/03/2026 in the ISO order."""
    matches = [_NUMERIC_DATE.fullmatch(text) for text in texts]
    found = [match for match in matches if match]
    if not found:
        return texts
    use("date_order")
    fits = given and (given != "ymd" or _has_short_year(found))
    order = given if fits else _date_order(found, name)
    require(
        [bool(order or not match) for match in matches],
        "does not show which number is the day and which the month. "
        "Give --date-order dmy, mdy or ymd.",
    )
    year, month, day = ((1, 3, 4)[str(order).index(part)] for part in "ymd")
    require(
        [not match or int(match[month]) <= _MONTHS for match in matches],
        f"is not a date in the order {order}. Check --date-order, and that all rows agree.",
    )
    return [
        f"{_full_year(match[year])}-{match[month]:0>2}-{match[day]:0>2}{match[5]}"
        if match
        else text
        for match, text in zip(matches, texts, strict=True)
    ]


def _has_short_year(dates: list[re.Match[str]]) -> bool:
    return sum(len(date[4]) == 2 for date in dates) > len(dates) / 2


def _full_year(digits: str) -> str:
    return digits if len(digits) == 4 else f"20{digits:0>2}"


def _date_order(dates: list[re.Match[str]], name: str) -> DateOrder | None:
    """The order that most of the dates allow, if they allow only one."""
    firsts, seconds, lasts = ([int(date[group]) for date in dates] for group in (1, 3, 4))
    marks, is_short = {date[2] for date in dates}, _has_short_year(dates)
    day_first, month_first = (sum(each > _MONTHS for each in own) for own in (firsts, seconds))
    if month_first > day_first and marks != {"."}:
        return "mdy"
    # In 26/03/14 and 26/03/15 it is the last number that counts the days.
    if is_short and (marks == {"-"} or len(set(lasts)) > len(set(firsts))):
        return None
    if not (marks == {"."} or day_first or firsts == seconds):
        return None
    if is_short and len(set(firsts)) == len(set(lasts)) and firsts != lasts:
        _report_year_last(dates[0], name)
    return "dmy"


def _report_year_last(date: re.Match[str], name: str) -> None:
    if 1 <= int(date[4]) <= _MAX_DAYS and int(date[3]) <= _MONTHS:
        note_once(
            logging.WARNING,
            "%s: %s is read as %s. Give --date-order ymd if the year comes first, or else dmy.",
            *(name, date[0][: date.end(4)], f"{_full_year(date[4])}-{date[3]:0>2}-{date[1]:0>2}"),
        )


def _read_iso(text: str) -> datetime | None:
    """Spelled out here, since lenient parsers supply a missing day, or swap it with the month."""
    if not (match := _YEAR_FIRST.fullmatch(text)):
        return None
    year, month, day, bare_month, bare_day, hour, minute, second, fraction = match.groups("0")
    if month == "0":
        month, day = bare_month, bare_day
    try:
        date = int(year), int(month), int(day)
        return datetime(*date, int(hour), int(minute), int(second), int(f"{fraction:0<6}"[:6]))
    except ValueError:
        return None
