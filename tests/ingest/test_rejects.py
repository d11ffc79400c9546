"""A bad cell, row or time stops a command. In a tick it is named, and the rest is read."""

import io
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from collected import read_in_tick

from tmanom.errors import InputError

START = pd.Timestamp("2026-03-14", tz="UTC")
BAD = "2026-03-14 00:10"
HEADERS = {"wide": "time,a->b,b->a\n", "long": "time,origin,destination,value\n"}


def rows(form, time, first, second=7):
    if form == "wide":
        return f"{time},{first},{second}\n"
    return f"{time},a,b,{first}\n{time},b,a,{second}\n"


def table(form, bins, third):
    """`bins` bins of 5 and 7 bit/s, with `third` in the place of the third."""
    times = pd.date_range(START, periods=bins, freq="5min").strftime("%Y-%m-%d %H:%M")
    lines = [third if time == BAD else rows(form, time, 5) for time in times]
    return (HEADERS[form] + "".join(lines)).encode("utf-8", "surrogateescape")


def in_tick(read, *contents, **options):
    """The matrix and the one reject, which names its file and says what a command says."""
    with pytest.raises(InputError) as error:
        read(*contents, **options)
    matrix, [reject] = read(*contents, in_tick=True, **options)
    assert reject.message == str(error.value)
    assert reject.source.endswith(".csv")
    assert reject.message.startswith(reject.source)
    return matrix, reject


def assert_all_but_third(matrix, bins, third):
    expected = np.tile([5.0, 7.0], (bins, 1))
    expected[2] = third
    assert matrix.start == START
    np.testing.assert_array_equal(matrix.values, expected)


forms = pytest.mark.parametrize("form", HEADERS)
lengths = pytest.mark.parametrize("bins", [5, 80])  # below and above the lines that are sampled


@forms
@pytest.mark.parametrize("cell", ["-1", "inf", "1e60", "#REF!", "5 K", "5 Mb/s", "1.2.3", "\0\0"])
def test_a_bad_cell(read, form, cell):
    matrix, reject = in_tick(read, table(form, 5, rows(form, BAD, cell)))
    assert_all_but_third(matrix, 5, [np.nan, 7])
    assert reject.pieces == 1


@forms
@pytest.mark.parametrize(
    "time",
    [
        *("soon", "", "2026-03-14 25:61", "2026-03", "01/02/2026 00:10", "0", "9999-01-01 00:00"),
        *("1970-01-01 00:10", "2026-09-14 00:10", "2025-03-14 00:10"),
    ],
)
def test_a_bad_or_stray_time(read, form, time):
    matrix, _ = in_tick(read, table(form, 5, rows(form, time, 5)))
    assert_all_but_third(matrix, 5, np.nan)


@lengths
@pytest.mark.parametrize("line", [f"{BAD},5,{BAD},5,7", f'{BAD},"5,7'])
def test_a_bad_row(read, bins, line):
    matrix, reject = in_tick(read, table("wide", bins, line + "\n"))
    assert_all_but_third(matrix, bins, np.nan)
    assert "line 4" in reject.message


@lengths
def test_a_last_row_that_is_cut_short(read, bins):
    matrix, _ = in_tick(read, table("wide", bins, rows("wide", BAD, 5)) + b"2026-03-15 00:00,1")
    assert_all_but_third(matrix, bins, [5, 7])


@pytest.mark.parametrize("node", ["", "x->y"])
def test_a_bad_node_invents_no_flow(read, node):
    matrix, _ = in_tick(read, table("long", 5, f"{BAD},{node},c,5\n{BAD},b,a,7\n"))
    assert_all_but_third(matrix, 5, [np.nan, 7])


@forms
def test_rows_that_disagree(read, form):
    matrix, _ = in_tick(read, table(form, 5, rows(form, BAD, 5) + rows(form, BAD, 6)))
    assert_all_but_third(matrix, 5, [np.nan, 7])


