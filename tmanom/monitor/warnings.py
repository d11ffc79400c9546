"""Cron mails whatever a tick prints, so the same complaint is not made in every tick."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2s
from logging.handlers import BufferingHandler
from sys import maxsize
from typing import NamedTuple

import pandas as pd

from tmanom.monitor.state.store import Store, seconds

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
    for message in (each for each in messages if each.level >= logging.WARNING):
        key = _key(message)
        if key not in recent and key not in said:
            news.add(message)
        said[key] = recent.get(key, time)
    if said != before:
        store.set_fact("said", said)
    return news


def _key(message: Message) -> str:
    """Without the amounts and times that differ from tick to tick."""
    amounts = r"(?:\S*\d\S*(?: (?:d|h|min|s|more)\b)?(?: and)?\s*)+"
    gist = re.sub(amounts, "", message.text)[:200]
    if message.subject:  # there may be thousands, so these keys are short
        whole = f"{message.subject} {gist}".encode(errors="backslashreplace")
        gist = blake2s(whole, digest_size=8).hexdigest()
    return f"{'failure' if message.is_failure else 'warning'} {gist}"
