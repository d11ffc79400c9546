"""The engine's memory between ticks. The journal has the last word on which events are open."""

import zlib
from dataclasses import dataclass

import msgspec
import pandas as pd

from tmanom.engine import Engine
from tmanom.events.event import SILENT_KINDS, STALE_FEED, Event
from tmanom.events.finders.habits import Habits
from tmanom.events.memory import Memory
from tmanom.monitor.inputs import Inputs
from tmanom.monitor.revival import revived
from tmanom.monitor.state import records
from tmanom.monitor.state.journal import closed_as
from tmanom.monitor.state.state import State


@dataclass(frozen=True)
class _CachedHabits:
    basis: int  # a checksum of what they were learned for
    by_day: dict[int, Habits]


def save(engine: Engine, state: State) -> None:
    state.store.set_tracker(records.pack(engine.memory, records.Memory))
    engine.habits = dict(sorted(engine.habits.items())[-1:])
    habits = _CachedHabits(basis(engine, state), engine.habits)
    state.store.set_cached("habits", records.pack(habits))


def basis(engine: Engine, state: State) -> int:
    parts = engine.rules, state.layouts.flows, state.history.measures
    return zlib.crc32(repr(parts).encode(errors="backslashreplace"))


def restore(
    engine: Engine, inputs: Inputs, position: pd.Timestamp, *, went_back: bool
) -> list[str]:
    """Give `engine` the stored memory, or one made from the journal. Return what was wrong.

    If the clock `went_back` to `position`, what the engine has seen since did not happen.
    """
    state, stored, problems = inputs.state, None, []
    if not went_back and (content := state.store.tracker()):
        try:
            stored = records.unpack(content, Memory, records.Memory)
        except msgspec.DecodeError as error:
            problems.append(
                f"What the monitor remembered of its events is damaged ({error}). The open ones "
                "are followed on from their records, and repeats are counted afresh."
            )
    engine.memory = stored or Memory()
    habits = records.cached(state.store, "habits", _CachedHabits)
    if habits is not None and habits.basis == basis(engine, state) and not went_back:
        engine.habits = habits.by_day

    events = state.journal.events(ongoing=stored is not None)
    followed = {track.id for track in engine.told()}
    for key in followed - {event.id for event in events}:
        engine.accept(key)
    for event in events:
        if event.id not in followed and _is_to_follow(event, position, engine):
            _follow_on(event, engine, inputs, position, went_back=went_back)
    return problems


def _is_to_follow(event: Event, position: pd.Timestamp, engine: Engine) -> bool:
    """An outage that was accepted is followed too, so that it is not told again."""
    if event.kind == STALE_FEED:
        return False
    is_outage = event.direction == "down" and event.severity == "critical"
    is_loss = is_outage or event.kind in SILENT_KINDS
    is_recent = position - engine.limits.remembered < event.end and event.start < position
    return event.ongoing or (event.outcome == "accepted" and is_loss and is_recent)


def _follow_on(
    event: Event, engine: Engine, inputs: Inputs, position: pd.Timestamp, *, went_back: bool
) -> None:
    journal = inputs.state.journal
    if went_back and event.start >= position:
        journal.note(closed_as(event, "the clock has gone back to before it", is_accepted=False))
        return
    traffic = inputs.bins(min(event.start, position) - inputs.settings.history, position)
    track = traffic and revived(event, inputs.history(traffic, position), position, engine.limits)
    if not track:
        if event.ongoing:
            journal.note(closed_as(event, "its place is no longer in the traffic that is read"))
        return
    if not event.ongoing:
        track.accept(by_person=True)
        track.last_seen = position
    (engine.memory.tracks if track.sides else engine.memory.link_tracks).append(track)
