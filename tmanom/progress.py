"""Progress of long work. Silent until the command line asks for bars."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

T = TypeVar("T")
_terminal: ContextVar[Console | None] = ContextVar("terminal", default=None)
_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


def show_progress_on(terminal: Console) -> None:
    _terminal.set(terminal)


def track(steps: Sequence[T], description: str) -> Iterator[T]:
    """Yield `steps` under a progress bar; nested calls stack their bars."""
    terminal = _terminal.get()
    if terminal is None or len(steps) < 2:
        yield from steps
        return
    with _display(terminal) as bars:
        task = bars.add_task(description, total=len(steps))
        try:
            for step in steps:
                yield step
                bars.advance(task)
        finally:
            bars.remove_task(task)


@contextmanager
def _display(terminal: Console) -> Iterator[Progress]:
    from rich.progress import Progress

    if (outer := _bars.get()) is not None:
        yield outer
        return
    with Progress(console=terminal, transient=True, redirect_stdout=False) as bars:
        _bars.set(bars)
        try:
            yield bars
        finally:
            _bars.set(None)
