"""Contributors on their way to people: `detect`, `explain`, and the monitor with its sinks."""

import csv
import io
import json
import socket
import subprocess
import sys
import threading

import pandas as pd
import pytest
import services
from attacks import NTP, VICTIM, added, as_nfdump, send, timed, usual
from collected import MIDNIGHT
from services import HOST, free_port, listens_for_udp, program, running

import tmanom
from tmanom.causes import inquiry
from tmanom.monitor import causes

FIRST = 2 * 288  # bins before the first tick
ATTACK = range(FIRST + 2, FIRST + 16)
USUAL = usual(range(FIRST + 40), count=32)
QUIET = ("--min-size", "100%")


def flood(bins=ATTACK, **fields):
    """Steady, and evenly through both routers."""
    records = added(bins, 8, 20, **fields)
    return records.assign(router=records.index % 2)


class Noc:
    def __init__(self, cli, folder):
        self.cli, self.folder, self.state = cli, folder / "traffic", folder / "state"
        self.folder.mkdir()
        self.source, self.records, self._until = [self.folder], timed(USUAL, flood()), 0

    def collect(self, records):
        as_nfdump(records).to_csv(self.folder / f"{records['bin'].min():04}.csv", index=False)

    def run(self, until, *flags):
        """Collect the bins before `until`, and tick."""
        new = self.records[self.records["bin"].between(self._until, until - 1)]
        if len(new):
            self.collect(new)
        self._until = until
        now = pd.Timestamp(MIDNIGHT + until * 300 + 200, unit="s").isoformat()
        state = ("--state", self.state, "--now", now)
        run = self.cli("monitor", *self.source, *state, *QUIET, "--format", "json", *flags)
        assert run.status == 0, run.err
        return run

    def tick(self, until, *flags):
        out = self.run(until, *flags).out
        return json.loads(out)["events"] if out else []

    def event(self):
        run = self.cli("monitor", "--state", self.state, "--events", "--format", "json")
        [event] = json.loads(run.out)["events"]
        return event


