"""Time a sweep of 20 counts beside one detect: python benchmarks/sweep_cost.py FILE [REPEATS]."""

import resource
import subprocess
import sys
from time import perf_counter

import numpy as np

SWEEP = ("sweep-pcs", "--components", "1-20")
RUNS = {"detect": ("detect",), "sweep-pcs": SWEEP, "sweep-pcs --full": (*SWEEP, "--full")}


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(arguments, path):
    """Wall and CPU seconds of one whole process."""
    wall, cpu = perf_counter(), cpu_seconds()
    command = [sys.executable, "-m", "tmanom", *arguments, path, "--format", "json"]
    subprocess.run(command, check=True, capture_output=True)
    return perf_counter() - wall, cpu_seconds() - cpu


def main(path, repeats=3):
    # The commands take turns, so that a busy spell slows them alike.
    turns = [[measure(run, path) for run in RUNS.values()] for _ in range(int(repeats))]
    times = np.median(turns, axis=0)
    for name, (wall, cpu), ratios in zip(RUNS, times, times / times[0], strict=True):
        print(
            f"{name:<17} {wall:6.2f} s ({ratios[0]:4.1f} times detect), "
            f"CPU {cpu:6.2f} s ({ratios[1]:4.1f} times)" + " (target: 3)" * (name == "sweep-pcs")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
