import json
import subprocess

import numpy as np
import pandas as pd
import pytest
import services

from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.link_loads import read_link_loads
from tmanom.ingest.topology.routing import read_routing
from tmanom.traffic.interfaces import in_words

T0, T1, T2 = (f"2026-03-14 09:{minute:02}" for minute in (0, 5, 10))
MAP = """router,interface,neighbour,weight,capacity
lon,xe-0/0/1,par,10,10G
lon,xe-0/0/2,par,10,10G
par,Gi0/1,lon,10,10G
par,Gi0/2,lon,10,10G
lon,xe-0/1/0,*,,100G
lon,lo0,-,,
"""
ONE = {"lon xe-0/0/1 inbound": [80, 160], "lon xe-0/0/1 outbound": [240, 320]}
SNMP = '{}{{instance=""lon:161"",ifIndex=""7"",ifName=""xe-0/0/1""}}'


@pytest.fixture
def load(tmp_path):
    def run(files, listed=None, **flags):
        (folder := tmp_path / "snmp").mkdir(exist_ok=True)
        for name, text in ({"polls.csv": files} if isinstance(files, str) else files).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        if listed:
            (folder / "map.csv").write_text(listed)
            flags["routing"] = folder / "map.csv"
        matrix = read_traffic([folder], ReadOptions(links=True, **flags))
        assert matrix.network == "links"
        cells = np.nan_to_num(matrix.values, nan=-1).round().T.tolist()
        return dict(zip(map(in_words, matrix.flows), cells, strict=True))

    return run


def polls(**rates):
    """A long table. Each keyword is a router, with the in and out of its interfaces by bin."""
    rows = (
        f"{time},{router},{name},{pair[0]},{pair[1]}\n"
        for router, interfaces in rates.items()
        for name, pairs in interfaces.items()
        for time, pair in zip((T0, T1, T2), pairs, strict=False)
        if pair
    )
    return "time,router,ifName,in,out\n" + "".join(rows)


@pytest.mark.parametrize(
    "text",
    [
        f"time,lon xe-0/0/1 in,lon xe-0/0/1 out\n{T0},80,240\n{T1},160,320",
        f"time,lon:xe-0/0/1:rx (B/s),lon:xe-0/0/1:tx (B/s)\n{T0},10,30\n{T1},20,40",
        f"Time,Out lon - xe-0/0/1,In lon - xe-0/0/1\n{T0},240 b/s,80 b/s\n{T1},320 b/s,160 b/s",
        f'Time,"{SNMP.format("ifHCInOctets")}","{SNMP.format("ifHCOutOctets")}"\n'
        f"{T0},80,240\n{T1},160,320",
        polls(lon={"xe-0/0/1": [(80, 240), (160, 320)]}),
        "time;Device;Port;In (kb/s);Out (kb/s);In errors\n"
        f"{T0};lon;xe-0/0/1;0,08;0,24;1\n{T1};lon;xe-0/0/1;0,16;0,32;1",
        "time,host,interface,direction,bps\n"
        f"{T0},lon,xe-0/0/1,in,80\n{T0},lon,xe-0/0/1,OUT,240\n"
        f"{T1},lon,xe-0/0/1,in,160\n{T1},lon,xe-0/0/1,OUT,320",
        "name,tags,time,ifHCInOctets,ifHCOutOctets,ifInOctets\n"
        f'snmp,"agent_host=lon,ifName=xe-0/0/1",{T0},3000,9000,1\n'
        f'snmp,"agent_host=lon,ifName=xe-0/0/1",{T1},6000,12000,1',
    ],
)
def test_an_interface_as_tables_have_it(load, text):
    assert load(text) == ONE


def test_counters_that_wrap_and_restart(load):
    rows = [(2**32 - 1000, 10**6), (2000, 10**6 + 9000), (8000, 5)]
    found = load(polls(lon={"xe-0/0/1": rows}), counters=True, counter_bits=32)
    assert found == ONE | {"lon xe-0/0/1 outbound": [240, -1]}


