"""What the data plainly says is used, what contradicts the flags is refused, and none is unseen."""

import gzip
import json
import subprocess
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from collected import MIDNIGHT, bytes_of, pmacct, read_whole, write
from collected import read as read_files
from services import program

import tmanom
from tmanom.errors import InputError

RECORDS = {"bytes_column": "octets", "origin_column": "router", "destination_column": "hop"}


def records(count=4, **more):
    times = pd.date_range("2026-01-01 00:01", periods=count, freq="5min")
    table = pd.DataFrame({"time": times, "router": "A", "hop": "B", "octets": 100, **more})
    return table.to_csv(index=False)


def left_out(cli, *arguments):
    run = cli("inspect", *arguments, "--format", "json")
    assert run.status == 0, run.err
    return "\n".join(piece["reason"] for piece in json.loads(run.out)["left_out"])


@pytest.fixture(scope="module")
def rates():
    return tmanom.synth(nodes=3, days=2, incidents=0)[0].astype(float)


@pytest.mark.parametrize(
    "heading", ["sampling_rate", "SamplingInterval", "Sample Rate", "sampler_rate"]
)
@pytest.mark.parametrize("rate", [1000, "1:1000"])
def test_a_column_of_sampling_rates(read, heading, rate):
    text = records(**{heading: rate})
    assert bytes_of(read(text, **RECORDS)) == {"A->B": [100_000] * 4}
    table = text.replace("router,hop", "origin,destination")
    assert bytes_of(read(table)) == {"A->B": [100_000] * 4}


def test_records_from_before_the_rate_was_known_take_their_exporters(tmp_path, caplog):
    rows = [("A", "B", 0, 0, 1, 5), ("A", "B", 100, 300, 301, 5)]
    assert bytes_of(read_files(pmacct(tmp_path / "flows.csv", *rows))) == {"A->B": [500, 500]}
    assert not caplog.text


@pytest.mark.parametrize("copy", ["a.csv.gz", "b.csv", "old/a.csv.1.gz", "a.zip"])
def test_a_copy_counts_once_and_is_named(cli, tmp_path, copy):
    (tmp_path / "old").mkdir()
    (tmp_path / "a.csv").write_text(records())
    content = records(3).encode()
    if copy.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / copy, "w") as archive:
            archive.writestr("a.csv", content)
    else:
        (tmp_path / copy).write_bytes(gzip.compress(content) if copy.endswith("z") else content)
    assert bytes_of(read_files(tmp_path, **RECORDS)) == {"A->B": [100] * 4}
    flags = [f"--{name.replace('_', '-')}={column}" for name, column in RECORDS.items()]
    assert "it is a copy of" in left_out(cli, tmp_path, *flags)


@pytest.mark.parametrize(
    "words", [("ingress", "egress"), (0, 1), ("In", "Out"), ("I", "E"), ("rx", "tx")]
)
def test_both_directions_count_once(read, words):
    ingress, egress = records(direction=words[0]), records(direction=words[1], router=" A")
    assert bytes_of(read(ingress, egress, **RECORDS)) == {"A->B": [100] * 4}
    assert bytes_of(read(egress, **RECORDS)) == {"A->B": [100] * 4}


def test_a_part_of_a_record_is_known_by_its_last_key(read):
    ways = (
        records(**{"netflow.direction": way, "netflow.sampling_interval": 10}) for way in (0, 1)
    )
    assert bytes_of(read(*ways, **RECORDS)) == {"A->B": [1000] * 4}


@pytest.mark.parametrize(
    ("heading", "ticks"),
    [
        ("duration_sec", 1),
        ("flowDurationMilliseconds", 1e3),
        ("dur (us)", 1e6),
        ("duration_ns", 1e9),
    ],
)
def test_a_duration_is_in_the_unit_of_its_heading(read, heading, ticks):
    text = records(1, **{heading: int(480 * ticks)})
    assert bytes_of(read(text, **RECORDS)) == {"A->B": [50, 50]}


