"""What the second view, the long span and each series' own scale are there for."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scenes import at, during, flows_to, network, total

from tmanom.api import detect
from tmanom.detector.fit import fit
from tmanom.detector.multiview import run
from tmanom.detector.multiview.spans import LONG, SHORT, Gains, Levels, flatness
from tmanom.detector.multiview.statistic import Tail
from tmanom.detector.multiview.views import Standardiser
from tmanom.detector.options import DetectOptions
from tmanom.detector.parameters import DetectorParameters
from tmanom.detector.settings import Settings
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.study.synth import synthesize
from tmanom.traffic.nodes import NodeGroups
from tmanom.views.clock import ClockView
from tmanom.views.registry import VIEWS

PARAMETERS = DetectorParameters()
HALF_HOUR = Gains.of(0.5, PARAMETERS)


def newly_flagged(frame, changed, since, **options):
    clean, found = (
        detect(each, since=since, refit="never", **options).scores["flag"]
        for each in (frame, changed)
    )
    return found & ~clean


def ceilings_found(traffic, jitter=0.0, **parameters):
    """Hold each node's ingress or egress at its morning low, on each of three days."""
    rng = np.random.default_rng(0)
    settings = replace(Settings.parse(DetectOptions()), parameters=DetectorParameters(**parameters))
    model = fit(traffic.rows(0, 7 * 288), settings).model
    days, found = traffic.rows(7 * 288, 10 * 288).with_flows(model.flows), []
    calm = model.score(days, settings.zone).q <= model.limit
    groups = NodeGroups(days.flows, days.nodes)
    for group in range(len(groups.sizes)):
        values, flows = days.values.copy(), groups.members(group)
        spans = [slice(day * 288 + 132, day * 288 + 252) for day in range(3)]
        for rows in spans:
            sums = values[rows, flows].sum(axis=1, keepdims=True)
            values[rows, flows] *= np.minimum(sums[0] * rng.normal(1, jitter, sums.shape) / sums, 1)
        new = calm & (model.score(replace(days, values=values), settings.zone).q > model.limit)
        found += [new[rows].any() for rows in spans]
    return np.mean(found)


def test_noise_as_the_second_view_loses_incidents(shared):
    traffic = read_traffic([shared / "data/abilene-2004.parquet"], ReadOptions())
    noise = ClockView(lambda days: np.random.default_rng(0).standard_normal(days.shape))
    with patch.dict(VIEWS, day=noise, week=noise):
        without = ceilings_found(traffic)
    assert ceilings_found(traffic) >= without + 0.1


def test_a_ceiling_that_jitters_is_still_found_by_its_flatness(shared):
    traffic = read_traffic([shared / "data/abilene-2004.parquet"], ReadOptions())
    flat, jittery = (ceilings_found(traffic, jitter) for jitter in (0, 0.02))
    assert jittery >= 0.8 * flat
    assert jittery >= ceilings_found(traffic, 0.02, flat_floor=1e3) + 0.15


def test_flatness_is_the_usual_step_over_the_recent_one():
    zigzag = np.resize(np.float32([0, 0.09]), 1000)
    totals = np.column_stack([zigzag, np.r_[zigzag[:-12], [0.09] * 12], zigzag])
    totals[-25, 2] = -6  # half an hour of outage
    ratios, _ = flatness(totals[:, None], np.zeros((2, 3)), HALF_HOUR, PARAMETERS)
    usual, recent = (0.09 * np.exp(-6 / memory) + PARAMETERS.flat_floor for memory in (20, 1.5))
    np.testing.assert_allclose(ratios[-1, :2], [1, usual / recent], rtol=0.01)
    assert ratios[:, 2].max() < 1.15


