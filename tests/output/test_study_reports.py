from dataclasses import replace

import pandas as pd
import pytest
from browser import open_page

from tmanom.output.canonical import write_traffic
from tmanom.study.synth import synthesize
from tmanom.traffic.matrix import Flow

MARKUP = "<img src=x onerror=alert(1) $x$ [red]"


@pytest.fixture
def path(tmp_path):
    traffic = synthesize(nodes=4, days=4, step=pd.Timedelta("15min"))[0]
    flows = tuple(Flow(MARKUP + flow.origin, flow.destination) for flow in traffic.flows)
    write_traffic(replace(traffic, flows=flows), tmp_path / "traffic.parquet")
    return tmp_path / "traffic.parquet"


def check_page(run, report, plots):
    page = open_page(report)
    page.assert_self_contained()
    assert len(page.find("svg")) == plots
    assert run.out.splitlines()[-1] in page.text
    assert MARKUP in page.text
    assert not page.find("img")


@pytest.mark.slow
def test_the_sweep_page(cli, path, tmp_path):
    run = cli("sweep-pcs", path, "--components", "1-3", "--report", tmp_path / "page.html")
    check_page(run, tmp_path / "page.html", plots=3)


def test_the_evaluation_page(cli, path, tmp_path):
    listed, report = tmp_path / "list.csv", tmp_path / "page.html"
    listed.write_text(f"start,kind,size_bps\n2026-01-08 10:00,{MARKUP},1e9\n")
    run = cli("evaluate", path, "--incidents", listed, "--report", report)
    assert MARKUP in run.out
    check_page(run, report, plots=3)
