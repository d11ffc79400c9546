"""Interfaces under a monitor, on the network that the guide lists."""

import io
import re
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import services
from ticking import FIRST, STEP

import tmanom
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.monitor.state.opening import open_store
from tmanom.monitor.state.state import State
from tmanom.study.synth import synthesize

PAGE = (Path(__file__).parents[2] / "docs/guide/connect-a-collector.md").read_text()
[LISTED], [CONFIG], [COMMAND] = (
    [each for each in re.findall(r"(?s)```\w*\n(.*?)```", PAGE) if mark in each]
    for mark in ("router,interface", "prometheus:9090", "monitor --config")
)
NODES = ("ams", "fra", "lon", "par")
VIA = {("fra", "lon"): ["ams"], ("lon", "fra"): ["ams"]}  # all other shortest paths are one link


def traffic(end, days=1.5):
    """The same whenever it ends."""
    frame = synthesize(nodes=4, days=days, incidents=0)[0].to_frame()
    frame.index += end - STEP - frame.index[-1]
    return frame.set_axis([(a, b) for a in NODES for b in NODES], axis=1)


def interfaces(flows):
    """Bit/s by router, interface and direction."""
    loads = {}
    for (origin, destination), rates in flows.astype(float).items():
        path = ["*", origin, *VIA.get((origin, destination), []), destination, "*"]
        for link in pairwise(path):
            loads[link] = loads.get(link, 0) + rates
    rows = pd.read_csv(io.StringIO(LISTED))
    rows["members"] = rows.groupby(["router", "neighbour"])["interface"].transform("size")
    return pd.DataFrame(
        {
            (row.router, row.interface, way): loads.get(link, 0 * rates) / row.members
            for row in rows.itertuples()
            for way, link in (
                ("Out", (row.router, row.neighbour)),
                ("In", (row.neighbour, row.router)),
            )
        }
    )


@pytest.fixture(scope="module")
def polled(tmp_path_factory):
    """Prometheus with the counters of each interface until now, and a flood in the last bins."""
    end, folder = pd.Timestamp.now("UTC").floor(STEP), tmp_path_factory.mktemp("snmp")
    flows = traffic(end)
    flows.iloc[-3:, flows.columns.get_loc(("lon", "fra"))] += 4e9
    rates, lines = interfaces(flows), []
    seconds = np.arange(len(rates) + 1) * 300 + rates.index[0].timestamp()
    for (router, name, way), column in rates.items():
        octets = np.concatenate([[0], np.cumsum(column * 300 / 8)])
        if router == "lon":  # it restarts
            octets[100:] -= octets[100]
        labels = f'{{job="snmp",instance="{router}.example.net",ifName="{name}"}}'
        samples = zip(octets.tolist(), seconds.tolist(), strict=True)
        lines += [f"ifHC{way}Octets{labels} {count:.0f} {time:.0f}" for count, time in samples]
    (folder / "polls").write_text("\n".join([*lines, "# EOF", ""]))
    (folder / "links.csv").write_text(LISTED)
    with services.prometheus(folder, folder / "polls") as url:
        yield url, rates, folder / "links.csv"


@pytest.mark.parametrize("query", ["ifHCInOctets", "irate(ifHCOutOctets[11m])"])
def test_a_query_for_one_counter_gives_both_directions(polled, query):
    url, rates, listed = polled
    span = {"since": rates.index[90], "until": rates.index[110]}
    loads = read_traffic([url], ReadOptions(links=True, query=query, routing=listed), **span)
    loads, rates = loads.to_frame(), rates[90:110]
    np.testing.assert_allclose(loads["fra->par"], rates["par", "Te0/4", "In"], rtol=1e-5)
    np.testing.assert_allclose(loads["lon->par"], 2 * rates["lon", "xe-0/0/1", "Out"], rtol=1e-5)


