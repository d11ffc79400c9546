"""Each recipe of the docs: from days of data, through several ticks, to a notice."""

import json
import re
import shlex
import socket
from contextlib import contextmanager
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
import services
from collected import MIDNIGHT, current_clickhouse, write
from netflow import Record, export
from services import (
    HOST,
    free_port,
    listens_for_udp,
    nfacctd_is_ready,
    running,
    udp_backlog,
    wait_until,
)

pytestmark = pytest.mark.slow

DOCS = "\n".join(
    (Path(__file__).parents[2] / "docs" / page).read_text()
    for page in ("guide/connect-a-collector.md", "reference/collectors.md")
)
NODES = {"AMS": 11, "LON": 12, "PAR": 13}
HISTORY = 2 * 288  # bins before the first tick
TICKS = [HISTORY + bins for bins in (0, 2, 4, 9)]
SPIKE = range(HISTORY + 4, HISTORY + 9)
SAMPLING = 100
PACKET_BYTES = 800


def section(heading):
    return re.search(rf"(?s)\n#+ {heading}\n(.*?)\n##", DOCS)[1]


def command(heading, program="tmanom", number=0):
    """The arguments of a command under that heading."""
    text = section(heading).replace("\\\n", " ")
    return shlex.split(re.findall(rf"(?m)^    {program} (.*)", text)[number])


def block(heading):
    return re.search(r"(?s)```\w*\n(.*?)```", section(heading))[1]


def sampled():
    """One record a flow and bin, with `size` in sampled bytes."""
    rng, bins = np.random.default_rng(3), np.arange(TICKS[-1])
    cycle = 1 + 0.3 * np.sin(bins / 288 * 2 * np.pi)
    tables = []
    for origin, destination in permutations(NODES, 2):
        size = rng.uniform(2e7, 5e7) * cycle * rng.normal(1, 0.02, len(bins))
        size[SPIKE] += 2e8 * ((origin, destination) == ("LON", "PAR"))
        columns = {"bin": bins, "start": MIDNIGHT + bins * 300, "size": size.astype(int)}
        tables.append(pd.DataFrame(columns).assign(origin=origin, destination=destination))
    records = pd.concat(tables).sort_values("bin")
    return records.assign(packets=records["size"] // PACKET_BYTES)


RECORDS = sampled()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "traffic").mkdir()
    return tmp_path / "traffic"


@pytest.fixture
def node_map(tmp_path):
    lines = [
        f"{net}.{host},{node}" for node, host in NODES.items() for net in ("127.0.0", "10.0.0")
    ]
    return "--node-map", write(tmp_path / "nodes.csv", *lines)


