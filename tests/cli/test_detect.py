import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from scenes import at, during, network, total

ONSET = at(8, 14)
SAMPLE = Path(__file__).parents[2] / "data/synthetic-sample.parquet"
QUIET = ("--min-size", "15%")


@pytest.fixture
def source(tmp_path):
    frame = network()
    frame.loc[during(frame, ONSET, "30min"), "A->B"] += 0.3 * total(frame)
    frame.rename(columns=lambda name: name.replace("A", "=A[red]\x1b")).to_parquet(
        tmp_path / "traffic.parquet"
    )
    return tmp_path / "traffic.parquet"


def test_json_is_one_object_and_notes_stay_out_of_it(cli, source):
    run = cli("detect", source, "--format", "json", *QUIET)
    [event] = json.loads(run.out)["events"]
    assert (run.status, event["kind"], event["start"]) == (0, "spike", ONSET.isoformat())
    assert event["end"] == at(8, 14.5).isoformat() and event["peak_score"] > 1
    assert list(event["flows"][0]) == ["origin", "destination", "observed_bps", "expected_bps"]
    assert "day view" in run.err


def test_names_stay_text_in_the_table_and_in_a_spreadsheet(cli, source):
    table = cli("detect", source, *QUIET).out
    assert "=A[red]" in table and "\x1b" not in table and "1 event;" in table
    [row] = csv.DictReader(io.StringIO(cli("detect", source, "--format", "csv", *QUIET).out))
    assert row["where"].startswith("'=A") and row["flows"].startswith("'=A")


def test_the_table_fits_80_columns_with_ids_and_severity(cli, source, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    flags = source, "--timezone", "America/Argentina/Buenos_Aires"
    lines = cli("detect", *flags).out.splitlines()
    assert max(map(len, lines)) <= 80
    for event in json.loads(cli("detect", *flags, "--format", "json").out)["events"]:
        [line] = [line for line in lines if event["id"] in line]
        cells = [event["severity"], event["kind"], event["id"]]
        assert line.split()[-3:] == cells or "more like it" in line


def test_csv_keeps_its_first_columns_and_adds_the_place(cli, source):
    heading, row = cli("detect", source, "--format", "csv", *QUIET).out.splitlines()
    assert heading.startswith(
        "id,start,end,kind,label,confidence,where,peak_time,peak_score,size_bps,observed_bps,"
        "expected_bps,ongoing,lasting,flows,summary,severity,"
    )
    [cells] = csv.DictReader([heading, row])
    assert (cells["scope"], cells["destination"], cells["direction"]) == ("flow", "B", "up")


@pytest.mark.parametrize("name", ["scores.parquet", "scores.CSV"])
def test_scores_have_a_row_for_each_scored_bin(cli, source, tmp_path, name):
    cli("detect", source, "--since", at(8).isoformat(), "--scores", tmp_path / name, *QUIET)
    scores = (pd.read_csv if "CSV" in name else pd.read_parquet)(tmp_path / name)
    assert list(scores) == ["timestamp", "q", "q_limit", "score", "flag"] and len(scores) == 192
    assert scores["score"].to_numpy() == pytest.approx(scores["q"] / scores["q_limit"])
    assert list(pd.to_datetime(scores["timestamp"][scores["flag"]])) == [ONSET, at(8, 14.25)]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("--scores", "traffic.parquet"), 2, "also an input"),
        (("--scores", "out", "--report", "out"), 2, "also the file of --scores"),
        (("--report", "."), 2, "is a folder"),
        (("--report", "absent/page.html"), 1, "its folder exists"),
        (("--history", "soon"), 2, "--history"),
        (("--method", "svd"), 2, "svd"),
        (("--since", "2026-01-20"), 1, "after the last bin"),
        (("absent.csv",), 1, "absent.csv"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, source, monkeypatch, flags, status, cause):
    monkeypatch.chdir(source.parent)
    before, run = source.read_bytes(), cli("detect", source, *flags)
    assert (run.status, run.out) == (status, "") and cause in run.err
    assert list(source.parent.iterdir()) == [source] and source.read_bytes() == before


def program(*arguments):
    return [sys.executable, "-m", "tmanom", *map(str, arguments)]


def test_a_closed_pipe_is_no_error_message():
    command = program("detect", SAMPLE, "--format", "csv")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.slow
def test_progress_shows_only_on_a_terminal():
    command = program("evaluate", SAMPLE, "--rounds", "1", "--refit", "never")
    assert b"\x1b" not in subprocess.run(command, capture_output=True, check=True).stderr
    screen, terminal = pty.openpty()
    shown, env = b"", os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=env):
        os.close(terminal)
        with suppress(OSError), os.fdopen(screen, "rb", 0) as stream:
            while piece := stream.read(4096):
                shown += piece
    assert "━" in shown.decode()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *program("--help")[1:]]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in log and "numpy" not in log


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("form", ["table", "json"])
def test_a_full_disk_under_standard_output_gets_a_message(source, form):
    command = [sys.executable, "-m", "tmanom", "detect", source, "--format", form]
    with Path("/dev/full").open("w") as full:
        run = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert run.returncode == 1
    assert run.stderr.endswith("error: writing the output: No space left on device.\n")


@pytest.mark.parametrize(
    "job", [["detect"], ["sweep-pcs", "--components", "2"], ["evaluate", "--rounds", "1"]]
)
@pytest.mark.slow
def test_a_report_is_written_though_the_pipe_has_no_reader(source, tmp_path, job):
    report = tmp_path / "report.html"
    reader, writer = os.pipe()
    os.close(reader)
    command = program(*job, source, "--method", "pca", "--report", report)
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (b"Traceback" in run.stderr, report.exists()) == (False, True)


def test_a_closed_standard_output_is_no_failure(source, tmp_path):
    scores = tmp_path / "scores.csv"
    command = [sys.executable, "-m", "tmanom", "detect", source, "--scores", scores]
    run = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *command], capture_output=True, check=False)
    assert (run.returncode, b"Traceback" in run.stderr, scores.exists()) == (0, False, True)
