import json

import numpy as np
import pandas as pd
import pytest
from scenes import at, during, events_in, flows_from, lead, network, total

from tmanom.api import detect
from tmanom.errors import InputError, UsageError
from tmanom.study.synth import synthesize


def constant():
    return network() * 0 + 5e6


def with_dead_and_twin_flows():
    frame = network()
    return frame.assign(**{"A->B": 0.0, "A->C": 7e6, "A->D": frame["A->E"], "B->A": np.nan})


def with_holes():
    frame = network()
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)


SHAPES = {
    "constant": constant,
    "dead and twin flows": with_dead_and_twin_flows,
    "holes": with_holes,
    "more flows than bins": lambda: network(nodes=20, days=10, step="1h"),
    "one flow": lambda: network()[["A->B"]],
    "mostly idle": lambda: network() * (np.random.default_rng(0).random((960, 36)) < 0.02),
    "seven-minute bins": lambda: network(step="7min"),
}
FITS = [{"method": "pca"}, {"method": "deep-cca"}, {"limit": "jackson-mudholkar"}, {"limit": "box"}]
FITS += [{"views": view} for view in ("week", "day", "estimated", "synthetic", "aggregated")]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", FITS, ids=lambda options: next(iter(options.values())))
@pytest.mark.parametrize("shape", SHAPES)
def test_results_are_finite(shape, options):
    for since in (None, at(9)):
        found = detect(SHAPES[shape](), since=since, **options)
        assert np.isfinite(found.scores.to_numpy(float)).all()
        json.dumps(found.record(), allow_nan=False)


@pytest.mark.parametrize("method", ["cca", "pca"])
def test_constant_traffic_raises_nothing_until_it_changes(method):
    frame = constant()
    frame.loc[at(9, 6), "C->D"] *= 10
    (event,) = detect(frame, method=method, since=at(8)).events
    assert (event.start, lead(event)) == (at(9, 6), "C->D")


def test_a_flow_that_never_carried_anything_is_watched_too():
    frame = network().assign(**{"A->B": 0.0})
    frame.loc[at(9, 6), "A->B"] = 0.1 * total(frame)
    (event,) = (each for each in detect(frame, since=at(8)).events if each.start == at(9, 6))
    assert (lead(event), event.expected_bps) == ("A->B", pytest.approx(0, abs=1))


def test_a_flow_that_is_flat_for_hours_is_not_anomalous_for_ever_after():
    frame = network()
    busiest = frame.mean().idxmax()
    frame.loc[during(frame, at(7), "12h"), busiest] = frame.loc[at(7), busiest]
    assert detect(frame, since=at(7), refit="never").scores["flag"][at(8) :].mean() < 0.03


def test_a_gap_is_not_scored_and_a_spike_after_it_is_found():
    frame = network()
    frame.loc[at(9, 7), "A->B"] += 0.3 * total(frame)
    frame = frame[~during(frame, at(8, 20), "10h")]
    found = detect(frame, since=at(8))
    assert found.scores.index.equals(frame[at(8) :].index)
    assert [lead(event) for event in events_in(found, at(8, 20), "12h")] == ["A->B"]


def test_other_flows_are_scored_while_one_origin_is_missing():
    frame = network()
    frame.loc[during(frame, at(9), "12h"), flows_from(frame, "A")] = np.nan
    frame.loc[at(9, 6), "B->C"] += 0.2 * total(frame)
    found = detect(frame, since=at(8), min_size="10%")
    kinds = {event.kind for event in events_in(found, at(9, 6), "15min")}
    assert kinds == {"silent-exporter", "spike"}


def test_after_a_gap_longer_than_the_history_the_last_model_goes_on():
    frame = network(days=20)
    frame = frame[~during(frame, at(8), "7D")]
    found = detect(frame, since=at(7), history="4d")
    assert found.scores.index.equals(frame[at(7) :].index)


