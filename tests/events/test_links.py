"""Events from link loads alone, on a ring of six routers with one short cut and one stub."""

import csv
import io
import json
from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from tmanom import detect
from tmanom.detector.fit import fit
from tmanom.detector.options import DetectOptions
from tmanom.detector.parameters import DetectorParameters
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.engine import Engine
from tmanom.events.finders.hypotheses import Hypotheses
from tmanom.events.history import History
from tmanom.events.rules.file import read_rules
from tmanom.ingest.topology.shortest_paths import equal_cost_shares
from tmanom.output.events import events_csv
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

WEIGHTS = {"AB": 10, "BC": 11, "CD": 13, "DE": 17, "EF": 12, "FA": 16, "BE": 21, "DG": 5}
WEIGHTS |= {name[::-1]: weight for name, weight in WEIGHTS.items()}
LINKS = tuple(Flow(*name) for name in sorted(WEIGHTS))
FLOWS = tuple(Flow(*pair) for pair in permutations("ABCDEFG", 2))
START, STEP = pd.Timestamp("2026-01-05", tz="UTC"), pd.Timedelta(minutes=15)
FIRST, BINS, AT = 3 * 96, 3 * 96 + 56, 3 * 96 + 12  # rows
CAPACITY = 20e9


def shares(*down):
    """The routes of a topology that lacks those links, which is not how events work them out."""
    kept = [link for link in LINKS if "".join(link) not in down and "".join(link[::-1]) not in down]
    costs = np.array([WEIGHTS["".join(link)] for link in kept], float)
    links, found = equal_cost_shares(kept, costs, FLOWS)
    return Routing(tuple(links), FLOWS, found).with_links(LINKS).shares


def rates():
    rng = np.random.default_rng(7)
    sizes = dict(zip("ABCDEFG", rng.uniform(1, 2, 7), strict=True))
    usual = [2e8 * sizes[a] * sizes[b] for a, b in FLOWS] * rng.uniform(0.7, 1.3, len(FLOWS))
    day = 1 + 0.3 * np.sin(np.arange(BINS) / 96 * 2 * np.pi)[:, None]
    return usual * day * rng.normal(1, 0.04, (BINS, len(FLOWS)))


def rising(name, rows=slice(AT, AT + 3), size=4e9):
    flows = rates()
    flows[rows, FLOWS.index(Flow(*name))] += size
    return flows


def failing(flows, *names, hours=5):
    """The loads, with links that fail and return within a bin."""
    loads, rows = flows @ shares().T, slice(AT, AT + 4 * hours + 2)
    part = np.array([0.5, *[1] * 4 * hours, 0.5])[:, None]
    loads[rows] += part * (flows[rows] @ (shares(*names) - shares()).T)
    return loads.clip(0)


def matrix(loads, links=LINKS):
    columns = [LINKS.index(link) for link in links]
    cells = loads[:, columns].astype(np.float32, order="C")
    return TrafficMatrix(START, STEP, links, cells, network="links")


@cache
def fitted(known, links=LINKS):
    weights = np.array([WEIGHTS["".join(link)] for link in LINKS], float)
    routing = Routing(LINKS, FLOWS, shares(), weights, np.full(len(LINKS), CAPACITY))
    routing = {"weights": routing, "routes": replace(routing, weights=None), "nothing": None}[known]
    settings = replace(Settings.parse(DetectOptions(min_size="1Gb/s")), routing=routing)
    return fit(matrix(rates() @ shares().T, links).rows(0, FIRST), settings).model, settings


def events(loads, known="weights", links=LINKS, every=BINS):
    (model, settings), traffic = fitted(known, links), matrix(loads, links)
    engine = Engine(settings)
    for first in range(FIRST, BINS, every):
        scored = model.score(traffic.rows(first, first + every), settings.zone)
        engine.advance(scored, History.of(traffic.rows(0, first + every), settings))
        model = scored.model
    return engine.events()


def names(links):
    return {"".join(link[:2]) for link in links}


