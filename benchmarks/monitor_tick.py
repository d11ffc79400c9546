"""Time a tick without a refit beside bare imports: python benchmarks/monitor_tick.py [ROUNDS]."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from processes import python, tmanom

from tmanom.study.synth import synthesize

IMPORTS = ("-c", "import pandas, pyarrow.parquet, typer, rich.table")
STEP = pd.Timedelta(minutes=5)
YEAR = 365 * 288
RECENT = 600  # bins that have a file of their own; those before them share one


def save(frame, path, written):
    frame.to_parquet(path)
    os.utime(path, (written.timestamp(),) * 2)


def add_bin(frame, row, folder):
    start = frame.index[row]
    save(frame[row : row + 1], folder / f"tm-{start:%Y%m%d-%H%M}.parquet", start + STEP)


def add_old_files(frame, folder):
    """Only their names and times are a year's: a tick is not to open them."""
    for start in pd.date_range(end=frame.index[0] - pd.Timedelta(days=2), periods=YEAR, freq=STEP):
        path = folder / f"tm-{start:%Y%m%d-%H%M}.parquet"
        path.touch()
        os.utime(path, (start.timestamp(),) * 2)


def tick(folder, now):
    options = ["--state", f"{folder}-state", "--now", now.isoformat()]
    return python(*tmanom("monitor", folder, *options)).seconds


def main(rounds=9):
    frame = synthesize(nodes=12, days=15, incidents=0)[0].to_frame()
    first = 14 * 288 + 12
    with tempfile.TemporaryDirectory() as scratch:
        few, year = folders = [Path(scratch, name) for name in ("few", "year")]
        for folder in folders:
            folder.mkdir()
            save(frame[: first - RECENT], folder / "past.parquet", frame.index[first - RECENT])
        for row in range(first - RECENT, first):
            add_bin(frame, row, few)
            newest = max(few.iterdir())
            (year / newest.name).hardlink_to(newest)
        add_old_files(frame, year)
        for folder in folders:
            tick(folder, frame.index[first])

        times = []
        for row in range(first, first + rounds):
            for folder in folders:
                add_bin(frame, row, folder)
            bare = python(*IMPORTS).seconds
            times.append([bare, *(tick(each, frame.index[row + 1]) for each in folders)])
    imports, usual, crowded = map(median, zip(*times, strict=True))
    print(f"imports alone: {imports:.2f} s (medians of {rounds} rounds)")
    print(f"a tick at 144 flows: {usual:.2f} s, {usual / imports:.2f} times that (target: 2)")
    print(
        f"beside {YEAR:,} old files: {crowded:.2f} s, {crowded / imports:.2f} times the imports "
        f"(target: 2) and {crowded / usual:.2f} times the other tick"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
