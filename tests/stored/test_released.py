"""The states that each release wrote on Abilene's traffic."""

import json
import shutil

import pandas as pd
import pytest
from ticking import Noc

import tmanom

RELEASES = {"1.0.0": "3685986", "1.1.0": "dee4fb4"}


@pytest.fixture
def noc(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TMANOM_WEBHOOK_URL", raising=False)
    noc = Noc(cli, tmp_path)
    noc.flags = []
    return noc


def _opened(noc, folder):
    """Give `noc` a copy of that state, and return what is known of its release."""
    noc.state.mkdir()
    shutil.copyfile(folder / "monitor.sqlite", noc.state / "monitor.sqlite")
    return json.loads(folder.with_name("facts.json").read_text())


def _at(time):
    return pd.Timestamp(f"2004-03-{time}", tz="UTC")


@pytest.mark.parametrize("release", RELEASES)
def test_a_state_opens_whole_and_closes_its_open_event(noc, shared, release):
    folder = shared / "released" / RELEASES[release]
    facts, noc.source = _opened(noc, folder / "state"), folder / "traffic.parquet"
    for _ in ("as it was stored", "once a tick has migrated it"):
        assert {event["id"]: event["start"] for event in noc.listed()["events"]} == facts["events"]
        assert [event["id"] for event in noc.listed("--status")["events"]] == facts["open"]
        assert noc.tick(_at("11 04:10")) == []
    [closed] = noc.tick(_at("11 07:00"))
    assert ([closed["id"]], closed["outcome"]) == (facts["open"], "recovered")


def test_an_outage_older_than_the_history_closes_when_its_traffic_returns(noc, shared):
    key = _opened(noc, shared / "released" / RELEASES["1.1.0"] / "outage-state")["outage"]
    frame = tmanom.read(shared / "data/abilene-2004.parquet")[_at("12 01:00") : _at("13")].copy()
    frame.loc[: _at("12 09:55"), frame.columns.str.endswith("->IPLSng")] = 0
    noc.save(frame)
    noc.flags = ["--history", "3d"]

    def notices(time):
        return [notice for notice in noc.tick(_at(time)) if "IPLSng" in notice["where"]]

    assert (
        notices("12 10:00") == [] and noc.run(_at("12 10:00"), "--status", "--nagios").status == 2
    )
    [closed] = notices("12 20:00")
    assert (closed["id"], closed["outcome"]) == (key, "recovered")
    assert closed["end"] == _at("12 10:00").isoformat()
