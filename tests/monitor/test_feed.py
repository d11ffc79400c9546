import gzip
import os

import numpy as np
import pandas as pd
import pytest
import services
from ticking import CLOSED, FIRST, SPIKE, STEP, between, told, traffic

from tmanom.monitor.feed import listing

SPIKED = [("opened", "spike"), ("closed", "spike")]


def _records(frame):
    """Each cell as two flow records, of which the second is exported a bin late."""
    cells = (frame * 300 / 8 / 2).round().rename_axis(columns="flow").stack().rename("octets")
    rows = cells[cells > 0].reset_index()
    rows[["origin", "destination"]] = rows.pop("flow").str.split("->", expand=True)
    late = rows.assign(exported=rows["timestamp"] + STEP)
    return pd.concat([rows.assign(exported=rows["timestamp"]), late]).set_index("exported")


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["rotated", "appended", "counters", "long"])
def test_files_that_come_a_bin_at_a_time(noc, tmp_path, habit):
    frame = traffic()
    frame = frame[frame.index < CLOSED]
    if habit == "counters":
        frame = (frame.astype(float) * 300 / 8).cumsum().round().shift(1, fill_value=0)
        noc.flags.append("--counters")
    elif habit == "long":
        frame = frame.rename_axis(columns="flow").stack().rename("bps").reset_index(level="flow")
    frame.to_csv(tmp_path / "whole.csv")
    notices = []
    for now in pd.date_range(FIRST, CLOSED, freq=STEP):
        if habit == "rotated":
            for path in noc.folder.iterdir():
                path.unlink()
        if habit == "appended" or now == FIRST:
            noc.save(frame[frame.index < now], "all.csv")
        else:
            noc.save(between(frame, now - STEP, now), f"{now:%H%M}.csv")
        notices += noc.tick(now)
    assert told(notices) == SPIKED
    noc.agrees_with_detect(tmp_path / "whole.csv")


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["deleted", "appended", "packed"])
def test_flow_records_add_up_once(noc, tmp_path, habit):
    frame = between(traffic(), FIRST - 300 * STEP, CLOSED + 3 * STEP)
    records = _records(frame).sort_index()
    records.to_csv(tmp_path / "whole.csv", index=False)
    noc.flags += ["--bytes-column", "octets"]
    notices = []
    for now in pd.date_range(FIRST, CLOSED, freq=2 * STEP):
        for path in noc.folder.glob("*.csv") if habit != "appended" else ():
            if habit == "packed":
                path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()
        whole = habit == "appended" or now == FIRST
        rows = between(records, frame.index[0] if whole else now - 2 * STEP, now)
        rows.to_csv(noc.folder / ("all.csv" if whole else f"{now:%H%M}.csv"), index=False)
        notices += noc.tick(now)
    assert told(notices) == SPIKED
    noc.agrees_with_detect(tmp_path / "whole.csv")


@pytest.mark.parametrize(
    ("share", "tick_after", "written_after"), [(0.9, 3, 2), (0.9, 6, 4), (0.5, 9, 8)]
)
def test_a_half_filled_bin_is_held_back(noc, share, tick_after, written_after):
    frame, minute = traffic(), pd.Timedelta(minutes=1)
    unfinished = frame[frame.index <= FIRST].copy()
    unfinished.iloc[-1] *= share
    written = (FIRST + written_after * minute).timestamp()
    os.utime(noc.save(unfinished), (written, written))
    assert noc.tick(FIRST) + noc.tick(FIRST + tick_after * minute) == []
    assert noc.listed("--status")["scored_since"] is None
    path = noc.save(frame[frame.index < CLOSED])
    assert told(noc.tick(CLOSED)) == SPIKED
    noc.agrees_with_detect(path)


def test_a_bad_file_is_named_once_and_holds_up_nothing(noc):
    frame = traffic()
    noc.save(frame[frame.index < FIRST])
    noc.tick(FIRST)
    (noc.folder / "bad.parquet").write_bytes(b"PAR1 cut short")
    noc.save(frame[frame.index >= FIRST], "rest.parquet")
    run = noc.run(SPIKE + STEP)
    assert run.status == 1 and "bad.parquet" in run.err and "pop01->pop02" in run.out
    assert noc.run(SPIKE + 2 * STEP) == (1, "", "")
    assert "bad.parquet" in noc.listed("--status")["problems"][0]
    written = (SPIKE + 3 * STEP).timestamp()
    os.utime(noc.folder / "bad.parquet", (written, written))
    assert noc.tick(SPIKE + 3 * STEP) == []  # it is being written


def test_a_warning_is_not_repeated(noc):
    frame, errors = traffic(), []
    for now in pd.date_range(FIRST, periods=3, freq=STEP):
        rows = between(frame, now - (300 if now == FIRST else 1) * STEP, now)
        noc.save(pd.concat([rows, rows[-1:]]), f"{now:%H%M}.csv")
        errors.append(noc.run(now).err)
    assert "duplicate" in errors[0] and errors[1:] == ["", ""]


@pytest.mark.parametrize("source", ["{folder}", "{folder}/*.parquet", ".", "*.parquet"])
def test_old_files_are_looked_at_in_turn(noc, monkeypatch, source):
    monkeypatch.chdir(noc.folder)
    noc.source = source.format(folder=noc.folder)
    for name, files in {"WATCHED": 4, "_RETIRED_TOGETHER": 2, "IN_TURN": 3}.items():
        monkeypatch.setattr(listing, name, files)
    frame = traffic()
    noc.state = noc.folder / "state"
    for number, rows in enumerate(np.array_split(np.flatnonzero(frame.index < FIRST), 12)):
        written = frame.index[rows[-1]].timestamp() + 300
        os.utime(noc.save(frame.iloc[rows], f"{number:02}.parquet"), (written, written))
    noc.tick(FIRST)
    assert len(noc.sql("SELECT path FROM files")) == 4
    noc.save(frame[frame.index >= FIRST], "00.parquet")
    assert noc.ticks(FIRST + STEP, FIRST + 3 * STEP) == []
    assert noc.listed("--status")["last_bin"] == (FIRST + 3 * STEP).isoformat()
    assert told(noc.tick(CLOSED)) == SPIKED


def test_a_prometheus_server_is_asked_for_what_is_new(noc, tmp_path):
    frame = between(traffic(), FIRST - 300 * STEP, CLOSED)
    lines = [
        'rate{{origin="{}",destination="{}"}} '.format(*flow.split("->")) + f"{rate!r} {time}"
        for flow, rates in frame.astype(float).items()
        for time, rate in zip(rates.index.as_unit("s").asi8, rates.tolist(), strict=True)
    ]
    (tmp_path / "metrics").write_text("\n".join([*lines, "# EOF\n"]))
    with services.prometheus(tmp_path, tmp_path / "metrics") as noc.source:
        noc.flags += ["--query", "rate", "--history", "2d"]
        assert told(noc.ticks(FIRST, CLOSED, every=2 * STEP)) == SPIKED
    noc.agrees_with_detect(noc.save(frame))
    run = noc.run(CLOSED + 12 * STEP)
    assert run.status == 1 and "cannot be reached" in run.err and "stale-feed" in run.out
