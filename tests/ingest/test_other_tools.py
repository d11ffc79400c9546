"""Exports of the tools that a NOC already has."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from services import program

from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.routing import read_routing

CASES = Path(__file__).parent / "cases"
NINE = pd.Timestamp("2026-03-14 09:00Z")
STEP = pd.Timedelta("5min")


def case(name):
    return (CASES / name).read_text(encoding="utf-8-sig")


@pytest.fixture(scope="module")
def rrdtool(tmp_path_factory):
    """Run RRDtool on counters that rose by 1000 B/s from 09:05 to 09:10, and steadily by 1."""
    folder, nine = tmp_path_factory.mktemp("rrd"), int(NINE.timestamp())

    def run(command):
        arguments = [program("rrdtool"), *command.split()]
        return subprocess.run(arguments, cwd=folder, capture_output=True, check=True).stdout

    sources = "DS:PAR_LON:COUNTER:600:0:U DS:LON_PAR:COUNTER:600:0:U"
    run(f"create t.rrd --start {nine - 1} --step 300 {sources} RRA:AVERAGE:0.5:1:100")
    polls = (f"{nine + 300 * n}:{300_000 * (n > 1)}:{300 * n}" for n in range(4))
    run(f"update t.rrd {' '.join(polls)}")
    return lambda command: run(f"{command} --start {nine} --end {nine + 900}"), folder


DEFINED = "--step 300 DEF:a=t.rrd:PAR_LON:AVERAGE DEF:b=t.rrd:LON_PAR:AVERAGE"
XPORT_OPTIONS = ("", "--showtime", "--enumds", "--json", "--json --showtime")
COMMANDS = [
    "fetch t.rrd AVERAGE",
    *(f"xport {each} {DEFINED} XPORT:a:PAR->LON XPORT:b:LON->PAR" for each in XPORT_OPTIONS),
    *(
        f"graph - --imgformat {each} {DEFINED} LINE:a#000000:PAR->LON LINE:b#000000:LON->PAR"
        for each in ("CSV", "TSV", "SSV", "XML", "JSON", "JSONTIME")
    ),
]


@pytest.mark.parametrize("command", COMMANDS)
def test_rrdtools_times_end_their_bins(read, rrdtool, command):
    matrix = read(rrdtool[0](command), unit="B/s")
    assert (matrix.start, matrix.step) == (NINE, STEP)
    assert matrix.values[:3].tolist() == [[8, 0], [8, 8000], [8, 0]]


def test_a_database_of_rrdtool_gets_the_command_that_exports_it(read, rrdtool):
    with pytest.raises(InputError, match="rrdtool fetch"):
        read((rrdtool[1] / "t.rrd").read_bytes())


def test_fetches_with_decimal_commas_may_be_appended_to_one_file(read):
    text = case("rrdtool-fetch-xport/fetch.txt").replace(".", ",")
    later = text.splitlines()[0] + "\n\n1773479700: 3,0000000000e+00 4,0000000000e+00\n"
    matrix = read(text + later)
    assert (matrix.start, matrix.values[2].tolist()) == (NINE, [4, 3])


def test_an_xport_whose_rows_do_not_fill_its_span_is_refused(read):
    text = case("rrdtool-fetch-xport/xport.xml").replace("<end>1773479400", "<end>1773489400")
    with pytest.raises(InputError, match="--showtime"):
        read(text.replace("<t>1773479100</t>", "").replace("<t>1773479400</t>", ""))


@pytest.mark.parametrize(
    ("label", "unit", "factor", "warning"),
    [
        ("bytes per second", None, 8, ""),
        ("Bits/sec", None, 1, ""),
        ("bytes", None, 8, ""),
        ("traffic", None, 1, "is no unit"),
        ("bits per second", "kb/s", 1000, "but it is read as --unit kb/s"),
    ],
)
def test_cactis_label_is_its_unit(read, caplog, label, unit, factor, warning):
    text = case("cacti-export/input.csv").replace("bits per second", label)
    matrix = read(text.replace("LSPs", "PAR->LON"), unit=unit)
    assert (matrix.start, matrix.values[0, 0]) == (NINE, 2e6 * factor)
    assert warning in caplog.text if warning else "WARNING" not in caplog.text
    with pytest.raises(InputError, match="no rate of traffic"):
        read(text.replace(label, "packets per second"))


def test_cactis_export_is_known_without_its_label(read):
    assert read(case("cacti-export/input.csv").replace("Vertical Label", "Axis")).start == NINE


def test_cactis_export_is_known_with_a_column_of_remarks(read):
    text = case("cacti-export/input.csv")
    remarked = read("".join(f'{line},"checked"\n' for line in text.splitlines()))
    assert remarked.start == NINE
    assert remarked.values[0].tolist() == read(text).values[0].tolist()


def test_cactis_usual_headings_are_named_in_the_error(read):
    text = case("cacti-export/input.csv").replace('"PAR->LON","LON->PAR"', '"Inbound","Outbound"')
    with pytest.raises(InputError, match=r"\(Date, Inbound, Outbound\) names a flow"):
        read(text)


def test_prtgs_speeds_are_read_and_its_other_columns_are_not(read, caplog):
    kinds = ("(volume)", "(volume)(RAW)", "(speed)", "(speed)(RAW)")
    header = ",".join(["Date Time", "Date Time(RAW)", *(f"A->B {kind}" for kind in kinds)])
    matrix = read(
        f"{header},Downtime,Coverage\n"
        "3/14/2026 11:55:00 PM - 12:00:00 AM,46096.0,300 KB,300000,8 kbit/s,1000,0 %,100 %\n"
        "3/15/2026 12:00:00 AM - 12:05:00 AM,46096.003,0 KB,1,< 0.01 kbit/s,0.003,0 %,100 %\n"
    )
    assert (matrix.start, matrix.step) == (pd.Timestamp("2026-03-14 23:55Z"), STEP)
    assert (list(map(str, matrix.flows)), matrix.values.tolist()) == (["A->B"], [[8000], [0]])
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        'name,tags,time,mean\nlsp,"far=New\\ York,job=a-b,near=PAR",1773478800000000000,5\n',
        "name,time,far,near,rate\nlsp,2026-03-14T09:00:00Z,New York,PAR,5\n",
        'Time,"lsp.mean {far: New York, near: PAR}"\n1773478800000,5\n',
        "#datatype,string,long,dateTime:RFC3339,double,string,string\n"
        ",result,table,_time,_value,far,near\n,,0,2026-03-14T09:00:00Z,5,New York,PAR\n",
    ],
)
def test_influxdbs_tags_name_the_flow_in_any_layout(read, caplog, text):
    matrix = read(text, series_labels="near,far", step="5min")
    assert (matrix.start, matrix.flows, matrix.values[0, 0]) == (NINE, (("PAR", "New York"),), 5)
    assert not caplog.text


def test_a_row_of_totals_that_sums_unix_times_too_is_left_out(read):
    assert len(read(case("influxql-tags/input.csv") + "Total,,7093915800000000000,6200000\n")) == 2


def test_tags_that_name_no_flow_get_the_flag(read):
    with pytest.raises(InputError, match="--series-labels"):
        read(case("influxql-tags/input.csv").replace("src=", "a-end="))


def test_grafanas_interfaces_are_no_flows(cli):
    run = cli("inspect", CASES / "grafana-interface-headings/input.csv")
    assert (run.status, "none of its columns" in run.err) == (1, True)


def test_a_bare_routing_matrix(cli):
    folder = CASES / "bare-routing-matrix"
    flags = ["--start", "2026-03-14T09:00", "--step", "5min", "--routing", folder / "A.txt"]
    assert "4 links" in cli("inspect", folder / "input.txt", *flags).out


SHARES = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 0.5, 0, 1]])
BARE = "\n".join(" ".join(map(str, row)) for row in SHARES)
WIDE = "time,b->b,b->a,a->b,a->a\n2026-03-14,0,1,2,0\n"


def routed(tmp_path, traffic, routing, change=None, **options):
    (tmp_path / "traffic").write_text(traffic)
    (tmp_path / "A").write_text(routing)
    options = ReadOptions(step="5min", **options)
    matrix = read_traffic([tmp_path / "traffic"], options)
    return read_routing(tmp_path / "A", replace(matrix, **change or {}), options)


@pytest.mark.parametrize("routing", [BARE, BARE.replace(" ", ",")])
def test_a_bare_matrix_follows_the_sources_order_of_flows(tmp_path, routing):
    np.testing.assert_array_equal(routed(tmp_path, WIDE, routing).shares, SHARES[:, ::-1])


def test_without_the_sources_order_a_bare_matrix_needs_node_names(tmp_path):
    lost = {"source_order": ()}
    named = routed(tmp_path, "0 1 2 0\n", BARE, lost, start="2026-03-14", node_names="b,a")
    np.testing.assert_array_equal(named.shares, SHARES[:, ::-1])
    with pytest.raises(InputError, match="Head each with its flow"):
        routed(tmp_path, WIDE, BARE, lost)


@pytest.mark.parametrize(
    "text",
    [
        "link,B->A,A->B\nA->B,0,1\nB->A,1,\n",
        "link,B->A,A->B\n,-,-\nA->B,0,1\nB->A,1,0\nTotal,1,1\n",
        "note,B->A,A->B,link\nnew,0,1,A->B\n,1,0,B->A\n",
    ],
)
def test_a_matrix_may_name_its_flows_and_links(tmp_path, text):
    routing = routed(tmp_path, WIDE, text)
    assert routing.links == (("a", "b"), ("b", "a"))
    assert routing.shares.tolist() == [[0, 1, 0, 0], [0, 0, 1, 0]]


@pytest.mark.parametrize(
    ("routing", "message"),
    [("1 0\n0 1\n1 1\n0 0\n", "Transpose"), ("1 0 0 7\n", "from 0 to 1"), ("1 0\n", "4 flows")],
)
def test_a_matrix_that_does_not_fit(tmp_path, routing, message):
    with pytest.raises(InputError, match=message):
        routed(tmp_path, WIDE, routing)
