"""A feed that does not show the present: it has stopped, is frozen, or is of no other use.

The tracks of its events need no storing, since the journal has all of them.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.events.description import describe
from tmanom.events.event import STALE_FEED, Event, event_id
from tmanom.events.location import NETWORK
from tmanom.events.parameters import EventParameters
from tmanom.events.track import Peak, Sighting, Track
from tmanom.monitor.health import Health
from tmanom.monitor.state.state import State

_UNUSABLE = "unusable feed"
_PAGE_AFTER = pd.Timedelta(minutes=30)  # as long as a stopped feed gets
_MIN_FROZEN = pd.Timedelta(hours=1)
_MIN_FROZEN_BINS = 3  # a long bin that comes twice may be one missed poll
_SPANS_READ = 3  # so that a few absent bins hide nothing
# Shares of its history's bins in which a flow has repeated its value, and of the traffic that
# such flows must then carry. Rounded or sampled rates repeat by chance, so they need more.
_RARE_REPEATS, _MIN_SHARE = 0.05, 0.001
_MAX_REPEATS, _MIN_COARSE_SHARE = 0.5, 0.01


def watch_stopped(state: State, written: float, *, is_stale: bool) -> None:
    """The newest file was `written` at that Unix time."""
    journal, checkpoint = state.journal, state.checkpoint
    last = checkpoint.last_bin or checkpoint.first_tick
    other = checkpoint.unusable_since and event_id(checkpoint.unusable_since, _UNUSABLE)
    ongoing = journal.events(ongoing=True)
    starts = {own.id: own.start for own in ongoing if own.kind == STALE_FEED and own.id != other}
    if is_stale and not starts:
        earlier = journal.event(key := event_id(last, STALE_FEED))
        if not (earlier and earlier.lasting):  # else a person has accepted it
            starts = {journal.free_id(key, last): last}
    is_written = abs(state.now.timestamp() - written) < 2 * checkpoint.step.total_seconds()
    for key, start in starts.items():
        event = _event(state, key, start, start, is_there=is_stale)
        if is_stale and is_written and checkpoint.last_bin:
            summary = (
                f"Files are still written, but their newest data is of {last:%Y-%m-%d %H:%M} UTC. "
                "If its times are local, give --timezone; else check the collector and its clock."
            )
            event = replace(event, summary=summary)
        journal.note(event)


def watch_unusable(state: State) -> None:
    """So that sinks which take only notices hear of it too, when bins come and tell nothing."""
    checkpoint, health = state.checkpoint, Health(state.now, state.checkpoint)
    cause = health.unusable
    if cause is None and checkpoint.unusable_since is None:
        return
    start = checkpoint.unusable_since or state.now
    checkpoint.unusable_since = start if cause else None
    known = state.journal.event(key := event_id(start, _UNUSABLE))
    if known is not None and not known.ongoing:
        return
    paged = known.critical_start if known else None
    if not paged and state.now - start >= _PAGE_AFTER and health.is_wholly_unusable:
        paged = state.now
    if summary := cause or (known and f"That has ended: {known.summary}"):
        event = _event(state, key, start, paged, is_there=cause is not None)
        state.journal.note(replace(event, summary=summary))


def _event(
    state: State, key: str, start: pd.Timestamp, paged: pd.Timestamp | None, *, is_there: bool
) -> Event:
    end, limits = max(state.now, start), EventParameters()
    track = Track(
        id=key,
        start=start,
        end=end,
        location=NETWORK,
        direction=None,
        kind=STALE_FEED,
        peak=Peak(time=start),
        severe_until=end,
    )
    seen = Sighting("plain" if is_there else "gone")
    if paged is not None:
        track.page(paged)
        seen = seen._replace(impact=float(is_there), is_dark=is_there)
    track.follow(seen, end, state.checkpoint.step, limits)
    return describe(track, limits)


def note_frozen(state: State, history: pd.Timedelta) -> None:
    """Tell the checkpoint of flows that used to vary, and have kept their values of late."""
    checkpoint = state.checkpoint
    until, step = checkpoint.position or state.now, checkpoint.step
    needed = max(_MIN_FROZEN_BINS, math.ceil(_MIN_FROZEN / step))
    recent = _measured(state, until - _SPANS_READ * needed * step, until)[-needed:]
    if len(recent) < needed:
        return
    rates, counts = np.fmax.reduce(recent), np.count_nonzero(~np.isnan(recent), axis=0)
    has_moved = (rates > np.fmin.reduce(recent)) | (rates == 0)
    shares = np.where(~has_moved & (2 * counts > needed), rates, 0) / (np.nansum(rates) or 1)

    # A flow is judged once, so it stays frozen when the history that varied is forgotten.
    flows, stored = state.layouts.flows, state.store.fact("repeats")
    repeats = np.array([stored.get(str(flow), np.nan) for flow in flows] if stored else np.nan)
    repeats = np.where(has_moved, np.nan, repeats)
    is_new = (shares > 0) & np.isnan(repeats)
    if shares[is_new].sum() > _MIN_SHARE:
        past = _measured(state, until - history, until)
        repeats[is_new] = _repeats(past[:, is_new], rates[is_new], needed)
    judged = np.flatnonzero(~np.isnan(repeats)).tolist()
    state.store.set_fact("repeats", {str(flows[column]): repeats[column] for column in judged})

    frozen = shares * (repeats < _MAX_REPEATS)
    checkpoint.frozen, checkpoint.frozen_share = None, 0.0
    if frozen.sum() > _MIN_COARSE_SHARE or frozen[repeats < _RARE_REPEATS].sum() > _MIN_SHARE:
        checkpoint.frozen_share = share = float(frozen.sum())
        checkpoint.frozen = (
            f"The feed is frozen: {round(100 * share, 1):g}% of the traffic, such as "
            f"{flows[int(frozen.argmax())]}, has kept its exact value for an hour or more. "
            "Check the collector."
        )


def _measured(state: State, since: pd.Timestamp, until: pd.Timestamp) -> Floats:
    traffic = state.history.load(since, until)
    return np.empty((0, 0)) if traffic is None else traffic.values[traffic.present]


def _repeats(cells: Floats, kept: Floats, needed: int) -> Floats:
    """The share of bins in which each flow repeated its value, before it took the `kept` one."""
    is_other = ~np.isnan(cells) & (cells != kept)
    is_before = np.logical_or.accumulate(is_other[::-1])[::-1][1:]
    changes = np.count_nonzero(is_before & (np.abs(np.diff(cells, axis=0)) > 0), axis=0)
    repeats = np.count_nonzero(is_before & (cells[1:] == cells[:-1]), axis=0)
    return np.where(changes >= needed, repeats / (changes + repeats).clip(1), 1)
