"""Ask the flow records about a tick's events, in a thread, so that no notice depends on them."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from tmanom.causes.inquiry import Inquiry
from tmanom.causes.question import question_of
from tmanom.errors import InputError
from tmanom.events.contributor import Cause
from tmanom.events.event import Event
from tmanom.ingest.context import Context, Span
from tmanom.ingest.files.archives import members
from tmanom.ingest.files.documents import Document
from tmanom.monitor.inputs import Inputs

log = logging.getLogger(__name__)

HOLD_SECONDS = 5.0  # that notices may be held, so that most leave with their causes
MAX_SECONDS = 60.0  # after which the search is given up, or after half a bin
_STOP_SECONDS = 2.0  # for DuckDB to stop and remove its scratch files
_MAX_EVENTS = 20  # in one tick, the gravest first
_PENDING = Cause.unknown("the search of the records has not ended")
_TOO_SLOW = Cause.unknown("the search of the records took too long")


class Search:
    """It begins at once. Only the thread that made it touches the state."""

    def __init__(self, events: Sequence[Event], inputs: Inputs, servers: Sequence[str]) -> None:
        self._state, self._began = inputs.state, time.monotonic()
        gravest = sorted(events, key=lambda event: (event.severity != "critical", -event.size_bps))
        asked = {
            event.id: question_of(event, inputs.bins, inputs.settings.zone, latest=event.ongoing)
            for event in gravest[:_MAX_EVENTS]
        }
        questions = {key: question for key, question in asked.items() if question}
        self._pending, self._found = set(questions), SimpleQueue[tuple[str, Cause]]()
        self._thread = Thread(target=self._run, daemon=True)
        if not questions:
            return
        spans = [span for question in questions.values() for span in question.spans]
        files = _documents(self._state.shares.files_of(spans), Context(inputs.reading))
        self._inquiry = Inquiry(questions, files, servers, inputs.reading)
        self._thread.start()

    def hold(self) -> None:
        """Before the tick's notices are sent."""
        self._collect(HOLD_SECONDS, _PENDING)

    def finish(self, *, is_urgent: bool) -> bool:
        """After they are. Return whether there was anything left to wait for.

        A check `is_urgent`: Nagios reads its line only once it exits, and soon gives up on it.
        """
        was_pending = bool(self._pending)
        limit = min(MAX_SECONDS, self._state.checkpoint.step.total_seconds() / 2)
        self._collect(0 if is_urgent else limit, _TOO_SLOW)
        if self._pending:
            log.warning("The search for contributors took too long. --no-contributors ends it.")
            self._inquiry.stop()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)
        return was_pending

    def _run(self) -> None:
        for answer in self._inquiry.causes():
            self._found.put(answer)

    def _collect(self, seconds: float, otherwise: Cause) -> None:
        with suppress(Empty):
            while self._pending:
                left = self._began + seconds - time.monotonic()
                key, cause = self._found.get(timeout=max(left, 0))
                self._pending.remove(key)
                self._state.journal.note_cause(key, cause)
        for key in self._pending:
            self._state.journal.note_cause(key, otherwise)
        self._state.store.commit()


def _documents(files: dict[str, Span], context: Context) -> dict[Document, Span]:
    """Without those that have been removed since."""
    found: dict[Document, Span] = {}
    for name, span in files.items():
        with suppress(InputError):
            file = Document.of(Path(name), context.options.encoding)
            found |= dict.fromkeys(members(file, context), span)
    return found
