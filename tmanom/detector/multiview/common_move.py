"""Take out of each series the move that it shares with the others."""

from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, cached_rows, has_unknown, known_median
from tmanom.detector import tuning
from tmanom.detector.multiview.second_view import ByClock
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.subspace import Subspace, node_moves
from tmanom.parallel import in_parallel, runs
from tmanom.traffic.matrix import TrafficMatrix

_VOTES_AT_ONCE = 1024  # bins


def remove_common_move(
    traffic: TrafficMatrix, zone: ZoneInfo, series: Series, subspace: Subspace, logs: Floats
) -> Floats:
    """Return each bin's factors, and fill `logs` with each series' less the move of those."""
    flows, nodes, groups = series.flow_columns, series.node_columns, series.groups
    standardiser, loadings = subspace.standardiser, subspace.loadings.astype(np.float32)
    blocks, prior = cached_rows(*logs.shape), subspace.prior(traffic, zone)
    moves, totals = np.empty((2, len(traffic), len(groups.sizes)), np.float32)

    # Threads gain only on large arrays, so the work on flows is kept apart from that on nodes.
    def measure(rows: slice) -> None:
        bins = traffic.rows(rows.start, rows.stop)
        logs[rows, flows] = own = series.logs(bins.values)
        moves[rows] = node_moves(standardiser.departures(own, bins), subspace.weights, series)
        totals[rows] = groups.sum(bins.values)

    def subtract(rows: slice) -> None:
        common = factors[rows].astype(np.float32) @ loadings[:, flows]
        logs[rows, flows] -= common
        if has_unknown(totals[rows]):
            bins = traffic.rows(rows.start, rows.stop)
            usual = series.rates(standardiser.centres_at(bins) + common)
            totals[rows] = _totals_with_gaps(bins.values, usual, series)

    in_parallel(measure, blocks)
    corrections = in_parallel(
        lambda rows: subspace.correction(moves[rows], prior[rows]), runs(len(moves), _VOTES_AT_ONCE)
    )
    factors: Floats = prior + np.concatenate(corrections)
    in_parallel(subtract, blocks)

    sums = series.logs(totals)
    logs[:, nodes] = sums - factors @ loadings[:, nodes]
    # The common move holds any change of the whole network, so only the clock may excuse one.
    if isinstance(subspace.second, ByClock):
        sums -= prior @ loadings[:, nodes]
    centre = series.logs(groups.sum(series.rates(standardiser.centres[-1])))
    middle = known_median((sums - centre)[:, groups.sum(subspace.weights) > 0].T)
    logs[:, -1] = np.where(traffic.present, middle + centre.max(), np.nan)
    return factors


def _totals_with_gaps(rates: Floats, usual: Floats, series: Series) -> Floats:
    """A missing flow counts as usual, unless that would be more of a total than its noise hides."""
    missing = np.isnan(rates)
    guessed = series.groups.sum(usual * missing)
    trusted = guessed <= tuning.GATE * tuning.MIN_NOISE * series.groups.sum(usual)
    trusted &= series.groups.sum((~missing).astype(np.float32)) > 0
    return np.where(trusted, series.groups.sum(np.where(missing, 0, rates)) + guessed, np.nan)
