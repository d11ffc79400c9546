"""The monitor with --link-loads."""

import os

import numpy as np
import pandas as pd
import pytest
import services
from beside import SINCE, START, WEIGHTS, changed, flows, polled, routed, write_topology
from scenes import at, during, total
from ticking import told

from tmanom.monitor.feed import link_loads

STEP = pd.Timedelta(minutes=15)
LOST = changed(flows(), "->C", 0)


@pytest.fixture
def loads(noc, tmp_path):
    path = tmp_path / "loads.csv"
    noc.flags = ["--routing", write_topology(tmp_path), "--link-loads", path, "--delay", "0s"]
    return path


def test_it_agrees_with_detect_and_a_fault_never_pages_as_traffic(noc, loads, tmp_path):
    truth = flows()
    truth.loc[during(truth, at(4, 13), "1h"), "A->D"] += 0.1 * total(truth)
    polled(routed(truth)).to_csv(loads)
    source = noc.save(LOST[: at(4, 15) - STEP])
    noc.tick(SINCE)
    assert told(noc.tick(START + STEP, "--textfile", tmp_path / "m.prom")) == [
        ("opened", "collector-fault")
    ]
    metrics = (tmp_path / "m.prom").read_text()
    assert 'category="data",kind="collector-fault"' in metrics
    assert 'lacking_loads{monitor="m"} 0' in metrics
    assert told(noc.ticks(at(4, 13.75), at(4, 15), every=5 * STEP)) == [
        ("closed", "collector-fault"),
        ("opened", "unrecorded-traffic"),
        ("closed", "unrecorded-traffic"),
    ]
    noc.flags = noc.flags[:-2]
    noc.agrees_with_detect(source)


@pytest.mark.parametrize(
    ("records", "is_real", "kinds", "labels"),
    [
        (LOST, False, ("drop", "collector-fault"), ('category="data"', 'severity="warning"')),
        (
            changed(flows(), "B->", np.nan),
            True,
            ("silent-exporter", "drop"),
            ('category="traffic"', 'severity="critical"'),
        ),
    ],
    ids=["fault", "real"],
)
def test_late_loads_give_a_verdict_once(noc, loads, tmp_path, records, is_real, kinds, labels):
    measured, now = polled(routed(records if is_real else flows())), START + 4 * STEP
    measured[: SINCE - STEP].to_csv(loads)
    noc.save(records)
    noc.tick(SINCE)
    run = noc.run(now)
    assert run.status == 0 and kinds[0] in run.out and "are lacking" in run.err
    assert "are lacking" in noc.listed("--status")["lacking_loads"]
    assert "are lacking" in noc.run(now, "--status", "--nagios").out

    measured.to_csv(loads)
    (notice,) = noc.tick(now, "--textfile", tmp_path / "m.prom")  # with no new bin
    assert (notice["change"], notice["kind"]) == ("escalated" if is_real else "eased", kinds[1])
    assert notice["confirmed"] is is_real and notice["links"]
    assert all(label in (tmp_path / "m.prom").read_text() for label in labels)
    assert noc.listed("--status")["lacking_loads"] is None
    later = [each for each in noc.tick(now + 10 * STEP) if each["id"] == notice["id"]]
    assert told(later) == [("closed", kinds[1])]


def test_loads_come_from_interface_counters_in_prometheus(noc, tmp_path):
    octets = (polled(routed(flows())) * STEP.total_seconds() / 8).cumsum()
    octets = octets.shift(freq=STEP).resample("1min").interpolate()
    lines, interfaces = [], ["router,interface,neighbour,weight"]
    for name, counts in octets.items():
        router, neighbour = name.split("->")
        interfaces.append(
            f"{router},to{neighbour},{neighbour},{WEIGHTS[''.join(sorted(name[::3]))]}"
        )
        series = f'ifHCOutOctets{{instance="{router}",ifName="to{neighbour}"}}'
        lines += [f"{series} {n:.0f} {t.timestamp():.0f}\n" for t, n in counts[at(3, 0) :].items()]
    (tmp_path / "map.csv").write_text("\n".join(interfaces))
    noc.save(LOST)
    (backfill := tmp_path / "polls.om").write_text("".join(lines) + "# EOF\n")
    with services.prometheus(tmp_path, backfill) as url:
        noc.flags = ["--routing", tmp_path / "map.csv", "--link-loads", url, "--delay", "0s"]
        noc.flags += ["--link-loads-query", "ifHCOutOctets"]
        noc.tick(SINCE)
        assert told(noc.tick(START + STEP)) == [("opened", "collector-fault")]


@pytest.mark.parametrize(("text", "status"), [(None, 1), ("", 0)])
def test_absent_or_empty_loads_hold_nothing_up(noc, loads, text, status):
    if text is not None:
        loads.write_text(text)
    noc.save(LOST)
    noc.run(SINCE)
    run = noc.run(START + STEP)
    assert run.status == status and "to C" in run.out
    assert "lacking" in noc.listed("--status")["lacking_loads"]


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, read = [], link_loads.read_link_loads

    def counting(*arguments):
        sizes.append(sum(map(os.path.getsize, arguments[-1])))
        return read(*arguments)

    monkeypatch.setattr(link_loads, "read_link_loads", counting)
    return sizes


@pytest.mark.parametrize("by_link", [False, True])
def test_only_the_end_of_a_growing_file_is_read(noc, loads, bytes_read, monkeypatch, by_link):
    monkeypatch.setattr(link_loads, "_HEAD", 2000)
    monkeypatch.setattr(link_loads, "_TAILS", (20_000,))
    rows = polled(routed(flows()))[:START].melt(ignore_index=False, value_name="bps")
    rows[["origin", "destination"]] = rows.pop("variable").str.split("->", expand=True)
    (rows if by_link else rows.sort_index(kind="stable")).to_csv(loads)
    noc.save(LOST)
    noc.tick(SINCE)
    assert told(noc.tick(START + STEP)) == [("opened", "collector-fault")]
    assert (bytes_read[-1] < loads.stat().st_size / 10) is not by_link


def test_old_files_of_a_folder_are_not_read_again(noc, loads, bytes_read):
    loads.mkdir()
    for start, part in polled(routed(flows()))[:START].groupby(pd.Grouper(freq="6h")):
        part.to_csv(path := loads / f"{start:%d%H}.csv")
        os.utime(path, (0, part.index[-1].timestamp()))
    noc.save(LOST)
    noc.tick(SINCE)
    assert told(noc.tick(START + STEP)) == [("opened", "collector-fault")]
    assert bytes_read[-1] < bytes_read[0] / 4
