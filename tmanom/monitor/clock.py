"""The clock, which may jump either way. A jump ahead is a gap; this handles the way back."""

import logging

import pandas as pd

from tmanom.monitor.state.state import State

log = logging.getLogger(__name__)

MAX_BINS_AHEAD = 3  # of the clock, beyond which no bin can have been measured
_MOST_OFFSET = pd.Timedelta(hours=15)  # no time zone is further ahead of UTC
FAR_FUTURE = pd.Timestamp("2200", tz="UTC")


def wall_clock() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").floor("s")


def ahead_until(state: State, written: float, *, is_stale: bool) -> pd.Timestamp | None:
    """The end of the data, if the feed runs ahead of the clock as local times read as UTC do.

    Stray rows are no sign of that, nor is what a feed has left there before it was put right.
    The newest file was `written` at that Unix time.
    """
    history, now = state.history, state.now
    # A bin that is stamped by its end may begin up to a step ahead.
    first = history.next_start(soon := now + history.step + pd.Timedelta(minutes=1))
    end = history.end(before=now + _MOST_OFFSET + history.step)
    if first is None or end is None or end <= first:
        return None
    if end == first + history.step and history.end(before=first) != first:
        return None  # a stray row
    grown = state.store.fact("ahead")
    if grown.get("end") != end.timestamp():
        state.store.set_fact("ahead", grown := {"end": end.timestamp(), "written": written})
    is_left_behind = written - grown["written"] > state.checkpoint.max_lag.total_seconds()
    is_the_feed = is_stale or first < soon + MAX_BINS_AHEAD * history.step
    return end if is_the_feed and not is_left_behind else None


def follow_clock(state: State) -> None:
    """If the clock has gone back, set aside the bins that now lie in the future."""
    checkpoint, history, now = state.checkpoint, state.history, state.now
    reached = max(filter(None, (checkpoint.clock, checkpoint.last_bin, checkpoint.position)))
    checkpoint.clock = now
    if reached <= now + checkpoint.step:
        return
    log.warning(
        "The clock went back from %s. Later bins are set aside, and scoring goes on from the "
        "present. To replay with --now, use an empty --state.",
        reached.isoformat(),
    )
    history.mark_misdated(after=now, until=reached + checkpoint.step)
    checkpoint.first_tick, checkpoint.asked_until = min(checkpoint.first_tick, now), None
    checkpoint.last_bin = history.end(before=now)
    if checkpoint.position is not None:
        checkpoint.position = min(checkpoint.position, checkpoint.last_bin or now)
    if checkpoint.last_scored is not None and checkpoint.last_scored > now:
        checkpoint.last_scored = checkpoint.score = checkpoint.coverage = None


def resume_at(state: State, position: pd.Timestamp, first_new: pd.Timestamp) -> pd.Timestamp:
    """Where scoring goes on, now that the bin at `first_new` shows which clock was right.

    If it lies beyond the bins that were set aside, the clock was only slow for a while, and they
    stand. Otherwise the position stays behind the detector, which then has to be rebuilt.
    """
    restored = state.history.restore_misdated(before=first_new)
    if restored is not None and state.checkpoint.detector_position is not None:
        position = max(position, min(restored, state.checkpoint.detector_position))
    state.shares.remove_misdated()
    return position
