import numpy as np
import pandas as pd
import pytest
from scenes import at, during, flows_to, network, total

from tmanom.api import detect

METHODS = ["cca", "pca", "deep-cca"]


@pytest.fixture
def frame():
    frame = network(days=12)
    frame.loc[during(frame, at(9, 23), "2h"), "A->B"] += 0.2 * total(frame)
    frame.loc[during(frame, at(10, 9), "1h"), flows_to(frame, "C")] *= 0.2
    return frame[~during(frame, at(9, 3), "2h")]


@pytest.mark.parametrize("method", METHODS)
def test_cutting_off_the_end_changes_no_earlier_score(frame, method):
    frame.loc[frame.index >= at(11), "G->A"] = 1e9  # a router that the cut file never has
    whole = detect(frame, method=method, since=at(9)).scores
    cut = detect(frame[: at(10, 9.25)].drop(columns="G->A"), method=method, since=at(9)).scores
    assert cut["flag"].any()
    pd.testing.assert_frame_equal(cut, whole[: at(10, 9.25)], rtol=1e-9, check_freq=False)


def test_the_same_days_in_a_longer_file_get_the_same_scores(frame):
    long = detect(frame, since=at(9), history="5d").scores
    short = detect(frame[at(5) :], since=at(10), history="5d").scores
    scores = ["q", "q_limit", "score"]  # a flag also rests on the events that are open
    pd.testing.assert_frame_equal(short[scores], long[at(10) :][scores], check_freq=False)


@pytest.mark.parametrize("method", ["cca", "pca"])  # training magnifies rounding in deep-cca
@pytest.mark.parametrize("since", [None, at(9)])
def test_unit_and_column_order_change_no_flag(frame, method, since):
    flags = detect(frame, method=method, since=since).scores["flag"]
    shuffled = frame[np.random.default_rng(0).permutation(frame.columns)]
    assert flags.any()
    for factor in (1e-6, 8 / 3, 1e3):
        assert detect(shuffled * factor, method=method, since=since).scores["flag"].equals(flags)


def test_a_review_scores_every_measured_bin_once(frame):
    assert detect(frame, history="3d").scores.index.equals(frame.index)
