"""How much of the network a score speaks for."""

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.model import Scored

MIN_COVERAGE = 0.75  # a few flows often lack a value; with less, a bin does not count as scored


def coverage(scored: Scored) -> Floats:
    """For each bin, the share of the usual traffic that is in flows with a value.

    The flows of an origin that reports nothing are left aside, since that is an event already.
    """
    flows, is_measured = scored.model.flows, ~np.isnan(scored.observed)
    usual = np.nan_to_num(scored.model.usual_day).mean(axis=0)
    nodes, ends = np.unique(np.array(flows), return_inverse=True)
    origins, destinations = ends.reshape(-1, 2).T
    shares = np.ones(len(is_measured))
    for row in np.flatnonzero(~is_measured.all(axis=1)):
        is_silent = np.zeros(len(nodes), dtype=bool)
        is_silent[origins] = True
        is_silent[origins[is_measured[row]]] = False
        is_due = is_measured[row] | ~(is_silent[origins] | is_silent[destinations])
        if (due := usual[is_due].sum()) > 0:
            shares[row] = usual[is_measured[row]].sum() / due
    return shares
