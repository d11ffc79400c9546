"""The silences and the marks, as one tick applies them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from tmanom.answers.mark import Mark, Marks
from tmanom.answers.silence import Silence
from tmanom.answers.store import Answers
from tmanom.events.event import Event
from tmanom.events.rules.rule import Rules
from tmanom.monitor.state.state import State
from tmanom.traffic.matrix import TrafficMatrix


class TickAnswers:
    def __init__(self, state: State, rules: Rules, history: pd.Timedelta) -> None:
        """An answer that cannot be read silences nothing, and is among the `problems`."""
        self._state, self._folder = state, state.store.path.parent
        silences, self.problems = Answers(self._folder, Silence).read()
        oldest = (state.checkpoint.position or state.now) - history
        recent = (silence.rule(rules.groups) for silence in silences if silence.end > oldest)
        self.rules = replace(rules, silences=tuple(recent))

    @cached_property
    def _marks(self) -> Marks:
        marks, problems = Answers(self._folder, Mark).read()
        self.problems += problems
        events = (self._state.journal.event(mark.id) for mark in marks if mark.ongoing)
        ends = {event.id: event.end for event in events if event}
        return Marks([mark.lasting_until(ends.get(mark.id, mark.end)) for mark in marks])

    def marked(self, event: Event) -> Event:
        return self._marks.apply(event)

    def unlearned(self, traffic: TrafficMatrix) -> TrafficMatrix:
        """`traffic` without what its events did under a silence. Calm hours there are kept."""
        if not self.rules.silences:
            return traffic
        hidden = np.zeros(traffic.values.shape, bool)
        for event in self._state.journal.since(traffic.start):
            for silence in self.rules.silences:
                assert silence.schedule is not None
                [(start, end)] = silence.schedule.dates
                start, end = max(start, event.start), min(end, event.end)
                if start < end and silence.fits(event, wholly=True):
                    rows = slice(*(max(traffic.row_at(time), 0) for time in (start, end)))
                    holds = silence.places.hold_flow if silence.places else event.location.holds
                    hidden[rows] |= np.array(list(map(holds, traffic.flows)))
        return traffic.without(hidden) if hidden.any() else traffic
