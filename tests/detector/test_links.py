"""Detection on link loads, with the routes of the flows behind them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scenes import at

from tmanom.detector.fit import fit
from tmanom.detector.multiview.signatures import MatchedFilters
from tmanom.detector.options import DetectOptions
from tmanom.detector.packing import pack, unpack
from tmanom.detector.parameters import DetectorParameters
from tmanom.detector.rolling import RollingFit
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.errors import UsageError
from tmanom.study.synth import synthesize
from tmanom.study.synth_links import synthesize_links
from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import OUTSIDE

DAY, STEP = 96, pd.Timedelta("15min")
ZONE = Settings.parse(DetectOptions()).zone


@cache
def network():
    """Flows, loads and routes for a week; the five days of history hold the weekend."""
    flows = synthesize(nodes=12, days=7, step=STEP, seed=1, incidents=0, start=at(5))[0]
    return flows, *synthesize_links(flows, 1)


def fitted(loads, routing, **options):
    settings = Settings.parse(DetectOptions(**options), routing=routing)
    return fit(loads.rows(0, 5 * DAY), settings).model


def scored(model, loads, added=0):
    later = loads.rows(5 * DAY, 7 * DAY)
    return model.score(replace(later, values=(later.values + added).astype(np.float32)), ZONE)


def spike(route, size, rows=100):
    added = np.zeros((2 * DAY, len(route)))
    added[rows] = size * route
    return added


def longest_route(routing):
    return routing.shares[:, routing.shares.sum(axis=0).argmax()]


@pytest.mark.parametrize("missing", [[], [3], [0, 7, 20]])
def test_the_estimates_are_those_of_generalised_least_squares(missing):
    _, loads, routing = network()
    rng, count = np.random.default_rng(0), len(routing.links)
    change = rng.standard_normal((500, len(routing.flows))) @ routing.shares.T
    parameters = DetectorParameters()
    routes = Routes.fit(loads, routing, parameters)
    filters = MatchedFilters.fit(routes, change, np.full_like(change, 9), 250, parameters)
    covariance, known = np.linalg.inv(filters.precision), np.setdiff1d(range(count), missing)
    bin_ = change[:1].copy()
    bin_[0, missing] = np.nan
    sizes = filters.sizes(bin_)[0] * filters.deviation
    deviations = filters.deviations(np.full_like(bin_, 9))[0] * filters.deviation

    filled = covariance[:, known] @ np.linalg.solve(covariance[known][:, known], bin_[0, known])
    root = np.linalg.cholesky(covariance)
    for signature, size, deviation in zip(
        filters.signatures.toarray(), sizes, deviations - parameters.rise_floor, strict=True
    ):
        white = np.linalg.solve(root, np.column_stack([signature, filled]))
        assert size == pytest.approx(np.linalg.lstsq(white[:, :1], white[:, 1])[0][0], abs=1e-3)
        assert deviation == pytest.approx(1 / np.linalg.norm(white[:, 0]), rel=1e-3)


def test_the_routes_find_floods_that_the_links_alone_miss():
    flows, loads, routing = network()
    added, rows = np.zeros((2 * DAY, len(routing.links))), np.arange(12) * 15 + 10
    for row, node in zip(rows, flows.nodes, strict=True):
        sources = [flow.destination == node != flow.origin for flow in routing.flows]
        added[row] = 0.03 * flows.usual_total * routing.shares[:, sources].mean(axis=1)

    def found(routing):
        """At the limit that the untouched days pass twice."""
        model = fitted(loads, routing)
        return (scored(model, loads, added).q[rows] > np.sort(scored(model, loads).q)[-3]).sum()

    wrong = replace(routing, shares=np.random.default_rng(0).permutation(routing.shares))
    assert found(routing) >= max(found(None), found(wrong)) + 3


@pytest.mark.parametrize("edges", [False, True])
def test_a_spike_is_traced_to_its_route_though_polls_are_missing(edges):
    flows, loads, routing = network()
    if edges:
        links = sorted([*loads.flows, *(Flow(OUTSIDE, node) for node in flows.nodes)])
        routing = routing.with_links(links)
        loads = replace(
            loads, flows=tuple(links), values=np.float32(flows.values @ routing.shares.T)
        )
    whole = fitted(loads, routing)
    flagged_anyway = (scored(whole, loads).q > whole.limit).mean()
    lost = np.random.default_rng(0).random(loads.values.shape) < 0.05
    loads = replace(loads, values=np.where(lost, np.nan, loads.values))
    model, route = fitted(loads, routing), longest_route(routing)
    found = scored(model, loads, spike(route, 0.1 * flows.usual_total))
    assert found.q[100] > model.limit
    assert (found.q > model.limit).mean() < flagged_anyway + 0.02
    cause = found.causes(100)[0]
    assert (cause.level, cause.rose) == ("flow", True)
    assert sorted(cause.columns) == np.flatnonzero(route).tolist()


def test_a_stored_model_scores_bins_in_parts_as_it_does_at_once():
    flows, loads, routing = network()
    model = fitted(loads, routing)
    whole = scored(model, loads, spike(longest_route(routing), 0.1 * flows.usual_total))
    parts = []
    for first, stop in ((0, 1), (1, 100), (100, 101), (101, 2 * DAY)):
        stored = unpack(pack(RollingFit(loads.end, model))).model
        part = stored.score(whole.traffic.rows(first, stop), ZONE)
        model, parts = part.model, [*parts, part.q]
    np.testing.assert_allclose(np.concatenate(parts), whole.q, rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "pca", "components": 4},
        {"method": "deep-cca"},
        {"views": "synthetic"},
        {"views": "aggregated"},
    ],
    ids=str,
)
def test_other_methods_and_views_flag_a_spike(options):
    flows, loads, routing = network()
    model = fitted(loads, routing, **options)
    flags = (
        scored(model, loads, spike(longest_route(routing), 0.2 * flows.usual_total)).q > model.limit
    )
    assert flags[100]
    assert flags.mean() < 0.2


def test_the_estimated_view_is_refused():
    with pytest.raises(UsageError, match="no flow is measured"):
        fitted(*network()[1:], views="estimated")
