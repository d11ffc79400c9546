"""The parts of `evaluate` that published figures rest on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tmanom
from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.ingest.topology.shortest_paths import equal_cost_shares
from tmanom.study.evaluation.detectors import Rolling
from tmanom.study.evaluation.job import evaluate_methods
from tmanom.study.evaluation.suites import GROUPS
from tmanom.study.evaluation.trial import Round, Trial
from tmanom.study.incidents import Incident
from tmanom.study.options import EvaluateOptions
from tmanom.study.synth import synthesize
from tmanom.traffic.routing import Routing

TRAFFIC = synthesize(nodes=5, days=6, step=pd.Timedelta("15min"), incidents=0)[0]
SINCE, SETTINGS = TRAFFIC.time_of(4 * 96), Settings.parse(DetectOptions())
RING = list(zip(TRAFFIC.nodes, [*TRAFFIC.nodes[1:], TRAFFIC.nodes[0]], strict=True))
LINKS, SHARES = equal_cost_shares(RING, np.ones(5), TRAFFIC.flows)
ROUTED = replace(SETTINGS, routing=Routing(tuple(LINKS), TRAFFIC.flows, SHARES))


@pytest.fixture(scope="module")
def detector():
    return Rolling("cca", Trial.of(TRAFFIC, SETTINGS, SINCE, "abrupt"))


def test_each_abrupt_kind_has_its_size_and_shape():
    trial, seen = Trial.of(TRAFFIC, SETTINGS, SINCE, "abrupt"), set()
    for turn in range(8):
        changed, incidents = trial.round(GROUPS["abrupt"], 0, turn)
        for each in incidents:
            rows = slice(TRAFFIC.row_at(each.start), TRAFFIC.row_at(each.end))
            columns = [TRAFFIC.flows.index(flow) for flow in each.flows]
            was, now = (one.values[rows, columns].astype(float) for one in (TRAFFIC, changed))
            added = (now - was).sum(axis=1) / trial.totals["bits"]
            origins, destinations = (len(set(ends)) for ends in zip(*each.flows, strict=True))
            sized, bins = 0.03 <= added[-1] <= 0.15, len(added)
            assert each.start >= SINCE
            assert {
                "spike": sized and len(columns) == 1 and bins <= 3,
                "ramp": sized and bins == 12 and np.allclose(np.diff(added), added[0], 1e-3),
                "many-to-one": sized and destinations == 1 < origins and bins <= 8,
                "one-to-many": sized and origins == 1 < destinations and bins <= 8,
                "shift": origins == 1 and abs(added).max() < 1e-6 and (now / was).min() <= 0.5,
                "drop": 1 in (origins, destinations) and 0.05 <= now.sum() / was.sum() <= 0.6,
            }[each.kind], each
            seen.add(each.kind)
    assert seen == set(GROUPS["abrupt"])


def test_shared_fits_score_untouched_traffic_as_detect_does(detector):
    again, first = detector.run(Round(TRAFFIC, [])), detector.untouched
    assert len(detector.fits.fits) == 2
    np.testing.assert_allclose(again.scores, first.scores, rtol=1e-4)
    assert [each.id for each in again.events] == [each.id for each in first.events]


def test_a_refit_waits_for_an_incident_and_that_alone_catches_nothing(detector):
    start, end = TRAFFIC.time_of(5 * 96 - 8), TRAFFIC.time_of(5 * 96 + 8)
    run = detector.run(Round(TRAFFIC, [Incident("drain", start, end, (), 0, "bits", 0)]))
    differs = ~np.isclose(run.scores, detector.untouched.scores, rtol=1e-4, equal_nan=True)
    assert np.flatnonzero(differs)[[0, -1]].tolist() == [5 * 96, 5 * 96 + 15]
    np.testing.assert_allclose(run.scores, run.anyway, rtol=1e-4)


def test_a_large_real_change_and_a_gap_are_not_judged():
    values = TRAFFIC.values.copy()
    values[420, 3] += 0.15 * TRAFFIC.usual_total
    values[500] = np.nan
    judged = Trial.of(replace(TRAFFIC, values=values), SETTINGS, SINCE, "abrupt").judged
    assert (384 + np.flatnonzero(~judged[384:])).tolist() == [*range(418, 423), *range(498, 503)]


def test_incidents_travel_along_their_routes():
    trial = Trial.of(TRAFFIC, ROUTED, SINCE, "links")
    assert trial.traffic.network == "links" and list(trial.traffic.flows) == LINKS
    np.testing.assert_allclose(trial.traffic.values, TRAFFIC.values @ SHARES.T, rtol=1e-5)
    for each in (trial, Trial.of(trial.traffic, trial.settings, SINCE, "links")):
        changed, incidents = each.round(["spike"], 0, 0)
        assert len(incidents) == 5
        for spike in incidents:
            added = (changed.values - trial.traffic.values)[TRAFFIC.row_at(spike.start)]
            route = SHARES[:, TRAFFIC.flows.index(spike.flows[0])]
            np.testing.assert_allclose(added, route * spike.size_bps, rtol=1e-3)


def test_the_links_suite_with_and_without_routes():
    options = EvaluateOptions(
        suite="links", method=["cca"], rounds=1, since=str(SINCE), sizes="40%"
    )
    loads = Trial.of(TRAFFIC, ROUTED, SINCE, "links").traffic
    for traffic, settings in [(TRAFFIC, ROUTED), (loads, SETTINGS)]:
        found = evaluate_methods(traffic, settings, options)
        [cca] = [row for row in found.rows if row["method"] == "cca"]
        assert found.suite == "links" and min(cca["recall"], cca["default_recall"]) >= 0.75


@pytest.mark.parametrize(("suite", "fix"), [("links", "--routing"), ("measures", "--packets")])
def test_a_suite_names_what_it_lacks(suite, fix):
    with pytest.raises(tmanom.UsageError, match=fix):
        tmanom.evaluate(TRAFFIC.to_frame(), suite=suite)
