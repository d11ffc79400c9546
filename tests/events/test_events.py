import numpy as np
import pandas as pd
import pytest
from scenes import at, during, events_in, flows_from, flows_to, lead, network, total

from tmanom.api import detect

ONSET = at(8, 14)


def only_event(frame, length="1h"):
    # At one alarm in two days, the background seldom adds an event of its own.
    (event,) = events_in(detect(frame, since=at(8), alarms_per_day=0.5), ONSET, length)
    return event


def disturbed(kind, frame, rows):
    size, busiest = 0.15 * total(frame), frame.mean().idxmax()
    if kind == "spike":
        frame.loc[rows, "A->B"] += size
        return "A->B"
    if kind in ("many-to-one", "one-to-many"):
        inward = kind == "many-to-one"
        frame.loc[rows, (flows_to if inward else flows_from)(frame, "C")] += size / 6
        return "to C" if inward else "from C"
    if kind == "shift":
        other = frame[flows_from(frame, busiest[0])].mean().idxmin()
        frame.loc[rows, other] += 0.8 * frame.loc[rows, busiest]
        frame.loc[rows, busiest] *= 0.2
        return f"from {busiest} to {other}"
    if kind == "drop":
        frame.loc[rows, flows_to(frame, busiest[-1])] *= 0.2
        return f"to {busiest[-1]}"
    frame[rows] *= 0.7
    return "all nodes"


@pytest.mark.parametrize(
    "kind", ["spike", "many-to-one", "one-to-many", "shift", "drop", "network-wide"]
)
def test_each_kind_is_one_event_with_its_place_and_span(kind):
    frame = network()
    where = disturbed(kind, frame, during(frame, ONSET, "1h"))
    event = only_event(frame, "3h")
    assert (event.kind, event.where) == (kind, where)
    assert (event.start, event.end) == (ONSET, at(8, 15))
    assert not event.lasting
    changes = [abs(flow.observed_bps - flow.expected_bps) for flow in event.flows]
    assert changes == sorted(changes, reverse=True)


def test_a_hub_is_not_blamed_for_a_fall_of_the_whole_network():
    frame = network(nodes=4, seed=5)
    assert total(frame[flows_to(frame, "D")]) > 0.6 * total(frame)
    disturbed("network-wide", frame, during(frame, ONSET, "1h"))
    assert only_event(frame).kind == "network-wide"


@pytest.mark.parametrize("kind", ["spike", "many-to-one", "drop", "network-wide"])
def test_a_lasting_change_is_one_event_and_hides_no_other(kind):
    frame = network()
    disturbed(kind, frame, frame.index >= ONSET)
    frame.loc[at(8, 20), "E->F"] += 0.3 * total(frame)
    found = detect(frame, since=at(8))
    step, spike = (event for event in events_in(found, ONSET, "12h") if event.peak_score > 2)
    assert (step.kind, step.start, step.lasting) == (kind, ONSET, kind != "drop")
    assert (lead(spike), spike.start) == ("E->F", at(8, 20))


def test_an_incident_during_another_is_an_event_of_its_own():
    frame = network()
    frame.loc[during(frame, ONSET, "2h"), "A->B"] += 0.5 * total(frame)
    frame.loc[at(8, 15), "E->F"] += 0.15 * total(frame)
    found = events_in(detect(frame, since=at(8)), ONSET, "2h")
    assert [(lead(event), event.start) for event in found] == [("A->B", ONSET), ("E->F", at(8, 15))]


@pytest.mark.parametrize("kind", ["spike", "network-wide"])
def test_the_return_from_an_accepted_change_is_no_event(kind):
    frame = network()
    disturbed(kind, frame, during(frame, ONSET, "8h"))
    assert not events_in(detect(frame, since=at(8)), at(8, 22), "2h")


def test_a_slow_network_wide_rise_is_found_before_it_ends():
    frame = network()
    frame[during(frame, ONSET, "2h")] *= np.linspace(1.08, 1.9, 8)[:, None]
    event = only_event(frame, "4h")
    assert (event.kind, event.end) == ("network-wide", at(8, 16))


def test_a_nightly_backup_is_learned_but_not_excused_at_noon():
    frame = network()
    size = 0.2 * total(frame)
    frame.loc[(frame.index.hour == 2) & (frame.index.minute == 0), "A->B"] += size
    frame.loc[ONSET, "A->B"] += size
    found = detect(frame, since=at(8))
    assert [event.start for event in found.events if lead(event) == "A->B"] == [ONSET]


def test_an_attack_that_recurs_at_odd_hours_is_found_each_time():
    frame, onsets = network(), [at(day, 4 * day - 3) for day in range(1, 7)]
    size = 0.2 * total(frame)
    for onset in onsets:
        frame.loc[during(frame, onset, "90min"), "A->B"] += size
    events = detect(frame, min_size="10%").events
    assert [event.start for event in events if event.where == "A->B"] == onsets


def test_an_event_at_the_end_of_the_data_is_ongoing():
    frame = network()[: at(8, 14.5)]
    disturbed("spike", frame, frame.index >= ONSET)
    event = only_event(frame)
    assert event.ongoing
    assert event.end == frame.index[-1] + pd.Timedelta("15min")


def test_a_blackout_stays_open_and_its_end_is_no_event():
    frame = network()
    frame[during(frame, ONSET, "7h")] = 0
    event = only_event(frame, "10h")
    assert (event.kind, event.start, event.end) == ("network-wide", ONSET, at(8, 21))


def test_a_node_is_not_blamed_for_the_loss_of_its_largest_flow():
    frame = network()
    largest = frame.mean().idxmax()
    frame.loc[during(frame, ONSET, "1h"), largest] = 0
    assert only_event(frame).where == largest
