"""Tables as people save them give the clean table's matrix, or a message that names the cause."""

import bz2
import gzip
import lzma
import re

import numpy as np
import pandas as pd
import pytest

from tmanom.errors import InputError, UsageError
from tmanom.ingest.files.documents import Document
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.units import find_unit, parse_rate
from tmanom.ingest.read import NoRowsError, read_traffic
from tmanom.ingest.tables.delimited import read_table

WIDE = """\
timestamp,lon->par,par->lon
2026-03-13 23:55,1500.25,20.5
2026-03-14 00:00,1600.75,
2026-03-14 00:05,0,22.5
"""
LONG = """\
time,origin,destination,value
2026-03-13 23:55,lon,par,1500.25
2026-03-13 23:55,par,lon,20.5
2026-03-14 00:00,lon,par,1600.75
2026-03-14 00:05,lon,par,0
2026-03-14 00:05,par,lon,22.5
"""
VALUES = np.array([[1500.25, 20.5], [1600.75, np.nan], [0, 22.5]])


def assert_clean(matrix, factor=1):
    assert (matrix.start, matrix.step) == (pd.Timestamp("2026-03-13 23:55Z"), pd.Timedelta("5min"))
    assert [str(flow) for flow in matrix.flows] == ["lon->par", "par->lon"]
    np.testing.assert_allclose(matrix.values, VALUES * factor, rtol=1e-6)
    assert matrix.values.dtype == np.float32
    assert matrix.values.flags.c_contiguous


def rows(change):
    return lambda text: "\n".join(change(text.splitlines())) + "\n"


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVINGS = {
    "clean": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "bom": lambda text: text.encode("utf-8-sig"),
    "grafana for excel": lambda text: text.replace(",", "\t").encode("utf-16"),
    "sep line": lambda text: ("sep=;\r\n" + text.replace(",", ";")).encode("utf-8-sig"),
    "pipes": lambda text: text.replace(",", " | "),
    "decimal commas": european,
    "grouped thousands": lambda text: european(text).replace("1500", "1.500"),
    "quoted thousands": lambda text: text.replace("1500.25", '"1,500.25"'),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "title": lambda text: "Core traffic, north-west, March\nExported,2026-03-15\n\n" + text,
    "comments": lambda text: "# by cron\n# " + text + "# the end\n",
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": rows(lambda lines: [lines[0], *(each + "," for each in lines[1:])]),
    "short rows": lambda text: text.replace(",\n", "\n"),
    "quotes": rows(lambda lines: ['"' + each.replace(",", '", "') + '"' for each in lines]),
    "unsorted": rows(lambda lines: [lines[0], *lines[2:], lines[1]]),
    "header again": rows(lambda lines: [*lines[:2], lines[0], *lines[2:]]),
    "footer": lambda text: text + "Total,,43\nGenerated on 15 March 2026\n",
    "heading case": lambda text: text.replace("time", "TIME").replace("origin", "Origin"),
    "date and time apart": lambda text: re.sub(r"^time\w*", "Date,Time", text.replace(" ", ",")),
    "row numbers": rows(lambda lines: [f"{n or ''},{each}" for n, each in enumerate(lines)]),
}


@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_table_reads_the_same_however_it_was_saved(read, table, saving):
    assert_clean(read(SAVINGS[saving](table)))


@pytest.mark.parametrize("marker", ["undefined", "NaN", "null", "N/A", "-"])
def test_markers_of_no_data_are_missing(read, marker):
    assert_clean(read(WIDE.replace(",\n", f",{marker}\n")))


@pytest.mark.parametrize("mark", [" -> ", "\u2192", "-", " to ", "_", " - "])
def test_flows_may_be_named_with_other_marks(read, mark):
    assert_clean(read(WIDE.replace("->", mark)))


def test_grafanas_default_legend_names_flows(read):
    text = re.sub(r"(\w+)->(\w+)", r'"bps{dst=""\2"", job=""a-b"", src=""\1""}"', WIDE)
    assert_clean(read(text))
    assert_clean(read(text.replace("dst", "far").replace("src", "near"), series_labels="near,far"))


