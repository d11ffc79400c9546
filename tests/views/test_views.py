from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.study.synth import synthesize
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.aggregated import aggregated_view
from tmanom.views.lagged import lagged_view
from tmanom.views.synthetic import synthetic_view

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


def test_the_synthetic_view_follows_the_cycles_and_not_an_incident():
    traffic, _ = synthesize(nodes=5, days=14, step=HOUR, incidents=0)
    totals = traffic.values.sum(axis=1)
    traffic.values[100, 3] += 20 * totals[100]
    view = synthetic_view(traffic, ZoneInfo("UTC")).sum(axis=1)
    assert np.corrcoef(view, totals)[0, 1] > 0.9
    assert view[100] < 1.3 * totals[100]
