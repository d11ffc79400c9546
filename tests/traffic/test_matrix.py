import numpy as np
import pandas as pd

from tmanom.traffic.matrix import Flow, TrafficMatrix


def test_the_usual_total_leaves_out_gaps_and_idle_bins():
    values = np.array([[0, 0], [0, 0], [np.nan, np.nan], [1, np.nan], [2, 3], [90, 9]], np.float32)
    flows = Flow("A", "B"), Flow("B", "A")
    traffic = TrafficMatrix(pd.Timestamp(0, tz="UTC"), pd.Timedelta("5min"), flows, values)
    assert traffic.usual_total == 5
    assert traffic.rows(0, 3).usual_total == traffic.rows(0, 0).usual_total == 0