@pytest.mark.parametrize("ways", ["sentbyte,rcvdbyte", "fwd_bytes,bwd_bytes", "bytes,bytes_rev"])
def test_replies_count_the_other_way(read, ways):
    text = f"time,src,dst,{ways}\n2026-01-01 00:01,A,B,100,900\n"
    columns = {"origin_column": "src", "destination_column": "dst"}
    traffic = read(text, bytes_column=ways.split(",")[0], **columns)
    assert bytes_of(traffic) == {"A->B": [100], "B->A": [900]}


@pytest.mark.parametrize(
    ("heading", "value", "is_traffic"),
    [
        ("All customers", 30, False),
        ("All Saints", 90, True),
        ("Gesamt", 30, False),
        ("Acme (%)", 33, False),
        ("id", 1, False),
    ],
)
def test_totals_and_remarks_are_no_series(read, heading, value, is_traffic):
    rows = "".join(f"2026-01-01 00:0{minute},10,20,{value}\n" for minute in (0, 5))
    traffic = read(f"time,Acme,Beta,{heading}\n{rows}", series=True)
    assert (heading in map(str, traffic.flows)) == is_traffic


@pytest.mark.parametrize(("after", "found"), [(205, [np.nan] * 2), (100, [0, 100])])
def test_a_cached_poll_in_a_table_of_rates_is_missing_but_an_outage_is_not(read, after, found):
    times = pd.date_range("2026-01-01", periods=5, freq="5min", name="time")
    text = pd.DataFrame({"A->B": [98, 102, 0, after, 101]}, times).to_csv()
    np.testing.assert_equal(read(text, links=True).values[2:4, 0], found)


def test_inspect_names_the_columns_of_records_that_it_does_without(cli, tmp_path):
    (tmp_path / "a.csv").write_text(records(skip_count=1000))
    flags = [f"--{name.replace('_', '-')}={column}" for name, column in RECORDS.items()]
    assert "the columns skip_count are not" in left_out(cli, tmp_path, *flags)


@pytest.mark.parametrize("cells", ["8,000,000;1,334", "8.000.000;1.334"])
def test_the_bits_show_the_decimal_mark_of_the_packets(read, cells):
    text = f"time;customer;bps;pps\n2026-01-01 00:00;Acme;{cells}\n"
    traffic = read(text, series=True, step="5min")
    assert traffic.measures["packets"].tolist() == [[1334]]


def test_inspect_names_the_files_columns_and_rows_that_it_left_out(cli, tmp_path):
    rows = ["2026-01-01 00:00,1,50,calm", "2026-01-01 00:05,2,60,calm", "Total,3,,"]
    write(tmp_path / "traffic.csv", "time,A->B,A->B (%),remark", *rows)
    write(tmp_path / "next.csv.tmp", "half")
    write(tmp_path / "cron.log", "started")
    told = left_out(cli, tmp_path)
    for name in ("next.csv.tmp", "cron.log", "A->B (%)", "remark", "line 4"):
        assert name in told


@pytest.mark.parametrize("modulus", [2**64, 2**32])
@pytest.mark.parametrize("form", ["wide", "long", "volumes"])
def test_counters_without_the_flag_are_refused(read, rates, modulus, form):
    rates = rates / rates.max() * 5e7
    counters = ((rates * 300 / 8).cumsum().round() + 1e12) % modulus
    if form == "long":
        counters = counters.rename_axis(columns="flow").stack().rename("value")
    text = (counters.add_suffix(" (bytes)") if form == "volumes" else counters).to_csv()
    with pytest.raises(InputError, match="Give --counters"):
        read(text)
    np.testing.assert_allclose(read(text, counters=True).values, rates[1:], rtol=1e-3, atol=1)


def test_one_counter_among_rates_is_refused(read, rates):
    mixed = rates.copy()
    mixed.iloc[:, 1] = mixed.iloc[:, 1].cumsum()
    with pytest.raises(InputError, match=f"{mixed.columns[1]} only rises"):
        read(mixed.to_csv())


def test_volumes_contradict_a_shorter_step(read):
    text = "time,A->B (bytes)\n" + "".join(f"{MIDNIGHT + 900 * n},900\n" for n in range(6))
    with pytest.raises(InputError, match="Give --step 15min"):
        read(text, step="5min")


