import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from ticking import CLOSED, FIRST, QUIET, SPIKE, STEP, between, told, traffic

from tmanom.study.synth import synthesize

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
SPIKED = [("opened", "spike"), ("closed", "spike")]


def test_an_event_is_announced_as_it_opens_and_as_it_closes(started):
    assert started.ticks(FIRST, SPIKE) == []
    [opened] = started.tick(SPIKE + STEP)
    assert started.listed("--status")["events"][0]["id"] == opened["id"]
    [closed] = started.ticks(SPIKE + STEP, CLOSED)
    assert told([opened, closed]) == SPIKED
    assert (closed["id"], closed["end"]) == (opened["id"], (SPIKE + 2 * STEP).isoformat())
    assert (opened["ongoing"], closed["ongoing"]) == (True, False)


def test_the_first_tick_says_nothing_of_the_past(noc):
    noc.save(traffic())
    assert noc.ticks(SPIKE + 2 * HOUR, SPIKE + 2 * HOUR + STEP) == []
    assert noc.listed()["events"] == []


@pytest.mark.parametrize("form", ["table", "csv"])
def test_forms(started, form):
    assert started.run(SPIKE, "--format", form) == (0, "", "")
    out = started.run(CLOSED, "--format", form).out
    if form == "table":
        assert out.startswith("Opened and closed:") and out.count("pop01->pop02") == 1
    else:
        rows = list(csv.DictReader(io.StringIO(out)))
        assert told(rows) == SPIKED and rows[0]["flows"] == "pop01->pop02"
    for listing, word in (
        ("--events", "pop01->pop02"),
        ("--status", "id," * (form == "csv") or "tick"),
    ):
        assert (
            word in started.cli("monitor", "--state", started.state, listing, "--format", form).out
        )


def test_too_little_history_is_said_once_and_scoring_starts_by_itself(noc):
    noc.save(between(traffic(), FIRST - 23 * HOUR - 9 * STEP, FIRST + 5 * HOUR))
    assert "15 min more" in noc.run(FIRST).err
    assert told(noc.ticks(FIRST + STEP, CLOSED)) == SPIKED


def test_older_files_that_come_later_complete_the_history(noc):
    assert "no finished bin" in noc.run(FIRST - HOUR).err
    noc.save(between(traffic(), FIRST - 3 * HOUR, FIRST + HOUR), "new.parquet")
    noc.run(FIRST - STEP)
    assert noc.listed("--status")["learning"]
    noc.save(between(traffic(), FIRST - 9 * DAY, FIRST - 3 * HOUR), "old.parquet")
    assert noc.tick(FIRST) == []
    assert told(noc.tick(SPIKE + STEP)) == SPIKED[:1]


@pytest.mark.parametrize("method", ["cca", "pca", "deep-cca"])
def test_catching_up_over_gaps_and_refits_agrees_with_detect(noc, method):
    frame = traffic().drop(pd.date_range("2026-01-07 23:45", periods=5, freq=STEP, tz="UTC"))
    noc.flags = ["--method", method, "--history", "2d"]
    path = noc.save(frame)
    noc.ticks(FIRST, FIRST + 3 * HOUR, every=3 * STEP)
    noc.tick(frame.index[-1] + STEP)
    noc.agrees_with_detect(path)


@pytest.mark.slow
def test_a_week_of_abilene_tick_by_tick_agrees_with_detect(noc, shared):
    from tmanom.detector.options import DetectOptions
    from tmanom.detector.settings import Settings
    from tmanom.ingest.options import ReadOptions
    from tmanom.monitor.feed.readiness import BinReadiness
    from tmanom.monitor.tick import Monitor

    source, noc.flags = shared / "data/abilene-2004.parquet", []
    monitor = Monitor(
        sources=[str(source)],
        state=noc.state,
        reading=ReadOptions(),
        settings=Settings.parse(DetectOptions()),
        readiness=BinReadiness(None, None),
    )
    # Seven bins a tick, so that ticks end at every place in the detector's half hours.
    for now in pd.date_range("2004-03-08", "2004-03-15", freq=7 * STEP, tz="UTC"):
        monitor.tick(now)
    assert noc.listed("--status")["scored_since"] == "2004-03-08T00:00:00+00:00"
    noc.agrees_with_detect(source)


