from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tmanom.errors import InputError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.link_loads import read_link_loads
from tmanom.ingest.topology.routing import read_routing
from tmanom.traffic.matrix import Flow, TrafficMatrix

LINKS = "source,target,weight\na,b,1\nb,c,1\na,c,5\n"


@pytest.fixture
def route(tmp_path):
    def run(text, *flows):
        (tmp_path / "links.csv").write_text(text)
        start, step = pd.Timestamp(0, tz="UTC"), pd.Timedelta("5min")
        flows = tuple(Flow(*flow) for flow in flows)
        traffic = TrafficMatrix(start, step, flows, np.ones((1, len(flows))))
        return read_routing(tmp_path / "links.csv", traffic, ReadOptions())

    return run


def path_of(routing, column=0):
    shares = zip(routing.links, routing.shares[:, column], strict=True)
    return {"".join(link): share for link, share in shares if share}


def test_equal_cost_paths_split_at_each_hop_not_evenly_over_paths(route):
    links = "from,to,metric\ns,a,1\ns,b,1\na,t,2\nb,c,1\nb,d,1\nc,t,1\nd,t,1\n"
    quarters = dict.fromkeys(("bc", "bd", "ct", "dt"), 0.25)
    assert path_of(route(links, "st")) == {"sa": 0.5, "sb": 0.5, "at": 0.5, **quarters}


def test_a_link_runs_both_ways_unless_its_return_is_listed(route):
    assert path_of(route(LINKS, "ca")) == {"cb": 1, "ba": 1}
    assert path_of(route(LINKS + "c,a,1\n", "ca")) == {"ca": 1}
    assert path_of(route(LINKS + "c,a,1\n", "ac")) == {"ab": 1, "bc": 1}


def test_parallel_links_each_take_a_share(route):
    shares = path_of(route(LINKS + "a,c,2\na,c,2\n", "ac"))
    assert shares == pytest.approx({"ab": 1 / 3, "bc": 1 / 3, "ac": 2 / 3})


@pytest.mark.parametrize("seed", range(3))
def test_every_flow_is_conserved_at_every_node(route, seed):
    random = np.random.default_rng(seed)
    ends = [*((n, (n + 1) % 9) for n in range(9)), *random.integers(9, size=(12, 2))]
    links = "".join(f"{a},{b},{random.integers(1, 4)}\n" for a, b in ends)
    routing = route(links, *product("012345678", repeat=2))
    for flow, shares in zip(routing.flows, routing.shares.T, strict=True):
        balance = Counter([flow.origin])
        balance[flow.destination] -= 1
        for (source, target), share in zip(routing.links, shares, strict=True):
            balance.update({source: -share, target: share} if share else {})
        assert np.allclose(list(balance.values()), 0)


@pytest.mark.parametrize(
    "text",
    [
        "Core links\n\nIGP Metric;From;To\n1,0;A;B\n1,0;b;C\n5,0;a;c\n",
        "source,target,weight\n,,-\na,b,1\nb,c,1\na,c,5\nTotal,,7\n",
        "a\tb\t1\nb\tc\t1\na\tc\t5\n",
        "source,target,capacity,ospf\na,b,9,1\nb,c,9,1\na,c,1,5\n",
    ],
)
def test_link_lists_as_people_save_them(route, text):
    assert path_of(route(text, "ac", "ab")) == {"ab": 1, "bc": 1}


def test_punctuation_tells_nodes_apart_where_both_are_in_use(route):
    routing = route("source,target,weight\nr11,r1-1,1\nr1-1,X-2,1\n", ("r11", "x2"))
    assert path_of(routing) == {"r11r1-1": 1, "r1-1x2": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINKS.replace("5", "0"), "line 4.*weight above 0"),
        (LINKS.replace(",5", ","), "line 4"),
        (LINKS.replace("weight", "km"), "IGP weight"),
        (LINKS.replace("\na", "\nx"), "no path for 1 of 1 flows, such as a->c"),
        ("source,target,weight\n", "no links"),
        ("one,two\nthree,four\n", "nor a list of links"),
    ],
)
def test_bad_link_lists_get_a_message(route, text, message):
    with pytest.raises(InputError, match=message):
        route(text, "ac")


def test_flows_without_a_path_are_reported(route, caplog):
    assert path_of(route(LINKS, "ac", "az", "aa"), 1) == {}
    assert "no path for 1 of 3 flows, such as a->z" in caplog.text


