"""The feed and the history carry packets and flows."""

import numpy as np
import pandas as pd
import pytest
from collected import MIDNIGHT, PMACCT, write
from ticking import FIRST, STEP, between, traffic

from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.state import State

BITS = between(traffic(), FIRST - pd.Timedelta(days=2), FIRST + 6 * STEP)
PACKETS = BITS / 6000


def stored(noc, since, until):
    with open_store(noc.state, write=False) as store:
        state = State(store, until, ())
        return state.history.load(since, until), state.checkpoint.position


def assert_holds_packets(noc, until):
    held, _ = stored(noc, BITS.index[0], until)
    np.testing.assert_allclose(held.values, BITS[: until - STEP], rtol=1e-6)
    np.testing.assert_allclose(held.measures["packets"], PACKETS[: until - STEP], rtol=1e-6)


@pytest.fixture
def packets(noc):
    """The folder of --packets, which lies within that of the traffic."""
    (folder := noc.folder / "packets").mkdir()
    noc.save(BITS)
    noc.flags += ["--packets", folder]
    return folder


def test_a_bin_waits_a_little_for_its_packets(noc, packets):
    PACKETS[: FIRST - STEP].to_parquet(packets / "old.parquet")
    assert noc.ticks(FIRST, FIRST + STEP) == []
    assert stored(noc, FIRST, FIRST + STEP)[1] == FIRST
    PACKETS[FIRST:FIRST].to_csv(packets / "late.csv")
    assert noc.tick(FIRST + 2 * STEP) == []
    assert stored(noc, FIRST, FIRST + STEP)[1] == FIRST + STEP
    assert_holds_packets(noc, FIRST + STEP)

    run = noc.run(now := FIRST + 5 * STEP)
    assert (run.status, run.out, stored(noc, FIRST, now)[1]) == (0, "", now)
    assert "scored without packets" in run.err
    PACKETS.to_parquet(packets / "old.parquet")
    (packets / "old.parquet").rename(packets / "all.parquet")
    assert noc.tick(now + STEP) == []
    assert_holds_packets(noc, now + STEP)


@pytest.mark.parametrize("fault", ["no file", "no folder", "another step"])
def test_packets_that_never_come_hold_nothing_up(noc, packets, fault):
    if fault == "no folder":
        packets.rmdir()
    elif fault == "another step":
        PACKETS[::2].to_csv(packets / "coarse.csv")
    for now in (FIRST, FIRST + STEP):
        run = noc.run(now)
        assert (run.status, stored(noc, FIRST, now)[1]) == (int(fault != "no file"), now)


def test_a_running_monitor_gains_and_drops_a_measure_without_a_word(noc, tmp_path):
    noc.save(BITS)
    assert noc.tick(FIRST) == []
    PACKETS.to_csv(tmp_path / "packets.csv")
    config = write(tmp_path / "tmanom.toml", 'packets = "packets.csv"')
    assert noc.tick(FIRST + STEP, "--config", config) == []
    assert_holds_packets(noc, FIRST + STEP)
    assert noc.tick(FIRST + 2 * STEP, "--config", config, "--measures", "bits") == []
    assert not stored(noc, FIRST, FIRST + STEP)[0].measures


def test_counts_beside_the_bits_are_stored(noc):
    noc.save(BITS.join(PACKETS.add_suffix(" (packets/s)")))
    assert noc.ticks(FIRST, FIRST + STEP) == []
    assert_holds_packets(noc, FIRST + STEP)


def test_records_add_up_and_a_partly_counted_bin_is_missing(noc):
    def collect(name, bins, size, *flags):
        starts = (MIDNIGHT + 300 * each for each in bins)
        write(noc.folder / name, PMACCT, *(f"A,B,1,{at},{at},300,{size}" for at in starts))
        assert noc.run(now, *flags).status == 0

    now = pd.Timestamp(MIDNIGHT + 1800, unit="s", tz="UTC")
    collect("1.csv", range(5), 75_000, "--measures", "bits")
    collect("2.csv", [0, 4, 5], 37_500)
    collect("3.csv", [5], 75_000)
    held, _ = stored(noc, now.floor("D"), now)
    assert held.values[:, 0].tolist() == [2000] * 4 + [3000] * 2
    np.testing.assert_allclose(held.measures["packets"][:, 0], [np.nan] * 5 + [2])
    np.testing.assert_allclose(held.measures["flows"][:, 0] * 300, [np.nan] * 5 + [2], rtol=1e-6)
