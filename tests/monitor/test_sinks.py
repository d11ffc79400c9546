import json
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest
import requests
import services
from ticking import CLOSED, FIRST, SPIKE, STEP, told, traffic

HOUR = pd.Timedelta(hours=1)
RULES = Path(__file__).parents[2] / "docs/alert-rules.yml"


@contextmanager
def _hook(*refusals):
    """Yield an address that refuses with those statuses first, and the bodies that it took."""
    taken, statuses = [], list(refusals)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not statuses:
                taken.append(body)
            self.send_response(statuses.pop(0) if statuses else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer((services.HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{services.HOST}:{server.server_port}/s3cret", taken
        finally:
            server.shutdown()


def _alerts(url):
    return requests.get(f"{url}/api/v2/alerts", timeout=5).json()


def test_an_alert_fires_keeps_firing_and_resolves(started, tmp_path):
    with services.alertmanager(tmp_path) as url, _hook(500, 500, 500, 500) as (other, taken):
        started.flags += ["--alertmanager", other, "--alertmanager", url]
        seen = []
        for bins in range(1, 5):
            started.run(SPIKE + bins * STEP)
            [alert] = _alerts(url)
            seen.append(alert)
        assert len({each["fingerprint"] for each in seen}) == 1
        assert seen[-1]["updatedAt"] > seen[0]["updatedAt"]
        assert pd.Timestamp(alert["startsAt"]) == SPIKE
        assert pd.Timestamp(alert["endsAt"]) > pd.Timestamp.now("UTC") + 3 * STEP
        assert alert["labels"]["where"] == "pop01->pop02"
        assert told(started.tick(CLOSED)) == [("closed", "spike")]
        assert _alerts(url) == []
    # The member that was down hears of it late, and as firing, or it would tell nobody.
    assert pd.Timestamp(taken[0][0]["endsAt"]) > pd.Timestamp.now("UTC")


def test_the_metrics_are_scraped(noc, tmp_path):
    noc.save(traffic().rename(columns=lambda name: name.replace("pop02", 'a"\\b')))
    noc.flags += ["--textfile", noc.folder / "tmanom.prom"]
    noc.ticks(FIRST, SPIKE + STEP, every=7 * STEP)
    assert (noc.folder / "tmanom.prom").stat().st_mode & 0o777 == 0o644
    with services.node_exporter(noc.folder) as url:
        page = requests.get(f"{url}/metrics", timeout=5).text
    samples = dict(line.rsplit(" ", 1) for line in page.splitlines() if line[0] != "#")
    assert samples["node_textfile_scrape_error"] == "0"
    assert samples['tmanom_open_events{monitor="tmanom"}'] == "1"
    last_bin = samples['tmanom_last_bin_timestamp_seconds{monitor="tmanom"}']
    assert float(last_bin) == (SPIKE + STEP).timestamp()
    assert r'where="pop01->a\"\\b"' in page
    used = re.findall(r"tmanom_\w+", RULES.read_text())
    assert used and all(f"TYPE {name} " in page for name in used)


def test_two_monitors_on_one_host_keep_their_series_apart(started, tmp_path):
    for name in ("flows", "links"):
        started.tick(SPIKE + STEP, "--textfile", tmp_path / f"{name}.prom")
    with services.node_exporter(tmp_path) as url:
        page = requests.get(f"{url}/metrics", timeout=5).text
    assert "node_textfile_scrape_error 0" in page
    for name in ("flows", "links"):
        assert f'tmanom_last_success_timestamp_seconds{{monitor="{name}"}}' in page


@pytest.mark.parametrize(("minutes", "noticed_after"), [(5, 40), (60, 190)])
def test_promtool_accepts_the_rules_and_they_notice_a_stop(noc, tmp_path, minutes, noticed_after):
    """One monitor ticks once a bin for four hours, and then stops. Another goes on."""
    noc.save(traffic().resample(f"{minutes}min").mean())
    noc.run(FIRST, "--textfile", tmp_path / "a.prom")
    [limit] = re.findall(r"(?m)^tmanom_max_idle_seconds\S* (.*)", (tmp_path / "a.prom").read_text())
    ticks = " ".join(str(60 * min(minute // minutes * minutes, 240)) for minute in range(500))
    series = {
        'tmanom_last_success_timestamp_seconds{monitor="a"}': ticks,
        'tmanom_last_success_timestamp_seconds{monitor="b"}': "0+60x500",
        'tmanom_max_idle_seconds{monitor="a"}': f"{limit}x500",
        'tmanom_max_idle_seconds{monitor="b"}': f"{limit}x500",
    }
    fired = 'count_over_time(ALERTS{alertname="TmanomStopped", alertstate="firing"}[9h])'
    counts = {240 + minutes: 0, 240 + noticed_after: 1}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": f"count({fired}) or vector(0)",
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": "{}", "value": count}],
            }
            for minute, count in counts.items()
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool = services.program("promtool")
    subprocess.run([promtool, "check", "rules", RULES], check=True, capture_output=True)
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yml"], check=True)


def test_sinks_that_fail_stop_no_other(started, tmp_path):
    (tmp_path / "hook").write_bytes(b"\xff\xfe\0")
    with _hook(400) as (refusing, _), _hook() as (working, taken):
        flags = ["--alertmanager", refusing, "--alertmanager", working]
        flags += ["--webhook-file", tmp_path / "hook", "--textfile", tmp_path / "hook/t.prom"]
        run = started.run(SPIKE + STEP, *flags)
    assert (run.status, run.err.count("warning:"), len(taken)) == (0, 3, 1)
    assert "pop01->pop02" in run.out


def test_a_dead_webhook_is_named_once_and_gets_everything_later(started, monkeypatch):
    with _hook(500, 503, 429) as (url, taken):
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", url)
        run = started.run(SPIKE + STEP)
        assert run.status == 0 and "HTTP 500" in run.err and "s3cret" not in run.err
        assert started.run(SPIKE + 2 * STEP) == (0, "", "")
        assert started.listed("--status")["undelivered"] == {"webhook": 1}
        started.ticks(CLOSED, CLOSED + STEP)
    assert [told(each["events"]) for each in taken] == [[("opened", "spike"), ("closed", "spike")]]
    assert b"s3cret" not in (started.state / "monitor.sqlite").read_bytes()


@pytest.mark.parametrize(("form", "flow"), [("slack", "pop01-&gt;"), ("mattermost", "pop01->")])
def test_names_stay_text_in_a_chat(noc, tmp_path, form, flow):
    noc.save(traffic().rename(columns=lambda name: name.replace("pop02", "`@channel" + "x" * 400)))
    with _hook() as (url, taken):
        (tmp_path / "hook").write_text(url + "\n")
        noc.flags += ["--webhook-file", tmp_path / "hook", "--webhook-format", form]
        noc.ticks(FIRST, SPIKE + STEP, every=7 * STEP)
    text = taken[0]["text"]
    assert flow in text and "@channel" not in text and text.count("`") == 4 and len(text) < 700


@pytest.mark.parametrize(
    "flags",
    [
        ("--webhook-format", "slack"),
        ("--webhook-file", "https://hooks.invalid/s3cret"),
        ("--alertmanager", "http://user:s3cret@alerts.invalid"),
        ("--textfile", "metrics.txt"),
    ],
)
def test_a_sink_that_cannot_work_is_refused(noc, flags):
    run = noc.run(FIRST, *flags)
    assert run.status == 2 and "s3cret" not in run.err


def test_nagios(started):
    def check(now, *flags):
        run = started.run(now, "--nagios", *flags)
        assert run.err == "" and run.out.count("\n") == 1
        return run.status, run.out.split()[1]

    assert check(SPIKE) == (0, "OK")
    assert check(SPIKE + STEP) == check(SPIKE + STEP, "--status") == (1, "WARNING")
    assert "| open_events=1 undelivered=0 score=" in started.run(SPIKE + STEP, "--nagios").out
    assert check(CLOSED) == (0, "OK")
    assert "has stopped" in started.run(CLOSED + HOUR, "--nagios", "--status").out
    for flags in (
        ["--no-such"],
        ["--history", "soon"],
        ["--components", "3"],
        ["--config", "none"],
    ):
        assert check(SPIKE, *flags) == (3, "UNKNOWN")


def test_nagios_shows_an_event_between_two_checks_once(started):
    assert [started.run(CLOSED, "--nagios").status for _ in range(2)] == [1, 0]
