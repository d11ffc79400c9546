import numpy as np
import pytest
from scenes import at, network
from scipy.stats import chi2, norm
from sklearn.decomposition import PCA

from tmanom.api import detect


def textbook(history, scored, components):
    model = PCA(components).fit(history)
    q = ((scored - model.inverse_transform(model.transform(scored))) ** 2).sum(axis=1)
    rest = np.linalg.eigvalsh(np.cov(history.T))[::-1][components:]
    return q, [(rest**power).sum() for power in (1, 2, 3)]


def test_review_q_is_the_squared_residual_of_the_whole_file():
    frame = network(days=20)
    q, _ = textbook(frame.to_numpy(), frame.to_numpy(), 3)
    np.testing.assert_allclose(detect(frame, method="pca", components=3).scores["q"], q, rtol=1e-6)


@pytest.mark.parametrize("limit", ["jackson-mudholkar", "box"])
def test_causal_q_and_nominal_limits_match_their_formulas(limit):
    frame = network()
    past = frame.index < at(7)
    q, (t1, t2, t3) = textbook(frame[past].to_numpy(), frame[~past].to_numpy(), 4)
    h = 1 - 2 * t1 * t3 / (3 * t2**2)
    base = 1 + norm.ppf(0.99) * h * np.sqrt(2 * t2) / t1 + t2 * h * (h - 1) / t1**2
    wanted = t2 / t1 * chi2.ppf(0.99, t1**2 / t2) if limit == "box" else t1 * base ** (1 / h)

    scores = detect(
        frame, method="pca", components=4, since=at(7), refit="never", limit=limit, confidence=0.99
    ).scores

    np.testing.assert_allclose(scores["q"], q, rtol=1e-6)
    np.testing.assert_allclose(scores["q_limit"], wanted, rtol=1e-6)
    assert (scores["score"] > 1).tolist() == (q > wanted).tolist()
    assert scores["flag"].any() and (q > wanted)[scores["flag"]].all()


def test_a_point_near_the_mean_but_off_the_main_axis_scores_highest():
    frame = network(nodes=2).iloc[:, :2]
    rng = np.random.default_rng(0)
    frame[:] = 100 + rng.normal(0, 20, (len(frame), 1)) + rng.normal(0, 0.5, frame.shape)
    frame.iloc[500] = [105, 95]
    assert detect(frame, method="pca", components=1).scores["q"].idxmax() == frame.index[500]


def test_a_missing_cell_is_not_read_as_zero():
    frame = network()
    whole = detect(frame, method="pca", components=2, since=at(7)).scores["q"]
    frame.loc[at(8, 12), frame.mean().idxmax()] = np.nan
    partial = detect(frame, method="pca", components=2, since=at(7)).scores["q"]
    assert 0 < partial[at(8, 12)] <= 1.01 * whole[at(8, 12)]
