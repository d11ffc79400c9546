import numpy as np
import pytest
from scenes import at, during, network, total

from tmanom.api import detect
from tmanom.detector.thresholds import limit_for_alarms, matching_sums


def alarms(q, limit, gap):
    flagged = np.flatnonzero(q > limit)
    return (np.diff(flagged) > gap).sum() + bool(len(flagged))


@pytest.mark.parametrize("seed", range(10))
def test_the_limit_is_the_lowest_within_the_budget(seed):
    rng = np.random.default_rng(seed)
    q = np.convolve(rng.lognormal(size=1000), np.ones(4), "same")
    q[rng.random(1000) < 0.05] = np.nan
    limit = limit_for_alarms(q, 12, 3, 0.5)
    assert all(alarms(q, higher, 3) <= 12 for higher in [limit, *q[q > limit]])
    assert alarms(q, np.nextafter(q[q < limit].max(), 0), 3) > 12


def test_matching_sums_recover_the_eigenvalues_of_a_gaussian_residual():
    eigenvalues = np.linspace(1, 3, 30)
    q = np.random.default_rng(0).chisquare(1, (200_000, 30)) @ eigenvalues
    sums = matching_sums(q)
    assert sums.first == pytest.approx(eigenvalues.sum(), rel=0.01)
    assert sums.second == pytest.approx((eigenvalues**2).sum(), rel=0.1)


def test_calm_traffic_raises_more_at_a_higher_aim_and_stays_below_it():
    aims = np.array([1, 2, 6])
    runs = (detect(network(days=35), since=at(14), alarms_per_day=aim, refit="7d") for aim in aims)
    rates = np.array([len(found.events) / 21 for found in runs])
    assert (np.diff(rates) > 0).all()
    assert (aims / 5 <= rates).all() and (rates <= aims).all()


def test_min_size_drops_small_changes_from_flags_and_events():
    frame = network()
    usual = total(frame)
    frame.loc[at(8, 6), "A->B"] += 0.1 * usual
    frame.loc[at(9, 6), "C->D"] += 0.4 * usual
    assert detect(frame, since=at(8)).scores["flag"][at(8, 6)]
    for size in ("25%", f"{0.25 * usual / 1e6:.0f}M"):
        found = detect(frame, since=at(8), min_size=size)
        assert [event.start for event in found.events] == [at(9, 6)]
        assert found.scores["flag"].sum() == 1


def test_an_excluded_window_is_neither_scored_nor_learned_from():
    frame = network()
    windows = ["2026-01-08T02:00/2026-01-08T08:00", "2026-01-14T02:00/6h"]
    calm = detect(frame, since=at(8), exclude=windows).scores
    frame[during(frame, at(3, 2), "6h") | during(frame, at(9, 2), "6h")] *= 50
    assert detect(frame, since=at(8), exclude=windows).scores.equals(calm)
    assert len(calm) == 2 * 96 - 24
