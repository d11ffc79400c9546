"""Take an open event as the new normal, between two ticks."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.monitor.state.journal import Journal, closed_as
from tmanom.monitor.state.notices import Outbox
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.state import State
from tmanom.monitor.status import Sink, deliver

log = logging.getLogger(__name__)

_LISTED = 5


def accept_event(folder: Path, wanted: str, now: pd.Timestamp, sinks: Sequence[Sink]) -> None:
    """Close it and tell `sinks`; the ticks' other sinks hear in the next tick."""
    with open_store(folder, write=False) as store:  # a mistake must neither make nor migrate state
        key = _open_event(wanted, Journal(store, Outbox(store)).events()).id
    with open_store(folder, write=True) as store:
        queues = {*Outbox(store).last_sinks(), *(sink.name for sink in sinks if sink.batch)}
        state = State(store, now, sorted(queues))
        event = _open_event(key, state.journal.events())
        state.journal.note(closed_as(event, "a person has accepted that"))
        store.commit()
        for failure in deliver(state, sinks):
            log.warning("%s", failure)


def _open_event(text: str, events: Sequence[Event]) -> Event:
    """By its id, or a start of it that no other open event has."""
    wanted = text.strip().lower()
    fitting = [event for event in events if wanted and event.id.lower().startswith(wanted)]
    found = [event for event in fitting if event.ongoing]
    if len(found) == 1:
        return found[0]
    if found:
        problem = f"--accept {text} fits {len(found)} events."
    elif fitting:
        problem = f"event {fitting[-1].id} has already closed."
    else:
        problem = f"there is no event {text!r}."
    choices = found or [event for event in events if event.ongoing]
    lines = [f"\n  {event.id}  {event.kind} {event.where}" for event in choices[:_LISTED]]
    if len(choices) > _LISTED:
        lines.append("\n  ... (--status lists all)")
    raise InputError(f"{problem} {'Choose one:' if lines else 'No event is open.'}{''.join(lines)}")
