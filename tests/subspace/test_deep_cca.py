import numpy as np
import pytest
from scipy.linalg import subspace_angles

from tmanom.subspace.cca import fit_cca
from tmanom.subspace.deep_cca import Network, fit_deep_cca, flatten, total_correlation, unflatten


def views(rows, link):
    rng = np.random.default_rng(0)
    common = rng.uniform(-2, 2, (rows, 2))
    return [
        each @ rng.normal(size=(2, 6)) + 0.1 * rng.normal(size=(rows, 6))
        for each in (common, link(common))
    ]


def unseen_correlation(model, first, second):
    pair = model.transform(first), model.transform_second(second)
    return np.mean([np.corrcoef(pair[0][:, k], pair[1][:, k])[0, 1] for k in range(2)])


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
    model = fit_deep_cca(first, second, components=3, ridge=0.01)
    cross = np.diag(model.correlations)
    covariance = np.cov(np.hstack([model.transform(first), model.transform_second(second)]).T)
    expected = np.block([[np.eye(3), cross], [cross, np.eye(3)]])
    np.testing.assert_allclose(covariance, expected, atol=1e-8)


@pytest.mark.parametrize(("link", "lead"), [(np.square, 0.6), (np.negative, -0.005)])
def test_unseen_rows_correlate_far_better_than_linear_only_on_a_curved_link(link, lead):
    first, second = (np.float32(1e9 * view) for view in views(2000, link))
    deep = fit_deep_cca(first[:1500], second[:1500], components=2, ridge=0.01)
    linear = fit_cca(first[:1500], second[:1500], ridge=0.01)
    assert deep.transform(first).dtype == np.float32
    ours, theirs = (
        unseen_correlation(each, first[1500:], second[1500:]) for each in (deep, linear)
    )
    assert ours > theirs + lead


def test_too_few_rows_to_train_on_give_the_linear_subspace():
    first, second = views(60, np.square)
    deep = fit_deep_cca(first, second, components=2, ridge=0.1).transform(first)
    linear = fit_cca(first, second, ridge=0.1).transform(first)[:, :2]
    assert subspace_angles(deep, linear).max() < 1e-6


def test_the_seed_decides():
    pair = views(300, np.square)
    a, b, c = (fit_deep_cca(*pair, components=2, ridge=0.1, seed=s).correlations for s in (1, 1, 2))
    assert list(a) == list(b) != list(c)


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize(("columns", "rank"), [([0, 0, 6], 1), ([6, 6], 0), (range(7), 4)])
def test_constant_duplicate_and_equal_views_stay_finite(columns, rank, ridge):
    whole = np.column_stack([views(200, np.square)[0], np.ones(200)])
    first = whole[:, columns]
    variates = fit_deep_cca(first, whole, components=4, ridge=ridge).transform(first)
    assert variates.shape == (200, rank)
    assert np.isfinite(variates).all()
