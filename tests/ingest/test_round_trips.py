"""What is written in any spelling reads back as what it was."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tmanom.ingest.context import Context
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.parsing.numbers import parse_numbers
from tmanom.ingest.parsing.times import read_times
from tmanom.ingest.parsing.units import find_unit, parse_rate, split_unit
from tmanom.output.canonical import write_traffic
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.quantities import format_rate, parse_duration

quick = settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
)
TIMES = st.datetimes(datetime(2002, 1, 1), datetime(2027, 1, 1)).map(
    lambda time: time.replace(microsecond=0, tzinfo=UTC)
)
SPELLINGS = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y-%m-%dT%H:%M:%S.000Z": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%Y%m%d%H%M%S": None,
    "%d.%m.%Y %H:%M:%S": None,
    "%d-%b-%Y %H:%M:%S": None,
    "%B %d, %Y %I:%M:%S %p": None,
    "%a, %d %b %Y %H:%M:%S GMT": None,
    "%a %b %d %H:%M:%S UTC %Y": None,
    "%a %b %d %H:%M:%S %Y": None,
    "%d/%m/%Y %H:%M:%S": "dmy",
    "%m/%d/%y %I:%M:%S %p": "mdy",
    "%y-%m-%d %H:%M:%S": "ymd",
}


def parsed(cells, **options):
    return list(read_times(pd.Series(cells), Context(ReadOptions(**options))).starts)


@quick
@given(st.lists(TIMES, min_size=1, max_size=4), st.sampled_from(list(SPELLINGS)))
def test_times(times, spelling):
    cells = [time.strftime(spelling) for time in times]
    assert parsed(cells, date_order=SPELLINGS[spelling]) == times


@quick
@given(TIMES, st.integers(-48, 56), st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_offsets_and_unix_times(time, quarters, ticks):
    local = time.astimezone(timezone(timedelta(minutes=15 * quarters)))
    for cell in (local.isoformat(), str(int(time.timestamp()) * ticks)):
        assert parsed([cell], timezone="Asia/Tokyo") == [time]


@quick
@given(
    st.lists(st.integers(0, 10**14).map(lambda cents: cents / 100), min_size=1, max_size=5),
    st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), ("\u202f", ",")]),
)
def test_numbers(numbers, marks):
    spelling = str.maketrans({",": marks[0], ".": marks[1]})
    cells = pd.DataFrame({"value": [f"{each:,.2f}".translate(spelling) for each in numbers]})
    for decimal in (None, "point" if marks[1] == "." else "comma"):
        assert (
            parse_numbers(cells, Context(ReadOptions(decimal=decimal)))[0].ravel().tolist()
            == numbers
        )


@quick
@given(
    st.sampled_from([("", 1), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("Ki", 2**10), ("Gi", 2**30)]),
    st.sampled_from([("b", 1), ("bit", 1), ("bits", 1), ("B", 8), ("bytes", 8), ("octets", 8)]),
    st.sampled_from(["", "/s", "ps", "/sec", " per second"]),
    st.integers(1, 999),
)
def test_units(prefix, word, rate, count):
    text, bits = prefix[0] + word[0] + rate, prefix[1] * word[1]
    assert find_unit(text)[:2] == (bits, bool(rate))
    assert split_unit(f"A->B ({text})") == ("A->B", find_unit(text))
    values, unit = parse_numbers(pd.DataFrame({"value": [f"{count} {text}"]}), Context())
    assert (values[0, 0] * unit.bits, unit.is_rate) == (count * bits, bool(rate))


@quick
@given(st.floats(1, 9e14), st.integers(1, 10**4), st.sampled_from(["s", "min", "h", "D"]))
def test_rates_and_durations(rate, count, unit):
    assert parse_rate(format_rate(rate)) == pytest.approx(rate, rel=0.0051)
    assert parse_duration(f"{count}{unit}", "--step") == pd.Timedelta(count, unit)


@st.composite
def matrices(draw):
    names = st.from_regex(r"[a-z\xe9][a-z0-9 ,;|/_-]{0,5}[0-9]", fullmatch=True)
    nodes = st.sampled_from(draw(st.lists(names, min_size=2, max_size=3, unique=True)))
    flows = sorted(draw(st.sets(st.builds(Flow, nodes, nodes), min_size=1)))
    cells = st.floats(0, 2.0**40, width=32) | st.just(np.nan)
    values = draw(
        arrays(np.float32, (draw(st.sampled_from([2, 5, 70])), len(flows)), elements=cells)
    )
    values[[0, 1, -1], 0] = 0.5
    step = pd.Timedelta(draw(st.sampled_from(["1min", "5min", "1h"])))
    return TrafficMatrix(pd.Timestamp(draw(TIMES)).floor(step), step, tuple(flows), values)


def assert_same(found, matrix):
    assert (found.start, found.step, found.flows) == (matrix.start, matrix.step, matrix.flows)
    np.testing.assert_array_equal(found.values, matrix.values)


@settings(quick, max_examples=30)
@given(matrix=matrices(), suffix=st.sampled_from([".csv", ".parquet"]))
def test_converted_files(read, tmp_path, matrix, suffix):
    write_traffic(matrix, path := tmp_path / f"converted{suffix}")
    assert_same(read(path.read_bytes(), step=f"{matrix.step.seconds}s"), matrix)


@settings(quick, max_examples=40)
@given(
    matrix=matrices(),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(["point", "comma"]),
    is_long=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_tables(read, matrix, separator, decimal, is_long, encoding):
    table = pd.DataFrame(matrix.values, matrix.times, list(map(str, matrix.flows)), dtype=float)
    if is_long:
        table.columns = pd.MultiIndex.from_tuples(matrix.flows, names=["origin", "destination"])
        table = table.stack([0, 1]).rename("value")
    text = table.to_csv(sep=separator, decimal="." if decimal == "point" else ",")
    step = f"{matrix.step.seconds}s" if is_long else None  # a few readings may not show it
    assert_same(read(text.encode(encoding), decimal=decimal, encoding=encoding, step=step), matrix)
