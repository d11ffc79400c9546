"""Score the finished bins a day at a time, and write down the events."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tmanom.classifier.triage import Triage
from tmanom.detector.fit import fit
from tmanom.detector.model import Scored
from tmanom.detector.packing import pack, unpack
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.engine import Engine
from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.monitor import memory
from tmanom.monitor.answers import TickAnswers
from tmanom.monitor.clock import resume_at
from tmanom.monitor.gauges import note_bins
from tmanom.monitor.health import MIN_COVERAGE, coverage
from tmanom.monitor.inputs import Inputs
from tmanom.monitor.messages import describe
from tmanom.monitor.state.state import State
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY

if TYPE_CHECKING:
    from tmanom.monitor.link_check import TickLinks

log = logging.getLogger(__name__)

_REPLAYED = 2 * DAY  # a lost model is made anew by scoring at most this much again


class Scoring:
    def __init__(
        self, state: State, settings: Settings, reading: ReadOptions, triage: Triage, places: int
    ) -> None:
        """`places` is how many get gauges."""
        self._state, self._checkpoint, self._places = state, state.checkpoint, places
        self.answers = TickAnswers(state, triage.rules, settings.history + _REPLAYED)
        self._triage = replace(triage, rules=self.answers.rules)
        settings = replace(settings, unlearned=self.answers.unlearned)
        self._settings, self._inputs = settings, Inputs(state, settings, reading)
        self._loaded: tuple[RollingFit, Engine] | None = None
        self._links: TickLinks | None = None
        self.problems: list[str] = []  # that scoring went on despite

    def score(self, until: pd.Timestamp | None) -> None:
        """Come to `until`, the end of the last finished bin. A failure is retried next tick."""
        state, checkpoint = self._state, self._checkpoint
        if checkpoint.position is None:
            if until is None:
                checkpoint.learning = (
                    "the sources hold no finished bin. A fit needs a day of traffic."
                )
                return
            state.history.forget_before(until - self._settings.history)
            checkpoint.position = until
            log.info("The first tick only learns. Scoring starts at %s.", until.isoformat())
        position = checkpoint.position
        # Loads that have come since the last tick are news even without a new bin.
        is_due = bool(checkpoint.learning) or checkpoint.lacking_loads is not None
        if self._inputs.reading.link_loads is not None:
            from tmanom.monitor.link_check import TickLinks

            self._links = TickLinks(self._inputs, max(until or position, position))
            self._inputs = replace(self._inputs, with_loads=self._links.beside)
        while (first := state.history.next_start(position)) and until and first < until:
            position = checkpoint.position = resume_at(state, position, first)
            day_end = max(first.floor("D") + DAY, first + checkpoint.step)
            last = min(until, state.history.end(before=day_end) or until)
            if not self._advance(position, last):
                return
            position, is_due = last, False
            state.keep_progress()
        if is_due or not state.store.is_cached("detector"):
            self._advance(position, position)

    def _advance(self, position: pd.Timestamp, until: pd.Timestamp) -> bool:
        state, checkpoint = self._state, self._checkpoint
        checkpoint.scoring_failure = None
        checkpoint.scoring_problem = self._links.failure if self._links else None
        try:
            rolling, engine = self._loaded = self._loaded or self._load(position)
            if until > position or checkpoint.learning:
                self._score(rolling, until, engine)
            checkpoint.lacking_loads = checkpoint.loads_until = None
            if self._links is not None:
                self._links.check(engine, position, until)
            else:
                engine.drop_links()
            for track in engine.told():
                track.id = state.journal.free_id(track.id, track.start)
            events = [self._triage.apply(event, checkpoint.step) for event in engine.events()]
            events = list(map(self.answers.marked, events))
            memory.save(engine, state)
            state.store.set_cached("detector", pack(rolling))
        except Exception as error:
            checkpoint.scoring_failure = describe(error, "scoring")
            return False
        for event in events:
            state.journal.note(event)
        checkpoint.position = checkpoint.detector_position = until
        # One bin more, to show that a gap at the edge is not the start of the traffic.
        kept = self._settings.history + _REPLAYED + checkpoint.step
        state.history.forget(until, kept)
        state.journal.forget_sides(until - kept)
        state.shares.forget(until)
        return True

    def _load(self, position: pd.Timestamp) -> tuple[RollingFit, Engine]:
        """A model that is lost, or lies ahead of the clock, is made anew from the history."""
        state, checkpoint = self._state, self._checkpoint
        went_back = (checkpoint.detector_position or position) > position
        if checkpoint.scored_since is not None and checkpoint.scored_since > position:
            checkpoint.scored_since = None
        rolling = None if went_back else unpack(state.store.cached("detector"))
        if rolling is None:
            first = max(checkpoint.scored_since or position, (position - _REPLAYED / 2).floor("D"))
            rolling = RollingFit(first)
            self._score(rolling, position, engine=None)
        engine = Engine(self._settings, self._triage.rules)
        self.problems += memory.restore(engine, self._inputs, position, went_back=went_back)
        return rolling, engine

    def _score(self, rolling: RollingFit, until: pd.Timestamp, engine: Engine | None) -> None:
        """Without an `engine` the bins have been judged before, and only the model catches up."""
        checkpoint = self._checkpoint
        # The empty bins of a gap take memory, and those beyond the history change nothing.
        rolling.position = max(rolling.position, until - self._settings.history - _REPLAYED)
        traffic, settings = self._traffic(rolling, until)
        if traffic is None:
            return
        history = self._inputs.history(traffic, rolling.position)
        try:
            for scored in rolling.advance(traffic, settings) if rolling.position < until else ():
                if engine is not None:
                    engine.advance(scored, history)
                    self._note_scores(scored, engine)
                    note_bins(self._state, scored, history, engine, self._places)
            if rolling.model is None:  # learn now, to tell at once whether the history is enough
                past = traffic.rows(traffic.row_at(until - settings.history), len(traffic))
                rolling.model, rolling.fitted_at = fit(past, settings).model, until
                rolling.shortfall = None
            checkpoint.learning, checkpoint.refit_failure = None, rolling.shortfall
        except InputError as error:
            if rolling.model is not None:
                raise
            checkpoint.learning = str(error)
        rolling.position = until

    def _traffic(
        self, rolling: RollingFit, until: pd.Timestamp
    ) -> tuple[TrafficMatrix | None, Settings]:
        """While the routing cannot be read, the last model goes on."""
        to_fit = rolling.is_due(until - self._checkpoint.step, self._settings)
        try:
            return self._inputs.load(rolling.position, until, to_fit=to_fit)
        except InputError as error:
            if rolling.model is None:
                raise
            traffic, settings = self._inputs.load(rolling.position, until, to_fit=False)
            self._checkpoint.scoring_problem = f"No refit, so the last model goes on: {error}"
            return traffic, replace(settings, refit=None)

    def _note_scores(self, scored: Scored, engine: Engine) -> None:
        checkpoint = self._checkpoint
        checkpoint.scored_since = checkpoint.scored_since or scored.traffic.start
        if not len(rows := np.flatnonzero(~np.isnan(scored.q))):
            return
        last = int(rows[-1])
        checkpoint.score = float(scored.q[last] / scored.model.limit)
        checkpoint.coverage = coverage(scored, last, engine.memory.tracks, self._settings.zone)
        if checkpoint.coverage >= MIN_COVERAGE:
            checkpoint.last_scored = scored.traffic.time_of(last + 1)
