"""One tick: read what is new, score it, write down what happened, and tell the sinks."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import pandas as pd

from tmanom.classifier.triage import Triage
from tmanom.detector.settings import Settings
from tmanom.errors import InputError
from tmanom.events.rules.rule import Rules
from tmanom.ingest.files.paths import is_server
from tmanom.ingest.measures import flag_of
from tmanom.ingest.options import ReadOptions
from tmanom.monitor import clock
from tmanom.monitor.feed.pull import Pulled, pull
from tmanom.monitor.feed.readiness import BinReadiness
from tmanom.monitor.feed.stale import note_frozen, watch_stopped, watch_unusable
from tmanom.monitor.inputs import Inputs
from tmanom.monitor.messages import Message, describe, held_back, unsaid
from tmanom.monitor.scoring import Scoring
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.settings import check_settings
from tmanom.monitor.state.state import State
from tmanom.monitor.status import Sink, Status, deliver
from tmanom.pipeline import check_link_flags
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import format_duration

if TYPE_CHECKING:
    from tmanom.monitor.causes import Search

log = logging.getLogger(__name__)

_SHOWN_REJECTS = 10
_PRINTING_SINKS = ("stdout", "nagios")
_NO_TRIAGE = Triage(None, Rules())


class Outcome(NamedTuple):
    status: Status
    messages: list[Message]
    news: set[Message]  # those that earlier ticks have not given


class Pages(Protocol):
    url: str | None

    def renew(self, state: State) -> dict[str, str]:
        """Return why pages could not be drawn, by event."""


@dataclass(frozen=True, kw_only=True)
class Monitor:
    sources: Sequence[str]
    state: Path
    reading: ReadOptions
    settings: Settings
    readiness: BinReadiness
    sinks: Sequence[Sink] = ()
    pages: Pages | None = None
    gauged_places: int = 1  # the first is the network
    triage: Triage = _NO_TRIAGE
    names_causes: bool = True
    own_files: Sequence[Path] = ()  # which are not traffic, wherever they lie
    problems: Sequence[str] = ()  # with those files, which the tick does without

    def tick(self, now: pd.Timestamp | None = None, *, accept_changes: bool = False) -> Outcome:
        """Notices are committed with the bins behind them, and removed once a sink has them."""
        with open_store(self.state, write=True) as store, held_back() as logged:
            store.commit()  # a migration, which a tick that fails must not take back
            check_link_flags(self.reading)
            check_settings(store, self.settings.options, self.reading, accept=accept_changes)
            queues = [sink.name for sink in self.sinks if sink.batch]
            state, failed_files = State(store, now or clock.wall_clock(), queues), {}
            try:
                failed_files = self._take_in(state, is_live=now is None).failed_files
            except Exception as error:
                state = _after_failure(error, state, queues)
            watch_unusable(state)
            for sink, count in state.outbox.drop_removed().items():
                log.warning("Dropped %d notices for %s, which is no longer set.", count, sink)
            state.commit()

            search = self._search(state)
            refusals = [*self._draw(state), *deliver(state, self.sinks)]
            is_check = any(sink.name == "nagios" for sink in self.sinks)
            if search and search.finish(is_urgent=is_check):
                self._draw(state)
                # Standard output is one document or one line a tick, so it hears in the next.
                deliver(state, [sink for sink in self.sinks if sink.name not in _PRINTING_SINKS])
            status = Status.load(store, state.now)
            messages = _messages(state, status, logged, refusals, failed_files)
            news = unsaid(store, state.now, messages)
            store.commit()
            return Outcome(status, messages, news)

    def _search(self, state: State) -> Search | None:
        """Look for the causes of the events that this tick has noted, if there are any."""
        is_table = bool(self.reading.table or self.reading.preset)
        servers = [source for source in self.sources if is_table and is_server(source)]
        events = list(state.journal.unexplained.values())
        if not (self.names_causes and events and (servers or state.shares.has_files())):
            return None
        try:
            from tmanom.monitor.causes import Search

            search = Search(events, Inputs(state, self.settings, self.reading), servers)
            search.hold()
        except Exception as error:
            state.store.rollback()
            log.warning("%s", describe(error, "the search for contributors"))
            return None
        return search

    def _draw(self, state: State) -> list[str]:
        """Before the notices that link to the pages. Without those they carry a command."""
        checkpoint = state.checkpoint
        try:
            failures = self.pages.renew(state) if self.pages else {}
            checkpoint.pages_url = self.pages.url if self.pages else None
            checkpoint.undrawn = tuple(failures)
        except Exception as error:
            checkpoint.pages_url, failures = None, {"": describe(error, "drawing the pages")}
        checkpoint.save(state.store)
        return [f"{failure} Later ticks try again." for failure in failures.values()][:1]

    def _take_in(self, state: State, *, is_live: bool) -> Pulled:
        checkpoint, now, zone = state.checkpoint, state.now, self.settings.zone
        clock.follow_clock(state)
        state.rejects.forget_old()
        pulled = pull(
            state,
            self.sources,
            self.reading,
            self.settings.history,
            own_files=self.own_files,
            is_stale=self.readiness.is_stale(checkpoint, zone),
        )
        if pulled.failed_sources and checkpoint.position is None:
            state.commit()  # else the traffic that it lacks would later be announced as new
            raise InputError(pulled.failed_sources[0])
        history = state.history
        checkpoint.last_bin = history.end(before=now)
        is_stale = self.readiness.is_stale(checkpoint, zone)
        checkpoint.ahead_until = None
        if is_live:  # a replay has its future at hand
            checkpoint.ahead_until = clock.ahead_until(state, pulled.written, is_stale=is_stale)
        until = self.readiness.finished_until(history, checkpoint, pulled.written)
        until = self.readiness.counted_until(history, checkpoint, until, pulled.awaited)
        scoring = Scoring(state, self.settings, self.reading, self.triage, self.gauged_places)
        scoring.score(until)
        if self.triage.rules.rules and (flows := state.layouts.flows):
            self.triage.rules.warn_of_unmatched(flows, "links" if self.reading.links else "flows")
        watch_stopped(state, pulled.written, is_stale=is_stale)

        rejects = state.rejects.recent()
        checkpoint.rejected = sum(reject.pieces for reject in rejects)
        checkpoint.rejects = [reject.message for reject in rejects[-_SHOWN_REJECTS:]]
        failures = [*pulled.failed_sources, *pulled.failed_files.values(), *self.problems]
        failures += scoring.answers.problems
        checkpoint.max_lag_seconds = int(self.readiness.max_lag(checkpoint, zone).total_seconds())
        uncounted = pulled.failed_counts or _overdue_counts(state, pulled.awaited)
        checkpoint.source_problems = [*failures, *uncounted, *scoring.problems]
        note_frozen(state, self.settings.history)
        checkpoint.last_tick, checkpoint.tick_failure = now, None
        return pulled


def _messages(
    state: State,
    status: Status,
    logged: Sequence[logging.LogRecord],
    refusals: Sequence[str],
    failed_files: dict[str, str],
) -> list[Message]:
    """All that the tick has to complain of, each once."""
    checkpoint, warning = status.checkpoint, logging.WARNING
    is_blind = checkpoint.learning or checkpoint.ahead_until
    lack = status.not_scoring if is_blind else checkpoint.lacking_loads
    file_of = {problem: path for path, problem in failed_files.items()}
    messages = [Message(note.levelno, note.getMessage()) for note in logged]
    if lack:
        messages.append(Message(warning, lack))
    messages += [Message(warning, reject.message, reject.source) for reject in state.rejects.noted]
    messages += [Message(warning, refusal, is_failure=True) for refusal in refusals]
    for problem in status.problems:
        messages.append(Message(logging.ERROR, problem, file_of.get(problem, ""), is_failure=True))
    return list(dict.fromkeys(messages))


def _after_failure(error: Exception, failed: State, queues: Sequence[str]) -> State:
    """The last committed state, which says why. The sinks are still served, so no alert lapses."""
    failure = describe(error, "the tick")
    failed.store.rollback()
    state = State(failed.store, failed.now, queues)
    state.checkpoint.tick_failure = failure
    if state.checkpoint.position is None:  # whoever sets the monitor up gets the error itself
        state.commit()
        raise error
    return state


def _overdue_counts(state: State, awaited: Sequence[Measure]) -> list[str]:
    """Without packets or flows, floods go unseen."""
    checkpoint, overdue = state.checkpoint, []
    until = checkpoint.position or checkpoint.first_tick
    for measure in awaited:
        end = state.history.counts_end(measure, until) or checkpoint.first_tick
        if until - end >= checkpoint.max_lag:
            lag = format_duration(until - end)
            overdue.append(f"{flag_of(measure)} has had nothing for {lag}. Check its export.")
    return overdue