@pytest.fixture
def tick(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TMANOM_WEBHOOK_URL", raising=False)

    def run(bins, *source):
        now = pd.Timestamp(MIDNIGHT + bins * 300 + 200, unit="s").isoformat()
        flags = ["--state", tmp_path / "state", "--now", now, "--min-size", "20%"]
        return cli("monitor", *source, *flags, "--format", "json")

    return run


@pytest.fixture
def announces_the_spike(tick):
    def check(*source, collect=lambda records: None):
        notices = []
        for earlier, bins in zip([0, *TICKS], TICKS, strict=False):
            collect(RECORDS[RECORDS["bin"].between(earlier, bins - 1)])
            run = tick(bins, *source)
            assert run.status == 0, run.err
            notices.append(notices_of(run))
        assert notices[:-1] == [[]] * (len(TICKS) - 1)
        assert_is_the_spike(notices[-1])

    return check


def notices_of(run):
    return json.loads(run.out)["events"] if run.out else []


def assert_is_the_spike(notices):
    (opened,) = (each for each in notices if each["change"] == "opened")
    flow = opened["flows"][0]
    assert (flow["origin"], flow["destination"]) == ("LON", "PAR")
    assert pd.Timestamp(opened["start"]).timestamp() == MIDNIGHT + SPIKE[0] * 300
    # The size shows that the unit and the sampling rate were applied.
    assert flow["observed_bps"] == pytest.approx(2.4e8 * SAMPLING * 8 / 300, rel=0.15)


def send_netflow(records, port):
    for origin, own in records.groupby("origin"):
        flows = [
            Record(
                row.start + 10,
                row.start + 290,
                f"10.0.0.{NODES[row.destination]}",
                row.size,
                row.packets,
            )
            for row in own.itertuples()
        ]
        export(flows, f"127.0.0.{NODES[origin]}", port, SAMPLING)
        wait_until(lambda: not udp_backlog(port), lambda: "the collector does not read its socket")


def wait_for_records(folder, pattern, marker, bins):
    def count():
        return sum(path.read_text().count(marker) for path in folder.glob(pattern))

    expected = (RECORDS["bin"] <= bins.max()).sum()
    wait_until(lambda: count() >= expected, lambda: f"{count()} of {expected} records came")


@contextmanager
def nfacctd(tmp_path, folder):
    """Yield a function that sends it records, and waits until they are in `folder`."""
    port = free_port(socket.SOCK_DGRAM)
    settings = block("pmacct").replace("/var/lib/traffic", str(folder))
    settings = settings.replace("print_refresh_time: 300", "print_refresh_time: 1")
    write(tmp_path / "nfacctd.conf", f"nfacctd_ip: {HOST}", f"nfacctd_port: {port}", settings)

    def collect(records):
        send_netflow(records, port)
        wait_for_records(folder, "*.csv", "127.0.0.", records["bin"])

    is_ready = partial(nfacctd_is_ready, tmp_path, port)
    with running("nfacctd", ["-f", "nfacctd.conf"], tmp_path, is_ready):
        yield collect


def test_pmacct(tmp_path, folder, node_map, announces_the_spike):
    with nfacctd(tmp_path, folder) as collect:
        announces_the_spike(folder, *node_map, collect=collect)


def flooded():
    """No spike, but 40-byte packets to PAR: twice its usual packets, and a tenth more bytes."""
    records, rng = RECORDS.reset_index(drop=True), np.random.default_rng(4)
    during = records["bin"].isin(SPIKE)
    records.loc[during & (records["size"] > 2e8), "size"] -= int(2e8)
    packets = records["size"] / rng.normal(PACKET_BYTES, 0.02 * PACKET_BYTES, len(records))
    flood = 2 * packets * (during & (records["destination"] == "PAR"))
    size = records["size"] + 40 * flood
    return records.assign(size=size.astype(int), packets=(packets + flood).astype(int))


def test_a_flood_of_small_packets_ends_as_one_notice(tmp_path, folder, node_map, tick):
    records, notices = flooded(), []
    with nfacctd(tmp_path, folder) as collect:
        for earlier, bins in zip([0, *TICKS], TICKS, strict=False):
            collect(records[records["bin"].between(earlier, bins - 1)])
            run = tick(bins, folder, *node_map)
            assert run.status == 0, run.err
            notices += notices_of(run)
    [notice] = notices
    assert (notice["change"], notice["measure"]) == ("opened", "packets")
    assert pd.Timestamp(notice["start"]).timestamp() == MIDNIGHT + SPIKE[0] * 300
    assert {flow["destination"] for flow in notice["flows"]} == {"PAR"}
    assert "PAR" in notice["where"]


def test_nfdump(tmp_path, folder, node_map, announces_the_spike):
    script = write(tmp_path / "export-flows", block("nfdump"))
    script.chmod(0o755)
    hook = command("nfdump", "nfcapd")[-1].replace("/usr/local/bin", str(tmp_path))
    port = free_port(socket.SOCK_DGRAM)
    (tmp_path / "captures").mkdir()
    arguments = ["-b", HOST, "-p", port, "-w", tmp_path / "captures", "-t", 2, "-s", SAMPLING]
    arguments += ["-x", hook.replace("/var/lib/traffic", str(folder))]

    def collect(records):
        send_netflow(records, port)
        wait_for_records(folder, "*.csv", "127.0.0.", records["bin"])

    with running("nfcapd", arguments, tmp_path, lambda: listens_for_udp(port)):
        announces_the_spike(folder, *node_map, collect=collect)


def test_goflow2(folder, node_map, announces_the_spike):
    """Debian has no goflow2, so its file is written here: appended to, glued, and rotated."""
    path = folder / "flows.jsonl"

    def collect(records):
        lines = [
            json.dumps(
                {"type": "SFLOW_5", "sampling_rate": SAMPLING, "bytes": row.size}
                | {"sampler_address": f"127.0.0.{NODES[row.origin]}"}
                | {"bgp_next_hop": f"10.0.0.{NODES[row.destination]}"}
                | dict.fromkeys(["time_flow_start_ns", "time_flow_end_ns"], row.start * 10**9)
            )
            for row in records.itertuples()
        ]
        with path.open("a") as file:
            file.writelines(f"{line}\n" for line in [f"{lines[0]}{lines[1]}\n", *lines[2:]])
        if records["bin"].max() == TICKS[2] - 1:
            path.rename(folder / "flows.jsonl.1")
            path.touch()

    announces_the_spike(folder, *node_map, collect=collect)


def test_any_table_of_records(folder, announces_the_spike):
    def collect(records):
        names = {"origin": "router", "destination": "next_hop", "size": "octets"}
        table = records.rename(columns=names).assign(rate=SAMPLING, direction="ingress")
        table = table.assign(first=table["start"] + 10, last=table["start"] + 290)
        both = pd.concat([table, table.assign(direction="egress")])
        both.to_parquet(folder / f"{records['bin'].max()}.parquet")

    announces_the_spike(folder, *command("Any table of records")[2:-2], collect=collect)


@contextmanager
def old_clickhouse(folder):
    with services.clickhouse(folder) as url:
        yield url, lambda statement: requests.post(url, statement, timeout=60).raise_for_status()


@contextmanager
def new_clickhouse(_):
    with current_clickhouse() as (url, session):
        yield url, session.query


@pytest.mark.parametrize("clickhouse", [old_clickhouse, new_clickhouse])
def test_akvorado(folder, announces_the_spike, clickhouse):
    def collect(records):
        rows = (
            f"{row.start},{row.origin},{row.destination},{boundary},{row.size},{SAMPLING},{way}\n"
            for row in records.itertuples()
            for boundary in ("external", "internal")
            for way in ("ingress", "egress")
        )
        execute(f"INSERT INTO flows_5m0s FORMAT CSV\n{''.join(rows)}")

    with clickhouse(folder) as (url, execute):
        execute("""CREATE TABLE flows_5m0s (
            TimeReceived DateTime, ExporterSite String, DstNetSite String, InIfBoundary String,
            Bytes UInt64, SamplingRate UInt64, FlowDirection String
        ) ENGINE = MergeTree ORDER BY TimeReceived""")
        announces_the_spike(url, *command("Akvorado and ClickHouse")[2:], collect=collect)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Counters polled every minute, and gauges of which one sample is infinite."""
    counters, gauges = [], []
    for (origin, destination), own in RECORDS.groupby(["origin", "destination"]):
        octets = np.cumsum([0, *np.repeat(own["size"].to_numpy() * SAMPLING // 5, 5)])
        name = f'lsp_octets_total{{src_pop="{origin}",dst_pop="{destination}"}}'
        counters += [f"{name} {each} {MIDNIGHT + 60 * at}" for at, each in enumerate(octets)]
        for row in own.itertuples():
            is_bad = (row.bin, origin, destination) == (HISTORY + 1, "AMS", "LON")
            bps = "+Inf" if is_bad else row.size * SAMPLING * 8 / 300
            gauges.append(
                f'flow_bps{{origin="{origin}",destination="{destination}"}} {bps} {row.start}'
            )
    folder = tmp_path_factory.mktemp("prometheus")
    with services.prometheus(
        folder, write(folder / "data.txt", *counters, *gauges, "# EOF")
    ) as url:
        yield url


def test_prometheus(prometheus, announces_the_spike):
    announces_the_spike(prometheus, *command("Prometheus")[2:])


def test_bare_counters(prometheus, announces_the_spike):
    flags = ["--counters", "--query", "lsp_octets_total", "--series-labels", "src_pop,dst_pop"]
    announces_the_spike(prometheus, *flags)


def test_a_cluster_with_a_tenant_and_a_failing_store(prometheus, tick):
    """A mock before the real Prometheus, which halves the rates while its store is down."""

    def cluster(request):
        if request.headers["X-Scope-OrgID"] != "noc":
            return 401, "no org id"
        params = dict(request.params)
        if is_down:
            params["query"] = f"{params['query'][0]} / 2"
        reply = requests.get(f"{prometheus}/api/v1/query_range", params, timeout=30).json()
        return 200, json.dumps(reply | {"isPartial": is_down})

    flags = command("Thanos, Mimir and VictoriaMetrics", number=1)[2:]
    with services.serving(cluster) as address:
        runs = []
        for bins in TICKS:
            is_down = bins == TICKS[2]
            runs.append(tick(bins, f"{address}/prometheus?dedup=true", *flags))
    assert [bool(notices_of(run)) for run in runs] == [False, False, False, True]
    assert ["infinite" in run.err for run in runs] == [False, True, False, False]
    assert ["partial reply" in run.err for run in runs] == [False, False, True, False]
    assert_is_the_spike(notices_of(runs[-1]))
