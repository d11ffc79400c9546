"""Measure whole processes side by side."""

import os
import subprocess
import sys
from time import perf_counter
from typing import NamedTuple

import numpy as np


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def python(*arguments):
    """The wall time and peak memory of one run of Python."""
    began, quiet = perf_counter(), subprocess.DEVNULL
    command = [sys.executable, *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=quiet, stderr=quiet).pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(perf_counter() - began, usage.ru_maxrss / 1024)


def tmanom(*arguments):
    return ("-m", "tmanom", *arguments)


def side_by_side(*commands, repeats=3):
    """Each command's median cost. They take turns, so that a busy spell slows them alike."""
    turns = [[python(*command) for command in commands] for _ in range(repeats)]
    return [Cost(*costs) for costs in np.median(turns, axis=0)]


def report(work, ours, theirs, target, unit="s"):
    print(
        f"{work:<58}{ours:8.2f} /{theirs:8.2f} {unit:<4}= {ours / theirs:5.2f}  (at most {target})",
        flush=True,
    )
