"""The events of a feed that does not show the present: it has stopped, or is of no use.

Their tracks need no storing, since the journal has all of them.
"""

from dataclasses import replace

import pandas as pd

from tmanom.events.description import describe
from tmanom.events.event import STALE_FEED, Event, event_id
from tmanom.events.location import NETWORK
from tmanom.events.parameters import EventParameters
from tmanom.events.track import Peak, Sighting, Track
from tmanom.monitor import health
from tmanom.monitor.state.state import State

_UNUSABLE = "unusable feed"
_PAGE_AFTER = pd.Timedelta(minutes=30)  # as long as a stopped feed gets


def watch_stopped(state: State, *, is_stale: bool) -> None:
    journal, checkpoint = state.journal, state.checkpoint
    other = checkpoint.unusable_since and event_id(checkpoint.unusable_since, _UNUSABLE)
    ongoing = journal.events(ongoing=True)
    known = [event for event in ongoing if event.kind == STALE_FEED and event.id != other]
    for event in known:
        journal.note(_event(state, event.id, event.start, event.start, is_there=is_stale))
    if is_stale and not known:
        start = checkpoint.last_bin or checkpoint.first_tick
        key = event_id(start, STALE_FEED)
        if not ((earlier := journal.event(key)) and earlier.lasting):
            journal.note(_event(state, journal.free_id(key, start), start, start, is_there=True))


def watch_unusable(state: State) -> None:
    """So that sinks which take only notices hear of it too, when bins come and tell nothing."""
    checkpoint, cause = state.checkpoint, health.unusable(state.checkpoint)
    if cause is None and checkpoint.unusable_since is None:
        return
    start = checkpoint.unusable_since or state.now
    checkpoint.unusable_since = start if cause else None
    known = state.journal.event(key := event_id(start, _UNUSABLE))
    if known is not None and not known.ongoing:
        return
    paged = known.critical_start if known else None
    if not paged and state.now - start >= _PAGE_AFTER and health.is_wholly_unusable(checkpoint):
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
