"""An event from its opening to its end, on generated traffic."""

import numpy as np
import pandas as pd
import pytest
from scenes import at, during, events_in, flows_from, flows_to, network, total

from tmanom.api import detect
from tmanom.detector.options import DetectOptions
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.engine import Engine
from tmanom.events.history import History
from tmanom.events.location import Location
from tmanom.events.memory import Memory
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.monitor.state import records
from tmanom.monitor.state.notices import Announcement
from tmanom.monitor.state.records import event_of
from tmanom.traffic.matrix import Flow

ONSET = at(8, 14)
QUIET = {"since": at(8), "min_size": "8%"}


class Watch:
    """Follows traffic as the monitor does, storing the engine's memory between steps."""

    def __init__(self, frame):
        self.traffic = read_traffic([frame], ReadOptions())
        self.settings = Settings.parse(DetectOptions(min_size=QUIET["min_size"]))
        self.rolling, self.engine = RollingFit(at(8)), Engine(self.settings)
        self.told, self.notices, self.closed, self.open = {}, [], [], []

    def until(self, end, every="15min"):
        for now in pd.date_range(self.rolling.position, end, freq=every)[1:]:
            so_far = self.traffic.rows(0, self.traffic.row_at(now))
            for scored in self.rolling.advance(so_far, self.settings):
                self.engine.advance(scored, History.of(so_far, self.settings))
            events = self.engine.events()
            self.open = [event for event in events if event.ongoing]
            self.closed += [event for event in events if not event.ongoing]
            stored = records.pack(self.engine.memory, records.Memory)
            self.engine.memory = records.unpack(stored, Memory, records.Memory)
            for event in self.open:
                told = self.told.get(event.id)
                if news := told.news(event) if told else ("opened", Announcement.first(event)):
                    self.told[event.id] = news[1]
                    self.notices.append((now, news[0], event))
        return self

    @property
    def changes(self):
        return [change for _, change, _ in self.notices]


def outage(frame, length):
    frame.loc[during(frame, ONSET, length), flows_to(frame, "C")] = 0
    return frame


def test_an_outage_that_outlasts_the_history_stays_open_until_it_is_back():
    frame = outage(network(days=14, step="1h"), "4D")
    (event,) = events_in(detect(frame, history="3d", **QUIET), ONSET, "100h")
    assert (event.where, event.end, event.outcome) == ("to C", at(12, 14), "recovered")
    assert event.severity == "critical"


def test_an_outage_stays_open_through_a_gap():
    frame = outage(network(), "24h")
    frame = frame[~during(frame, at(8, 18), "12h")]
    (event,) = events_in(detect(frame, **QUIET), ONSET, "30h")
    assert (event.start, event.end) == (ONSET, at(9, 14))


def test_a_silent_exporter_stays_open_until_it_is_accepted():
    frame = network(days=11, step="1h")
    frame.loc[ONSET:, [name for name in frame if "C" in name]] = np.nan
    watch = Watch(frame).until(at(10, 12), "12h")
    (event,) = watch.open
    assert (event.kind, event.location) == ("retired-router", Location.router("C"))
    watch.engine.accept(event.id)
    assert watch.until(at(11), "12h").open == []


def test_an_exporter_that_is_back_at_a_lower_rate_is_not_said_to_be_silent():
    frame = network()
    frame.loc[ONSET:, flows_from(frame, "C")] *= 0.2
    frame.loc[during(frame, ONSET, "1h"), flows_from(frame, "C")] = 0
    watch = Watch(frame).until(at(8, 22), "1h")
    (event,) = watch.open
    assert event.resumed == pytest.approx(0.2, abs=0.05) and watch.changes == ["opened"]
    told = f"No data from C for a time, and then {event.resumed:.0%} of the expected traffic"
    assert event.summary == f"{told}."


def test_an_exporter_that_comes_back_by_degrees_has_simply_recovered():
    frame = network()
    frame.loc[during(frame, ONSET, "2h"), flows_from(frame, "C")] *= 0.3
    frame.loc[during(frame, ONSET, "1h"), flows_from(frame, "C")] = 0
    (event,) = events_in(detect(frame, **QUIET), ONSET, "8h")
    assert (event.kind, event.outcome, event.resumed) == ("silent-exporter", "recovered", None)


def test_a_warning_that_stays_is_let_go_and_says_that_it_has_not_gone():
    frame = network()
    frame.loc[ONSET:, "A->B"] += 0.2 * total(frame)
    (event,) = events_in(detect(frame, **QUIET), ONSET, "34h")
    assert (event.outcome, event.lasting, event.end) == ("accepted", True, at(9, 2))
    assert event.summary.endswith("it has not gone after 12 h, and is no longer followed.")


def test_an_accepted_outage_is_not_told_again_and_nor_is_its_end():
    watch = Watch(outage(network(), "8h")).until(at(8, 15), "1h")
    (event,) = watch.open
    watch.engine.accept(event.id)
    assert watch.until(at(9, 2), "1h").changes == ["opened"]


