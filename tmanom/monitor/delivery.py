"""Hand each sink its queue. A notice leaves the queue only once the sink has taken it."""

import time
from collections.abc import Sequence

from tmanom.monitor.failures import describe
from tmanom.monitor.state.state import State
from tmanom.monitor.status import Sink, Status

MAX_SECONDS = 20  # after which a slow sink gets no further batch in this tick


def deliver(state: State, sinks: Sequence[Sink]) -> list[str]:
    """Return why sinks failed."""
    return [failure for sink in sinks if (failure := _deliver(state, sink))]


def _deliver(state: State, sink: Sink) -> str | None:
    waiting, size = state.outbox.waiting(sink.name), sink.batch or 1
    deadline = time.monotonic() + MAX_SECONDS
    for first in range(0, len(waiting) or 1, size):
        if time.monotonic() > deadline:
            return f"{sink.name} is slow, so notices are left for later ticks."
        batch, status = waiting[first : first + size], Status.load(state.store, state.now)
        try:
            sink.send([status.told(notice) for _, notice in batch], status)
        except Exception as error:
            return f"{describe(error, f'sending to {sink.name}')} Later ticks try again."
        if batch:
            state.outbox.delivered(sink.name, batch[-1][0])
            state.store.commit()
    return None
