import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zlib import compress

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import services
from ticking import told

import tmanom
from tmanom.answers.silence import Silence
from tmanom.answers.store import Answers
from tmanom.classifier.model import VERSION as MODEL_VERSION
from tmanom.ingest.tables.parquet import FORMAT_VERSION as PARQUET_VERSION
from tmanom.monitor.state.ledger import Ledger
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.schema import FORMAT_VERSION as STATE_VERSION
from tmanom.monitor.state.state import State

V1, V2, V3 = (Path(__file__).with_name(name) for name in ("v1", "v2", "v3"))


def holds(now, then):
    """Later releases may add fields."""
    return now | then == now


@pytest.fixture
def monitor(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TMANOM_WEBHOOK_URL", raising=False)
    shutil.copy(V1 / "monitor.sqlite", tmp_path)
    return lambda *flags: json.loads(
        cli("monitor", "--state", tmp_path, "--format", "json", *flags).out
    )


def test_each_version_of_each_format_has_a_file_here():
    def parquet(path):
        return json.loads(pq.read_metadata(path).metadata[b"tmanom"])["version"]

    def state(path):
        return int.from_bytes(path.read_bytes()[60:64])  # where SQLite keeps user_version

    def model(path):
        return json.loads(path.read_text())["version"]

    for pattern, version_of, newest in [
        ("*.parquet", parquet, PARQUET_VERSION),
        ("*.sqlite", state, STATE_VERSION),
        ("model.json", model, MODEL_VERSION),
    ]:
        kept = set(map(version_of, V1.parent.glob(f"v*/{pattern}")))
        assert kept == set(range(1, newest + 1)), pattern


def test_a_converted_file_reads_as_it_did(cli):
    summary = json.loads(cli("inspect", V1 / "traffic.parquet", "--format", "json").out)
    assert holds(summary, json.loads((V1 / "inspect.json").read_text()))


def test_a_converted_file_keeps_its_packets_and_flows():
    table = tmanom.read(V2 / "traffic.parquet", measures="all")
    assert table.fillna(-1).to_dict("list") == {
        "A->B": [8000, 16000, 24000],
        "B->A": [4000, 4000, 4000],
        "A->B (packets/s)": [-1, 2, 3],
        "B->A (packets/s)": [-1, 1, 1],
        "A->B (flows/s)": [0.5, 0.25, 1],
        "B->A (flows/s)": [-1, -1, -1],
    }


def test_a_converted_file_of_series_needs_no_flag(cli):
    path = V3 / "series.parquet"
    assert json.loads(cli("inspect", path, "--format", "json").out)["of_series"]
    assert tmanom.read(path, measures="all").fillna(-1).to_dict("list") == {
        "Acme": [8000, 16000, 24000],
        "a->b": [4000, -1, 0],
        "Acme (packets/s)": [1, 2, 3],
        "a->b (packets/s)": [-1, -1, -1],
    }


def test_a_converted_file_of_interfaces_is_not_taken_for_flows(cli, tmp_path):
    assert json.loads(cli("inspect", V2 / "links.parquet", "--format", "json").out)["of_links"]
    (path := tmp_path / "map.csv").write_text("router,interface,neighbour\nlon,eth0,par\n")
    table = tmanom.read(V2 / "links.parquet", interface_map=path)
    assert table.to_dict("list") == {"lon->par": [240, 320], "par->lon": [80, 160]}


def test_a_model_still_labels():
    found = tmanom.detect(V1 / "traffic.parquet", model=V1 / "model.json", min_size="50%")
    assert [event.label for event in found.events] == ["spike", "spike"]


def test_a_state_keeps_its_events_and_undelivered_notices(monitor):
    then = json.loads((V1 / "events.json").read_text())["events"]
    assert all(holds(*pair) for pair in zip(monitor("--events")["events"], then, strict=True))
    assert monitor("--status")["undelivered"] == {"webhook": 3}


def test_a_state_goes_on_from_its_own_history(monitor, tmp_path):
    [opened] = monitor("--status")["events"]
    tmanom.read(V1 / "traffic.parquet")["2026-01-11 12:30":].to_parquet(tmp_path / "new.parquet")
    tick = monitor(tmp_path / "new.parquet", "--min-size", "20%", "--now", "2026-01-11T15:00Z")
    assert told(tick["events"]) == [("closed", "spike")]
    assert tick["events"][0]["id"] == opened["id"]
    assert tick["events"][0]["end"] == "2026-01-11T13:00:00+00:00"


def test_a_first_tick_that_fails_leaves_the_migrated_state_whole(monitor, tmp_path, monkeypatch):
    before = monitor("--events")["events"]
    monkeypatch.setattr("tmanom.monitor.tick.pull", lambda *_, **__: 1 / 0)
    tick = monitor(V1 / "traffic.parquet", "--min-size", "20%", "--now", "2026-01-11T13:00Z")
    assert told(tick["events"]) == [("opened", "stale-feed")]
    assert monitor("--events")["events"][:-1] == before


def test_a_state_adds_new_flow_records_to_its_unfinished_bins(monitor, cli, tmp_path):
    shutil.copy(V1 / "records.sqlite", tmp_path / "monitor.sqlite")
    header = "PEER_SRC_IP,PEER_DST_IP,TIMESTAMP_START,PACKETS,BYTES"
    (tmp_path / "late.csv").write_text(f"{header}\nA,B,1767226200,1,75000\n")
    now = pd.Timestamp("2026-01-01T00:16Z")
    assert cli("monitor", tmp_path / "late.csv", "--state", tmp_path, "--now", now).status == 0
    with open_store(tmp_path, write=False) as store:
        bins = State(store, now, ()).history.load(now.floor("D"), now)
    assert bins.values.tolist() == [[1000], [1000], [3000]]
    assert not bins.measures  # the late record is only a part of its bin


def _after_the_outage(folder):
    """Write the rest of the week, in which nothing reaches pop02 until 09:00."""
    frame = tmanom.read(V1 / "traffic.parquet")["2026-01-11 06:00":].copy()
    frame.loc[:"2026-01-11 08:30", frame.columns.str.endswith("pop02")] = 0
    frame.to_parquet(path := folder / "new.parquet")
    return path


def test_an_outage_that_version_1_closed_is_open_until_it_recovers(monitor, tmp_path):
    shutil.copy(V1 / "outage.sqlite", tmp_path / "monitor.sqlite")
    assert [event["where"] for event in monitor("--status")["events"]] == ["to pop02"]
    flags = (_after_the_outage(tmp_path), "--min-size", "5%", "--now")
    [opened] = monitor(*flags, "2026-01-11T07:00Z")["events"]
    assert (opened["where"], opened["start"]) == ("to pop02", "2026-01-08T12:00:00+00:00")
    [closed] = monitor(*flags, "2026-01-11T12:00Z")["events"]
    assert (closed["id"], closed["outcome"]) == (opened["id"], "recovered")


def test_version_2_keeps_its_events_and_an_outage_older_than_its_traffic(
    monitor, tmp_path, monkeypatch
):
    shutil.copy(V2 / "monitor.sqlite", tmp_path)
    then = json.loads((V2 / "events.json").read_text())["events"]
    assert all(holds(*pair) for pair in zip(monitor("--events")["events"], then, strict=True))
    flags = (_after_the_outage(tmp_path), "--history", "1d", "--min-size", "10%", "--now")
    posts = []
    with services.serving(lambda request: posts.append(request.body) or (200, "ok")) as url:
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", url)
        [closed] = monitor(*flags, "2026-01-11T12:00Z")["events"]
    assert (closed["id"], closed["outcome"]) == (then[0]["id"], "recovered")
    assert closed["end"] == "2026-01-11T09:00:00+00:00"
    spike = [each for each in json.loads(posts[0])["events"] if each["kind"] == "spike"]
    assert [each["change"] for each in spike] == ["opened", "escalated", "closed"]


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_monitor_of_links_closes_the_failure_that_it_had_open(
    cli, tmp_path, monkeypatch, has_cache
):
    monkeypatch.chdir(shutil.copytree(V2 / "links", tmp_path / "links"))
    if not has_cache:
        with closing(sqlite3.connect("monitor.sqlite")) as state, state:
            state.execute("DELETE FROM cache")
    flags = ["--links", "--routing", "topology.csv", "--min-size", "5%", "--format", "json"]
    run = cli("monitor", "loads.csv", "--state", ".", "--now", "2026-01-07T22:00Z", *flags)
    (event,) = json.loads(run.out)["events"]
    assert (event["id"], event["kind"]) == ("20260107T120000-1231b680", "link-failure")
    assert (event["change"], event["end"]) == ("closed", "2026-01-07T17:00:00+00:00")


def test_version_2_knows_its_old_files_and_reads_again_those_that_it_summed_together(tmp_path):
    shutil.copy(V2 / "monitor.sqlite", tmp_path)
    (kept := tmp_path / "kept.csv").touch()
    with closing(sqlite3.connect(tmp_path / "monitor.sqlite")) as state, state:
        stamps = np.array([[2, 20], [1, 10]], "<f8").tobytes()
        state.execute("REPLACE INTO old_files VALUES (?, ?, ?)", [b"x", compress(b"b/a"), stamps])
        state.execute("INSERT INTO files (path, modified, size) VALUES (?, 1, 1)", [bytes(kept)])
        files = json.dumps(["gone.csv", str(kept)])
        state.execute("INSERT INTO shares VALUES (1, ?, x'', 0, 0)", [files])
    with open_store(tmp_path, write=False) as store:
        stamps = [Ledger(store).stamp_of(path) for path in ("x/a", "x/b", str(kept))]
        [share] = State(store, pd.Timestamp(0, tz="UTC"), ()).shares.pending().values()
    assert (stamps, share.file) == ([(1, 10), (2, 20), None], str(kept))


def test_version_3_keeps_its_events_with_their_causes_and_answers(monitor, tmp_path):
    shutil.copytree(V3, tmp_path, dirs_exist_ok=True)
    [then] = json.loads((V3 / "events.json").read_text())["events"]
    assert then["mark"]["verdict"] == "acknowledged"
    assert then["contributors"][0]["match"]["src_port"] == 123
    [now] = monitor("--events")["events"]
    assert holds(now, then)
    assert monitor("--status")["undelivered"]["webhook"] > 0
    [silence], problems = Answers(tmp_path, Silence).read()
    assert (silence.end, problems) == (pd.Timestamp("2026-01-07T20:00Z"), [])

    flags = ["--bytes-column", "bytes", "--measures", "bits,packets", "--min-size", "10%"]
    [closed] = monitor(V3 / "later.csv", *flags, "--now", "2026-01-07T21:00Z")["events"]
    assert (closed["id"], closed["outcome"]) == (then["id"], "recovered")
    assert closed["contributors"][0]["match"] == then["contributors"][0]["match"]
    assert monitor("--status")["problems"] == []  # as an unreadable tracker would be
