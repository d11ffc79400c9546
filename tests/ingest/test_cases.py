"""Small files typed after other tools' output and their users' reports, with the right result."""

from pathlib import Path

import pandas as pd
import pytest

CASES = Path(__file__).parent / "cases"
RUNS = {
    f"{path.parent.name}/{line.split()[0]}": (path.parent, line.split())
    for path in sorted(CASES.glob("*/arguments.txt"))
    for line in path.read_text().splitlines()
}
WARNED = ("goflow2-exporter-clock", "goflow2-uptime-rollover", "nfdump-zero-times")


def table(path):
    frame = pd.read_csv(path, index_col=0, parse_dates=True).dropna(how="all").astype(float)
    return frame.loc[:, frame.fillna(0).any()].sort_index(axis=1)


@pytest.mark.parametrize("name", RUNS)
def test_a_case_converts_to_what_is_expected(cli, tmp_path, monkeypatch, name):
    folder, arguments = RUNS[name]
    monkeypatch.chdir(folder)
    run = cli("convert", *arguments, "-o", tmp_path / "out.csv")
    assert (run.status, "warning" in run.err) == (0, folder.name in WARNED), run.err
    pd.testing.assert_frame_equal(table(tmp_path / "out.csv"), table("expected.csv"), rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "exporter"), [(WARNED[0], "198.51.100.1"), (WARNED[1], "192.0.2.1")]
)
def test_the_exporter_with_a_wrong_clock_is_named(cli, name, exporter):
    assert f"{exporter} dated records" in cli("inspect", CASES / name / "input.jsonl").err


def test_replies_are_refused_where_the_ends_cannot_be_turned_round(cli):
    run = cli("inspect", CASES / "nfdump-firewall-reply-bytes/input.csv")
    assert run.status == 1 and "--origin-column" in run.err


def test_records_with_no_column_flags_are_refused_for_that_cause(cli):
    for name in ("zeek-conn-log/conn.log", "zeek-conn-log/conn.json", "aws-vpc-flow-log/input.log"):
        run = cli("inspect", CASES / name)
        assert run.status == 1 and "flow records" in run.err and "-column" in run.err, run.err
