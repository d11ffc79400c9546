from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import requests
import services
from collected import (
    MIDNIGHT,
    assert_same,
    assert_same_events,
    bytes_of,
    current_clickhouse,
    read,
    write,
)

from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_traffic
from tmanom.study.synth import synthesize

AKVORADO = {"preset": "akvorado", "start": "2024-01-01", "span": "14d"}
DIRECTED = [("r1", 100, "ingress"), ("r1", 100, "egress"), ("r2", 20, "egress")]
DIRECTED += [("r3", 3, "undefined")]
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
def statements(traffic):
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
    return [
        """CREATE TABLE flows_5m0s (
            TimeReceived DateTime, ExporterSite String, DstNetSite String,
            InIfBoundary Enum8('undefined' = 0, 'external' = 1, 'internal' = 2),
            Bytes UInt64, SamplingRate UInt64
        ) ENGINE = MergeTree ORDER BY TimeReceived""",
        "INSERT INTO flows_5m0s FORMAT CSV\n" + "\n".join(rows),
        "CREATE TABLE flows_1h0m0s AS flows_5m0s",
        f"INSERT INTO flows_1h0m0s VALUES ({MIDNIGHT}, 'A', 'B', 'external', 450, 1)",
        r"""CREATE TABLE `own-flows` (
            began DateTime, ended DateTime, destination String,
            `to\`\\` Nullable(UInt32), size UInt32
        ) ENGINE = Memory""",
        f"""INSERT INTO `own-flows` VALUES
            ({MIDNIGHT - 300}, {MIDNIGHT + 900}, '{odd}', 64500, 400),
            ({MIDNIGHT}, 0, 'B', NULL, 7)""",
        """CREATE TABLE directed (
            TimeReceived DateTime, ExporterName String, ExporterSite String, DstNetSite String,
            InIfBoundary String, Bytes UInt64, SamplingRate UInt64,
            FlowDirection Enum8('undefined' = 0, 'ingress' = 1, 'egress' = 2)
        ) ENGINE = Memory""",
        "INSERT INTO directed FORMAT CSV\n"
        + "".join(
            f"{MIDNIGHT},{exporter},A,B,external,{size},1,{direction}\n"
            for exporter, size, direction in DIRECTED
        ),
    ]


@pytest.fixture(scope="module")
def old_server(tmp_path_factory, statements):
    with services.clickhouse(tmp_path_factory.mktemp("clickhouse")) as url:
        for statement in statements:
            reply = requests.post(url, statement.encode(), timeout=60)
            assert reply.ok, reply.text
        yield url


@pytest.fixture(scope="module")
def current(statements):
    with current_clickhouse() as (url, session):
        for statement in statements:
            session.query(statement)
        yield url, session


@pytest.fixture(params=["old", "current"])
def server(request):
    if request.param == "old":
        return request.getfixturevalue("old_server")
    return request.getfixturevalue("current")[0]


def test_akvorado_counts_sampled_traffic_once(server, traffic):
    assert_same(read(server, **AKVORADO), traffic)


@pytest.mark.slow
def test_the_same_events_as_from_parquet(old_server, traffic, cli, tmp_path):
    flags = [each for name, value in AKVORADO.items() for each in (f"--{name}", value)]
    assert_same_events(cli, traffic, tmp_path, old_server, *flags)


def test_a_tick_asks_for_its_own_bins(server, traffic):
    span = {"since": traffic.time_of(7), "until": traffic.time_of(9)}
    assert_same(read_traffic([server], ReadOptions(preset="akvorado"), **span), traffic.rows(7, 9))


def test_the_step_comes_from_a_roll_up_and_must_be_a_multiple_of_it(server):
    hourly = {"preset": "akvorado", "table": "flows_1h0m0s", "start": "2026-01-01", "span": "1d"}
    traffic = read(server, **hourly)
    assert (traffic.step, traffic.values.tolist()) == (pd.Timedelta("1h"), [[1]])
    with pytest.raises(UsageError, match="multiple of 60min"):
        read(server, **hourly, step="90min")


def test_any_table_with_long_flows_and_awkward_names(server):
    assert bytes_of(read(server, **OWN)) == {"B->unmapped": [7, None], f"{ODD}->64500": [100, 100]}
    assert bytes_of(read(server, **OWN, where=[f"destination={ODD}"])) == {
        f"{ODD}->64500": [100, 100]
    }


