import csv
import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.output.canonical import write_traffic
from tmanom.pipeline import detect_events
from tmanom.study.options import SweepOptions, parse_counts
from tmanom.study.sweep.advice import recommend
from tmanom.study.sweep.job import sweep_components
from tmanom.study.sweep.subspaces import largest_angle
from tmanom.study.synth import synthesize
from tmanom.traffic.aggregation import coarser_levels
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

TRAFFIC = synthesize(nodes=5, days=6, step=pd.Timedelta("15min"), incidents=4)[0]


def settings(**options):
    return Settings.parse(DetectOptions(**options))


def flags_of(traffic, **options):
    found = detect_events(traffic, settings(**options))
    flags = found.scores["flag"] if "min_size" in options else found.scores["score"] > 1
    return flags, len(found.events)


@pytest.fixture(scope="module")
def full():
    return sweep_components(TRAFFIC, settings(), SweepOptions(components="1,3", full=True))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    write_traffic(TRAFFIC, path := tmp_path_factory.mktemp("sweep") / "traffic.parquet")
    return path


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("options", [{}, {"history": "3d"}, {"min_size": "2%"}, {"limit": "box"}])
@pytest.mark.slow
def test_each_row_is_what_detect_finds(options, holes):
    values = TRAFFIC.values.copy()
    values[200:230] = np.nan
    if holes:
        values[300:320, 3] = np.nan
    traffic = replace(TRAFFIC, values=values)
    rows = sweep_components(traffic, settings(**options), SweepOptions(components="2,6")).rows
    assert [(row["method"], row["components"]) for row in rows] == [
        ("pca", 2), ("pca", 6), ("cca", 2), ("cca", 6),
    ]  # fmt: skip
    for row in rows:
        usual, _ = flags_of(traffic, method=row["method"], **options)
        flags, _ = flags_of(traffic, method=row["method"], components=row["components"], **options)
        assert row["flagged_bins"] == flags.sum() > 0
        assert row["overlap"] == pytest.approx((flags & usual).sum() / (flags | usual).sum())


def test_events_and_other_limits_are_what_detect_finds(full):
    for row in full.rows + full.limits:
        given = {"alarms_per_day": row.get("target_per_day")}
        given |= {key: row.get(key) for key in ("method", "components", "limit", "confidence")}
        flags, events = flags_of(TRAFFIC, **{key: each for key, each in given.items() if each})
        assert (row["flagged_bins"], row["events"]) == (flags.sum(), events)


@pytest.mark.slow
def test_the_number_of_cores_changes_no_verdict():
    traffic, found = TRAFFIC.coarser(4), []
    options = SweepOptions(components="1,3", method=["cca"], full=True)
    for cores in ({0}, {0, 1}):
        with patch("os.sched_getaffinity", lambda _, cores=cores: cores, create=True):
            found.append(sweep_components(traffic, settings(history="4d"), options))
    assert found[0] == found[1]
    assert all(row["events"] for row in found[0].rows)


def test_a_burst_turns_pca_and_not_cca(full):
    rows = {(row["method"], row["size_share"]): row for row in full.contamination}
    assert rows["pca", 0]["angle_degrees"] < 0.1
    assert rows["pca", 0]["absorbed"] < 0.5 < 0.99 < rows["pca", 10]["absorbed"]
    assert rows["cca", 10]["absorbed"] < 0.5


def test_sums_by_origin_hide_incidents_that_flows_show(full):
    recall = {row["level"]: row["recall"] for row in full.aggregation if row["method"] == "cca"}
    assert list(recall) == ["flow", "ingress", "egress", "1 h bins", "4 h bins"]
    assert recall["flow"] > max(recall["ingress"], recall["4 h bins"], 0.4)


def test_the_scree_is_that_of_the_covariance(full):
    variances = np.linalg.eigvalsh(np.cov(TRAFFIC.values.T.astype(float)))[::-1]
    shares = [row["variance_share"] for row in full.curves if row["method"] == "pca"]
    assert shares == pytest.approx(variances[:20] / variances.sum(), abs=1e-6)


def test_the_angle_is_scipys():
    one, other = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 9, 3))).Q
    assert largest_angle(one, other) == pytest.approx(np.degrees(subspace_angles(one, other)[0]))


