"""No flow is invented from a heading, and no ambiguous value is read in silence."""

import pandas as pd
import pytest

from tmanom.errors import InputError
from tmanom.traffic.quantities import parse_time, parse_zone

MARCH_14 = pd.Timestamp("2026-03-14", tz="UTC")


def headed(headings, cell="1"):
    cells = f",{cell}" * (headings.count(",") + 1)
    return f"time,{headings}\n2026-03-14 09:00{cells}\n2026-03-14 09:05{cells}\n"


@pytest.mark.parametrize(
    "headings",
    [
        *("xe-0/0/1,xe-0/0/2", "xe-0/0/1,ae0,ae1,Gi0/1,Te0/2", "et-1/0/0.100", "br-lan,br-wan"),
        *("Port-channel1,Bundle-Ether2", "eth0-in,eth0-out", "edge-1,edge-2", "r1 - Gi0/1"),
        *("Traffic - In,Traffic - Out", "r1_eth0,r2_eth0", "Uplink to ISP", "cpu-load"),
        *('{job="a-b"}', "core north-west", "lon1-xe-0/0/1,xe-0/0/1-lon1"),
    ],
)
def test_headings_that_name_no_flow(read, headings):
    with pytest.raises(InputError, match=r"none of its columns.*ORIGIN->DESTINATION"):
        read(headed(headings))


@pytest.mark.parametrize(
    ("headings", "flows", "warning"),
    [
        ("br-ar,ar-br", "ar->br br->ar", ""),
        ("1-2,2-1", "1->2 2->1", ""),
        ("xe-0/0/1->ae0", "xe-0/0/1->ae0", ""),
        ("LON-PAR,PAR-LON,xe-0/0/1", "LON->PAR PAR->LON", "name no flow: xe-0/0/1"),
        ("LON-PAR,LON-AMS", "LON->AMS LON->PAR", "'LON-PAR' is read as the flow LON->PAR"),
        ("A->B,Total,Average", "A->B", "name no flow: Total, Average"),
    ],
)
def test_headings_that_do(read, caplog, headings, flows, warning):
    assert " ".join(map(str, read(headed(headings)).flows)) == flows
    assert warning in caplog.text if warning else not caplog.text


def test_a_table_is_refused_if_most_of_its_numbers_would_be_lost(read):
    with pytest.raises(InputError, match=r"4 of its 5 columns of numbers name no flow \(ae0"):
        read(headed("A->B,ae0,ae1,Gi0/1,Te0/2"))
    assert len(read("time,A->B,site,note\n2026-03-14,1,LON,ok\n", step="1h").flows) == 1


def test_a_long_table_of_interfaces_is_refused(read):
    with pytest.raises(InputError, match="'xe-0/0/1' is not a flow"):
        read("time,link,value\n2026-03-14,xe-0/0/1,1\n", step="1h")


@pytest.mark.parametrize("separator", "\t|")
def test_dots_that_could_group_thousands_are_refused(read, separator):
    text = "time;A->B;B->A\n14.03.2026 09:00;1.234;987\n14.03.2026 09:05;2.345;1.002\n"
    text = text.replace(";", separator)
    assert read(text, decimal="comma").values[0].tolist() == [1234, 987]
    read(text, decimal="point")
    read(text.replace("1.002", "0.002"))
    with pytest.raises(InputError, match="Give --decimal"):
        read(text)


@pytest.mark.parametrize("text", ["1.234 987 5 6\n", "a->b\tb->a\n1.234 kb/s\t987 kb/s\n"])
def test_so_are_those_of_bare_rows_and_of_cells_with_units(read, text):
    with pytest.raises(InputError, match="Give --decimal"):
        read(text, start="2026-03-14", step="5min")


@pytest.mark.parametrize("day", ["26/03/14", "26.03.14"])
def test_a_day_that_could_have_its_year_first_is_refused(read, caplog, day):
    text = f"time,a->b\n{day} 00:00,1\n{day} 00:05,2\n"
    assert read(text, date_order="ymd").start == MARCH_14
    assert not caplog.text
    with pytest.raises(InputError, match="--date-order"):
        read(text)
    assert read(text.replace(day, "14/03/26")).start == MARCH_14


@pytest.mark.parametrize(
    "cell", ["2026-03-13 24:00", "2026-03-13T24:00:00Z", "13/03/2026 24:00", "20260313-2400"]
)
def test_24_00_ends_the_day(read, cell):
    assert read(f"time,a->b\n{cell},1\n", step="1h").start == MARCH_14


def test_24_00_in_a_flag():
    assert parse_time("2026-03-13T24:00", parse_zone(None), "--start") == MARCH_14


