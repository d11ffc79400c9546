"""The canonical file, the ways to name sources, and the commands `inspect` and `convert`."""

import io
import json
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, expand_sources, read_traffic
from tmanom.output.canonical import write_traffic
from tmanom.traffic.matrix import Flow, TrafficMatrix

START, STEP = pd.Timestamp("2026-03-14", tz="UTC"), pd.Timedelta("5min")
FLOWS = (Flow("10.0.0.1", "z\xfcrich"), Flow("=a,b", 'c"d'), Flow("e-1", "[bold]f"))


@pytest.fixture
def matrix():
    values = np.array([[1.1e9, 0, 3], [np.nan] * 3, [np.nan] * 3, [4, 0, np.nan], [5, 0, 6]], "f4")
    return TrafficMatrix(START, STEP, FLOWS, values)


def assert_same(one, other):
    assert (one.start, one.step, one.flows) == (other.start, other.step, other.flows)
    np.testing.assert_array_equal(one.values, other.values)


@pytest.mark.parametrize("name", ["traffic.parquet", "traffic.csv"])
def test_what_is_written_reads_back_exactly(tmp_path, matrix, name):
    write_traffic(matrix, tmp_path / name)
    assert_same(read_traffic([tmp_path / name], ReadOptions()), matrix)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_other_programs_see_the_documented_layout(tmp_path, matrix):
    write_traffic(matrix, tmp_path / "t.parquet")
    table = pd.read_parquet(tmp_path / "t.parquet").set_index("timestamp")
    pd.testing.assert_frame_equal(
        table, matrix.to_frame(), check_index_type=False, check_freq=False
    )
    write_traffic(matrix, tmp_path / "t.csv")
    assert "'=a,b" in (tmp_path / "t.csv").read_text()


def test_the_file_keeps_its_step_and_unit_whatever_the_flags(tmp_path, matrix):
    write_traffic(matrix.rows(0, 1), tmp_path / "t.parquet")
    flags = ReadOptions(unit="Mb/s", counters=True, time_column="when")
    assert_same(read_traffic([tmp_path / "t.parquet"], flags), matrix.rows(0, 1))
    with pytest.raises(InputError, match="its bins are 5 min long"):
        read_traffic([tmp_path / "t.parquet"], ReadOptions(step="1min"))


def test_a_newer_format_is_refused(tmp_path, matrix):
    write_traffic(matrix, path := tmp_path / "t.parquet")
    pq.write_table(pq.read_table(path).replace_schema_metadata({"tmanom": '{"version": 4}'}), path)
    with pytest.raises(InputError, match=r"format 4.*Upgrade"):
        read_traffic([path], ReadOptions())


@pytest.mark.parametrize("is_long", [False, True])
def test_parquet_from_other_programs(tmp_path, matrix, is_long):
    table = matrix.to_frame().astype({str(FLOWS[1]): int}).iloc[::-1, ::-1]
    if is_long:
        table = table.rename_axis(columns="flow").stack().to_frame("bps")
    table.to_parquet(tmp_path / "t.parquet", row_group_size=2)
    assert_same(read_traffic([tmp_path / "t.parquet"], ReadOptions()), matrix)


def test_a_large_file_needs_little_beyond_the_matrix(tmp_path):
    values = np.random.default_rng(0).random((20_000, 400), dtype=np.float32)
    values[100:200] = np.nan
    flows = tuple(Flow("a", f"{number:03}") for number in range(400))
    large = TrafficMatrix(START, STEP, flows, values)
    write_traffic(large, path := tmp_path / "t.parquet")
    tracemalloc.start()
    back = read_traffic([path], ReadOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * values.nbytes
    assert_same(back, large)
    span = {"since": large.time_of(15_000), "until": large.time_of(15_010)}
    assert_same(read_traffic([path], ReadOptions(), **span), large.rows(15_000, 15_010))


def test_folders_and_globs_skip_hidden_and_unfinished_files(tmp_path):
    for name in ("b.csv", "a[1].csv", "sub/c.csv", ".d.csv", "e.csv.tmp", ".git/f", "README.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def names(*sources):
        return [path.name for path in expand_sources(tmp_path / each for each in sources)]

    assert names(".") == names("*") == names("**/*.csv") == ["a[1].csv", "b.csv", "c.csv"]
    assert names("e.csv.tmp", "a[1].csv", "*.csv") == ["e.csv.tmp", "a[1].csv", "b.csv"]
    with pytest.raises(InputError, match="no such file"):
        names("absent.csv")
    with pytest.raises(NoRowsError):
        read_traffic([tmp_path / "*.parquet"], ReadOptions())


def test_an_empty_file_among_others_is_passed_over_with_a_warning(read, caplog):
    assert len(read("", "time,a->b\n2026-03-14,1\n", step="1h")) == 1
    assert "file0.csv: it has no rows" in caplog.text


def test_inspect_as_json(cli, tmp_path, matrix):
    write_traffic(matrix, tmp_path / "t.parquet", note="Synthetic")
    facts = json.loads(cli("inspect", tmp_path / "t.parquet", "--format", "json").out)
    assert facts["gaps"] == [
        {"start": "2026-03-14T00:05:00+00:00", "end": "2026-03-14T00:15:00+00:00"}
    ]
    assert facts["dead_flows"] == [{"origin": "=a,b", "destination": 'c"d'}]
    counts = [facts[key] for key in ("step_seconds", "bins", "measured_bins", "missing_cells")]
    assert counts == [300, 5, 3, 1]
    assert (facts["median_total_bps"], facts["notes"]) == (11, ["Synthetic"])


def test_inspect_shows_local_times_and_keeps_text_as_text(cli, tmp_path, matrix):
    write_traffic(matrix, tmp_path / "t.parquet", note="made \x1b[2J up")
    shown = cli("inspect", tmp_path / "t.parquet", "--timezone", "Asia/Tokyo").out
    for part in ("10 min from 2026-03-14 09:05", "peak 1.1 Gb/s", "[bold]f", r"made \x1b[2J up"):
        assert part in shown


def test_convert_from_standard_input(cli, tmp_path, monkeypatch):
    text = b"time;a->b\n14.03.2026 00:00;1,5\n14.03.2026 00:05;2\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert cli("convert", "-", "--unit", "kb/s", "-o", tmp_path / "t.csv").status == 0
    assert (tmp_path / "t.csv").read_text() == (
        "timestamp,a->b\n2026-03-14T00:00:00Z,1500\n2026-03-14T00:05:00Z,2000\n"
    )


def test_convert_keeps_the_note_and_says_what_it_drops(cli, tmp_path, matrix):
    write_traffic(matrix, tmp_path / "a.parquet", note="Synthetic")
    cli("convert", tmp_path / "a.parquet", "-o", tmp_path / "b.parquet")
    assert "Synthetic" in cli("inspect", tmp_path / "b.parquet").out
    np.savetxt(tmp_path / "X01", np.ones((2, 720)))
    assert (
        "estimates are not kept" in cli("convert", tmp_path / "X01", "-o", tmp_path / "c.csv").err
    )


def test_a_failed_convert_loses_nothing(cli, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.parquet"
    source.write_text("time,a->b\n2026-03-14,-1\n2026-03-15,1\n")
    target.write_text("precious")
    statuses = [cli("convert", source, "-o", each).status for each in (target, source, "t.xlsx")]
    assert statuses == [1, 2, 2]
    assert target.read_text() == "precious"
