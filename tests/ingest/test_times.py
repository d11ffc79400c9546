import numpy as np
import pandas as pd
import pytest

from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.read import read_traffic

PARIS = ReadOptions(timezone="Europe/Paris")


def parse(*cells, **options):
    return list(read_times(pd.Series(cells), Context(ReadOptions(**options), "file")).starts)


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14 21:30", "2026/3/14 21:30:00", "14/03/2026 21:30", "14.03.26 21:30"),
        *(
            "3/14/2026, 9:30:00 PM",
            "14-Mar-2026 21:30",
            "March 14, 2026 9:30 pm",
            "14-Mar-26 21:30",
        ),
        *("20260314-2130", "202603142130", "20260314T213000", "Sat Mar 14 21:30:00 CET 2026"),
        *("14-March-2026 21:30-21:35", "46095.8958333333"),
        *("3/14/2026 9:30 p.m.", "14.3.2026 21.30"),
    ],
)
def test_naive_times_are_on_the_local_clock(cell):
    assert parse(cell, timezone="Europe/Paris") == [pd.Timestamp("2026-03-14 20:30Z")]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14t20:30:00z", "2026-03-14 20:30 UTC", "2026-03-14T15:30-05:00"),
        *(
            "2026-03-15 02:00:00.000+0530",
            "Sat, 14 Mar 2026 20:30:00 GMT",
            "2026-03-14 15:30-05:00",
        ),
        *(
            "Sat Mar 14 2026 22:30:00 GMT+0200 (Eastern European Time)",
            "Sat Mar 14 20:30:00 UTC 2026",
        ),
        *("1773520200", "1773520200000", 1773520200.0, 1773520200 * 10**6, 1773520200 * 10**9),
    ],
)
def test_absolute_times_ignore_the_local_clock(cell):
    assert parse(cell, timezone="Europe/Paris") == [pd.Timestamp("2026-03-14 20:30Z")]


def test_equal_numbers_do_not_confuse_the_parts_of_a_time():
    assert parse("01-Jan-2002 00:00:01") == [pd.Timestamp("2002-01-01 00:00:01Z")]


def test_day_and_month_are_settled_by_another_row_or_the_flag():
    assert parse("01/02/2026", "13/02/2026")[0].month == 2
    assert parse("01/02/2026", "01/13/2026")[0].month == 1
    assert parse("01/02/2026", date_order="mdy")[0].month == 1
    assert parse("26-02-01", date_order="ymd") == [pd.Timestamp("2026-02-01", tz="UTC")]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2026 00:00", "01/02/2026 00:05"], "--date-order"),
        (["26/03/14 23:55", "26/03/15 00:00"], "--date-order"),
        (["1.77348E+12", "1.77349E+12"], "a spreadsheet has rounded"),
        (["13/02/2026", "02/14/2026"], "row 2.*--date-order"),
        (["2026-03-14", "2026-14-03"], "row 2.*not a date"),
        (["09:30", "09:35"], "not a date"),
        (["14 March 09:30"], "not a date"),
        (["2026-03-14 09:30 CST"], "--timezone"),
        (["1", "2"], "--start and --step"),
        (["0001-01-01"], "not a date"),
        ([pd.Timestamp("2026-03-14"), pd.NaT], "row 2"),
    ],
)
def test_unclear_times_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        parse(*cells)


@pytest.mark.parametrize(
    ("heading", "hour"),
    [("Time (UTC)", 9), ("time_utc", 9), ("Time [GMT-5]", 14), ("Time (CET)", 8), ("Time (ms)", 8)],
)
def test_an_offset_in_the_heading_comes_before_the_flag(read, heading, hour):
    matrix = read(f"{heading},a->b\n2026-03-14 09:00,1\n", step="1h", timezone="Europe/Paris")
    assert matrix.start.hour == hour


@pytest.mark.parametrize("zone", ["CET", "Europe/Atlantis"])
def test_local_times_by_their_heading_need_the_flag(read, zone):
    with pytest.raises(InputError, match="--timezone"):
        read(f"Date,Time ({zone}),a->b\n2026-03-14,09:00,1\n", step="1h")


def test_intervals_give_the_start_and_the_step(read):
    header = "Time,P1-P2,P2-P1\n"
    matrix = read(header + "30-June-2018 23:55-00:00,30,60\n", unit="bytes")
    assert (matrix.start, matrix.step) == (pd.Timestamp("2018-06-30 23:55Z"), pd.Timedelta("5min"))
    np.testing.assert_allclose(matrix.values, [[0.8, 1.6]])


@pytest.mark.parametrize("text", ["a->b\n5\n6\n", "t,a->b\n1,5\n2,6\n", "time,a->b\n0,5\n300,6\n"])
def test_rows_without_times_count_from_start(read, text):
    matrix = read(text, start="2026-03-14T01:00", step="5min", timezone="Europe/Paris")
    assert list(matrix.times) == list(pd.date_range("2026-03-14 00:00Z", periods=2, freq="5min"))
    assert matrix.values.ravel().tolist() == [5, 6]


def local_day(day):
    times = pd.date_range(day, f"{day} 23:59", freq="15min", tz="Europe/Paris")
    counts = np.arange(len(times), dtype=float)
    return times, pd.DataFrame({"time": times.tz_localize(None), "a->b": counts, "b->a": counts})


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
@pytest.mark.parametrize(
    "order",
    [
        lambda table: table,
        lambda table: table[::-1],
        lambda table: table.sort_values("time", kind="stable"),
        lambda table: table.melt("time", var_name="flow"),
        lambda table: table.melt("time", var_name="flow").sort_values("value"),
    ],
)
def test_the_days_when_the_clocks_change_read_whole(day, hours, order):
    times, table = local_day(day)
    matrix = read_traffic([order(table)], PARIS)
    assert matrix.start == times[0]
    assert matrix.values.T.tolist() == [list(range(hours * 4))] * 2


def test_a_clock_change_that_cannot_be_settled_is_refused():
    _, table = local_day("2026-10-25")
    with pytest.raises(InputError, match=r"duplicate.*--timezone"):
        read_traffic([table], ReadOptions())
    with pytest.raises(InputError, match="came twice"):
        read_traffic([table.sample(frac=1, random_state=0)], PARIS)
    with pytest.raises(InputError, match="never came in Europe/Paris"):
        parse("2026-03-29 02:30", timezone="Europe/Paris")
