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