def test_counters_that_are_read_as_rates_draw_a_warning(load, caplog):
    times = pd.date_range(T0, periods=20, freq="5min")
    load(pd.DataFrame({"lon eth0 in": np.arange(20) ** 2}, times).to_csv())
    assert "give --counters" in caplog.text


def test_members_are_summed_and_the_far_end_stands_in(load, caplog):
    found = load(
        polls(
            LON={
                "xe-0/0/1": [(1, 10)] * 3,
                "xe-0/0/2": [(2, 20), None, None],
                "xe-0/1/0": [(7, 8)] * 3,
                "lo0": [(5, 5)] * 3,
                "fxp0": [(5, 5)] * 3,
            },
            **{
                "par.example.net": {
                    "GigabitEthernet0/1": [(11, 100)] * 3,
                    "GigabitEthernet0/2": [(21, 200), (21, 200), None],
                }
            },
        ),
        MAP,
    )
    assert found == {
        "*->lon": [7, 7, 7],
        "lon->*": [8, 8, 8],
        "lon->par": [30, 32, -1],
        "par->lon": [300, 300, -1],
    }
    assert "lacks 1 of the interfaces, such as LON fxp0" in caplog.text


def test_a_router_has_one_spelling_whatever_the_row(load):
    text = polls(lon={"xe-0/0/1": [(1, 2)] * 3}, LON={"xe-0/0/2": [(10, 20)] * 2})
    assert load(text, MAP) == {"lon->par": [22, 22, -1], "par->lon": [11, 11, -1]}


def test_a_member_that_is_never_polled_is_no_drop(load, caplog):
    found = load(polls(lon={"xe-0/0/1": [(1, 2)] * 2, "xe-0/1/0": [(7, 8)] * 2}), MAP)
    assert found["lon->par"] == [-1, -1]
    assert "3 of its interfaces have no readings, such as lon xe-0/0/2" in caplog.text


def test_ends_that_disagree_show_a_wrong_map(load, caplog):
    times = pd.date_range(T0, periods=12, freq="5min")
    text = pd.DataFrame({"a e1 out": 10, "b e1 in": 5}, times).to_csv()
    assert load(text, "router,interface,neighbour\na,e1,b\nb,e1,a\n") == {"a->b": [10] * 12}
    assert "two ends of 1 links disagree, such as a->b" in caplog.text


def test_columns_of_one_link_are_its_members(load):
    text = f"time,A->B,A->B #2,B->A,B->A,B->C\n{T0},1,2,3,4,5\n{T1},1,,3,5,5"
    assert load(text) == {"A->B": [3, -1], "B->A": [7, 8], "B->C": [5, 5]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f"time,IN-US,US-IN\n{T0},1,2\n{T1},1,2", ["IN->US", "US->IN"]),
        (f"time,source,target,port,value\n{T0},A,B,e1,3\n{T1},A,B,e1,3", ["A->B"]),
        (f"time,sw1 1/1/1 in,sw1 1/1/1 in (pps)\n{T0},1,2\n{T1},1,2", ["sw1 1/1/1 inbound"]),
        (f"time,xe-0/0/1\n{T0},1\n{T1},1", ["polls xe-0/0/1"]),
    ],
)
def test_headings_that_could_be_misread(load, text, names):
    assert list(load(text)) == names


CACTI = """"Title","lon - Traffic - xe-0/0/1"
"Vertical Label","bits per second"
"Step","300"
""
"Date","Inbound","Outbound","95th Percentile"
"2026-03-14 09:05:00","8.0e+01","2.4e+02","9"
"2026-03-14 09:10:00","1.6e+02","3.2e+02","9"
"""
PRTG = """"Date Time","Traffic Total (speed)","Traffic In (volume)","Traffic In (speed)",\
"Traffic Out (speed)","Traffic Out (speed)(RAW)","Errors in (speed)","Coverage"
"3/14/2026 9:00:00 AM - 9:05:00 AM","1 kbit/s","3 KB","0.08 kbit/s","0.24 kbit/s","30","0 #/s","100 %"
"3/14/2026 9:05:00 AM - 9:10:00 AM","1 kbit/s","6 KB","0.16 kbit/s","0.32 kbit/s","40","0 #/s","100 %"
"""  # noqa: E501


