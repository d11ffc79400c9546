"""Reports, `explain` and the sweep on link loads, alone and beside flows."""

import html
import json
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from beside import SINCE, changed, flows, polled, routed, write_topology
from browser import Page
from scenes import at, during, total

import tmanom
from tmanom.detector.options import DetectOptions
from tmanom.events.event import LinkLoad
from tmanom.ingest.options import ReadOptions
from tmanom.output.explanation import print_explanation
from tmanom.output.report.detection import write_report
from tmanom.output.report.explanation import write_explanation_page
from tmanom.output.report.layout import layout
from tmanom.output.report.topology import Topology
from tmanom.pipeline import detect_events, load
from tmanom.study.explanation.job import explain_event
from tmanom.study.review import Review
from tmanom.traffic.matrix import Flow

SPIKE, FAILURE, SILENCE = at(4, 7), at(4, 10), at(4, 15)
SIZE = 0.3 * total(flows())
ODD = "<script>alert(1)</script>"


def spiked():
    frame = flows()
    frame.loc[during(frame, SPIKE, "1h"), "A->D"] += SIZE
    return frame


def loads():
    frame = routed(spiked())
    frame.loc[during(frame, FAILURE, "2h")] = routed(flows(), "BC")
    return changed(polled(frame), "E->F", np.nan, SILENCE, "1h")


class Scene:
    def __init__(self, frame, **reading):
        options = DetectOptions(min_size="5%")
        self.traffic, self.settings, _ = load([frame], ReadOptions(**reading), options)
        self.found = detect_events(self.traffic, self.settings, SINCE, keep_expected=True)
        self.zone, self.routing = self.settings.zone, self.settings.routing

    def explained(self, time):
        events = self.found.events
        (event,) = (each for each in events if each.start <= time < each.end)
        scores = self.found.scores["score"]
        return explain_event(event, events, self.traffic, scores, self.zone, routing=self.routing)

    def said(self, time, capsys):
        print_explanation(self.explained(time), self.zone)
        return " ".join(capsys.readouterr().out.split())

    def page(self, path):
        review = Review.of(self.found, self.traffic, self.settings)
        write_report(path, review, self.traffic, self.zone, found=self.found, routing=self.routing)
        return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def topology(tmp_path_factory):
    path = write_topology(tmp_path_factory.mktemp("links"))
    pd.read_csv(path).assign(capacity="100G").to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def routes(topology):
    return Scene(loads(), links=True, routing=topology)


def marks(page):
    """Of each drawing, what it says of each marked link."""
    drawings = re.findall(r'(?s)<svg class="topology".*?</svg>', page)
    return [dict(re.findall(r"<title>([^<]*): (.*?)</title>", html.unescape(d))) for d in drawings]


def test_the_report_marks_each_events_links(routes, tmp_path):
    page = routes.page(tmp_path / "page.html")
    silence, spike, failure = sorted(marks(page), key=len)
    assert silence == {"E->F": "no data"}
    assert spike == dict.fromkeys(["A->B", "B->C", "C->D"], "load rose")
    assert {link for link, word in failure.items() if word == "link down"} == {"B->C", "C->B"}
    assert failure["B->E"] == "load rose"
    assert "6 nodes, 14 links" in page and 'class="map"' not in page


def test_a_flow_named_from_links_shows_its_links_and_an_estimate(routes, capsys):
    record, text = routes.explained(SPIKE).record(), routes.said(SPIKE, capsys)
    assert record["places"] == [] and len(record["loads"]) == 2
    for series in record["loads"]:
        name, bins = (
            "->".join(*series["links"]),
            pd.DataFrame(series["bins"]).dropna(subset="score"),
        )
        times = pd.DatetimeIndex(bins["timestamp"])
        np.testing.assert_allclose(bins["observed_bps"], loads()[name][times], rtol=1e-6)
        errors = np.abs(bins["expected_bps"] / routed(flows())[name][times].to_numpy() - 1)
        assert errors.median() < 0.12 and errors.max() < 0.35  # a baseline follows no noise
    peak = loads()["A->B"][pd.Timestamp(record["event"]["peak_time"])]
    assert re.search(rf"A->B( \S+ .b/s){{3}} {peak / 100e9:.0%}", text)
    assert "Estimated change A->D +" in text and "estimated from the link loads" in text


