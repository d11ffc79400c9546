"""From questions to causes. No failure here costs an event: it is told, with the reason."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from tmanom.causes import wording
from tmanom.causes.comparison import GONE, Comparison, NoCauseError, Records
from tmanom.causes.fields import to_match
from tmanom.causes.filters import nfdump_filter
from tmanom.causes.question import Question
from tmanom.causes.search import Found, search
from tmanom.causes.sources import Files, on_server, overlaps
from tmanom.errors import TmanomError
from tmanom.events.contributor import Cause, Contributor
from tmanom.ingest.context import Context, Span
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.options import ReadOptions

log = logging.getLogger(__name__)


class Inquiry:
    """`files` has the span of each file of records, and `servers` the addresses of ClickHouse."""

    def __init__(
        self,
        questions: Mapping[str, Question],
        files: Mapping[Document, Span],
        servers: Sequence[str],
        options: ReadOptions,
    ) -> None:
        self._servers, self._is_stopped = servers, False
        self._of_files = {
            key: question
            for key, question in questions.items()
            if not servers or any(overlaps(span, question.during) for span in files.values())
        }
        self._of_server = {key: questions[key] for key in questions if key not in self._of_files}
        step = f"{next(iter(questions.values())).step_seconds}s"
        # The read of the traffic has already told of every bad row.
        self._context = Context(replace(options, step=step), is_strict=False, is_quiet=True)
        self._files = Files(files, list(self._of_files.values()), self._context)

    def causes(self) -> Iterator[tuple[str, Cause]]:
        """One for each question, by its key."""
        if self._of_files:
            with closing(self._files):
                yield from self._answers(self._of_files, lambda _: self._files.records())
        if self._of_server:
            records = partial(on_server, self._servers[0], context=self._context)
            yield from self._answers(self._of_server, records)

    def stop(self) -> None:
        """From another thread. No further cause is given."""
        self._is_stopped = True
        self._files.interrupt()

    def _answers(
        self, questions: Mapping[str, Question], records: Callable[[Question], Records]
    ) -> Iterator[tuple[str, Cause]]:
        """After a failure nothing more is asked: a server that hangs would cost a wait an event."""
        failure = None
        for key, question in questions.items():
            try:
                cause = failure or cause_of(Comparison(records(question), question))
            except NoRowsError:
                cause = Cause.unknown(GONE)
            except NoCauseError as error:
                cause = Cause.unknown(str(error))
            except Exception as error:
                cause = failure = Cause.unknown("the search of the records failed")
                if not self._is_stopped:
                    detail = str(error) if isinstance(error, TmanomError) else repr(error)[:300]
                    log.warning("The search for contributors failed: %s", detail)
            if self._is_stopped:
                return
            yield key, cause


def cause_of(comparison: Comparison) -> Cause:
    question = comparison.question
    found = [_contributor(own, comparison) for own in search(comparison)]
    found.sort(key=lambda contributor: -contributor.share)
    total = sum(contributor.share for contributor in found)
    if total > 1:  # the rest went the other way
        found = [replace(contributor, share=contributor.share / total) for contributor in found]
    change = "move" if question.is_move else "rise" if question.sign > 0 else "fall"
    return Cause(wording.sentences(found, change), tuple(found))


def _contributor(found: Found, comparison: Comparison) -> Contributor:
    question, totals = comparison.question, found.totals
    match = to_match(found.values, totals.labels)
    sources, targets = totals.addresses["src"], totals.addresses["dst"]
    is_rise = question.sign > 0 and not question.is_move
    pattern = wording.pattern_of(match, sources, targets, totals.packet_bytes)
    return Contributor(
        match=match,
        description=wording.description(match),
        share=comparison.excess(totals.here) / comparison.excess(comparison.place),
        before=totals.here.before,
        during=totals.here.during,
        filter=nfdump_filter(match),
        usual_bps=totals.usual_bps,
        usual_share=totals.usual_bps / (comparison.network_bps or 1),
        pattern=pattern if is_rise else None,
        packet_bytes=totals.packet_bytes,
        sources=sources or None,
        destinations=targets or None,
    )
