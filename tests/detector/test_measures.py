"""Floods and scans, which hardly show in bits."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import START, at

from tmanom.detector.options import DetectOptions
from tmanom.detector.settings import Settings
from tmanom.pipeline import detect_events
from tmanom.study.synth import synthesize

ONSET = 6 * 288 + 150


@pytest.fixture
def traffic():
    traffic, rng = (
        synthesize(nodes=6, days=8, incidents=0, start=START)[0],
        np.random.default_rng(0),
    )
    packets = traffic.values / 8 / rng.normal(800, 30, traffic.values.shape)
    flows = packets / rng.normal(40, 1, packets.shape)
    return replace(traffic, measures={"packets": np.float32(packets), "flows": np.float32(flows)})


def add(traffic, columns, packets, *, size, length, rows=slice(ONSET, ONSET + 8)):
    each = packets / len(columns)
    traffic.values[rows, columns] += 8 * size * each
    traffic.measures["packets"][rows, columns] += each
    traffic.measures["flows"][rows, columns] += each / length


def total(traffic, measure):
    return traffic.in_measure(measure).usual_total


def detected(traffic, **options):
    return detect_events(traffic, Settings.parse(DetectOptions(**options)), at(6))


def at_onset(traffic, **options):
    onset, end = traffic.time_of(ONSET), traffic.time_of(ONSET + 20)
    return [each for each in detected(traffic, **options).events if onset <= each.start < end]


def to(traffic, node):
    return [column for column, flow in enumerate(traffic.flows) if flow.destination == node]


def test_a_flood_is_one_event_in_packets_with_bits_beside(traffic):
    target, rate = traffic.nodes[2], total(traffic, "packets")
    add(traffic, to(traffic, target), rate, size=64, length=1000)
    (event,) = at_onset(traffic)
    assert (event.measure, event.kind, event.where) == ("packets", "many-to-one", f"to {target}")
    assert (event.end, event.outcome) == (traffic.time_of(ONSET + 8), "recovered")
    assert event.size == pytest.approx(rate, rel=0.1)
    row, columns = traffic.row_at(event.peak_time), to(traffic, target)
    assert event.observed_bps == pytest.approx(traffic.values[row, columns].sum())
    assert event.rates.expected_packet_bytes == pytest.approx(800, rel=0.1)
    assert "p/s" in event.summary and "mean size fell from" in event.summary


def test_a_scan_is_told_in_flows_and_unseen_in_bits(traffic):
    add(traffic, [7], total(traffic, "flows") / 2, size=60, length=1)
    (event,) = at_onset(traffic)
    assert (event.measure, event.flows[0].flow) == ("flows", traffic.flows[7])
    assert not at_onset(traffic.in_measure("bits"))


def test_a_bulk_transfer_is_told_in_bits_alone(traffic):
    add(traffic, [7], total(traffic, "bits") / 2 / 8 / 1400, size=1400, length=100_000)
    assert [event.measure for event in at_onset(traffic)] == ["bits"]


def test_a_least_size_binds_its_own_measure(traffic):
    add(traffic, [7], rate := total(traffic, "packets"), size=64, length=1000)
    assert [event.measure for event in at_onset(traffic, min_size="100G")] == ["packets"]
    assert not at_onset(traffic, min_size=f"100G,{2 * rate:.0f}pps,1Gfps")


def test_a_measure_may_begin_late_or_be_partly_missing(traffic):
    traffic.measures["packets"][: 4 * 288 + 100] = np.nan
    traffic.measures["packets"][:, :6] = traffic.measures["flows"][: 6 * 288 + 30] = np.nan
    add(traffic, [7], total(traffic, "packets"), size=64, length=1000)
    strong = [each for each in detected(traffic).events if each.peak_score > 5]
    assert [(each.start, each.measure) for each in strong] == [(traffic.time_of(ONSET), "packets")]


def test_a_measure_that_is_never_there_changes_no_score(traffic):
    empty = replace(traffic, measures={"packets": traffic.values * np.nan})
    assert detected(empty).scores.equals(detected(traffic.in_measure("bits")).scores)


def test_a_growing_flood_is_not_told_again_in_bits(traffic):
    rate = total(traffic, "packets")
    for step in range(18):
        add(traffic, [7], rate * 1.4**step / 100, size=64, length=1000, rows=ONSET + step)
    assert [event.measure for event in at_onset(traffic)] == ["packets"]
