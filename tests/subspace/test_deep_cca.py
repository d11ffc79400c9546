import numpy as np
import pytest
from scipy.linalg import subspace_angles

from tmanom import CCA, DeepCCA
from tmanom.subspace.deep_cca import Network, fit_deep_cca, flatten, total_correlation, unflatten


def views(rows, link):
    rng = np.random.default_rng(0)
    common = rng.uniform(-2, 2, (rows, 2))
    return [
        each @ rng.normal(size=(2, 6)) + 0.1 * rng.normal(size=(rows, 6))
        for each in (common, link(common))
    ]


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    inputs = [rng.normal(size=(40, width)) for width in (4, 3)]
    penalties = [rng.random(width + 5) for width in (4, 3)]
    networks = [Network(*map(rng.standard_normal, [(w, 5), 5, (w + 5, 2)])) for w in (4, 3)]
    flat = flatten(networks)

    def value(point):
        return total_correlation(unflatten(point, networks), inputs, penalties)[0]

    numeric = [
        (value(flat + step) - value(flat - step)) / 2e-6 for step in 1e-6 * np.eye(len(flat))
    ]
    analytic = flatten(total_correlation(networks, inputs, penalties)[1])
    np.testing.assert_allclose(analytic, numeric, atol=1e-7)


def test_outputs_are_white_with_a_diagonal_cross_covariance():
    first, second = views(600, np.square)
    model = DeepCCA(3).fit(first, second)
    cross = np.diag(model.correlations_)
    covariance = np.cov(np.hstack(model.transform(first, second)).T)
    expected = np.block([[np.eye(3), cross], [cross, np.eye(3)]])
    np.testing.assert_allclose(covariance, expected, atol=1e-8)


@pytest.mark.parametrize(("link", "lead"), [(np.square, 0.6), (np.negative, -0.005)])
def test_unseen_rows_correlate_far_better_than_linear_only_on_a_curved_link(link, lead):
    first, second = (np.float32(1e9 * view) for view in views(2000, link))
    deep = DeepCCA(2).fit(first[:1500], second[:1500])
    linear = CCA(2, ridge=0.01).fit(first[:1500], second[:1500])
    assert deep.transform(first).dtype == np.float32
    ours, theirs = (each.score(first[1500:], second[1500:]) for each in (deep, linear))
    assert ours > theirs + lead
    assert deep.is_trained_ == (link is np.square)


def test_too_few_rows_to_train_on_give_the_linear_subspace():
    first, second = views(60, np.square)
    deep = DeepCCA(2, ridge=0.1).fit(first, second).transform(first)
    linear = CCA(2, ridge=0.1).fit(first, second).transform(first)
    assert subspace_angles(deep, linear).max() < 1e-6


def test_the_seed_decides():
    pair = views(300, np.square)
    a, b, c = (DeepCCA(ridge=0.1, random_state=s).fit(*pair).correlations_ for s in (1, 1, 2))
    assert list(a) == list(b) != list(c)


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize(("columns", "rank"), [([0, 0, 6], 1), ([6, 6], 0), (range(7), 4)])
def test_constant_duplicate_and_equal_views_stay_finite(columns, rank, ridge):
    whole = np.column_stack([views(200, np.square)[0], np.ones(200)])
    first = whole[:, columns]
    variates = fit_deep_cca(first, whole, components=4, ridge=ridge).transform(first)
    assert variates.shape == (200, rank)
    assert np.isfinite(variates).all()
