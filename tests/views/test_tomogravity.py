from itertools import pairwise

import numpy as np
import pytest

from tmanom.traffic.matrix import Flow
from tmanom.traffic.routing import Routing
from tmanom.views.tomogravity import gravity, tomogravity

NODES = "abcde"
FLOWS = tuple(Flow(origin, destination) for origin in NODES for destination in NODES)
HOPS = list(pairwise(NODES))
LINE = Routing(
    (*HOPS, *((b, a) for a, b in HOPS)),
    FLOWS,
    np.array(
        [[o <= a < d for o, d in FLOWS] for a, _ in HOPS]
        + [[d <= a < o for o, d in FLOWS] for a, _ in HOPS],
        float,
    ),
)
PATHS = np.vstack([LINE.shares, np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))])


def traffic(spread):
    return np.random.default_rng(0).lognormal(20, spread, (30, 25))


def test_gravity_is_the_outer_product_of_the_totals():
    square = traffic(1).reshape(-1, 5, 5)
    expected = [
        np.outer(each.sum(axis=1), each.sum(axis=0)).ravel() / each.sum() for each in square
    ]
    np.testing.assert_allclose(gravity(traffic(1), FLOWS), expected)


def test_matches_a_pseudo_inverse_for_each_bin():
    values = traffic(0.3)
    expected = [
        g + g * (PATHS.T @ np.linalg.pinv(PATHS * g @ PATHS.T, 1e-12) @ PATHS @ (x - g))
        for x, g in zip(values, gravity(values, FLOWS), strict=True)
    ]
    np.testing.assert_allclose(tomogravity(values, FLOWS, LINE), expected, rtol=1e-6)


def test_loads_are_met_after_negatives_are_clipped():
    values = traffic(1.5)
    estimates = tomogravity(values, FLOWS, LINE)
    assert estimates.min() == 0
    np.testing.assert_allclose(estimates @ PATHS.T, values @ PATHS.T, rtol=0.05)


def test_a_bin_depends_on_no_other_nor_on_the_order_of_flows():
    values = traffic(1.5)
    alone = tomogravity(values[3:4, ::-1], FLOWS[::-1], LINE)
    np.testing.assert_allclose(alone[0, ::-1], tomogravity(values, FLOWS, LINE)[3], rtol=1e-6)


def test_measured_loads_are_used_where_known():
    values = traffic(0.3)
    prior, loads = gravity(values, FLOWS), values @ LINE.shares.T
    loads[0] = np.nan
    estimates = tomogravity(prior, FLOWS, LINE, loads)
    np.testing.assert_allclose(estimates[0], prior[0], rtol=1e-6)
    np.testing.assert_allclose(estimates[1:] @ LINE.shares.T, loads[1:], rtol=1e-6)


def test_contradictory_loads_leave_the_total_alone():
    values = traffic(0.3)
    loads = values @ LINE.shares.T * [0, 1.3, 1, 1, 0.8, 1, 1, 1]
    estimates = tomogravity(values, FLOWS, LINE, loads)
    np.testing.assert_allclose(estimates.sum(axis=1), values.sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("estimate", [gravity, lambda *given: tomogravity(*given, LINE)])
def test_zero_bins_dead_nodes_and_missing_cells(estimate):
    values = traffic(1).astype(np.float32)
    values[0] = values[:, :5] = values[:, ::5] = 0
    values[1] = values[2, 7] = np.nan
    estimates = estimate(values, FLOWS)
    assert estimates.dtype == np.float32
    np.testing.assert_array_equal(np.isfinite(estimates), np.isfinite(values))
    assert not estimates[0].any()
    assert not estimates[2:, :5].any()


def test_agrees_with_the_estimates_published_with_abilene(shared):
    folder = shared / "samples/abilene"
    flows = tuple(Flow(*name.split(",")) for name in np.loadtxt(folder / "demands", object)[:, 0])
    links = tuple(tuple(name.split(",")) for name in np.loadtxt(folder / "links", object)[:30, 0])
    link, flow, share = np.loadtxt(folder / "A", usecols=(2, 3, 4), unpack=True)
    shares = np.zeros((54, 144))
    shares[link.astype(int) - 1, flow.astype(int) - 1] = share
    measured, their_gravity, theirs, *_ = np.loadtxt(folder / "X01").reshape(-1, 144, 5).T
    ours = tomogravity(measured.T, flows, Routing(links, flows, shares[:30])).T

    def distance(estimates, target):
        return np.abs(estimates - target).sum() / target.sum()

    assert distance(gravity(measured.T, flows).T, their_gravity) < 1e-6
    # Theirs miss the routed loads by about 5%, so they can be a yardstick but not an oracle.
    assert distance(shares @ ours, shares @ measured) < 0.001
    assert distance(ours, theirs) < 0.25
    assert distance(ours, measured) < distance(theirs, measured)
