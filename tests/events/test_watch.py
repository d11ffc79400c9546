"""Small customers among large ones: watched on their own scale, or held to thresholds."""

import json

import numpy as np
import pandas as pd
import pytest

from tmanom.api import detect

START, DAY, HOUR = pd.Timestamp("2026-01-05", tz="UTC"), pd.Timedelta("1D"), pd.Timedelta("1h")
TODAY = START + 14 * DAY
ONSET = TODAY + 10 * HOUR


@pytest.fixture
def customers():
    """The last carries under a millionth of the first."""
    times = pd.date_range(START, TODAY + DAY, freq="10min", inclusive="left")
    day = 1 + 0.5 * np.sin((np.asarray(times.hour + times.minute / 60) - 8) * np.pi / 12)
    sizes = np.geomspace(4e9, 1e3, 60)
    noise = np.random.default_rng(0).lognormal(0, 0.25, (len(times), len(sizes)))
    return pd.DataFrame(day[:, None] * sizes * noise, times, [f"c{rank}" for rank in range(60)])


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (tmp_path / "rules.toml").write_text(text)
        return tmp_path / "rules.toml"

    return write


def scale(frame, names, factor, start=ONSET, length=3 * HOUR):
    frame.loc[(frame.index >= start) & (frame.index < start + length), names] *= factor
    return frame


def small_events(frame, **options):
    """Without those of the network and its ten largest customers, whose noise may be told."""
    events = detect(frame, series=True, since=TODAY, **options).events
    large = {"all nodes", *(f"c{rank}" for rank in range(10))}
    return [event for event in events if event.outcome != "merged" and event.where not in large]


@pytest.mark.parametrize(("factor", "kind"), [(0, "drop"), (20, "spike")])
def test_the_outage_or_flood_of_a_watched_customer_is_a_page(customers, factor, kind):
    scale(customers, "c50", factor)
    assert small_events(customers) == []
    (event,) = small_events(customers, watch=["*"])
    assert (event.kind, event.where, event.severity) == (kind, "c50", "critical")
    assert (event.start, event.end, event.outcome) == (ONSET, ONSET + 3 * HOUR, "recovered")
    assert "any" not in event.summary


def test_only_what_the_glob_names_is_watched(customers):
    scale(customers, ["c45", "c50"], 0)
    assert [event.where for event in small_events(customers, watch=["c4?"])] == ["c45"]


def test_a_customer_that_pauses_by_habit_is_told_only_when_it_stays_away(customers):
    customers["c50"] *= np.random.default_rng(1).random(len(customers)) > 0.3
    assert small_events(customers, watch=["c50"]) == []
    (event,) = small_events(scale(customers, "c50", 0), watch=["c50"])
    assert abs(event.start - ONSET) <= HOUR / 2 and abs(event.end - ONSET - 3 * HOUR) <= HOUR / 2


def test_a_customer_that_closes_at_night_is_told_when_it_does_not_open(customers):
    customers.loc[customers.index.hour < 7, "c50"] = 0
    assert small_events(customers, watch=["c50"]) == []
    (event,) = small_events(scale(customers, "c50", 0, TODAY, 12 * HOUR), watch=["c50"])
    assert (event.kind, event.end) == ("drop", TODAY + 12 * HOUR)


def test_many_customers_that_fail_together_are_one_event_until_the_last_is_back(customers):
    names = [f"c{rank}" for rank in range(40, 52)]
    scale(scale(customers, names, 0), "c51", 0, length=6 * HOUR)
    (event,) = small_events(customers, watch=["*"])
    assert {*event.location.nodes} == {*names}
    assert (event.severity, event.end) == ("critical", ONSET + 6 * HOUR)


def test_a_group_is_watched_as_its_sum(customers, rules):
    path = rules('[groups]\nschools = ["c50", "c51"]\n[[rule]]\ngroups = ["schools"]\nwatch = true')
    assert small_events(scale(customers, "c51", 0), rules=path) == []
    (event,) = small_events(scale(customers, "c50", 0), rules=path)
    assert (event.kind, event.where) == ("drop", "schools")


@pytest.mark.parametrize(
    ("bound", "factor", "hours", "is_told"),
    [
        ('below = "2k"', 0.05, 1, True),
        ('below = "2k"', 0.05, 0.3, False),
        ('above = "40k"', 9, 1, True),
        ('above = "1M"', 9, 1, False),
    ],
)
def test_a_threshold_opens_an_event_once_it_has_been_passed_for_long_enough(
    customers, rules, bound, factor, hours, is_told
):
    path = rules(f'[[rule]]\nseries = ["c50"]\n{bound}\nmin-duration = "30min"')
    events = small_events(scale(customers, "c50", factor, length=hours * HOUR), rules=path)
    assert [(event.start, event.end) for event in events] == [(ONSET, ONSET + HOUR)] * is_told
    assert all("threshold" in event.summary for event in events)


def test_a_threshold_in_packets_is_held_against_packets(customers, rules):
    packets = scale(customers / 8000, "c50", 1e6)
    path = rules('[[rule]]\nseries = ["c50"]\nabove = "10kpps"')
    (event,) = (
        own
        for own in small_events(customers, rules=path, packets=packets)
        if "thresh" in own.summary
    )
    assert (event.measure, event.where) == ("packets", "c50")


def test_the_monitor_tells_of_a_watched_customer_as_detect_does(cli, customers, tmp_path):
    customers["c50"] *= np.random.default_rng(1).random(len(customers)) > 0.3
    scale(customers, "c50", 0).rename_axis("time").to_parquet(source := tmp_path / "in.parquet")
    state = ("--state", tmp_path / "state", "--format", "json")
    for hours in (-1, 0.5, 2.2, 2.5, 3.2, 3.4, 7):
        now = (ONSET + hours * HOUR).isoformat()
        cli("monitor", source, "--series", "--watch", "c50", *state, "--now", now)
    told = json.loads(cli("monitor", *state, "--events").out)["events"]
    (event,) = small_events(customers, watch=["c50"])
    assert [(own["id"], own["end"]) for own in told if own["where"] == "c50"] == [
        (event.id, event.end.isoformat())
    ]
