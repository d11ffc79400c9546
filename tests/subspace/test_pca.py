import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition

from tmanom import PCA, q_limit
from tmanom.subspace.limits import jackson_mudholkar_limit, power_sums
from tmanom.subspace.pca import fit_pca, squared_residuals
from tmanom.subspace.svd import EXACT_SIDE


def sample(rows, features):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, 5)) * [9, 7, 5, 3, 2] @ rng.normal(size=(5, features))
    return (1e6 * (100 + signal + rng.normal(size=(rows, features)))).astype(np.float32)


def oracle(data, components):
    data = data.astype(float)
    model = decomposition.PCA(components, svd_solver="full").fit(data)
    return data - model.inverse_transform(model.transform(data))


@pytest.mark.parametrize("shape", [(300, 20), (40, 300), (650, 800)])
def test_q_and_the_residual_eigenvalues_match_an_independent_pca(shape):
    data = sample(*shape)
    pca, three, five = fit_pca(data), PCA(3).fit(data), PCA(5).fit(data)
    expected = np.column_stack([(oracle(data, k) ** 2).sum(axis=1) for k in (5, 1, 3)])
    np.testing.assert_allclose(pca.q_by_components(data, [5, 1, 3]), expected, rtol=1e-3)
    np.testing.assert_allclose(five.q(data), expected[:, 0], rtol=1e-3)
    residual = data - three.inverse_transform(three.transform(data))
    np.testing.assert_allclose(residual, oracle(data, 3), atol=1e3)
    eigenvalues = np.linalg.eigvalsh(np.cov(data.T))[::-1]
    both = pca.residual_sums(5), power_sums(eigenvalues[5:])
    # Large data has only estimates of the higher sums, which barely move the limit.
    np.testing.assert_allclose(*both, rtol=0.1 if min(shape) > EXACT_SIDE else 1e-5)
    np.testing.assert_allclose(five.q_limit(), q_limit(eigenvalues[5:]), rtol=0.005)
    np.testing.assert_allclose(five.explained_variance_, eigenvalues[:5], rtol=1e-4)


def test_a_point_near_the_mean_but_off_the_main_axis_scores_highest():
    line = np.linspace(-10, 10, 50)[:, None] * [1.0, 1.0]
    data = np.vstack([line, [0.5, -0.5]])
    assert PCA(1).fit(data).q(data).argmax() == 50


def test_the_normal_subspace_ends_before_the_first_axis_with_an_outlier():
    angle = np.linspace(0, 4 * np.pi, 400, endpoint=False)
    data = np.column_stack([9 * np.sin(angle), 7 * np.cos(angle), 5 * np.sin(2 * angle), 0 * angle])
    data = np.column_stack([data, 0.1 * np.sin(3 * angle)])
    data[7, 3] = 20
    assert PCA().fit(data).n_components_ == 3
    data[7, 3] = 2000
    assert PCA().fit(data).n_components_ == 1


@pytest.mark.parametrize("shape", [(30, 4), (610, 610)])
def test_constant_data_has_no_residual(shape):
    data = np.full(shape, 0.1)
    pca = fit_pca(data)
    components = pca.three_sigma_components()
    assert not squared_residuals(data, pca.mean, pca.axes[:, :components].T).any()
    assert jackson_mudholkar_limit(pca.residual_sums(components), 0.999) == 0


def test_q_stays_accurate_beside_geant_s_huge_outlier(shared):
    data = pd.read_parquet(shared / "data/geant-2005.parquet").iloc[:, 1:].dropna().to_numpy()
    peak = data.sum(axis=1).argmax()
    data = data[max(peak - 500, 0) : peak + 500]
    expected = (oracle(data, 4) ** 2).sum(axis=1)
    q = PCA(4).fit(data).q(data)
    np.testing.assert_allclose(q, expected, rtol=1e-2, atol=1e-2 * np.median(expected))