@pytest.mark.parametrize(
    ("where", "size"), [(None, 123), (["FlowDirection!=egress"], 103), (["ExporterName=r1"], 100)]
)
def test_traffic_sampled_in_both_directions_counts_once(server, where, size):
    options = AKVORADO | {"table": "directed", "start": "2026-01-01", "where": where}
    assert bytes_of(read(server, **options)) == {"A->B": [size]}


@pytest.fixture(scope="module")
def typed(current):
    """Akvorado's own types, and records whose times or sizes cannot be right."""
    url, session = current
    session.query("SET allow_suspicious_low_cardinality_types = 1")
    session.query("""CREATE TABLE typed (
        TimeReceived DateTime64(3, 'Asia/Tokyo'), Began DateTime, DstAS UInt32,
        ExporterAddress LowCardinality(IPv6), FlowDirection Enum8('ingress' = 1, 'egress' = 2),
        InIfBoundary LowCardinality(String), Bytes Int64, SamplingRate UInt64
    ) ENGINE = MergeTree ORDER BY TimeReceived""")
    rows = [(MIDNIGHT, "192.0.2.1", 5), (MIDNIGHT, "2001:db8::1", 7)]
    rows += [(0, "192.0.2.8", 9), (MIDNIGHT, "192.0.2.9", -1)]
    for began, exporter, size in rows:
        session.query(f"""INSERT INTO typed VALUES
            ({MIDNIGHT + 9}.5, {began}, 64500, '{exporter}', 'ingress', 'external', {size}, 1)""")
    columns = {"origin_column": "ExporterAddress", "destination_column": "DstAS"}
    columns |= {"time_column": "Began", "end_column": "TimeReceived", "received_column": "none"}
    options = AKVORADO | columns | {"table": "typed", "start": "2026-01-01"}
    return lambda *where: bytes_of(read(url, **options, where=list(where)))


def test_an_address_matches_in_any_spelling(typed):
    assert typed("ExporterAddress=192.0.2.1", "DstAS=AS64500") == {"192.0.2.1->64500": [5]}
    assert typed("ExporterAddress!=192.0.2.1") == {"2001:db8::1->64500": [7]}
    assert typed("ExporterAddress=2001:DB8:0::1") == {"2001:db8::1->64500": [7]}


def test_impossible_records_are_left_out_and_named(typed, caplog):
    assert typed() == {"192.0.2.1->64500": [5], "2001:db8::1->64500": [7]}
    assert "192.0.2.8, with no time" in caplog.text
    assert "192.0.2.9, with an impossible size" in caplog.text


def test_a_read_only_user_signs_in_from_a_file(old_server, traffic, tmp_path):
    secret = write(tmp_path / "secret", f"reader:{services.CLICKHOUSE_PASSWORD}")
    assert_same(read(old_server, **AKVORADO, credentials=secret), traffic)


def test_a_token_is_not_what_clickhouse_takes(old_server, monkeypatch):
    monkeypatch.setenv("TMANOM_CREDENTIALS", "hunter2")
    with pytest.raises(InputError, match="Put USER:PASSWORD in"):
        read(old_server, **AKVORADO)


def test_a_wrong_password_is_not_shown(old_server, monkeypatch):
    monkeypatch.setenv("TMANOM_CREDENTIALS", "reader:hunter2")
    with pytest.raises(InputError, match="does not accept the credentials") as refusal:
        read(old_server, **AKVORADO)
    assert "hunter2" not in str(refusal.value)


def test_a_password_in_the_address_is_refused_and_not_shown(old_server):
    with pytest.raises(UsageError, match="TMANOM_CREDENTIALS") as refusal:
        read(old_server.replace("//", "//reader:hunter2@"), **AKVORADO)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (OWN | {"table": "missing"}, InputError, "missing"),
        (OWN | {"bytes_column": None}, UsageError, "--bytes-column"),
        (OWN | {"start": "2020-01-01"}, NoRowsError, "no flow record"),
        (AKVORADO | {"step": "1min"}, UsageError, "multiple of 5min"),
    ],
)
def test_a_wrong_question_gets_a_clear_error(server, options, error, message):
    with pytest.raises(error, match=message):
        read(server, **options)