@pytest.mark.parametrize(
    ("traffic", "options", "message"),
    [
        (lambda: network()[:10], {}, "needs 96"),
        (lambda: network() * 0, {}, "every flow is zero"),
        (lambda: network(days=7), {"views": "week"}, "--views auto"),
        (network, {"since": at(12)}, "after the last bin"),
        (network, {"since": at(9), "history": "2h"}, "a --history, and traffic, of at least 1 d"),
    ],
)
def test_traffic_that_cannot_be_fitted_is_refused_with_the_fix(traffic, options, message):
    with pytest.raises(InputError, match=message):
        detect(traffic(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"components": 0},
        {"components": 36},
        {"alarms_per_day": float("nan")},
        {"confidence": 99.9},
        {"history": "14"},
        {"refit": "often"},
        {"min_size": "big"},
        {"exclude": ["2026-01-06"]},
        {"exclude": ["2026-01-07/2026-01-06"]},
        {"since": "03/04/2026"},
        {"timezone": "Mars/Olympus"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(UsageError, match="--" + next(iter(options)).replace("_", "-")):
        detect(network(), **options)


def test_the_daily_cycle_follows_the_local_clock_through_a_change():
    frame = network(days=16)
    wall = frame.index.tz_localize(None) + (pd.Timestamp("2026-03-15") - pd.Timestamp("2026-01-05"))
    frame.index = wall.tz_localize("Europe/Paris", nonexistent="NaT")
    found = detect(frame[frame.index.notna()], timezone="Europe/Paris", since="2026-03-29")
    assert found.views == ("week",)
    night = events_in(found, pd.Timestamp("2026-03-29 01:00Z"), "8h")
    assert all(each.kind != "network-wide" and each.peak_score < 2 for each in night)


def test_traffic_after_a_long_gap_is_no_anomaly():
    # The gap hides the whole rise from night to day.
    frame = network(nodes=5, step="5min", seed=0)
    found = detect(frame, since=at(7), exclude="2026-01-11T22:00/10:00")
    assert found.scores.index[0] == at(7, 10)
    assert found.scores["score"].iloc[:3].max() < 1


def test_a_review_finds_a_flood_between_nodes_that_had_no_data():
    frame = network()
    frame["A->B"] = np.where(during(frame, at(8, 14), "1h"), 0.4 * total(frame), np.nan)
    (event,) = events_in(detect(frame, min_size="10%"), at(8, 14), "1h")
    assert (event.kind, event.where) == ("spike", "A->B")


@pytest.mark.parametrize("since", [None, at(5)])
def test_a_new_router_is_named_and_brings_no_storm(since):
    frame = network(nodes=5, step="5min", seed=0)
    frame.loc[frame.index < at(6), [name for name in frame if "B" in name]] = np.nan
    found = detect(frame, since=since)
    events = found.events
    faults = [(each.kind, each.start) for each in events if each.kind.endswith("router")]
    assert faults == [("new-router", at(6))]
    assert found.scores["flag"][at(7) :].mean() < 0.05


@pytest.mark.parametrize(
    ("options", "caution"),
    [
        ({"confidence": 0.99}, "--confidence applies only"),
        ({"limit": "box", "alarms_per_day": 1}, "--alarms-per-day applies only"),
        ({"min_size": "200"}, "leave out M"),
        ({"method": "pca", "views": "day"}, "does not apply to pca"),
        ({"exclude": "2025-01-06/2h"}, "outside the traffic"),
        ({"step": "6h"}, "nights and weekends"),
    ],
)
def test_a_setting_that_misses_its_aim_gets_a_warning(caplog, options, caution):
    detect(network(), **options)
    assert caution in caplog.text


@pytest.mark.slow
def test_a_refit_that_fails_after_a_gap_keeps_the_last_model(cli, tmp_path):
    frame = synthesize(nodes=4, days=9, incidents=0, step=pd.Timedelta("30min"))[0].to_frame()
    later = frame.shift(freq="28D")
    pd.concat([frame, later]).to_parquet(tmp_path / "gap.parquet")
    flags = ("--views", "week", "--since", frame.index[-48], "--format", "json")
    run = cli("detect", tmp_path / "gap.parquet", *flags)
    assert run.status == 0 and run.err.count("the last model goes on") == 1
    assert json.loads(run.out)["scored_bins"] == 48 + len(later)