def test_a_drain_is_flagged_and_then_rests():
    frame = network(days=12)
    changed, flows = frame.copy(), flows_to(frame, "C")
    left = np.clip(1 - (frame.index - at(9)) / pd.Timedelta("16h"), 0.3, 1)
    changed[flows] = frame[flows].mul(np.asarray(left), axis=0)
    flags = newly_flagged(frame, changed, at(9))
    assert flags[: at(9, 11)].any()
    assert flags[at(9, 16) : at(10, 4)].mean() < 0.2


def test_a_giant_calm_flow_hides_no_spike(shared):
    frame = pd.read_parquet(shared / "data/abilene-2004.parquet").set_index("timestamp")
    frame, noon = frame[:"2004-03-11"].astype(float), pd.Timestamp("2004-03-11 12:00Z")
    frame["X->Y"] = 20 * total(frame) * np.random.default_rng(0).normal(1, 0.002, len(frame))
    frame.loc[during(frame, noon, "15min"), "DNVRng->NYCMng"] += 400e6
    assert detect(frame, since="2004-03-11").scores["flag"][noon]


def test_bursty_addresses_stay_near_the_aim(shared):
    found = detect(shared / "data/cesnet-2023-bits.parquet")
    assert 1 <= len(found.events) / 56 <= 3


@pytest.mark.parametrize("view", ["day", "estimated"])
def test_names_change_no_score_on_a_wide_network(view):
    frame = synthesize(nodes=26, days=14, step=pd.Timedelta("30min"), seed=1)[0].to_frame()
    nodes = sorted({name.split("->")[0] for name in frame})
    new = {node: f"R{len(nodes) - place:02}" for place, node in enumerate(nodes)}
    renamed = frame.rename(columns=lambda name: "->".join(new[end] for end in name.split("->")))
    one, other = (detect(each, views=view).scores["score"] for each in (frame, renamed))
    np.testing.assert_allclose(one, other, rtol=0.01)


@pytest.mark.parametrize("view", ["day", "aggregated"])
def test_how_bins_are_split_over_calls_changes_no_score(view):
    traffic = synthesize(nodes=5, days=6, incidents=12, seed=3)[0]
    traffic.values[1300:1330] = traffic.values[1400:1403, 2] = np.nan
    settings = Settings.parse(DetectOptions(views=view))
    model = fit(traffic.rows(0, 1201), settings).model
    whole, parts = model.score(traffic.rows(1201, len(traffic)), settings.zone).q, []
    edges = np.unique(np.r_[1201, np.random.default_rng(0).integers(1201, 1728, 60), 1728])
    for first, stop in zip(edges[:-1], edges[1:], strict=True):  # noqa: RUF007
        scored = model.score(traffic.rows(first, stop), settings.zone)
        model = scored.model
        parts.append(scored.q)
    np.testing.assert_allclose(np.concatenate(parts), whole, rtol=1e-4)


def test_a_run_that_is_held_in_stretches_gives_the_same_scores_and_events(monkeypatch):
    frame = synthesize(nodes=5, days=6, incidents=8, seed=3)[0].to_frame()
    frame.iloc[:400, 3] = frame.iloc[900:950] = np.nan
    whole = detect(frame)
    monkeypatch.setattr(run, "_WHOLE_CELLS", 0)
    monkeypatch.setattr(run, "_STRETCH_CELLS", 1500)
    parts = detect(frame)
    np.testing.assert_allclose(parts.scores["score"], whole.scores["score"], rtol=1e-4)
    assert [each.summary for each in parts.events] == [each.summary for each in whole.events] != []


def test_the_number_of_cores_changes_no_score():
    frame = network(nodes=20, days=10)
    with patch("os.sched_getaffinity", lambda _: {0}, create=True):
        alone = detect(frame).scores
    with patch("os.sched_getaffinity", lambda _: {0, 1, 2}, create=True):
        assert detect(frame).scores.equals(alone)


