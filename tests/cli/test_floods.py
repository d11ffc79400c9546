"""A flood, as each command and sink shows it."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
import requests
import services
from ticking import FIRST, SPIKE, STEP, Noc, between

import tmanom
from tmanom.output.events import CSV_COLUMNS

FLOW, RATE = "pop01->pop02", 2e6
SINCE = ("--since", FIRST.isoformat(), "--min-size", "20%")


@pytest.fixture(scope="module")
def frame():
    frame = tmanom.synth(nodes=5, days=4, incidents=0, measures="all")[0]
    during = slice(SPIKE, SPIKE + 13 * STEP)
    frame.loc[during, FLOW] += 8 * 64 * RATE
    frame.loc[during, f"{FLOW} (packets/s)"] += RATE
    return frame


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("floods") / "traffic.parquet"
    frame.to_parquet(path)
    return path


def test_the_table_and_the_report_are_in_packets(cli, path, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    page, expected = tmp_path / "page.html", tmp_path / "expected.parquet"
    run = cli("detect", path, *SINCE, "--report", page, "--expected", expected)
    assert "on bits, packets and flows" in run.err
    assert "Mp/s" in run.out
    details = page.read_text().partition("In detail")[2]
    assert "Mp/s<" in details and "b/s<" not in details
    peak = pd.read_parquet(expected).query("origin == 'pop01' and destination == 'pop02'")
    assert peak["observed_bps"].max() > 8 * 64 * RATE


def test_csv_adds_the_measure_after_the_columns_of_before(cli, path):
    [row] = csv.DictReader(cli("detect", path, *SINCE, "--format", "csv").out.splitlines())
    assert tuple(row)[: len(CSV_COLUMNS)] == CSV_COLUMNS
    assert (row["measure"], float(row["size"])) == ("packets", pytest.approx(RATE, rel=0.05))
    assert float(row["size_bps"]) == pytest.approx(8 * 64 * RATE, rel=0.2)


def test_explain_draws_packets_with_bits_and_their_size_beside(cli, path, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    command = "explain", path, *SINCE, "--event", SPIKE.isoformat()
    out = cli(*command, "--report", tmp_path / "page.html").out
    assert f"Packets {FLOW}\n" in out and "Packet size" in out and "+2 Mp/s" in out
    assert max(map(len, out.splitlines())) <= 80
    assert "Packet size" in (tmp_path / "page.html").read_text()
    [place] = json.loads(cli(*command, "--format", "json").out)["places"]
    bins = pd.DataFrame(place["bins"]).set_index("timestamp")
    assert (bins["observed_bps"] / 8 / bins["observed"]).tolist() == pytest.approx(
        bins["packet_bytes"].tolist()
    )
    late = bins.loc[(SPIKE + 12 * STEP).isoformat()]
    assert late["observed"] - late["expected"] == pytest.approx(RATE, rel=0.05)


def test_the_sinks_give_the_size_in_packets(cli, frame, tmp_path):
    noc, metrics = Noc(cli, tmp_path), tmp_path / "tmanom.prom"
    noc.save(between(frame, frame.index[0], SPIKE + 4 * STEP))
    noc.run(FIRST)
    with services.alertmanager(tmp_path) as url:
        [notice] = noc.tick(SPIKE + 4 * STEP, "--textfile", metrics, "--alertmanager", url)
        [alert] = requests.get(f"{url}/api/v2/alerts", timeout=5).json()
    assert notice["measure"] == alert["labels"]["measure"] == "packets"
    assert (alert["annotations"]["size"], alert["annotations"]["flows"]) == ("2 Mp/s", FLOW)
    [line] = (each for each in metrics.read_text().splitlines() if 'measure="packets"' in each)
    assert float(line.split()[-1]) == pytest.approx(RATE, rel=0.05)
    told = cli("explain", "--state", noc.state, "--event", notice["id"]).out
    assert f"Packets {FLOW}\n" in told and "Packet size" in told


def test_a_saved_classifier_of_bits_leaves_a_flood_unknown(path):
    model = Path(__file__).parents[1] / "stored/v1/model.json"
    found = tmanom.detect(path, since=FIRST, min_size="20%", model=model)
    assert [(each.measure, each.label) for each in found.events] == [("packets", "unknown")]
    assert found.record()["measures"] == ["bits", "packets", "flows"]
