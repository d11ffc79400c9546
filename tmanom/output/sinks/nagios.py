"""The check mode of Nagios and Icinga: one line, and the state as the exit status."""

from collections.abc import Iterator, Sequence

from tmanom.events.event import STALE_FEED, Event
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.notices import MAX_WAITING, Notice
from tmanom.monitor.status import Status
from tmanom.output.sinks.wording import one_line

OK, WARNING, CRITICAL, UNKNOWN = range(4)
_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
# NRPE cuts the whole line, with its figures, at 1,024 characters.
_LINE_CHARACTERS, _SUMMARY_CHARACTERS, _PROBLEM_CHARACTERS, _ANSWER_CHARACTERS = 900, 600, 200, 100
_NOTABLE_COVERAGE = 0.99


class Nagios:
    """As a sink, so that an event which opens and closes between two checks is shown once."""

    name, batch = "nagios", MAX_WAITING

    def __init__(self) -> None:
        self.state = UNKNOWN

    def send(self, notices: Sequence[Notice], status: Status) -> None:
        now, checkpoint = status.now, status.checkpoint
        self.state, text = _verdict(notices, status)
        numbers = [f"open_events={len(status.firing)}"]
        numbers.append(f"undelivered={sum(status.undelivered.values()) - len(notices)}")
        if checkpoint.score is not None:
            numbers.append(f"score={checkpoint.score:.3f}")
        if checkpoint.last_bin is not None:
            numbers.append(f"data_age={(now - checkpoint.last_bin).total_seconds():.0f}s")
        numbers.append(f"rejected={checkpoint.rejected}")
        line = one_line(text, _LINE_CHARACTERS).replace("|", "/")
        print(f"TMANOM {_STATES[self.state]} - {line} | {' '.join(numbers)}", flush=True)


def _verdict(notices: Sequence[Notice], status: Status) -> tuple[int, str]:
    """Blindness leads the line and outranks a warning. It never plays down what is critical."""
    checkpoint = status.checkpoint
    firing = [notice for notice in status.firing if not notice.event.is_silenced]
    missed = [
        notice
        for notice in notices
        if notice.change not in ("updated", "closed") and not notice.event.is_silenced
    ]
    if firing:
        worst = max(firing, key=_gravity)
        state = CRITICAL if _is_critical(worst.event) else WARNING
        text = f"{len(firing)} open events. " * (len(firing) > 1) + _story(worst)
    elif missed:
        state, text = WARNING, f"Since the last check: {_story(max(missed, key=_gravity))}"
    else:
        state, text = OK, ""
    if causes := status.blindness:
        state = CRITICAL if state == CRITICAL or status.stopped else UNKNOWN
        leading = [one_line(cause, _PROBLEM_CHARACTERS) for cause in causes[:2]]
        return state, " ".join(leading if text.startswith(tuple(causes)) else [*leading, text])
    silenced = len(status.firing) - len(firing)
    calm = f"No open events but {silenced} under a silence." if silenced else "No open events."
    return state, text or " ".join([calm, *_remarks(checkpoint)])


def _remarks(checkpoint: Checkpoint) -> Iterator[str]:
    if checkpoint.coverage is not None and checkpoint.coverage < _NOTABLE_COVERAGE:
        yield f"{1 - checkpoint.coverage:.0%} of the usual traffic has no values."
    if checkpoint.refit_failure:
        yield f"The last refit failed: {checkpoint.refit_failure}"
    if checkpoint.lacking_loads:
        yield checkpoint.lacking_loads


def _story(notice: Notice) -> str:
    event = notice.event
    answers = [f"({one_line(answer, _ANSWER_CHARACTERS)})" for answer in event.answers]
    summary = one_line(event.summary, _SUMMARY_CHARACTERS)
    return " ".join([summary, *answers, event.url or notice.explain or ""])


def _is_critical(event: Event) -> bool:
    return event.severity == "critical" and not event.acknowledged


def _gravity(notice: Notice) -> tuple[bool, bool, bool, float]:
    event = notice.event
    return _is_critical(event), not event.acknowledged, event.kind == STALE_FEED, event.size_bps
