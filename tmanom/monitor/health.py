"""Whether the monitor can see. Every sink takes its answer from here."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.detector.model import Scored
from tmanom.events.event import SILENT_KINDS
from tmanom.events.track import Track
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.traffic.quantities import format_duration

MIN_COVERAGE = 0.75  # a few flows often lack a value; with less, a bin does not count as scored
_LEAST_IDLE = pd.Timedelta(minutes=30)  # a refit or a slow source can hold up a few ticks
_IDLE_BINS = 3


def most_idle(checkpoint: Checkpoint) -> pd.Timedelta:
    """How long there may be no tick."""
    return max(_LEAST_IDLE, _IDLE_BINS * checkpoint.step)


def stopped(checkpoint: Checkpoint, now: pd.Timestamp) -> str | None:
    if (idle := now - checkpoint.last_tick) <= most_idle(checkpoint):
        return None
    return f"tmanom has stopped: no tick for {format_duration(idle)}."


def not_scoring(checkpoint: Checkpoint, now: pd.Timestamp) -> str | None:
    """Why the present traffic has no score, or None if it has one."""
    if checkpoint.ahead_until is not None:
        return (
            f"The newest data lies ahead of the clock, at {checkpoint.ahead_until:%Y-%m-%d %H:%M} "
            "UTC, so what is scored is not the present. Give the data's --timezone, or check the "
            "clocks."
        )
    if checkpoint.learning:
        return f"Not scoring yet: {checkpoint.learning}"
    lag = None if checkpoint.last_scored is None else now - checkpoint.last_scored
    is_partial = checkpoint.coverage is not None and checkpoint.coverage < MIN_COVERAGE
    if is_partial and (lag is None or lag >= checkpoint.max_lag):
        return (
            f"Only {checkpoint.coverage:.0%} of the usual traffic is scored: the other flows "
            "have no values. Check the collector."
        )
    if lag is None:
        return "Not scoring yet: no bin has come since the first tick or a change of the clock."
    if lag < -checkpoint.step:
        return f"The last scored bin lies {format_duration(-lag)} ahead. Check the clock."
    if lag >= checkpoint.max_lag:
        return f"No bin has been scored for {format_duration(lag)}."
    return checkpoint.frozen


def coverage(scored: Scored, row: int, tracks: Sequence[Track]) -> float:
    """The share of that bin's expected traffic which is in flows with a value.

    A silence counts for as long as its event is open, though the model forgets its flows.
    """
    silences = [track for track in tracks if track.kind in SILENT_KINDS]
    is_measured = ~np.isnan(scored.observed[row])
    if is_measured.all() and not silences:
        return 1.0
    told = {flow for track in silences for side in track.sides for flow in side.flows}
    is_untold = np.array([flow not in told for flow in scored.model.flows])
    expected = np.nan_to_num(scored.expected(slice(row, row + 1))[0][0]).clip(0)
    measured = float(expected[is_measured].sum())
    lacking = float(expected[~is_measured & is_untold].sum())
    lacking += sum(track.peak.size_bps for track in silences if track.state == "active")
    return measured / (measured + lacking) if lacking else 1.0
