import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_traffic

START = pd.Timestamp("2026-03-14", tz="UTC")
STEP = pd.Timedelta("5min")
NAN = np.nan


def wide(seconds, values):
    return pd.DataFrame({"time": START + pd.to_timedelta(seconds, unit="s"), "a->b": values})


def long(seconds, values):
    table = wide(seconds, values).rename(columns={"a->b": "value"})
    return table.assign(origin="a", destination="b")


def grid(*tables, **options):
    return read_traffic(tables, ReadOptions(**options))


def assert_series(matrix, values, step=STEP):
    assert (matrix.start, matrix.step) == (START, step)
    np.testing.assert_allclose(matrix.values[:, 0], values, rtol=1e-6)


either_form = pytest.mark.parametrize("form", [wide, long])


@either_form
@pytest.mark.parametrize("seed", range(5))
def test_jittered_times_land_in_their_bins_and_gaps_stay_missing(form, seed):
    random = np.random.default_rng(seed)
    bins = np.flatnonzero(np.r_[True, random.random(60) > 0.3, True])
    matrix = grid(form(bins * 300 + random.uniform(-20, 20, len(bins)), bins))
    assert_series(matrix, np.where(np.isin(np.arange(62), bins), np.arange(62), NAN))


def test_each_flow_of_a_long_table_may_be_polled_at_its_own_second():
    tables = [
        long(np.arange(4) * 300 + late, late).assign(origin=f"r{late:02}") for late in range(40)
    ]
    matrix = grid(pd.concat(tables))
    assert (matrix.start, matrix.step) == (START, STEP)
    assert matrix.values.tolist() == [list(range(40))] * 4


def test_irregular_times_are_averaged_on_a_grid():
    seconds = np.cumsum(np.random.default_rng(0).uniform(100, 500, 300))
    matrix = grid(wide(seconds, 7.0))
    assert abs(matrix.step - STEP) <= pd.Timedelta("1min")
    assert set(matrix.values[matrix.present, 0]) == {7}


@either_form
def test_the_step_is_found_when_most_bins_are_missing(form):
    assert_series(grid(form([0, 300, 900, 1500], 1)), [1, 1, NAN, 1, NAN, 1])


def test_bins_that_start_off_the_hour_stay_there():
    assert grid(wide([1800, 5400], 1)).start == START + pd.Timedelta("30min")


@either_form
def test_one_bin_is_enough_with_a_step(form):
    assert_series(grid(form([4], 300), step="5min", unit="bytes"), [8])
    assert_series(grid(form([0], 300), form([600], 600), step="5min", unit="bytes"), [8, NAN, 16])


@either_form
def test_a_longer_step_averages_rates_and_sums_volumes(form):
    table = form([0, 60, 120, 180], [60, 120, 180, 300])
    assert_series(grid(table, step="2min"), [90, 240], pd.Timedelta("2min"))
    assert_series(grid(table, step="2min", unit="bits"), [1.5, 4], pd.Timedelta("2min"))


@either_form
def test_a_repeated_row_counts_once(form, caplog):
    assert_series(grid(form([0, 300, 300], [1, 2, 2])), [1, 2])
    assert "duplicate row" in caplog.text


@either_form
def test_where_sources_overlap_the_later_is_used(form, caplog):
    assert_series(grid(form([0, 300, 600], [1, 2, 3]), form([300, 600], [5, NAN])), [1, 5, 3])
    assert "later" in caplog.text


def test_a_flow_that_one_file_lacks_is_missing_there():
    matrix = grid(wide([0], 1), wide([300], 2).assign(**{"c->a": 3}))
    np.testing.assert_array_equal(matrix.values, [[1, NAN], [2, 3]])


@either_form
def test_counters_are_unknown_across_a_reboot_and_a_missed_poll(form):
    seconds = np.array([0, 302, 600, 900, 1200, 1800, 2100])
    counts = 2**50 + seconds * 125.0
    counts[3:] -= counts[3] - 40
    matrix = grid(form(seconds, counts), counters=True)
    assert_series(matrix, [1000, 1000, NAN, 1000, NAN, NAN, 1000])


@either_form
def test_counters_run_on_from_file_to_file(form):
    files = [form([300 * poll], 600 * poll) for poll in range(3)]
    assert_series(grid(*files, counters=True, unit="bits"), [2, 2])
    with pytest.raises(NoRowsError):
        grid(files[0], counters=True, step="5min")


def test_rates_are_not_taken_for_counters():
    table = wide(np.arange(50) * 300, np.random.default_rng(0).random(50))
    with pytest.raises(InputError, match="fall too often"):
        grid(table, counters=True)
    with pytest.raises(UsageError, match="counts a volume"):
        grid(table, counters=True, unit="Mb/s")


@either_form
def test_since_and_until_cut_the_result(form):
    table = form([-300, -1, 300, 599], [1, 2, 3, 4])
    assert_series(read_traffic([table], ReadOptions(), since=START, until=START + 2 * STEP), [2, 3])
    with pytest.raises(NoRowsError):
        read_traffic([table], ReadOptions(), since=START + 3 * STEP)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (wide([-START.timestamp(), 0, 300], 1), "1970-01-01 00:00:00 UTC lies 20,526 days"),
        (long([-START.timestamp(), 0, 300], 1), "1970-01-01 00:00:00 UTC lies"),
        (wide([0, 1, 2, 3, 30 * 86_400], 1), "2,592,001 bins"),
    ],
)
def test_a_stray_time_is_refused_before_a_grid_is_allocated(table, message):
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        grid(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@either_form
def test_a_step_that_would_rescale_volumes_is_refused(form):
    grid(form([0, 300, 600], 1), step="1min")
    grid(form([0, 300, 600], 1), step="5min", unit="bytes")
    with pytest.raises(InputError, match="every 5 min, and the step is 1 min"):
        grid(form([0, 300, 600], 1), step="1min", unit="bytes")
