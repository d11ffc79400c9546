"""Measure whole processes side by side."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from time import perf_counter
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


class Row(NamedTuple):
    """Of the speed table."""

    work: str
    beside: str
    ours: float
    theirs: float
    aim: float | None  # the highest ratio that is good enough
    unit: str = "s"

    def __str__(self):
        ours, theirs = (
            f"{figure:,.{0 if figure >= 100 else 1 if figure >= 10 else 2}f} {self.unit}"
            for figure in (self.ours, self.theirs)
        )
        ratio = f"{self.ours / self.theirs:.2f}"
        return f"| {self.work} | {ours} | {self.beside} | {theirs} | {ratio} | {self.aim or ''} |"


def python(*arguments):
    """The wall time and peak memory of one run of Python. The peak starts at this process's."""
    command = [sys.executable, *map(str, arguments)]
    with TemporaryFile("w+") as errors:
        began = perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - began
        if status:
            errors.seek(0)
            sys.exit(f"failed: {' '.join(command)}\n{errors.read()}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def tmanom(*arguments):
    return ("-m", "tmanom", *arguments)


def medians(turns):
    """Each command's median cost, from turns in which each ran once."""
    return [Cost(*map(median, zip(*own, strict=True))) for own in zip(*turns, strict=True)]


def side_by_side(*commands, repeats=3):
    """Each command's median cost. They take turns, so that a busy spell slows them alike."""
    return medians([[python(*command) for command in commands] for _ in range(repeats)])


def synthetic(folder, nodes, days):
    path = folder / f"{nodes}-{days}.parquet"
    if not path.exists():
        python(*tmanom("synth", "-o", path, "--nodes", nodes, "--days", days))
    return path


def two_weeks(folder):
    """Abilene's file and its name, or where that is absent a synthetic one of its size."""
    data = Path(os.environ.get("TMANOM_DATA") or Path(__file__).parents[1] / "data/public")
    if (abilene := data / "abilene-2004.parquet").exists():
        return abilene, "two weeks of Abilene"
    return synthetic(folder, 12, 14), "two weeks of 144 synthetic flows"
