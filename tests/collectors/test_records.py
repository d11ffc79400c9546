import bz2
import gzip
import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from collected import (
    MIDNIGHT,
    PMACCT,
    bytes_of,
    pmacct,
    read,
    read_whole,
    spread_by_second,
    write,
)

from tmanom.errors import InputError, UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError
from tmanom.ingest.records.columns import holds_records
from tmanom.ingest.records.files import read_each_file

ONE = ("A", "B", 1, 0, 0, 300)


def random_records(count, seconds):
    rng = np.random.default_rng(5)
    ends = np.sort(rng.integers(1000, seconds, count))
    lengths = rng.choice([0, 1, 20, 300, 900], count)
    return [
        (*rng.choice(list("ABCDE"), 2), rng.choice([1, 100]), end - length, end, rng.integers(9999))
        for end, length in zip(ends, lengths, strict=True)
    ]


def test_sums_match_a_count_of_each_second(tmp_path):
    records = random_records(600, 6000)
    traffic = read(pmacct(tmp_path / "flows.csv", *records))
    scaled = [(f"{a}->{b}", start, end, rate * size) for a, b, rate, start, end, size in records]
    expected = spread_by_second(scaled, 20)
    assert len(traffic) == 20
    for flow, column in zip(traffic.flows, traffic.values.T, strict=True):
        np.testing.assert_allclose(np.nan_to_num(column) * 300 / 8, expected[str(flow)], rtol=1e-6)


def test_a_record_of_22_hours_is_spread_over_them(tmp_path):
    path = pmacct(tmp_path / "flows.csv", ("A", "B", 1, 150, 150 + 22 * 3600, 22 * 3600))
    assert bytes_of(read(path)) == {"A->B": [150, *[300] * 263, 150]}


def test_an_absent_pair_is_zero_but_a_silent_exporter_is_missing(tmp_path):
    ends = [("A", "B", 0), ("A", "C", 0), ("C", "A", 0), ("A", "B", 300), ("C", "A", 900)]
    path = pmacct(tmp_path / "flows.csv", *((a, b, 1, time, time, 7) for a, b, time in ends))
    assert bytes_of(read(path)) == {
        "A->B": [7, 7, None, None],
        "A->C": [7, 0, None, None],
        "C->A": [7, None, None, 7],
    }


def test_a_quiet_origin_is_zero_if_it_is_not_the_exporter(tmp_path):
    rows = [f"R,{source},9,{MIDNIGHT + time},5" for source, time in [(1, 0), (2, 300)]]
    path = write(tmp_path / "as.csv", "PEER_SRC_IP,SRC_AS,DST_AS,TIMESTAMP_START,BYTES", *rows)
    assert bytes_of(read(path, origin_column="src_as")) == {"1->9": [5, 0], "2->9": [0, 5]}


def test_each_record_has_its_own_sampling_rate(tmp_path):
    path = pmacct(tmp_path / "flows.csv", ("A", "B", 100, 0, 0, 5), ("A", "B", 1000, 9, 9, 5))
    assert bytes_of(read(path, sampling_rate=["7"])) == {"A->B": [5500]}


def test_a_missing_sampling_rate_is_named_and_can_be_given(tmp_path, caplog):
    path = pmacct(tmp_path / "flows.csv", ("10.0.0.1", "B", 0, 0, 0, 5), ("C", "B", 0, 0, 0, 5))
    assert bytes_of(read(path)) == {"10.0.0.1->B": [5], "C->B": [5]}
    assert "10.0.0.1, C sent records with no sampling rate" in caplog.text
    caplog.clear()
    given = read(path, sampling_rate=["10", "::ffff:10.0.0.1=1:100"])
    assert bytes_of(given) == {"10.0.0.1->B": [500], "C->B": [50]}
    assert "sampling" not in caplog.text
    with pytest.raises(UsageError, match="--sampling-rate"):
        read(path, sampling_rate=["0"])


def test_files_added_one_by_one_give_the_matrix_of_one_read(tmp_path):
    records = random_records(120, 9000)
    paths = [pmacct(tmp_path / f"{at}.csv", *records[at : at + 15]) for at in range(0, 120, 15)]
    whole = read(*paths)
    shares = read_each_file([*map(Document.of, paths)], Context(), whole.flows)
    total = pd.concat([share.to_frame() for share in shares.values()]).groupby(level=0)
    assert len(shares) == 8 and np.isnan(whole.values).any() and (whole.values == 0).any()
    np.testing.assert_allclose(total.sum(min_count=1), whole.to_frame(), rtol=1e-6)