@pytest.mark.parametrize(("flags", "spike"), [({"links": True}, 2e10), ({}, 4e16)])
def test_a_rate_beyond_capacity_is_missing_and_rejected(read, tmp_path, flags, spike):
    links = write(tmp_path / "links.csv", "source,target,capacity", "A,B,10G")
    loads = [1e9, 1.02e10, spike, 1e9, 1e9]
    text = "time,A->B\n" + "".join(f"{MIDNIGHT + 300 * n},{bps}\n" for n, bps in enumerate(loads))
    traffic, [reject] = read(text, in_tick=True, routing=links, **flags)
    assert np.isnan(traffic.values[:, 0]).tolist() == [False, False, True, False, False]
    assert "beyond its capacity" in reject.message


def test_a_zone_in_the_heading_is_used(read):
    traffic = read("Time (Asia/Tokyo),A->B\n2026-01-01 09:00,1\n2026-01-01 09:05,1\n")
    assert traffic.start.timestamp() == MIDNIGHT


@pytest.mark.parametrize(("last", "found"), [("12", None), ("0", 0), ("12\n", 12), ("9876", 9876)])
def test_a_last_cell_that_has_lost_digits_is_missing(read, last, found):
    cells = [*(f"{12_345 + n % 2}\n" for n in range(20)), last]
    text = "time,A->B\n" + "".join(f"{MIDNIGHT + 300 * n},{cell}" for n, cell in enumerate(cells))
    assert bytes_of(read(text, unit="bytes"))["A->B"][-1] == found


def test_a_converted_file_remembers_which_bins_its_records_covered_in_part(cli, tmp_path):
    rows = [("A", "B", 1, 150 + 300 * n, 450 + 300 * n, 1000) for n in range(8)]
    source = pmacct(tmp_path / "flows.csv", *rows)
    cli("convert", source, "-o", converted := tmp_path / "out.parquet")
    assert bytes_of(read_files(converted)) == {"A->B": [500, *[1000] * 7, 500]}
    assert bytes_of(read_whole(converted)) == bytes_of(read_whole(source)) == {"A->B": [1000] * 7}


def test_a_bare_routing_matrix_is_refused_once_convert_has_sorted_the_flows(cli, tmp_path):
    source = write(tmp_path / "t.csv", "time,B->A,A->B", f"{MIDNIGHT},1,2", f"{MIDNIGHT + 300},1,2")
    routing = write(tmp_path / "routing.txt", "1 0", "0 1")
    cli("convert", source, "-o", converted := tmp_path / "out.parquet")
    assert cli("inspect", source, "--routing", routing).status == 0
    assert "order of its columns" in cli("inspect", converted, "--routing", routing).err


@pytest.mark.parametrize(
    "facts",
    [
        "Titre|Étiquette verticale|Date de début|Date de fin|Pas|Lignes|ID graphique|Date",
        "Titel|Vertikale Beschriftung|Startdatum|Enddatum|Schritt|Zeilen gesamt|Graph-ID|Datum",
    ],
)
def test_cactis_export_in_another_language(read, facts):
    *keys, date = facts.split("|")
    values = ["lon", "bytes", "2026-01-01 00:05:00", "2026-01-01 00:10:00", 300, 2, 7]
    lines = [f'"{key}","{value}"' for key, value in zip(keys, values, strict=True)]
    lines += ['""', f'"{date}","A->B"', f'"{values[2]}","1"', f'"{values[3]}","2"', ""]
    traffic = read("\n".join(lines))
    assert (traffic.start.timestamp(), bytes_of(traffic)) == (MIDNIGHT, {"A->B": [300, 600]})


def test_formulas_that_were_never_calculated_are_refused(tmp_path):
    table = pd.DataFrame({"time": [MIDNIGHT, MIDNIGHT + 300], "A->B": [1, 2], "B->A": "=B2*2"})
    table.to_excel(tmp_path / "book.xlsx", index=False)
    with pytest.raises(InputError, match="never calculated"):
        read_files(tmp_path / "book.xlsx")