@pytest.mark.parametrize("named", [None, "hour", "date"])
@pytest.mark.parametrize(
    ("headings", "hours"),
    [
        ("date,hour", ["0", "1", "2"]),
        ("Date,Hour (UTC)", ["00:00", "01:00", "02:00"]),
        ("date,hour", ["12 AM", "1 AM", "2 AM"]),
        ("date,hour", ["00:00-01:00", "01:00-02:00", "02:00-03:00"]),
        ("date,hour,minute", ["0,0", "1,0", "2,0"]),
    ],
)
def test_a_date_and_an_hour_are_joined(read, headings, hours, named):
    rows = "".join(f"2026-03-14,{hour},{n}\n" for n, hour in enumerate(hours))
    matrix = read(f"{headings},A->B\n{rows}", time_column=named)
    assert (matrix.start, matrix.step) == (MARCH_14, pd.Timedelta("1h"))
    assert matrix.values.ravel().tolist() == [0, 1, 2]


def test_a_missing_hour_is_not_midnight(read):
    with pytest.raises(InputError, match="line 3"):
        read("date,hour,A->B\n2026-03-14,1,5\n2026-03-14,,5\n2026-03-14,3,5\n")


def test_an_hour_beside_a_whole_time_changes_nothing(read):
    text = "date,hour,A->B\n2026-03-14 00:00,0,1\n2026-03-14 00:05,0,2\n2026-03-14 00:10,0,2\n"
    assert read(text).step == pd.Timedelta("5min")


@pytest.mark.parametrize("control", ["\x1b[2J", "\r", "\n", "\x9b", "\u202e"])
def test_control_characters_in_a_name_are_spelled_out(cli, read, tmp_path, control):
    frame = pd.DataFrame({f"a{control}z->b": 1.0}, pd.date_range(MARCH_14, periods=2, freq="5min"))
    frame.to_parquet(tmp_path / "in")
    assert cli("convert", tmp_path / "in", "-o", tmp_path / "out.csv").status == 0
    [flow] = read((tmp_path / "out.csv").read_bytes()).flows
    assert flow.origin == f"a{ascii(control)[1:-1]}z"


@pytest.mark.parametrize("heading", ["A->B (%)", "A->B max", "A->B [p95]", "Peak A->B"])
def test_a_heading_with_a_remark_is_no_flow(read, caplog, heading):
    matrix = read(headed(f"A->B,B->A,{heading}"))
    assert matrix.nodes == ("A", "B") and f"name no flow: {heading}" in caplog.text


@pytest.mark.parametrize("heading", ["A->B (in)", "A->C [backup]", "A->C_out"])
def test_what_may_be_a_remark_makes_no_node_in_silence(read, caplog, heading):
    read(headed(f"A->B,B->A,{heading}"))
    assert f"{heading} is read as a flow" in caplog.text


@pytest.mark.parametrize(
    "headings",
    ["York->New York,New York->York", "LON->New York,LON->San Jose", "A (UK)->B (FR),C->B (FR)"],
)
def test_names_of_several_words_are_nodes(read, caplog, headings):
    matrix = read(f"time,{headings}\n2026-03-14 00:00,1,2\n2026-03-14 00:05,1,2\n")
    assert sorted(map(str, matrix.flows)) == sorted(headings.split(","))
    assert "the heading" not in caplog.text


@pytest.mark.parametrize("clocks", [(855, 900, 905), ("0000", "0005", "0010"), (50, 55, 100)])
def test_times_of_day_need_no_colon(read, clocks):
    matrix = read("date,time,a->b\n" + "".join(f"2026-03-14,{each},1\n" for each in clocks))
    assert list(matrix.times.strftime("%H%M")) == [f"{each:0>4}" for each in clocks]


@pytest.mark.parametrize(("flows", "cells"), [("a->b", ""), ("from,to,value", "a,b,")])
@pytest.mark.parametrize(("heading", "step"), [("hour ending", 1), ("Stunde", 1), ("time", 60)])
def test_a_time_of_day_that_is_not_understood_is_named(read, flows, cells, heading, step):
    rows = "".join(f"2026-03-14,{each * step},{cells}{each}\n" for each in range(1, 9))
    with pytest.raises(InputError, match=f"'date' has no time of day.*'{heading}'"):
        read(f"date,{heading},{flows}\n{rows}")


def test_the_half_hours_of_a_day_are_not_read_as_minutes(read):
    with pytest.raises(InputError):
        read("date,time,a->b\n" + "".join(f"2026-03-14,{each},1\n" for each in range(1, 49)))
