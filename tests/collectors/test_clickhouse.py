from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import requests
import services
from collected import MIDNIGHT, assert_same, assert_same_events, bytes_of, read, write

from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_traffic
from tmanom.study.synth import synthesize

AKVORADO = {"preset": "akvorado", "start": "2024-01-01", "span": "14d"}
ODD = "it's`odd\\"
OWN = {
    "table": "default.own-flows",
    "time_column": "began",
    "end_column": "ended",
    "origin_column": "destination",
    "destination_column": "to`\\",
    "bytes_column": "size",
    "start": "2026-01-01",
    "span": "10min",
}


@pytest.fixture(scope="module")
def traffic():
    """Whole thousands of bytes in each bin, which sampling at 1 in 1000 can hold."""
    matrix, _ = synthesize(nodes=4, days=14, start=pd.Timestamp("2024-01-01", tz="UTC"))
    thousands = np.round(matrix.values.astype(float) * 300 / 8000)
    return replace(matrix, values=(thousands * 8000 / 300).astype(np.float32))


@pytest.fixture(scope="module")
def server(tmp_path_factory, traffic):
    rows = [
        f"{int(time.timestamp())},{flow.origin},{flow.destination},{boundary},{size},{rate}"
        for time, values in zip(traffic.times, traffic.values.tolist(), strict=True)
        for flow, bps in zip(traffic.flows, values, strict=True)
        for boundary, size, rate in [
            ("external", round(bps * 300 / 8000), 1000),
            ("internal", 9, 9),
        ]
    ]
    odd = ODD.replace("\\", "\\\\").replace("'", "\\'")
    statements = [
        """CREATE TABLE flows_5m0s (
            TimeReceived DateTime, ExporterSite String, DstNetSite String,
            InIfBoundary Enum8('undefined' = 0, 'external' = 1, 'internal' = 2),
            Bytes UInt64, SamplingRate UInt64
        ) ENGINE = MergeTree ORDER BY TimeReceived""",
        "INSERT INTO flows_5m0s FORMAT CSV\n" + "\n".join(rows),
        r"""CREATE TABLE `own-flows` (
            began DateTime, ended DateTime, destination String,
            `to\`\\` Nullable(UInt32), size UInt32
        ) ENGINE = Memory""",
        f"""INSERT INTO `own-flows` VALUES
            ({MIDNIGHT - 300}, {MIDNIGHT + 900}, '{odd}', 64500, 400),
            ({MIDNIGHT}, 0, 'B', NULL, 7)""",
    ]
    with services.clickhouse(tmp_path_factory.mktemp("clickhouse")) as url:
        for statement in statements:
            reply = requests.post(url, statement.encode(), timeout=60)
            assert reply.ok, reply.text
        yield url


def test_akvorado_counts_sampled_traffic_once(server, traffic):
    assert_same(read(server, **AKVORADO), traffic)


def test_the_same_events_as_from_parquet(server, traffic, cli, tmp_path):
    flags = [each for name, value in AKVORADO.items() for each in (f"--{name}", value)]
    assert_same_events(cli, traffic, tmp_path, server, *flags)


def test_a_tick_asks_for_its_own_bins(server, traffic):
    span = {"since": traffic.time_of(7), "until": traffic.time_of(9)}
    assert_same(read_traffic([server], ReadOptions(preset="akvorado"), **span), traffic.rows(7, 9))


def test_any_table_with_long_flows_and_awkward_names(server):
    assert bytes_of(read(server, **OWN)) == {"B->unmapped": [7, None], f"{ODD}->64500": [100, 100]}
    assert bytes_of(read(server, **OWN, where=[f"destination={ODD}"])) == {
        f"{ODD}->64500": [100, 100]
    }


def test_a_read_only_user_signs_in_from_a_file(server, traffic, tmp_path):
    secret = write(tmp_path / "secret", f"reader:{services.CLICKHOUSE_PASSWORD}")
    assert_same(read(server, **AKVORADO, credentials=secret), traffic)


def test_a_wrong_password_is_not_shown(server, monkeypatch):
    monkeypatch.setenv("TMANOM_CREDENTIALS", "reader:hunter2")
    with pytest.raises(InputError, match="does not accept the credentials") as refusal:
        read(server, **AKVORADO)
    assert "hunter2" not in str(refusal.value)


def test_a_password_in_the_address_is_refused_and_not_shown(server):
    with pytest.raises(UsageError, match="TMANOM_CREDENTIALS") as refusal:
        read(server.replace("//", "//reader:hunter2@"), **AKVORADO)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (OWN | {"table": "missing"}, InputError, "default.missing"),
        (OWN | {"bytes_column": None}, UsageError, "--bytes-column"),
        (OWN | {"start": "2020-01-01"}, NoRowsError, "no flow record"),
        (AKVORADO | {"step": "1min"}, UsageError, "multiple of 5min"),
    ],
)
def test_a_wrong_question_gets_a_clear_error(server, options, error, message):
    with pytest.raises(error, match=message):
        read(server, **options)
