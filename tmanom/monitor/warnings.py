"""Cron mails whatever a tick prints, so the same complaint is not made in every tick."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from sys import maxsize

import pandas as pd

from tmanom.monitor.state.history import seconds
from tmanom.monitor.state.store import Store

_REMINDER_SECONDS = 7 * 86_400


@contextmanager
def held_back() -> Iterator[list[logging.LogRecord]]:
    """Collect the package's notes instead of showing them."""
    logger, holder = logging.getLogger("tmanom"), BufferingHandler(maxsize)
    usual = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [holder], False
    try:
        yield holder.buffer
    finally:
        logger.handlers, logger.propagate = usual


def unsaid(
    store: Store, now: pd.Timestamp, warnings: Sequence[str], failures: Sequence[str]
) -> set[str]:
    """Those not said within a week. A failure that had ended is news when it comes back."""
    before, news = store.fact("said"), set()
    recent = {key: time for key, time in before.items() if seconds(now) - time < _REMINDER_SECONDS}
    said = {key: time for key, time in recent.items() if key.startswith("warning")}
    for kind, messages in (("warning", warnings), ("failure", failures)):
        for message in messages:
            key = f"{kind} {_gist(message)}"
            if key not in recent and key not in said:
                news.add(message)
            said[key] = recent.get(key, seconds(now))
    if said != before:
        store.set_fact("said", said)
    return news


def _gist(message: str) -> str:
    """Without the amounts, times and numbered file names that differ from tick to tick."""
    return re.sub(r"(?:\S*\d\S*(?: (?:d|h|min|s|more)\b)?(?: and)?\s*)+", "", message)[:200]
