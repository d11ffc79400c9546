"""Real programs on loopback, each in a folder of its own. A test skips where one is absent."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

HOST = "127.0.0.1"
CLICKHOUSE_PASSWORD = "pässword:of-the-test"


def program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        pytest.skip(f"{name} is not installed; .ci/install-programs installs it")
    return found


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(condition, failure, seconds=60):
    """Poll `condition`; `failure()` says what went wrong if it never holds."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail(failure())
        time.sleep(0.05)


def answers(url):
    try:
        return requests.get(url, timeout=2).ok
    except requests.RequestException:
        return False


def udp_backlog(port):
    """The bytes that the listener on this port has yet to read; None if there is no listener."""
    sockets = map(str.split, Path("/proc/net/udp").read_text().splitlines()[1:])
    queues = (row[4] for row in sockets if row[1].endswith(f":{port:04X}"))
    return next((int(queue.split(":")[1], 16) for queue in queues), None)


def nfacctd_is_ready(folder, port):
    """What arrives while its plugin still clears the cache is not handed over."""
    return listens_for_udp(port) and "Purging cache - END" in (folder / "nfacctd.log").read_text()


def listens_for_udp(port):
    return udp_backlog(port) is not None


@contextmanager
def running(name, arguments, folder, ready):
    """Run a program in `folder`, where its log goes, and yield its process once `ready()`."""
    command = [program(name), *map(str, arguments)]
    log = folder / f"{name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, env=os.environ | {"TZ": "UTC"}
        )
    try:
        wait_until(lambda: process.poll() is not None or ready(), log.read_text)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.send_signal(signal.SIGINT)  # nfacctd ignores SIGTERM
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def serving(answer):
    """Yield the address of an HTTP server that calls `answer(request)`.

    That returns a status and a body, or writes to `request.wfile` itself.
    """

    class Request(BaseHTTPRequestHandler):
        def do_GET(self):
            self.params = parse_qs(urlsplit(self.path).query, keep_blank_values=True)
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with suppress(ConnectionError):
                if reply := answer(self):
                    self.send_response(reply[0])
                    self.end_headers()
                    self.wfile.write(reply[1].encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Request) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def _prometheus_family(name, arguments, folder, ready_path="/-/ready"):
    address = f"{HOST}:{free_port()}"
    url = f"http://{address}"
    arguments = [f"--web.listen-address={address}", *arguments]
    with running(name, arguments, folder, lambda: answers(url + ready_path)):
        yield url


def prometheus(folder, openmetrics=None, config=None):
    """Yield the address of a Prometheus backfilled from a file; by default it scrapes nothing."""
    if openmetrics:
        backfill = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=2000h"]
        command = [program("promtool"), *backfill, openmetrics, folder / "data"]
        subprocess.run(command, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text(json.dumps(config or {}))
    arguments = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=100y",
    ]
    return _prometheus_family("prometheus", arguments, folder)


@contextmanager
def victoria_metrics(folder, openmetrics):
    """Yield the address of a VictoriaMetrics that holds the samples of a file."""
    address = f"{HOST}:{free_port()}"
    url = f"http://{address}"
    arguments = [f"-httpListenAddr={address}", "-storageDataPath=data", "-retentionPeriod=100y"]
    samples = [line for line in openmetrics.read_text().splitlines() if line[0] != "#"]

    def holds_all():
        requests.get(f"{url}/internal/force_flush", timeout=10)
        export = requests.get(f"{url}/api/v1/export", {"match[]": '{__name__!=""}'}, timeout=10)
        stored = (json.loads(line)["values"] for line in export.text.splitlines())
        return sum(map(len, stored)) == len(samples)

    with running("victoria-metrics", arguments, folder, lambda: answers(f"{url}/health")):
        in_milliseconds = "".join(f"{line}000\n" for line in samples)
        requests.post(f"{url}/api/v1/import/prometheus", in_milliseconds, timeout=10)
        wait_until(holds_all, lambda: "VictoriaMetrics did not store the samples")
        yield url


def alertmanager(folder, config=None):
    """Yield the address of a lone Alertmanager that, without a `config`, notifies nobody."""
    config = config or {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    arguments = ["--config.file=alertmanager.yml", "--storage.path=data"]
    return _prometheus_family(
        "prometheus-alertmanager", [*arguments, "--cluster.listen-address="], folder
    )


def node_exporter(folder):
    """Yield the address of a node_exporter that serves only the .prom files in `folder`."""
    arguments = [
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={folder}",
    ]
    return _prometheus_family("prometheus-node-exporter", arguments, folder, "/metrics")


@contextmanager
def nginx(folder, locations):
    """Yield the address of an nginx that has those `location` blocks."""
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = " ".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {paths}
            server {{ listen {HOST}:{port}; location = /ready {{ return 200; }} {locations} }}
        }}""")
    url = f"http://{HOST}:{port}"
    arguments = ["-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with running("nginx", arguments, folder, lambda: answers(url + "/ready")):
        yield url


@contextmanager
def clickhouse(folder):
    """Yield the address of a ClickHouse with users `default` and, read-only, `reader`."""
    port = free_port()
    access = f"<networks><ip>{HOST}</ip></networks><quota>default</quota>"
    (folder / "config.xml").write_text(f"""<yandex>
        <logger><level>warning</level><console>1</console></logger>
        <listen_host>{HOST}</listen_host><http_port>{port}</http_port>
        <path>{folder}/data/</path><mark_cache_size>5368709120</mark_cache_size>
        <keep_alive_timeout>1</keep_alive_timeout><timezone>Asia/Kolkata</timezone>
        <users_config>config.xml</users_config>
        <profiles><default/><reader><readonly>1</readonly></reader></profiles>
        <quotas><default/></quotas>
        <users>
            <default><password/><profile>default</profile>{access}</default>
            <reader>
                <password>{CLICKHOUSE_PASSWORD}</password><profile>reader</profile>{access}
            </reader>
        </users>
    </yandex>""")
    url = f"http://{HOST}:{port}"
    arguments = [f"--config-file={folder}/config.xml"]
    with running("clickhouse-server", arguments, folder, lambda: answers(url + "/ping")):
        yield url
