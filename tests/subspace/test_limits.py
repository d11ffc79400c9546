import numpy as np
import pytest
from scipy import stats

from tmanom import q_limit
from tmanom.subspace.limits import PowerSums, jackson_mudholkar_limit

NEGATIVE_H = np.r_[1.0, np.full(60, 0.04)]


@pytest.mark.parametrize("method", ["jackson-mudholkar", "box"])
@pytest.mark.parametrize("eigenvalues", [np.ones(10), 0.8 ** np.arange(30), NEGATIVE_H])
def test_gaussian_residuals_pass_the_limit_about_as_often_as_promised(method, eigenvalues):
    q = np.random.default_rng(0).chisquare(1, (40_000, len(eigenvalues))) @ eigenvalues
    assert 0.025 < np.mean(q > q_limit(eigenvalues, 0.95, method=method)) < 0.075


def test_equal_eigenvalues_give_chi_squared_and_wilson_hilferty():
    values = np.full(12, 3e18, np.float32)
    assert q_limit(values, method="box") == pytest.approx(3e18 * stats.chi2.ppf(0.999, 12))
    cube = 12 * (1 - 2 / 108 + stats.norm.ppf(0.999) * (2 / 108) ** 0.5) ** 3
    assert q_limit(values) == pytest.approx(3e18 * cube)


def test_the_limit_is_continuous_where_h_is_zero():
    limits = [jackson_mudholkar_limit(PowerSums(6, 2, 1 + by), 0.99) for by in (-1e-7, 0, 1e-7)]
    assert limits == pytest.approx([limits[0]] * 3)


def test_a_base_below_zero_falls_back_to_box():
    values = np.r_[1.0, np.full(1000, 0.01)]
    assert q_limit(values) == q_limit(values, method="box") > values.sum()
