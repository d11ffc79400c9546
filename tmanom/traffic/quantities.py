"""Durations, times and rates as users type and read them."""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from tmanom.errors import UsageError
from tmanom.traffic.measures import UNITS, Measure

DAY = pd.Timedelta(days=1)
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_MAX_SECONDS = 100 * 365 * 86_400
_AGO = re.compile(r"(?i)(?:now *-|-)? *(\d+(?:\.\d+)? *[a-z]+?)(?: +ago)?")
_DAY_WORDS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_NAMED_DAY = re.compile(rf"(?i)({'|'.join(_DAY_WORDS)})? *(\d\d?:\d\d)?")
_OFFSET = re.compile(r":\d\d *(Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?) *$")


def parse_duration(text: str, flag: str, *, allow_zero: bool = False) -> pd.Timedelta:
    """Read `90s`, `5min`, `2h`, `14d` or `2w`, given as the value of `flag`."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) *([A-Za-z]*)", text.strip()):
        count, unit = float(match[1]), match[2]
        if allow_zero and count == 0:
            return pd.Timedelta(0)
        if unit == "M":
            raise UsageError(
                f"{flag}: {text!r} could be minutes or months. "
                f"Write {match[1]}min or {30 * count:g}d."
            )
        seconds = count * _SECONDS.get(unit.lower(), 0)
        if 1 <= seconds <= _MAX_SECONDS:
            return pd.Timedelta(seconds=round(seconds))
    raise UsageError(f"{flag}: {text!r} is not a duration. Write one such as 5min, 2h or 14d.")


def parse_zone(name: str | None, flag: str = "--timezone") -> ZoneInfo:
    """An IANA zone in any letter case; UTC when there is none."""
    try:
        return ZoneInfo(name or "UTC")
    except (KeyError, ValueError, OSError):
        for known in available_timezones():
            if known.lower() == str(name).strip().lower():
                return ZoneInfo(known)
    raise UsageError(f"{flag}: {name!r} is not a time zone. Write one such as Europe/Paris.")


def parse_time(
    text: str, zone: ZoneInfo, flag: str, now: pd.Timestamp | None = None
) -> pd.Timestamp:
    """Read a date, or a time told from `now`: `7d` ago, `now`, `09:30` or `yesterday 22:00`."""
    words, now = text.strip(), now or pd.Timestamp.now("UTC").floor("s")
    if words.lower() == "now":
        return now
    if ago := _AGO.fullmatch(words):
        return now - parse_duration(ago[1], flag)
    if words and (named := _NAMED_DAY.fullmatch(words)):
        days = _DAY_WORDS[(named[1] or "today").lower()]
        text = f"{now.tz_convert(zone).date() + timedelta(days)}T{named[2] or '00:00':0>5}"
    return parse_date(text, zone, flag)


def parse_date(text: str, zone: ZoneInfo, flag: str) -> pd.Timestamp:
    """Read an ISO 8601 time as UTC; one without an offset is on the clock of `zone`."""
    try:
        clock, days = re.subn(r"(?<=[ T])24(?=:00(?::00)?(?:$|[Z+-]))", "00", text.strip().upper())
        time = pd.to_datetime(clock, format="ISO8601") + pd.Timedelta(days=days)
        if not pd.isna(time) and 1700 < time.year < 2200:
            return (time if time.tzinfo else time.tz_localize(zone)).tz_convert("UTC")
    except ValueError:
        pass
    raise UsageError(
        f"{flag}: {text!r} is not one clear time. Write it as 2026-03-14T09:30, "
        "and add an offset such as +01:00 if the clocks change in that hour."
    )


def parse_window(
    text: str, zone: ZoneInfo, flag: str, now: pd.Timestamp | None = None
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Read `START/END` or `START/LENGTH`.

    Only with `now` may the start be told from it. In a setting, it would move with every run.
    """
    parts = re.split(r"/|\.\.|,", text)
    if len(parts) == 2:
        start = parse_time(parts[0], zone, flag, now) if now else parse_date(parts[0], zone, flag)
        # An end without an offset is on the clock that the start was written on.
        own, other = (_OFFSET.search(part) for part in reversed(parts))
        offset = written[1] if (written := own or other) else ""
        bare = (parts[1][: own.start(1)] if own else parts[1]).strip()
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", bare):
            local = start.tz_convert(pd.Timestamp(f"2000-01-01T00:00{offset}").tz or zone)
            passes_midnight = (int(clock[1]), int(clock[2])) <= (local.hour, local.minute)
            day = local.date() + timedelta(days=passes_midnight)
            end = parse_date(f"{day}T{clock[1]:0>2}:{clock[2]}{offset}", zone, flag)
        elif "-" in bare:
            midnight = "" if ":" in bare or not offset else "T00:00"
            end = parse_date(bare + midnight + offset, zone, flag)
        else:
            end = start + parse_duration(parts[1], flag)
        if start < end:
            return start, end
    raise UsageError(
        f"{flag}: {text!r} is not a window. Write a start and a later end or a length: "
        "2026-03-14T02:00/2026-03-14T04:00 or 2026-03-14T02:00/2h."
    )


def format_rate(rate: float, measure: Measure = "bits") -> str:
    """Three significant digits with an SI prefix: `1.25 Gb/s`, `80 kp/s` or `2.5 kflows/s`."""
    size = float(f"{rate:.3g}")
    for prefix in ("", "k", "M", "G", "T"):
        if abs(size) < 1000:
            return f"{size:.3g} {prefix}{UNITS[measure]}"
        size /= 1000
    return f"{size:.3g} P{UNITS[measure]}"


def format_duration(span: pd.Timedelta) -> str:
    """The two largest units: `45 min`, `2 h 5 min`, `3 d 4 h`."""
    parts = span.components
    units = [(parts.days, "d"), (parts.hours, "h"), (parts.minutes, "min"), (parts.seconds, "s")]
    while len(units) > 1 and not units[0][0]:
        del units[0]
    return " ".join(f"{count} {unit}" for count, unit in units[:2] if count) or "0 s"
