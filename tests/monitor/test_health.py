"""The status is never OK while the monitor cannot see, however that came about."""

import json
import os
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import requests
import services
from ticking import told

from tmanom.monitor.feed.stale import note_frozen
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.state import State
from tmanom.study.synth import synthesize

STEP, HOUR, DAY = pd.Timedelta(minutes=30), pd.Timedelta(hours=1), pd.Timedelta(days=1)
START = pd.Timestamp("2026-01-07 12:00", tz="UTC")  # of the mishap
LATE = START + 6 * DAY  # the state then has no bin from before it
OK, WARNING, CRITICAL, UNKNOWN = range(4)


@cache
def _calm():
    return synthesize(nodes=5, days=11, incidents=0)[0].to_frame().resample(STEP).mean()


@pytest.fixture
def frame(noc):
    noc.flags = ["--history", "2d", "--min-size", "20%", "--format", "json"]
    return _calm().copy()


def _flows(frame, pattern):
    return frame.columns.str.contains(pattern)


def _notices(noc, now, *flags):
    run = noc.run(now, *flags)
    return json.loads(run.out)["events"] if run.out else []


def _check(noc, now):
    return noc.cli("monitor", "--state", noc.state, "--status", "--nagios", "--now", now)


def _status_at(noc, *times):
    for now in times:
        noc.run(now)
    return _check(noc, times[-1]).status


def _accept_all(noc):
    for event in noc.listed("--status")["events"]:
        assert noc.cli("monitor", "--state", noc.state, "--accept", event["id"]).status == 0


def _lose(frame, flows):
    frame.loc[START:, flows] = np.nan


def _freeze(frame, flows):
    frame.loc[START:, flows] = frame.loc[START, flows].to_numpy()


def _darken(frame, flows):
    frame.loc[START:, flows] = 0


@pytest.mark.parametrize(
    ("mishap", "pattern", "status"),
    [
        (_lose, "->pop04", WARNING),
        (_lose, "->pop0[1235]", UNKNOWN),
        (_freeze, "pop02->", UNKNOWN),
        (_freeze, "->", CRITICAL),
        (_darken, "->pop04", CRITICAL),
    ],
)
@pytest.mark.slow
def test_a_mishap_outlasts_the_history_and_a_change_of_settings(
    noc, frame, mishap, pattern, status
):
    mishap(frame, _flows(frame, pattern))
    path = noc.save(frame)
    assert _status_at(noc, START - HOUR, START + 3 * HOUR, LATE) == status
    [event] = noc.listed("--status")["events"]

    path.unlink()
    noc.save(frame[LATE - 2 * DAY :].dropna(axis=1, how="all"), "rotated.parquet")
    noc.flags += ["--timezone", "Asia/Tokyo"]  # the stored traffic is then read anew
    noc.run(LATE + HOUR, "--accept-changes")
    assert _status_at(noc, LATE + 2 * HOUR, LATE + 3 * HOUR) == status
    assert event["id"] in [known["id"] for known in noc.listed("--status")["events"]]


@pytest.mark.parametrize("mishap", [_lose, _freeze, _darken])
@pytest.mark.parametrize("hours", [3, 30])
def test_a_mishap_from_before_the_first_tick_is_seen(noc, frame, mishap, hours):
    mishap(frame, _flows(frame, "pop02->"))
    noc.save(frame)
    noc.flags = ["--min-size", "20%"]
    assert _status_at(noc, START + hours * HOUR, START + (hours + 2) * HOUR) != OK


@pytest.mark.parametrize("mishap", [_lose, _freeze, _darken])
def test_a_mishap_within_an_excluded_window_is_seen_after_it(noc, frame, mishap):
    mishap(frame, _flows(frame, "->pop04"))
    noc.save(frame)
    noc.flags += ["--exclude", f"{START - HOUR:%FT%R}/9h"]
    assert _status_at(noc, START - 2 * HOUR, START + 6 * HOUR) == UNKNOWN
    assert _status_at(noc, START + 10 * HOUR) != OK


@pytest.mark.parametrize("how", ["accept", "mute"])
@pytest.mark.parametrize(("pattern", "status"), [("pop02->", OK), ("->pop0[1235]", UNKNOWN)])
@pytest.mark.slow
def test_a_person_can_write_off_a_router_but_not_most_of_the_network(
    noc, frame, tmp_path, how, pattern, status
):
    _lose(frame, _flows(frame, pattern))
    noc.save(frame)
    if how == "mute":
        (tmp_path / "rules.toml").write_text("[[rule]]\nname = 'quiet'\nmute = true")
        noc.flags += ["--rules", tmp_path / "rules.toml"]
    _status_at(noc, START - HOUR, START + 3 * HOUR)
    _accept_all(noc)
    assert _status_at(noc, LATE) == status
    assert ("no values" in _check(noc, LATE).out) == (how == "mute" or status == UNKNOWN)


