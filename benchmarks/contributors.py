"""What the search for contributors adds to `detect`: python benchmarks/contributors.py [RECORDS].

The records are one CSV file of a week with 20 incidents, which is the worst case: of many files,
only those near an event are read again. A second run adds a flood from a million sources.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import python, tmanom

GENERATE = """
import sys, pathlib
from tmanom.study.synth import synthesize
from tmanom.study.synth_records import KINDS, plan, write_records
traffic, _ = synthesize(nodes=4, days=7, incidents=0)
records_a_cell = -(-int(sys.argv[2]) // int((traffic.values > 0).sum()))
write_records(traffic, plan(traffic, KINDS, 20, 0), pathlib.Path(sys.argv[1]), 0, records_a_cell)
"""
SPOOF = """
import random, sys, ipaddress
random.seed(0)
with open(sys.argv[1], "a") as file:
    for number, source in enumerate(random.sample(range(1 << 24, 224 << 24), 1_000_000)):
        time = f"2026-01-07 09:{number % 15:02}:00"
        file.write(
            f"{time},{time},192.0.2.{1 + source % 4},192.0.2.1,0,65000,6,"
            f"{ipaddress.IPv4Address(source)},{1024 + source % 60000},100.64.0.9,80,......S.,"
            "1000,60000,1\\n"
        )
"""


def cost(*arguments):
    """Seconds of CPU time, and mebibytes at the peak."""
    before = sum(os.times()[2:4])
    peak = python(*tmanom("detect", *arguments, "--format", "json")).mebibytes
    return sum(os.times()[2:4]) - before, peak


def compare(title, path):
    (off, off_peak), (on, on_peak) = cost(path, "--no-contributors"), cost(path)
    print(
        f"{title}: {on:.1f} s of CPU against {off:.1f} s, {on / off:.2f} times; "
        f"{on_peak:.0f} MiB against {off_peak:.0f} MiB",
        flush=True,
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        records = Path(folder, "records.csv")
        python("-c", GENERATE, records, sys.argv[1] if sys.argv[1:] else 20_000_000)
        compare("20 incidents", records)
        python("-c", SPOOF, records)
        compare("and a million spoofed sources", records)
