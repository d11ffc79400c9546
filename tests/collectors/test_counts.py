"""Packets and flows from flow records and servers."""

import json
import logging

import numpy as np
import pytest
import requests
import services
from collected import MIDNIGHT, PMACCT, bytes_of, current_clickhouse, read, write

from tmanom.errors import InputError

SPAN = {"start": "2026-01-01", "span": "15min"}
# Sampling rate, start, end, packets and bytes.
RECORDS = [(10, 0, 900, 9, 9000), (10, 290, 310, 4, 200), (10, 700, 700, 1, 60)]
COUNTED = {"packets": {"A->B": [50, 50, 40]}, "flows": {"A->B": [2, 0, 1]}}


def counts_of(traffic):
    """So many in each bin, by measure and flow."""
    eighths = {each: traffic.in_measure(each) for each in traffic.measures}
    for each in eighths.values():
        each.values[:] *= 8
    return {measure: bytes_of(each) for measure, each in eighths.items()}


def rows(records=RECORDS, hop="B"):
    return [f"A,{hop},{r},{MIDNIGHT + a},{MIDNIGHT + b},{p},{size}" for r, a, b, p, size in records]


@pytest.mark.parametrize("separator", [",", ";"])
def test_sampling_scales_packets_but_not_flows(tmp_path, separator):
    lines = (line.replace(",", separator) for line in [PMACCT, *rows()])
    path = write(tmp_path / "flows.csv", *lines)
    assert counts_of(read(path)) == COUNTED
    assert not read(path, measures=["bits"]).measures
    assert counts_of(read(path, measures=["packets"], packets=path)) == {
        "packets": COUNTED["packets"]
    }


def test_a_pair_without_records_is_zero_and_a_record_without_packets_is_missing(tmp_path):
    others = rows([(1, 10, 20, 3, 300), (1, 30, 40, "", 300), (1, 310, 320, 0, 300)], "C")
    traffic = read(write(tmp_path / "flows.csv", PMACCT, *rows(), *others))
    assert bytes_of(traffic)["A->C"] == [600, 300, 0]
    assert counts_of(traffic)["packets"] == COUNTED["packets"] | {"A->C": [None, None, 0]}


def test_sums_count_no_flows_unless_they_say_how_many(tmp_path, caplog):
    caplog.set_level(logging.INFO, "tmanom")
    for minute in ("00", "05"):
        header = "PEER_SRC_IP,PEER_DST_IP,SAMPLING_RATE,PACKETS"
        write(tmp_path / f"tm-20260101-00{minute}.csv", f"{header},BYTES", "A,B,10,7,700")
        write(tmp_path / f"fl-20260101-00{minute}.csv", f"{header},FLOWS,BYTES", "A,B,10,7,3,700")
    assert counts_of(read(tmp_path / "tm-*")) == {"packets": {"A->B": [70, 70]}}
    assert caplog.text.count("flows are not counted") == 1
    assert counts_of(read(tmp_path / "fl-*"))["flows"] == {"A->B": [3, 3]}
    assert list(read(tmp_path).measures) == ["packets"]


def test_samples_of_sflow_are_not_flows(tmp_path):
    shared = {
        "time_flow_start_ns": MIDNIGHT * 10**9,
        "bytes": 90,
        "packets": 1,
        "bgp_next_hop": "C",
    }
    lines = (
        json.dumps(shared | {"type": kind, "sampler_address": exporter, "sampling_rate": 5})
        for kind, exporter in [("IPFIX", "A"), ("SFLOW_5", "B")]
    )
    assert counts_of(read(write(tmp_path / "flows.jsonl", *lines))) == {
        "packets": {"A->C": [5], "B->C": [5]},
        "flows": {"A->C": [1], "B->C": [None]},
    }


@pytest.mark.parametrize("is_old", [True, False])
def test_clickhouse(tmp_path, is_old):
    def check(url, execute):
        execute("""CREATE TABLE flows (
            a String, b String, rate UInt32, first DateTime, last DateTime,
            Packets Nullable(UInt64), size UInt64
        ) ENGINE = Memory""")
        execute("INSERT INTO flows FORMAT CSV\n" + "\n".join(rows()))
        parts = ("origin", "destination", "sampling", "time", "bytes")
        names = zip(parts, ("a", "b", "rate", "first", "size"), strict=True)
        flags = {f"{part}_column": name for part, name in names} | SPAN | {"table": "flows"}
        assert counts_of(read(url, **flags)) == COUNTED
        assert counts_of(read(url, end_column="none", **flags)) == {
            "packets": {"A->B": [130, None, 10]}
        }

    if is_old:
        with services.clickhouse(tmp_path) as url:
            check(
                url, lambda statement: requests.post(url, statement, timeout=60).raise_for_status()
            )
    else:
        with current_clickhouse() as (url, session):
            check(url, session.query)


def test_prometheus(tmp_path, caplog):
    samples = (
        f'{name}{{origin="A",destination="B"}} {value} {MIDNIGHT + 300 * row}'
        for name, value, first in [("kbps", 60, 0), ("pps", 10, 0), ("fps", 2, 2)]
        for row in range(first, 3)
    )
    flags = SPAN | {"unit": "kb/s", "packets_query": "pps"}
    with services.prometheus(tmp_path, write(tmp_path / "backfill", *samples, "# EOF")) as url:
        traffic = read(url, query="kbps", flow_counts_query="fps", **flags)
        np.testing.assert_allclose(traffic.values, 60_000)
        packets = {"packets": {"A->B": [3000] * 3}}
        assert counts_of(traffic) == packets | {"flows": {"A->B": [None, None, 600]}}
        assert counts_of(read(traffic.to_frame() / 1000, packets=url, **flags)) == packets
        assert not caplog.text
        assert counts_of(read(url, query="kbps", flow_counts_query="none", **flags)) == packets
        assert "--flow-counts-query: it found no series" in caplog.text
        with pytest.raises(InputError, match="--flow-counts-query"):
            read(url, query="kbps", flow_counts_query="sum(", **flags)
