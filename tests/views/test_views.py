from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.aggregated import aggregated_view
from tmanom.views.day import day_view
from tmanom.views.lagged import lagged_view
from tmanom.views.synthetic import synthetic_view
from tmanom.views.week import week_view

HOUR = pd.Timedelta("1h")


def test_the_lagged_view_keeps_to_the_local_clock():
    zone, start = ZoneInfo("Europe/Paris"), pd.Timestamp("2026-03-27", tz="UTC")
    hours = pd.date_range(start, periods=96, freq=HOUR).tz_convert(zone).hour.to_numpy(np.float32)
    view = lagged_view(TrafficMatrix(start, HOUR, (Flow("A", "B"),), hours[:, None]), zone, 1)[:, 0]
    known = ~np.isnan(view)
    assert (view[known] == hours[known]).all()
    assert known.sum() == 96 - 24 - 1  # the first day, and the hour that the clocks skipped


def test_the_aggregated_view_is_ingress_egress_and_links():
    flows = (Flow("A", "B"), Flow("A", "C"), Flow("C", "B"))
    traffic = TrafficMatrix(pd.Timestamp(0, tz="UTC"), HOUR, flows, np.float32([[1, 2, 4]]))
    routing = Routing((("A", "B"),), flows, np.array([[1, 0.5, 0]]))
    assert aggregated_view(traffic, routing).tolist() == [[3, 0, 4, 0, 5, 2, 2]]


def cycles(days=14):
    time = np.arange(days * 24).reshape(days, 24, 1) / 24
    return np.sin(2 * np.pi * time) + np.cos(2 * np.pi * time / 7)


def test_the_synthetic_view_gives_cycles_back_and_carries_them_on():
    known = cycles(21)
    known[14:] = np.nan
    np.testing.assert_allclose(synthetic_view(known), cycles(21), atol=1e-6)


def test_the_day_view_is_the_median_of_the_other_days():
    days = np.random.default_rng(0).normal(size=(7, 4, 2))
    days[5:] = np.nan
    medians = [np.nanmedian(np.delete(days, day, axis=0), axis=0) for day in range(7)]
    np.testing.assert_allclose(day_view(days), medians)


def test_the_week_view_holds_the_other_week_and_nothing_of_its_own_day():
    days = cycles()
    days[9] += 100
    view = week_view(days)
    np.testing.assert_allclose(view[9, :, 1], days[2, :, 0])
    assert view[9].max() < 3
