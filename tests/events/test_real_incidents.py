"""Incidents that the public data sets hold, and some planted in them. Rates are in bit/s."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scenes import flows_from, flows_to

from tmanom.api import detect
from tmanom.events.location import Location

pytestmark = pytest.mark.slow

HOUR = pd.Timedelta("1h")
OUTAGES = [
    ("6", "2005-02-09 22:00", "2005-02-11 23:45"),
    ("18", "2005-02-20 09:15", "2005-02-20 18:15"),
    ("6", "2005-03-11 15:30", "2005-03-11 21:00"),
]


def at(text):
    return pd.Timestamp(text, tz="UTC")


@cache
def table(path):
    return pd.read_parquet(path).set_index("timestamp").astype(float)


@cache
def review(path):
    return detect(table(path)).events


@cache
def replay(path, first, last):
    """The events of `detect --since`, on those days."""
    return detect(table(path)[:last], since=first).events


@pytest.fixture(params=["review", "since"])
def geant(request, shared):
    """The events that overlap a span of GÉANT."""
    path = shared / "data/geant-2005.parquet"

    def events(start, end):
        days = str((at(start) - 36 * HOUR).date()), str((at(end) + 16 * HOUR).date())
        found = review(path) if request.param == "review" else replay(path, *days)
        return overlapping(found, start, end)

    return events


@pytest.fixture
def abilene(shared):
    return table(shared / "data/abilene-2004.parquet").copy()


def overlapping(events, start, end):
    told = [each for each in events if each.outcome != "merged"]
    return [each for each in told if each.start < at(end) and each.end > at(start)]


def placed(events, where):
    return [each for each in events if each.where == where]


def listing(events, flows):
    return [each for each in events if str(each.flows[0].flow) in flows]


def cover(event, start, end):
    return (min(event.end, at(end)) - max(event.start, at(start))) / (at(end) - at(start))


@pytest.mark.parametrize(("node", "start", "end"), OUTAGES)
def test_an_outage_is_one_event_until_the_traffic_is_back(geant, node, start, end):
    events = geant(start, str(at(end) + 3 * HOUR)[:16])
    (event,) = placed(events, f"to {node}") + placed(events, node)
    assert (event.kind, event.severity, event.outcome) == ("drop", "critical", "recovered")
    assert cover(event, start, end) >= 0.9
    # Node 18 comes back on a quiet day, at half its usual traffic, and is a warning for a while.
    assert event.critical_end <= at(end) + HOUR


def test_a_rise_just_before_an_outage_is_not_where_its_traffic_went(shared):
    events = replay(shared / "data/geant-2005.parquet", "2005-02-20", "2005-02-20")
    assert [each.where for each in events if each.start == at("2005-02-20 09:15")] == ["18"]


@pytest.mark.parametrize(("node", "start", "end"), OUTAGES)
def test_the_monitor_is_not_ok_during_an_outage(cli, shared, tmp_path, node, start, end):
    source, state = tmp_path / "traffic.parquet", ("--state", tmp_path / "state")
    table(shared / "data/geant-2005.parquet")[
        at(start) - pd.Timedelta("15D") : at(end) + 17 * HOUR
    ].to_parquet(source)

    def tick(now):
        run = cli("monitor", source, *state, "--now", now.isoformat(), "--format", "json")
        notices = json.loads(run.out)["events"] if run.out else []
        return [each for each in notices if each["where"] in (node, f"to {node}")]

    tick(at(start) - HOUR)
    opened = tick(at(start) + (at(end) - at(start)) / 10)[0]
    assert "closed" not in [each["change"] for each in tick(at(end))]
    assert cli("monitor", *state, "--status", "--nagios", "--now", at(end).isoformat()).status
    *_, closed = tick(at(end) + 16 * HOUR)
    assert (closed["id"], closed["outcome"]) == (opened["id"], "recovered")


def test_a_collapse_is_its_own_event_and_the_rise_beside_it_lasts(geant):
    events = geant("2005-02-21 02:45", "2005-02-21 04:00")
    (collapse,) = placed(events, "all nodes")
    assert (collapse.peak_time, collapse.direction) == (at("2005-02-21 03:00"), "down")
    assert (collapse.severity, collapse.lasting) == ("warning", False)  # it is over in one bin
    assert collapse.observed_bps == pytest.approx(1.65e9, rel=0.05)
    # Origins 5, 8, 9 and 11 send less to 12 and 17 from then on, so a shift is true as well.
    (rise,) = (each for each in events if "16" in each.location.nodes and each.direction != "down")
    assert rise.start == at("2005-02-21 02:45") and rise.outcome != "recovered"


def test_the_monitor_announces_a_collapse_beside_an_open_event(cli, shared, tmp_path):
    source = tmp_path / "traffic.parquet"
    table(shared / "data/geant-2005.parquet")["2005-02-06":"2005-02-21"].to_parquet(source)
    for clock in ("02:00", "03:00", "03:15"):
        now = ("--now", f"2005-02-21T{clock}Z")
        run = cli("monitor", source, "--state", tmp_path / "state", *now, "--format", "json")
    notices = json.loads(run.out)["events"]
    assert "network-wide" in [notice["kind"] for notice in notices]


def test_the_monitor_resumes_after_twenty_days_without_an_event(cli, abilene, tmp_path):
    source, state = tmp_path / "traffic.parquet", ("--state", tmp_path / "state")
    later = abilene["2004-03-10 12:00":"2004-03-10"].shift(freq="21D")
    pd.concat([abilene[:"2004-03-10"], later]).to_parquet(source)
    for now in ("03-10T22:00", "03-11T00:00", "03-31T15:00"):
        cli("monitor", source, *state, "--now", f"2004-{now}Z")
    status = json.loads(cli("monitor", *state, "--status", "--format", "json").out)
    events = json.loads(cli("monitor", *state, "--events", "--format", "json").out)["events"]
    assert status["scored_until"] == "2004-03-31T15:00:00+00:00"
    assert [each for each in events if "03-31T12" in each["start"]] == []


def test_traffic_that_is_counted_a_bin_late_is_one_short_event(geant):
    (event,) = placed(geant("2005-02-19 23:45", "2005-02-20 03:00"), "all nodes")
    assert (event.end, event.direction, event.lasting) == (at("2005-02-20 00:00"), "down", False)


def test_no_drop_expects_more_than_a_flow_has_ever_carried(geant, shared):
    events = listing(geant("2005-01-21 14:15", "2005-01-21 15:00"), ["11->12"])
    highest = table(shared / "data/geant-2005.parquet")[:"2005-01-21"]["11->12"].max()
    assert all(event.expected_bps <= highest for event in events)


def test_a_flow_that_drops_and_comes_back_is_no_shift(geant):
    start, end = "2005-03-19 01:00", "2005-03-19 01:30"
    (event,) = listing(geant(start, str(at(end) + HOUR)[:16]), ["1->16"])
    assert (event.kind, event.start, event.end) == ("drop", at(start), at(end))
    assert event.outcome == "recovered"


def test_a_flow_that_moves_is_a_shift(geant):
    (event,) = listing(geant("2005-03-18 14:45", "2005-03-18 15:00"), ["1->12", "1->16"])
    assert event.kind == "shift" and {"12", "16"} <= set(event.location.nodes)
    assert 1.2e9 < event.size_bps < 2.4e9  # 1.4 Gb/s of origin 1, and more of others


def test_a_move_by_two_origins_is_one_shift(geant):
    events = geant("2005-03-03 06:45", "2005-03-03 11:00")
    (event,) = (own for own in events if own.start == at("2005-03-03 06:45"))
    assert event.location == Location.move(*((Location.between(None, n),) for n in ("12", "11")))
    assert event.size_bps == pytest.approx(300e6, rel=0.2)
    assert (
        at("2005-03-03 10:00") <= event.end <= at("2005-03-03 10:30")
    )  # 12 gets back less than it had
    assert event.outcome == "recovered"


def test_the_flows_between_two_places_are_one_event(geant):
    events = geant("2005-03-16 16:00", "2005-03-16 17:00")
    (event,) = (own for own in events if own.start >= at("2005-03-16 16:00"))
    assert (event.kind, {*event.location.nodes}) == ("drop", {"5", "16", "17"})


@pytest.mark.parametrize(
    ("where", "start"),
    [("to 22", "03-12 22:45"), ("23->17", "03-13 19:45"), ("19->4", "03-12 01:30")],
)
def test_a_deep_fall_that_lasts_has_not_recovered_after_a_blip(shared, where, start):
    events = replay(shared / "data/geant-2005.parquet", "2005-03-08", "2005-03-15")
    (event,) = placed(overlapping(events, f"2005-{start}", "2005-03-16"), where)
    assert event.ongoing and event.start <= at(f"2005-{start}")


def test_a_move_of_ingress_is_one_shift_and_no_sampling_change(shared):
    events = replay(shared / "data/geant-2005.parquet", "2005-03-17", "2005-03-19")
    events = overlapping(events, "2005-03-19 00:00", "2005-03-19 00:45")
    (event,) = (own for own in events if own.start >= at("2005-03-19 00:00"))
    assert (event.kind, event.where) == ("shift", "from ingress 13 to ingress 4")


def test_a_move_and_its_return_after_it_was_let_go_are_one_event(geant):
    events = geant("2005-01-17 01:00", "2005-01-17 18:00")
    assert [event.kind for event in events if "13" in event.location.nodes] == ["shift"]


def test_a_node_that_dies_for_good_is_no_shift(shared):
    frame = table(shared / "data/geant-2005.parquet")["2005-01-11":"2005-01-26"].copy()
    frame.loc["2005-01-25 08:00":, flows_to(frame, "4")] = 0
    events = detect(frame, since="2005-01-25").events
    (event,) = (own for own in events if own.start == at("2005-01-25 08:00"))
    assert (event.kind, event.severity, event.ongoing) == ("drop", "critical", True)


def test_the_outage_of_an_address_is_one_page_and_its_return_is_none(shared):
    events = replay(shared / "data/cesnet-2023-bits.parquet", "2023-11-10", "2023-11-13")
    told = [event for event in events if "ip118" in event.location.nodes]
    assert [event.direction for event in told if event.critical_start] == ["down"]


def test_no_summary_has_an_exponent(geant):
    events = geant("2005-02-23 20:00", "2005-02-24 01:00")
    assert events
    assert [each for each in events if re.search(r"\de[+-]\d", each.summary)] == []


@pytest.mark.parametrize("since", [None, "2004-03-13"])
def test_lasting_changes_of_egress_stay_open_and_hide_no_outage(abilene, since):
    events = overlapping(detect(abilene, since=since).events, "2004-03-14", "2004-03-15")
    for node in ("HSTNng", "LOSAng", "ATLAM5"):
        told = [event for event in events if node in event.location.nodes and event.ongoing]
        assert at("2004-03-14") in [event.start for event in told]
    (stop,) = placed(events, "to ATLAM5")
    assert (stop.kind, stop.severity) == ("drop", "critical")


def test_the_end_of_an_opening_burst_is_no_drop(shared):
    events = overlapping(review(shared / "data/abilene-2004.parquet"), "2004-03-01", "2004-03-02")
    assert [each for each in events if "ATLAM5" in each.where and each.direction != "up"] == []


def planted(frame, flows, start, end, since):
    """The events that tell of `flows` from `start` until three hours after `end`."""
    events = detect(frame[: at(end) + 4 * HOUR], since=since).events
    return listing(overlapping(events, start, str(at(end) + 3 * HOUR)[:16]), flows)


def rows(frame, start, end):
    return (frame.index >= at(start)) & (frame.index < at(end))


@pytest.mark.parametrize("since", [None, "2004-03-10"])
def test_one_bin_at_four_times_is_no_sampling_change(abilene, since):
    flows, span = flows_from(abilene, "NYCMng"), ("2004-03-10 12:00", "2004-03-10 12:05")
    abilene.loc[rows(abilene, *span), flows] *= 4
    (event,) = planted(abilene, flows, *span, since)
    assert (event.kind, event.where) == ("one-to-many", "from NYCMng")


@pytest.mark.parametrize("since", [None, "2004-03-09"])
def test_an_outage_of_twelve_hours_is_one_drop(abilene, since):
    flows, span = flows_to(abilene, "IPLSng"), ("2004-03-09 06:00", "2004-03-09 18:00")
    abilene.loc[rows(abilene, *span), flows] *= 0.02
    (event,) = planted(abilene, flows, *span, since)
    assert (event.kind, event.where) == ("drop", "to IPLSng")
    assert (event.start, event.end) == tuple(map(at, span))


@pytest.mark.parametrize("since", [None, "2004-03-11"])
def test_a_drain_is_one_drop_that_closes_at_the_return(abilene, since):
    flows, span = flows_from(abilene, "NYCMng"), ("2004-03-11 06:00", "2004-03-11 18:00")
    abilene.loc[rows(abilene, *span), flows] *= np.geomspace(1, 0.15, 144)[:, None]
    (event,) = planted(abilene, flows, *span, since)
    assert (event.kind, event.where) == ("drop", "from NYCMng")
    assert (event.end, event.outcome) == (at(span[1]), "recovered")


@pytest.mark.parametrize("since", [None, "2004-03-11"])
def test_a_creep_is_one_spike_that_closes_when_it_stops(abilene, since):
    flow, span = "DNVRng->NYCMng", ("2004-03-11 06:00", "2004-03-11 18:00")
    abilene.loc[rows(abilene, *span), flow] += np.linspace(0, 400e6, 144)
    (event,) = planted(abilene, [flow], *span, since)
    assert (event.kind, event.where) == ("spike", flow)
    assert (event.end, event.outcome) == (at(span[1]), "recovered")