def test_a_failure_shows_its_link_and_a_detour_and_a_silence_its_gap(routes, capsys):
    failed, detour = routes.explained(FAILURE).loads.values()
    time = FAILURE + pd.Timedelta(hours=1)
    assert {*failed.links[0]} == {"B", "C"} and failed.table["observed"][time] == 0
    assert detour.table["observed"][time] > detour.table["upper"][time]
    assert "Flows that usually pass there" in routes.said(FAILURE, capsys)
    (silent,) = routes.explained(SILENCE).loads.values()
    assert silent.table.loc[SILENCE, ["observed", "expected"]].isna().tolist() == [True, False]
    assert [each.where for each in routes.explained(FAILURE).earlier] == ["A->D"]


def test_without_routes_nothing_speaks_of_flows_and_names_stay_text(tmp_path, capsys):
    scene = Scene(loads().rename(columns=lambda name: name.replace("B", ODD)), links=True)
    for time in (SPIKE, FAILURE, SILENCE):
        assert "flow" not in scene.said(time, capsys).lower()
    write_explanation_page(tmp_path / "one.html", scene.explained(SILENCE), scene.zone)
    for text, mark in (
        (scene.page(tmp_path / "all.html"), f"{ODD}->C: link down"),
        ((tmp_path / "one.html").read_text(encoding="utf-8"), "E->F: no data"),
    ):
        page = Page(text, "")
        page.assert_self_contained()
        assert ODD in page.text and mark in page.text and "flow" not in page.text.lower()


def test_loads_beside_flows_are_drawn_with_their_verdict(topology, tmp_path, capsys):
    truth = spiked()
    truth.loc[during(truth, SILENCE, "1h"), "F->D"] += SIZE
    polled(routed(truth)).to_csv(path := tmp_path / "loads.csv")
    scene = Scene(changed(spiked(), "->C", 0, FAILURE), routing=topology, link_loads=path)
    words = {frozenset(each.values()) for each in marks(scene.page(tmp_path / "page.html"))}
    assert words == {frozenset(["load rose"]), frozenset(["load did not follow the records"])}
    for time, parts in {
        SPIKE: ("Traffic A->D", "Load on", "and show the change"),
        FAILURE: ("Traffic to C", "Load on", "do not show the change"),
        SILENCE: ("Load on", "Estimated change F->D", "against the flow records"),
    }.items():
        text = scene.said(time, capsys)
        assert [each for each in parts if each not in text] == [] and " on on " not in text


def test_a_flood_of_packets_on_links_is_told_in_packets(topology, tmp_path, capsys):
    bits = polled(routed(flows()))
    packets = bits / 8000 * np.random.default_rng(1).normal(1, 0.02, bits.shape)
    packets.loc[during(packets, SPIKE, "1h"), ["A->B", "B->C"]] += 2e6
    scene = Scene(bits, links=True, routing=topology, packets=packets)
    (event,) = scene.found.events
    assert re.match(r"Packets on (A->B|B->C) rose to .* also rose on (A->B|B->C)", event.summary)
    assert event.size == pytest.approx(2e6, rel=0.05)
    for each in event.links:
        assert each.observed_bps == pytest.approx(bits[str(each.link)][event.peak_time])
    assert marks(scene.page(tmp_path / "page.html")) == [
        dict.fromkeys(["A->B", "B->C"], "packets rose")
    ]
    assert "Packets on B->C ●" in scene.said(SPIKE, capsys)


