"""How a column of flow records writes its times, judged by its first cells."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Literal

from tmanom.errors import InputError
from tmanom.ingest.parsing.zones import stated_zone

# An ISO time in --timezone, in UTC or with its offset; or a Unix time, in ticks a second.
Clock = Literal["local", "utc", "offset", 1, 1_000, 1_000_000, 1_000_000_000]
Clocks = tuple[Clock, ...]

NO_TIME = r"[0.:T -]*|\d{5,}-\d\d-\d\d.*"  # zeros, or the year of an overflow
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?")
_UNIX_TIME = re.compile(r"(?:[6-9]|[1-4]\d)\d{8}((?:\d{3}){0,3})(?:\.\d+)?")  # 1989 to 2128
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_TICKS: Clocks = (1, 1_000, 1_000_000, 1_000_000_000)


def clocks_of(columns: Sequence[str], rows: Sequence[Mapping[str, object]], name: str) -> Clocks:
    """The clock of each column. The first is the start, and the others follow it if in doubt."""
    clocks: list[Clock] = []
    for column in columns:
        cells = [row.get(column) for row in rows]
        clock = _usual_clock(times := _set_times(cells))
        if not (clock or all(map(_NUMBER.fullmatch, times))):
            raise InputError(
                f"{name}: {times[0][:60]!r} is not an ISO 8601 or Unix time. "
                "Name a column that holds one with --time-column."
            )
        is_numeric = any(_NUMBER.fullmatch(str(cell)) for cell in cells)
        clock = clock or _clock_in_name(column) or next(iter(clocks), 1 if is_numeric else "local")
        clocks.append("utc" if clock == "local" and stated_zone(columns[0]) == UTC else clock)
    return tuple(clocks)


def is_plain(cells: Sequence[object]) -> bool:
    """Whether the cells are ISO times or Unix times, be they right or wrong."""
    if _usual_clock(times := _set_times(cells)) is None:
        return not times
    return all(_NUMBER.fullmatch(time) or _ISO_TIME.fullmatch(time) for time in times)


def _set_times(cells: Sequence[object]) -> list[str]:
    texts = (f"{cell:f}" if isinstance(cell, float) else str(cell or "") for cell in cells)
    return [text for text in texts if not re.fullmatch(NO_TIME, text)]


def _usual_clock(times: list[str]) -> Clock | None:
    """The clock of most of `times`, so that a stray among them changes nothing."""
    clocks = Counter(filter(None, map(_clock, times)))
    clock = max(clocks, key=clocks.__getitem__, default=None)
    return "offset" if clock == "local" and clocks["offset"] else clock


def _clock(time: str) -> Clock | None:
    if iso := _ISO_TIME.fullmatch(time):
        return "offset" if iso[1] else "local"
    unix = _UNIX_TIME.fullmatch(time)
    return _TICKS[len(unix[1]) // 3] if unix else None


def _clock_in_name(column: str) -> Clock | None:
    """As in TimeFlowStartMs or time_flow_start_ns."""
    unit = re.search(r"(?:_|(?=[A-Z]))(?i:([mun])s)$", column)
    return _TICKS[1 + "mun".index(unit[1].lower())] if unit else None
