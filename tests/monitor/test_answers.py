"""Pages, silences, marks and the review, as someone on call uses them."""

import json
import re
import sqlite3
from base64 import b64encode
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
import pytest
import requests
import services
from browser import Page, open_page
from calm import START, STEP, calm_traffic
from ticking import Noc

from tmanom.monitor import gauges
from tmanom.monitor.state import journal
from tmanom.output.report import explanation

DOCS = Path(__file__).parents[2] / "docs"
NOTE = '<img src=x onerror=alert(1)> `@here` <!channel> {{ 7*7 }} "|\x1b'
SITE = "https://noc.example.net/tmanom"


def at(hours):
    """From the Wednesday midnight at which the monitor begins."""
    return START + pd.Timedelta(days=2, hours=hours)


class Night(Noc):
    def __init__(self, cli, folder):
        super().__init__(cli, folder)
        self.frame, self.pages = calm_traffic(5, 6).to_frame(), folder / "pages"
        self.flags = ["--delay", "0s", "--min-size", "5%"]

    def during(self, start, end):
        return (self.frame.index >= at(start)) & (self.frame.index < at(end))

    def outage(self, node, start, end, left=0):
        self.frame.loc[self.during(start, end), self.frame.filter(like=f"->{node}").columns] *= left

    def backup(self, start, end, rate=12e9):
        self.frame.loc[self.during(start, end), "P3->P4"] += rate

    def begin(self, *flags):
        self.flags += flags
        self.save(self.frame)
        self.run(at(0))

    def news(self, hours):
        return [(notice["change"], notice["severity"]) for notice in self.tick(at(hours))]

    def answer(self, *words):
        run = self.cli(*words, "--state", self.state)
        assert (run.status, run.err) == (0, ""), run.err
        return run.out

    def silence(self, start, length, *words):
        return self.answer("silence", "--window", f"{at(start).isoformat()}/{length}", *words)[:8]

    def nagios(self, hours):
        return self.cli("monitor", "--state", self.state, "--nagios", "--now", at(hours))

    def event(self, start):
        [found] = [e for e in self.listed()["events"] if e["start"] == at(start).isoformat()]
        return found


@pytest.fixture
def night(cli, tmp_path):
    return Night(cli, tmp_path)


@pytest.mark.slow
def test_a_night_from_the_page_to_the_review(night, tmp_path):
    night.backup(1, 2)
    night.outage("P1", 4, 7)
    night.outage("P2", 10, 11)
    night.backup(25, 26)
    night.backup(49, 50, 36e9)
    example = re.search(r"(?s)```nginx\n(.*?)```", (DOCS / "reference/answers.md").read_text())[1]
    (users := tmp_path / "users").write_text("noc:{PLAIN}secret\n")
    example = example.replace("/var/www/tmanom", str(night.pages))
    example = example.replace("/etc/nginx/noc.htpasswd", str(users))
    with ExitStack() as stack:
        web = stack.enter_context(services.nginx(tmp_path, example))
        (tmp_path / "alerts").mkdir()
        manager = stack.enter_context(services.alertmanager(tmp_path / "alerts"))
        exporter = stack.enter_context(services.node_exporter(tmp_path))
        job = {"job_name": "node", "static_configs": [{"targets": [exporter[len("http://") :]]}]}
        config = {
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": [str(DOCS / "alert-rules.yml")],
            "scrape_configs": [job],
        }
        prometheus = stack.enter_context(services.prometheus(tmp_path, config=config))

        def pages():
            alerts = requests.get(f"{manager}/api/v2/alerts", {"filter": "severity=critical"})
            return alerts.json()

        def browse(url):
            page = open_page(url.replace("//", "//noc:secret@"))
            assert page.errors == [] and not page.find("img")
            return page.text

        night.begin(
            *("--pages", night.pages, "--pages-url", f"{web}/tmanom/", "--watch", "P3->P4"),
            *("--alertmanager", manager, "--textfile", tmp_path / "noc.prom"),
        )
        night.tick(at(1.5))
        [backup] = pages()
        night.tick(at(3.5))
        night.answer("mark", backup["labels"]["event_id"][:13], "expected", "--note", NOTE)

        night.tick(at(4.5))
        [alert] = [alert for alert in pages() if alert["labels"]["kind"] == "drop"]
        link, key = alert["generatorURL"], alert["labels"]["event_id"]
        assert link == alert["annotations"]["url"] and requests.get(link).status_code == 401
        assert "Traffic to P1 fell to 0" in browse(link)
        check_dashboard(prometheus, link)

        assert night.nagios(4.5).status == 2
        night.answer("mark", key[:13], "acknowledged", "--note", "ticket 4711")
        night.silence(9.5, "2h", "--nodes", "P2", "--comment", "line card")
        assert night.news(5) == [] and night.nagios(5).status == 1
        signed = {"Authorization": f"Basic {b64encode(b'noc:secret').decode()}"}
        assert "ticket 4711" in requests.get(link, headers=signed).text
        assert night.news(9) == [("closed", "critical")]
        assert night.news(10.5) == [] and night.nagios(10.5).status == 0

        [notice] = night.tick(at(25.5))
        assert (notice["severity"], notice["mark"]["note"]) == ("warning", NOTE) and not pages()
        night.tick(at(49.5))
        assert [alert["labels"]["where"] for alert in pages()] == ["P3->P4"]

        report = night.pages / "morning.html"
        night.answer("monitor", "--events", "--since", "3d", "--now", at(49.5), "--report", report)
        for text in (browse(f"{web}/tmanom/morning.html"), browse(f"{web}/tmanom/")):
            order = [text.index(night.event(start)["id"]) for start in (49, 1, 4, 25, 10)]
            assert order == sorted(order) and "Needs action: 1 open event" in text
            assert NOTE[:-1] in text and "line card" in text and "ticket 4711" in text