def test_loads_beside_flows_come_from_prometheus_too(polled, cli, tmp_path):
    url, rates, listed = polled
    pd.DataFrame({"lon->par": 1.0}, rates.index[:9]).to_csv(tmp_path / "flows.csv")
    run = cli("inspect", tmp_path / "flows.csv", "--routing", listed, "--link-loads", url)
    assert (run.status, run.err) == (0, "")


def test_a_query_that_hides_the_direction_is_refused(polled, cli):
    query = "rate(ifHCInOctets[15m]) or rate(ifHCOutOctets[15m])"
    run = cli("inspect", polled[0], "--links", "--query", query, "--span", "1h")
    assert run.status == 1 and "ifHCOutOctets alone" in run.err


def test_the_recipe_leads_from_counters_to_a_notice_that_names_the_flow(polled, cli, tmp_path):
    url, rates, _ = polled

    def here(text):
        text = re.sub("/etc/|/var/lib/", f"{tmp_path}/", text)
        return text.replace("http://prometheus:9090", url)

    (tmp_path / "links.csv").write_text(LISTED)
    (tmp_path / "tmanom.toml").write_text(here(CONFIG))
    words = shlex.split(here(COMMAND))[1:]
    first = cli(*words, "--now", rates.index[-5].isoformat())
    assert (first.status, first.out) == (0, "")
    tick = cli(*words)
    assert (tick.status, tick.err) == (0, "")
    assert tick.out.count("Opened") == 1 and "lon->ams" in tick.out and "ams->fra" in tick.out
    [gain] = re.findall(r"lon->fra rose by about ([\d.]+) Gb/s", tick.out)
    assert float(gain) == pytest.approx(4, rel=0.1)


def test_without_a_map_events_name_interfaces():
    rates = interfaces(traffic(FIRST, days=3))
    rates.columns = [" ".join(each) for each in rates]
    rates.loc[FIRST - 20 * STEP : FIRST - 17 * STEP, "lon xe-0/0/3 Out"] += 6e9
    [event] = tmanom.detect(rates, links=True, min_size="10%").events
    assert event.where == "interface lon xe-0/0/3 outbound"
    assert event.summary.startswith("Load on lon xe-0/0/3 outbound rose")


def stored(noc, now):
    with open_store(noc.state, write=False) as store:
        return State(store, now, ()).history.load(FIRST - STEP, now).to_frame()


def test_members_in_files_that_come_in_different_ticks(noc, tmp_path):
    rates = interfaces(traffic(FIRST + 2 * STEP))
    (tmp_path / "links.csv").write_text(LISTED)

    def export(names, bins):
        for router, name in names:
            rows = rates.xs((router, name), axis=1, level=(0, 1))[: len(rates) - 2 + bins]
            noc.save(rows, f"{router}_{name.replace('/', '-')}.csv")

    names = sorted({each[:2] for each in rates})
    late = [("lon", "xe-0/0/2"), ("par", "Te0/2")]
    noc.flags += ["--links", "--interface-map", tmp_path / "links.csv"]
    export(names, 0)
    noc.tick(FIRST)
    export(set(names) - set(late), 1)
    assert noc.tick(FIRST + STEP) == []
    assert np.isnan(stored(noc, FIRST + STEP)["lon->par"][FIRST])
    export(late, 1)
    assert noc.tick(FIRST + STEP + STEP / 5) == []
    whole = 2 * rates["lon", "xe-0/0/1", "Out"][FIRST]
    assert stored(noc, FIRST + STEP)["lon->par"][FIRST] == pytest.approx(whole, rel=1e-5)

    noc.flags[-2:] = []
    assert "--interface-map was given" in noc.run(FIRST + 2 * STEP).err


def test_a_switch_between_flows_and_links_is_noticed(started, cli):
    assert "--links was the default and is now True" in started.run(FIRST + STEP, "--links").err
    cli("convert", started.folder, "--links", "-o", started.folder / "loads.parquet")
    assert "holds link loads" in started.run(FIRST + STEP).err
