"""Which flow records have times that cannot be right.

A router's clock may be unset or wrong, and its uptime wraps. Yet collection also stops for weeks
and resumes. So records are cut into runs at long gaps, and a run is kept if it looks like
collected traffic: the wider the gap, the more it must resemble the main run.
"""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.ingest.limits import MAX_GAP_DAYS

MINUTE, HOUR, DAY = 60, 3600, 86_400
MIN_TIME, MAX_TIME = (pd.Timestamp(year, tz="UTC").timestamp() for year in ("1990", "2100"))
_MAX_CLOCK_SKEW = DAY  # more than any time zone explains


class Rule(NamedTuple):
    """What a run must hold to be kept, if more than `gap` seconds part it from the main run."""

    gap: float
    min_seconds: float  # as many records as the main run has in this time
    min_share: float  # of the main run's bins: the geometric mean of records and of bytes


_HOURS = Rule(6 * HOUR, 1.5 * MINUTE, 0.01)  # no router holds a record back for so long
_MONTHS = Rule(84 * DAY, 20 * MINUTE, 0.25)
_YEARS = Rule(MAX_GAP_DAYS * DAY, np.inf, np.inf)  # no matrix spans such a gap


def latest_start(now: pd.Timestamp) -> float:
    """Of a record in a tick. One that replays the past may find the files of the weeks to come."""
    return min(max(time.time(), now.timestamp()), now.timestamp() + _MONTHS.gap) + _MAX_CLOCK_SKEW


def far_from_the_rest(bins: pd.DataFrame, step: int, now: pd.Timestamp | None) -> pd.DataFrame:
    """The stray rows of `bins`: first among the records of each file, and then among all."""
    kept = bins
    for by_file in (True, False):
        for rule in (_HOURS, _MONTHS, _YEARS):
            kept = kept[~_in_stray_run(kept, by_file, rule, step, now)]
    return bins.drop(kept.index)


def _in_stray_run(
    bins: pd.DataFrame, by_file: bool, rule: Rule, step: int, now: pd.Timestamp | None
) -> Bools:
    """`bins` has a row for the records of each file that end in each bin, in order of time."""
    if not bins["stop"].max() - bins["start"].min() > rule.gap:
        return np.zeros(len(bins), dtype=bool)
    scope = bins["file"] if by_file else pd.Series(0, bins.index)
    later_start = bins["start"][::-1].groupby(scope).cummin()
    opens_run = later_start - bins["stop"].groupby(scope).shift() > rule.gap
    if not opens_run.any():
        return np.zeros(len(bins), dtype=bool)
    bins = bins.assign(scope=scope, run=opens_run.groupby(scope).cumsum())
    runs = (
        bins.groupby(["scope", "run", "stop"], as_index=False)
        .agg({"start": "min", "records": "sum", "bytes": "sum"})
        .groupby(["scope", "run"])
        .agg(
            start=("start", "min"),
            stop=("stop", "max"),
            records=("records", "sum"),
            bin_records=("records", "mean"),
            bin_bytes=("bytes", "median"),
        )
    )
    is_stray = _is_stray(runs, rule, step, now)
    return is_stray.reindex(pd.MultiIndex.from_frame(bins[["scope", "run"]])).to_numpy(dtype=bool)


def _is_stray(
    runs: pd.DataFrame, rule: Rule, step: int, now: pd.Timestamp | None
) -> "pd.Series[bool]":
    """The main run of a scope is the one at `now`, or else the largest that is not yet to come."""
    present = time.time() if now is None else now.timestamp()
    is_past = runs["start"] <= present + _HOURS.gap
    is_current = is_past & (runs["stop"] >= present - _HOURS.gap) & (now is not None)
    ranked = runs.assign(is_current=is_current, is_past=is_past).sort_values(
        ["is_current", "is_past", "records", "bin_bytes"], ascending=False
    )
    main = ranked.groupby("scope").transform("first").reindex(runs.index)
    seconds = runs["records"] / main["bin_records"] * step
    shares = runs[["bin_records", "bin_bytes"]] / main[["bin_records", "bin_bytes"]]
    share = shares.prod(axis=1) ** 0.5

    def fails(rule: Rule) -> "pd.Series[bool]":
        return (seconds < rule.min_seconds) | (share < rule.min_share)

    is_ahead = ~is_past & main["is_past"]
    return (runs["start"] != main["start"]) & (fails(rule) | (is_ahead & fails(_MONTHS)))
