"""A feed that goes on, but only repeats its last values."""

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.monitor.state.state import State
from tmanom.traffic.matrix import TrafficMatrix

FROZEN = "The feed is frozen: no flow's value has changed for an hour or more. Check the collector."
_MIN_SPAN = pd.Timedelta(hours=1)
_MIN_BINS = 3  # a long bin that comes twice may be one missed poll
_SPANS_READ = 3  # so that a few absent bins hide nothing
_MAX_STEADY_SHARE = 0.5  # of the history's bins; with more in such runs, the traffic is like that


def is_frozen(state: State, history: pd.Timedelta) -> bool:
    """Whether the last finished bins are all the same, in traffic that used to vary."""
    until, step = state.checkpoint.position, state.checkpoint.step
    if until is None:
        return False
    needed = max(_MIN_BINS, -(-_MIN_SPAN // step))
    if len(_runs(state.history.load(until - 2 * step, until))) > 1:  # as in nearly every tick
        return False
    recent = _runs(state.history.load(until - _SPANS_READ * needed * step, until))
    if not len(recent) or recent[-1] < needed:
        return False
    if FROZEN in state.checkpoint.source_problems:
        return True  # even once the history that varied is forgotten
    earlier = _runs(state.history.load(until - history, until))[:-1]
    is_steady = earlier >= needed
    varied = int(earlier[~is_steady].sum())
    return varied >= needed and bool(earlier[is_steady].sum() < _MAX_STEADY_SHARE * earlier.sum())


def _runs(traffic: TrafficMatrix | None) -> Ints:
    """The lengths of the runs of measured bins that repeat the same traffic, other than none."""
    if traffic is None or not len(rows := np.flatnonzero(traffic.present)):
        return np.array([], dtype=np.intp)
    starts = [0]
    for number in range(1, len(rows)):
        before, now = traffic.values[rows[number - 1]], traffic.values[rows[number]]
        if (abs(now - before) > 0).any() or not (now[now == before] > 0).any():
            starts.append(number)
    return np.diff([*starts, len(rows)])
