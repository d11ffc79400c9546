import csv
import os
import random
import resource
import signal
import sys
import time

import numpy as np
import pandas as pd
import pytest
from ticking import CLOSED, FIRST, SPIKE, STEP, told, traffic

from tmanom.cli.main import main
from tmanom.monitor.state import journal
from tmanom.monitor.state.opening import open_store
from tmanom.output.events import CSV_COLUMNS

HOUR = pd.Timedelta(hours=1)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def _forked(noc, now, log, most_bytes=None):
    """Start a tick in a copy of this process, which has its imports done."""
    if child := os.fork():
        return child
    status = 70
    try:
        sys.stdout = sys.stderr = log.open("a")
        if most_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        where = [noc.source, "--state", noc.state, "--now", now, "--format", "csv"]
        sys.argv = ["tmanom", "monitor", *map(str, where), *noc.flags]
        main()
    except SystemExit as stop:
        status = stop.code or 0
        sys.stdout.flush()
    finally:
        os._exit(status)


def _status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _announced(log):
    rows = csv.reader(line for line in log.read_text().splitlines() if line.startswith("2026"))
    return [(row[0], row[len(CSV_COLUMNS)]) for row in rows]


@pytest.mark.slow
def test_ticks_killed_at_random_moments_lose_nothing(noc, tmp_path):
    frame, log, rng = traffic(), tmp_path / "mail", random.Random(0)
    noc.flags = ["--alarms-per-day", "10", "--history", "2d"]
    path = noc.save(frame)
    noc.tick(FIRST)
    killed, now, usual = 0, FIRST, 0.1
    while killed < 40:
        now += STEP
        began, child = time.monotonic(), _forked(noc, now, log)
        if (now - FIRST) // STEP % 10 == 1:  # some run to their end, to show how long that takes
            assert _status(child) == 0
            usual = time.monotonic() - began
            continue
        os.utime(path)
        time.sleep(rng.uniform(0.3, 1.1) * usual)
        os.kill(child, signal.SIGKILL)
        killed += _status(child) == -signal.SIGKILL
    assert _status(_forked(noc, now, log)) == 0
    noc.agrees_with_detect(noc.save(frame[frame.index < now]))
    events = noc.listed()["events"]
    expected = {(each["id"], "opened") for each in events}
    expected |= {(each["id"], "closed") for each in events if not each["ongoing"]}
    assert {each for each in _announced(log) if each[1] != "escalated"} == expected


def test_overlapping_ticks_announce_once(started, tmp_path):
    children = [_forked(started, CLOSED, tmp_path / "mail") for _ in range(4)]
    assert list(map(_status, children)) == [0] * 4
    assert [change for _, change in _announced(tmp_path / "mail")] == ["opened", "closed"]


def test_a_tick_gives_way_to_a_slow_one(started, monkeypatch):
    monkeypatch.setattr("tmanom.monitor.state.opening.WAIT_SECONDS", 0.01)
    with open_store(started.state, write=True) as held:
        held.commit()
        run = started.run(CLOSED)
    assert (run.status, run.out) == (0, "") and "still running" in run.err


def test_a_full_disk_loses_nothing(started, tmp_path):
    assert _status(_forked(started, CLOSED, tmp_path / "mail", most_bytes=9000)) == 1
    assert "free space" in (tmp_path / "mail").read_text()
    assert len(started.tick(CLOSED)) == 2


@pytest.mark.parametrize("harm", ["empty", "garbage", "cut", "newer"])
def test_damaged_or_newer_state_is_left_alone(started, harm):
    path = started.state / "monitor.sqlite"
    if harm == "newer":
        started.sql("PRAGMA user_version = 99")
    else:
        path.write_bytes(
            {"empty": b"", "garbage": b"x" * 5000, "cut": path.read_bytes()[:30000]}[harm]
        )
    before, run = path.read_bytes(), started.run(SPIKE)
    assert run.status == 1 and ("Upgrade" if harm == "newer" else "damaged") in run.err
    assert path.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("loses_tracker", [False, True])
def test_a_lost_cache_is_rebuilt_without_a_second_announcement(started, loses_tracker):
    notices = []
    for now in pd.date_range(SPIKE, SPIKE + 2 * HOUR, freq=2 * STEP):
        started.sql("UPDATE cache SET content = x'00'")
        if loses_tracker and now < SPIKE + HOUR / 2:  # its count of the hour away starts afresh
            started.sql("DELETE FROM tracker")
        notices += started.tick(now)
    assert told(notices) == [("opened", "spike"), ("closed", "spike")]
    started.agrees_with_detect(started.save(traffic()[:now]))


def test_a_damaged_tracker_is_named_and_its_events_keep_their_ids(started):
    [opened] = started.tick(SPIKE + STEP)
    started.sql("UPDATE tracker SET content = x'00'")
    run = started.run(SPIKE + 2 * STEP)
    assert (run.status, run.out) == (1, "") and "is damaged" in run.err
    [closed] = started.tick(CLOSED)
    assert (closed["id"], closed["end"]) == (opened["id"], (SPIKE + 2 * STEP).isoformat())


def test_a_long_silence_keeps_its_id_through_a_rebuild(noc):
    frame = traffic()
    frame.loc[FIRST : FIRST + 45 * HOUR, frame.columns.str.startswith("pop04")] = np.nan
    noc.save(frame)
    [opened] = noc.tick(FIRST - HOUR) + noc.tick(FIRST + 4 * STEP)
    noc.tick(FIRST + 40 * HOUR)
    noc.sql("DELETE FROM tracker")
    [closed] = noc.tick(FIRST + 41 * HOUR) + noc.tick(FIRST + 47 * HOUR)
    assert (closed["change"], closed["id"], closed["start"]) == (
        "closed",
        opened["id"],
        opened["start"],
    )


@pytest.mark.parametrize("change", [("--components", "2"), ("--timezone", "Asia/Tokyo")])
def test_changed_settings_wait_to_be_accepted(started, change):
    [opened] = started.tick(SPIKE + STEP)
    run = started.run(SPIKE + 5 * STEP, *change)
    assert run.status == 1 and f"{change[0]} was the default and is now {change[1]}" in run.err
    notices = started.tick(SPIKE + 5 * STEP, *change, "--accept-changes")
    notices += started.tick(CLOSED, *change)
    assert [(each["change"], each["id"]) for each in notices] == [("closed", opened["id"])]


@pytest.mark.slow
def test_the_state_is_bounded(noc, monkeypatch):
    monkeypatch.setattr(journal, "MAX_EVENTS", 3)
    frame = traffic()
    noc.flags = ["--history", "1d", "--alarms-per-day", "10"]
    noc.save(frame)
    notices = noc.ticks(frame.index[300], frame.index[-1] + STEP, every=57 * STEP)
    assert len(notices) > 12
    assert len([each for each in noc.listed()["events"] if not each["ongoing"]]) <= 4
    assert noc.sql("SELECT count(*) FROM bins")[0][0] <= 3 * 288 + 1
