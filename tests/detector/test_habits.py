"""What one flow does by the clock is no anomaly, and says nothing about the others."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from calm import DAY, calm_traffic

from tmanom.api import detect
from tmanom.detector.fit import fit
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings

SETTINGS = Settings.parse(DetectOptions())
TRAFFIC = calm_traffic(6, days=21)  # its last day is a Sunday
HOURS, WEEKDAYS = np.asarray(TRAFFIC.times.hour), np.asarray(TRAFFIC.times.day_of_week)
AT_NODE = np.array(["P2" in flow for flow in TRAFFIC.flows])
ONE_FLOW = np.arange(len(TRAFFIC.flows)) == 7
LAST_DAY = slice(20 * DAY, 21 * DAY)
HABITS = {
    "closed at night": (HOURS < 8, AT_NODE, 0),
    "closed at weekends": (WEEKDAYS >= 5, AT_NODE, 0),
    "a weekly window": ((WEEKDAYS == 6) & np.isin(HOURS, (2, 3)), AT_NODE, 0),
    "a weekly dip": ((WEEKDAYS == 6) & (HOURS == 15), AT_NODE, 0.4),
    "a backup": (HOURS == 2, ONE_FLOW, 20),
    "a long backup": ((HOURS >= 11) & (HOURS < 16), ONE_FLOW, 8),
    "a weekly backup": ((WEEKDAYS == 6) & (HOURS == 2), ONE_FLOW, 20),
    "everything closes": (HOURS < 6, ONE_FLOW | True, 0),
}


def changed(rows, flows, factor, traffic=TRAFFIC):
    values = traffic.values.copy()
    values[np.ix_(rows, flows)] *= factor
    return replace(traffic, values=values)


@cache
def model_of(habit):
    traffic = changed(*HABITS[habit]) if habit else TRAFFIC
    return fit(traffic.rows(6 * DAY, 20 * DAY), SETTINGS).model


def scored(habit, traffic):
    return model_of(habit).score(traffic.rows(LAST_DAY.start, LAST_DAY.stop), SETTINGS.zone)


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_raises_nothing_and_leaves_the_other_flows_alone(habit):
    rows, flows, _ = HABITS[habit]
    clean, found = scored(None, TRAFFIC), scored(habit, changed(*HABITS[habit]))
    assert found.q[rows[LAST_DAY]].max() < found.model.limit
    assert found.q.max() < 1.5 * found.model.limit
    before, after = (part.expected(slice(DAY))[0] for part in (clean, found))
    np.testing.assert_allclose(after[:, ~flows], before[:, ~flows], rtol=0.1)
    np.testing.assert_allclose(after[:, flows], found.observed[:, flows], rtol=0.4)


def test_a_backup_may_move_by_an_hour_or_stay_away():
    for traffic in (changed(HOURS == 3, ONE_FLOW, 20), TRAFFIC):
        found = scored("a backup", traffic)
        assert found.q[: DAY // 4].max() < found.model.limit


@pytest.mark.parametrize(
    ("habit", "hour", "factor"),
    [("a backup", 14, 20), ("a backup", 2, 5), ("a backup", 2, 0), ("closed at night", 14, 0)],
)
def test_the_same_at_another_hour_or_far_more_of_it_is_flagged(habit, hour, factor):
    rows = (hour == HOURS) & (np.arange(len(TRAFFIC)) >= LAST_DAY.start)
    found = scored(habit, changed(rows, HABITS[habit][1], factor, changed(*HABITS[habit])))
    assert found.q[rows[LAST_DAY]].max() > found.model.limit


def test_what_happened_once_is_no_habit():
    rows = (WEEKDAYS == 6) & (HOURS == 2) & (np.arange(len(TRAFFIC)) > 7 * DAY)
    traffic = changed(rows, AT_NODE, 0)
    model = fit(traffic.rows(6 * DAY, 20 * DAY), SETTINGS).model
    found = model.score(traffic.rows(LAST_DAY.start, LAST_DAY.stop), SETTINGS.zone)
    assert found.q[rows[LAST_DAY]].min() > model.limit


def test_a_night_that_is_nearly_closed_may_be_wholly_so():
    traffic = changed(HOURS < 8, ONE_FLOW, 0.05)
    model = fit(traffic.rows(6 * DAY, 20 * DAY), SETTINGS).model
    day = changed(HOURS < 8, ONE_FLOW, 0).rows(LAST_DAY.start, LAST_DAY.stop)
    assert model.score(day, SETTINGS.zone).q[: DAY // 3].max() < model.limit


@pytest.mark.parametrize("habit", ["closed at night", "a weekly window"])
def test_a_node_that_is_dark_by_habit_has_no_event(habit):
    found = detect(changed(*HABITS[habit]).to_frame(), since=TRAFFIC.time_of(LAST_DAY.start))
    assert not [event for event in found.events if event.start.hour < 10]


def test_a_backup_that_moves_by_an_hour_is_no_event():
    hours = np.where(np.arange(len(TRAFFIC)) < LAST_DAY.start, 2, 3)
    traffic = changed(hours == HOURS, ONE_FLOW, 20)
    found = detect(traffic.to_frame(), since=TRAFFIC.time_of(LAST_DAY.start))
    assert not [event for event in found.events if event.start.hour < 6]
