"""Take out of each series the move that it shares with the others."""

from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, cached_rows, has_unknown, known_median, or_zero
from tmanom.detector import tuning
from tmanom.detector.multiview.second_view import ByClock
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.subspace import Subspace, node_moves, trust
from tmanom.parallel import in_parallel, runs
from tmanom.traffic.matrix import TrafficMatrix

_VOTES_AT_ONCE = 1024  # bins
_MAX_WITNESSES = 512


class CommonMove:
    """Of consecutive bins. It holds nothing for each flow and bin."""

    def __init__(
        self, traffic: TrafficMatrix, zone: ZoneInfo, series: Series, subspace: Subspace
    ) -> None:
        self.traffic, self._series = traffic, series
        self.present = np.empty(len(traffic), bool)  # in the series' measure
        self.loadings = loadings = subspace.loadings.astype(np.float32)
        groups, standardiser, nodes = series.groups, subspace.standardiser, series.node_columns
        blocks, prior = cached_rows(*traffic.values.shape), subspace.prior(traffic, zone)
        moves, totals = np.empty((2, len(traffic), len(groups.sizes)), np.float32)
        witnesses = _witnesses(subspace.weights)
        witnessed = np.empty((len(traffic), len(witnesses)), np.float32)

        # Threads gain only on large arrays, so the work on flows is kept apart from that on nodes.
        def measure(rows: slice) -> None:
            bins = self._watched(rows)
            logs = series.logs(bins.values)
            departures, witnessed[rows] = standardiser.departures(logs, bins), logs[:, witnesses]
            forecast = prior[rows].astype(np.float32) @ loadings[:, series.flow_columns]
            weights = subspace.weights * trust(departures - forecast, subspace.flow_noise)
            moves[rows] = node_moves(departures, weights, series)
            totals[rows], self.present[rows] = groups.sum(bins.values), bins.present

        def vote(rows: slice) -> Floats:
            return subspace.correction(moves[rows], prior[rows])

        def fill_gaps(rows: slice) -> None:
            bins = self._watched(rows)
            usual = series.rates(standardiser.centres_at(bins) + self._of_flows(rows))
            totals[rows] = _totals_with_gaps(bins.values, usual, series)

        in_parallel(measure, blocks)
        votes = in_parallel(vote, runs(len(prior), _VOTES_AT_ONCE))
        self.factors: Floats = prior + np.vstack(votes)
        in_parallel(fill_gaps, [rows for rows in blocks if has_unknown(totals[rows])])

        self.totals = sums = series.logs(totals)
        left = sums - self.factors @ loadings[:, nodes]
        # The common move holds any change of the whole network, so only the clock may excuse one.
        self.by_clock = prior if isinstance(subspace.second, ByClock) else np.zeros_like(prior)
        # The median flow, as one router's outage lowers every node's total.
        witnessed -= standardiser.centres[-1, witnesses] + self.by_clock @ loadings[:, witnesses]
        self.network_centre = series.logs(groups.sum(series.rates(standardiser.centres[-1]))).max()
        network = self.network_centre + known_median(witnessed.T)
        network[np.isnan(witnessed).all(axis=1)] = np.nan
        self._sums = np.column_stack([left, network]).astype(np.float32)

    def remove(self, first: int, out: Floats) -> None:
        """Fill `out` with each series' logs less the move, in the bins from `first` on."""
        flows = self._series.flow_columns

        def fill(own: slice) -> None:
            rows = slice(first + own.start, first + own.stop)
            logs = self._series.logs(self._watched(rows).values)
            np.subtract(logs, self._of_flows(rows), out=out[own, flows])

        in_parallel(fill, cached_rows(*out.shape))
        out[:, flows.stop :] = self._sums[first : first + len(out)]

    def _watched(self, rows: slice) -> TrafficMatrix:
        return self._series.watched(self.traffic.rows(rows.start, rows.stop))

    def _of_flows(self, rows: slice) -> Floats:
        return self.factors[rows].astype(np.float32) @ self.loadings[:, self._series.flow_columns]


def _witnesses(weights: Floats) -> Ints:
    """The flows that speak for the whole network: all but the idle and the very bursty."""
    steadiest = np.argsort(-weights, kind="stable")[:_MAX_WITNESSES]
    witnesses: Ints = steadiest[weights[steadiest] >= weights[steadiest].mean() / 4]
    return witnesses


def _totals_with_gaps(rates: Floats, usual: Floats, series: Series) -> Floats:
    """A missing flow counts as usual, unless that would be more of a total than its noise hides."""
    missing = np.isnan(rates)
    guessed = series.groups.sum(usual * missing)
    trusted = guessed <= tuning.GATE * tuning.MIN_NOISE * series.groups.sum(usual)
    trusted &= series.groups.sum((~missing).astype(np.float32)) > 0
    return np.where(trusted, series.groups.sum(or_zero(rates)) + guessed, np.nan)
