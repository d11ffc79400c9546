import numpy as np
import pytest
from cca_zoo.linear import RidgeCCA
from sklearn.cross_decomposition import CCA

from tmanom.subspace.cca import fit_cca


def views(rows, first_columns, second_columns):
    rng = np.random.default_rng(0)
    common = rng.normal(size=(rows, 3)) * [3, 1, 0.5]
    return [
        5 + common @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns))
        for columns in (first_columns, second_columns)
    ]


def assert_parallel(ours, theirs):
    ours, theirs = (each[:, :3] / np.linalg.norm(each[:, :3], axis=0) for each in (ours, theirs))
    np.testing.assert_allclose(ours * np.sign((ours * theirs).sum(axis=0)), theirs, atol=1e-4)


def test_no_ridge_matches_scikit_learn_and_whitens():
    first, second = views(400, 8, 6)
    cca = fit_cca(first, second, ridge=0)
    theirs = CCA(3, tol=1e-14, max_iter=5000).fit_transform(first, second)
    ours = cca.transform(first), cca.transform_second(second)
    assert_parallel(ours[0], theirs[0])
    assert_parallel(ours[1], theirs[1])
    cross = np.diag(cca.correlations)
    expected = np.block([[np.eye(6), cross], [cross, np.eye(6)]])
    np.testing.assert_allclose(np.cov(np.hstack(ours).T), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(400, 8, 6), (40, 100, 70)])
def test_a_ridge_matches_cca_zoo(shape):
    pair = views(*shape)
    penalties = [0.3 * view.var(axis=0, ddof=1).mean() for view in pair]
    theirs = RidgeCCA(3, shrinkage=[each / (1 + each) for each in penalties]).fit(pair)
    cca = fit_cca(*pair, ridge=0.3)
    assert_parallel(cca.first_weights, theirs.weights_[0])
    assert_parallel(cca.second_weights, theirs.weights_[1])


def test_units_and_precision_change_nothing():
    first, second = views(300, 8, 6)
    plain = fit_cca(first, second, ridge=0.1)
    scaled = fit_cca(np.float32(first * 1e12), np.float32(second * 1e-6), ridge=0.1)
    assert scaled.first_weights.dtype == np.float32
    np.testing.assert_allclose(scaled.correlations, plain.correlations, atol=1e-5)


def test_truncating_wide_views_keeps_the_leading_correlations():
    pair = views(620, 700, 800)
    cut, whole = fit_cca(*pair, ridge=3, rank=16), fit_cca(*pair, ridge=3)
    assert len(cut.correlations) == 16
    np.testing.assert_allclose(cut.correlations[:3], whole.correlations[:3], atol=0.01)


def test_constant_and_duplicate_columns_add_nothing():
    first, second = views(200, 4, 6)
    padded = np.column_stack([first, first[:, 0], np.full(200, 0.1), np.zeros(200)])
    expected = fit_cca(first, second, ridge=0).correlations
    np.testing.assert_allclose(fit_cca(padded, second, ridge=0).correlations, expected)


def test_a_constant_view_has_no_components():
    first, _ = views(50, 4, 4)
    assert fit_cca(first, np.full((50, 3), 0.1), ridge=0.1).transform(first).shape == (50, 0)
