import json
import re
from dataclasses import replace

import numpy as np
import pytest
from browser import open_page
from calm import calm_traffic
from matplotlib.colors import to_rgb
from scenes import at, during, flows_from, flows_to, network, total
from services import serving

from tmanom.detector.min_size import MinSize
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.ingest.options import ReadOptions
from tmanom.output.report import detection
from tmanom.output.report.chart import SIZE
from tmanom.output.report.detection import curves
from tmanom.output.report.figures import drawing, inline_svg
from tmanom.output.report.heat_map import MAX_NODES, heat_map
from tmanom.pipeline import detect_events, load
from tmanom.study.review import Review, growth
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
    assert charts == ["curves", *["curves", "map"] * len(events), "curves"]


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
    top = MinSize.parse(chart.levels[-1][1].replace(" ", ""), "").rates["bits"]
    return (1 - heights / SIZE) * top


@pytest.mark.parametrize(("start", "where"), [(at(3, 10), "A->B"), (at(5, 14), "to D")])
def test_the_curves_show_what_the_event_says(scene, start, where):
    found, traffic, zone = scene
    event = next(event for event in found.events if event.start == start)
    chart = curves(event, traffic, zone)
    peak = 16 + (event.peak_time - event.start) // traffic.step
    shown = [steps(path, chart)[peak] for *_, path in chart.lines]
    assert chart.lines[0][0] == f"traffic {where}"
    stated = [event.observed_bps, event.expected_bps]
    assert shown == pytest.approx(stated, abs=2 * event.observed_bps / SIZE)


def test_silence_is_a_gap_and_not_zero(scene):
    found, traffic, zone = scene
    event = next(event for event in found.events if event.kind == "silent-exporter")
    observed, expected = (path for *_, path in curves(event, traffic, zone).lines)
    assert (observed.count("M"), expected.count("M")) == (2, 1)
    assert expected.count("H") - observed.count("H") == 8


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


def reviewed(scene, events):
    found, traffic, _ = scene
    return Review.of(replace(found, events=events), traffic, Settings.parse(DetectOptions()))


def report(scene, events, path):
    found, traffic, zone = scene
    detection.write_report(path, reviewed(scene, events), traffic, zone, found=found)
    return path.read_text(encoding="utf-8")


def test_a_cap_on_the_charts_is_stated(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "MAX_CHARTED", 2)
    page = report(scene, scene[0].events, tmp_path / "page.html")
    assert "2 are charted" in page and page.count("<section") == 2
    assert all(event.id in page for event in scene[0].events)


def test_a_page_without_events(scene, tmp_path):
    assert "No events." in report(scene, [], tmp_path / "page.html")


def test_events_rank_by_action_severity_and_impact_and_repeats_fold(scene):
    plain = replace(scene[0].events[0], severity="warning", size_bps=1e8)
    long = plain.start + 5 * (plain.end - plain.start)
    events = [
        replace(plain, id="unusual", peak_score=900),
        replace(plain, id="large", size_bps=3e8),
        replace(plain, id="long", kind="drop", end=long),
        replace(plain, id="muted", severity="critical", muted=True),
        replace(plain, id="critical", severity="critical", size_bps=1),
        replace(plain, id="open", ongoing=True, size_bps=1),
    ]
    folds = [" ".join(event.id for event in fold) for fold in reviewed(scene, events).folded]
    assert folds == ["open", "critical", "long", "large unusual", "muted"]


def test_growth_keeps_to_like_weekdays_as_soon_as_there_are_any():
    traffic = calm_traffic(3, 9)
    found = growth(traffic, traffic.start)
    assert (found.length.days, found.shift.days) == (2, 7)


def test_growth_compares_like_days_and_a_gap_is_no_fall():
    traffic = calm_traffic(6, 14)  # it ends on a quiet weekend
    since = traffic.time_of(first := len(traffic) - traffic.bins_in("2D"))
    traffic.values[first:, [flow.destination == "P3" for flow in traffic.flows]] *= 1.5
    traffic.values[first:, [flow.origin == "P0" for flow in traffic.flows]] = np.nan
    found = growth(traffic, since)
    where, before, after = found.grew[0]
    assert (where, after / before) == ("to P3", pytest.approx(1.5, 0.03))
    assert all(mover.after > 0.95 * mover.before for mover in found.shrank)


def test_the_table_sorts_and_filters_and_fits_a_phone(scene, tmp_path):
    events = scene[0].events
    page = report(scene, events, tmp_path / "page.html")
    driver = """<!doctype html><iframe src="/page" width="360"></iframe><script>
    onload = () => {
      const page = frames[0].document, filter = page.querySelector("#filter");
      const shown = () => [...page.querySelectorAll("#events tbody tr")]
        .filter((row) => row.offsetHeight).map((row) => row.textContent.match(/\\d{8}T\\S+/)[0]);
      page.querySelectorAll("th button")[1].click();
      const latest = shown();
      filter.value = "SILENT exporter";
      filter.dispatchEvent(new Event("input"));
      const {scrollWidth, clientWidth} = page.documentElement;
      document.body.append(JSON.stringify([latest, shown(), scrollWidth - clientWidth]));
    }</script>"""
    with serving(lambda request: (200, page if request.path == "/page" else driver)) as address:
        latest, filtered, overflow = json.loads(open_page(address).text.strip())
    assert len(latest) >= 3 and latest == sorted(latest, reverse=True) and overflow == 0
    assert filtered == [event.id for event in events if event.kind == "silent-exporter"]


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
