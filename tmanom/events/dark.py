"""Nodes that go dark. That is an outage however small the node, and whatever Q says of it."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from tmanom.arrays import Floats, by_rows
from tmanom.detector import tuning
from tmanom.events.bins import Bins
from tmanom.events.faults import least_silence


def darkenings(bins: Bins) -> dict[int, list[int]]:
    """For each row, the node groups that have by then been dark for longer than a missed poll."""
    groups, observed = bins.model.groups, bins.scored.observed
    earlier, length = bins.before(0), least_silence(bins.traffic)
    sums = np.vstack([by_rows(partial(_sums, bins), each) for each in (earlier, observed)])
    shifted = [sums[first:][: len(observed)] for first in range(len(earlier) + 1)]
    # Against its least rate before, so that the end of a burst is not one, nor an idle spell.
    before, since = reduce(np.minimum, shifted[:-length]), reduce(np.maximum, shifted[-length:])
    day = groups.sum(bins.model.usual_day)
    usual = np.maximum(day, bins.negligible)[bins.hours.astype(int)]
    is_dark = (before > bins.negligible) & (since < tuning.DARK * np.minimum(before, usual))
    # One flow alone may start and stop as it likes, unless the history never has it idle.
    is_steady = day.min(axis=0) > bins.negligible
    is_dark &= is_steady | (groups.sizes > 1)
    found: dict[int, list[int]] = {}
    for row, group in np.argwhere(is_dark).tolist():
        found.setdefault(row, []).append(group)
    return found


def _sums(bins: Bins, rates: Floats) -> Floats:
    """NaN unless most of a group's flows were measured."""
    groups = bins.model.groups
    sums = groups.sum(rates)
    if np.isnan(sums).any():
        known = groups.sum(np.where(np.isnan(rates), -1.0, 1.0)) > 0
        return np.where(known, groups.sum(np.nan_to_num(rates)), np.nan)
    return sums
