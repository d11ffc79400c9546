import json

import numpy as np
import pandas as pd
import pytest
import requests
import services
from collected import MIDNIGHT, assert_same, assert_same_events, bytes_of, read, read_in_tick, write

from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_traffic
from tmanom.study.synth import synthesize

START = pd.Timestamp("2024-01-01", tz="UTC")
SPAN = {"start": "2024-01-01", "span": "42d"}
HOUR = {"start": "2024-01-01", "span": "1h"}
LABELS = '{origin="A",destination="B"}'


@pytest.fixture(scope="module")
def traffic():
    matrix, _ = synthesize(nodes=3, days=42, start=START)
    matrix.values[100:103, 1] = np.nan
    return matrix


def counter(skipped, reset=10_000):
    """1000 bytes a second, scraped each minute at 17 seconds past."""
    seconds = [each for each in range(-43, 3700, 60) if each // 60 not in skipped]
    return [(each, 1000 * (each - reset if each > reset else each + 10**6)) for each in seconds]


@pytest.fixture(scope="module")
def server(tmp_path_factory, traffic):
    series = {
        f'bps{{origin="{flow.origin}",destination="{flow.destination}"}}': [
            (row * 300, value) for row, value in enumerate(column.tolist()) if not np.isnan(value)
        ]
        for flow, column in zip(traffic.flows, traffic.values.T, strict=True)
    }
    series[f"late{LABELS}"] = counter(skipped={9})
    series[f"down{LABELS}"] = counter(skipped=range(15, 20), reset=2500)
    series[f"slow{LABELS}"] = [(each, 1000 * each) for each in range(17, 3700, 300)]
    burst = [(each, 8.0 * (each == 1500)) for each in range(0, 3700, 300)]
    series |= {f"{name}{LABELS}": burst for name in ("job:x:rate5m", "recorded")}
    folder = tmp_path_factory.mktemp("prometheus")
    lines = (
        f"{name} {value} {START.timestamp() + time}"
        for name, samples in series.items()
        for time, value in samples
    )
    with services.prometheus(folder, write(folder / "backfill", *lines, "# EOF")) as url:
        yield url


@pytest.mark.slow
def test_more_points_than_one_reply_holds_give_the_same_matrix(server, traffic):
    assert len(traffic) > 11_000
    assert_same(read(server, query="bps", **SPAN), traffic, rtol=0)


@pytest.mark.slow
def test_the_same_events_as_from_parquet(server, traffic, cli, tmp_path):
    flags = ["--query", "bps", "--start", SPAN["start"], "--span", SPAN["span"]]
    assert_same_events(cli, traffic, tmp_path, server, *flags)


def test_a_tick_asks_for_its_own_bins(server, traffic):
    span = {"since": traffic.time_of(7), "until": traffic.time_of(8)}
    assert_same(read_traffic([server], ReadOptions(query="bps"), **span), traffic.rows(7, 8))


def test_a_missed_scrape_leaves_a_counter_its_true_rate(server):
    assert bytes_of(read(server, query="late", counters=True, **HOUR)) == {"A->B": [300_000] * 12}


def test_a_missed_poll_and_a_reset_are_gaps_with_no_spike(server):
    sizes = bytes_of(read(server, query="down", counters=True, **HOUR))["A->B"]
    assert sizes == [None if row in (3, 4, 8) else 300_000 for row in range(12)]


def test_a_rate_belongs_to_the_bin_that_it_looks_back_on(server):
    sizes = bytes_of(read(server, query="rate(down[5m])", unit="B/s", **HOUR))["A->B"]
    assert sizes[:5] == [300_000] * 3 + [None, 300_000]


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({"query": "job:x:rate5m"}, 4),
        ({"query": "job:x:rate5m", "sample_time": "start"}, 5),
        ({"query": "recorded", "sample_time": "end"}, 4),
        ({"query": "recorded # not [5m]"}, 5),
    ],
)
def test_a_recorded_rate_belongs_to_the_bin_before_its_time(server, options, row):
    assert np.flatnonzero(read(server, **options, **HOUR).values).tolist() == [row]


@pytest.mark.parametrize(
    "options", [{"query": "irate(slow[15m])", "unit": "B/s"}, {"query": "slow", "counters": True}]
)
def test_both_remedies_for_slow_polls(server, options):
    assert set(bytes_of(read(server, **options, **HOUR))["A->B"]) == {300_000}