def test_a_change_that_was_accepted_and_ended_is_told_when_it_recurs():
    frame = network()
    size = 0.2 * total(frame)
    frame.loc[during(frame, ONSET, "13h") | during(frame, at(9, 9), "1h"), "A->B"] += size
    events = events_in(detect(frame, **QUIET), ONSET, "30h")
    assert [(each.start, each.outcome) for each in events] == [
        (ONSET, "accepted"),
        (at(9, 9), "recovered"),
    ]


@pytest.mark.parametrize("later", [1, 4, 12])
def test_a_rise_of_the_whole_network_hides_no_spike(later):
    frame = network()
    size = 0.3 * total(frame)
    frame[ONSET:] *= 1.5
    frame.loc[during(frame, at(8, 14 + later), "30min"), "E->F"] += size
    rise, spike = events_in(detect(frame, **QUIET), ONSET, "14h")
    assert (rise.kind, spike.where, spike.start) == ("network-wide", "E->F", at(8, 14 + later))


def test_a_flood_hides_no_outage_of_its_own_flows():
    frame = network()
    frame.loc[ONSET:, flows_to(frame, "C")] *= 3
    frame.loc[at(8, 17) :, flows_to(frame, "C")] = 0
    flood, drop = events_in(detect(frame, **QUIET), ONSET, "12h")
    assert (flood.kind, drop.kind, drop.start, drop.ongoing) == (
        "many-to-one",
        "drop",
        at(8, 17),
        True,
    )


def test_resuming_after_a_gap_longer_than_the_history_is_no_event():
    frame = network(days=30, step="1h")
    frame = frame[~during(frame, at(8, 3), "20D12h")]
    assert events_in(detect(frame, **QUIET), at(28, 15), "6h") == []


def test_an_event_escalates_as_it_gets_much_worse_and_pages_once_that_lasts():
    frame = network()
    size = 0.1 * total(frame)
    frame.loc[during(frame, ONSET, "4h"), "A->B"] += size
    for hour in (15, 16, 16.25):
        frame.loc[at(8, hour), "A->B"] += 6 * size
    notices = Watch(frame).until(at(8, 13), "13h").until(at(8, 17)).notices
    assert [now for now, *_ in notices] == [at(8, 14.25), at(8, 15.25), at(8, 16.5)]
    assert [event.severity for *_, event in notices] == ["warning", "warning", "critical"]
    assert len({event.id for *_, event in notices}) == 1


def test_an_event_that_spreads_keeps_its_id_and_escalates():
    frame = network()
    size = 0.1 * total(frame)
    frame.loc[during(frame, ONSET, "1h"), "A->C"] += size
    frame.loc[during(frame, at(8, 14.25), "45min"), flows_to(frame, "C")] += size / 2
    (*_, first), (*_, second), *_ = Watch(frame).until(at(8, 13), "13h").until(at(8, 16)).notices
    assert (first.kind, second.kind, second.id) == ("spike", "many-to-one", first.id)


def test_a_fall_of_one_origin_by_one_factor_is_an_outage_first():
    frame = network()
    frame.loc[ONSET:, flows_from(frame, "B")] *= 0.1
    watch = Watch(frame).until(at(9, 18), "6h")
    assert [event.kind for *_, event in watch.notices] == ["drop", "sampling-change"]
    assert watch.closed == []


def test_traffic_that_changes_its_ingress_is_one_shift():
    frame = network()
    rows = during(frame, ONSET, "1h")
    moved = 0.8 * frame.loc[rows, flows_from(frame, "B")].to_numpy()
    frame.loc[rows, flows_from(frame, "B")] -= moved
    frame.loc[rows, flows_from(frame, "E")] += moved
    (event,) = events_in(detect(frame, **QUIET), ONSET, "3h")
    assert (event.kind, event.where) == ("shift", "from ingress B to ingress E")


def test_pca_keeps_an_outage_open_too():
    frame = network()
    frame.loc[during(frame, ONSET, "20h"), frame.mean().idxmax()] = 0
    found = detect(frame, method="pca", components=1, **QUIET)
    (event,) = (each for each in found.events if each.where == frame.mean().idxmax())
    assert (event.kind, event.start, event.end) == ("drop", ONSET, at(9, 10))


def test_bin_by_bin_gives_the_events_of_one_pass():
    frame = outage(network(), "3h")
    frame.loc[during(frame, at(8, 15), "7h"), "A->B"] += 0.2 * total(frame)
    frame[during(frame, at(8, 16), "15min")] *= 0.2
    watch = Watch(frame).until(at(8, 13), "13h").until(at(9, 1))
    whole = detect(frame[: at(9, 0.75)], **QUIET).events
    assert len(whole) == 3
    for one, other in zip(sorted(watch.closed, key=lambda each: each.start), whole, strict=True):
        assert (one.id, one.end, one.summary) == (other.id, other.end, other.summary)


