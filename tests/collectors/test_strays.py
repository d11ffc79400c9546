"""Flow records whose times cannot be right."""

import json

import pandas as pd
import pytest
from collected import MIDNIGHT, assert_same, bytes_of, pmacct, read, read_in_tick, read_whole, write

HOUR, DAY = 3600, 86_400
NOW = pd.Timestamp(MIDNIGHT + 600, unit="s", tz="UTC")


def steady(start, bins):
    times = range(start + 10, start + bins * 300, 300)
    return [(a, b, 1, time, time + 280, 10**6) for time in times for a in "AC" for b in "BDEF"]


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (180 * DAY, 180 * DAY + 9),
        (2 * DAY, 2 * DAY),
        (-49 * DAY, -49 * DAY),
        (-MIDNIGHT + 500, -MIDNIGHT + 600),
        (-MIDNIGHT, 20),
        (2**32 - MIDNIGHT, 2**32 - MIDNIGHT),
        (20 - 424_740, 20),
        (20 - 4_294_967, 20),
        (20, 20 + 4_294_967),
    ],
)
def test_a_stray_is_left_out_and_named(tmp_path, caplog, start, end):
    clean = read(pmacct(tmp_path / "clean.csv", *steady(0, 2)))
    path = pmacct(tmp_path / "flows.csv", ("192.0.2.9", "B", 1, start, end, 100), *steady(0, 2))
    assert_same(read(path), clean)
    assert "flows.csv: left out 1 record from 192.0.2.9" in caplog.text
    traffic, rejects = read_in_tick(path, now=NOW)
    assert_same(traffic, clean)
    assert [(each.source, each.pieces) for each in rejects] == [("192.0.2.9", 1)]


def test_a_stray_in_every_file_is_no_run_of_its_own(tmp_path):
    for start in range(0, 3 * HOUR, 300):
        stray = ("C", "B", 1, start + 180 * DAY, start + 180 * DAY, 100)
        pmacct(tmp_path / f"{start}.csv", *steady(start, 1), stray)
    assert len(read(tmp_path)) == 36


def test_a_tick_knows_a_file_that_holds_only_a_stray(tmp_path):
    path = pmacct(tmp_path / "flows.csv", ("C", "B", 1, 180 * DAY, 180 * DAY, 100))
    traffic, rejects = read_in_tick(path, now=NOW)
    assert traffic is None and "in the future" in rejects[0].message


def test_collection_that_resumes_after_weeks_is_kept(tmp_path, caplog):
    traffic = read(pmacct(tmp_path / "flows.csv", *steady(0, 50), *steady(21 * DAY, 1)))
    assert (traffic.present.sum(), caplog.text) == (51, "")


def test_a_long_record_makes_no_bin_count_as_collected(tmp_path):
    records = [*steady(0, 2), *steady(4 * HOUR, 2), ("A", "B", 1, -9 * HOUR, 4 * HOUR + 9, 99)]
    records.append(("C", "B", 1, 4 * HOUR, 9 * HOUR, 99))
    sizes = bytes_of(read_whole(pmacct(tmp_path / "flows.csv", *records)))
    assert sizes["A->D"] == sizes["C->D"] == [10**6] * 2 + [None] * 46 + [10**6]


def test_the_end_times_serve_where_the_start_times_are_wrong(tmp_path):
    path = pmacct(tmp_path / "flows", ("C", "B", 1, -(2**32) // 1000, 1, 5))
    assert bytes_of(read(path, time_column="timestamp_end")) == {"C->B": [5]}


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    ("time", "zero"),
    [
        (f"{MIDNIGHT}.000", "0.000"),
        ("2026-01-01 00:00:10.000", "0000-00-00 00:00:00.000"),
        ("2026-01-01 00:00:10.000", "1970-01-01 01:00:00.000"),
        ("2026-01-01 00:00:10.000", ""),
    ],
)
def test_a_record_with_no_time(tmp_path, caplog, place, time, zero):
    rows = [f"{time},{time},A,B,5"]
    rows.insert(place, f"{zero},{zero},192.0.2.2,B,60")
    path = write(tmp_path / "nf.csv", "firstSeen,lastSeen,routerIP,bgpNextIP,bytes", *rows)
    assert bytes_of(read(path)) == {"A->B": [5]}
    assert "from 192.0.2.2, with no time" in caplog.text


def test_a_json_record_with_no_time(tmp_path, caplog):
    record = {"sampler_address": "A", "bgp_next_hop": "B", "bytes": 5, "sampling_rate": 1}
    records = [record | {"sampler_address": "C"}, record | {"time_flow_start_ns": MIDNIGHT * 10**9}]
    assert bytes_of(read(write(tmp_path / "flows", *map(json.dumps, records)))) == {"A->B": [5]}
    assert "from C, with no time" in caplog.text


def test_a_clock_some_hours_ahead_does_not_hide_the_unfinished_bin(tmp_path):
    path = pmacct(tmp_path / "flows.csv", *steady(0, 9), ("C", "B", 1, 3 * HOUR, 3 * HOUR, 99))
    assert len(read_whole(path)) == 8


@pytest.mark.parametrize(
    ("separator", "row"),
    [
        (",", "1970-01-01 03:00:00,1970-01-01 03:00:00,C,B,1"),
        (",", f"{MIDNIGHT},{MIDNIGHT},C->,B,1"),
        (",", f"{MIDNIGHT},{MIDNIGHT},C,B,{2**64 - 1}"),
        (",", f'{MIDNIGHT},"{MIDNIGHT}'),
        (";", "noon,later,C,B,1"),
        (";", f"{MIDNIGHT},{MIDNIGHT},C,B,1,2,3"),
    ],
)
def test_a_tick_names_a_bad_row_once_and_reads_the_rest(tmp_path, separator, row):
    first, last = (f"{time},{time},A,B,5" for time in (MIDNIGHT, MIDNIGHT + 9))
    lines = ["firstSeen,lastSeen,routerIP,bgpNextIP,bytes", first, row, last]
    path = write(tmp_path / "nf.csv", *(line.replace(",", separator) for line in lines))
    traffic, rejects = read_in_tick(path, now=NOW)
    assert (bytes_of(traffic)["A->B"], len(rejects)) == ([10], 1)


def test_a_tick_gets_printable_names(tmp_path):
    path = pmacct(tmp_path / "flows.csv", ("A\x1b[2J", "B", 1, 0, 0, 5))
    assert bytes_of(read_in_tick(path, now=NOW)[0]) == {"A\\x1b[2J->B": [5]}
