"""Feeds that go on while part of them is missing, misdated or spoilt."""

import numpy as np
import pandas as pd
import pytest
from ticking import FIRST, STEP, between, traffic

DAY = pd.Timedelta(days=1)
CALM = FIRST - DAY / 4  # the hours from here hold no event


@pytest.fixture
def fed(noc):
    noc.save(between(traffic(), CALM - 1.1 * DAY, CALM), "past.parquet")
    assert noc.tick(CALM) == []
    return noc


def _bins(count):
    return between(traffic(), CALM, CALM + count * STEP).copy()


def _nagios(noc, now):
    return noc.cli("monitor", "--state", noc.state, "--status", "--nagios", "--now", now)


def test_it_is_not_ok_while_most_flows_have_no_values_though_every_router_reports(fed):
    frame = _bins(16)
    ring = [f"pop0{number}->pop0{number % 5 + 1}" for number in range(1, 6)]
    frame.loc[: CALM + 11 * STEP, frame.columns.difference(ring)] = np.nan
    fed.save(frame, "new.csv")
    fed.tick(CALM + 12 * STEP)
    check = _nagios(fed, CALM + 12 * STEP)
    assert check.status == 3
    assert "of the usual traffic is scored" in check.out
    assert fed.listed("--status")["coverage"] < 0.5

    fed.tick(CALM + 16 * STEP)
    assert _nagios(fed, CALM + 16 * STEP).status == 0


def test_a_silent_exporter_is_an_event_and_a_loss_of_coverage(fed):
    frame = _bins(12)
    is_silent = frame.columns.str.startswith(("pop01", "pop02"))
    heard = frame.iloc[-1, ~is_silent].sum() / frame.iloc[-1].sum()
    frame.loc[:, is_silent] = np.nan
    fed.save(frame, "new.csv")
    assert {each["kind"] for each in fed.tick(CALM + 12 * STEP)} == {"silent-exporter"}
    assert fed.listed("--status")["coverage"] == pytest.approx(heard, abs=0.05)


@pytest.mark.parametrize("present", [0, 1])
def test_rows_of_the_future_are_named_however_many_they_are(fed, present):
    fed.save(pd.concat([_bins(present), _bins(3).shift(freq=180 * DAY)]), "new.csv")
    run = fed.run(CALM + STEP)
    assert "new.csv" in run.err
    assert f"{CALM + 180 * DAY:%Y-%m-%d}" in run.err
    status = fed.listed("--status")
    assert status["rejected"] == 3
    assert pd.Timestamp(status["last_bin"]) == CALM + present * STEP


@pytest.mark.parametrize("junk", ["junk", "1.2.3", "17677878001767787800"])
def test_one_bad_time_in_a_long_table_of_one_bin_costs_one_row(fed, junk):
    rates = _bins(1).iloc[0]
    rows = [
        f"{CALM.timestamp():.0f},{flow.replace('->', ',')},{rates[flow]}" for flow in rates.index
    ]
    lines = ["time,origin,destination,bps", *rows, f"{junk},pop01,pop02,5"]
    (fed.folder / "new.csv").write_text("\n".join(lines))
    assert "new.csv" in fed.run(CALM + STEP).err
    status = fed.listed("--status")
    assert (status["rejected"], pd.Timestamp(status["last_bin"])) == (1, CALM + STEP)


def test_a_bare_routing_matrix_follows_the_order_of_the_tables(noc, tmp_path):
    frame = between(traffic(), CALM - 1.1 * DAY, CALM + STEP).iloc[:, ::-1]
    noc.save(frame, "all.csv")
    np.savetxt(tmp_path / "A.txt", np.eye(frame.shape[1])[:10], "%d")
    noc.flags += ["--routing", tmp_path / "A.txt"]
    runs = [noc.run(CALM), noc.run(CALM + STEP)]
    assert [run.status for run in runs] == [0, 0]
    assert pd.Timestamp(noc.listed("--status")["last_scored"]) == CALM + STEP


def test_a_frozen_feed_is_not_ok_until_a_value_changes(fed):
    frame = _bins(14)
    frame.iloc[:13] = frame.iloc[0].to_numpy()
    frame.iloc[5, 3] = np.nan
    fed.save(frame, "new.csv")
    fed.tick(CALM + 11 * STEP)
    run = fed.run(CALM + 12 * STEP)
    assert run.status == 1 and "frozen" in run.err
    assert fed.run(CALM + 13 * STEP).err == ""
    check = _nagios(fed, CALM + 13 * STEP)
    assert check.status == 3 and "frozen" in check.out
    assert not fed.listed("--status")["scoring"]

    fed.tick(CALM + 14 * STEP)
    assert fed.listed("--status")["problems"] == []


def test_traffic_that_has_been_constant_but_for_a_moment_is_ok(noc):
    frame = between(traffic(), CALM - 1.1 * DAY, CALM + STEP) * 0 + 1e8
    frame.iloc[100] *= 1.01
    noc.save(frame)
    noc.ticks(CALM, CALM + STEP)
    assert _nagios(noc, CALM + STEP).status == 0


def test_flows_that_are_missing_for_over_a_day_still_count(noc):
    frame = between(traffic(), CALM - 2.5 * DAY, CALM + DAY + STEP).copy()
    ring = [f"pop0{number}->pop0{number % 5 + 1}" for number in range(1, 6)]
    frame.loc[CALM:, frame.columns.difference(ring)] = np.nan
    noc.save(frame)
    noc.ticks(CALM, CALM + DAY, every=DAY)
    assert noc.listed("--status")["coverage"] < 0.5
    noc.tick(CALM + DAY + STEP)
    assert noc.listed("--status")["coverage"] < 0.5
    assert _nagios(noc, CALM + DAY + STEP).status == 3