def test_inside_its_gate_a_level_is_a_plain_moving_average():
    logs = np.random.default_rng(0).uniform(-0.05, 0.05, (200, 2, 3)).astype(np.float32)
    zeros = np.zeros((2, 3), np.float32)
    levels = Levels(zeros, zeros + 0.03, zeros, zeros).follow(logs, HALF_HOUR, PARAMETERS)[0]
    means = pd.DataFrame(np.vstack([zeros[:1], logs.mean(axis=1)]))
    for span, memory in ((SHORT, PARAMETERS.short_memory), (LONG, PARAMETERS.long_memory)):
        average = means.ewm(alpha=1 - np.exp(-0.5 / memory), adjust=False).mean()
        np.testing.assert_allclose(levels[:, span], average, atol=1e-6)


@pytest.mark.parametrize("hours", [0.5, 2, 6])
def test_two_bad_days_raise_no_tail_for_any_step(hours):
    clock = np.arange(0, 14 * 24, hours).astype(int)
    peaks = np.full((len(clock), 1), 2, np.float32)
    peaks[np.isin(clock, (100, 102, 200, 204))] = 90
    tail = Tail.fit(peaks, clock, hours, PARAMETERS)
    np.testing.assert_allclose(tail.at(clock), 2 + 2)


def test_an_hour_that_is_rough_every_day_has_a_higher_tail_than_the_others():
    clock = np.arange(0, 14 * 24, 0.5).astype(int)
    peaks = np.where(clock % 24 == 4, 6, 2).astype(np.float32)[:, None]
    tails = Tail.fit(peaks, clock, 0.5, PARAMETERS).at(np.array([4, 14]))
    np.testing.assert_allclose(tails.ravel(), [12, 4])


def test_too_many_components_are_cut_with_a_warning(caplog):
    assert detect(network(nodes=20, days=4, step="30min"), components=100).components == (32,)
    assert "--components 100 was cut to 32" in caplog.text


def test_deep_cca_says_when_it_fell_back(caplog):
    found = detect(network(days=2, step="1h"), method="deep-cca")
    assert found.record()["methods_used"] == ["cca"]
    assert "fell back to linear" in caplog.text


def test_link_loads_feed_the_estimated_view_only_if_it_is_asked_for(tmp_path):
    frame = network(nodes=3, days=4)
    links = [f"{one}->{other}" for one in "ABC" for other in "ABC" if one != other]
    (tmp_path / "links.csv").write_text("source,target\n" + "\n".join(links).replace("->", ","))
    frame[links].to_csv(tmp_path / "loads.csv")
    (frame[links] * 1.5).to_csv(tmp_path / "more.csv")

    def scores(views, loads):
        files = {"routing": tmp_path / "links.csv", "link_loads": loads and tmp_path / loads}
        return detect(frame, views=views, **files).scores

    assert scores("auto", "loads.csv").equals(scores("auto", None))
    assert not scores("estimated", "loads.csv").equals(scores("estimated", "more.csv"))


@pytest.mark.parametrize(
    "window",
    [
        "2026-01-08T02:00-05:00/04:00",
        "2026-01-08T02:00-05:00/04:00-05:00",
        "2026-01-08T02:00-05:00/10:00+01:00",
        "2026-01-08T02:00-05:00/2026-01-08T04:00",
        "2026-01-08T07:00Z/09:00",
    ],
)
def test_the_end_of_a_window_takes_the_offset_of_its_start(window):
    settings = Settings.parse(DetectOptions(exclude=[window]), "Asia/Tokyo")
    assert settings.excluded == ((at(3, 7), at(3, 9)),)


def test_the_centres_take_no_step_at_the_start_of_a_day():
    traffic, _ = synthesize(nodes=2, days=8, incidents=0)
    growing = np.tile(np.linspace(0, 8, len(traffic), dtype=np.float32)[:, None], (1, 4))
    centres = Standardiser.fit(growing, traffic, PARAMETERS).centres_at(traffic)
    assert np.ptp(centres) > 4
    assert np.abs(np.diff(centres, axis=0)).max() < 1.1 * 8 / len(traffic)