def test_abilenes_weights_give_its_published_routing_matrix(shared):
    folder = shared / "samples/abilene"
    traffic = read_traffic([folder], ReadOptions())
    stated, derived = (
        read_routing(folder / name, traffic, ReadOptions()) for name in ("A", "topo-2003-04-10.txt")
    )
    assert stated.links == derived.links
    assert ("ATLAM5", "ATLAng") in stated.links
    np.testing.assert_array_equal(stated.shares, derived.shares)


def test_the_totem_topology_routes_every_flow(shared, caplog):
    folder = shared / "samples/totem"
    traffic = read_traffic([folder], ReadOptions())
    routing = read_routing(folder / "topology-anonymised.xml", traffic, ReadOptions())
    assert len(routing.links) == 74
    assert routing.shares.any(axis=0).sum() == 23 * 22
    assert "fewest hops" in caplog.text


def test_totem_metrics_are_used(route):
    ends = {"1": "ab", "2": "bc", "3": "ac"}
    links = "".join(
        f'<link id="{key}"><from node="{a}"/><to node="{b}"/></link>'
        for key, (a, b) in ends.items()
    )
    igp = "".join(
        f'<link id="{key}"><static><metric>{metric}</metric></static></link>'
        for key, metric in zip(ends, (1, 1, 5), strict=True)
    )
    topology = f"<topology><links>{links}</links></topology>"
    text = f"<domain>{topology}<igp><links>{igp}</links></igp></domain>"
    assert path_of(route(text, "ac")) == {"ab": 1, "bc": 1}


def test_link_loads_lie_on_the_traffics_grid(route, tmp_path, caplog):
    times = pd.date_range("2026-03-14", periods=3, freq="5min")
    matrix = read_traffic([pd.DataFrame({"a->b": 1.0}, times)], ReadOptions())
    routing = route("source,target,weight\na,b,1\n", "ab")
    path = tmp_path / "loads.csv"
    path.write_text(
        "time,B->A,x->y\n2026-03-14 00:05:03,2,0\n2026-03-14 00:10:01,3,0\n2026-03-14 00:15,4,0\n"
    )
    loads = read_link_loads(path, ReadOptions(unit="kb/s", time_column="ts"), matrix, routing)
    np.testing.assert_array_equal(loads, [[np.nan, np.nan], [np.nan, 2000], [np.nan, 3000]])
    assert "no load for 1 of 2 links, such as a->b" in caplog.text
    path.write_text("time,x->y\n2026-03-14 00:05,1\n")
    with pytest.raises(InputError, match="no load for 2 of 2"):
        read_link_loads(path, ReadOptions(), matrix, routing)


def by_name(routing, values):
    return dict(zip(map("".join, routing.links), values, strict=True))


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("capacity", ("10G", "2.5 Gb/s", "2500000000")),
        ("Speed", ("10GbE", '"2,5G"', "2x1250M")),
        ("Bandwidth (Mb/s)", ('"10,000"', "2500", "2.5G")),
    ],
)
def test_parallel_links_add_their_capacities_and_keep_the_least_weight(route, heading, cells):
    rows = map(",".join, zip(("a,b,1", "b,c,3", "b,c,2"), cells, strict=True))
    routing = route(f"source,target,weight,{heading}\n" + "\n".join(rows), "ac")
    assert by_name(routing, routing.weights) == {"ab": 1, "ba": 1, "bc": 2, "cb": 2}
    assert by_name(routing, routing.capacities) == {"ab": 1e10, "ba": 1e10, "bc": 5e9, "cb": 5e9}


def test_behind_links_are_the_flows_of_the_whole_topology(tmp_path, caplog):
    times = pd.date_range("2026-03-14", periods=3, freq="5min")
    columns = dict.fromkeys(["A->B", "B->A", "*->A", "B->*", "B->Z"], 2e9)
    options = ReadOptions(links=True)
    loads = read_traffic([pd.DataFrame(columns, times)], options)
    path = tmp_path / "links.csv"
    path.write_text("source,target,weight,capacity\na,b,1,10G\nb,c,1,10\na,*,,1G\n")
    routing = read_routing(path, loads, options)
    crossing = {
        link: {"".join(flow) for flow, share in zip(routing.flows, row, strict=True) if share}
        for link, row in by_name(routing, routing.shares).items()
    }
    assert crossing["AB"] == {"AB", "Ac"}
    assert crossing["*A"] == {"AA", "AB", "Ac"}
    assert crossing["B*"] == {"AB", "BB", "cB"}
    known = {key: rate for key, rate in by_name(routing, routing.capacities).items() if rate > 0}
    assert known == {"AB": 1e10, "BA": 1e10, "A*": 1e9}
    for said in ("measured links, such as B->Z", "no load for 3", "'10' at line 3", "that of *->A"):
        assert said in caplog.text
    assert "not used" not in caplog.text
