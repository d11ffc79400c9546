"""What an engineer might run instead: bands around simple forecasts, from earlier bins alone."""

from collections.abc import Callable
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, known_median, row_blocks
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.views.lagged import lagged_view

BASELINES = {
    "ewma-band": "each flow against its moving average",
    "seasonal-band": "each flow against its median at that time over the last 7 days",
    "total-band": "the network's total against its moving average",
}
_FLOOR = 0.0005  # of the usual total; without one, tiny flows would spend the whole budget


def score_baseline(
    name: str, traffic: TrafficMatrix, zone: ZoneInfo, since: pd.Timestamp
) -> tuple[Floats, Ints | None]:
    """Each bin's top score in any measure, and the column to blame if the baseline can tell."""

    def score(one: TrafficMatrix) -> tuple[Floats, Ints | None]:
        total = one.rows(0, one.row_at(since)).usual_total or one.usual_total
        return _score_measure(name, one, zone, total)

    bits = traffic.in_measure("bits")
    scores, blamed = score(bits)
    for counts in (cells for cells in traffic.measures.values() if (cells > 0).any()):
        # A cell without bits, such as an excluded one, is no more scored here than by our methods.
        own, columns = score(replace(bits, values=np.where(np.isnan(bits.values), np.nan, counts)))
        if blamed is not None and columns is not None:
            blamed = np.where(own > scores, columns, blamed)
        scores = np.fmax(scores, own)
    return scores, blamed


def _score_measure(
    name: str, traffic: TrafficMatrix, zone: ZoneInfo, total: float
) -> tuple[Floats, Ints | None]:
    if name == "total-band":
        sums = np.where(traffic.present, np.nansum(traffic.values, axis=1), np.nan)
        whole = TrafficMatrix(traffic.start, traffic.step, (Flow("", ""),), sums[:, None])
        return _band(whole, _moving_average, total)[0], None
    if name == "ewma-band":
        return _band(traffic, _moving_average, total)
    return _band(traffic, lambda part: _same_time_median(part, zone), total)


def _band(
    traffic: TrafficMatrix, forecast: Callable[[TrafficMatrix], Floats], total: float
) -> tuple[Floats, Ints]:
    """The worst flow's error, in units of its own root mean square error over the last days."""
    worst, blamed = np.zeros(len(traffic)), np.zeros(len(traffic), np.intp)
    for columns in row_blocks(len(traffic.flows), len(traffic)):
        values = traffic.values[:, columns]
        part = replace(traffic, flows=traffic.flows[columns], values=values, estimates=None)
        error = np.abs(values - forecast(part), dtype=float)
        usual = np.sqrt(_average(error**2, traffic.bins_in("2D")))
        scores = np.nan_to_num(error / (usual + _FLOOR * total))
        blamed = np.where(scores.max(axis=1) > worst, columns.start + scores.argmax(axis=1), blamed)
        worst = np.maximum(worst, scores.max(axis=1))
    return np.where(traffic.present, worst, np.nan), blamed


def _average(cells: Floats, half_life: int) -> Floats:
    """The exponentially weighted mean of the bins before each."""
    return pd.DataFrame(cells).ewm(halflife=half_life).mean().shift().to_numpy()


def _moving_average(traffic: TrafficMatrix) -> Floats:
    return _average(traffic.values, traffic.bins_in("1h"))


def _same_time_median(traffic: TrafficMatrix, zone: ZoneInfo) -> Floats:
    days = np.stack([lagged_view(traffic, zone, days).ravel() for days in range(1, 8)])
    median = np.where(np.isnan(days).all(axis=0), np.nan, known_median(days))
    return median.reshape(traffic.values.shape)