def check_dashboard(prometheus, link):
    def ask(path, **parameters):
        reply = requests.get(f"{prometheus}/api/v1/{path}", parameters).json()
        assert reply["status"] == "success", reply
        return reply["data"]

    def filled(query):
        return query.replace("$monitor", "noc").replace("$where", "to P1")

    def links():
        return [alert["annotations"].get("url") for alert in ask("alerts")["alerts"]]

    services.wait_until(lambda: link in links(), links)
    board = json.loads((DOCS / "grafana-dashboard.json").read_text())
    targets = [target for panel in board["panels"] for target in panel["targets"]]
    found = {}
    for target in [*targets, *board["annotations"]["list"]]:
        [series] = ask("query", query=filled(target["expr"]))["result"]
        found[target.get("legendFormat")] = float(series["value"][1])
        assert series["metric"].get("url", link) == link
    assert 0 == found["observed"] < found["lower"] < found["expected"] < found["upper"]
    wanted = {"monitor": {"noc"}, "where": {"P3->P4", "from P0", "to P4"}}
    for variable in board["templating"]["list"][1:]:
        match, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert wanted[label] <= {*ask(f"label/{label}/values", **{"match[]": filled(match)})}


def test_an_outage_that_outlasts_its_silences_is_announced_and_others_are_watched(night):
    night.outage("P1", 1, 9)
    night.backup(2, 3)
    night.begin()
    night.silence(0.5, "2h", "--nodes", "p1")
    night.silence(2.5, "2h", "--flows", "*->P1", "--direction", "down", "--comment", NOTE)
    assert {notice["where"] for notice in night.tick(at(4.5))} == {"P3->P4"}
    assert night.event(1)["muted"] and night.event(1)["rule"].endswith(NOTE)
    assert night.news(4.5 + 1 / 6) == [("opened", "critical")]


def test_a_series_is_silenced_and_gauged_by_its_name(night, tmp_path):
    night.outage("P1", 1, 3)
    night.frame = night.frame.T.groupby(lambda flow: f"site {flow[-1]}").sum().T
    night.begin("--series", "--textfile", tmp_path / "noc.prom")
    night.silence(0, "4h", "--series", "Site 1")
    assert night.news(2) == [] and night.event(1)["where"] == "site 1"
    assert 'scope="series",where="site 1"} 0' in (tmp_path / "noc.prom").read_text()


def test_a_silence_eases_what_was_announced_until_it_is_ended(night):
    night.outage("P1", 1, 6)
    night.begin()
    [notice] = night.tick(at(2))
    assert notice["explain"] == f"tmanom explain --state {night.state} --event {notice['id']}"
    key = night.silence(2, "8h", "--event", notice["id"][-8:-3])
    assert night.news(2.5) == [("eased", "warning")] and night.news(3) == []
    assert night.event(1)["critical_start"] == notice["critical_start"]
    assert "1 under a silence" in night.nagios(3).out and "*->P1" in night.answer("silence")
    night.answer("silence", "--end", key[:3], "--now", at(3))
    assert night.news(3.5) == [("escalated", "critical")] and night.nagios(3.5).status == 2
    assert night.answer("silence") == "No silences.\n"


def test_what_happens_under_a_silence_is_not_learned(night):
    for start in (1, 25, 49, 73):
        night.backup(start, start + 3)
    night.begin()
    night.silence(0, "3d", "--flows", "P3->P4")
    assert night.news(72) == []
    [notice] = night.tick(at(74))
    assert (notice["severity"], notice["repeats"]) == ("critical", 0)
    assert notice["expected_bps"] < 1e9