def test_partly_covered_bins_can_be_left_out(tmp_path):
    steady = [("A", "B", 1, end - 60, end, 6000) for end in range(7350, 30_150, 60)]
    traffic = read(pmacct(tmp_path / "flows.csv", ("A", "B", 1, 0, 7400, 74), *steady))
    assert len(traffic) == 101
    assert bytes_of(read_whole(tmp_path / "flows.csv")) == {"A->B": [30_000] * 75}


@pytest.mark.parametrize(
    "name",
    ["tm-20260101-0105.csv", "2026-01-01_01-05.csv", "2026/01/01/0105.csv", "1767225900.csv"],
)
def test_pmacct_has_the_time_in_the_name(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ["--START (7)--", "PEER_SRC_IP,PEER_DST_IP,PACKETS,BYTES", "A,B,1,5", "--END (7)--"]
    traffic = read(write(path, *rows, *rows), timezone="Europe/Paris")
    assert (traffic.start.timestamp(), bytes_of(traffic)) == (MIDNIGHT + 300, {"A->B": [10]})


def test_pmacct_without_any_time_says_how_to_get_one(tmp_path):
    with pytest.raises(InputError, match="print_history"):
        read(write(tmp_path / "tm.csv", "SRC_AS,DST_AS,PACKETS,BYTES", "1,2,1,5"))


def test_longer_intervals_become_the_step(tmp_path):
    for time in ("0000", "0015", "0045"):
        write(tmp_path / f"tm-20260101-{time}.csv", "SRC_AS,DST_AS,PACKETS,BYTES", "1,2,1,900")
    traffic = read(tmp_path)
    assert traffic.step == pd.Timedelta("15min")
    assert bytes_of(traffic) == {"1->2": [900, 900, None, 900]}


@pytest.mark.parametrize(
    ("day", "hours", "missing"), [("2026-03-29", 23, 0), ("2026-10-25", 25, 24)]
)
def test_local_times_across_a_clock_change(tmp_path, caplog, day, hours, missing):
    times = pd.date_range(day, periods=hours * 12 + 1, freq="5min", tz="Europe/Paris")
    clock = times.tz_localize(None)
    rows = [f"A,B,1,{start},{end},1,300" for start, end in pairwise(clock)]
    traffic = read(write(tmp_path / "flows.csv", PMACCT, *rows), timezone="Europe/Paris")
    sizes = bytes_of(traffic)["A->B"]
    assert (traffic.start, len(sizes), sizes.count(None)) == (times[0], hours * 12, missing)
    assert max(filter(None, sizes)) == 300
    assert ("came twice" in caplog.text) == bool(missing)


@pytest.mark.parametrize(
    "record",
    [
        {"sampler_address": "A", "bgp_next_hop": "10.0.0.1", "bytes": 3, "sampling_rate": 10}
        | {"time_flow_start_ns": (MIDNIGHT + 290) * 10**9}
        | {"time_flow_end_ns": (MIDNIGHT + 320) * 10**9},
        {"SamplerAddress": "A", "BgpNextHop": [10, 0, 0, 1], "Bytes": 3, "SamplingRate": 10}
        | {"TimeFlowStart": MIDNIGHT + 290, "TimeFlowEnd": MIDNIGHT + 320},
    ],
)
def test_both_versions_of_goflow2_with_a_half_written_line(tmp_path, caplog, record):
    line = json.dumps(record)
    assert bytes_of(read(write(tmp_path / "flows", line, line[:40]))) == {"A->10.0.0.1": [10, 20]}
    assert "cut short" in caplog.text


def test_nfdump_without_a_router_gives_the_command(tmp_path):
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
    path = write(tmp_path / "nf.csv", header, "2026-01-01 00:04:50.000,30.000,6,::1,1,::2,2,1,30,1")
    with pytest.raises(InputError, match="-o 'csv:%tsr,%ter,%ra,%nhb"):
        read(path)
    by_address = read(path, origin_column="srcAddr", destination_column="dstAddr")
    assert bytes_of(by_address) == {"::1->::2": [10, 20]}


@pytest.mark.parametrize(
    "lines", [["No matching flows"], [PMACCT], ['{"event_type": "purge_init", "writer_id": "a/1"}']]
)
def test_an_empty_interval_adds_nothing(tmp_path, lines):
    with pytest.raises(NoRowsError):
        read(write(tmp_path / "empty", *lines))
    pmacct(tmp_path / "full", ONE)
    assert bytes_of(read(tmp_path)) == {"A->B": [300]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"A,B,1,{MIDNIGHT},0,1,many", 'flows.csv: "many" is not a byte count'),
        (f"A,B,1,{MIDNIGHT},0,1,-5", "is not a byte count"),
        (f"A,B,nan,{MIDNIGHT},0,1,5", "is not a sampling rate"),
        (f"A,B,0.001,{MIDNIGHT},0,1,5", "such as 1000 for one in 1000"),
        (PMACCT.replace("SRC_IP,PEER_DST", "DST_IP,PEER_SRC"), '"BYTES" is not a byte count'),
        ("A,B,1,noon,0,1,5", '"noon" is not a time'),
        (f"A,B,1,{MIDNIGHT},later,1,5", '"later" is not a time'),
        (f"A,B,1,{MIDNIGHT},0,1,5,6,7", '"6" is not under any heading'),
    ],
)
def test_a_bad_row_far_down_is_refused(tmp_path, row, message):
    path = pmacct(tmp_path / "flows.csv", *[ONE] * 99)
    path.write_text(path.read_text() + row)
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lambda raw: raw.decode().encode("utf-16")]
)
def test_packed_files(tmp_path, pack):
    path = pmacct(tmp_path / "flows", ONE)
    path.write_bytes(pack(path.read_bytes()))
    assert bytes_of(read(path)) == {"A->B": [300]}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: gzip.compress(text.encode())[:-9000], "cut short"),
        (lambda text: f"{text}Z\xfcrich,B,1,{MIDNIGHT},0,1,5\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_file_that_is_spoiled_far_down(tmp_path, spoil, message):
    path = pmacct(tmp_path / "flows", *(("A", "B", 1, 0, 0, size) for size in range(30_000)))
    path.write_bytes(spoil(path.read_text()))
    with pytest.raises(InputError, match=message):
        read(path)


def test_a_table_of_rates_is_not_taken_for_records(tmp_path):
    path = write(tmp_path / "long.csv", "timestamp,origin,destination,bytes", "2026-01-01,A,B,1")
    assert not holds_records(Document.of(path), ReadOptions())
    assert holds_records(Document.of(path), ReadOptions(bytes_column="bytes"))


def test_a_matrix_is_read_without_the_engines(tmp_path):
    times = pd.date_range("2026-01-01", periods=3, freq="5min", tz="UTC")
    pd.DataFrame({"timestamp": times, "A->B": 1.0}).to_parquet(tmp_path / "traffic.parquet")
    script = (
        "import sys; from tmanom.ingest.read import ReadOptions, read_traffic;"
        "read_traffic(sys.argv[1:], ReadOptions());"
        "assert not {'duckdb', 'requests'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "traffic.parquet"], check=True)


@pytest.mark.parametrize(
    ("pattern", "total"),
    [
        ("pmacct/tm-*.csv", 46_266),
        ("pmacct/tm.jsonl", 46_266),
        ("pmacct/flows_with_timestamps.csv", 46_266),
        ("nfdump/*48col.csv", 46_266),
        ("nfdump/*custom*.csv", 46_266),
        ("nfdump/*default.csv", 46_266),
        ("goflow2/v2.jsonl", 1686),
    ],
)
def test_real_samples_have_their_totals(shared, pattern, total):
    ends = (
        {"origin_column": "srcAddr", "destination_column": "dstAddr"}
        if "default" in pattern
        else {}
    )
    traffic = read(shared / "samples" / pattern, **ends)
    assert np.nansum(traffic.values) * 300 / 8 == pytest.approx(total)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_offset_that_begins_far_down_is_obeyed(tmp_path, pack):
    times = ["2026-03-14 10:00:00"] * 99 + ["2026-03-14 12:00:00+02:00"]
    path = write(tmp_path / "flows", PMACCT, *(f"A,B,1,{time},{time},1,3" for time in times))
    path.write_bytes(pack(path.read_bytes()))
    assert bytes_of(read(path)) == {"A->B": [300]}
