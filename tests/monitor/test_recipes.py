"""The recipes of docs/guide/go-on-call.md as they are written there, on the real clock.

Only paths and addresses are replaced. The feed starts some bins behind, and then catches up.
"""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import requests
import services
from ticking import STEP

from tmanom.study.synth import synthesize

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS / "guide/go-on-call.md", DOCS / "reference/monitor.md"]
BLOCKS = [
    block for page in PAGES for block in re.findall(r"(?s)```\w*\n(.*?)```", page.read_text())
]
FLOW = "pop01->pop02"


@cache
def _traffic(end):
    return synthesize(nodes=4, days=3, incidents=0, start=end - pd.Timedelta(days=3))[0].to_frame()


class Host:
    def __init__(self, cli, root):
        self.cli, self.root = cli, root
        self.names = {
            "/usr/local/bin/tmanom": str(Path(sys.executable).with_name("tmanom")),
            "/var/lib/": f"{root}/",
            "/etc/": f"{root}/",
        }
        self.frame = _traffic(pd.Timestamp.now("UTC").floor(STEP)).tz_convert("Europe/Paris")
        (root / "traffic").mkdir()
        for day, rows in self.frame[:-3].groupby(self.frame.index[:-3].date):
            rows.to_csv(root / f"traffic/{day}.csv")
        self.configure("sources =")

    def recipe(self, mark):
        [text] = [each for each in BLOCKS if mark in each]
        pattern = "|".join(map(re.escape, self.names))
        return re.sub(pattern, lambda found: self.names[found[0]], text)

    def configure(self, mark):
        with (self.root / "tmanom.toml").open("a") as file:
            file.write(self.recipe(mark))

    def run(self, mark):
        """Each command of that recipe, as the present user."""
        lines = (shlex.split(line, comments=True) for line in self.recipe(mark).splitlines())
        return [self.cli(*words[words.index("monitor") :]) for words in lines if words]

    def collect(self, row):
        """The bin at `row`, from the end. The last two hold a flood."""
        rows = self.frame.iloc[[row]].copy()
        rows[FLOW] += 2e10 * (row > -3)
        rows.to_csv(self.root / f"traffic/new{row}.csv")

    def tick(self):
        run = self.cli("monitor", "--config", self.root / "tmanom.toml")
        assert (run.status, run.err) == (0, "")

    def flood(self):
        for row in (-3, -2, -1):
            self.collect(row)
            self.tick()


@pytest.fixture
def host(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TMANOM_WEBHOOK_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    host = Host(cli, tmp_path)
    first, status = host.run("sudo -u")
    assert (first.status, first.out) == (0, "") and "Last tick" in status.out
    return host


def test_from_the_set_up_to_a_mail_from_cron_and_a_line_in_the_journal(host):
    for line in host.recipe("tmanom inspect").strip().splitlines():
        assert host.cli(*shlex.split(line)[1:]).status == 0
    cron = host.recipe("MAILTO").strip().splitlines()[-1].split(maxsplit=6)[-1]
    unit = re.search("ExecStart=(.*)", host.recipe("[Service]"))[1]
    printed = []
    for row, command in ((-3, shlex.split(unit)), (-2, ["/bin/sh", "-c", cron])):
        host.collect(row)
        run = subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, cwd="/", capture_output=True)
        assert (run.returncode, run.stderr) == (0, b"")
        printed.append(run.stdout.decode())
    assert FLOW not in printed[0] and "Opened" in printed[1] and FLOW in printed[1]

    backup = host.recipe(".backup").strip()
    (host.root / "restored").mkdir()
    services.program("sqlite3")
    subprocess.run(backup, shell=True, cwd=host.root, check=True)
    (host.root / "copy.sqlite").rename(host.root / "restored/monitor.sqlite")
    host.names = {"/var/lib/tmanom": f"{host.root}/restored"}
    status, events = host.run("--events")
    assert "Up to date" in status.out and FLOW in status.out and FLOW in events.out


def test_nagios(host):
    host.collect(-3)
    assert [each.status for each in host.run("--nagios")] == [3, 0]
    host.collect(-2)
    before, tick = host.run("--nagios")
    assert before.status == 0 and tick.status in (1, 2) and "pop01" in tick.out


def _get(url, **params):
    return requests.get(url, params=params, timeout=5).json()


@pytest.mark.slow
def test_every_sink_hears_of_a_flood(host):
    metrics, posts = host.root / "prometheus/node-exporter", []
    metrics.mkdir(parents=True)
    with ExitStack() as stack:
        for name in ("alerts-1", "alerts-2"):
            (folder := host.root / name).mkdir()
            host.names[f"http://{name}:9093"] = stack.enter_context(services.alertmanager(folder))
        hook = services.serving(lambda request: posts.append(request.body) or (200, "ok"))
        (host.root / "tmanom.webhook").write_text(stack.enter_context(hook))
        exporter = stack.enter_context(services.node_exporter(metrics)).removeprefix("http://")
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DOCS / "alert-rules.yml")],
            "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter]}]}],
        }
        prometheus = stack.enter_context(services.prometheus(metrics.parent, config=config))
        for mark in ("textfile =", "alertmanager =", "webhook-file ="):
            host.configure(mark)
        host.flood()

        def firing():
            alerts = _get(f"{prometheus}/api/v1/alerts")["data"]["alerts"]
            return [each["labels"] for each in alerts if each["state"] == "firing"]

        services.wait_until(firing, lambda: "Prometheus raised no alert")
        heard = [firing()]
        for name in ("alerts-1", "alerts-2"):
            alerts = _get(host.names[f"http://{name}:9093"] + "/api/v2/alerts")
            heard.append([each["labels"] for each in alerts])
    for alerts in heard:
        assert {each["alertname"] for each in alerts} == {"TrafficAnomaly"}
        assert FLOW in [each["where"] for each in alerts]
    assert any("pop01-&gt;pop02" in json.loads(body)["text"] for body in posts)


def test_systemd_accepts_the_units(cli, tmp_path):
    host = Host(cli, tmp_path)
    units = {tmp_path / "tmanom.service": "[Service]", tmp_path / "tmanom.timer": "[Timer]"}
    for path, mark in units.items():
        path.write_text(host.recipe(mark))
    command = [services.program("systemd-analyze"), "verify", *units]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0 and "tmanom" not in run.stderr, run.stderr


@pytest.mark.parametrize("flags", [[], ["--min-size", "1%"]])
def test_the_settings_of_the_guide_hide_no_outage(cli, tmp_path, flags):
    host = Host(cli, tmp_path)
    frame = host.frame.copy()
    is_site = frame.columns.str.endswith("pop04")
    frame.loc[:, is_site] *= 0.004 * frame.to_numpy().sum() / frame.loc[:, is_site].to_numpy().sum()
    frame.iloc[-6:, is_site] = 0
    for path in (tmp_path / "traffic").iterdir():
        path.unlink()
    for last in (-8, None):
        frame[:last].to_csv(tmp_path / "traffic/all.csv")
        run = cli("monitor", "--config", tmp_path / "tmanom.toml", *flags)
    assert "to pop04" in run.out and "critical" in run.out