def test_flows_alone_are_drawn_on_their_routes(topology, tmp_path):
    page = Scene(spiked(), routing=topology).page(tmp_path / "page.html")
    assert marks(page) == [dict.fromkeys(["A->B", "B->C", "C->D"], "more recorded")]
    assert "not measured loads" in page


@pytest.mark.parametrize("is_beside", [False, True])
def test_the_state_explains_as_the_sources_do(cli, topology, tmp_path, is_beside):
    loads()[at(2, 0) :].to_parquet(path := tmp_path / "loads.parquet")
    spiked()[at(2, 0) :].to_parquet(records := tmp_path / "flows.parquet")
    source = [records, "--link-loads", path] if is_beside else [path, "--links"]
    source += ["--routing", topology, "--min-size", "5%"]
    state = ["--state", tmp_path / "state"]
    for now in (SINCE, at(4, 12)):
        assert cli("monitor", *source, *state, "--delay", "0s", "--now", now).status == 0
    wanted = ["--event", SPIKE.isoformat(), "--format", "json"]
    stored = json.loads(cli("explain", *state, *wanted).out)
    fresh = json.loads(cli("explain", *source, "--since", at(4, 0), *wanted).out)
    for explained in (stored, fresh):  # the links of one route rise alike
        explained["loads"].sort(key=lambda load: load["name"])
    assert [each["name"] for each in stored["loads"]] == [each["name"] for each in fresh["loads"]]
    one, other = (pd.DataFrame(told["loads"][0]["bins"]) for told in (stored, fresh))
    scored = one.dropna(subset="score").index[:4]
    assert len(scored) == 4  # the state has scores only from its first tick on
    np.testing.assert_allclose(one.loc[scored, "observed_bps"], other.loc[scored, "observed_bps"])
    # The event's baseline rests a little on when the monitor began.
    np.testing.assert_allclose(one["expected_bps"][:16], other["expected_bps"][:16], rtol=0.01)


def test_a_full_sweep_of_links_has_levels_of_links(topology):
    sweep = tmanom.sweep_pcs(
        loads()[: at(2, 0)], links=True, routing=topology, components=2, method=["pca"], full=True
    )
    assert [row["level"] for row in sweep.aggregation][:3] == ["link", "sent", "received"]
    assert sweep.summary[0]["recall"] > 0


def test_a_ring_is_laid_out_as_a_regular_polygon():
    places = layout(9, np.array([(node, (node + 1) % 9) for node in range(9)]))
    radii, sides = (np.hypot(*each.T) for each in (places, places - np.roll(places, 1, axis=0)))
    assert np.ptp(radii) < 0.01 and np.ptp(sides) < 0.01 and 0.9 < sides[0] < 1.3


def test_a_large_network_is_cut_to_the_event_whatever_the_order_of_its_links(routes):
    cells = [(x, y) for x in range(10) for y in range(10)]
    pairs = [(a, b) for a, b in combinations(cells, 2) if abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1]
    links = [Flow("r{}{}".format(*a), "r{}{}".format(*b)) for a, b in pairs]
    own = (LinkLoad("r11", "r12", 2, 1), LinkLoad("*", "r11", 2, 1))
    event = replace(routes.found.events[0], links=own)
    drawing = Topology.of(links, None).drawn(event)
    assert drawing == Topology.of(links[::-1], None).drawn(event)
    assert drawing.is_part and len(drawing.marks) == 2
    labels = {node.name: node.label[1:] for node in drawing.nodes if node.label}
    assert {"r11", "r12"} <= labels.keys()
    assert all(
        abs(a - c) > 20 or abs(b - d) > 12 for (a, b), (c, d) in combinations(labels.values(), 2)
    )


def test_interfaces_and_numbered_links_are_no_topology():
    assert Topology.of([Flow("r1", "r1[eth0]"), Flow("r1[eth0]", "r1")], None) is None
    assert Topology.of([Flow("link", "1"), Flow("link", "2")], None) is None
