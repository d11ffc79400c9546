"""Packets and flow counts in synthetic traffic, injected incidents and the studies."""

from dataclasses import replace

import numpy as np
import pytest

import tmanom
from tmanom.study.incidents import inject
from tmanom.study.synth import synthesize
from tmanom.traffic.aggregation import coarser_levels


@pytest.fixture(scope="module")
def calm():
    return synthesize(nodes=5, days=4, incidents=0, measures=["packets", "flows"])[0]


@pytest.fixture(scope="module")
def frame(calm):
    return calm.to_frame(with_measures=True)


def changes(before, after):
    return [
        after.in_measure(name).values.astype(float) - before.in_measure(name).values
        for name in ("bits", "packets", "flows")
    ]


def test_counts_are_those_of_real_packets_and_change_no_bit(calm):
    assert np.array_equal(calm.values, synthesize(nodes=5, days=4, incidents=0)[0].values)
    live, (packets, flows) = calm.values > 0, calm.measures.values()
    sizes = calm.values[live] / 8 / packets[live]
    assert 300 < sizes.min() < np.median(sizes) < 1100 < sizes.max() <= 1500.01
    assert (flows[live] < packets[live]).all()
    assert not packets[~live].any()


def test_synth_writes_measures_only_when_asked(cli, tmp_path):
    path, truth = tmp_path / "t.parquet", tmp_path / "truth.csv"
    command = "synth", "-o", path, "--truth", truth, "--nodes", 4, "--days", 3
    assert "Add --measures all" in cli(*command, "--kinds", "scan").err
    cli(*command, "--kinds", "all")
    assert truth.read_text().startswith("start,end,kind,flows,size_bps\n")
    assert tmanom.read(path, measures="all").shape[1] == 16
    cli(*command, "--kinds", "floods", "--measures", "packets", "--incidents", 4)
    assert ",packets," in truth.read_text() and "scan" not in truth.read_text()
    assert tmanom.read(path, measures="all").shape[1] == 32


@pytest.mark.parametrize(
    ("kind", "measure", "packet_bytes"),
    [("packet-flood", 1, (40, 120)), ("scan", 2, (40, 80)), ("bulk", 0, (1300, 1500))],
)
def test_a_flood_has_its_size_in_its_own_measure(calm, kind, measure, packet_bytes):
    changed, [incident] = inject(calm, seed=1, kinds=[kind], count=1, sizes=(0.5, 0.5))
    added = changes(calm, changed)
    assert added[measure].sum(axis=1).max() == pytest.approx(incident.size, rel=1e-3)
    total = calm.in_measure(incident.measure).usual_total
    assert incident.size == pytest.approx(total / 2, rel=0.02)
    assert added[0].sum(axis=1).max() == pytest.approx(incident.size_bps, rel=1e-3)
    assert packet_bytes[0] < added[0].sum() / 8 / added[1].sum() < packet_bytes[1]


@pytest.mark.parametrize("kind", ["drop", "small-outage", "spike", "many-to-one"])
def test_other_incidents_take_their_packets_and_flows_along(calm, kind):
    changed, [_] = inject(calm, seed=2, kinds=[kind], count=1)
    bits, packets, flows = changes(calm, changed)
    assert np.array_equal(np.sign(bits), np.sign(flows))
    assert 400 < bits.sum() / 8 / packets.sum() < 1500


def test_a_flood_lands_only_where_its_measure_is_known(calm):
    packets = calm.measures["packets"].copy()
    packets[:, :20] = np.nan
    partial = replace(calm, measures={"packets": packets})
    changed, incidents = inject(partial, seed=0, kinds=["packet-flood"])
    assert {flow.origin for each in incidents for flow in each.flows} == {"pop05"}
    assert np.isnan(changed.measures["packets"][:, :20]).all()


def test_the_levels_of_a_sweep_keep_the_measures(calm):
    coarse = coarser_levels(calm, None)["ingress"](calm)
    assert coarse.in_measure("flows").usual_total == pytest.approx(
        calm.in_measure("flows").usual_total, rel=1e-4
    )


def test_evaluate_injects_floods_which_bits_alone_miss(frame):
    options = {"rounds": 1, "sizes": "50%", "kinds": "scan"}
    found = tmanom.evaluate(frame, **options)
    recall = {row["method"]: row["recall"] for row in found.rows}
    assert min(recall["cca"], recall["ewma-band"]) > 0.7 > 0.3 > recall["pca"]
    assert found.record()["measures"] == ["bits", "packets", "flows"]
    assert {row["from_share"] for row in found.sizes} == {0.16}
    with pytest.raises(tmanom.UsageError, match="--flow-counts"):
        tmanom.evaluate(frame, measures="bits", **options)


@pytest.mark.slow
def test_a_classifier_learns_floods_or_else_leaves_them_unknown(tmp_path, monkeypatch, frame):
    monkeypatch.setattr("tmanom.classifier.examples._INCIDENTS", 70)
    flooded, _ = tmanom.synth(
        nodes=5, days=4, seed=3, incidents=4, measures="all", kinds="packet-flood,scan"
    )

    def labels(**options):
        tmanom.classify(frame, save=tmp_path / "model.json", **options)
        events = tmanom.detect(flooded, model=tmp_path / "model.json").events
        return {(each.measure, each.label) for each in events if each.rates and each.peak_score > 2}

    assert labels() >= {("packets", "packet-flood"), ("flows", "scan")}
    assert labels(measures="bits") == {("packets", "unknown"), ("flows", "unknown")}
