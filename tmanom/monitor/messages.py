"""What a tick complains of. Cron mails what it prints, so each complaint is made once."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from sys import maxsize
from typing import NamedTuple

import pandas as pd

from tmanom.errors import TmanomError
from tmanom.monitor.state.store import STATE_ERRORS, Store, seconds

_REMINDER_SECONDS = 7 * 86_400


class Message(NamedTuple):
    level: int  # of `logging`
    text: str
    subject: str = ""  # the file or exporter, since each is named even if its fault is known
    is_failure: bool = False  # it is given for as long as it lasts, so its end can be seen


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


def unsaid(store: Store, now: pd.Timestamp, messages: Sequence[Message]) -> set[Message]:
    """The warnings not given within a week. A failure that had ended is news when it is back."""
    before, news, time = store.fact("said"), set(), seconds(now)
    recent = {key: then for key, then in before.items() if abs(time - then) < _REMINDER_SECONDS}
    said = {key: then for key, then in recent.items() if key.startswith("warning")}
    for message in messages:
        if message.level < logging.WARNING:
            continue
        key = _key(message)
        if key not in recent and key not in said:
            news.add(message)
        said[key] = recent.get(key, time)
    store.set_fact("said", said)
    return news


def _key(message: Message) -> str:
    """Without the amounts and times that differ from tick to tick."""
    amounts = r"(?:\S*\d\S*(?: (?:d|h|min|s|more)\b)?(?: and)?\s*)+"
    gist = re.sub(amounts, "", message.text)[:200]
    return f"{'failure' if message.is_failure else 'warning'} {message.subject}{gist}"


def describe(error: Exception, work: str) -> str:
    """The message for `error`. One of the state itself is raised again: no part can go on."""
    if isinstance(error, STATE_ERRORS):
        raise error
    if isinstance(error, TmanomError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{work} ran out of memory. Give a shorter --history or a longer --step."
    if isinstance(error, OSError):
        return f"{work} failed: {error.strerror or error}."
    return f"{work} failed unexpectedly ({type(error).__name__}: {str(error)[:200]})."
