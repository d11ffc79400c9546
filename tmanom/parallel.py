"""Spread work over the cores. The pieces are the caller's, so their number changes no result."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread
from typing import TypeVar

Block = TypeVar("Block")
Result = TypeVar("Result")

_WORKER = "tmanom-worker"


def cores() -> int:
    """How many this thread may keep busy."""
    if current_thread().name.startswith(_WORKER):  # its siblings have the others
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


def runs(stop: int, size: int, first: int = 0) -> list[slice]:
    """`first` to `stop` in slices of `size`, at least 1."""
    size = max(size, 1)
    return [slice(start, min(start + size, stop)) for start in range(first, stop, size)]