def test_a_record_of_nfdump_without_a_count_of_flows_is_one(read):
    times = {"first": "2026-01-01T00:00:00.000", "last": "2026-01-01T00:00:01.000"}
    shared = {**times, "in_bytes": 9, "bgp4_next_hop": "192.0.2.9", "export_sysid": 1}
    rows = [{"ip4_router": "192.0.2.1", "aggr_flows": 600}, {"ip4_router": "192.0.2.2"}]
    traffic = read(json.dumps([shared | row for row in rows]))
    np.testing.assert_allclose(traffic.measures["flows"] * 300, [[600, 1]], rtol=1e-6)


ARGUS = """StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,SrcBytes,DstBytes
2026/01/01 00:00:00.000000,600.000000,tcp,A,1577,  <->,B,10,30
"""
SILK = """ sIP| dIP| bytes|                   sTime| duration|
   A|   B|    10| 2026/01/01T00:00:00.000|  600.000|
   B|   A|    30| 2026/01/01T00:00:00.000|  600.000|
"""
NESTED = {"a": {"from": "A", "to": "B"}, "flow": {"bytes_toserver": "10", "bytes_toclient": 30}}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (ARGUS, "StartTime SrcBytes SrcAddr DstAddr"),
        (SILK, "sTime bytes sIP dIP"),
        (json.dumps({"ts": MIDNIGHT, "dur": 600} | NESTED), "ts flow.bytes_toserver a.from a.to"),
    ],
)
def test_other_logs_of_flows_need_only_their_columns(read, text, names):
    flags = (f"{part}_column" for part in ("time", "bytes", "origin", "destination"))
    traffic = read(text, **dict(zip(flags, names.split(), strict=True)))
    assert bytes_of(traffic) == {"A->B": [5, 5], "B->A": [15, 15]}


def test_mrtgs_own_log(tmp_path):
    last = int(time.time()) // 300 * 300 - 300
    for poll in range(1, 8):
        counts = [last - 300 * (7 - poll) + 7, "u", 300_000 * poll, 600_000 * poll, 10**6]
        command = [program("rateup"), f"{tmp_path}/", "lon_gi0", *map(str, counts)]
        subprocess.run(command, check=True, capture_output=True)
    traffic = read_files(tmp_path / "lon_gi0.log", links=True)
    assert traffic.end.timestamp() == last - 300  # MRTG writes a bin's row a poll later
    assert bytes_of(traffic) == {"lon->lon[gi0]": [600_000] * 4, "lon[gi0]->lon": [300_000] * 4}


def test_sndlibs_native_text(read):
    traffic = read(
        """?SNDlib native format; type: network; version: 1.0
        META (
          granularity = 5min
          time = 20260101-0000
          unit = MBITPERSEC
        )
        DEMANDS (
          A_B ( A B ) 1 1.5 UNLIMITED
        )""".replace("        ", "")
    )
    assert (traffic.start.timestamp(), bytes_of(traffic)["A->B"]) == (MIDNIGHT, [56_250_000])


