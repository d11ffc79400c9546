"""Spread work over the cores. The pieces are the caller's, so their number changes no result."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from threading import Thread, current_thread
from typing import Any, Generic, TypeVar

Block = TypeVar("Block")
Result = TypeVar("Result")

_CELLS_AT_ONCE = 1 << 25  # of all processes' matrices; larger ones keep threads busy anyway
_WORKER = "tmanom-worker"
_inherited: list[Callable[[], Any]] = []  # in a forked process, the jobs of its parent


class cached_property(Generic[Result]):  # noqa: N801
    """As in functools, where up to Python 3.11 all instances share a lock, and so take turns."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type) -> Result:
        found = vars(instance)[self._compute.__name__] = self._compute(instance)
        return found


def cores() -> int:
    """How many this thread may keep busy."""
    if _inherited or current_thread().name.startswith(_WORKER):  # its siblings have the others
        return 1
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return found or 1


def in_parallel(work: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """`work` for each block, in order, on threads: numpy frees the interpreter's lock."""
    blocks = list(blocks)
    if len(blocks) < 2 or (threads := min(cores(), len(blocks))) < 2:
        return [work(block) for block in blocks]
    with ThreadPoolExecutor(threads, _WORKER) as pool:
        return list(pool.map(work, blocks))


def in_processes(jobs: Sequence[Callable[[], Result]], cells: int) -> Iterator[Result]:
    """The result of each job, in order, for work that is mostly Python on a matrix of `cells`.

    A job may run in a fork, so it must return all that it changes. Only Linux forks safely.
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    count = min(cores(), len(jobs), _CELLS_AT_ONCE // max(cells, 1))
    if count < 2 or sys.platform != "linux" or multiprocessing.parent_process():
        yield from (job() for job in jobs)
        return
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _inherit, (jobs,)) as pool:
        with warnings.catch_warnings():  # of Arrow's idle threads, which no job needs
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            results = pool.map(_run_inherited, range(len(jobs)))
        yield from results


def _inherit(jobs: Sequence[Callable[[], Any]]) -> None:
    """Ready a fork, which ends in silence at Ctrl-C or when its parent does."""
    import multiprocessing

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    _inherited.extend(jobs)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=end_with_parent, daemon=True).start()


def _run_inherited(place: int) -> Any:
    return Context().run(_inherited[place])  # without the parent's progress bars


def runs(stop: int, size: int, first: int = 0) -> list[slice]:
    """`first` to `stop` in slices of `size`, at least 1."""
    size = max(size, 1)
    return [slice(each, min(each + size, stop)) for each in range(first, stop, size)]
