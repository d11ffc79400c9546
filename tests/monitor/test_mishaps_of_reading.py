"""Feeds that would be misread under default settings."""

import os

import numpy as np
import pandas as pd
from ticking import FIRST, SPIKE, STEP, between, told, traffic

from tmanom.monitor.feed import listing
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.state import State

DAY = pd.Timedelta(days=1)


def test_every_file_that_grows_is_read(noc, monkeypatch):
    for name in ("WATCHED", "_RETIRED_TOGETHER", "IN_TURN"):
        monkeypatch.setattr(listing, name, 1)
    frame, notices = between(traffic(), FIRST - 1.5 * DAY, SPIKE + DAY), []
    for now in (FIRST, FIRST + STEP, SPIKE + STEP):
        for number, flow in enumerate(frame):
            path = noc.save(frame.loc[frame.index < now, [flow]], f"{number}.csv")
            os.utime(path, (now.timestamp() + number / 1000,) * 2)
        notices += noc.tick(now)
    assert told(notices) == [("opened", "spike")]
    assert noc.listed("--status")["coverage"] == 1


def test_counters_in_files_of_a_few_rows_are_never_ok(noc):
    counters = (between(traffic(), FIRST - 1.5 * DAY, SPIKE).astype(float) * 300 / 8).cumsum()
    for _, rows in counters.groupby(counters.index.floor("2h")):
        noc.save(rows.round(), f"{rows.index[0]:%d%H}.csv")
    run = noc.run(SPIKE)
    assert run.status == 1 and "--counters" in run.err
    status = noc.cli("monitor", "--state", noc.state, "--status", "--nagios", "--now", SPIKE)
    assert status.status > 0


def test_the_wait_follows_the_length_of_records(noc):
    """Calm traffic, 40% of it in records that are exported every 30 minutes."""
    rng, rows, cut = np.random.default_rng(1), [], int(FIRST.timestamp())
    for router, hop in ((a, b) for a in "ABC" for b in "ABC" if a != b):
        for length, share, offset in [(300, 0.6, 0), *((1800, 0.4 / 6, 300 * n) for n in range(6))]:
            for start in range(cut - 129_600 + offset, cut + 7200, length):
                octets = int(1e8 * share * rng.lognormal(0, 0.04) * length)
                rows.append((start, start + length - 1, router, hop, octets))
    records = pd.DataFrame(rows, columns=["start", "end", "origin", "destination", "octets"])
    noc.flags += ["--bytes-column", "octets"]
    for before, now in zip([0, cut, cut + 1800], [cut, cut + 1800, cut + 3600], strict=True):
        own = records[records["end"].between(before, now - 1)].set_index("start")
        os.utime(noc.save(own, f"{now}.csv"), (now, now))
        assert noc.tick(pd.Timestamp(now + 90, unit="s", tz="UTC")) == []
    assert noc.listed("--status")["last_scored"] >= (FIRST + 3 * STEP).isoformat()


def test_a_customer_without_records_has_no_traffic(noc):
    frame = between(traffic(), FIRST - 1.5 * DAY, SPIKE)
    frame = frame[frame.sum().nlargest(5).index].set_axis(list("VWXYZ"), axis=1)
    frame.loc[FIRST:, "W"] = np.nan
    octets = (frame * 300 / 8).round().rename_axis(columns="customer").stack().dropna()
    records = octets.astype(int).rename("octets").reset_index("customer")
    noc.flags = ["--series", "--origin-column", "customer", "--bytes-column", "octets"]
    noc.save(records[records.index < FIRST], "past.csv")
    noc.tick(FIRST)
    noc.save(records[records.index >= FIRST], "new.csv")
    assert ("drop", "W") in [(event["kind"], event["where"]) for event in noc.tick(SPIKE)]


def test_counters_that_are_given_as_records_are_never_ok(noc):
    counters = (between(traffic(), SPIKE - DAY / 2, SPIKE).astype(float) * 300 / 8).cumsum()
    rows = counters.iloc[:, 1].round().to_frame("octets").assign(origin="A", destination="B")
    noc.save(rows, "polls.csv")
    noc.flags += ["--bytes-column", "octets"]
    run = noc.run(SPIKE)
    assert run.status == 1 and "--value-column in place of --bytes-column" in run.err


def test_a_later_copy_with_other_line_ends_counts_once(noc):
    rows = between(traffic(), SPIKE - DAY / 8, SPIKE).iloc[:, 1].round().to_frame("octets")
    path = noc.save(rows.assign(origin="A", destination="B"), "records.csv")
    noc.flags += ["--bytes-column", "octets"]
    noc.run(SPIKE)
    path.with_name("copy.csv").write_bytes(
        path.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    )
    noc.run(SPIKE)
    with open_store(noc.state, write=False) as store:
        stored = State(store, SPIKE, ()).history.load(rows.index[1], rows.index[-1])
    np.testing.assert_allclose(stored.values, rows[1:-1] * 8 / 300, rtol=1e-5)
