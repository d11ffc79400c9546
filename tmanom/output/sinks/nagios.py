"""The check mode of Nagios and Icinga: one line, and the state as the exit status."""

from collections.abc import Sequence

import pandas as pd

from tmanom.monitor.state.notices import STALE, Notice
from tmanom.monitor.state.outbox import MAX_WAITING
from tmanom.monitor.status import Status
from tmanom.output.sinks.wording import one_line
from tmanom.traffic.quantities import format_duration

OK, WARNING, CRITICAL, UNKNOWN = range(4)
_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_STOPPED = pd.Timedelta(minutes=30)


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
        line = one_line(text, 200).replace("|", "/")
        print(f"TMANOM {_STATES[self.state]} - {line} | {' '.join(numbers)}", flush=True)


def _verdict(notices: Sequence[Notice], status: Status) -> tuple[int, str]:
    checkpoint = status.checkpoint
    if (idle := status.now - checkpoint.last_tick) > max(_STOPPED, 3 * checkpoint.step):
        cause = checkpoint.tick_failure or ""
        return CRITICAL, f"tmanom has stopped: no tick for {format_duration(idle)}. {cause}"
    if firing := status.firing:
        worst = max(firing, key=_gravity)
        count = f"{len(firing)} open events. " * (len(firing) > 1)
        return CRITICAL if worst.severity == "critical" else WARNING, count + worst.event.summary
    if missed := [notice for notice in notices if notice.change != "closed"]:
        return WARNING, f"Since the last check: {max(missed, key=_gravity).event.summary}"
    if causes := [*status.problems[:1], *filter(None, [status.not_scoring])]:
        return UNKNOWN, " ".join(causes)
    if checkpoint.refit_failure:
        return OK, f"No open events. The last refit failed: {checkpoint.refit_failure}"
    return OK, f"No open events. {checkpoint.lacking_loads or ''}".rstrip()


def _gravity(notice: Notice) -> tuple[bool, bool, float]:
    return notice.severity == "critical", notice.event.kind == STALE, notice.event.peak_score