def test_a_time_that_the_clocks_skipped(read):
    text = "time,a->b\n2026-03-29 01:00,1\n2026-03-29 02:00,9\n2026-03-29 03:00,2\n"
    assert in_tick(read, text, timezone="Europe/Paris")[0].values.tolist() == [[1], [2]]


@pytest.mark.parametrize("stray", ["1970-01-01 00:00", "2026-09-14 00:10", "junk"])
def test_a_stray_file_in_a_folder_costs_no_memory(read, stray):
    header = "time" + "".join(f",a->{number}" for number in range(500))
    times = ["2026-03-14 00:00", stray, "2026-03-14 00:05"]
    files = [f"{header}\n{time}{',1' * 500}\n" for time in times]
    tracemalloc.start()
    matrix, reject = in_tick(read, *files)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (matrix.values.shape, reject.source[-9:]) == ((2, 500), "file1.csv")
    assert peak < 20e6


def test_a_file_of_1970_is_named_though_it_is_the_only_new_one(tmp_path):
    (tmp_path / "t").write_text("time,a->b\n1970-01-01 00:05,1\n")
    traffic, rejects = read_in_tick(tmp_path / "t", step="5min", since=START)
    assert traffic is None and "1970-01-01 00:05" in rejects[0].message


def test_a_feed_that_resumes_after_weeks_is_no_stray(read):
    text = table("wide", 5, "") + rows("wide", "2026-04-11 00:00", 5).encode()
    assert read(text).present.sum() == 5


@pytest.mark.parametrize("header", ["", "1->1,1->2,2->1,2->2\n"])
@pytest.mark.parametrize("bad", ["1,2,3,4,5", "1,x,3,4"])
def test_rows_that_are_counted_keep_their_bins(read, header, bad):
    text = f"{header}1,1,1,1\n2,2,2,2\n{bad}\n4,4,4,4\n5,5,5,5\n"
    text = text if header else text.replace(",", " ")
    matrix, _ = in_tick(read, text, start="2026-03-14", step="5min")
    np.testing.assert_array_equal(matrix.values[:, 1], [1, 2, np.nan, 4, 5])


@pytest.mark.parametrize("time", [pd.NaT, pd.Timestamp(0, tz="UTC")])
def test_parquet(read, time):
    times = pd.DatetimeIndex([START, time, START + pd.Timedelta("5min")])
    matrix, _ = in_tick(read, pd.DataFrame({"time": times, "a->b": [1.0, 9, 2]}).to_parquet())
    assert matrix.values.tolist() == [[1], [2]]


@pytest.mark.parametrize("cell", ['<dst id="c">x</dst>', '<dst id="c">-1</dst>', "<dst>1</dst>"])
def test_xml(read, cell):
    text = (
        "<TrafficMatrixFile><info><date>2026-03-14T09:00:00</date><duration>300</duration></info>"
        f'<IntraTM><src id="a"><dst id="b">1</dst>{cell}</src></IntraTM></TrafficMatrixFile>'
    )
    assert np.nansum(in_tick(read, text)[0].values) == 1


def test_a_bad_file_in_an_archive(read):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("junk.csv", "Service unavailable")
        archive.writestr("good.csv", table("wide", 5, ""))
    matrix, [reject] = read(packed.getvalue(), in_tick=True)
    assert_all_but_third(matrix, 5, np.nan)
    assert "junk.csv" in reject.message


@pytest.mark.parametrize("form", HEADERS)
@pytest.mark.parametrize(
    ("last", "count"), [("ERROR: poll timed out", 1), ("Max retries exceeded", 1), ("Total,,9", 0)]
)
def test_a_tick_counts_a_log_line_below_a_table_but_not_a_total(read, form, last, count):
    traffic, rejects = read(table(form, 2, "") + f"{last}\n".encode(), in_tick=True)
    assert len(traffic) == 2
    assert [each.pieces for each in rejects] == [1] * count
