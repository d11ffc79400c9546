from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tmanom.study.synth import synthesize

DATA = Path(__file__).parents[2] / "data"


def test_traffic_has_the_habits_of_a_backbone():
    matrix, incidents = synthesize(nodes=16, days=21, step=pd.Timedelta("15min"), incidents=0)
    assert (matrix.values.shape, matrix.values.dtype, incidents) == ((2016, 256), np.float32, [])
    assert list(matrix.flows) == sorted(matrix.flows)
    means = matrix.values.mean(axis=0)
    assert 0 < np.mean(means == 0) < 0.1
    assert np.sort(means)[-26:].sum() > 0.35 * means.sum()

    total = matrix.to_frame().sum(axis=1)
    assert total.autocorr(672) > total.autocorr(96) > 0.7
    assert total.autocorr(48) < -0.4
    assert (
        total[total.index.day_of_week > 4].mean() < 0.9 * total[total.index.day_of_week < 5].mean()
    )

    by_size = np.argsort(means)[np.sum(means == 0) :]
    jitter = np.diff(np.log(matrix.values[:, by_size]), axis=0).std(axis=0)
    assert jitter[:30].mean() > 2 * jitter[-30:].mean()


def test_incidents_leave_the_rest_of_the_traffic_alone():
    clean, _ = synthesize(nodes=5, days=2, incidents=0)
    dirty, [incident] = synthesize(nodes=5, days=2, incidents=1)
    changed = clean.times[(clean.values != dirty.values).any(axis=1)]
    assert (changed[0], changed[-1] + clean.step) == (incident.start, incident.end)
    assert not np.allclose(clean.values, synthesize(nodes=5, days=2, incidents=0, seed=1)[0].values)


def test_kinds_are_chosen_singly_or_by_suite(cli, tmp_path):
    files = "-o", tmp_path / "out.parquet", "--truth", tmp_path / "truth.csv"
    cli("synth", *files, "--nodes", 5, "--step", "1h", "--kinds", "abrupt,Drain", "--incidents", 7)
    kinds = set(pd.read_csv(files[-1])["kind"])
    assert len(kinds) == 7 and {"drain", "spike"} < kinds


def test_the_command_in_the_data_folder_makes_the_sample(cli, tmp_path, monkeypatch):
    lines = (DATA / "README.md").read_text().replace("\\\n", "").splitlines()
    [command] = [line.split() for line in lines if line.strip().startswith("tmanom synth")]
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    assert cli(*command[1:]).status == 0
    for name, read in [("sample.parquet", pd.read_parquet), ("incidents.csv", pd.read_csv)]:
        made, kept = (read(folder / f"synthetic-{name}") for folder in (Path("data"), DATA))
        pd.testing.assert_frame_equal(made, kept, check_exact=False, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("--nodes 1", "--nodes"),
        ("--nodes 1000 --days 365", "limit"),
        ("--kinds drian", "creep, drain"),
        ("--step fast", "not a duration"),
        ("--days 1 --step 1w", "two bins"),
        ("--days 1 --incidents 500", "at most 72"),
        ("--truth out.parquet", "also the file of -o"),
    ],
)
def test_bad_usage_names_the_fix(cli, tmp_path, monkeypatch, arguments, hint):
    monkeypatch.chdir(tmp_path)
    run = cli("synth", "-o", "out.parquet", *arguments.split())
    assert run.status == 2
    assert hint in run.err
    assert not list(tmp_path.iterdir())
