"""Counters wrap, restart and read wrongly for a poll, whether a table or Prometheus holds them."""

import json

import numpy as np
import pytest

from tmanom.errors import UsageError

NINE = 1_773_478_800
RISE = 3_000_000_000  # 80 Mb/s
NAN = np.nan


def as_wide(counts):
    return "time,a->b\n" + "".join(f"{NINE + 300 * n},{each}\n" for n, each in enumerate(counts))


def as_long(counts):
    rows = (f"{NINE + 300 * n},a,b,{each}\n" for n, each in enumerate(counts))
    return "time,from,to,value\n" + "".join(rows)


def as_reply(counts):
    values = [[NINE + 300 * n, str(each)] for n, each in enumerate(counts)]
    result = [{"metric": {"origin": "a", "destination": "b"}, "values": values}]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


@pytest.fixture(params=[as_wide, as_long, as_reply])
def rates(request, read):
    """The rates from those counts, as shares of the usual one."""
    return lambda counts, **options: (
        read(request.param(counts), counters=True, **options).values[:, 0] / 8e7
    )


def steady(polls, first=9 * 10**12, rise=RISE):
    return [first + rise * poll for poll in range(polls)]


@pytest.mark.parametrize(
    "false",
    [{2: 0}, {2: 0, 3: 0, 4: 0}, {2: 12345}, {2: 5 * 10**12}, {2: 2**63}, {0: 0}, {0: 0, 1: 0}],
)
def test_a_false_poll_makes_the_bins_around_it_missing(rates, false):
    counts = [false.get(poll, count) for poll, count in enumerate(steady(8))]
    expected = [NAN if false.keys() & {bin_, bin_ + 1} else 1 for bin_ in range(7)]
    np.testing.assert_allclose(rates(counts), expected)


def test_a_restart_costs_one_bin(rates):
    np.testing.assert_allclose(rates(steady(3) + steady(4, 0)), [1, 1, NAN, 1, 1, 1])


def test_a_burst_is_no_false_poll(rates):
    counts = steady(3) + steady(3, 9 * 10**12 + 102 * RISE)
    np.testing.assert_allclose(rates(counts), [1, 1, 100, 1, 1])


def test_wraps_are_counted_with_the_flag_or_without(rates, caplog):
    counts = [count % 2**32 for count in steady(9, 10**9)]
    np.testing.assert_allclose(rates(counts, counter_bits=32), 1)
    np.testing.assert_allclose(rates(counts), 1)
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("after", [[0, 9 * 10**6, 18 * 10**6], [5000, 9_005_000, 18_005_000]])
def test_a_restart_of_a_slow_counter_is_no_wrap(rates, after):
    counts = steady(3, 10**9, 9 * 10**6) + after
    np.testing.assert_allclose(rates(counts, counter_bits=32), [0.003, 0.003, NAN, 0.003, 0.003])


def test_a_poll_of_zero_is_no_wrap(rates):
    counts = [count % 2**32 for count in steady(9, 10**9)]
    counts[4] = 0
    np.testing.assert_allclose(rates(counts, counter_bits=32), [1, 1, 1, NAN, NAN, 1, 1, 1])


def test_a_counter_of_64_bits_wraps(rates):
    counts = [count % 2**64 for count in steady(5, 2**64 - 5 * RISE // 2)]
    np.testing.assert_allclose(rates(counts, counter_bits=64), 1, rtol=1e-5)


def test_the_width_must_be_that_of_a_counter(rates, read, caplog):
    with pytest.raises(UsageError, match="32 or 64"):
        rates(steady(3), counter_bits=31)
    read(as_wide(steady(3)), counter_bits=32)
    assert "--counter-bits is not used" in caplog.text
