import numpy as np
import pandas as pd
import pytest
from scenes import during, events_in, flows_from, flows_to, lead, total

from tmanom.api import detect

pytestmark = pytest.mark.slow

NOON = pd.Timestamp("2004-03-11 12:00Z")
FLOW = "DNVRng->NYCMng"


@pytest.fixture
def abilene(shared):
    return (
        pd.read_parquet(shared / "data/abilene-2004.parquet").set_index("timestamp").astype(float)
    )


@pytest.mark.parametrize("method", ["cca", "deep-cca"])
@pytest.mark.parametrize("view", ["week", "day", "estimated", "synthetic", "aggregated"])
def test_each_view_finds_a_planted_spike_and_its_size(abilene, shared, view, method):
    size = 0.08 * total(abilene)
    abilene.loc[during(abilene, NOON, "10min"), FLOW] += size
    routing = shared / "samples/abilene/A"
    found = detect(
        abilene[:"2004-03-11"], since="2004-03-11", method=method, views=view, routing=routing
    )
    (event,) = events_in(found, NOON, "10min")
    assert (found.views, event.kind, lead(event)) == ((view,), "spike", FLOW)
    assert event.size_bps == pytest.approx(size, rel=0.15)


@pytest.mark.parametrize(("days", "view"), [(1, "synthetic"), (7, "day"), (14, "week")])
def test_auto_takes_the_view_that_the_span_allows(abilene, days, view):
    assert detect(abilene[: 288 * days]).views == (view,)


@pytest.mark.parametrize("length", ["30min", "8h"])
def test_a_huge_burst_in_the_history_hides_no_later_spike(abilene, length):
    usual, frame = total(abilene), abilene[:"2004-03-11"].copy()
    frame.loc[NOON, FLOW] += 0.07 * usual
    calm = detect(frame, since="2004-03-11").scores["q"][NOON]
    frame.loc[during(frame, NOON - pd.Timedelta("60h"), length), FLOW] += 5 * usual
    (event,) = events_in(found := detect(frame, since="2004-03-11"), NOON, "5min")
    assert lead(event) == FLOW
    assert found.scores["q"][NOON] > 0.7 * calm


def test_last_weeks_outage_has_no_echo(abilene):
    abilene.loc[during(abilene, NOON - pd.Timedelta("7D"), "2h"), flows_to(abilene, "WASHng")] *= (
        0.1
    )
    found = detect(abilene[:"2004-03-11"], since="2004-03-11", views="week")
    assert not events_in(found, NOON, "3h")


@pytest.mark.parametrize("origin", ["WASHng", "ATLAng"])
def test_a_sampling_change_is_named_and_brings_no_storm(abilene, origin):
    onset, frame = NOON - pd.Timedelta("2D"), abilene[:"2004-03-13"].copy()
    usual = len(detect(frame, since=onset).events)
    frame.loc[onset:, flows_from(frame, origin)] *= 10
    first, *others = detect(frame, since=onset).events
    assert (first.kind, first.where) == ("sampling-change", f"from {origin}")
    own = [event for event in others if event.location.origin == origin]
    assert len(others) - len(own) <= usual + 1
    # Its own bursts are ten times larger too, but keep to the budget of two events a day.
    assert len(own) <= 9


@pytest.mark.parametrize("hour", ["04:00", "12:00", "20:00"])
def test_a_fall_of_the_whole_network_is_one_event(abilene, hour):
    onset = pd.Timestamp(f"2004-03-11 {hour}Z")
    abilene.loc[during(abilene, onset, "1h")] *= 0.7
    (event,) = events_in(detect(abilene[:"2004-03-11"], since="2004-03-11"), onset, "1h")
    assert (event.start, event.kind) == (onset, "network-wide")


def test_the_number_of_components_hardly_matters(abilene):
    few, many = (detect(abilene, components=count).scores["flag"] for count in (2, 20))
    assert (few & many).sum() / (few | many).sum() >= 0.8


def test_geant_runs_through_its_gaps_and_its_outlier(shared):
    found = detect(shared / "data/geant-2005.parquet")
    worst = max(found.events, key=lambda event: event.peak_score)
    assert np.isfinite(found.scores["score"]).all()
    assert (worst.peak_time, worst.kind) == (pd.Timestamp("2005-01-24 02:45Z"), "network-wide")
    assert found.scores["flag"].mean() < 0.1


def test_a_node_that_loses_over_half_is_a_drop(abilene):
    onset = pd.Timestamp("2004-03-09 14:00Z")
    abilene.loc[during(abilene, onset, "2h"), flows_from(abilene, "CHINng")] *= 0.4
    (event,) = events_in(detect(abilene[:"2004-03-09"], since="2004-03-08"), onset, "15min")
    assert (event.start, event.kind, event.where) == (onset, "drop", "from CHINng")
