"""Notes that would otherwise be repeated for each of thousands of like files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_said: ContextVar[set[str] | None] = ContextVar("notes", default=None)


@contextmanager
def noting_once() -> Iterator[None]:
    """Within this block, `note_once` logs only the first note of each wording."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


def note_once(level: int, template: str, *arguments: object) -> None:
    said = _said.get()
    if said is None or template not in said:
        log.log(level, template, *arguments)
    if said is not None:
        said.add(template)
