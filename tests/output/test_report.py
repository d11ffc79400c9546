import json
import re
from dataclasses import replace

import numpy as np
import pytest
from browser import open_page
from matplotlib.colors import to_rgb
from scenes import at, during, flows_from, flows_to, network, total

from tmanom.detector.options import DetectOptions
from tmanom.ingest.options import ReadOptions
from tmanom.output.report import detection
from tmanom.output.report.curves import curves
from tmanom.output.report.figures import drawing, inline_svg
from tmanom.output.report.heat_map import MAX_NODES, heat_map
from tmanom.pipeline import detect_events, load
from tmanom.traffic.matrix import Flow
from tmanom.traffic.nodes import NodeGroups

ODD_NAMES = {
    "A": "<script>alert(1)</script>",
    "B": '"><img src=x onerror=alert(1)>',
    "C": "{{ 7*7 }} $\\x$",
    "D": "東京 &amp; </svg>",
}


def disturbed():
    frame = network()
    size = total(frame)
    frame.loc[during(frame, at(3, 10), "1h"), "A->B"] += 0.3 * size
    frame.loc[during(frame, at(5, 14), "1h"), flows_to(frame, "D")] += 0.05 * size
    frame.loc[during(frame, at(8, 6), "2h"), flows_from(frame, "C")] = np.nan
    return frame


@pytest.fixture(scope="module")
def scene():
    traffic, settings, _ = load([disturbed()], ReadOptions(), DetectOptions())
    return detect_events(traffic, settings, keep_expected=True), traffic, settings.zone


def test_the_page_opens_offline_and_names_stay_text(cli, tmp_path):
    frame = disturbed()
    frame.columns = ["->".join(ODD_NAMES.get(n, n) for n in name.split("->")) for name in frame]
    frame.to_parquet(source := tmp_path / "traffic.parquet")
    run = cli("detect", source, "--report", tmp_path / "page.html", "--format", "json")
    events, page = json.loads(run.out)["events"], open_page(tmp_path / "page.html")
    page.assert_self_contained()
    assert page.find("img") == []
    assert all(name in page.text for name in ODD_NAMES.values())
    assert all(event["summary"] in page.text and event["id"] in page.text for event in events)
    charts = [svg["class"] for svg in page.find("svg")]
    assert len(events) >= 3
    assert charts == ["plot"] + ["curves", "map"] * len(events)


@pytest.mark.filterwarnings("error")
def test_a_figure_keeps_any_text():
    with drawing(2) as figure:
        figure.subplots().set_title("東京 $\\x$ <b>")
        svg = inline_svg(figure, '"quoted"')
    assert "東京 $\\x$ &lt;b&gt;</text>" in svg
    assert 'aria-label="&#34;quoted&#34;"' in svg


def steps(path, chart):
    """The rates that a curve shows, read back through its axis."""
    heights = np.array(re.findall(r"(\d+)H", path), float)
    return (1 - heights / chart.height) * chart.rates[-1][1]


@pytest.mark.parametrize(("start", "where"), [(at(3, 10), "A->B"), (at(5, 14), "to D")])
def test_the_curves_show_what_the_event_says(scene, start, where):
    found, traffic, zone = scene
    event = next(event for event in found.events if event.start == start)
    chart = curves(event, traffic, zone)
    (line,), peak = chart.lines, 16 + (event.peak_time - event.start) // traffic.step
    shown = [steps(path, chart)[peak] for path in (line.observed, line.expected)]
    assert line.name == where
    assert shown == pytest.approx(
        [event.observed_bps, event.expected_bps], abs=chart.rates[-1][1] / chart.height
    )


def test_silence_is_a_gap_and_not_zero(scene):
    found, traffic, zone = scene
    event = next(event for event in found.events if event.kind == "silent-exporter")
    (line,) = curves(event, traffic, zone).lines
    assert (line.observed.count("M"), line.expected.count("M")) == (2, 1)
    assert line.expected.count("H") - line.observed.count("H") == 8


def test_a_large_heat_map_keeps_the_cells_that_matter():
    nodes = [f"n{number:02}" for number in range(100)]
    flows = [Flow(origin, destination) for origin in nodes for destination in nodes]
    observed, expected = np.ones((2, len(flows)))
    observed[[9798, 9799, 9899]] = 2, 0, np.nan
    drawn = heat_map(observed, expected, observed == 2, NodeGroups(flows, nodes))

    def flow_at(path):
        column, row = map(int, re.fullmatch(r"M(\d+) (\d+)[^M]*", path).groups())
        return drawn.origins[row], drawn.destinations[column]

    is_red = {flow_at(path): to_rgb(shade)[0] > 0.4 for shade, path in drawn.cells.items()}
    assert is_red == {("n97", "n98"): True, ("n97", "n99"): False}
    assert (flow_at(drawn.named), flow_at(drawn.missing)) == (("n97", "n98"), ("n98", "n99"))
    assert len(drawn.origins) == len(drawn.destinations) == MAX_NODES


def test_a_cap_on_the_charts_is_stated(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "MAX_CHARTED", 2)
    detection.write_detection_page(tmp_path / "page.html", *scene)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "the 2 strongest are charted" in page
    assert (page.count("<section"), page.count('<tr><td class="number">')) == (
        2,
        len(scene[0].events),
    )


def test_a_page_without_events(scene, tmp_path):
    found, traffic, zone = scene
    detection.write_detection_page(tmp_path / "page.html", replace(found, events=[]), traffic, zone)
    assert "No events." in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", [("--method", "pca"), ("--since", "2026-01-10T14:30")])
def test_other_ways_to_detect(cli, tmp_path, flags):
    frame = disturbed()
    frame["G->A"] = frame["A->C"].where(frame.index >= at(9, 12))
    frame.to_parquet(source := tmp_path / "traffic.parquet")
    run = cli("detect", source, *flags, "--timezone", "Asia/Tokyo", "--report", tmp_path / "p.html")
    page = (tmp_path / "p.html").read_text(encoding="utf-8")
    assert run.status == 0
    assert "2026-01-13 15:00" in page  # the silence, on Tokyo's clock
    assert not re.search(r"\bnan\b|\dnan|nanH", page)
