"""Time reading a folder of one-row wide CSV files against `pandas.read_csv` of each.

    python benchmarks/small_files.py [--repeats 5]

Both sides run in this process, by turns, and CPU time is compared. pandas only parses each file;
tmanom also checks each cell, reads the times and puts the rows on one grid.
"""

import argparse
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from processes import report

import tmanom

FOLDERS = [(12, 288), (100, 24)]  # nodes, and files of five minutes each


def write_folder(folder, nodes, files):
    flows = [
        f"R{origin}->R{destination}" for origin in range(nodes) for destination in range(nodes)
    ]
    times = pd.date_range("2026-03-14", periods=files, freq="5min")
    rates = np.random.default_rng(0).lognormal(16, 2, (files, len(flows)))
    for time, row in zip(times, rates, strict=True):
        cells = ",".join(f"{rate:.1f}" for rate in row)
        Path(folder, f"{time:%Y%m%d-%H%M}.csv").write_text(
            f"time,{','.join(flows)}\n{time},{cells}\n"
        )


def read_in_pandas(folder):
    for path in sorted(Path(folder).iterdir()):
        pd.read_csv(path)


def seconds(read, folder):
    began = process_time()
    read(folder)
    return process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    for nodes, files in FOLDERS:
        with tempfile.TemporaryDirectory() as folder:
            write_folder(folder, nodes, files)
            readers = (tmanom.read, read_in_pandas)
            turns = [[seconds(read, folder) for read in readers] for _ in range(repeats)]
        ours, theirs = np.median(turns, axis=0) * 1000 / files
        report(f"a one-row file of {nodes**2:,} flows / pandas.read_csv", ours, theirs, 1, "ms")


if __name__ == "__main__":
    main()