def test_arithmetic_on_a_counter_gets_a_warning(server, caplog):
    read(server, query='(late{origin!="sum(}"})', counters=True, **HOUR)
    assert "bare counter" not in caplog.text
    read(server, query="late * 8", counters=True, **HOUR)
    assert "bare counter" in caplog.text


def test_an_infinite_sample_is_missing(server, caplog):
    sizes = bytes_of(read(server, query="8 / (8 - recorded)", unit="bytes", **HOUR))["A->B"]
    assert sizes == [None if row == 5 else 1 for row in range(12)]
    assert caplog.text.count("traffic cannot be infinite") == 1


def test_a_saved_reply_is_read_like_the_server(server, traffic, tmp_path):
    span = {"start": START.timestamp(), "end": traffic.time_of(49).timestamp(), "step": 300}
    reply = requests.get(f"{server}/api/v1/query_range", {"query": "bps", **span}, timeout=30)
    assert_same(read(write(tmp_path / "reply.json", reply.text)), traffic.rows(0, 50))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"query": "bps{"}, InputError, "HTTP 400.*parse error"),
        ({"query": "nothing"}, NoRowsError, "no series"),
        ({"query": "bps", "series_labels": "src,dst"}, InputError, "--series-labels"),
        ({"query": '{__name__=~"late|down"}'}, InputError, r"sum by \(origin, destination\)"),
        ({"query": "rate(late[5m])", "counters": True}, UsageError, "already gives rates"),
        ({"query": "sum by (origin) (late)", "counters": True}, UsageError, r"\(rate\("),
        ({"query": "MAX(late) without (a)", "counters": True}, UsageError, r"\(rate\("),
        ({"query": "sum(rate(slow[4m]))"}, NoRowsError, "two samples.*--counters"),
        ({}, UsageError, "--query"),
    ],
)
def test_a_wrong_question_gets_a_clear_error(server, options, error, message):
    with pytest.raises(error, match=message):
        read(server, **options, **HOUR)


def saved(path, *series, **extra):
    result = [
        {
            "metric": {"origin": origin, "destination": "B"},
            "values": list(zip(times, values, strict=True)),
        }
        for origin, times, values in series
    ]
    reply = {"status": "success", "data": {"resultType": "matrix", "result": result}, **extra}
    return write(path, json.dumps(reply))


def test_a_reply_with_nan_uneven_series_and_warnings(tmp_path, caplog):
    times = [MIDNIGHT, MIDNIGHT + 300, MIDNIGHT + 600]
    series = [("A", times, ["1", "NaN", "3"]), ("C", times[1:], ["5", "6"])]
    path = saved(tmp_path / "reply", *series, warnings=["a store is down"])
    assert bytes_of(read(path, unit="bytes")) == {"A->B": [1, None, 3], "C->B": [None, 5, 6]}
    assert "a store is down" in caplog.text
    nodes = write(tmp_path / "nodes", "A,X", "C,X")
    assert bytes_of(read(path, unit="bytes", node_map=nodes)) == {"X->unmapped": [1, 5, 9]}
    assert "100% of the traffic could not be mapped" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"status":"error","errorType":"timeout","error":"too slow"}', "too slow"),
        ('{"isPartial":true,"data":{"resultType":"matrix","result":[]}}', "partial reply"),
        ('{"data":{"resultType":"vector","result":[]}}', "one instant"),
        ('{"data":{"resultType":"matrix","result":[{"met', "not a whole reply"),
    ],
)
def test_a_bad_reply_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "reply.json", text))


def test_a_saved_rate_moves_by_its_own_step(tmp_path):
    path = saved(tmp_path / "reply", ("A", [MIDNIGHT + 60, MIDNIGHT + 120], ["1", "2"]))
    assert read(path, query="rate(x[1m])").start.timestamp() == MIDNIGHT


def test_a_tick_leaves_out_bad_series_and_samples(tmp_path):
    times = [MIDNIGHT, MIDNIGHT + 300, MIDNIGHT + 600]
    series = [("A", times, ["1", "x", "-3"]), ("", times, "123"), ("C", times, "456")]
    path = saved(tmp_path / "reply", *series, ("C", times[:1], "4"))
    traffic, rejects = read_in_tick(path, unit="bytes")
    assert bytes_of(traffic) == {"A->B": [1, None, None], "C->B": [None, 5, 6]}
    assert [reject.pieces for reject in rejects] == [1, 2]
