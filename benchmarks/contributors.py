"""Time `detect` on flow records with and without the search for contributors.

The records are one CSV file of a week with 20 incidents, which is the worst case: of many files,
only those near an event are read again.
"""

import os

from processes import Row, python, side_by_side, tmanom

RECORDS = 20_000_000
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


def rows(folder):
    records = folder / "attacks.csv"
    python("-c", GENERATE, records, RECORDS)
    yield from _compared("`detect`, 20 million flow records with 20 incidents", records)
    python("-c", SPOOF, records)
    yield from _compared("The same, and a flood from a million sources", records)
    records.unlink()


def _compared(work, records):
    os.sync()  # or writing the file out would slow the first runs
    detect = tmanom("detect", records, "--format", "json")
    ours, plain = side_by_side(detect, (*detect, "--no-contributors"))
    yield Row(work, "With `--no-contributors`", ours.seconds, plain.seconds, 2)
    yield Row("Its peak memory", "Likewise", ours.mebibytes, plain.mebibytes, None, "MiB")