def test_a_stale_feed_is_one_event(noc):
    frame = traffic()
    noc.save(frame[frame.index < SPIKE])
    notices = noc.ticks(FIRST, SPIKE + 2 * HOUR, every=2 * STEP)
    assert told(notices) == [("opened", "stale-feed")]
    assert notices[0]["start"] == SPIKE.isoformat()
    noc.save(frame)
    assert told(noc.tick(SPIKE + 3 * HOUR)) == [*SPIKED, ("closed", "stale-feed")]


def _silence(frame, rows):
    frame.loc[rows, frame.columns.str.startswith("pop04")] = np.nan


def _resample(frame, rows):
    frame.loc[rows, frame.columns.str.startswith("pop04")] *= 10


def _retire(frame, rows):
    frame.loc[rows, frame.columns.str.contains("pop04")] = np.nan


def _install(frame, rows):
    frame.loc[rows, ["pop09->pop03", "pop03->pop09"]] = 4e8


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (_silence, "silent-exporter"),
        (_resample, "sampling-change"),
        (_retire, "retired-router"),
        (_install, "new-router"),
    ],
)
def test_broken_data_is_one_event_and_other_flows_are_still_scored(noc, change, kind):
    frame = traffic()
    noc.save(frame[frame.index < FIRST], "old.parquet")
    noc.tick(FIRST)
    change(frame, frame.index >= FIRST)
    noc.save(frame[frame.index >= FIRST].dropna(axis=1, how="all"))
    notices = noc.ticks(FIRST, FIRST + 2 * DAY, every=4 * HOUR)
    assert [each["kind"] for each in notices if each["change"] == "opened"] == [kind, "spike"]


@pytest.mark.parametrize("is_rotated", [False, True])
@pytest.mark.parametrize("night", ["2026-03-29", "2026-10-25"])
def test_a_clock_change_raises_nothing(noc, night, is_rotated):
    night = pd.Timestamp(night, tz="UTC")
    frame = synthesize(nodes=4, days=3, incidents=0, start=night - 2 * DAY)[0].to_frame()
    noc.flags += ["--timezone", "Europe/Paris"]
    for now in pd.date_range(night, periods=8, freq="20min"):
        so_far = frame[frame.index < now][-4 if is_rotated and now > night else 0 :]
        noc.save(so_far.tz_convert("Europe/Paris").tz_localize(None), "all.csv")
        assert noc.tick(now) == []
    assert noc.listed("--status")["scored_until"] == now.isoformat()


@pytest.mark.slow
def test_a_muted_event_is_listed_but_not_announced(started, tmp_path):
    model = tmp_path / "labels.json"
    assert started.cli("classify", started.folder, "--save", model).status == 0
    assert started.tick(CLOSED, "--model", model, "--mute", "spike") == []
    assert [each["label"] for each in started.listed()["events"]] == ["spike"]


def test_a_tick_imports_nothing_heavy(started):
    started.save(between(traffic(), FIRST, SPIKE), "more.csv")
    arguments = ["monitor", started.folder, "--state", started.state, "--now", SPIKE, *QUIET]
    command = [sys.executable, "-X", "importtime", "-m", "tmanom", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "tmanom.monitor.tick" in imported
    assert not imported & {"scipy", "duckdb", "requests", "matplotlib", "jinja2"}


def test_settings_come_from_a_file_and_flags_win(started, tmp_path):
    config = tmp_path / "tmanom.toml"
    text = 'sources = "traffic"\r\nState = "state"\r\nmin_size = "20%"\r\nformat = "csv"\r\n'
    config.write_text(text, "utf-8-sig")
    run = started.cli("monitor", "--now", CLOSED, "--format", "json", "--config", config)
    assert told(json.loads(run.out)["events"]) == SPIKED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('histroy = "7d"', "Did you mean history?"),
        ('components = "4"', "a whole number"),
        ("counters = 1", "true or false"),
        ('method = "svd"', "one of cca"),
        ("history = 7d", "line 1"),
        ('[detect]\nhistory = "7d"', "no sections"),
        ('min-size = "1%"\nmin_size = "2%"', "twice"),
    ],
)
def test_a_faulty_file_of_settings_is_refused(noc, tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    run = noc.run(FIRST, "--config", tmp_path / "bad.toml")
    assert run.status == 2 and message in run.err and not noc.state.exists()
