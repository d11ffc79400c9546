"""Reading flags that were given and that no reader used. None is ignored in silence.

A reader calls `use` for the flags that it follows. Any other that was given gets a warning,
which quotes the flag's help to say what it is for.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields

from tmanom.ingest.options import ReadOptions
from tmanom.options import flag_name

log = logging.getLogger(__name__)

_used: ContextVar[set[str] | None] = ContextVar("used flags", default=None)


def use(*names: str) -> None:
    """Record that a reader follows these fields of `ReadOptions`, whether given or not."""
    if (used := _used.get()) is not None:
        used.update(names)


@contextmanager
def reporting_unused(options: ReadOptions, besides: Iterable[str] = ()) -> Iterator[None]:
    """Warn, as the block ends, of the flags that nothing in it used, `besides` those named.

    Blocks nest, and only the outermost reports, since it alone sees every file that is read.
    """
    if _used.get() is not None:
        yield
        return
    used = set(besides)
    token = _used.set(used)
    try:
        yield
    finally:
        _used.reset(token)
    for field in fields(options):
        if field.name not in used and getattr(options, field.name) not in (field.default, []):
            flag = flag_name(field.name)
            log.warning(
                "%s is not used for this input. Its purpose: %s", flag, field.metadata["help"]
            )
