"""Spread blocks of array work over the cores. numpy frees the interpreter's lock as it works."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Block = TypeVar("Block")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """`work` for each block, in order. The blocks are the caller's, so cores change no result."""
    blocks = list(blocks)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if (threads := min(cores or 1, len(blocks))) < 2:
        return [work(block) for block in blocks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, blocks))


def runs(stop: int, size: int, first: int = 0) -> list[slice]:
    """`first` to `stop` in slices of `size`, at least 1."""
    size = max(size, 1)
    return [slice(each, min(each + size, stop)) for each in range(first, stop, size)]
