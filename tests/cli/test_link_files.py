import numpy as np
import pandas as pd
import pytest

import tmanom
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.routing import read_routing
from tmanom.views.tomogravity import flows_from_loads, tomogravity


@pytest.fixture
def made(cli, tmp_path):
    flows, loads, links = (tmp_path / name for name in ("f.parquet", "l.parquet", "links.csv"))
    flags = ("--nodes", 7, "--days", 1, "--step", "1h", "--link-loads", loads, "--topology", links)
    assert cli("synth", "-o", flows, *flags).status == 0
    traffic = read_traffic([flows], ReadOptions())
    return traffic, read_routing(links, traffic, ReadOptions()), loads, links


def test_synthetic_loads_are_the_flows_routed_over_the_topology(made):
    traffic, routing, path, _ = made
    loads = read_traffic([path], ReadOptions())
    assert loads.network == "links" and loads.flows == routing.links and len(loads.flows) == 28
    np.testing.assert_allclose(loads.values, 1.03 * traffic.values @ routing.shares.T, rtol=0.05)
    assert (np.median(loads.values, axis=0) < routing.capacities / 2).all()


def test_convert_estimates_the_flows_and_their_file_says_so(cli, made, tmp_path):
    _, routing, loads, links = made
    first, second = tmp_path / "first.parquet", tmp_path / "second.parquet"
    assert "42 estimated flows" in cli("convert", loads, "--routing", links, "-o", first).err
    cli("convert", first, "-o", second)
    assert "estimated from link loads, not measured" in cli("inspect", second).err
    estimated = read_traffic([second], ReadOptions())
    routed = estimated.values @ routing.with_flows(estimated.flows).shares.T
    assert estimated.network != "links"
    np.testing.assert_allclose(routed, tmanom.read(loads), rtol=0.02)


def test_with_every_edge_measured_the_estimate_is_that_of_tomogravity(made):
    traffic, routing, _, _ = made
    edges = [link for node in traffic.nodes for link in (("*", node), (node, "*"))]
    whole = routing.with_links([*routing.links, *edges])
    found = flows_from_loads(traffic.values @ whole.shares.T, whole)
    known = tomogravity(traffic.values, traffic.flows, routing)
    assert abs(found - known).sum() < 0.1 * known.sum()


def test_a_missing_load_is_as_a_link_that_is_not_listed(made):
    traffic, routing, _, _ = made
    loads = traffic.values @ routing.shares.T
    without = flows_from_loads(loads[:, 1:], routing.with_links(routing.links[1:]))
    loads[:, 0] = np.nan
    np.testing.assert_allclose(flows_from_loads(loads, routing), without, rtol=1e-4, atol=1)


def test_loads_are_not_mixed_with_flows(made):
    flows = pd.DataFrame({"a->b": 1.0}, made[0].times)
    with pytest.raises(tmanom.InputError, match="holds link loads"):
        tmanom.read([made[2], flows])


def test_loads_that_are_given_as_flows_get_a_warning(cli, made, tmp_path):
    _, _, loads, links = made
    tmanom.read(loads).to_csv(unmarked := tmp_path / "loads.csv")
    assert "give --links" in cli("inspect", unmarked, "--routing", links).err
    assert cli("inspect", unmarked, "--routing", links, "--links").err == ""
    assert cli("inspect", tmp_path / "f.parquet", "--routing", links).err == ""


def test_flows_that_are_given_as_links_get_a_warning_and_may_go_dark(caplog):
    flows, _ = tmanom.synth(nodes=3, days=3, step="1h", incidents=0)
    loop = flows[[f"pop0{node}->pop0{node}" for node in (1, 2, 3)]].sum().idxmax()
    flows.loc[flows.index[-4] :, loop] = 0
    events = tmanom.detect(flows, links=True, since=str(flows.index[-8])).events
    assert "not for flows" in caplog.text
    assert any(loop in each.summary for each in events)


def test_flows_and_loads_in_each_others_place_are_refused(cli, made, tmp_path):
    _, _, loads, links = made
    run = cli("detect", loads, "--link-loads", tmp_path / "f.parquet", "--routing", links)
    assert run.status == 2 and "this source is link loads" in run.err


@pytest.mark.parametrize("name", ["f.parquet", "l.parquet"])
def test_counters_that_are_given_as_rates_are_refused(cli, made, tmp_path, name):
    tmanom.read(tmp_path / name).cumsum().to_csv(counters := tmp_path / "counters.csv")
    flags = ["--links"] * (name == "l.parquet")
    refusal = cli("inspect", counters, *flags)
    assert refusal.status == 1 and "Give --counters" in refusal.err
    assert cli("inspect", counters, *flags, "--counters").status == 0


def test_a_dead_interface_with_no_direction_is_not_taken_for_a_router():
    flows, _ = tmanom.synth(nodes=3, days=3, step="1h", incidents=0)
    busiest = flows[flows.sum().nlargest(4).index]
    loads = busiest.set_axis([f"lon xe-0/0/{port}" for port in range(4)], axis=1)
    loads.iloc[-4:, 1] = 0
    events = tmanom.detect(loads, links=True, since=str(loads.index[-8])).events
    [failure] = [each for each in events if each.kind == "link-failure"]
    assert failure.location.scope == "link" and "lon xe-0/0/1" in failure.summary
