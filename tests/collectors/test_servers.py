"""What Thanos, Mimir and VictoriaMetrics add to Prometheus's interface, on mocks."""

import json
import re

import pytest
from collected import bytes_of, read, read_in_tick, write
from services import HOST, serving

from tmanom.errors import InputError, UsageError

ASK = {"query": "rate(x[5m])", "start": "2026-01-01", "span": "10min", "unit": "bytes"}
WHOLE = {"A->B": [5, 5]}
UNAVAILABLE = "receive series from store-1: rpc error: code = Unavailable"


def reply(request, more=(), **extra):
    start, end, step = (int(request.params[name][0]) for name in ("start", "end", "step"))
    values = [[time, "5"] for time in [*range(start, end + 1, step), *more]]
    result = [{"metric": {"origin": "A", "destination": "B"}, "values": values}]
    return 200, json.dumps({"data": {"resultType": "matrix", "result": result}, **extra})


@pytest.mark.parametrize(
    "extra",
    [
        {"isPartial": True},
        {"warnings": [UNAVAILABLE]},
        {"warnings": ["No StoreAPIs matched for this query"]},
        {"warnings": ["receive series from Addr: 192.0.2.1:10901: EOF"]},
        {"warnings": ["dial tcp 192.0.2.1:9090: i/o timeout"]},
    ],
)
def test_a_partial_reply_is_refused_unless_it_is_asked_for(extra, caplog):
    with serving(lambda request: reply(request, **extra)) as address:
        with pytest.raises(InputError, match="partial reply"):
            read(address, **ASK)
        for wish in ("partial_response=true", "deny_partial_response=0"):
            assert bytes_of(read(f"{address}?{wish}", **ASK)) == WHOLE
    assert caplog.text.count("warns") == 2


def test_http_206_is_a_partial_reply():
    with serving(lambda request: (206, reply(request)[1])) as address:
        with pytest.raises(InputError, match=r"partial reply \(HTTP 206"):
            read(address, **ASK)
        assert bytes_of(read(f"{address}?partial_response=true", **ASK)) == WHOLE


def test_another_warning_is_passed_on_once(caplog):
    extra = {"isPartial": False, "warnings": ["metric might not be a counter"]}
    with serving(lambda request: reply(request, **extra)) as address:
        assert len(read(address, **ASK | {"span": "3d"})) == 864
    assert caplog.text.count("might not be a counter") == 1


def test_samples_that_were_not_asked_for_take_no_bin():
    with serving(lambda request: reply(request, more=[0, 4e9])) as address:
        assert bytes_of(read(address, **ASK)) == WHOLE


def test_the_parameters_of_the_address_go_with_each_request():
    requests = []
    with serving(lambda request: requests.append(request) or reply(request)) as address:
        source = f"{address}/select/0/prometheus/?extra_label=a%3Db&extra_label=c=d&dedup=true"
        read(source, **ASK | {"span": "2d"})
    expected = {"extra_label": ["a=b", "c=d"], "dedup": ["true"]}
    expected |= {"partial_response": ["false"], "deny_partial_response": ["1"]}
    assert len(requests) == 6
    for request in requests:
        assert request.path.startswith("/select/0/prometheus/api/v1/query_range?")
        assert {name: request.params[name] for name in expected} == expected


@pytest.mark.parametrize(
    "rest", ["password=hunter2", "a=1&authKey=hunter2", "access_token=hunter2", "step=hunter2"]
)
def test_secrets_and_our_own_parameters_are_refused(rest):
    with serving(reply) as address, pytest.raises(UsageError, match="cannot") as refusal:
        read(f"{address}/?{rest}", **ASK)
    assert "hunter2" not in str(refusal.value)


def test_a_tenant():
    def mimir(request):
        return reply(request) if request.headers["X-Scope-OrgID"] == "noc" else (401, "no org id")

    with serving(mimir) as address:
        assert bytes_of(read(address, **ASK, tenant="noc")) == WHOLE
        with pytest.raises(InputError, match="Give --tenant"):
            read(address, **ASK)
        with pytest.raises(UsageError, match="--tenant"):
            read(address, **ASK, tenant="noc\r\nOther: header")


@pytest.mark.parametrize(("secret", "header"), [("c:d", "Basic Yzpk"), ("abc", "Bearer abc")])
def test_credentials_come_before_netrc(tmp_path, monkeypatch, secret, header):
    monkeypatch.setenv("NETRC", str(write(tmp_path / "rc", f"machine {HOST} login a password b")))

    def guarded(request):
        return reply(request) if request.headers["Authorization"] == header else (401, "")

    with serving(guarded) as address:
        assert bytes_of(read(address, **ASK, credentials=write(tmp_path / "key", secret))) == WHOLE


@pytest.mark.parametrize(
    "numbers", [",5890752,5,0,0,1", "5890752,-7,5,0,0,1", "5890752,5890752,1e300,0,0,1", "<html>"]
)
def test_a_reply_that_clickhouse_cannot_have_summed(numbers):
    with (
        serving(lambda _: (200, f'0,"","A","A","B",1,{numbers}\n')) as address,
        pytest.raises(InputError, match="did not answer with sums"),
    ):
        read(address, preset="akvorado", start="2026-01-01")


@pytest.mark.parametrize(
    "sample",
    [[1767225900], [1, "5", 3], None, "x", [1767225900000, "5"], [0, "5"], [1767225900, None]],
)
def test_one_malformed_sample_is_named_and_counted_and_the_rest_is_read(sample):
    def answer(request):
        whole = json.loads(reply(request)[1])
        other = {
            "metric": {"origin": "B", "destination": "A"},
            "values": [[1767225900, "7"], [1767226200, "7"], sample],
        }
        whole["data"]["result"].append(other)
        return 200, json.dumps(whole)

    with serving(answer) as address:
        traffic, [reject] = read_in_tick(address, **ASK)
    assert bytes_of(traffic) == WHOLE | {"B->A": [7, 7]}
    assert reject.pieces == 1 and re.search('"origin": "B"|B->A', reject.message)
