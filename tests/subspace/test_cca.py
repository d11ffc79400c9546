import numpy as np
import pytest
from cca_zoo.linear import RidgeCCA
from sklearn import cross_decomposition

from tmanom import CCA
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
    cca = CCA().fit(first, second)
    theirs = cross_decomposition.CCA(3, tol=1e-14, max_iter=5000).fit_transform(first, second)
    ours = cca.transform(first, second)
    assert_parallel(ours[0], theirs[0])
    assert_parallel(ours[1], theirs[1])
    cross = np.diag(cca.correlations_)
    expected = np.block([[np.eye(6), cross], [cross, np.eye(6)]])
    np.testing.assert_allclose(np.cov(np.hstack(ours).T), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(400, 8, 6), (40, 100, 70)])
def test_a_ridge_matches_cca_zoo(shape):
    pair = views(*shape)
    penalties = [0.3 * view.var(axis=0, ddof=1).mean() for view in pair]
    theirs = RidgeCCA(3, shrinkage=[each / (1 + each) for each in penalties]).fit(pair)
    cca = CCA(3, ridge=0.3).fit(*pair)
    assert_parallel(cca.x_weights_, theirs.weights_[0])
    assert_parallel(cca.y_weights_, theirs.weights_[1])


def test_units_and_precision_change_nothing():
    first, second = views(300, 8, 6)
    plain = CCA(ridge=0.1).fit(first, second)
    scaled = CCA(ridge=0.1).fit(np.float32(first * 1e12), np.float32(second * 1e-6))
    assert scaled.x_weights_.dtype == np.float32
    np.testing.assert_allclose(scaled.correlations_, plain.correlations_, atol=1e-5)


def test_truncating_wide_views_keeps_the_leading_correlations():
    pair = views(620, 700, 800)
    cut, whole = CCA(ridge=3, rank=16).fit(*pair), CCA(ridge=3).fit(*pair)
    assert len(cut.correlations_) == 16
    np.testing.assert_allclose(cut.correlations_[:3], whole.correlations_[:3], atol=0.01)


def test_constant_and_duplicate_columns_add_nothing():
    first, second = views(200, 4, 6)
    padded = np.column_stack([first, first[:, 0], np.full(200, 0.1), np.zeros(200)])
    expected = CCA().fit(first, second).correlations_
    np.testing.assert_allclose(CCA().fit(padded, second).correlations_, expected)


def test_a_constant_view_has_no_components():
    first, _ = views(50, 4, 4)
    assert fit_cca(first, np.full((50, 3), 0.1), ridge=0.1).transform(first).shape == (50, 0)