def test_hyphens_in_node_names_are_settled_by_the_other_headings(read):
    matrix = read("time,lon-1-par-2,par-2-lon-1,lon-1-ams\n2026-03-14,1,2,3\n", step="1h")
    assert matrix.nodes == ("ams", "lon-1", "par-2")
    with pytest.raises(InputError, match="could be a->b-c or a-b->c"):
        read("time,a-b-c\n2026-03-14,1\n", step="1h")


@pytest.mark.parametrize("spelling", ["LON", "lon.", "\uff4c\uff4f\uff4e", " lon"])
def test_a_node_typed_another_way_is_the_same_node(read, spelling):
    assert_clean(read(LONG.replace("lon", spelling, 1)))


def test_files_that_spell_a_node_differently_join(read):
    header, first, *rest = WIDE.splitlines(keepends=True)
    assert_clean(read(header + "".join(rest), header.upper() + first))


def test_nodes_that_each_have_a_column_stay_apart(read):
    assert read("time,a->b,A->b\n2026-03-14,1,2\n", step="1h").nodes == ("A", "a", "b")


def test_columns_can_be_named(read):
    text = LONG.replace("time,origin,destination,value", "When,In,Out,Load").replace("\n", ",7\n")
    names = {"time_column": "when", "origin_column": "in", "destination_column": "out"}
    assert_clean(read(text, **names, value_column="LOAD"))
    with pytest.raises(InputError, match="--value-column 'x' is not among its columns"):
        read(text, **names, value_column="x")


def test_a_long_table_may_name_flows_in_one_column(read):
    text = LONG.replace("origin,destination", "flow").replace("n,p", "n->p").replace("r,l", "r->l")
    assert_clean(read(text))


def test_columns_that_name_no_flow_are_reported(read, caplog):
    assert_clean(read(WIDE.replace("\n", ",9\n").replace("lon,9", "lon,Total")))
    assert "name no flow: Total" in caplog.text


@pytest.mark.parametrize(
    "shape",
    [
        lambda wide: wide,
        lambda wide: wide.rename_axis(None),
        lambda wide: wide.reset_index(),
        lambda wide: wide.iloc[::-1, ::-1],
        lambda wide: wide.tz_localize("UTC").tz_convert("Asia/Kolkata"),
        lambda wide: wide.astype("Float64"),
        lambda wide: wide.astype(object),
        lambda wide: wide.set_axis(wide.columns.str.split("->", expand=True), axis=1),
        lambda wide: wide.rename_axis(columns="flow").stack().rename("rate").reset_index(),
    ],
)
def test_dataframes(shape):
    times = pd.date_range("2026-03-13 23:55", periods=3, freq="5min", name="timestamp")
    frame = shape(pd.DataFrame(VALUES, times, ["lon->par", "par->lon"]))
    before = frame.copy()
    assert_clean(read_traffic([frame], ReadOptions(unit="kb/s")), 1000)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("Mbps", 1e6), ("MBPS", 1e6), ("kB/s", 8e3), ("KiB/s", 8192), ("bytes", 8 / 300)],
)
def test_a_unit_comes_from_the_flag_the_heading_or_the_cells(read, unit, factor):
    assert_clean(read(WIDE, unit=unit), factor)
    assert_clean(read(LONG.replace("value", f"Traffic ({unit})")), factor)
    assert_clean(read(re.sub(r"(->\w+)", rf"\1 [{unit}]", WIDE)), factor)
    assert_clean(read(re.sub(r"(\.\d+)", rf"\1 {unit}", WIDE)), factor)


def test_each_cell_keeps_its_own_prefix(read, caplog):
    matrix = read("Time,a->b,b->a\n1773446400000,1.2 Gb/s,950 Mb/s\n", step="5min", unit="kB/s")
    assert matrix.values.tolist() == [[1.2e9, 9.5e8]]
    assert "--unit is not used" in caplog.text


