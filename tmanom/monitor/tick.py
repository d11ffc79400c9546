"""One tick: read what is new, score it, write down what happened, and tell the sinks."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from tmanom.detector.settings import Settings
from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.ingest.options import ReadOptions
from tmanom.monitor import codec
from tmanom.monitor.detector import REPLAYED, Detector, Inputs
from tmanom.monitor.feed.pull import Feed
from tmanom.monitor.feed.readiness import BinReadiness
from tmanom.monitor.state.checkpoint import Checkpoint, check_settings
from tmanom.monitor.state.history import History
from tmanom.monitor.state.journal import STALE, Journal, stale_feed
from tmanom.monitor.state.store import Store, open_store
from tmanom.monitor.status import Sink, Status
from tmanom.monitor.warnings import held_back, unsaid

if TYPE_CHECKING:
    from tmanom.study.labelling import Labeller

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    status: Status
    messages: list[tuple[int, str]]  # logging levels and messages
    news: set[str]  # the messages that earlier ticks have not given


@dataclass(frozen=True, kw_only=True)
class Monitor:
    sources: Sequence[str]
    state: Path
    reading: ReadOptions
    settings: Settings
    readiness: BinReadiness
    sinks: Sequence[Sink] = ()
    labeller: Labeller | None = None
    own_files: Sequence[Path] = ()  # which are not traffic, wherever they lie

    def tick(self, now: pd.Timestamp | None = None, *, accept_changes: bool = False) -> Outcome:
        """Notices are committed with the bins behind them, and removed once a sink has them."""
        with open_store(self.state, write=True) as store, held_back() as logged:
            check_settings(store, self.settings.options, self.reading, accept=accept_changes)
            clock = now or pd.Timestamp.now("UTC").floor("s")
            checkpoint = Checkpoint.load(store) or Checkpoint(clock, clock)
            if now and now < checkpoint.last_tick:
                log.warning("--now is before the last tick. To replay, use an empty --state.")
            checkpoint.last_tick = clock
            journal = Journal(store, [sink.name for sink in self.sinks if sink.batch])
            self._take_in(store, checkpoint, journal, is_live=now is None)
            store.set_fact("progress", checkpoint.record())
            store.commit()

            refusals = [each for sink in self.sinks if (each := _deliver(store, journal, sink))]
            if checkpoint.learning:
                log.warning("Not scoring yet: %s", checkpoint.learning)
            said = [(each.levelno, each.getMessage()) for each in logged]
            warnings = [text for level, text in said if level >= logging.WARNING]
            news = unsaid(store, clock, warnings, [*refusals, *checkpoint.problems])
            said += [(logging.WARNING, text) for text in refusals]
            said += [(logging.ERROR, text) for text in checkpoint.problems]
            return Outcome(Status.load(store), list(dict.fromkeys(said)), news)

    def _take_in(
        self, store: Store, checkpoint: Checkpoint, journal: Journal, *, is_live: bool
    ) -> None:
        feed = Feed(store, checkpoint, self.reading, self.settings.history)
        overdue = self.readiness.is_stale(checkpoint, self.settings.zone)
        written = feed.pull(self.sources, self.own_files, stale=overdue)
        checkpoint.problems = feed.problems
        if feed.problems and checkpoint.position is None:
            raise InputError(feed.problems[0])
        history, now = History(store, checkpoint.step), checkpoint.last_tick
        if ends := [each for each in (history.end(before=now), checkpoint.last_bin) if each]:
            checkpoint.last_bin = max(ends)
        if is_live and (newest := history.end()) and newest > now + 3 * history.step:
            log.warning(
                "The traffic runs into the future, until %s. Check --timezone and the clock.",
                newest.isoformat(),
            )
        until = self.readiness.finished_until(history, checkpoint, written)
        if until := max(filter(None, (until, checkpoint.position)), default=None):
            self._score(
                store, Inputs(history, checkpoint, self.settings, self.reading), journal, until
            )
        else:
            checkpoint.learning = "the sources hold no finished bin. A fit needs a day of traffic."
        self._watch_feed(checkpoint, journal)

    def _score(self, store: Store, inputs: Inputs, journal: Journal, until: pd.Timestamp) -> None:
        checkpoint, history = inputs.checkpoint, inputs.history
        detector: Detector | None = codec.decode(store.cached("detector"))
        if checkpoint.position is None:
            history.forget(until - self.settings.history)
            checkpoint.position = until
            log.info("The first tick only learns. Scoring starts at %s.", until.isoformat())
        if detector is None:
            detector, closed = Detector.rebuilt(inputs, checkpoint.position)
            closed = [self._labelled(event) for event in closed]
            detector.aliases = journal.reconcile(closed, detector.tracker.open_events())
        elif until == checkpoint.position and not checkpoint.learning:
            return
        closed = (
            detector.advance(inputs, until)
            if until > checkpoint.position or checkpoint.learning
            else []
        )
        events = [*closed, *detector.tracker.open_events()]
        for event in map(self._labelled, sorted(events, key=lambda each: (each.start, each.id))):
            muted = self.labeller is not None and self.labeller.is_muted(event)
            journal.note(replace(event, id=detector.aliases.get(event.id, event.id)), muted=muted)
        store.set_cached("detector", codec.encode(detector))
        # One older bin stays, to show that a gap at the edge is not the start of the traffic.
        edge = history.end(before=until - self.settings.history - REPLAYED)
        if edge is not None and until.floor("D") > checkpoint.position:
            history.forget(edge - history.step)
        checkpoint.position = until

    def _labelled(self, event: Event) -> Event:
        return event if self.labeller is None else self.labeller.label(event)

    def _watch_feed(self, checkpoint: Checkpoint, journal: Journal) -> None:
        since, now = checkpoint.last_bin or checkpoint.first_tick, checkpoint.last_tick
        stale = self.readiness.is_stale(checkpoint, self.settings.zone)
        known = [each for each in journal.events(ongoing=True) if each.kind == STALE]
        for event in known:
            goes_on = stale or since == event.start
            journal.note(stale_feed(event.start, max(now, event.end), ongoing=goes_on))
        if stale and not known:
            journal.note(stale_feed(since, now, ongoing=True))


def _deliver(store: Store, journal: Journal, sink: Sink) -> str | None:
    """Send the sink's queue in order. Return why it stopped, if it did."""
    waiting, size = journal.waiting(sink.name), sink.batch or 1
    try:
        for first in range(0, len(waiting) or 1, size):
            batch = waiting[first : first + size]
            sink.send([notice for _, notice in batch], Status.load(store))
            if batch:
                journal.delivered(sink.name, batch[-1][0])
    except InputError as error:
        return f"{error} Later ticks try again."
    return None
