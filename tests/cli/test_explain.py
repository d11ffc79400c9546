import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import open_page
from scenes import at, during, flows_from, flows_to, network, total
from ticking import FIRST, SPIKE, STEP, Noc, traffic

import tmanom

ONSET = at(8, 14)
SINCE = ("--since", at(7).isoformat())
HOSTILE = "<b>[red]\x1b" + "long" * 12


def saved(frame, folder):
    frame.to_parquet(folder / "traffic.parquet")
    return folder / "traffic.parquet"


def explained(cli, *arguments):
    run = cli("explain", *arguments, "--format", "json")
    assert run.status == 0, run.err
    record = json.loads(run.out)
    tables = [pd.DataFrame(place["bins"]) for place in record["places"]]
    return record, [each.set_index(pd.to_datetime(each.pop("timestamp"))) for each in tables]


@pytest.fixture
def spikes(tmp_path):
    frame = network()
    for start, flow in ((at(7, 14), "A->B"), (at(7, 20), "C->D"), (ONSET, "A->B")):
        frame.loc[during(frame, start, "30min"), flow] += 0.3 * total(frame)
    frame = frame.rename(columns=lambda name: name.replace("A", HOSTILE))
    return saved(frame, tmp_path), *SINCE, "--min-size", "15%"


def test_a_spike_is_set_beside_earlier_days_and_earlier_events(cli, spikes):
    record, [bins] = explained(cli, *spikes, "--event", at(8, 14.25).isoformat())
    assert [each["start"] for each in record["earlier"]] == [at(7, 14).isoformat()]
    assert bins.index[0] == at(8, 10) and bins.index[-1] == at(8, 18.25)
    peak, clean = bins.loc[pd.Timestamp(record["event"]["peak_time"])], network()["A->B"]
    assert peak["expected_bps"] == pytest.approx(record["event"]["expected_bps"], 1e-3)
    assert peak["observed_bps"] > peak["upper_bps"] and peak["score"] > 1
    assert peak["day_before_bps"] > 0.3 * total(network())
    np.testing.assert_allclose(
        bins["week_before_bps"], clean[bins.index - pd.Timedelta("7D")], 1e-5
    )
    assert bins["observed_bps"].between(bins["lower_bps"], bins["upper_bps"]).mean() > 0.8


def test_the_terminal_form_fits_80_columns_and_names_stay_text(cli, spikes, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    out = cli("explain", *spikes, "--event", f"{ONSET:%Y%m%dt%H%M}").out
    assert max(map(len, out.splitlines())) <= 80 and "\x1b" not in out and "<b>[red]" in out
    for part in ("week before", "Flows that make up", "What tripped", f"{at(7, 14):%Y%m%dT%H%M}"):
        assert part in out
    highest = next(line for line in out.splitlines() if "●" in line[11:])
    [axis] = [line for line in out.splitlines() if line.startswith("      event")]
    assert axis[highest.index("●")] == "━"


def test_the_page_is_self_contained(cli, spikes, tmp_path):
    cli("explain", *spikes, "--event", ONSET.isoformat(), "--report", tmp_path / "event.html")
    page = open_page(tmp_path / "event.html")
    page.assert_self_contained()
    assert len(page.find("svg")) == 3 and not page.find("b")
    assert "<b>[red]" in page.text and "the week before" in page.text


def test_expected_stays_what_was_normal_through_a_long_outage(cli, tmp_path):
    frame, columns = network(days=12), flows_to(network(), "B")
    normal = frame[columns].sum(axis=1)
    frame.loc[during(frame, ONSET, "40h"), columns] = 0
    source = saved(frame, tmp_path)
    [drop] = [
        each
        for each in tmanom.detect(source, since=at(7)).events
        if each.start == ONSET and each.where == "to B"
    ]
    _, [bins] = explained(cli, source, *SINCE, "--event", drop.id)
    assert (bins["expected_bps"] / normal[bins.index]).between(0.6, 1.6).all()
    dark = bins[during(bins, ONSET, "40h")]
    assert len(dark) > 16 and (dark["observed_bps"] < dark["lower_bps"]).all()


def test_the_curve_is_the_baseline_that_the_event_was_followed_by(cli, tmp_path):
    frame = network()
    frame.loc[during(frame, ONSET, "6h"), flows_to(frame, "B")] *= 0.1
    source = saved(frame, tmp_path)
    events = tmanom.detect(source, since=at(7)).events
    [drop] = [event for event in events if (event.start, event.where) == (ONSET, "to B")]
    _, [bins] = explained(cli, source, *SINCE, "--event", drop.id)
    days = (bins.index + pd.Timedelta("7.5min") - pd.Timestamp(0, tz="UTC")) / pd.Timedelta("1D")
    np.testing.assert_allclose(
        bins["expected_bps"], drop.sides[0].baseline.at(days.to_numpy()), 1e-5
    )


def test_a_shift_shows_where_it_left_and_where_it_went(cli, tmp_path):
    frame = network()
    old, new = frame[flows_from(frame, "A")].median().nlargest(2).index
    inside = during(frame, ONSET, "1h")
    frame.loc[inside, new] += frame.loc[inside, old]
    frame.loc[inside, old] = 0
    record, (left, went) = explained(cli, saved(frame, tmp_path), *SINCE, "--event", str(ONSET))
    assert [place["name"] for place in record["places"]] == [old, new]
    assert left["observed_bps"][ONSET] < left["lower_bps"][ONSET]
    assert went["observed_bps"][ONSET] > went["upper_bps"][ONSET]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("--event", "20260113T1500-0"), 1, "The nearest are:\n  20260113T140000-"),
        (("--event", "soon"), 1, "The latest are:"),
        (("--event", "2026"), 2, "fits 3 events"),
        (("--event", "2026", "--state", "state"), 2, "--state holds the traffic"),
    ],
)
def test_a_mistake_is_named(cli, spikes, flags, status, cause):
    run = cli("explain", *spikes, *flags)
    assert (run.status, run.out) == (status, "") and cause in run.err


def test_a_state_is_read_while_a_tick_holds_it_and_left_as_it_was(cli, tmp_path):
    noc = Noc(cli, tmp_path)
    noc.save(traffic())
    noc.tick(FIRST)
    [notice] = noc.tick(SPIKE + 2 * STEP)
    flags, path = ("--state", noc.state, "--event", notice["id"]), noc.state / "monitor.sqlite"
    before = path.read_bytes()
    with closing(sqlite3.connect(path, isolation_level=None)) as tick:
        tick.execute("BEGIN IMMEDIATE")
        record, [bins] = explained(cli, *flags)
    assert record["event"]["ongoing"] and path.read_bytes() == before
    assert bins.index[-1] == SPIKE + STEP and bins["score"][SPIKE] > 1
    assert bins["observed_bps"][SPIKE] > bins["upper_bps"][SPIKE]

    noc.sql("DELETE FROM bins")
    run = cli("explain", *flags, "--report", tmp_path / "event.html")
    assert run.status == 0 and "no longer holds" in run.err and "pop01->pop02" in run.out


def test_a_state_of_the_first_format_is_explained_as_it_is(cli, tmp_path):
    stored = Path(__file__).parents[1] / "stored/v1/monitor.sqlite"
    copy = Path(shutil.copy(stored, tmp_path))
    record, [bins] = explained(cli, "--state", tmp_path, "--event", "2026-01-11T12:00")
    assert bins["observed_bps"].max() == pytest.approx(record["event"]["observed_bps"], 0.05)
    assert len(record["earlier"]) == 1 and copy.read_bytes() == stored.read_bytes()
