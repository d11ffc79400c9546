"""Measure the speed table: python benchmarks/speed.py [ROWS...].

A run of all rows writes the table into docs/results.md; a run of some only prints them.
"""

import os
import platform
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import cca_fit
import contributors
import detect_cost
import flow_records
import monitor_tick
import small_files
from processes import python, tmanom, two_weeks

RESULTS = Path(__file__).parents[1] / "docs/results.md"
START, END = "<!-- speed -->", "<!-- /speed -->"
HEADING = "| Work | Cost | Beside | Its cost | Ratio | Aim |\n" + "| --- " * 6 + "|"
# Those that measure memory come first, while this process is still small.
ROWS = {
    "detect": detect_cost.small,
    "10000": detect_cost.large,
    "90000": detect_cost.huge,
    "links": detect_cost.links,
    "sweep": detect_cost.sweep,
    "records": flow_records.rows,
    "contributors": contributors.rows,
    "tick": monitor_tick.rows,
    "files": small_files.rows,
    "cca": cca_fit.rows,
}


def machine():
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(?m)^(.+?)\s*: (.+)", info.read_text())) if info.exists() else {}
    name = facts.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in facts:  # virtual machines give one name to many generations
        vectors = "with" if "avx512f" in facts["flags"] else "without"
        name += f" (family {facts['cpu family']}, model {facts['model']}, {vectors} AVX-512)"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"On {cores} cores of {name}, with Python {platform.python_version()}:"


def warm_up(folder):
    """Have both sides run from bytecode, as installed programs do, and choose their own threads."""
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    for name in ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_NUM_THREADS"):
        os.environ.pop(name, None)
    path = two_weeks(folder)[0]
    python(*tmanom("detect", path))
    python(detect_cost.PLAIN_PCA, path)


def main(names):
    if unknown := set(names) - set(ROWS):
        sys.exit(f"There is no row {unknown.pop()}. Choose from: {' '.join(ROWS)}.")
    began, lines = perf_counter(), [machine(), "", HEADING]
    print(*lines, sep="\n", flush=True)
    with TemporaryDirectory() as scratch:
        warm_up(Path(scratch))
        for name in (name for name in ROWS if name in names or not names):
            for row in ROWS[name](Path(scratch)):
                lines.append(str(row))
                print(row, flush=True)
    print(f"\nThat took {perf_counter() - began:.0f} s.")
    if not names:
        before, _, after = re.split(f"{START}|{END}", RESULTS.read_text(encoding="utf-8"))
        RESULTS.write_text("\n".join([before + START, *lines, END + after]), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
