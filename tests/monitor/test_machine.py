"""A state machine that drives the monitor through the mishaps of a collector's folder.

TMANOM_MACHINE_RUNS=300 makes a longer search, with a new seed each time.
"""

import gzip
import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.monitor import clock
from tmanom.monitor.acceptance import accept_event
from tmanom.monitor.feed import listing
from tmanom.monitor.feed.readiness import BinReadiness
from tmanom.monitor.scoring import Scoring
from tmanom.monitor.state import state
from tmanom.monitor.state.store import Store
from tmanom.monitor.tick import Monitor
from tmanom.study.synth import synthesize
from tmanom.traffic.matrix import Flow

pytestmark = pytest.mark.slow

STEP, DAY = pd.Timedelta(minutes=30), pd.Timedelta(days=1)
START, HISTORY = pd.Timestamp("2025-01-08", tz="UTC"), 2 * DAY
DARK, NOTICED_AFTER = "pop02", 7 * STEP  # a stale feed takes longest
VEILS = (None, "missing", "frozen", "unread", "ahead", "counters")
RUNS = int(os.environ.get("TMANOM_MACHINE_RUNS", "0"))


@cache
def _week():
    frame = synthesize(nodes=3, days=7, incidents=0)[0].to_frame()
    return frame.resample(STEP).mean().round()


class Killed(BaseException):
    pass


class Told(NamedTuple):
    id: str
    change: str
    severity: str
    escalations: str = "0"


class Inbox:
    name, batch = "inbox", 3

    def __init__(self):
        self.is_dead, self.taken, self.may_repeat = False, [], set()

    def send(self, notices, status):
        if self.is_dead:
            raise InputError("the inbox is down.")
        self.taken += [Told(each.event.id, each.change, *each.stage.values()) for each in notices]


