"""Scored bins and events from traffic: the one path under every command."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector.model import Scored
from tmanom.detector.settings import Settings
from tmanom.events.bins import Bins
from tmanom.events.description import describe
from tmanom.events.event import Event
from tmanom.events.finders.habits import Habits, WeeklyHabits
from tmanom.events.finders.keys import Keys
from tmanom.events.history import History, local_days
from tmanom.events.memory import Memory
from tmanom.events.open_events import OpenEvents
from tmanom.events.parameters import EventParameters
from tmanom.events.rules.rule import Rules
from tmanom.events.track import Track
from tmanom.events.tracker import Tracker

if TYPE_CHECKING:
    from tmanom.events.loads.check import LinkCheck


@dataclass(eq=False)
class Engine:
    """How the bins are split over calls changes nothing."""

    settings: Settings
    rules: Rules = field(default_factory=Rules)
    limits: EventParameters = field(default_factory=EventParameters)
    memory: Memory = field(default_factory=Memory)
    habits: dict[int, Habits] = field(default_factory=dict)  # by local day; only a cache
    closed: list[Track] = field(default_factory=list)

    def advance(self, scored: Scored, history: History) -> Bools:
        """Take in the next bins, which `history` must hold too. Return which are flagged."""
        keys, flags = Keys(history.columns, self.rules.groups), np.zeros(len(scored.q), bool)
        is_held = partial(self._is_held, step=scored.traffic.step)
        week: WeeklyHabits | None = None
        for day, rows in days_of(scored, history):
            self.memory.since = self.memory.since or scored.traffic.time_of(rows.start)
            if day not in self.habits:
                time = max(_midnight(day, history.zone), self.memory.since)
                if week is None or not week.holds_at(time):
                    week = WeeklyHabits(history, time, keys, self.rules, self.limits)
                self.habits[day] = week.on(day, time)
            habits = self.habits[day]
            bins = Bins(scored, rows, history, habits.shape, self.limits)
            events = OpenEvents(self.memory, bins, is_held)
            flags[rows] = Tracker(
                events, habits=habits, keys=keys, rules=self.rules, min_size=self.settings.min_size
            ).run()
            self.closed += events.closed
        return flags

    def _is_held(self, track: Track, step: pd.Timedelta) -> bool:
        if not (self.rules.rules or self.rules.silences):
            return False
        event = self.rules.apply(replace(describe(track, self.limits), severity="warning"), step)
        return event.severity == "critical" or event.is_silenced

    def check_links(self, check: LinkCheck, until: datetime) -> None:
        """Judge the flows' events by loads that reach `until`, and follow the links' own."""
        memory = self.memory
        tracks = [*self.closed, *(track for track in memory.tracks if track.is_open)]
        for track in tracks:
            check.judge(track)
        since = memory.loads_until or memory.since or until
        tracks += memory.closed_before_loads
        self.closed += check.watch(memory.link_tracks, since, until, tracks, self.limits)
        memory.loads_until = max(since, until)
        memory.closed_before_loads = [
            track for track in tracks if not track.is_open and track.end > memory.loads_until
        ]

    def drop_links(self) -> None:
        """Once loads are no longer given, nothing could close the links' own events."""
        memory = self.memory
        for track in memory.link_tracks:
            if track.is_open:
                track.accept(by_person=False)
                self.closed.append(track)
        for track in memory.tracks:
            track.verdict = None
        memory.link_tracks, memory.closed_before_loads, memory.loads_until = [], [], None

    def accept(self, key: str) -> None:
        """A person has closed that event. Its change is followed on, so it is not told again."""
        for track in self.told():
            if track.id == key:
                track.accept(by_person=True)

    def told(self) -> list[Track]:
        """Those that have closed since the last call of `events`, and the open ones."""
        followed = (*self.memory.tracks, *self.memory.link_tracks)
        return [*self.closed, *(track for track in followed if track.is_open)]

    def events(self) -> list[Event]:
        """Of the tracks that are `told`, by their starts."""
        events = [describe(track, self.limits) for track in self.told()]
        self.closed = []
        return sorted(events, key=lambda event: (event.start, event.id))


def _midnight(day: int, zone: ZoneInfo) -> datetime:
    local = pd.Timestamp(day, unit="D").tz_localize(
        zone, ambiguous=True, nonexistent="shift_forward"
    )
    return local.tz_convert("UTC")


def days_of(scored: Scored, history: History) -> Iterator[tuple[int, slice]]:
    """The rows of each local day in which anything was measured."""
    traffic = scored.traffic
    days = local_days(traffic.times + traffic.step / 2, history.zone).astype(int)
    for first, stop in pairwise([0, *(1 + np.flatnonzero(np.diff(days))).tolist(), len(days)]):
        if traffic.present[first:stop].any():
            yield int(days[first]), slice(first, stop)