def test_too_little_memory_is_a_clear_error(cli, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("tmanom.ingest.grid.assemble._Filler._allocate", fail)
    run = cli("inspect", write(tmp_path / "t.csv", "time,A->B", f"{MIDNIGHT},1"), "--step", "5min")
    assert run.status == 1 and "does not fit in this machine's memory" in run.err


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\r\n", "utf-8"), ("\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_a_copy_that_an_editor_saved_counts_once(read, rows, line_end, encoding):
    saved = records(rows).replace("\n", line_end).encode(encoding)
    assert bytes_of(read(records(rows - 1), saved, **RECORDS)) == {"A->B": [100] * rows}
    other = records(rows - 1) + "2026-01-01 00:02:00,A,B,7\n"
    assert bytes_of(read(other, saved, **RECORDS))["A->B"][0] == 207


@pytest.mark.parametrize("ends", [("Total", ""), ("all", "all"), ("A", "Total"), ("*", "*")])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_totals_among_records_are_no_node(read, tmp_path, ends, is_mapped):
    totals = records(router=ends[0], hop=ends[1], octets=200).partition("\n")[2]
    node_map = write(tmp_path / "map.txt", "A,A", "B,B", "C,C") if is_mapped else None
    traffic = read(records() + totals, records(hop="C"), node_map=node_map, **RECORDS)
    assert bytes_of(traffic) == {"A->B": [100] * 4, "A->C": [100] * 4}


def test_a_small_node_named_all_stays_among_records(read):
    assert "A->ALL" in bytes_of(read(records(), records(hop="ALL", octets=30), **RECORDS))


@pytest.mark.parametrize("ways", [("tx_bytes", "rx_bytes"), ("bytesRx", "bytesTx")])
def test_neither_of_tx_and_rx_is_dropped(read, ways):
    flags, sizes = RECORDS | {"bytes_column": ways[0]}, dict(zip(ways, (100, 900), strict=True))
    both = {"A->B": [100], "B->A": [900]}
    assert bytes_of(read(records(1, src_port=5, **sizes), **flags)) == both
    with pytest.raises(InputError, match=f"--reply-bytes-column {ways[1]}"):
        read(text := records(1, **sizes), **flags)
    assert bytes_of(read(text, reply_bytes_column=ways[1], **flags)) == both
    assert bytes_of(read(text, reply_bytes_column="none", **flags)) == {"A->B": [100]}


@pytest.mark.parametrize("heading", ["interval_end", "End Time (UTC)", "period end"])
def test_a_heading_may_say_that_times_end_their_bins(read, heading):
    first, second = (f"{heading},A->B\n{MIDNIGHT + 300 * n},{n}\n" for n in (1, 2))
    long = f"{heading},flow,value\n{MIDNIGHT + 300},A->B,1\n{MIDNIGHT + 600},A->B,2\n"
    for traffic in (read(first, second), read(long, time_column=heading)):
        assert (traffic.start.timestamp(), traffic.values.tolist()) == (MIDNIGHT, [[1], [2]])
    assert read(first, second, counters=True).start.timestamp() == MIDNIGHT + 300


@pytest.mark.parametrize(("heading", "unit"), [("interval", 1), ("duration", 60), ("period_s", 1)])
@pytest.mark.parametrize("form", ["{},A->B (bytes)", "{},flow,bytes,packets"])
def test_a_volume_took_its_rows_own_interval(read, caplog, heading, unit, form):
    text = f"time,{form.format(heading)}\n"
    for start, seconds in [(0, 300), (300, 300), (600, 600), (1200, 60), (1500, 300)]:
        cells = f"A->B,{100 * seconds},{seconds}" if "flow" in form else 100 * seconds
        text += f"{MIDNIGHT + start},{seconds // unit},{cells}\n"
    traffic = read(text)
    np.testing.assert_equal(traffic.values[:, 0], [800, 800, 800, np.nan, 800, 800])
    if "flow" in form:
        np.testing.assert_equal(traffic.measures["packets"], traffic.values / 800)
    assert "left out" not in caplog.text


def test_an_interval_that_numbers_the_rows_is_no_length_and_no_series(read):
    text = "time,interval,Acme\n" + "".join(f"{MIDNIGHT + 300 * n},{n},900\n" for n in range(9))
    assert [*bytes_of(read(text, series=True, unit="bytes")).values()] == [[900] * 9]


@pytest.mark.parametrize("before", [0, 1e13])
def test_an_hour_of_counters_is_refused(read, rates, before):
    with pytest.raises(InputError, match="Give --counters"):
        read(((rates[:12] * 300 / 8).cumsum().round() + before).to_csv())


def test_a_morning_of_rates_without_a_fall_is_read(read, rates):
    growth = np.random.default_rng(0).uniform(1.01, 1.04, rates[:30].shape).cumprod(axis=0)
    assert len(read((rates[:30] * 0 + 1e9 * growth).to_csv())) == 30


@pytest.mark.parametrize("count", [24, 100])
def test_counters_are_no_records(read, rates, count):
    volumes = (rates.iloc[:count, 1].to_numpy() * 300 / 8).astype(int)
    assert len(read(records(count, octets=volumes), **RECORDS)) == count
    with pytest.raises(InputError, match="--value-column in place of --bytes-column"):
        read(records(count, octets=10**14 + volumes.cumsum()), **RECORDS)