class Mishaps(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.folder, self.inbox = self.root / "traffic", Inbox()
        self.folder.mkdir()
        self.time = START  # the true one
        self.monitor_skew = self.collector_skew = pd.Timedelta(0)
        self.files, self.held, self.serial = [], [], 0
        self.unread = {}  # the bins in each file that no tick has seen
        self.owed, self.scored, self.uncommitted = set(), set(), set()
        self.seen, self.position, self.since = set(), START, START
        self.commits_left = self.status = self.ticked = None
        self.outage = self.veil = None  # since when DARK has been down, and what hides that
        self.has_been_dark = self.is_accepted = False
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr(state, "COMMIT_SECONDS", 0)
        self.patch.setattr(clock, "wall_clock", lambda: self.now)
        self.patch.setattr(listing, "WATCHED", 6)
        self._watch_scoring_and_commits()

    def _watch_scoring_and_commits(self):
        advance, commit = Scoring._advance, Store.commit

        def watched_advance(scoring, position, until):
            bins = scoring._state.history.load(position, until)
            if (went_on := advance(scoring, position, until)) and bins is not None:
                self.uncommitted.update(bins.times[bins.present])
            return went_on

        def mortal_commit(store):
            if self.commits_left is not None:
                self.commits_left -= 1
                if self.commits_left < 0:
                    raise Killed
            commit(store)
            self.scored |= self.uncommitted

        self.patch.setattr(Scoring, "_advance", watched_advance)
        self.patch.setattr(Store, "commit", mortal_commit)

    @property
    def now(self):
        return self.time + self.monitor_skew

    def _text(self, bins, surge=0):
        """The lines of a file, header first, for the bins that end at the collector's time."""
        times = pd.date_range(end=self.time + self.collector_skew - STEP, periods=bins, freq=STEP)
        week = _week()
        rows = week.iloc[(times - week.index[0]) // STEP % len(week)].set_axis(times)
        rows *= 1 + (self.time - START) // STEP % 97 / 10_000  # no two measurements are alike
        rows.iloc[:, 1] += surge
        if self.outage is not None:
            is_dark = rows.columns.str.endswith(DARK)
            shown = {"missing": float("nan"), "frozen": week.iloc[0, is_dark].to_numpy()}
            rows.loc[:, is_dark] = shown.get(self.veil, 0)
        if self.veil == "counters":
            rows = rows.mul((times - self.outage) / STEP, axis=0).abs() + 1e12
        rows = rows.rename_axis(index="time", columns="flow")
        if self.is_records:
            rows = (rows * STEP.seconds / 8).stack().dropna().rename("octets").reset_index("flow")
            rows[["origin", "destination"]] = rows.pop("flow").str.split("->", expand=True)
        return rows.to_csv(float_format="%.0f").splitlines(keepends=True), set(times)

    def _write(self, lines, times, path=None):
        if path is None:
            self.serial += 1
            self.files.append(path := self.folder / f"{self.serial:04}.csv")
        with path.open("a") as file:
            file.writelines(lines)
        os.utime(path, ((self.time + self.collector_skew).timestamp(),) * 2)
        self.unread.setdefault(path, set()).update(times)
        return path

    def _tick(self, commits=None):
        self.commits_left, self.uncommitted, taken = commits, set(), len(self.inbox.taken)
        position, since = self.position, self.since
        try:
            outcome = self.monitor.tick()
        except Killed:
            self.inbox.may_repeat.update(self.inbox.taken[taken:])
            self.owed.clear()  # what that tick had to say is lost with it
            self.seen.update(*self.unread.values())
            self.unread.clear()
            self.status, self.position = None, max(self.position, self.now)
            return
        self.status, self.ticked = outcome.status, self.time
        self.position = self.status.checkpoint.position or self.now
        self.since = max(self.status.checkpoint.scored_since or self.position, self.now - HISTORY)
        self.said = " ".join(each.text for each in outcome.messages)
        for path, times in self.unread.items():
            if str(path) not in self.said:
                # A verdict stands, and what is older than the first is only learned from.
                self.owed |= {
                    time
                    for time in times
                    if time >= position or (time >= since and time not in self.seen)
                }
            self.seen |= times
        self.unread.clear()
        if "clock went back" in self.said or "came late" in self.said:
            self.owed.clear()

    @initialize(
        is_records=st.sampled_from([False, False, True]),
        opening=st.sampled_from(["calm", "flood", "flood", *VEILS]),
    )
    def start(self, is_records, opening):
        self.is_records, self.growing = is_records, None
        self.monitor = Monitor(
            sources=[str(self.folder)],
            state=self.root / "state",
            reading=ReadOptions(bytes_column="octets" if is_records else None),
            settings=Settings.parse(DetectOptions(history="2d", min_size="20%")),
            readiness=BinReadiness(None, None),
            sinks=[self.inbox],
        )
        self._write(self._text(HISTORY // STEP)[0], ())
        self._tick()
        if opening in VEILS:
            self.collect(3, 0, "new", then_tick=True)
            self.go_dark(opening)
        elif opening == "flood":  # so that the mishaps befall an event that has escalated
            self.flood_that_grows(None)

    @rule(
        bins=st.sampled_from([1, 1, 2, 5]),
        surge=st.sampled_from([0, 0, 4e10]),
        how=st.sampled_from(["new", "new", "growing", "late"]),
        then_tick=st.sampled_from([True, True, False]),
    )
    def collect(self, bins, surge, how, then_tick):
        self.time += bins * STEP
        lines, times = self._text(bins, surge)
        if self.veil == "unread":
            (self.folder / f".{self.time:%j%H%M}.csv").write_text("".join(lines))
        elif how == "late":
            self.held.append((lines, times))
        elif how == "growing" and self.growing in self.files:
            self._write(lines[1:], times, self.growing)
        elif how == "growing":
            self.growing = self._write(lines, times)
        else:
            self._write(lines, times)
        if then_tick:
            self._tick()

    @rule(commits=st.none() | st.integers(0, 4))
    def flood_that_grows(self, commits):
        self.collect(1, 1e10, "new", then_tick=True)
        self.collect(1, 2e11, "new", then_tick=False)
        self._tick(commits)

    @precondition(lambda self: self.outage is None and self._sees_the_present())
    @rule(veil=st.sampled_from(VEILS))
    def go_dark(self, veil):
        self.outage, self.veil = self.time, veil
        if veil == "ahead":
            self.collector_skew = 18 * STEP
        for _ in range(2):
            self.collect(4, 0, "new", then_tick=True)

    def _sees_the_present(self):
        """On a history of sound traffic, since one that is mostly an outage makes that usual."""
        is_current = self.status and self.ticked == self.time and not self.status.blindness
        are_clocks_right = not (self.monitor_skew or self.collector_skew)
        return is_current and are_clocks_right and not self.has_been_dark

    @precondition(lambda self: self.outage is not None)
    @rule()
    def mend(self):
        self.outage = self.veil = None
        self.has_been_dark = True

    @precondition(lambda self: self.status and self.outage is not None)
    @invariant()
    def an_outage_is_announced_or_the_status_is_not_ok(self):
        if self.ticked - self.outage >= NOTICED_AFTER and not self.is_accepted:
            places = [notice.event.location for notice in self.status.firing]
            assert self.status.blindness or any(place.holds(Flow(DARK, DARK)) for place in places)

    @rule(commits=st.none() | st.integers(0, 4))
    def tick_or_be_killed(self, commits):
        self._tick(commits)

    @precondition(lambda self: self.held)
    @rule()
    def deliver_late(self):
        self._write(*self.held.pop())

    @precondition(lambda self: self.files)
    @rule(
        number=st.integers(1, 3),
        harm=st.sampled_from(["repeat", "pack", "delete", "cut", "junk", "cell", "empty"]),
    )
    def spoil(self, number, harm):
        path = self.files[-min(number, len(self.files))]
        text = path.read_text("latin-1")
        if harm == "repeat":
            self._write([text], ())
            return
        if harm == "pack":
            packed = self.folder / f"{path.name}.gz"
            packed.write_bytes(gzip.compress(path.read_bytes()))
            os.utime(packed, (path.stat().st_mtime,) * 2)
            return
        self.unread.pop(path, None)
        self.growing = None if path == self.growing else self.growing
        path.unlink()
        if harm == "delete":
            self.files.remove(path)
            return
        spoilt = {
            "cut": text[: len(text) * 3 // 4],
            "junk": "\0\x01\x02 core dump",
            "cell": text.replace("+00:00,", "+00:00,-", 1),
            "empty": "",
        }
        self._write([spoilt[harm]], (), path)

    @rule(weeks=st.sampled_from([0.1, 3]))
    def pause(self, weeks):
        self.time += (weeks * 7 * DAY).round(STEP)

    @rule(
        skew=st.sampled_from([0, 0, 4, -4, 48, -48, 48 * 400, -48 * 400]),
        who=st.sampled_from(["both", "both", "monitor", "collector"]),
    )
    def set_clock(self, skew, who):
        if who != "collector":
            self.monitor_skew = skew * STEP
        if who != "monitor":
            self.collector_skew = skew * STEP

    @precondition(lambda self: self.status and self.status.firing)
    @rule()
    def accept(self):
        self.commits_left = None
        self.is_accepted |= self.outage is not None
        accept_event(self.monitor.state, self.status.firing[0].event.id, self.now, [self.inbox])
        self._tick()

    @precondition(lambda self: self.status)
    @rule(table=st.sampled_from(["cache", "tracker"]))
    def lose(self, table):
        with closing(sqlite3.connect(self.root / "state/monitor.sqlite")) as database, database:
            database.execute(f"DELETE FROM {table}")

    @rule()
    def toggle_sink(self):
        self.inbox.is_dead = not self.inbox.is_dead

    @precondition(lambda self: self.status)
    @invariant()
    def nothing_fails_unexpectedly(self):
        assert "unexpectedly" not in self.said
        assert self.status.checkpoint.scoring_failure is None
        assert self.status.checkpoint.tick_failure is None

    @precondition(lambda self: self.status)
    @invariant()
    def every_complete_bin_is_scored_or_explained(self):
        checkpoint, now = self.status.checkpoint, self.status.now
        self.owed -= self.scored
        if checkpoint.learning:
            self.owed.clear()
        # The newest bin may wait for the next, and flow records for ten minutes more.
        ended = sorted(time for time in self.owed if time + 2 * STEP <= now)
        assert not ended[:-1]
        if self.status.not_scoring is None:
            assert any(now - 7 * STEP <= time <= now for time in self.scored)

    @precondition(lambda self: self.status)
    @invariant()
    def every_opened_event_is_closed_once(self):
        taken = self.inbox.taken
        assert {each for each, n in Counter(taken).items() if n > 1} <= self.inbox.may_repeat
        taken = [each[:2] for each in taken]
        opened = {key for key, change in taken if change == "opened"}
        closed = {key for key, change in taken if change == "closed"}
        assert closed <= opened
        assert all(taken.index((key, "opened")) < taken.index((key, "closed")) for key in closed)
        if not self.status.undelivered:
            assert opened - closed == {each.event.id for each in self.status.firing}

    @precondition(lambda self: self.status)
    @invariant()
    def an_event_escalates_upwards_and_eases_downwards_only_while_open(self):
        last = {}
        for told in dict.fromkeys(self.inbox.taken):
            before, last[told.id] = last.get(told.id), told
            assert (before is None) == (told.change == "opened")
            if before is not None:
                assert before.change != "closed"
                was, now = ((e.severity == "critical", int(e.escalations)) for e in (before, told))
                assert {"escalated": now > was, "eased": now < was}.get(told.change, now == was)
        for each in () if self.status.undelivered else self.status.firing:
            assert each.stage["severity"] == last[each.event.id].severity

    @precondition(lambda self: self.status)
    @invariant()
    def the_state_is_bounded(self):
        position = self.position.timestamp()
        kept = (HISTORY + 3 * DAY) // STEP
        assert self._count(f"bins WHERE start < {position} AND NOT misdated") <= kept
        assert self._count("bins WHERE misdated") <= kept
        assert self._count(f"share_bins WHERE start < {position}") == 0
        assert self._count("files") <= 2 * self.serial
        assert self._count("layouts") <= 4

    def _count(self, rows):
        with closing(sqlite3.connect(self.root / "state/monitor.sqlite")) as database:
            return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def teardown(self):
        """With the clocks right again, a little more than a day of traffic brings scoring back."""
        try:
            if self.files or self.held:
                self.monitor_skew = self.collector_skew = pd.Timedelta(0)
                self.inbox.is_dead, self.outage, self.veil = False, None, None
                self._tick()
                for bins in (3, DAY // STEP + 3, 3):
                    self.collect(bins, 0, "new", then_tick=True)
                    if self.status.not_scoring is None:
                        break
                    checkpoint = self.status.checkpoint
                    assert checkpoint.learning or checkpoint.ahead_until or bins > 3
                assert self.status.not_scoring is None and not self.status.undelivered
                self.every_opened_event_is_closed_once()
        finally:
            self.patch.undo()
            shutil.rmtree(self.root)


TestMishaps = Mishaps.TestCase
TestMishaps.settings = settings(
    max_examples=RUNS or 8,
    stateful_step_count=30,
    derandomize=not RUNS,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # a run is short enough to read, and slow to shrink
    suppress_health_check=list(HealthCheck),
)