@pytest.fixture
def noc(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TMANOM_WEBHOOK_URL", raising=False)
    monkeypatch.setattr(causes, "HOLD_SECONDS", 60)  # however busy the machine is
    return Noc(cli, tmp_path)


def matches(event):
    return [own["match"] for own in event["contributors"]]


def one_notice(noc):
    notices = [notice for until in (FIRST, FIRST + 2, FIRST + 5) for notice in noc.tick(until)]
    assert [(notice["change"], matches(notice)) for notice in notices] == [("opened", [NTP])]
    assert f"is UDP from port 123 to {VICTIM}, in packets of 468 bytes" in notices[0]["summary"]
    assert notices[0]["summary"].endswith("likely NTP reflection.")
    return notices[0]


@pytest.mark.slow
def test_from_netflow_to_one_notice_and_back_to_the_records(noc, tmp_path):
    captures, port = tmp_path / "captures", free_port(socket.SOCK_DGRAM)
    captures.mkdir()

    def nfdump(*arguments):
        command = [program("nfdump"), *map(str, arguments), "-o", "csv"]
        return subprocess.run(command, capture_output=True, text=True, env={"TZ": "UTC"}).stdout

    def collect(records):
        folder = captures / f"{records['bin'].min():04}"
        folder.mkdir()
        arguments = ["-b", HOST, "-p", port, "-w", folder, "-t", 3600, "-B", 4_000_000]
        with running("nfcapd", arguments, tmp_path, lambda: listens_for_udp(port)):
            send(records, port)
        (noc.folder / f"{folder.name}.csv").write_text(nfdump("-R", folder))

    noc.collect = collect
    [contributor] = one_notice(noc)["contributors"]
    found = csv.DictReader(io.StringIO(nfdump("-R", captures, contributor["filter"])))
    sent = noc.records.query(f"src_port == 123 and dst == @VICTIM and bin < {FIRST + 5}")
    assert sorted(row["sa"] for row in found if row["ra"]) == sorted(sent["src"])
    assert len(sent) >= 60


@pytest.mark.slow
def test_from_akvorado_to_one_notice(noc, akvorado):
    noc.source, noc.collect = [akvorado.url, "--preset", "akvorado", "--span", "2d"], akvorado.store
    one_notice(noc)


def test_a_new_vector_is_told_once_and_outlives_the_files(noc):
    later = ATTACK[7:]
    noc.records = timed(USUAL, flood(ATTACK[:7]), flood(later, src_port=389))
    noc.tick(FIRST)
    assert matches(noc.tick(later.start)[-1]) == [NTP]
    cldap = NTP | {"src_port": 389}
    [notice] = noc.tick(later.start + 5)
    assert (notice["change"], matches(notice)) == ("updated", [cldap])
    assert notice["summary"].count("of the rise") == 1
    for path in noc.folder.iterdir():
        path.unlink()
    assert noc.tick(later.stop) == []
    [closed] = noc.tick(FIRST + 40)
    assert (closed["change"], matches(closed), matches(noc.event())) == ("closed", [cldap], [cldap])
    run = noc.cli("explain", "--state", noc.state, "--event", closed["id"], "--flowspec", "gobgp")
    assert f"destination {VICTIM}/32 protocol udp source-port =389 then discard" in run.out


def test_sinks_have_the_cause_but_not_in_labels(noc, tmp_path, monkeypatch):
    bodies, metrics = {}, tmp_path / "tmanom.prom"

    def answer(request):
        bodies[request.path] = json.loads(request.body)
        return 200, ""

    noc.tick(FIRST)
    with services.serving(answer) as address:
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", f"{address}/chat")
        sinks = ("--alertmanager", address, "--textfile", metrics, "--webhook-format", "slack")
        noc.run(FIRST + 5, *sinks)
    [alert] = bodies["/api/v2/alerts"]
    assert alert["annotations"]["filter"] == f"proto udp and src port 123 and dst ip {VICTIM}"
    now = ("--now", pd.Timestamp(MIDNIGHT + (FIRST + 6) * 300, unit="s").isoformat())
    check = noc.cli("monitor", "--state", noc.state, "--nagios", *now).out
    for text in (alert["annotations"]["summary"], bodies["/chat"]["text"], check):
        assert VICTIM in text and "likely NTP reflection" in text
    assert VICTIM not in f"{alert['labels']} {metrics.read_text()}"


def test_a_slow_search_holds_up_no_notice(noc, monkeypatch):
    notices, is_sent, find = [], threading.Event(), inquiry.cause_of

    def answer(request):
        notices.extend(json.loads(request.body)["events"])
        is_sent.set()
        return 200, ""

    noc.tick(FIRST)
    monkeypatch.setattr(causes, "HOLD_SECONDS", 0)
    monkeypatch.setattr(inquiry, "cause_of", lambda asked: is_sent.wait(60) and find(asked))
    with services.serving(answer) as address:
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", address)
        noc.run(FIRST + 5)
    assert [(own["change"], matches(own)) for own in notices] == [
        ("opened", []),
        ("updated", [NTP]),
    ]


def test_a_search_that_fails_or_never_ends_loses_no_notice(noc, monkeypatch):
    noc.tick(FIRST)
    with monkeypatch.context() as patch:
        patch.setattr(inquiry, "cause_of", lambda _: 1 / 0)
        *_, notice = noc.tick(FIRST + 9)
    assert notice["summary"].endswith("No cause is named: the search of the records failed.")
    is_over = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(inquiry, "cause_of", lambda _: is_over.wait(60) / 0)
        for limit in ("HOLD_SECONDS", "MAX_SECONDS", "_STOP_SECONDS"):
            patch.setattr(causes, limit, 0)
        assert noc.tick(FIRST + 10) == []
    is_over.set()
    assert noc.event()["cause"].endswith("took too long.")
    assert [(own["change"], matches(own)) for own in noc.tick(FIRST + 11)] == [("updated", [NTP])]


def test_a_check_does_not_wait_for_a_slow_search(noc, monkeypatch):
    noc.tick(FIRST)
    noc.collect(noc.records[noc.records["bin"].between(FIRST, FIRST + 4)])
    has_exited = threading.Event()
    monkeypatch.setattr(inquiry, "cause_of", lambda _: has_exited.wait(30) / 0)
    for limit in ("HOLD_SECONDS", "_STOP_SECONDS"):
        monkeypatch.setattr(causes, limit, 0)
    now = pd.Timestamp(MIDNIGHT + (FIRST + 6) * 300, unit="s").isoformat()
    run = noc.cli("monitor", noc.folder, "--state", noc.state, "--now", now, *QUIET, "--nagios")
    has_exited.set()
    assert "rose to" in run.out and noc.event()["cause"].endswith("took too long.")


def test_the_cause_reaches_the_pages_and_the_review_from_under_a_silence(noc, tmp_path):
    pages, review = tmp_path / "pages", tmp_path / "review.html"
    noc.tick(FIRST)
    window = f"{pd.Timestamp(MIDNIGHT + FIRST * 300, unit='s').isoformat()}/3h"
    assert noc.cli("silence", "--state", noc.state, "--nodes", "*", "--window", window).status == 0
    assert noc.tick(FIRST + 5, "--pages", pages) == []
    assert noc.cli("monitor", "--state", noc.state, "--events", "--report", review).status == 0
    event = noc.event()
    assert matches(event) == [NTP] and event["cause"] in (pages / "index.html").read_text()
    for path in (pages / f"{event['id']}.html", review):
        assert event["contributors"][0]["filter"] in path.read_text()


def test_a_quiet_tick_and_the_flag_ask_nothing(noc, monkeypatch):
    asked = []
    monkeypatch.setattr(causes, "Search", lambda *arguments: asked.append(arguments))
    assert noc.tick(FIRST) == noc.tick(FIRST + 2) == []
    [notice] = noc.tick(FIRST + 5, "--no-contributors")
    assert (asked, notice["cause"], notice["contributors"]) == ([], None, [])


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    path = tmp_path_factory.mktemp("causes") / "flows.csv"
    as_nfdump(timed(USUAL, flood())).to_csv(path, index=False)
    return path


def test_detect_from_a_pipe_as_csv_and_as_a_page(cli, flows, tmp_path, monkeypatch):
    with flows.open() as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        run = cli("detect", "-", *QUIET, "--format", "csv", "--report", tmp_path / "page.html")
    [row] = csv.DictReader(io.StringIO(run.out))
    assert row["filter"] == f"proto udp and src port 123 and dst ip {VICTIM}"
    assert row["summary"].endswith(row["cause"])
    assert row["filter"] in (tmp_path / "page.html").read_text()


def test_the_api_and_explain(cli, flows):
    [event] = tmanom.detect(flows, min_size="100%").events
    assert [own.match for own in event.contributors] == [NTP]
    [plain] = tmanom.detect(flows, min_size="100%", no_contributors=True).events
    assert event.summary == f"{plain.summary} {event.cause}"
    out = cli("explain", flows, *QUIET, "--event", event.id).out
    assert f"  {event.contributors[0].filter}\n" in out and "nfdump filter matched" in out


def test_synthetic_records_give_back_what_was_planted(cli, tmp_path):
    path, truth = tmp_path / "records.csv", tmp_path / "truth.csv"
    assert cli("synth", "--records", "--days", 4, "-o", path, "--truth", truth).status == 0
    events = tmanom.detect(path).events
    planted = pd.read_csv(truth, parse_dates=["start", "end"])
    assert len(planted) == 6
    for incident in planted.itertuples():
        found = [
            set(event.contributors[0].filter.split(" and "))
            for event in events
            if event.start < incident.end and incident.start < event.end and event.contributors
        ]
        assert any(terms >= set(incident.filter.split(" and ")) for terms in found), incident