def test_a_spike_names_its_flow_its_size_and_its_links():
    loads = rising("AD") @ shares().T
    (event,) = events(loads)
    assert (event.kind, event.where, event.basis) == ("spike", "A->D", "routes")
    assert event.flows[0].flow == ("A", "D") and not event.alternatives
    assert (event.start, event.end) == (START + AT * STEP, START + (AT + 3) * STEP)
    assert event.size_bps == pytest.approx(4e9, rel=0.05)
    assert names(event.links) == {"AB", "BC", "CD"}
    fullest = loads[
        (event.peak_time - START) // STEP, shares()[:, FLOWS.index(("A", "D"))] > 0
    ].max()
    assert f"is at {fullest / CAPACITY:.0%} of its capacity" in event.summary
    (row,) = csv.DictReader(io.StringIO(events_csv([event])))
    assert set(row["links"].split(";")) == {"A->B", "B->C", "C->D"}
    assert float(row["utilisation"]) == pytest.approx(fullest / CAPACITY)


def test_without_routes_a_path_is_one_event_in_words_of_links():
    (event,) = events(rising("AD") @ shares().T, "nothing")
    assert (event.kind, event.basis, event.location.scope) == ("spike", "links", "link")
    assert names(event.location.links) == names(event.flows) == {"AB", "BC", "CD"}
    assert event.summary.startswith("Load on ") and "raffic" not in event.summary
    assert event.size_bps == pytest.approx(4e9, rel=0.1)


def test_flows_on_the_same_measured_links_are_all_named(tmp_path):
    links = tuple(link for link in LINKS if "G" not in link)
    (event,) = events(rising("AG") @ shares().T, links=links)
    assert names(event.flows) == {"AD", "AG"}
    assert {event.where, *map(str, event.alternatives)} == {"A->D", "A->G"}
    assert "cannot tell that from A->" in event.summary
    (row,) = csv.DictReader(io.StringIO(events_csv([event])))
    assert {row["where"], row["alternatives"]} == {"A->D", "A->G"}
    assert not muted(event, tmp_path, f'flows = ["{event.where}"]')
    assert muted(event, tmp_path, 'flows = ["A->D", "A->G"]')


def test_a_flood_an_outage_and_a_shift_name_their_places():
    flood, outage, shift = rates(), rates(), rates()
    rows, old, new = slice(AT, AT + 4), FLOWS.index(("A", "D")), FLOWS.index(("A", "E"))
    flood[rows, [flow.destination == "C" for flow in FLOWS]] += 1e9
    outage[rows, [flow.origin == "E" for flow in FLOWS]] *= 0.2
    shift[rows, new] += shift[rows, old]
    shift[rows, old] = 0
    (event,) = events(flood @ shares().T)
    assert (event.kind, event.where) == ("many-to-one", "to C")
    assert event.size_bps == pytest.approx(6e9, rel=0.1)
    assert [(each.kind, each.where) for each in events(outage @ shares().T)] == [("drop", "from E")]
    routes = fitted("weights")[0].routes
    hypotheses = Hypotheses(routes, routes.routing.shares, np.ones(len(LINKS), bool))
    best = hypotheses.ranked(shares() @ (shift[AT] - rates()[AT]))[0]
    assert str(best.location) == "from A->D to A->E"


def test_a_link_that_never_changes_leaves_the_covariance_invertible():
    loads = rates() @ shares().T
    loads[:, 0] = 1e9
    routes = Routes.fit(matrix(loads), Routing(LINKS, FLOWS, shares()), DetectorParameters())
    assert np.linalg.cond(routes.covariance) < 1e9


def test_a_size_is_the_generalised_least_squares_estimate():
    routes, route = fitted("weights")[0].routes, shares()[:, FLOWS.index(("A", "D"))]
    change = 4e9 * route + np.random.default_rng(0).normal(0, 5e7, len(LINKS))
    best = Hypotheses(routes, shares(), np.ones(len(LINKS), bool)).ranked(change)[0]
    solved = np.linalg.solve(routes.covariance, route)
    assert best.changes == pytest.approx([solved @ change / (solved @ route)])


@pytest.mark.parametrize("known", ["weights", "routes", "nothing"])
def test_a_failed_link_is_one_event_until_it_is_back(known):
    (event,) = events(failing(rates(), "BC", hours=7), known)
    assert (event.kind, event.where) == ("link-failure", "link B<->C")
    assert (event.outcome, event.severity, event.direction) == ("recovered", "critical", "moved")
    assert event.end == START + (AT + 29) * STEP and "load rose on" in event.summary


