import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tmanom import LDA, MvDA
from tmanom.subspace.lda import class_scatter
from tmanom.subspace.mvda import pool_views

LABELS = np.repeat([0, 1, 2, 3], [30, 50, 20, 40])


def view(width, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(4, width))[LABELS] + rng.normal(size=(len(LABELS), width))
    return 3 + points @ rng.normal(size=(width, width))


def mvda_of(views, labels, ridge):
    ends = np.cumsum([each.shape[1] for each in views])
    return MvDA(np.split(np.arange(ends[-1]), ends[:-1]), ridge=ridge).fit(np.hstack(views), labels)


def test_lda_matches_scikit_learn():
    data = view(7, 0)
    ours, theirs = LDA().fit(data, LABELS), LinearDiscriminantAnalysis(solver="eigen")
    theirs.fit(data, LABELS)
    for count in (1, 2, 3):
        assert subspace_angles(ours.scalings_[:, :count], theirs.scalings_[:, :count]).max() < 1e-6
    # It divides the scatter by rows where we divide by rows less classes, and weighs by priors.
    odds = ours.predict_proba(data) ** (140 / 136) * theirs.priors_
    np.testing.assert_allclose(odds / odds.sum(axis=1)[:, None], theirs.predict_proba(data))


@pytest.mark.parametrize("ridge", [0, 0.2])
def test_mvda_with_one_view_is_lda(ridge):
    data = view(7, 0)
    mvda, lda = mvda_of([data], LABELS, ridge), LDA(ridge=ridge).fit(data, LABELS)
    np.testing.assert_allclose(abs(mvda.transform(data)), abs(lda.transform(data)), atol=1e-9)
    np.testing.assert_allclose(mvda.predict_proba(data), lda.predict_proba(data))


def scatter_by_loops(projected):
    """Kan's definitions, from views by rows by components."""
    within = between = 0
    overall = projected.mean(axis=(0, 1))
    for label in range(4):
        members = [each[row] for each in projected for row in np.flatnonzero(label == LABELS)]
        mean = np.mean(members, axis=0)
        between += len(members) * np.outer(mean - overall, mean - overall)
        for member in members:
            within += np.outer(member - mean, member - mean)
    return within, between


def test_mvda_s_scatter_matches_its_definition_and_is_solved():
    widths = [5, 3, 4]
    views = [view(width, width) - view(width, width).mean(axis=0) for width in widths]
    within, between, _ = class_scatter(pool_views(np.hstack(views), widths), np.tile(LABELS, 3))
    maps = [np.random.default_rng(width).normal(size=(width, 12)) for width in widths]
    stacked = np.vstack(maps)
    expected = scatter_by_loops(np.stack([a @ b for a, b in zip(views, maps, strict=True)]))
    np.testing.assert_allclose([stacked.T @ s @ stacked for s in (within, between)], expected)

    fitted_within, fitted_between = scatter_by_loops(
        np.stack(mvda_of(views, LABELS, 0).transform_views(np.hstack(views)))
    )
    best = np.diag(eigh(between, within, eigvals_only=True)[:-4:-1])
    np.testing.assert_allclose(np.linalg.solve(fitted_within, fitted_between), best, atol=1e-9)


def test_views_together_beat_each_alone_in_any_units():
    views = [view(3, seed) for seed in range(4)]

    def unseen(some):
        model = mvda_of([each[::2] for each in some], LABELS[::2], ridge=0.01)
        return model.predict_proba(np.hstack(some)[1::2])

    def accuracy(some):
        return np.mean(unseen(some).argmax(axis=1) == LABELS[1::2])

    assert accuracy(views) > max(accuracy([each]) for each in views)
    np.testing.assert_allclose(unseen([views[0] * 1e9, *views[1:]]), unseen(views))


def test_one_example_a_class_and_constant_features_are_enough():
    data, labels = view(20, 0)[[0, 30, 80]], np.arange(3)
    views = [data, np.ones((3, 2))]
    assert list(LDA(ridge=0.1).fit(data, labels).predict(data)) == [0, 1, 2]
    assert list(mvda_of(views, labels, 0.1).predict(np.hstack(views))) == [0, 1, 2]
    np.testing.assert_allclose(LDA(ridge=0.1).fit(views[1], labels).predict_proba(views[1]), 1 / 3)
