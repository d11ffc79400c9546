"""A feed that goes on, but only repeats its last values, for all flows or for some."""

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.monitor.state.state import State

_MIN_SPAN = pd.Timedelta(hours=1)
_MIN_BINS = 3  # a long bin that comes twice may be one missed poll
_SPANS_READ = 3  # so that a few absent bins hide nothing
# Shares of its history's bins in which a flow has repeated its value, and of the traffic that
# such flows must then carry. Rounded or sampled rates repeat by chance, so they need more.
_RARE_REPEATS, _MIN_SHARE = 0.05, 0.001
_MAX_REPEATS, _MIN_COARSE_SHARE = 0.5, 0.01


def note_frozen(state: State, history: pd.Timedelta) -> None:
    """Tell the checkpoint of flows that used to vary, and have kept their values of late."""
    checkpoint = state.checkpoint
    until, step = checkpoint.position or state.now, checkpoint.step
    needed = max(_MIN_BINS, -(-_MIN_SPAN // step))
    recent = _measured(state, until - _SPANS_READ * needed * step, until)[-needed:]
    if len(recent) < needed:
        return
    rates, counts = np.fmax.reduce(recent), np.count_nonzero(~np.isnan(recent), axis=0)
    has_moved = (rates > np.fmin.reduce(recent)) | (rates == 0)
    shares = np.where(~has_moved & (2 * counts > needed), rates, 0) / (np.nansum(rates) or 1)

    # A flow is judged once, so it stays frozen when the history that varied is forgotten.
    flows, stored = state.layouts.flows, state.store.fact("repeats")
    repeats = np.array([stored.get(str(flow), np.nan) for flow in flows] if stored else np.nan)
    repeats = np.where(has_moved, np.nan, repeats)
    is_new = (shares > 0) & np.isnan(repeats)
    if shares[is_new].sum() > _MIN_SHARE:
        past = _measured(state, until - history, until)
        repeats[is_new] = _repeats(past[:, is_new], rates[is_new], needed)
    judged = np.flatnonzero(~np.isnan(repeats)).tolist()
    state.store.set_fact("repeats", {str(flows[column]): repeats[column] for column in judged})

    frozen = shares * (repeats < _MAX_REPEATS)
    checkpoint.frozen, checkpoint.frozen_share = None, 0.0
    if frozen.sum() > _MIN_COARSE_SHARE or frozen[repeats < _RARE_REPEATS].sum() > _MIN_SHARE:
        checkpoint.frozen_share = share = float(frozen.sum())
        checkpoint.frozen = (
            f"The feed is frozen: {round(100 * share, 1):g}% of the traffic, such as "
            f"{flows[int(frozen.argmax())]}, has kept its exact value for an hour or more. "
            "Check the collector."
        )


def _measured(state: State, since: pd.Timestamp, until: pd.Timestamp) -> Floats:
    traffic = state.history.load(since, until)
    return np.empty((0, 0)) if traffic is None else traffic.values[traffic.present]


def _repeats(cells: Floats, kept: Floats, needed: int) -> Floats:
    """The share of bins in which each flow repeated its value, before it took the `kept` one."""
    is_other = ~np.isnan(cells) & (cells != kept)
    is_before = np.logical_or.accumulate(is_other[::-1])[::-1][1:]
    changes = np.count_nonzero(is_before & (np.abs(np.diff(cells, axis=0)) > 0), axis=0)
    repeats = np.count_nonzero(is_before & (cells[1:] == cells[:-1]), axis=0)
    return np.where(changes >= needed, repeats / (changes + repeats).clip(1), 1)