def test_a_spike_on_a_detour_names_its_flow_however_the_bins_come():
    loads = failing(rising("AC", slice(AT + 12, AT + 14), 6e9), "BC")
    failure, spike = events(loads)
    assert (failure.kind, spike.where, spike.end - spike.start) == (
        "link-failure",
        "A->C",
        2 * STEP,
    )
    stepwise = [(each.id, each.end, each.summary) for each in events(loads, every=5)]
    assert stepwise == [(each.id, each.end, each.summary) for each in (failure, spike)]


def test_a_router_that_fails_is_one_event_and_a_stub_has_no_detour():
    # Traffic is lost here, so the bin within which they fail has events that are then merged.
    (event,) = (each for each in events(failing(rates(), "AB", "FA")) if each.outcome != "merged")
    assert (event.kind, event.location.scope, event.where) == ("link-failure", "router", "A")
    (event,) = (each for each in events(failing(rates(), "DG")) if each.outcome != "merged")
    assert event.where == "link D<->G" and "no detour is seen" in event.summary


def test_flows_that_stop_are_no_failed_link():
    one_way, collapse = rates(), rates()
    one_way[AT : AT + 4, [flow.origin == "G" for flow in FLOWS]] = 0
    collapse[AT : AT + 4] *= 0.001
    assert [(each.kind, each.where) for each in events(one_way @ shares().T)] == [
        ("drop", "from G")
    ]
    loads = collapse @ shares().T
    loads[AT : AT + 4, 0] = 1.2 * loads[AT - 1, 0]
    (event,) = events(loads)
    assert event.kind == "network-wide"
    assert event.observed_bps == pytest.approx(loads[(event.peak_time - START) // STEP].sum())


@pytest.mark.parametrize(
    ("silent", "kind", "where"),
    [("BC CB", "silent-link", "link B<->C"), ("BA BC BE", "silent-router", "B")],
)
def test_polls_that_stop_are_one_data_fault(silent, kind, where):
    loads = rates() @ shares().T
    loads[AT : AT + 8, [LINKS.index(tuple(name)) for name in silent.split()]] = np.nan
    loads[AT + 20, 0] = np.nan  # one missed poll is only a gap
    (event,) = events(loads, every=14)
    assert (event.kind, event.where, event.outcome) == (kind, where, "recovered")
    assert (event.start, event.end) == (START + AT * STEP, START + (AT + 8) * STEP)


def ports(step):
    """Both directions of 40 bursty access ports on four switches, with a deep night."""
    rng = np.random.default_rng(0)
    times = pd.date_range(START, START + pd.Timedelta(days=16), freq=step, inclusive="left")
    busy = np.exp(-((((times.hour + times.minute / 60).to_numpy() - 13) / 4) ** 2))
    sizes = np.repeat(rng.lognormal(18, 1, 40), 2)
    values = sizes * (0.12 + busy)[:, None] * rng.lognormal(0, 0.3, (len(times), len(sizes)))
    ends = [(f"sw{number // 10}", f"sw{number // 10}[ge{number % 10}]") for number in range(40)]
    return pd.DataFrame(values, times, [f"{a}->{b}" for end in ends for a, b in (end, end[::-1])])


def events_of_ports(frame, ports, start):
    """Those of `ports` that are open at `start` or begin within a day of it."""
    found = detect(frame, links=True, since=START + pd.Timedelta(days=10))
    return [
        event
        for event in found.events
        if event.end > start and event.start < start + pd.Timedelta(days=1)
        if str(event.links[0].link) in ports
    ]


def test_ports_that_die_together_are_one_event_with_no_detour():
    frame, start = ports("30min"), pd.Timestamp("2026-01-16 10:00", tz="UTC")
    early, late = list(frame.columns[[0, 1, 4, 5, 22, 23]]), list(frame.columns[[46, 47]])
    frame.loc[start : start + pd.Timedelta("5h"), early] = 0
    frame.loc[start + pd.Timedelta("30min") : start + pd.Timedelta("5h"), late] = 0
    (event,) = events_of_ports(frame, early + late, start)
    assert (event.kind, event.direction, event.outcome) == ("link-failure", "down", "recovered")
    assert {str(load.link) for load in event.links} == {*early, *late}
    assert "no detour is seen" in event.summary


@pytest.mark.parametrize("hour", [2, 16, 18, 20])
@pytest.mark.parametrize(("ways", "kind"), [(2, "link-failure"), (1, "drop")])
def test_a_dead_port_is_noticed_in_long_bins_while_all_traffic_falls(hour, ways, kind):
    frame, start = ports("2h"), pd.Timestamp(f"2026-01-16 {hour}:00", tz="UTC")
    dead, end = frame.columns[:ways], start + pd.Timedelta("92h")
    frame.loc[(frame.index >= start) & (frame.index < end), dead] = 500
    (event,) = events_of_ports(frame, dead, start)
    assert (event.kind, event.outcome) == (kind, "recovered")
    assert event.start <= start and end <= event.end <= end + 2 * pd.Timedelta("2h")


def test_a_link_that_is_back_with_less_traffic_is_no_longer_down():
    loads = failing(rates(), "BC", hours=1)
    loads[AT + 6 :, [LINKS.index(("B", "C")), LINKS.index(("C", "B"))]] *= 0.5
    (event,) = (event for event in events(loads) if event.kind == "link-failure")
    assert (event.outcome, event.end) == ("recovered", START + (AT + 5) * STEP)


def test_a_second_link_that_fails_is_not_hidden_by_the_first():
    flows = rates()
    loads = failing(flows, "BC", hours=9)
    loads[AT + 12 : AT + 20] = flows[AT + 12 : AT + 20] @ shares("BC", "AB").T
    failures = [event.where for event in events(loads) if event.kind == "link-failure"]
    assert failures == ["link B<->C", "link A<->B"]


def muted(event, folder, place):
    (path := folder / "rules.toml").write_text(f"[[rule]]\n{place}\nmute = true\n")
    return read_rules(path).apply(event, STEP).muted


def test_rules_mute_a_failure_by_its_link_or_its_ends(tmp_path):
    (event,) = events(failing(rates(), "BC", hours=1))
    assert muted(event, tmp_path, 'links = ["C->B"]') and muted(event, tmp_path, 'nodes = ["B"]')
    assert not muted(event, tmp_path, 'links = ["B->E"]')  # which is on the detour
    assert not muted(event, tmp_path, 'nodes = ["A"]')


def test_a_monitor_tells_of_a_failure_as_detect_does(cli, tmp_path):
    source, topology, metrics = (tmp_path / name for name in ("l.parquet", "t.csv", "m.prom"))
    matrix(failing(rates(), "BC", hours=1)).to_frame().to_parquet(source)
    rows = (f"{a},{b},{weight},20G\n" for (a, b), weight in WEIGHTS.items())
    topology.write_text("source,target,weight,capacity\n" + "".join(rows))
    flags = (source, "--links", "--routing", topology, "--min-size", "1Gb/s", "--format", "json")
    notices = []
    for row in (FIRST, AT + 4, BINS):
        now = (START + row * STEP).isoformat()
        run = cli("monitor", *flags, "--state", tmp_path / "s", "--now", now, "--textfile", metrics)
        assert run.status == 0
        notices += json.loads(run.out)["events"] if run.out else []
        assert ('kind="link-failure",where="link B<->C"' in metrics.read_text()) == (row == AT + 4)
    assert [each.pop("change") for each in notices] == ["opened", "closed"]
    since, expected = ("--since", (START + FIRST * STEP).isoformat()), tmp_path / "e.csv"
    (event,) = json.loads(cli("detect", *flags, *since, "--expected", expected).out)["events"]
    fields = ("id", "start", "end", "kind", "location", "summary")
    assert [event[name] for name in fields] == [notices[-1][name] for name in fields]
    assert names(pd.read_csv(expected)[["origin", "destination"]].to_numpy()) == names(LINKS)
    refusal = cli("classify", source, "--links")
    assert refusal.status == 2 and "link loads" in refusal.err
