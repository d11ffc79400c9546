"""Packets and flow counts, from sources of their own and from columns beside the bits."""

import json
import logging

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tmanom
from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic

TIMES = pd.date_range("2026-03-14", periods=8, freq="5min", tz="UTC", name="timestamp")
PACKETS = pd.DataFrame({"A->B": np.arange(10.0, 18), "B->A": 20.0}, TIMES)
BITS, FLOWS = PACKETS * 6000, PACKETS / 4


def read(*sources, **options):
    return read_traffic(sources, ReadOptions(**options))


def long(**columns):
    table = pd.DataFrame({name: frame.stack() for name, frame in columns.items()})
    return table.rename_axis(["time", "flow"]).reset_index()


def saved(table, path):
    table.to_csv(path, index=isinstance(table.index, pd.DatetimeIndex))
    return str(path)


def assert_counts(traffic, **expected):
    np.testing.assert_allclose(traffic.values, BITS, rtol=1e-6)
    assert traffic.measures.keys() == expected.keys()
    for measure, frame in expected.items():
        np.testing.assert_allclose(traffic.measures[measure], frame, rtol=1e-6)


@pytest.mark.parametrize(
    "packets",
    [
        PACKETS,
        PACKETS.rename(columns=str.lower).iloc[::-1, ::-1],
        (PACKETS / 1000).add_suffix(" (kpps)"),
        PACKETS.map(lambda rate: f"{rate / 1000:.4f} kp/s"),
        long(value=PACKETS),
        long(packets=PACKETS),
        long(bytes=BITS, pkts=PACKETS),
    ],
)
def test_any_table_gives_packets_whatever_the_unit_of_bits(packets, tmp_path, caplog):
    for source in (packets, saved(packets, tmp_path / "p.csv")):
        assert_counts(read(BITS / 1e6, unit="Mb/s", packets=source), packets=PACKETS)
    assert not caplog.text


def test_bare_counts_are_a_bins_where_the_traffic_is(caplog):
    volumes = BITS * 300 / 8
    assert_counts(read(volumes, unit="bytes", packets=PACKETS * 300), packets=PACKETS)
    assert_counts(
        read(volumes, unit="bytes", packets=PACKETS, counts_per="second"), packets=PACKETS
    )
    assert not caplog.text
    read(volumes, unit="bytes", packets=PACKETS)
    assert "--counts-per" in caplog.text


def test_counters():
    def counter(rates):
        totals = np.vstack([[5, 5], 5 + rates.cumsum() * 300])
        return pd.DataFrame(totals, pd.date_range(TIMES[0], periods=9, freq="5min"), rates.columns)

    bits, packets = counter(BITS / 8), counter(PACKETS)
    assert_counts(read(bits, packets=packets, counters=True), packets=PACKETS)
    assert_counts(read(long(octets=bits, packets=packets), counters=True), packets=PACKETS)


def test_a_measure_may_lack_flows_and_times():
    expected = FLOWS.assign(**{"B->A": np.nan})
    expected[:7] = np.nan
    assert_counts(read(BITS, flow_counts=FLOWS[["A->B"]][7:]), flows=expected)
    options = ReadOptions(packets=PACKETS[6:])
    assert not read_traffic([BITS], options, until=TIMES[4]).measures


@pytest.mark.parametrize(
    ("packets", "options", "message"),
    [
        (PACKETS[::2], {}, "step is 10 min, and the traffic's is 5 min"),
        (PACKETS[::2], {"step": "5min"}, "step is 10 min"),
        (PACKETS.shift(freq="150s"), {}, "between those of the traffic"),
        (PACKETS.shift(freq="1D"), {}, "--packets has nothing from"),
        (PACKETS.rename(columns={"A->B": "A->C"}), {}, "1 of its 2 series.*A->C"),
        (PACKETS.add_suffix(" (Mb/s)"), {}, "should count packets"),
        (PACKETS.add_suffix(" (flows/s)"), {}, "should count packets"),
        (long(bytes=PACKETS), {}, "should count packets"),
        (-PACKETS, {}, "negative"),
    ],
)
def test_what_does_not_match_is_refused(packets, options, message):
    with pytest.raises(InputError, match=message):
        read(BITS, packets=packets, **options)


def test_a_file_of_packets_among_the_traffic_is_not_traffic(tmp_path):
    saved(BITS, tmp_path / "bits.csv")
    assert_counts(read(tmp_path, packets=saved(PACKETS, tmp_path / "p.csv")), packets=PACKETS)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (long(value=BITS, packets=PACKETS, flows=FLOWS), {}),
        (long(n_bytes=BITS * 300 / 8, n_packets=PACKETS * 300, n_flows=FLOWS * 300), {}),
        (long(bytes=BITS * 300 / 8, kpps=PACKETS / 1000, flows_per_second=FLOWS), {}),
        (long(x=BITS, y=PACKETS, z=FLOWS), {"packets_column": "y", "flow_counts_column": "z"}),
    ],
)
def test_columns_of_a_long_table(table, options, tmp_path, caplog):
    assert_counts(read(saved(table, tmp_path / "t.csv"), **options), packets=PACKETS, flows=FLOWS)
    assert_counts(read(table, measures=["bits,Flows"], **options), flows=FLOWS)
    assert_counts(read(table, measures=["bits"], **options))
    assert not caplog.text


def test_a_bad_count_beside_the_bits_costs_only_its_cell(caplog):
    table = long(value=BITS, packets=PACKETS.astype(object).mask(PACKETS == 12, "many"))
    assert_counts(read(table), packets=PACKETS.mask(PACKETS == 12))
    assert [each.levelno for each in caplog.records] == [logging.WARNING]


def test_an_unknown_measure_is_refused():
    with pytest.raises(UsageError, match="'bytes' is not a measure"):
        read(BITS, measures=["bytes"])


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_convert_and_read_keep_other_measures_only_if_asked(name, tmp_path, cli):
    source = saved(long(value=BITS, packets=PACKETS, flows=FLOWS), tmp_path / "t.csv")
    cli("convert", saved(BITS, tmp_path / "bits.csv"), "-o", plain := tmp_path / f"plain-{name}")
    cli("convert", source, "-o", target := tmp_path / name)
    assert target.read_bytes() == plain.read_bytes()
    assert cli("convert", source, "-o", target, "--measures", "all").status == 0
    assert_counts(read(target), packets=PACKETS, flows=FLOWS)
    assert_counts(read(BITS, packets=target), packets=PACKETS)
    assert list(tmanom.read(target)) == list(BITS)
    assert_counts(read(tmanom.read(target, measures="all")), packets=PACKETS, flows=FLOWS)
    if name.endswith(".parquet"):
        stamps = [
            json.loads(pq.read_metadata(each).metadata[b"tmanom"]) for each in (plain, target)
        ]
        assert [each["version"] for each in stamps] == [1, 2]


def test_inspect_shows_the_measures(tmp_path, cli):
    flags = [saved(BITS, tmp_path / "b.csv"), "--packets", saved(PACKETS[2:], tmp_path / "p.csv")]
    record = json.loads(cli("inspect", *flags, "--format", "json").out)
    assert record["measures"] == ["bits", "packets"]
    packets = record["counts"]["packets"]
    assert (packets["start"], packets["peak_total"]) == (TIMES[2].isoformat(), 37)
    assert "peak 37 p/s at 2026-03-14 00:35; in 6 bins" in cli("inspect", *flags).out
