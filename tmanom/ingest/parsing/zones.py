"""Local times as UTC, across the nights when the clocks change."""

import logging
import re
from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Ints
from tmanom.ingest.rejects import refuse

log = logging.getLogger(__name__)

_UTC = re.compile(
    r"(?<![a-z])(?:UTC|GMT)(?![a-z]) ?(?:([+-])([01]?\d):?([0-5]\d)?)?", re.IGNORECASE
)
_OTHER_ZONE = re.compile(r"[(\[]([A-Z]{2,4}T|[A-Z][a-z]{3,}/[A-Z][\w/]+)[)\]]")


def stated_zone(heading: str) -> timezone | str | None:
    """The offset in a heading such as `time_utc` or `Time (UTC+2)`, or the name of its zone."""
    if found := _UTC.search(heading):
        offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    found = _OTHER_ZONE.search(heading)
    return found[1] if found else None


def localize(
    clock: pd.DatetimeIndex, zone: tzinfo, name: str, series: Ints | None = None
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
        refuse(
            name,
            f"{name}: {clock[skipped][0]} never came in {zone}, where the clocks went forward. "
            "Check --timezone.",
            int(skipped.sum()),
        )
    twice = (one != other) & is_local & ~skipped
    if not twice.any():
        return one
    rows = pd.DataFrame({"clock": clock, "series": 0 if series is None else series})
    is_second = _second_pass(rows, twice, name)
    if is_second is None:
        return pd.DatetimeIndex(one.where(~twice))
    return one.where((one < other) != is_second, other)


def _second_pass(rows: pd.DataFrame, twice: Bools, name: str) -> Bools | None:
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
        refuse(
            name,
            f"{name}: {first} came twice, as the clocks went back, and the rows are in no order "
            "that tells the two apart. Sort them as they were measured, or export times in UTC.",
            len(hour),
        )
        return None
    if not is_second.any():
        # In a file that ends within the hour, the second pass may just be still to come.
        level = logging.INFO if rows["clock"].max() == hour["clock"].max() else logging.WARNING
        log.log(level, "%s: %s came twice as the clocks went back; read as the first.", name, first)
    return is_second.reindex(rows.index, fill_value=False).to_numpy(dtype=bool)
