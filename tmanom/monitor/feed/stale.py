"""The event of a feed that has stopped."""

from tmanom.events.description import describe
from tmanom.events.event import STALE_FEED, event_id
from tmanom.events.location import NETWORK
from tmanom.events.parameters import EventParameters
from tmanom.events.track import Peak, Sighting, Track
from tmanom.monitor.state.state import State


def watch_feed(state: State, *, is_stale: bool) -> None:
    """Its track needs no storing, since the journal has all of it."""
    journal, checkpoint, limits = state.journal, state.checkpoint, EventParameters()
    known = [event for event in journal.events(ongoing=True) if event.kind == STALE_FEED]
    start = known[0].start if known else checkpoint.last_bin or checkpoint.first_tick
    key = known[0].id if known else event_id(start, STALE_FEED)
    if not known and (not is_stale or ((earlier := journal.event(key)) and earlier.lasting)):
        return
    end = max(state.now, start)
    track = Track(
        id=journal.free_id(key, start),
        start=start,
        end=end,
        location=NETWORK,
        direction=None,
        kind=STALE_FEED,
        peak=Peak(time=start),
        severe_until=end,
    )
    track.page(start)
    seen = Sighting("plain", impact=1, is_dark=True) if is_stale else Sighting("gone")
    track.follow(seen, end, checkpoint.step, limits)
    journal.note(describe(track, limits))
