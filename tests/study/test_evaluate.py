import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.output.canonical import write_traffic
from tmanom.study.evaluation.baselines import BASELINES, score_baseline
from tmanom.study.evaluation.job import evaluate_methods
from tmanom.study.evaluation.outcomes import (
    Outcome,
    leads_clearly,
    smallest_reliable,
    wilson_interval,
)
from tmanom.study.options import EvaluateOptions
from tmanom.study.synth import synthesize

TRAFFIC = synthesize(nodes=5, days=8, step=pd.Timedelta("15min"), incidents=0)[0]
SETTINGS = Settings.parse(DetectOptions())


def evaluate(traffic=TRAFFIC, **options):
    return evaluate_methods(traffic, SETTINGS, EvaluateOptions(**{"rounds": 1} | options))


def outcome(caught, share=0.1):
    return Outcome("spike", share, float(caught), 0.0 if caught else None, None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    write_traffic(TRAFFIC, path := tmp_path_factory.mktemp("evaluate") / "traffic.parquet")
    return path


def test_slow_and_small_kinds_are_tried_on_request(caplog):
    found = evaluate(kinds=["drain", "dead-flow"], method=["pca"], rounds=2)
    assert {row["kind"] for row in found.kinds} == {"drain", "dead-flow"}
    evaluate(suite="subtle", method=["pca"])
    assert "was injected: it needs more --rounds" in caplog.text


def test_every_method_meets_the_same_incidents_within_the_budget():
    found = evaluate(rounds=2, sizes="20%-40%")
    assert {row["method"] for row in found.rows} == {"cca", "pca", *BASELINES}
    assert found.start == TRAFFIC.time_of(len(TRAFFIC) // 2)
    for row in found.rows:
        assert 1 <= row["alarms_per_day"] <= 2
        for table in (found.kinds, found.sizes):
            own = [each for each in table if each["method"] == row["method"]]
            assert sum(each["incidents"] for each in own) == row["incidents"] == found.incidents
            assert sum(each["caught"] for each in own) == row["caught"]
    [cca] = [row for row in found.rows if row["method"] == "cca"]
    assert min(cca["recall"], cca["culprit_accuracy"]) > 0.8


def test_alarms_that_would_come_anyway_earn_nothing():
    found = evaluate(rounds=2, sizes="0.0001%")
    assert [row["caught"] for row in found.kinds if row["kind"] in ("spike", "many-to-one")] == [
        0
    ] * 10


def test_long_alarms_that_use_up_the_budget_are_pointed_out(caplog):
    evaluate(method=["pca"])
    assert not caplog.text
    values = TRAFFIC.values.copy()
    values[600:, 3] += np.linspace(1e10, 2e10, len(values) - 600)
    evaluate(replace(TRAFFIC, values=values), method=["pca"])
    assert "long alarms" in caplog.text


def test_the_seed_decides():
    first, again, other = (evaluate(seed=seed, method=["pca"]).record() for seed in (1, 1, 2))
    assert first == again != other


def test_a_known_incident_gives_its_delay_cover_and_culprit(tmp_path):
    column, values = int(TRAFFIC.values[0].argsort()[12]), TRAFFIC.values.copy()
    values[603:604, column] += 1e11
    start, end, early = (TRAFFIC.time_of(row) for row in (600, 604, -50))
    (tmp_path / "list.csv").write_text(
        f"start,end,flows\n{start},{end},{TRAFFIC.flows[column]}\n{early},,\n"
    )
    strict = Settings.parse(DetectOptions(alarms_per_day=0.2))  # no false alarm comes first
    options = EvaluateOptions(incidents=tmp_path / "list.csv")
    found = evaluate_methods(replace(TRAFFIC, values=values), strict, options)
    assert (found.injected, found.incidents, found.kinds, found.sizes) == (False, 1, [], [])
    for row in found.rows:
        assert (row["recall"], row["cover"], row["mean_delay_minutes"]) == (1, 0.25, 45)
        assert row["culprit_accuracy"] == (None if row["method"] == "total-band" else 1)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_do_not_see_the_future(name):
    whole, part = (
        score_baseline(name, each, SETTINGS.zone, each.time_of(100))[0]
        for each in (TRAFFIC, TRAFFIC.rows(0, 500))
    )
    assert part.max() > 1
    np.testing.assert_allclose(whole[:500], part)


def test_statistics_match_scipy():
    for hits, trials in [(0, 5), (7, 20), (30, 30)]:
        expected = binomtest(hits, trials).proportion_ci(method="wilson")
        assert wilson_interval(hits, trials) == pytest.approx(tuple(expected), abs=1e-4)
    for wins, losses in [(5, 0), (6, 0), (14, 5), (15, 5)]:
        one = [outcome(True)] * (wins + 3) + [outcome(False)] * losses
        other = [outcome(False)] * wins + [outcome(True)] * (losses + 3)
        assert leads_clearly(one, other) == (binomtest(wins, wins + losses).pvalue < 0.05)


def test_a_lucky_catch_or_a_few_large_ones_are_not_reliable():
    outcomes = [outcome(size == 3 or 20 <= size != 30, size) for size in range(1, 41)]
    assert smallest_reliable(outcomes) == 20
    assert smallest_reliable(outcomes[:25]) is None


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("flows", [1, 25])
def test_gaps_and_tiny_networks(flows, constant):
    traffic = TRAFFIC.with_flows(TRAFFIC.flows[:flows])
    values = np.full_like(traffic.values, 1e6) if constant else traffic.values.copy()
    values[100:150] = values[500:620] = values[700:710, 0] = np.nan
    found = evaluate(replace(traffic, values=values), sizes="50%")
    assert json.loads(json.dumps(found.record(), allow_nan=False))["rows"][0]["recall"] > 0.7


def test_events_of_detect_serve_as_the_list(cli, path, tmp_path):
    since = ("--since", "2026-01-11")
    events = cli("detect", path, *since, "--alarms-per-day", "8", "--format", "csv").out
    (tmp_path / "events.csv").write_text(events)
    run = cli("evaluate", path, *since, "--incidents", tmp_path / "events.csv", "--format", "csv")
    rows = {row["method"]: row for row in csv.DictReader(run.out.splitlines())}
    listed = len(events.splitlines()) - 1  # the weakest fall under the budget's own limit
    assert 0 < 0.7 * listed <= int(rows["cca"]["caught"]) <= listed


def test_the_table_with_deep_cca(cli, path):
    run = cli("evaluate", path, "--method", "deep-cca", "--rounds", "1", "--since", "2026-01-11")
    assert all(text in run.out for text in ("deep-cca", "Recall by kind", "Recall by size"))


@pytest.mark.parametrize(
    ("flag", "status"), [("--rounds=0", 2), ("--sizes=9%-1%", 2), ("--since=2026-01-15", 1)]
)
def test_bad_options(cli, path, flag, status):
    run = cli("evaluate", path, flag)
    assert run.status == status
    assert flag.split("=")[0] in run.err