@pytest.mark.parametrize(
    "files",
    [
        {"graph_12.csv": CACTI},
        {"lon_xe-0-0-1_2026-03-14.csv": PRTG},
        {"lon/xe-0_0_1.csv": PRTG},
        {"historicdata_2044.csv": PRTG},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_file_for_each_interface(load, files):
    listed = "router,interface,neighbour,file\nlon,xe-0/0/1,par,historicdata_2044.csv\n"
    assert load(files, listed) == {"lon->par": [240, 320], "par->lon": [80, 160]}


def test_what_rrdtool_fetches_from_librenms(load, tmp_path):
    def rrdtool(command, *arguments):
        words = [services.program("rrdtool"), command, tmp_path / "port.rrd", *map(str, arguments)]
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout

    start = int(pd.Timestamp(T0, tz="UTC").timestamp())
    sources = (f"DS:{name}:DERIVE:600:0:U" for name in ("INOCTETS", "OUTOCTETS", "INERRORS"))
    rrdtool("create", "-b", start - 1, "-s", 300, *sources, "RRA:AVERAGE:0.5:1:9")
    rrdtool("update", f"{start}:0:0:0", f"{start + 300}:3000:9000:1", f"{start + 600}:9000:21000:2")
    text = rrdtool("fetch", "AVERAGE", "-s", start, "-e", start + 599)
    assert load({"lon/eth0.txt": text}) == {
        "lon eth0 inbound": [80, 160],
        "lon eth0 outbound": [240, 320],
    }


@pytest.mark.parametrize(
    ("text", "listed", "message"),
    [
        (polls(a={"e1": [(1, 2)] * 2}), MAP, "lacks 1 of the interfaces, such as a e1"),
        (polls(a={"e1": [(1, 2)] * 2}), "source,target,weight\na,b,1", "router,interface,neighb"),
        (polls(a={"e1": [(1, 2)] * 2}), MAP + "lon,XE-0/0/1,ams,1,", "line 8 is listed twice"),
        (polls(a={"": [(1, 2)] * 2}), None, "line 2: its router or its interface has no name"),
        (f"time,lon xe-0/0/1\n{T0},1\n{T1},1", MAP, "has no direction"),
        (
            f"time,host,port,metric,value\n{T0},a,e1,ifInErrors,1",
            None,
            "none of its rows is traffic",
        ),
    ],
)
def test_what_cannot_be_read_gets_a_message(load, text, listed, message):
    with pytest.raises(InputError, match=message):
        load(text, listed)


def test_interfaces_beside_flows(tmp_path):
    flows = read_traffic([pd.DataFrame({"lon->par": 1.0}, pd.to_datetime([T0, T1]))], ReadOptions())
    (tmp_path / "map.csv").write_text("router,interface,neighbour\nlon,xe-0/0/1,par\n")
    (tmp_path / "lon_xe-0-0-1.txt").write_text(PRTG)
    options = ReadOptions(routing=tmp_path / "map.csv", link_loads=f"{tmp_path}/*.txt")
    routing = read_routing(options.routing, flows, options)
    loads = read_link_loads(options.link_loads, options, flows, routing)
    assert loads.round().tolist() == [[240, 80], [320, 160]]


def test_a_converted_file_remembers_its_interfaces_and_can_be_mapped_later(cli, tmp_path):
    source, kept, listed = (tmp_path / name for name in ("polls.csv", "kept.parquet", "map.csv"))
    source.write_text(polls(lon={"xe-0/0/1": [(80, 240), (160, 320)]}))
    listed.write_text("router,interface,neighbour\nlon,xe-0/0/1,par\n")
    assert "Head each" in cli("convert", source, "-o", kept).err
    assert cli("convert", source, "--links", "-o", kept).status == 0
    run = cli("inspect", kept)
    assert "lon xe-0/0/1 outbound  280 b/s" in run.out and "flows" not in run.out and not run.err
    record = json.loads(cli("inspect", kept, "--interface-map", listed, "--format", "json").out)
    assert record["of_links"] and record["nodes"] == ["lon", "par"]