def test_age_closes_no_change_under_a_silence(night):
    night.backup(1, 40, 2e9)
    night.begin()
    night.silence(0, "20h", "--nodes", "P4")
    assert night.news(20) == [] and night.event(1)["ongoing"]
    assert night.news(21)[0][0] == "opened"


def test_an_acknowledgement_holds_at_once_and_until_the_event_escalates(night):
    night.backup(1, 6)
    night.backup(3, 6, 40e9)
    night.begin()
    [notice] = night.tick(at(2))
    with closing(sqlite3.connect(night.state / "monitor.lock")) as tick:
        tick.execute("BEGIN IMMEDIATE")
        night.answer("mark", notice["id"][:11], "Acknowledged", "--note", NOTE)
    check = night.nagios(2)
    assert check.status == 1 and check.out.count("|") == 1 and "\x1b" not in check.out
    night.answer("mark", notice["id"], "real")
    assert night.news(2.5) == [] and night.nagios(2.5).status == 1
    assert night.news(3.5) == [("escalated", "critical")] and night.nagios(3.5).status == 2


@pytest.mark.parametrize(
    ("second", "is_covered"),
    [
        (lambda night: night.outage("P1", 14, 15, 0.2), True),  # far more bit/s, at noon
        (lambda night: night.outage("P1", 14, 15, 0), False),
        (lambda night: night.outage("P1", 12, 15, 0.2), False),
        (lambda night: night.outage("P2", 14, 15, 0.2), False),
    ],
    ids=["alike", "dark", "longer", "elsewhere"],
)
def test_a_mark_hides_nothing_larger(night, second, is_covered):
    night.outage("P1", 1, 2, 0.2)
    second(night)
    night.begin()
    night.tick(at(1.5))
    assert "no longer pages" in night.answer("mark", at(1.2).isoformat(), "false")
    assert night.news(2) == [("eased", "warning")]
    night.tick(at(4))
    [notice] = night.tick(at(15))
    assert (notice["mark"] is not None) == notice["acknowledged"] == is_covered


@pytest.mark.parametrize(
    ("verdict", "rate", "severity"),
    [("acknowledged", 24e9, "warning"), ("expected", 24e9, "critical"), ("real", 12e9, "critical")],
)
def test_a_verdict_says_which_repeats_page(night, verdict, rate, severity):
    night.backup(1, 2)
    night.backup(25, 26, rate)
    night.begin()
    night.tick(at(4))
    night.answer("mark", night.event(1)["id"], verdict)
    assert night.news(25.5) == [("opened", severity)]


def test_an_undone_mark_pages_again(night):
    night.backup(1, 5)
    night.begin()
    [notice] = night.tick(at(2))
    night.answer("mark", notice["id"], "expected")
    assert night.news(2.5) == [("eased", "warning")]
    night.answer("mark", notice["id"][:10], "--undo")
    assert night.event(1)["mark"] is None and night.answer("mark") == "No marks.\n"
    assert night.news(3) == [("escalated", "critical")]


@pytest.mark.parametrize("content", ['{"version": 2, "id": "x"}', '{"version": 1, "id'])
def test_an_answer_that_cannot_be_read_is_named_and_mutes_nothing(night, content):
    night.outage("P1", 1, 3)
    night.begin()
    path = night.state / f"silences/{night.silence(0, '9h', '--nodes', 'P1')}.json"
    path.write_text(content)
    run = night.run(at(2))
    assert run.status == 1 and path.name in run.err and "to P1" in run.out
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (("silence", "--nodes", "P1"), 2, "needs its --window"),
        (("silence", "--window", "2h"), 2, "needs a place or a kind"),
        (("silence", "--window", "soon", "--nodes", "P1"), 2, "not a duration"),
        (("silence", "--window", "2h", "--kinds", "dorp"), 2, "Choose from"),
        (("silence", "--window", "2h", "--nodes", "P11"), 0, "Did you mean P1"),
        (("silence", "--end", "ab"), 1, "fits 0 silences"),
        (("mark", "2026"), 2, "a verdict"),
        (("mark", "2026", "real"), 1, "there is no event"),
        (("monitor", "--since", "1d"), 2, "--events"),
        (("explain", "--place", "P9"), 2, "nothing is named"),
        (("explain", "--place", "P1", "--at", "2025-01-01"), 1, "It runs from"),
    ],
)
def test_a_mistake_is_named(night, words, status, cause):
    night.begin()
    run = night.cli(*words, "--state", night.state)
    assert run.status == status and cause in run.err