@pytest.mark.parametrize("value", [np.nan, 0])
def test_what_was_accepted_is_news_when_it_comes_again(noc, frame, value):
    flows = _flows(frame, "pop02->")
    frame.loc[LATE : LATE + 5 * HOUR, flows] = frame.loc[LATE + DAY :, flows] = value
    noc.save(frame)
    noc.flags = ["--min-size", "20%"]
    assert _status_at(noc, LATE - HOUR, LATE + 3 * HOUR) != OK
    _accept_all(noc)
    assert _status_at(noc, LATE + DAY) == OK
    assert _status_at(noc, LATE + DAY + 3 * HOUR) != OK


def test_a_frozen_feed_is_a_notice_that_pages_and_ends(noc, frame):
    frame.iloc[:, 0] = frame.iloc[0, 0]  # a steady flow must not keep it frozen
    thawed = frame[START + 4 * HOUR :].copy()
    _freeze(frame, frame.columns)
    frame.loc[thawed.index] = thawed
    noc.save(frame)
    times = pd.date_range(START, START + 5 * HOUR, freq=STEP)
    notices = [notice for now in times for notice in _notices(noc, now)]
    assert [(notice["change"], notice["severity"]) for notice in notices] == [
        ("opened", "warning"),
        ("escalated", "critical"),
        ("closed", "critical"),
    ]
    assert "frozen" in notices[0]["summary"] and _check(noc, times[-1]).status == OK


def test_one_small_frozen_flow_is_not_ok_and_is_no_page(noc, frame):
    shares = frame.loc[START] / frame.loc[START].sum()
    _freeze(frame, [flow := shares[shares > 0.002].idxmin()])
    noc.save(frame)
    assert _status_at(noc, START, START + 2 * HOUR, START + 4 * HOUR) == UNKNOWN
    status = json.loads(noc.run(START + 4 * HOUR, "--status").out)
    assert status["scoring"] and flow in status["blindness"][0]


def test_an_accepted_frozen_feed_is_not_announced_again_and_is_not_ok(noc, frame):
    _freeze(frame, frame.columns)
    noc.save(frame)
    _status_at(noc, START, START + 2 * HOUR)
    _accept_all(noc)
    assert _notices(noc, START + 4 * HOUR) == [] and _check(noc, START + 4 * HOUR).status == UNKNOWN


def test_blindness_leads_the_line_and_outranks_a_warning(noc, frame):
    _lose(frame, _flows(frame, "pop02->"))
    frame.loc[START + 3 * HOUR :] = frame.loc[START + 3 * HOUR].to_numpy()
    noc.save(frame)
    assert _status_at(noc, START - HOUR, START + 2 * HOUR) == WARNING
    assert _status_at(noc, START + 5 * HOUR) == UNKNOWN
    assert _check(noc, START + 5 * HOUR).out.startswith("TMANOM UNKNOWN - The feed is frozen")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["abilene-2004", "geant-2005", "cesnet-2023-bits"])
def test_real_traffic_is_never_taken_for_frozen(noc, shared, name):
    frame = pd.read_parquet(shared / f"data/{name}.parquet").set_index("timestamp").iloc[:1500]
    noc.save(frame)
    noc.run(frame.index[-1], "--history", "30d")
    with open_store(noc.state, write=True) as store:
        state = State(store, frame.index[-1], ())
        for state.checkpoint.position in frame.index[20::3]:
            note_frozen(state, 14 * DAY)
            assert state.checkpoint.frozen is None


def test_local_times_that_lie_ahead_are_not_ok_until_their_zone_is_given(noc, frame):
    now = pd.Timestamp.now("UTC").floor(STEP)
    frame = frame[: 3 * 48].set_axis(pd.date_range(end=now - STEP, periods=3 * 48, freq=STEP))
    noc.save(frame.tz_convert("Asia/Tokyo").tz_localize(None), "local.csv")
    noc.run(now - 4 * HOUR)
    tick = ("monitor", noc.source, "--state", noc.state, *noc.flags)
    assert ("opened", "stale-feed") in told(json.loads(noc.cli(*tick).out)["events"])
    check = noc.cli("monitor", "--state", noc.state, "--status", "--nagios")
    assert check.status == UNKNOWN and "--timezone" in check.out
    mended = noc.cli(*tick, "--timezone", "Asia/Tokyo", "--accept-changes")
    assert ("closed", "stale-feed") in told(json.loads(mended.out)["events"])


