import subprocess
import sys
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from scenes import network
from sklearn import decomposition
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tmanom
from tmanom import CCA, LDA, PCA, DeepCCA, MvDA
from tmanom.classifier.features import VIEWS
from tmanom.classifier.model import train

RNG = np.random.default_rng(0)
TIMES = pd.date_range("2026-01-05", periods=60, freq="h")
LABELS = pd.Series(["spike", "dip", "shift"] * 20, TIMES)
CENTRES = np.tile(4 * np.eye(3, 4), (20, 1))
FIRST = pd.DataFrame(RNG.normal(size=(60, 4)) + CENTRES, TIMES, list("abcd"))
SECOND = pd.DataFrame(RNG.normal(size=(60, 3)) + CENTRES[:, :3], TIMES, list("xyz"))
CASES = [
    (PCA(2), None),
    (CCA(2, ridge=0.1), SECOND),
    (DeepCCA(2), SECOND),
    (LDA(ridge=0.1), LABELS),
    (MvDA([["d", "a"], ["b", "c"]], ridge=0.1), LABELS),
]
EACH = pytest.mark.parametrize(
    ("model", "y"), CASES, ids=[type(each).__name__ for each, _ in CASES]
)


@EACH
def test_frames_keep_their_index_and_are_matched_by_name(model, y):
    fitted = clone(model).fit(FIRST, y)
    result = fitted.transform(FIRST)
    assert result.index.equals(TIMES) and result.shape == (60, 2)
    assert list(fitted.feature_names_in_) == list("abcd")
    pd.testing.assert_frame_equal(fitted.transform(FIRST[list("cadb")]), result)
    plain = fitted.transform(FIRST.to_numpy())
    assert type(plain) is np.ndarray
    np.testing.assert_allclose(plain, result)


@EACH
def test_a_clone_has_the_parameters_and_not_the_fit(model, y):
    fitted = clone(model).fit(FIRST, y)
    assert clone(fitted).get_params() == model.get_params()
    with pytest.raises(tmanom.NotFittedError, match="Call fit"):
        clone(fitted).transform(FIRST)
    with pytest.raises(tmanom.UsageError, match="no parameter 'rigde'"):
        fitted.set_params(rigde=1)


@EACH
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FIRST.drop(columns="b"), "lacks columns that the fit had: b"),
        (FIRST.assign(e=1), "had not: e"),
        (FIRST.assign(a="up"), "not numbers: a"),
        (FIRST.set_axis(list("abca"), axis=1), "several columns named a"),
        (FIRST.assign(c=[1, None] * 30).astype("Float64"), "row 2026-01-05 01:00:00, column c"),
        (np.ma.masked_greater(FIRST.to_numpy(), 5), "NaN"),
        (np.ones((5, 3)), "3 columns, and needs 4"),
        (np.ones(4), "Reshape"),
        ([[1, 2], [3]], "array of real numbers"),
    ],
)
def test_bad_data_is_named(model, y, data, cause):
    with pytest.raises(tmanom.InputError, match=cause) as raised:
        clone(model).fit(FIRST, y).transform(data)
    assert isinstance(raised.value, ValueError)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (PCA(5), None, "only 4"),
        (PCA(0.9), None, "whole number"),
        (CCA(ridge=-1), SECOND, "0 or more"),
        (CCA(), SECOND[1:], "60 rows and y has 59"),
        (CCA(), SECOND[::-1], "different indexes"),
        (CCA(), SECOND * 0, "nothing in it varies"),
        (LDA(), LABELS.shift(), "NaN"),
        (LDA(), FIRST["a"], "continuous"),
        (LDA(), ["one"] * 60, "only 1 class"),
        (MvDA([["a", "b"], ["c"]]), LABELS, "just one view"),
    ],
)
def test_a_fit_that_cannot_be_is_refused(model, y, cause):
    with pytest.raises(tmanom.TmanomError, match=cause):
        model.fit(FIRST, y)


def test_the_order_of_mvda_s_columns_changes_nothing():
    views = [["d", "a"], ["b", "c"]]
    tables = FIRST, FIRST[list("dabc")]
    np.testing.assert_allclose(*(MvDA(views).fit(X, LABELS).predict_proba(X) for X in tables))


def test_pipelines_and_searches_work():
    steps = make_pipeline(StandardScaler(), PCA(), LDA(ridge=0.01))
    search = GridSearchCV(steps, {"pca__n_components": [1, 3]}, cv=3, error_score="raise")
    assert search.fit(FIRST, LABELS).best_params_ == {"pca__n_components": 3}
    assert (search.predict(FIRST) == LABELS).mean() > 0.9
    assert make_pipeline(PCA(3), CCA(2)).fit(FIRST, SECOND).score(FIRST, SECOND) > 0.7


def test_pca_gives_the_q_and_the_limit_of_detect():
    frame = tmanom.read(network(nodes=4, days=3)).astype(float)
    scores, pca = tmanom.detect(frame, method="pca", limit="box").scores, PCA().fit(frame)
    pd.testing.assert_series_equal(pca.q(frame), scores["q"], check_names=False, rtol=1e-9)
    np.testing.assert_allclose(scores["q_limit"], pca.q_limit(method="box"), rtol=1e-9)


def maths_run_by(work):
    ran = set()
    sys.setprofile(lambda frame, event, _: event == "call" and ran.add(frame.f_code))
    try:
        work()
    finally:
        sys.setprofile(None)
    return {code for code in ran if Path(code.co_filename).parent.name == "subspace"}


@EACH
def test_an_estimator_runs_no_maths_that_the_program_does_not(model, y):
    name = type(model).__name__.lower()
    frame = network(nodes=3, days=3, step="30min")
    examples = FIRST.set_axis([f"{view}.a" for view in VIEWS], axis=1).to_dict("records")

    def program():
        if y is LABELS:
            return train(examples, list(y), name, ZoneInfo("UTC")).predict(examples[0])
        return tmanom.detect(frame, method=name.replace("deep", "deep-"), limit="box")

    assert (
        set()
        < maths_run_by(lambda: clone(model).fit(FIRST, y).transform(FIRST))
        <= maths_run_by(program)
    )


def test_nothing_loads_before_it_is_needed():
    script = """
import sys, tmanom
assert "numpy" not in sys.modules
tmanom.PCA(1).fit([[1, 2], [3, 5], [4, 4]]).q_limit()
assert not {"sklearn", "scipy", "tmanom.api"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "average_precision"])
def test_a_search_scores_probabilities_on_a_frame_as_on_an_array(scoring):
    values = np.random.default_rng(0).normal(size=(60, 3))
    labels = values[:, 0] + np.random.default_rng(1).normal(size=60) > 0
    search = GridSearchCV(LDA(), {"ridge": [0, 1]}, scoring=scoring, cv=3, error_score="raise")
    on_array = search.fit(values, labels).best_score_
    assert search.fit(pd.DataFrame(values), labels).best_score_ == pytest.approx(on_array)


def test_pca_scores_as_scikit_learn_does_so_that_a_search_finds_the_rank():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 8)) + rng.normal(0, 0.1, (300, 8))
    for count in (2, 8):
        theirs = decomposition.PCA(count).fit(values[:200]).score(values[200:])
        assert PCA(count).fit(values[:200]).score(values[200:]) == pytest.approx(theirs)
    search = GridSearchCV(PCA(), {"n_components": [1, 3, 6]}, error_score="raise")
    assert search.fit(pd.DataFrame(values)).best_params_ == {"n_components": 3}