def test_an_event_comes_back_whole_from_its_json_form():
    (event,) = events_in(detect(outage(network(), "1h"), **QUIET), ONSET, "1h")
    assert event_of(event.record()) == event
    assert event.trigger.place.holds(event.flows[0].flow)


def test_a_location_holds_the_flows_that_it_names():
    move = Location.move((Location.between(None, "B"),), (Location.between(None, "C"),))
    flows = [Flow(*ends) for ends in ("AB", "AC", "BA")]
    assert [move.holds(flow) for flow in flows] == [True, True, False]
    assert [Location.router("B").holds(flow) for flow in flows] == [True, False, True]


def test_a_fall_that_was_let_go_is_told_again_when_it_becomes_an_outage():
    frame = network(days=11)
    left = np.interp(
        frame.index.asi8,
        pd.DatetimeIndex([at(8, 22), at(9, 22)]).as_unit(frame.index.unit).asi8,
        [0.65, 0.05],
    )
    frame.loc[ONSET:, flows_to(frame, "B")] *= left[frame.index >= ONSET, None]
    first, second = (each for each in detect(frame, **QUIET).events if each.where == "to B")
    assert (first.outcome, second.ongoing, second.severity) == ("accepted", True, "critical")


def test_a_small_node_that_goes_dark_is_an_outage_under_any_limit():
    frame = network()
    frame[flows_to(frame, "C")] *= 0.02
    found = detect(outage(frame, "3h"), method="pca", since=at(8), alarms_per_day=0.1)
    (event,) = (each for each in found.events if each.trigger is None)
    assert (event.where, event.start, event.end) == ("to C", ONSET, at(8, 17))


def test_a_flood_pages_for_a_day_and_then_stays_open_as_a_warning():
    frame = network(days=11)
    frame.loc[ONSET:, flows_to(frame, "C")] += total(frame) / 4
    watch = Watch(frame).until(at(10, 14), "1h")
    assert watch.changes == ["opened", "eased"] and not watch.closed
    (event,) = watch.open
    assert event.critical_end - event.start == pd.Timedelta("1D")
    assert event.severity == "warning" and "it has not gone after 2 d" in event.summary


def test_a_dark_node_stays_critical():
    frame = outage(network(days=12), "4D")
    (event,) = events_in(detect(frame, **QUIET), ONSET, "4D")
    assert (event.ongoing, event.severity, event.critical_end) == (True, "critical", None)


def test_a_blip_does_not_end_an_outage():
    frame = network()
    rows = during(frame, ONSET, "8h") & ~during(frame, at(8, 17), "30min")
    frame.loc[rows, flows_to(frame, "C")] *= 0.02
    (event,) = events_in(detect(frame, **QUIET), ONSET, "10h")
    assert (event.start, event.end) == (ONSET, at(8, 22))


def test_the_turns_of_a_flap_are_one_page_that_says_so():
    frame = network()
    frame.loc[during(frame, ONSET, "5h") & (frame.index.minute < 30), flows_to(frame, "C")] = 0
    (event,) = events_in(detect(frame, **QUIET), ONSET, "8h")
    assert (event.end, event.severity, event.flaps) == (at(8, 18.5), "critical", 4)
    assert "it flaps" in event.summary


def test_a_repeat_says_so_and_is_no_page_unless_it_is_much_worse():
    frame = network(days=12)
    for day, hour, size in ((8, 3, 1.5), (9, 9, 1.6), (10, 15, 8)):
        frame.loc[during(frame, at(day, hour), "1h"), "A->B"] += size * total(frame)
    events = [event for event in detect(frame, **QUIET).events if event.where == "A->B"]
    told = [(event.repeats, event.severity) for event in events]
    assert told == [(0, "critical"), (1, "warning"), (2, "critical")]
    assert "seen once before" in events[1].summary


def test_an_outage_pages_however_often_it_has_happened():
    frame, onsets = network(days=13), [at(8, 3), at(9, 8), at(10, 13), at(11, 18), at(12, 5)]
    for onset in onsets:
        frame.loc[during(frame, onset, "3h"), flows_to(frame, "C")] = 0
    events = [event for event in detect(frame, **QUIET).events if event.where == "to C"]
    assert [(event.start, event.severity) for event in events] == [(t, "critical") for t in onsets]


def test_a_node_that_is_younger_than_the_history_is_watched():
    frame = network(days=15)
    frame.loc[: at(10), flows_to(frame, "C")] = 0
    frame.loc[during(frame, at(14, 9), "3h"), flows_to(frame, "C")] = 0
    (event,) = events_in(detect(frame, since=at(14), min_size="8%"), at(14, 9), "3h")
    assert (event.where, event.severity) == ("to C", "critical")
