import numpy as np
import pandas as pd
import pytest
from scenes import at, flows_from, flows_to, network
from sklearn.base import clone

import tmanom
from tmanom import SecondView
from tmanom.views.registry import VIEWS

FRAME = network(nodes=3, days=9, step="1h").iloc[:, ::-1]


@pytest.mark.parametrize("name", VIEWS)
def test_a_row_s_view_is_the_same_in_any_order_and_alone(name):
    view = clone(SecondView(name)).fit(FRAME)
    whole = view.transform(FRAME)
    assert whole.index.equals(FRAME.index) and whole.notna().all(axis=None)
    for rows in ([100, 7, 30], [50]):
        some = view.transform(FRAME.iloc[rows, ::-1])
        pd.testing.assert_frame_equal(some, whole.iloc[rows], check_like=True)


def test_the_day_view_of_later_rows_is_the_median_of_the_fitted_days():
    past, later = FRAME[FRAME.index < at(7)], FRAME[at(8) :]
    medians = past.groupby(past.index.hour).median()
    np.testing.assert_allclose(SecondView("day").fit(past).transform(later), medians, rtol=1e-6)


def test_the_clock_is_the_local_one_and_earlier_times_are_unknown():
    times = pd.date_range("2026-03-26", periods=144, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"A->B": times.hour + 1.0}, times)
    view = SecondView("day", timezone="Europe/Paris").fit(frame[24:]).transform(frame)
    assert view[:24].isna().all(axis=None) and view[24:].equals(frame[24:])


def test_columns_hold_what_they_are_named(tmp_path):
    (tmp_path / "links.csv").write_text("from,to,weight\nA,B,1\nB,A,1\nB,C,1\nC,B,1\n")
    view = SecondView("aggregated", routing=tmp_path / "links.csv").fit_transform(FRAME)
    parts = {
        "from B": flows_from(FRAME, "B"),
        "to C": flows_to(FRAME, "C"),
        "link A->B": ["A->B", "A->C"],
    }
    for name, flows in parts.items():
        np.testing.assert_allclose(view[name], FRAME[flows].sum(axis=1), rtol=1e-6)
    weekly = SecondView("week").fit_transform(FRAME)["A->C (other weeks)"]
    assert weekly[at(8, 5)] == pytest.approx(FRAME.loc[at(1, 5), "A->C"])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("month", FRAME, "must be week"),
        ("week", FRAME[:48], "needs 7.5 days"),
        ("day", FRAME.to_numpy(), "times as its index"),
        ("day", pd.concat([FRAME, FRAME[:1]]), "one row a bin"),
    ],
)
def test_bad_input_is_named(name, data, cause):
    with pytest.raises(tmanom.TmanomError, match=cause):
        SecondView(name).fit(data)
