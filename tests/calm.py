"""Traffic as calm as a large network's: a deep daily cycle, quiet weekends and 5% noise."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tmanom.traffic.matrix import Flow, TrafficMatrix

START, STEP = pd.Timestamp("2026-01-05", tz="UTC"), pd.Timedelta("10min")  # a Monday
DAY = pd.Timedelta("1D") // STEP


def calm_traffic(nodes, days, seed=0):
    """20 Gb/s between the nodes P0, P1 and so on, of which the first is the largest."""
    rng = np.random.default_rng(seed)
    weights = np.sort(rng.lognormal(0, 0.7, nodes))[::-1]
    sizes = {
        Flow(f"P{one}", f"P{other}"): weights[one] * weights[other] * rng.lognormal(0, 0.3)
        for one in range(nodes)
        for other in range(nodes)
        if one != other
    }
    return _calm(dict(sorted(sizes.items())), days, rng)


def _calm(sizes, days, rng):
    times = pd.date_range(START, periods=days * DAY, freq=STEP)
    hours = (times.hour + times.minute / 60).to_numpy()[:, None]
    busy = (1 + np.cos((hours - rng.normal(14, 0.5, len(sizes))) * np.pi / 12)) / 2
    shape = 0.45 + 1.1 * busy**1.5 * np.where(times.day_of_week >= 5, 0.6, 1)[:, None]
    noise = lfilter([0.714], [1, -0.7], rng.standard_normal(shape.shape), axis=0)
    shares = np.array(list(sizes.values())) / sum(sizes.values())
    values = 20e9 * shares * shape * np.exp(0.05 * noise)
    return TrafficMatrix(START, STEP, tuple(sizes), np.ascontiguousarray(values, np.float32))