def test_marks_are_labels_and_known_incidents(night):
    for start in (2, 26):
        night.backup(start, start + 1)
        night.outage("P1", start + 10, start + 11)
    night.begin()
    night.tick(at(48))
    verdicts = {2: "expected", 12: "real", 26: "expected", 36: "real"}
    for start, verdict in verdicts.items():
        night.answer("mark", night.event(start)["id"], verdict)
    flags = night.folder, "--since", at(0), "--format", "json"
    trained = json.loads(night.cli("classify", *flags, "--labels", night.state).out)
    assert trained["labels"] == ["expected", "real"] and not trained["training"]["unmatched_lines"]
    judged = night.cli("evaluate", *flags, "--method", "pca", "--incidents", night.state)
    assert {row["incidents"] for row in json.loads(judged.out)["rows"]} == {2}


@pytest.mark.parametrize(("form", "link"), [("slack", "<{}|{}>"), ("mattermost", "[{1}]({0})")])
def test_the_page_exists_before_chat_links_to_it(night, monkeypatch, form, link):
    night.backup(1, 2)
    night.backup(25, 26)
    posts = []

    def take(request):
        posts.append((json.loads(request.body)["text"], [*night.pages.iterdir()]))
        return 200, ""

    with services.serving(take) as hook:
        monkeypatch.setenv("TMANOM_WEBHOOK_URL", hook)
        night.begin("--pages", night.pages, "--pages-url", SITE, "--webhook-format", form)
        night.tick(at(4))
        night.answer("mark", night.event(1)["id"], "expected", "--note", NOTE)
        [notice] = night.tick(at(25.5))
    (text, files), key = posts[-1], notice["id"]
    assert night.pages / f"{key}.html" in files and notice["url"] == f"{SITE}/{key}.html"
    assert text.endswith(link.format(notice["url"], key)) and night.event(1)["id"] in text
    assert not re.search("img|here|channel", re.sub("`[^`]*`", "", text))


def test_pages_follow_their_events_and_a_failure_holds_no_notice_back(night, monkeypatch):
    night.backup(1, 2)
    night.outage("P1", 6, 7)
    night.backup(12, 13)
    night.begin("--pages", night.pages, "--pages-url", SITE)
    (night.pages / "own.html").touch()
    with monkeypatch.context() as broken:
        broken.setattr(explanation, "write_page", None)
        run = night.run(at(1.5), "--format", "json")
    [notice] = json.loads(run.out)["events"]
    assert notice["url"] is None and "drawing the page" in run.err

    def text():
        return Page((night.pages / f"{notice['id']}.html").read_text(), "").text

    night.tick(at(2))
    assert "still open" in text()
    night.tick(at(10))
    night.answer("mark", notice["id"], "real", "--note", NOTE)
    night.tick(at(10) + STEP)
    assert "it has ended" in text() and NOTE[:-1] in text()
    monkeypatch.setattr(journal, "MAX_EVENTS", 1)
    night.tick(at(12.5))
    kept = {event["id"] for event in night.listed()["events"]}
    assert notice["id"] not in kept
    assert {path.stem for path in night.pages.iterdir()} == {*kept, "index", "own"}


def test_the_review_has_what_began_earlier_and_is_still_open(night):
    night.backup(1, 2)
    night.outage("P1", 20, 60)
    night.begin()
    night.tick(at(40))
    flags = "monitor", "--events", "--since", "12h", "--now", at(40)
    listed = json.loads(night.answer(*flags, "--format", "json"))["events"]
    assert [event["where"] for event in listed] == ["to P1"]
    out = night.answer(*flags)
    assert out.startswith("Needs action: 1") and re.search(r"Shrank most.*\n +to P1 .*-100%", out)


def test_gauges_keep_the_normal_through_an_outage_and_have_a_cap(night, tmp_path, monkeypatch):
    monkeypatch.setattr(gauges, "MAX_PLACES", 6)
    normal = night.frame.filter(like="->P0").sum(axis=1)[at(40) - STEP]
    night.outage("P0", 4, 60)
    night.begin("--textfile", path := tmp_path / "noc.prom", "--watch", "P3->P4")
    night.tick(at(40))
    expected = dict(re.findall(r'expected_bps.*where="(.*)"} (.*)', path.read_text()))
    assert list(expected)[:2] == ["all nodes", "P3->P4"] and len(expected) == 6
    assert float(expected["to P0"]) == pytest.approx(normal, rel=0.1)
    assert 'tmanom_places_left_out{monitor="noc"} 6' in path.read_text()


def test_any_place_is_explained_at_any_time(night):
    night.outage("P1", 10, 11, 0.8)
    night.begin("--min-size", "50%")
    assert night.news(20) == []
    flags = "--place", "p1", "--at", f"{at(10).isoformat()}/1h"
    out = " ".join(night.answer("explain", *flags).split())
    assert re.search(r"Traffic to p1 averaged [^T]* below its band in 6 of 6 bins", out)
    record = json.loads(night.cli("explain", night.folder, *flags, "--format", "json").out)
    assert record["event"] is None and len(record["places"]) == 2
