"""Score the finished bins a day at a time, and write down the events."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from tmanom.classifier.triage import Triage
from tmanom.detector.packing import pack, unpack
from tmanom.detector.settings import Settings
from tmanom.events.event import Event
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.clock import resume_at
from tmanom.monitor.detector import REPLAYED, Detector, Inputs
from tmanom.monitor.failures import describe
from tmanom.monitor.state.state import State
from tmanom.monitor.stored_names import TRACKER
from tmanom.traffic.quantities import DAY

if TYPE_CHECKING:
    from tmanom.monitor.link_check import TickLinks

log = logging.getLogger(__name__)


class Scoring:
    def __init__(
        self, state: State, settings: Settings, reading: ReadOptions, triage: Triage
    ) -> None:
        self._state, self._checkpoint, self._triage = state, state.checkpoint, triage
        self._inputs = Inputs(state.history, state.checkpoint, settings, reading)
        self._detector: Detector | None = None
        self._links: TickLinks | None = None

    def score(self, until: pd.Timestamp | None) -> None:
        """Come to `until`, the end of the last finished bin. A failure is retried next tick."""
        state, checkpoint = self._state, self._checkpoint
        if checkpoint.position is None:
            if until is None:
                checkpoint.learning = (
                    "the sources hold no finished bin. A fit needs a day of traffic."
                )
                return
            state.history.forget_before(until - self._inputs.settings.history)
            checkpoint.position = until
            log.info("The first tick only learns. Scoring starts at %s.", until.isoformat())
        position = checkpoint.position
        # Loads that have come since the last tick are news even without a new bin.
        is_due = bool(checkpoint.learning) or checkpoint.lacking_loads is not None
        if self._inputs.reading.link_loads is not None:
            from tmanom.monitor.link_check import TickLinks

            self._links = TickLinks(state, self._inputs, max(until or position, position))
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
        checkpoint.scoring_problem = self._links.failure if self._links else None
        try:
            detector = self._detector = self._detector or self._load(position)
            closed = self._accepted(detector)
            if until > position or checkpoint.learning:
                closed += detector.advance(self._inputs, until)
            events = self._judged(detector, closed, position, until)
            self._save(detector)
        except Exception as error:
            checkpoint.scoring_problem = describe(error, "scoring")
            return False
        for event in sorted(events, key=lambda each: (each.start, each.id)):
            state.journal.note(event)
        checkpoint.position = checkpoint.detector_position = until
        # One bin more, to show that a gap at the edge is not the start of the traffic.
        state.history.forget(until, self._inputs.settings.history + REPLAYED + checkpoint.step)
        state.shares.forget(until)
        return True

    def _load(self, position: pd.Timestamp) -> Detector:
        """The stored model and tracker. Either is made anew from the history if it is lost."""
        state, checkpoint = self._state, self._checkpoint
        went_back = (checkpoint.detector_position or position) > position
        if checkpoint.scored_since is not None and checkpoint.scored_since > position:
            checkpoint.scored_since = None
        tracker = None if went_back else TRACKER.decode(state.store.tracker())
        if tracker is not None:
            rolling = unpack(state.store.cached("detector"))
            return Detector(
                rolling or Detector.replayed(self._inputs, position)[0].rolling, tracker
            )
        starts = [each.start for each in state.journal.unrecovered()]
        detector, closed = Detector.replayed(self._inputs, position, starts)
        found = self._judged(detector, closed, position, position)
        self._save(detector)
        state.journal.reconcile(found, went_back_to=position if went_back else None)
        checkpoint.detector_position = position
        return detector

    def _save(self, detector: Detector) -> None:
        rolling, tracker = pack(detector.rolling), TRACKER.encode(detector.tracker)
        self._state.store.set_cached("detector", rolling)
        self._state.store.set_tracker(tracker)

    def _accepted(self, detector: Detector) -> list[Event]:
        """Have the tracker close what the journal has closed, as after --accept."""
        aliases = (key for key, each in self._state.journal.followed().items() if not each.ongoing)
        return list(filter(None, map(detector.tracker.accept, aliases)))

    def _judged(
        self, detector: Detector, closed: list[Event], position: pd.Timestamp, until: pd.Timestamp
    ) -> list[Event]:
        """The `closed` events and the open ones, after the link loads, the labels and the rules."""
        tracker, events = detector.tracker, [*closed, *detector.open_events()]
        self._checkpoint.lacking_loads = None
        if self._links is not None:
            events = self._links.checked(tracker, events, position, until)
        elif tracker.links is not None:  # --link-loads is no longer given
            events += filter(None, (tracker.accept(e.id) for e in tracker.links.open_events()))
            tracker.links = None
        return [self._triage.apply(event, self._checkpoint.step) for event in events]
