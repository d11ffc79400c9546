"""Step 2: take out of each series the move that it shares with the others.

The second view puts a bin at the factors f = r ∘ v, where r are the canonical correlations. The
bin's own nodes correct that by δ, in a vote in which no one node counts for much. What is left of
a series is d = z - (f + δ)L.
"""

from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, has_unknown, known_median, or_zero
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.subspace import Subspace, node_moves
from tmanom.traffic.matrix import TrafficMatrix

_VOTING_ROUNDS = 3
_CAUCHY_WIDTH = 2.385  # the textbook value, 95% efficient on normal errors


def prior_factors(
    traffic: TrafficMatrix, zone: ZoneInfo, series: Series, subspace: Subspace
) -> Floats:
    """Bins by components: f."""
    count = len(subspace.correlations)
    is_trusted = np.arange(count) < series.parameters.components
    variates = subspace.second.variates(traffic, zone)[:, :count]
    return (variates * subspace.correlations * is_trusted).astype(np.float32)


def trusted_moves(bins: TrafficMatrix, prior: Floats, series: Series, subspace: Subspace) -> Floats:
    """The nodes' moves, in which a flow x deviations from fL counts 1 / (1 + (x / half_trust)⁴).

    One router's outage lowers a flow of every node, and must not pass for a move of them all.
    """
    departures = subspace.standardiser.departures(series.logs(bins.values), bins)
    errors = departures - prior @ subspace.loadings[:, series.flow_columns]
    errors /= series.parameters.half_trust * subspace.flow_noise
    return node_moves(departures, subspace.weights / (1 + np.square(np.square(errors))), series)


def vote(moves: Floats, prior: Floats, subspace: Subspace) -> Floats:
    """f + δ, where δ = argmin Σ log(1 + (residual / 2.385 noise)²) + Σ j² δⱼ² / rⱼ⁴.

    So a late or weakly correlated component j is held near its prior.
    """
    count, loadings = subspace.components, subspace.move_loadings / subspace.move_noise
    left, loadings = moves / subspace.move_noise - prior @ loadings, loadings[:count]
    known, left = ~np.isnan(left), np.nan_to_num(left)
    penalty = np.diag(np.arange(1, count + 1) ** 2 / (subspace.correlations[:count] ** 4 + 1e-9))
    products = (loadings[:, None] * loadings).reshape(count**2, loadings.shape[1]).T
    weights, factors = known.astype(float), prior.copy()
    for _ in range(_VOTING_ROUNDS):
        gram = (weights @ products).reshape(len(left), count, count) + penalty
        correction = np.linalg.solve(gram, ((weights * left) @ loadings.T)[..., None])[..., 0]
        weights = known / (1 + np.square(left - correction @ loadings) / _CAUCHY_WIDTH**2)
    factors[:, :count] += correction
    return factors


def remainders(
    bins: TrafficMatrix, factors: Floats, by_clock: Floats, series: Series, subspace: Subspace
) -> Floats:
    """Bins by series: d. `by_clock` is the part of the factors that was known ahead."""
    common, flows = factors @ subspace.loadings, series.flow_columns
    totals = series.groups.sum(bins.values)
    if has_unknown(totals):
        usual = series.rates(subspace.standardiser.centres_at(bins) + common[:, flows])
        totals = _totals_with_gaps(bins.values, usual, series)
    logs = series.logs(bins.values)
    network = _network(logs, by_clock, series, subspace)
    return np.column_stack([logs, series.logs(totals), network]) - common


def network_centre(series: Series, subspace: Subspace) -> float:
    """The network's usual z: that of its largest ingress or egress."""
    usual = series.rates(subspace.standardiser.centres[-1])
    return float(series.logs(series.voting_groups.sum(usual)).max())


def _network(logs: Floats, by_clock: Floats, series: Series, subspace: Subspace) -> Floats:
    """The median flow, as one router's outage lowers every node's total.

    The vote follows any change of the whole network, so only the clock may excuse one.
    """
    flows = subspace.witnesses
    expected = subspace.standardiser.centres[-1, flows] + by_clock @ subspace.loadings[:, flows]
    errors = logs[:, flows] - expected
    network = network_centre(series, subspace) + known_median(errors.T)
    return np.where(np.isnan(errors).all(axis=1), np.nan, network)


def _totals_with_gaps(rates: Floats, usual: Floats, series: Series) -> Floats:
    """A missing flow counts as usual, unless that would be more of a total than its noise hides."""
    missing, groups = np.isnan(rates), series.groups
    guessed = groups.sum(usual * missing)
    is_known = guessed <= series.parameters.max_guessed * groups.sum(usual)
    is_known &= groups.sum((~missing).astype(np.float32)) > 0
    return np.where(is_known, groups.sum(or_zero(rates)) + guessed, np.nan)
