"""Find the event that --event names."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import pandas as pd

from tmanom.errors import InputError, UsageError
from tmanom.events.event import Event
from tmanom.traffic.quantities import parse_time

_LISTED = 5
_LEAST_TAIL = 4  # characters: fewer would fit some event by chance


def find_event(text: str, events: Sequence[Event], zone: ZoneInfo, hint: str) -> Event:
    """By its id, the start of its id, or a time within it. `hint` says why it may be missing."""
    wanted = text.strip().lower()
    if not wanted:
        raise UsageError("the event's id is empty. Give one as `detect` or `monitor` prints it.")
    # An id begins with its start in UTC, and any other time is on the user's clock.
    stamp, is_id = wanted.partition("-")[0], wanted[:8].isdigit()
    try:
        time = parse_time(stamp, ZoneInfo("UTC"), "") if is_id else parse_time(text, zone, "")
    except UsageError:
        time = None
    found = [event for event in events if is_named(event.id, wanted)]
    found = [event for event in found if event.id.lower() == wanted] or found
    if not found and time is not None and not is_id:
        found = [event for event in events if event.start <= time < event.end]
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(f"{text} fits {len(found)} events. Choose one:{_list(found)}")
    if not events:
        raise InputError(f"there is no event {text}, nor any other. {hint}")

    def distance(event: Event) -> pd.Timedelta:
        moment = time or events[-1].start
        return max(event.start - moment, moment - event.end, pd.Timedelta(0))

    nearest = _list(sorted(events, key=distance))
    raise InputError(
        f"there is no event {text}. {hint} The {'nearest' if time else 'latest'} are:{nearest}"
    )


def is_named(key: str, text: str) -> bool:
    """By its first characters, or by those after the time, which events may share."""
    wanted = text.strip().lower()
    is_by_tail = len(wanted) >= _LEAST_TAIL and key.partition("-")[2].startswith(wanted)
    return bool(wanted) and (key.lower().startswith(wanted) or is_by_tail)


def _list(events: Sequence[Event]) -> str:
    lines = [f"\n  {event.id}  {event.kind} {event.where}" for event in events[:_LISTED]]
    return "".join(lines) + "\n  ..." * (len(events) > _LISTED)
