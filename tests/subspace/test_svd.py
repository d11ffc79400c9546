import numpy as np
import pytest

from tmanom.subspace.svd import truncated_svd


def decaying(rows, columns, dtype):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, 20)) * 0.8 ** np.arange(20) @ rng.normal(size=(20, columns))
    return (1e9 * (signal + 0.01 * rng.normal(size=(rows, columns)))).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200), (650, 700)])
def test_matches_lapack_in_the_data_s_precision(shape, dtype):
    data = decaying(*shape, dtype)
    svd = truncated_svd(data, 8)
    left, values, right = np.linalg.svd(data.astype(float), full_matrices=False)
    assert svd.left.dtype == svd.right.dtype == dtype
    np.testing.assert_allclose(svd.values, values[:8], rtol=1e-5)
    best = left[:, :8] * values[:8] @ right[:8]
    np.testing.assert_allclose(svd.left * svd.values @ svd.right.T, best, atol=1e5)


@pytest.mark.parametrize("side", [20, 650])
@pytest.mark.parametrize("scale", [1e-9, 1e14])
@pytest.mark.parametrize("rank", [0, 3])
def test_rank_is_found_at_any_scale(side, scale, rank):
    rng = np.random.default_rng(1)
    data = scale * rng.normal(size=(side, rank)) @ rng.normal(size=(rank, side))
    assert len(truncated_svd(data.astype(np.float32), 10).values) == rank


def test_the_randomised_path_repeats():
    data = decaying(650, 700, np.float32)
    np.testing.assert_array_equal(truncated_svd(data, 30).right, truncated_svd(data, 30).right)
