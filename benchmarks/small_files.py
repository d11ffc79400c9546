"""Time reading a folder of one-row wide CSV files against `pandas.read_csv` of each.

Both sides run in this process, by turns, and CPU time is compared. pandas only parses each file;
tmanom also checks each cell, reads the times and puts the rows on one grid.
"""

import random
from datetime import datetime, timedelta
from statistics import median
from time import process_time

from processes import Row

FOLDERS = [(12, 288), (100, 6)]  # nodes, and files of five minutes each


def write_folder(folder, nodes, files):
    flows = [
        f"R{origin}->R{destination}" for origin in range(nodes) for destination in range(nodes)
    ]
    folder.mkdir()
    rng = random.Random(0)
    for place in range(files):
        time = datetime.fromisoformat("2026-03-14") + timedelta(minutes=5 * place)
        cells = ",".join(f"{rng.lognormvariate(16, 2):.1f}" for _ in flows)
        text = f"time,{','.join(flows)}\n{time},{cells}\n"
        (folder / f"{time:%Y%m%d-%H%M}.csv").write_text(text)


def read_in_pandas(folder):
    import pandas as pd

    for path in sorted(folder.iterdir()):
        pd.read_csv(path)


def seconds(read, folder):
    began = process_time()
    read(folder)
    return process_time() - began


def rows(scratch):
    import tmanom

    for nodes, files in FOLDERS:
        write_folder(folder := scratch / f"rows-{nodes}", nodes, files)
        turns = [
            [seconds(read, folder) for read in (tmanom.read, read_in_pandas)] for _ in range(3)
        ]
        ours, theirs = (median(costs) * 1000 / files for costs in zip(*turns, strict=True))
        work = f"Reading one-row CSV files of {nodes**2:,} flows, a file"
        yield Row(work, "`pandas.read_csv`", ours, theirs, 1, "ms")
