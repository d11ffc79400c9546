"""On calm traffic a small bias is many deviations, so an incident must disturb nothing else."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from calm import DAY, calm_traffic

from tmanom.detector.fit import fit
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings

SETTINGS = Settings.parse(DetectOptions())
INCIDENT = slice(8 * DAY // 24, 12 * DAY // 24)
AFTER = slice(INCIDENT.stop, DAY)


@cache
def fitted(nodes):
    traffic = calm_traffic(nodes, days=16)
    return fit(traffic.rows(DAY, 15 * DAY), SETTINGS).model, traffic.rows(15 * DAY, 16 * DAY)


def scored(nodes, flows=(), factor=1.0):
    model, day = fitted(nodes)
    values = day.values.copy()
    values[INCIDENT, flows] *= factor
    return model.score(replace(day, values=values), SETTINGS.zone)


@pytest.mark.parametrize("nodes", [5, 8, 20])
@pytest.mark.parametrize(("ends", "factor"), [((0, 1), 0), ((0, 1), 0.05), ((1,), 0.1), ((1,), 4)])
def test_an_incident_at_one_node_leaves_the_other_flows_alone(nodes, ends, factor):
    touched = np.array([any(flow[end] == "P1" for end in ends) for flow in fitted(nodes)[0].flows])
    clean, found = scored(nodes), scored(nodes, touched, factor)
    before, during = (part.expected(INCIDENT)[0][:, ~touched] for part in (clean, found))
    np.testing.assert_allclose(during, before, rtol=0.06)
    assert found.q[INCIDENT.start] > found.model.limit
    assert found.q[AFTER].max() < 1.5 * max(found.model.limit, clean.q[AFTER].max())


@pytest.mark.parametrize("factor", [0.05, 20])
def test_a_glitch_of_the_whole_network_is_never_expected(factor):
    clean, found = scored(8), scored(8, slice(None), factor)
    usual, expected = (part.expected(slice(0, DAY))[0].sum(axis=1) for part in (clean, found))
    np.testing.assert_allclose(expected, usual, rtol=0.3)


def test_constant_flows_hide_no_fall_of_those_that_follow_the_day():
    traffic = calm_traffic(8, days=12)
    is_constant = np.arange(len(traffic.flows)) % 5 < 3
    noise = np.random.default_rng(0).normal(1, 0.03, (len(traffic), is_constant.sum()))
    traffic.values[:, is_constant] = traffic.values[:, is_constant].mean(axis=0) / 5 * noise
    model, day = fit(traffic.rows(0, 11 * DAY), SETTINGS).model, traffic.rows(11 * DAY, 12 * DAY)
    day.values[DAY // 2 :, ~is_constant] *= 0.8
    found = model.score(day, SETTINGS.zone)
    assert found.q[DAY // 2] > 2 * model.limit
    assert found.causes(DAY // 2)[0].level == "network"


def test_a_total_that_lags_behind_its_flow_is_no_cause():
    """After an hour and a half the flow's level has jumped, and the total's is still on its way."""
    flows = fitted(8)[0].flows
    found = scored(8, np.array([flow.origin == "P1" for flow in flows]), 3)
    rows = range(INCIDENT.start + 2 * DAY // 24, INCIDENT.stop)
    causes = [cause for row in rows for cause in found.causes(row) if cause.score > 1]
    assert causes
    assert not [cause for cause in causes if (cause.level, cause.span) == ("destination", "short")]