def test_levels_sum_flows_and_a_missing_flow_is_no_fall():
    flows = (Flow("a", "a"), Flow("a", "b"), Flow("b", "a"))
    values = np.array([[1, 2, 4], [1, np.nan, 8], [1, 2, np.nan]], np.float32)
    traffic = TrafficMatrix(TRAFFIC.start, TRAFFIC.step, flows, values)
    routing = Routing((("b", "a"), ("a", "b")), flows, np.array([[0, 0, 1], [0, 0.5, 0]]))
    levels = coarser_levels(traffic, routing)
    np.testing.assert_equal(levels["ingress"](traffic).values, [[3, 4], [3, 8], [3, np.nan]])
    np.testing.assert_equal(levels["egress"](traffic).values[0], [5, 2])
    np.testing.assert_equal(levels["link"](traffic).values[0], [1, 4])


def series(method, overlap, recall=None, flagged=0.02, components=3):
    return {
        "method": method, "view": None, "components": components, "automatic": True,
        "fewest_components": 1, "most_components": 9, "worst_overlap": overlap,
        "recall": recall, "flagged_share": flagged, "flagged_bins": 5,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("summaries", "other_rows", "advice"),
    [
        ([series("pca", 0.9), series("cca", 0.7)], [], "Use --method pca and let it choose"),
        ([series("pca", 0.9, 0.4), series("cca", 0.7, 0.8)], [], "Use --method cca and"),
        ([series("pca", 0.9, 0.9, 0.3), series("cca", 0.7, 0.6)], [], "Use --method cca and"),
        ([series("pca", 0.9, 0.9, 0.3), series("cca", 0.7, 0.6)], [], "but flags 30% of the bins"),
        ([series("pca", 0.2, 0.3)], [series("pca", 0.2, 0.6, components=8)], "--components 8"),
        ([series("pca", 0.2)], [], "as little as 0.20"),
        ([series("pca", None)], [], "no trend"),
    ],
)
def test_the_recommendation_follows_the_figures(summaries, other_rows, advice):
    assert advice in recommend(summaries, summaries + other_rows)


def test_counts_as_typed():
    assert parse_counts("8, 1 - 3,2 5..6", 20) == [1, 2, 3, 5, 6, 8]


@pytest.mark.slow
def test_all_methods_and_the_views_that_the_traffic_allows(cli, path):
    run = cli(
        "sweep-pcs",
        path,
        "--method",
        "all",
        "--views",
        "auto,all",
        "--components",
        "2",
        "--format",
        "json",
    )
    views = ["day", "estimated", "synthetic", "aggregated"]
    assert [(row["method"], row["view"]) for row in json.loads(run.out)["rows"]] == [
        ("cca", view) for view in views
    ] + [("pca", None)] + [("deep-cca", view) for view in views]
    assert "Left out cca with --views week" in run.err


def test_table_and_csv(cli, path):
    assert cli("sweep-pcs", path).out.splitlines()[-1].startswith("Use --method ")
    run = cli("sweep-pcs", path, "--components", "2", "--format", "csv", "--section", "limits")
    limits = {row["limit"] for row in csv.DictReader(run.out.splitlines())}
    assert limits == {"calibrated", "jackson-mudholkar", "box"}


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("flows", [1, 3])
@pytest.mark.slow
def test_tiny_networks(cli, tmp_path, flows, constant):
    tiny = TRAFFIC.with_flows(TRAFFIC.flows[:flows]).rows(0, TRAFFIC.bins_in("3D"))
    if constant:
        tiny = replace(tiny, values=np.full_like(tiny.values, 1e6))
    write_traffic(tiny, tmp_path / "tiny.parquet")
    run = cli(
        "sweep-pcs",
        tmp_path / "tiny.parquet",
        "--full",
        "--format",
        "json",
    )
    assert max(row["components"] for row in json.loads(run.out)["rows"]) <= max(1, flows - 1)
    assert "has room for" in run.err


@pytest.mark.parametrize(
    "flag", ["--components=0", "--components=9-2", "--method=lda", "--views=month", "--seed=-1"]
)
def test_typos_fail_before_reading(cli, flag):
    run = cli("sweep-pcs", "absent.parquet", flag)
    assert run.status == 2
    assert flag.split("=")[0] in run.err
