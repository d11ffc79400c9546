"""Bad cells, samples and records. A command may stop at one; an unattended tick never does."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tmanom.errors import InputError

log = logging.getLogger(__name__)


class Reject(NamedTuple):
    """Pieces of one source that were left out for one reason."""

    source: str  # the file, server or exporter
    message: str  # names the source, the first piece and the fix
    pieces: int


_collected: ContextVar[list[Reject] | None] = ContextVar("rejects", default=None)


@contextmanager
def collecting_rejects() -> Iterator[list[Reject]]:
    """Within this block, readers leave out what is bad, list it here, and go on."""
    rejects: list[Reject] = []
    token = _collected.set(rejects)
    try:
        yield rejects
    finally:
        _collected.reset(token)


@contextmanager
def leaving_out(source: str) -> Iterator[None]:
    """For a part of `source` that the rest can do without: no fault within stops anything."""
    with collecting_rejects() as rejects:
        try:
            yield
        except InputError as error:
            rejects.append(Reject(source, str(error), 1))
    known = _collected.get() or []
    for each in rejects:
        if each not in known:
            leave_out(*each)


def refuse(source: str, message: str, pieces: int = 1) -> None:
    """For what the user can correct, such as a cell. If this returns, leave the pieces out."""
    if (rejects := _collected.get()) is None:
        raise InputError(message)
    rejects.append(Reject(source, message, pieces))


def leave_out(source: str, message: str, pieces: int = 1) -> None:
    """For what no user can correct, such as a router's record. No command stops for it."""
    if (rejects := _collected.get()) is None:
        log.warning("%s", message)
    else:
        rejects.append(Reject(source, message, pieces))


def pass_over(source: str, message: str, pieces: int = 1) -> None:
    """For what is usual in a saved file, but a sign of trouble in a feed. Only a tick lists it."""
    if (rejects := _collected.get()) is not None:
        rejects.append(Reject(source, message, pieces))
