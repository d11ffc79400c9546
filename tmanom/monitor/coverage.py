"""How much of the network a score speaks for."""

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats
from tmanom.detector.model import Scored
from tmanom.traffic.matrix import TrafficMatrix

MIN_COVERAGE = 0.75  # a few flows often lack a value; with less, a bin does not count as scored
REMOVED_AFTER = pd.Timedelta(days=1)  # a flow with no value for longer is taken to be gone for good


def coverage(scored: Scored, earlier: TrafficMatrix | None = None) -> Floats:
    """For each bin, the share of the usual traffic that is in flows with a value.

    The flows of an origin that reports nothing are left aside, since that is an event already.
    So are those that have been removed, as far as these bins and the `earlier` ones show.
    """
    groups, is_measured = scored.model.groups, ~np.isnan(scored.observed)
    usual = np.nan_to_num(scored.model.usual_day).mean(axis=0)
    origins, destinations = groups.origins.node, groups.destinations.node
    shares = np.ones(len(is_measured))
    is_removed = _removed(scored, earlier)
    for row in np.flatnonzero(~is_measured.all(axis=1)):
        is_silent = np.zeros(len(groups.nodes), dtype=bool)
        is_silent[origins] = True
        is_silent[origins[is_measured[row]]] = False
        is_due = is_measured[row] | ~(
            is_silent[origins] | is_silent[destinations] | is_removed[row]
        )
        if (due := usual[is_due].sum()) > 0:
            shares[row] = usual[is_measured[row]].sum() / due
    return shares


def _removed(scored: Scored, earlier: TrafficMatrix | None) -> Bools:
    """Bins by flows. Only measured bins count, since a gap in the whole feed removes no flow."""
    is_measured = ~np.isnan(scored.observed)
    if earlier is None:
        return np.zeros_like(is_measured)
    before = ~np.isnan(earlier.with_flows(scored.model.flows).values)
    is_measured = np.vstack([before, is_measured])
    count = np.cumsum(is_measured.any(axis=1), dtype=np.int32)[:, None]
    absent_for = count - np.maximum.accumulate(count * is_measured)
    is_removed: Bools = absent_for[len(before) :] > REMOVED_AFTER // earlier.step
    return is_removed
