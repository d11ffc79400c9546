"""A feed that goes on, but only repeats its last values, for all flows or for some."""

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.monitor.state.state import State

_MIN_SPAN = pd.Timedelta(hours=1)
_MIN_BINS = 3  # a long bin that comes twice may be one missed poll
_SPANS_READ = 3  # so that a few absent bins hide nothing
_MIN_SHARE = 0.01  # of the traffic. Small flows of a few packets repeat their values by chance
_MAX_REPEATS = 0.5  # share of its history. A flow that repeats more often is like that


def frozen(state: State, history: pd.Timedelta) -> str | None:
    """What to say if flows that used to vary have kept their values in the last finished bins."""
    until, step = state.checkpoint.position, state.checkpoint.step
    if until is None:
        return None
    needed = max(_MIN_BINS, -(-_MIN_SPAN // step))
    recent = _measured(state, until - _SPANS_READ * needed * step, until)[-needed:]
    if len(recent) < needed:
        return None
    rates = np.nan_to_num(np.fmax.reduce(recent))
    is_kept = (rates == np.fmin.reduce(recent)) & (rates > 0)
    is_kept &= 2 * np.count_nonzero(~np.isnan(recent), axis=0) > needed
    if rates[is_kept].sum() <= _MIN_SHARE * rates.sum():
        return None
    # It stays frozen even once the history that varied is forgotten.
    if not state.checkpoint.frozen:
        is_kept &= _used_to_vary(_measured(state, until - history, until), rates, needed)
    if (share := rates[is_kept].sum() / rates.sum()) <= _MIN_SHARE:
        return None
    largest = state.layouts.flows[int((rates * is_kept).argmax())]
    return (
        f"The feed is frozen: {share:.0%} of the traffic, such as {largest}, has kept its exact "
        "value for an hour or more. Check the collector."
    )


def _measured(state: State, since: pd.Timestamp, until: pd.Timestamp) -> Floats:
    traffic = state.history.load(since, until)
    return np.empty((0, 0)) if traffic is None else traffic.values[traffic.present]


def _used_to_vary(cells: Floats, kept: Floats, needed: int) -> Bools:
    """Whether each flow mostly changed from bin to bin, before it took its kept value."""
    is_other = ~np.isnan(cells) & (cells != kept)
    is_before = np.logical_or.accumulate(is_other[::-1])[::-1][1:]
    changes = np.count_nonzero(is_before & (np.abs(np.diff(cells, axis=0)) > 0), axis=0)
    repeats = np.count_nonzero(is_before & (cells[1:] == cells[:-1]), axis=0)
    varied: Bools = (changes >= needed) & (repeats < _MAX_REPEATS * (changes + repeats))
    return varied
