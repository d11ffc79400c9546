"""Artefacts of polling, on the real Prometheus and VictoriaMetrics. None may look like traffic."""

import json

import pytest
import services
from collected import MIDNIGHT, bytes_of, read, write

from tmanom.errors import InputError

HOUR = {"start": "2026-01-01", "span": "1h"}
FLOW = '{origin="A",destination="B"}'
PORT = 'ifHCOutOctets{{instance="lon",ifName="xe-0/0/0",ifAlias="{}"}}'
POLLS = range(-583, 4200, 300)
MINUTES = range(-583, 4200, 60)


def counter(times):
    return [(time, 1000 * (time + 10**6)) for time in times]


SERIES = {
    f"missed_bytes_total{FLOW}": counter(time for time in POLLS if time != 1517),
    f"cached_bytes_total{FLOW}": [(t, n - 300_000 * (t == 1517)) for t, n in counter(POLLS)],
    f"stopped_bytes_total{FLOW}": [(t, min(n, 1_001_517_000)) for t, n in counter(POLLS)],
    f"paused_bytes_total{FLOW}": counter(time for time in MINUTES if not 1300 < time < 2850),
    PORT.format("to par"): counter(time for time in MINUTES if time < 1900),
    PORT.format("to Paris"): counter(time for time in MINUTES if time > 1900),
}


@pytest.fixture(scope="module", params=["prometheus", "victoria_metrics"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    lines = (
        f"{name} {value} {MIDNIGHT + time}" for name, own in SERIES.items() for time, value in own
    )
    with getattr(services, request.param)(
        folder, write(folder / "samples", *lines, "# EOF")
    ) as url:
        yield url


def sizes(server, query, **options):
    [own] = bytes_of(read(server, query=query, **HOUR, **options)).values()
    return own


@pytest.mark.parametrize("name", ["missed_bytes_total", "cached_bytes_total"])
@pytest.mark.parametrize(
    "query", ["{}", "irate({}[15m])", "sum by (origin, destination) (irate({}[15m]))"]
)
def test_a_bad_poll_gives_missing_bins_or_the_true_rate(server, query, name):
    found = sizes(server, query.format(name))
    assert set(found) <= {300_000, None} and found.count(300_000) >= 9


@pytest.mark.parametrize("server", ["victoria_metrics"], indirect=True)
@pytest.mark.parametrize(
    "query", ["rate({}[5m])", "rate({})", "sum by (origin, destination) (rate({}[5m]))"]
)
def test_an_empty_range_is_no_rate_of_zero(server, query):
    found = sizes(server, query.format("missed_bytes_total"))
    assert set(found) <= {300_000, None} and found.count(300_000) >= 10


@pytest.mark.parametrize("span", ["50min", "1h"])
def test_a_range_that_polls_fill_in_part_is_no_drop(server, span):
    traffic = read(server, query="rate(paused_bytes_total[5m])", **HOUR | {"span": span})
    assert set(bytes_of(traffic)["A->B"]) <= {300_000, None}


@pytest.mark.parametrize("query", ["stopped_bytes_total", "irate(stopped_bytes_total[15m])"])
def test_an_outage_is_still_zero(server, query):
    assert sizes(server, query)[-5:] == [0] * 5


@pytest.mark.parametrize("query", ["ifHCOutOctets", "rate(ifHCOutOctets[5m])"])
def test_series_that_follow_one_another_are_joined(server, query):
    found = sizes(server, query, links=True)
    assert set(found) <= {300_000, None} and found.count(300_000) >= 10


def test_a_busy_server_is_asked_again_when_it_says(monkeypatch):
    pauses, series = (
        [],
        {"metric": {"origin": "A", "destination": "B"}, "values": [[MIDNIGHT + 300, "8"]]},
    )
    monkeypatch.setattr("tmanom.web.time.sleep", pauses.append)

    def answer(request):
        if len(pauses) >= 2 and request.params["query"] != ["never[5m]"]:
            return 200, json.dumps({"data": {"resultType": "matrix", "result": [series]}})
        return request.wfile.write(b"HTTP/1.0 429 Busy\r\nRetry-After: 1\r\n\r\n") and None

    with services.serving(answer) as address:
        assert sizes(address, "max_over_time(bps[5m])") == [300]
        assert pauses == [1, 1]
        with pytest.raises(InputError, match="limits how much may be asked"):
            sizes(address, "never[5m]")
