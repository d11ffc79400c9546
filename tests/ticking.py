"""Traffic with one known spike, and a way to tick through it."""

import json
import sqlite3
from contextlib import closing
from functools import cache

import pandas as pd

from tmanom.study.synth import synthesize

STEP = pd.Timedelta(minutes=5)
FIRST = pd.Timestamp("2026-01-07 22:00", tz="UTC")  # of the first tick
SPIKE = FIRST + 6 * STEP  # lasts two bins, which is too short for a page
CLOSED = SPIKE + 18 * STEP  # it has then stayed away for long enough
QUIET = ("--min-size", "20%")


@cache
def _frame():
    return synthesize(nodes=5, days=5, incidents=0)[0].to_frame()


def traffic():
    frame = _frame().copy()
    frame.loc[SPIKE : SPIKE + STEP, "pop01->pop02"] += 9e9
    return frame


def between(frame, start, end):
    return frame[(frame.index >= start) & (frame.index < end)]


def essence(events):
    return sorted(
        (each["id"], each["end"], each["kind"], each["ongoing"], round(each["peak_score"], 2))
        for each in events
    )


class Noc:
    """A folder of traffic and the state of a monitor that watches it."""

    def __init__(self, cli, folder):
        self.cli, self.folder, self.state = cli, folder / "traffic", folder / "state"
        self.folder.mkdir()
        self.source, self.flags = self.folder, [*QUIET]

    def save(self, frame, name="all.parquet"):
        path = self.folder / name
        frame.to_csv(path) if name.endswith(".csv") else frame.to_parquet(path)
        return path

    def run(self, now, *flags):
        when = ("--now", now.isoformat())
        return self.cli("monitor", self.source, "--state", self.state, *when, *self.flags, *flags)

    def tick(self, now, *flags):
        """The notices of a tick that has nothing to complain of."""
        run = self.run(now, "--format", "json", *flags)
        assert (run.status, run.err) == (0, ""), run.err
        return json.loads(run.out)["events"] if run.out else []

    def ticks(self, first, last, every=STEP):
        return [each for now in pd.date_range(first, last, freq=every) for each in self.tick(now)]

    def listed(self, what="--events"):
        return json.loads(self.cli("monitor", "--state", self.state, what, "--format", "json").out)

    def agrees_with_detect(self, source, *flags):
        status = self.listed("--status")
        since = ("--since", status["scored_since"])
        found = self.cli("detect", source, *since, "--format", "json", *self.flags, *flags)
        expected = json.loads(found.out)["events"]
        assert expected
        assert essence(self.listed()["events"]) == essence(expected)

    def sql(self, statement):
        with closing(sqlite3.connect(self.state / "monitor.sqlite")) as database, database:
            return database.execute(statement).fetchall()


def told(notices):
    return [(each["change"], each["kind"]) for each in notices]
