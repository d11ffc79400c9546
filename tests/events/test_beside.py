"""Events of flows, checked against link loads."""

import json

import numpy as np
import pandas as pd
import pytest
from beside import SINCE, START, changed, flows, polled, routed, write_topology
from scenes import at, during, network, total

from tmanom import detect
from tmanom.detector.options import DetectOptions
from tmanom.detector.rolling import RollingFit
from tmanom.errors import UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.pipeline import collect, load

HOUR = pd.Timedelta(hours=1)


_SCORED = {}


@pytest.fixture
def told(tmp_path):
    """The events from the start of the incident on. The same records are scored only once."""

    def run(records, loads, **options):
        loads.to_parquet(tmp_path / "loads.parquet")
        reading = ReadOptions(
            routing=write_topology(tmp_path), link_loads=tmp_path / "loads.parquet"
        )
        traffic, settings, _ = load([records], reading, DetectOptions(**options))
        if (key := (traffic.values.tobytes(), *options.items())) not in _SCORED:
            _SCORED[key] = list(RollingFit(SINCE).advance(traffic, settings))
        found = collect(_SCORED[key], traffic, settings)
        return [each for each in found.events if each.end > START]

    return run


@pytest.fixture
def added(told):
    """The events that these loads add to those of the traffic's own bursts."""

    def run(loads, **options):
        own = {each.id for each in told(flows(), polled(routed(flows())), **options)}
        return [each for each in told(flows(), loads, **options) if each.id not in own]

    return run


def verdicts(events):
    return [(each.kind, each.confirmed) for each in events]


@pytest.mark.parametrize(
    ("names", "factor", "fault", "real"),
    [
        ("->C", 0, "collector-fault", "drop"),
        ("B->", np.nan, "silent-exporter", "drop"),
        ("B->", 0, "silent-exporter", "drop"),
        ("B->", 3, "sampling-change", "one-to-many"),
        ("->", 0.4, "collector-fault", "network-wide"),
        ("->", 2, "collector-fault", "network-wide"),
    ],
)
def test_the_same_records_are_a_fault_or_real_as_the_links_say(told, names, factor, fault, real):
    records = changed(flows(), names, factor)
    event, *others = told(records, polled(routed(flows())))
    assert all(each.confirmed for each in others)  # the traffic's own
    assert (event.kind, event.confirmed, event.severity) == (fault, False, "warning")
    assert "confirm" not in event.summary and "links" in event.summary

    event, *_ = told(records, polled(routed(records)))
    # Twice the morning's traffic is not twice the most that the network has carried.
    severity = "warning" if factor == 2 else "critical"
    assert (event.kind, event.confirmed, event.severity) == (real, True, severity)
    assert "the links confirm it" in event.summary
    link, usual = event.links[0], routed(flows()).loc[event.peak_time]
    assert link.expected_bps == pytest.approx(usual[f"{link.source}->{link.target}"], rel=0.25)
    assert (link.observed_bps > link.expected_bps) == (factor > 1)


def _frozen(loads):
    return loads.mask(np.tile((loads.index >= START)[:, None], loads.shape[1])).ffill()


def _jumped(loads):
    return pd.concat([loads[: START - 2 * HOUR][:-1], loads.shift(4)[START - 2 * HOUR :]])


@pytest.mark.parametrize(
    "spoil",
    [
        _frozen,
        _jumped,
        lambda loads: loads.shift(1),
        lambda loads: loads.shift(freq="2h"),
        lambda loads: loads.shift(freq="1D"),
        lambda loads: loads[: START - HOUR],
    ],
    ids=["frozen", "clock jumped", "a bin late", "another zone", "yesterday's", "ended"],
)
def test_bad_loads_never_play_an_outage_down(told, spoil):
    records = changed(flows(), "->C", 0)
    (event,) = told(records, spoil(polled(routed(records))))
    assert (event.kind, event.confirmed, event.severity) == ("drop", None, "critical")
    assert "links" not in event.summary and not event.links


def test_loads_on_another_clock_get_a_warning(told, caplog):
    told(flows(), polled(routed(flows())))
    assert "clock" not in caplog.text
    told(flows(), polled(routed(flows())).shift(freq="2h"))
    assert "on the flows' clock" in caplog.text


def test_a_router_that_fails_while_its_exporter_is_silent_is_an_outage(told):
    records = changed(flows(), "B->", np.nan, length="9h")
    truth = changed(flows(), "B->", 0, START + 7 * HOUR, "2h")
    assert verdicts(told(records, polled(routed(flows()))))[0] == ("silent-exporter", False)
    assert verdicts(told(records, polled(routed(truth))))[0] == ("drop", True)


def test_an_outage_during_a_fault_of_the_whole_collector_is_no_part_of_that(told):
    truth = changed(flows(), "->C", 0, START + 4 * HOUR, "1h")
    records = changed(truth, "->", 0.6, length="8h")
    first, second = told(records, polled(routed(truth)))
    assert (first.kind, second.kind, second.where) == ("collector-fault", "drop", "to C")


