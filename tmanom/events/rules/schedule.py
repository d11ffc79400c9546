"""Windows that have dates, or that recur each day or week on the wall clock of a time zone."""

import re
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.errors import UsageError
from tmanom.traffic.quantities import parse_window

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY, _WEEK = 24 * 60, 7 * 24 * 60  # minutes
_CLOCK = r"((?:[01]?\d|2[0-3]):[0-5]\d|24:00)"
_WINDOW = re.compile(rf"([a-z, -]*?) ?(?:{_CLOCK}-([a-z]*) ?{_CLOCK})?")
_DATED = re.compile(r" *\d{4}-?\d\d")


@dataclass(frozen=True, eq=False, kw_only=True)
class Schedule:
    zone: ZoneInfo
    minutes: Bools = field(default_factory=lambda: np.zeros(_WEEK, bool))  # from Monday 00:00
    dates: tuple[tuple[pd.Timestamp, pd.Timestamp], ...] = ()  # starts and ends

    @classmethod
    def parse(cls, windows: list[str], zone: ZoneInfo, name: str) -> "Schedule":
        minutes, dates = np.zeros(_WEEK, bool), []
        for text in windows:
            if _DATED.match(text):
                dates.append(parse_window(text, zone, name))
                continue
            if not (spans := _spans(text)):
                raise UsageError(
                    f"{name}: {text!r} is not a window. Write days, hours or both, such as "
                    '"01:00-04:00", "Sat,Sun", "Mon-Fri 23:00-02:00" or "Sat 22:00-Sun 06:00", '
                    'or a date, such as "2026-03-14T22:00/4h".'
                )
            for first, length in spans:
                minutes[(first + np.arange(length)) % _WEEK] = True
        return cls(zone=zone, minutes=minutes, dates=tuple(dates))

    def bins_inside(self, start: pd.Timestamp, end: pd.Timestamp, step: pd.Timedelta) -> Bools:
        """Whether each bin from `start` to `end` holds any time of a window."""
        tick = min(step, pd.Timedelta(minutes=1))
        times = pd.date_range(start, max(end, start + step), freq=tick, inclusive="left")
        return np.bincount((times - start) // step, self.holds(times)) > 0

    def holds(self, times: pd.DatetimeIndex) -> Bools:
        clock = times.tz_convert(self.zone)
        held = self.minutes[clock.day_of_week * _DAY + clock.hour * 60 + clock.minute]
        for start, end in self.dates:
            held |= (times >= start.floor("min")) & (times < end)
        return held


def _spans(text: str) -> list[tuple[int, int]]:
    """The first minute and the length of each occurrence in a week; none if `text` is no window."""
    words = " ".join(text.lower().split())
    match = _WINDOW.fullmatch(re.sub(r" ?[-\N{EN DASH}] ?| to ", "-", words))
    if not (words and match):
        return []
    days = _days(match[1])
    if match[2] is None:
        return [(day * _DAY, _DAY) for day in days]
    first, last = (int(clock[:-3]) * 60 + int(clock[-2:]) for clock in (match[2], match[4]))
    if match[3]:
        if len(days) != 1 or len(last_day := _days(match[3])) != 1:
            return []
        length = ((last_day[0] - days[0]) * _DAY + last - first) % _WEEK
    else:
        length = last - first + _DAY * (last < first)
    return [(day * _DAY + first, length) for day in days if length]


def _days(text: str) -> list[int]:
    """Such as `mon-fri` or `sat, sundays`, with Monday as 0; none if a word is no day."""
    if text in ("", "daily"):
        return list(range(len(_DAYS)))
    days: list[int] = []
    for part in re.split(r"[, ]+", text):
        ends = [_day(word) for word in part.split("-")]
        if -1 in ends or len(ends) > 2:
            return []
        days += [(ends[0] + later) % 7 for later in range((ends[-1] - ends[0]) % 7 + 1)]
    return days


def _day(word: str) -> int:
    fits = [number for number, day in enumerate(_DAYS) if f"{day}s".startswith(word)]
    return fits[0] if len(fits) == 1 else -1
