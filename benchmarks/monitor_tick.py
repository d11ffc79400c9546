"""Time a tick without a refit, on a folder that gains a Parquet file a bin."""

import os
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from processes import Row, medians, python, tmanom

IMPORTS = ("-c", "import pandas, pyarrow.parquet, typer, rich.table")
STEP = timedelta(minutes=5)
DAY, YEAR, ROUNDS = 288, 365 * 288, 15


@dataclass
class Feed:
    folder: Path
    traffic: Any
    row: int  # the first that has no file yet

    @classmethod
    def of(cls, folder, nodes, days, files, measures=()):
        """`days` of history, whose last bins have `files` of their own."""
        from tmanom.study.synth import synthesize

        folder.mkdir()
        traffic, _ = synthesize(nodes=nodes, days=days + 0.15, incidents=0, measures=measures)
        feed = cls(folder, traffic, 0)
        for bins in (days * DAY + 12 - files, *[1] * files):
            feed.add(bins)
        return feed

    def add(self, bins):
        from tmanom.output.canonical import write_traffic

        new, self.row = self.traffic.rows(self.row, self.row + bins), self.row + bins
        write_traffic(new, path := self._path(new.start))
        os.utime(path, (new.end.timestamp(),) * 2)

    def add_old_files(self):
        """Only their names and times are a year's: a tick is not to open them."""
        last = self.traffic.start.to_pydatetime() - timedelta(days=2)
        for start in (last - STEP * age for age in range(YEAR)):
            (path := self._path(start)).touch()
            os.utime(path, (start.timestamp(),) * 2)

    def tick(self, *flags):
        self.add(1)
        now = self.traffic.time_of(self.row).isoformat()
        state = f"{self.folder}-state"
        return python(*tmanom("monitor", self.folder, "--state", state, "--now", now, *flags))

    def _path(self, start: datetime):
        return self.folder / f"tm-{start:%Y%m%d-%H%M}.parquet"


def rows(folder):
    few, year = (Feed.of(folder / name, 12, 14, 600) for name in ("few", "year"))
    year.add_old_files()
    # Without a refit, the length of the history costs a tick nothing.
    feeds = [few, year, Feed.of(folder / "wide", 100, 2, 2, ("packets", "flows"))]
    for feed in feeds:
        feed.tick()  # the first one fits
    turns = [[python(*IMPORTS), *(feed.tick() for feed in feeds)] for _ in range(ROUNDS)]
    imports, usual, crowded, wide = (cost.seconds for cost in medians(turns))
    beside = "Importing pandas, pyarrow, typer and rich"
    yield Row("A `monitor` tick without a refit, 144 flows", beside, usual, imports, 1.3)
    yield Row(f"The same, beside {YEAR:,} old files", "Those imports", crowded, imports, 1.3)
    yield Row("A tick at 10,000 flows in three measures", "The tick at 144", wide, usual, 3)
    yield from _page_rows(folder)


def _page_rows(folder):
    feeds = [Feed.of(folder / name, 12, 14, 2) for name in ("plain", "calm", "outage")]
    outage = feeds[-1]
    dark = [flow.destination == "pop03" for flow in outage.traffic.flows]
    outage.traffic.values[outage.row + 1 :, dark] = 0
    flags = [(), *(("--pages", f"{feed.folder}-pages") for feed in feeds[1:])]
    turns = [
        [feed.tick(*own) for feed, own in zip(feeds, flags, strict=True)] for _ in range(ROUNDS + 4)
    ]
    plain, calm, drawing = (run.seconds for run in medians(turns[4:]))
    yield Row("A tick with `--pages` and nothing open", "A tick without", calm, plain, 1.2)
    yield Row("A tick that draws an outage's page", "A tick without", drawing, plain, 3)