def test_evidence_adds_up_over_bins(told):
    records, loads = changed(flows(), "C->D", 0, length="4h"), polled(routed(flows()))
    # The flow is an eighth of its link, and so about three times this noise.
    loads["C->D"] *= np.random.default_rng(1).normal(1, 0.035, len(loads))
    assert verdicts(told(records, loads[:START]))[0] == ("drop", None)
    assert verdicts(told(records, loads))[0] == ("collector-fault", False)


def test_traffic_without_records_is_one_event_that_names_its_links_and_flow(added):
    truth, size = flows(), 0.1 * total(flows())
    truth.loc[during(truth, START, "2h"), "A->D"] += size
    (event,) = added(polled(routed(truth)))
    assert (event.kind, event.start, event.end) == ("unrecorded-traffic", START, START + 2 * HOUR)
    assert {link[:2] for link in event.links} == {("A", "B"), ("B", "C"), ("C", "D")}
    assert event.size_bps == pytest.approx(size, rel=0.15)
    assert str(event.flows[0].flow) == "A->D" and "A->D" in event.summary
    assert not added(polled(routed(truth)), min_size="20%")


def test_a_failed_link_is_one_event(added):
    loads = routed(flows())
    loads[START:] = routed(flows(), without="BC")[START:]
    (event,) = added(polled(loads))
    assert (event.kind, event.where) == ("link-failure", "link B<->C")


@pytest.mark.parametrize("is_beside", [False, True], ids=["--links", "--link-loads"])
@pytest.mark.parametrize("is_mended", [False, True])
def test_a_link_that_stays_down_for_days_stays_open(tmp_path, is_beside, is_mended):
    records, mended = network(nodes=6, days=10, step="30min", seed=2), at(9, 6)
    loads, is_down = routed(records), records.index >= START
    is_down &= (records.index < mended) | (not is_mended)
    loads[is_down] = routed(records, without="BC")[is_down]
    polled(loads).to_parquet(path := tmp_path / "loads.parquet")
    source = (
        {"source": records, "link_loads": path} if is_beside else {"source": path, "links": True}
    )
    found = detect(**source, routing=write_topology(tmp_path), since=SINCE, min_size="5%")
    (event,) = (event for event in found.events if event.kind == "link-failure")
    assert (event.where, event.start, event.severity) == ("link B<->C", START, "critical")
    assert (event.end, event.outcome) == ((mended, "recovered") if is_mended else (at(10), None))
    assert [other.summary for other in found.events if other.start >= mended] == []


def test_explain_draws_an_event_of_the_links_from_their_loads(cli, tmp_path):
    loads = polled(routed(changed(flows(), "A->D", 5)))
    loads.to_parquet(tmp_path / "loads.parquet")
    flows().to_parquet(source := tmp_path / "flows.parquet")
    flags = ["--routing", write_topology(tmp_path), "--link-loads", tmp_path / "loads.parquet"]
    flags += ["--since", SINCE, "--format", "json", "--report", tmp_path / "report.html"]
    run = cli("explain", source, *flags, "--event", f"{START:%Y%m%dT%H%M}")
    place = json.loads(run.out)["loads"][0]
    drawn = {pd.Timestamp(each["timestamp"]): each["observed_bps"] for each in place["bins"]}
    assert drawn[START] == pytest.approx(loads.loc[START, place["name"].removeprefix("on ")])


def test_one_bad_poll_is_no_event(added):
    assert not added(changed(polled(routed(flows())), "A->B", 5, length="15min"))


def test_finer_polls_are_averaged_and_a_bin_that_lacks_its_last_is_not_used(told):
    records = changed(flows(), "->C", 0, length="2h")
    truth = records.resample("1min").ffill()
    assert verdicts(told(records, polled(routed(truth)))) == [("drop", True)]
    # The outage begins five minutes into the bin, and the loads end just then.
    records.loc[START] = (flows().loc[START] + 2 * records.loc[START]) / 3
    early = flows().resample("1min").ffill()[: START + pd.Timedelta(minutes=4)]
    assert verdicts(told(records[:START], polled(routed(early)))) == [("drop", None)]


def test_a_review_judges_its_first_day_too(tmp_path):
    polled(routed(flows())).to_parquet(loads := tmp_path / "loads.parquet")
    records = changed(flows(), "->C", 0, at(0, 14))
    found = detect(records, routing=write_topology(tmp_path), link_loads=loads)
    first_day = [each for each in found.events if each.start < at(1)]
    assert [each.kind for each in first_day if each.where == "to C"] == ["collector-fault"]


def test_loads_cannot_stand_beside_links():
    with pytest.raises(UsageError, match="beside flows"):
        detect(routed(flows()), links=True, link_loads="loads.csv")