def test_local_times_that_lie_behind_are_not_blamed_on_a_stopped_collector(noc, frame):
    local = frame[:START].tz_convert("America/New_York").tz_localize(None)
    os.utime(noc.save(local, "local.csv"), (START.timestamp(),) * 2)
    [notice] = _notices(noc, START)
    assert notice["kind"] == "stale-feed" and "--timezone" in notice["summary"]
    assert _status_at(noc, START + 3 * HOUR) == CRITICAL
    assert "has stopped" in _check(noc, START + 3 * HOUR).out


@pytest.mark.parametrize(
    ("ahead", "statuses"),
    [(slice(8, 9), [OK] * 7), (slice(0, 18), [UNKNOWN] + [CRITICAL] * 5 + [OK])],
    ids=["a stray row", "a zone that was put right"],
)
def test_rows_ahead_that_the_feed_has_left_behind_are_no_blindness(
    noc, frame, monkeypatch, ahead, statuses
):
    noc.save(frame[: START - 2 * STEP], "past.parquet")
    noc.run(START - STEP)
    os.utime(noc.save(frame[START:].iloc[ahead], "ahead.parquet"), (START.timestamp(),) * 2)
    (noc.folder / "past.parquet").unlink()
    seen = []
    for now in pd.date_range(START, periods=7, freq=STEP):
        path = noc.save(frame[now - STEP : now - STEP], f"{now:%H%M}.parquet")
        os.utime(path, (now.timestamp(),) * 2)
        monkeypatch.setattr("tmanom.monitor.clock.wall_clock", lambda now=now: now)
        seen.append(noc.cli("monitor", noc.source, "--state", noc.state, *noc.flags, "--nagios"))
    assert [run.status for run in seen] == statuses


def test_packets_that_have_stopped_are_not_ok(noc, frame, tmp_path):
    noc.save(frame)
    (frame[:START] / 6000).to_parquet(packets := tmp_path / "packets.parquet")
    noc.flags += ["--packets", packets]
    assert _status_at(noc, START - HOUR, START + HOUR) == OK
    assert _status_at(noc, START + 4 * HOUR) == _status_at(noc, LATE) == UNKNOWN
    assert "--packets has had nothing" in _check(noc, LATE).out


@pytest.mark.parametrize("part", ["tick.pull", "scoring.memory.save"])
def test_ticks_that_fail_still_serve_the_sinks(noc, frame, tmp_path, monkeypatch, part):
    _darken(frame, _flows(frame, "->pop04"))
    noc.save(frame)
    _status_at(noc, START - HOUR, START + 2 * HOUR)
    monkeypatch.setattr(f"tmanom.monitor.{part}", lambda *_, **__: 1 / 0)
    with services.alertmanager(tmp_path) as url:
        run = noc.run(START + 3 * HOUR, "--alertmanager", url, "--textfile", tmp_path / "t.prom")
        alerts = requests.get(f"{url}/api/v2/alerts", timeout=5).json()
    assert run.status == 1 and "ZeroDivisionError" in run.err
    assert {alert["labels"]["kind"] for alert in alerts} == {"drop", "stale-feed"}
    assert 'source_problems{monitor="t"} 1' in (tmp_path / "t.prom").read_text()
    monkeypatch.undo()
    assert told(_notices(noc, START + 4 * HOUR)) == [("closed", "stale-feed")]


@pytest.mark.parametrize("form", ["table", "json"])
def test_output_that_nobody_reads_stops_no_other_sink(noc, frame, tmp_path, form):
    _darken(frame, _flows(frame, "->pop04"))
    noc.save(frame)
    noc.run(START - HOUR)
    reader, writer = os.pipe()
    os.close(reader)
    words = ["monitor", noc.source, "--state", noc.state, "--now", START + HOUR, *noc.flags]
    words += ["--format", form, "--textfile", tmp_path / "t.prom"]
    subprocess.run([sys.executable, "-m", "tmanom", *map(str, words)], stdout=writer, stderr=writer)
    os.close(writer)
    assert "pop04" in (tmp_path / "t.prom").read_text()
    assert told(_notices(noc, START + HOUR)) == [("opened", "drop")]