def test_units_and_rates():
    assert [parse_rate(each) for each in ("200M", "1.5 Gb/s", "5e8", "1MB/s")] == [
        2e8,
        1.5e9,
        5e8,
        8e6,
    ]
    assert find_unit("Gbytes / second").bits == 8e9
    for wrong in ("fast", "-5M", "3 GB", ""):
        with pytest.raises(UsageError):
            parse_rate(wrong)


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_an_unclear_decimal_mark_needs_the_flag(read, cell, point, comma):
    text = f"time;a->b\n2026-03-14 00:00;{cell}\n2026-03-14 00:05;7\n"
    with pytest.raises(InputError, match=r"line 2.*--decimal"):
        read(text)
    assert read(text, decimal="point").values[0, 0] == pytest.approx(point)
    assert read(text, decimal="comma").values[0, 0] == pytest.approx(comma)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("20.5", "-3"), r"par->lon at 2026-03-13 23:55.*negative"),
        (LONG.replace("20.5", "-3"), r"par->lon at 2026-03-13 23:55.*negative"),
        (WIDE.replace("20.5", "inf"), "infinite"),
        (LONG.replace("20.5", "1e60"), "too large"),
        (WIDE.replace("22.5", "#DIV/0!"), r"line 4, column par->lon: '#DIV/0!' is not a number"),
        (WIDE.replace("22.5", "22 K"), "does not end in a unit"),
        (WIDE.replace("22.5", "22 Mb/s"), "has a unit, though other cells have none"),
        (WIDE.replace("22.5", '"22,5"'), "not a number with a decimal point"),
        (WIDE.replace("22.5", "22,5"), "line 4 has 4 cells"),
        (WIDE.replace("00:05", "00:00"), "duplicate rows with different values"),
        (LONG.replace("00:05", "00:00"), "duplicate rows with different values"),
        (WIDE.replace("par->lon", "lon->par"), "two columns are both named lon->par"),
        (WIDE.replace("2026-03-14 00:00", "soon"), "line 3: 'soon' is not a date"),
        (LONG.replace("par,lon,20", ",lon,20"), "line 3: a node has no name"),
        (WIDE[:-6], "cut short"),
        (WIDE + "2026-03", "cut short"),
        (gzip.compress(WIDE.encode())[:-12], "cut short"),
        (b"PAR1 and no more", "cut short"),
        (WIDE.replace("lon", "z\xfcrich").encode("cp1252"), "--encoding cp1252"),
        (b"\x01\x02\x03\x04\x00" * 9, "not a table of text"),
        ("a->b,b->a\n1,2\n3,4\n", "no time column.*--time-column"),
        ("time,in_bps,out_bps\n2026-03-14,1,2\n", "names a flow"),
        ("flow,2026-03-14 09:00,2026-03-14 09:05,2026-03-14 09:10\na->b,1,2,3\n", "Transpose"),
        (WIDE.replace("->", "<-"), "write 'lon<-par' one way"),
        ('[{"time": "2026-03-14 09:00", "value": 1}]', "JSON of no known collector"),
        (b"\x0c\xa5\x02\x00", "nfdump -o csv"),
        (b"\x28\xb5\x2f\xfd\x00", "zstdcat"),
        ("Service unavailable", "names a flow"),
        (LONG.split("\n", 1)[1], "it has no header"),
        ("time,a->b\n2026-03-14,1\n", "Give --step"),
    ],
)
def test_bad_input_gets_a_message(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("text", ["", "\n\n", "time,a->b\n", "time,a->b\n2026-03-14,\n"])
def test_no_rows_is_an_error_of_its_own(read, text):
    with pytest.raises(NoRowsError):
        read(text, step="5min")


def test_the_general_reader_keeps_text_and_line_numbers(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text('Incidents;;\n\nid;kind;note\n007; spike ;"a;b"\n\n8;drop;NA\n')
    table = read_table(Document.of(path))
    assert table.to_dict("index") == {
        4: {"id": "007", "kind": "spike", "note": "a;b"},
        6: {"id": "8", "kind": "drop", "note": "NA"},
    }


def under_header(table, row):
    return table.replace("\n", f"\n{row}\n", 1)


@pytest.mark.parametrize(
    ("text", "factor"),
    [
        (under_header(WIDE, ",Mb/s,Mb/s"), 1e6),
        (under_header(WIDE, "UTC,[kB/s],[kB/s]"), 8e3),
        (under_header(WIDE, ",-,-"), 1),
        (under_header(LONG, "yyyy-mm-dd,,,Gbit/s"), 1e9),
        (re.sub(r"(->\w+)", r"\1 Mb/s", WIDE), 1e6),
        (re.sub(r"(->\w+)", r"\1_kbps", WIDE), 1e3),
        (LONG.replace("value", "rateMbps"), 1e6),
        (LONG.replace("value", "mbit_s"), 1e6),
        (LONG.replace("value", "traffic-gbps"), 1e9),
        (LONG.replace("value", "bytes_total"), 8 / 300),
        (LONG.replace("value", "bytesPerSec"), 8),
    ],
)
def test_a_unit_in_or_under_the_header(read, text, factor):
    assert_clean(read(text), factor)


def test_a_named_column_is_found_above_its_unit(read):
    assert_clean(read(under_header(LONG, ",,,kb/s"), value_column="value"), 1e3)


def test_a_first_bin_of_dashes_is_not_a_row_of_units(read):
    matrix = read("a->b,b->a\n-,-\n1,2\n", start="2026-03-14", step="1h")
    np.testing.assert_array_equal(matrix.values, [[np.nan, np.nan], [1, 2]])


def test_a_node_may_be_named_like_a_unit(read):
    assert read("time,FR to GB,rack A to rack B\n2026-03-14,1,2\n", step="1h").values.sum() == 3


def test_a_column_of_units_holds_for_each_row(read):
    rows = "2026-03-14,a,b,1.5,Gb/s\n2026-03-14,a,c,900,Mb/s\n2026-03-14,a,d,N/A,Mb/s\n"
    matrix = read("time,from,to,mean,unit\n" + rows, step="1h")
    np.testing.assert_array_equal(matrix.values, [[1.5e9, 9e8, np.nan]])


def test_a_unit_in_the_title_is_used(read):
    text = "Core traffic (Mb/s)\n" + WIDE
    assert_clean(read(text), 1e6)
    assert_clean(read(text, unit="kb/s"), 1e3)
    assert_clean(read("The 10 Gb/s core and its 1Gbps spurs\n" + WIDE))


def test_subtotals_among_the_flows_are_left_out(read):
    assert_clean(read(LONG + "2026-03-14 00:05,par,Total,22.5\n"))
    assert "All" in read(LONG + "2026-03-14 00:05,par,All,0.5\n").nodes


def test_numbers_headed_unit_are_not_joined_to_the_values(read):
    matrix = read("time,from,to,value,unit,unit\n2026-03-14,a,b,1,100,100\n", step="1h")
    assert matrix.values.tolist() == [[1]]


@pytest.mark.parametrize("header", ["time,A->B (bytes)", "time,origin,destination,bytes"])
@pytest.mark.parametrize("steps", [(300, 900), (900, 300), (60, 3600)])
def test_volumes_whose_interval_changes_are_refused(read, header, steps):
    times = 1773480600 + np.cumsum([steps[0]] * 40 + [steps[1]] * 20)
    text = "\n".join([header, *(f"{time},{'A,B,' * ('origin' in header)}5" for time in times)])
    with pytest.raises(InputError, match="unclear how long a volume took"):
        read(text)
    assert read(text, step=f"{min(steps)}s").present.sum() == 60


def test_packets_are_not_silently_taken_for_bits(read):
    with pytest.raises(InputError, match="--packets"):
        read(LONG.replace("value", "Packets"))
    assert_clean(read(LONG.replace("value", "Packets"), unit="bit/s"))
