"""An event's life in the monitor: escalation, acceptance, rules, and outages that last."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import requests
import services
from ticking import CLOSED, FIRST, SPIKE, STEP, between, told, traffic

from tmanom.events.location import Location
from tmanom.monitor.state.notices import Announcement
from tmanom.monitor.state.records import event_of
from tmanom.study.synth import synthesize

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
FLOW = "pop01->pop02"
SPIKED = [("opened", "spike"), ("closed", "spike")]
DOWN, BACK = FIRST + HOUR, FIRST + HOUR + 4 * DAY


def nagios(noc, now):
    return noc.run(now, "--status", "--nagios").status


def accept(noc, key, *flags):
    return noc.cli("monitor", "--state", noc.state, "--accept", key, "--format", "json", *flags)


def use_rule(noc, text):
    """The file lies among the traffic, and is not taken for any."""
    (path := noc.folder / "rules.txt").write_text(f"[[rule]]\nname = 'mine'\n{text}")
    if path not in noc.flags:
        noc.flags += ["--rules", path]
    return path


def worsen(noc):
    """An event that is a warning for two bins, then critical, and later much larger still."""
    frame = traffic()
    frame.loc[SPIKE : SPIKE + 6 * STEP, FLOW] += np.float32([0, 0, 3e10, 0, 4e10, 2e11, 9e9])
    noc.save(frame)
    use_rule(noc, "severity = 'warning'\nwindow = '22:30-22:40'")
    noc.tick(FIRST)


def test_an_event_escalates_at_each_new_worst(noc):
    worsen(noc)
    noc.flags += ["--textfile", metrics := noc.folder / "tmanom.prom"]
    seen = []
    for now in pd.date_range(SPIKE + STEP, periods=7, freq=STEP):
        changes = [(each["change"], each["severity"]) for each in noc.tick(now)]
        seen.append((changes, nagios(noc, now), 'severity="critical"} 1' in metrics.read_text()))
    worse, same = ([("escalated", "critical")], 2, True), ([], 2, True)
    assert seen[:2] == [([("opened", "warning")], 1, False), ([], 1, False)]
    assert seen[2:] == [worse, same, same, worse, same]
    [closed] = noc.tick(SPIKE + 2 * HOUR)
    assert (closed["change"], closed["outcome"]) == ("closed", "recovered")


def test_a_worsening_that_is_over_by_the_next_tick_is_told(noc):
    worsen(noc)
    noc.tick(SPIKE + STEP)
    with services.serving(lambda request: posts.append(request.body) or (200, "ok")) as url:
        (hook := noc.folder.with_name("hook")).write_text(url)
        posts = []
        run = noc.run(SPIKE + 2 * HOUR, "--webhook-file", hook, "--webhook-format", "slack")
    assert run.out.startswith("Escalated and closed:")
    [line] = json.loads(posts[0])["text"].splitlines()
    assert line.startswith("Escalated and closed: spike") and ", critical `" in line


def test_a_kind_or_place_that_comes_back_is_no_news(started):
    event = event_of(started.tick(SPIKE + STEP)[0])
    wider = replace(event, kind="many-to-one", location=Location.between(None, "pop02"), where="to")
    last, news = Announcement.first(event), []
    for each in (wider, event, wider, event):
        news.append(told := last.news(each))
        last = told[1] if told else last
    assert list(map(bool, news)) == [True, False, False, False]


def test_alertmanager_routes_on_severity_and_resolves_each_alert(noc, tmp_path):
    worsen(noc)
    heard = []

    def receive(request):
        body = json.loads(request.body)
        heard.extend((body["receiver"], each["status"]) for each in body["alerts"])
        return 200, "ok"

    def tick(bins, *expected):
        noc.tick(SPIKE + bins * STEP, "--alertmanager", url)
        services.wait_until(lambda: set(expected) <= set(heard), lambda: f"only {heard}", 10)
        heard.clear()
        return [each["labels"] for each in requests.get(f"{url}/api/v2/alerts", timeout=5).json()]

    with services.serving(receive) as hook:
        route = {"receiver": "mail", "group_wait": "0s", "group_interval": "100ms"}
        config = {
            "route": route | {"routes": [{"receiver": "page", "matchers": ["severity=critical"]}]},
            "receivers": [
                {"name": name, "webhook_configs": [{"url": hook}]} for name in ("mail", "page")
            ],
        }
        with services.alertmanager(tmp_path, config) as url:
            [first] = tick(1, ("mail", "firing"))
            [second] = tick(3, ("page", "firing"), ("mail", "resolved"))
            [third] = tick(6, ("page", "firing"))
            assert tick(24, ("page", "resolved")) == []
    assert (first["alertname"], first["where"]) == ("TrafficAnomaly", FLOW)
    assert second == first | {"severity": "critical"} and third == second | {"escalations": "1"}


def at_pop03(noc, now, *flags):
    """So short a history also raises a weak event elsewhere now and then."""
    return [each for each in noc.tick(now, *flags) if "pop03" in each["where"]]


def outage(noc, value=0.0, flows="->pop03"):
    """Four days of it, which is longer than the state keeps traffic. Return the opening notice."""
    frame = synthesize(nodes=5, days=9, incidents=0)[0].to_frame().resample("15min").mean()
    frame.loc[DOWN : BACK - STEP, frame.columns.str.contains(flows)] = value
    noc.save(frame)
    noc.flags = ["--history", "2d", "--min-size", "5%"]
    noc.tick(FIRST)
    [opened] = noc.tick(DOWN + 2 * HOUR)
    return opened


@pytest.mark.parametrize(
    ("days", "lost", "change"),
    [
        (3.9, "cache", []),
        (3.9, None, ["--alarms-per-day", "0.5"]),
        (2, "tracker", []),
        (1, None, ["--timezone", "Asia/Tokyo"]),
    ],
)
@pytest.mark.slow
def test_an_outage_outlasts_a_rebuild(noc, days, lost, change):
    opened, now = outage(noc), (DOWN + days * DAY).floor("h")
    assert at_pop03(noc, now) == []
    if lost:
        noc.sql(f"DELETE FROM {lost}")
    noc.flags += change
    assert at_pop03(noc, now + HOUR, "--accept-changes") == [] and nagios(noc, now + HOUR) == 2
    [closed] = at_pop03(noc, BACK + 6 * HOUR)
    assert (closed["id"], closed["outcome"]) == (opened["id"], "recovered")
    assert closed["end"] == BACK.isoformat()


@pytest.mark.parametrize("lost", ["cache", "tracker"])
@pytest.mark.parametrize(
    ("kind", "fault"), [("drop", ()), ("silent-exporter", (np.nan, "pop03->"))]
)
def test_an_accepted_event_stays_closed(noc, kind, fault, lost):
    opened = outage(noc, *fault)
    [closed] = json.loads(accept(noc, opened["id"]).out)["events"]
    assert (closed["change"], closed["kind"], closed["outcome"]) == ("closed", kind, "accepted")
    assert "accepted" in closed["summary"] and nagios(noc, DOWN + 2 * HOUR) == 0
    for hours in (3, 9, 40):
        noc.sql(f"DELETE FROM {lost}")
        assert at_pop03(noc, DOWN + hours * HOUR) == []


def test_an_accepted_stale_feed_is_not_announced_again_and_is_not_ok(noc):
    noc.save(between(traffic(), FIRST - 9 * DAY, SPIKE))
    [stale] = noc.ticks(FIRST, FIRST + 2 * HOUR, every=HOUR)
    assert accept(noc, stale["id"][:13]).status == 0
    assert noc.tick(FIRST + 3 * HOUR) == [] and nagios(noc, FIRST + 3 * HOUR) == 3
    noc.save(traffic()[: FIRST + 4 * HOUR])
    assert told(noc.tick(FIRST + 4 * HOUR)) == SPIKED
    assert told(noc.tick(FIRST + 6 * HOUR)) == [("opened", "stale-feed")]


def test_the_sinks_of_the_ticks_hear_of_an_acceptance(started):
    posts = []
    with services.serving(lambda request: posts.append(request.body) or (200, "ok")) as url:
        (hook := started.folder.with_name("hook")).write_text(url)
        [opened] = started.tick(SPIKE + STEP, "--webhook-file", hook)
        accept(started, opened["id"])
        assert started.tick(SPIKE + 2 * STEP, "--webhook-file", hook) == []
    assert [json.loads(each)["events"][0]["outcome"] for each in posts] == [None, "accepted"]


def test_only_an_open_event_can_be_accepted(started, tmp_path):
    [opened] = started.tick(SPIKE + STEP)
    for key in ("nonsense", ""):
        run = accept(started, key)
        assert run.status == 1 and "there is no event" in run.err and opened["id"] in run.err
    assert accept(started, opened["id"], "--status").status == 2
    started.tick(CLOSED)
    assert "already closed" in accept(started, opened["id"]).err
    assert "no state" in started.cli("monitor", "--state", tmp_path / "no", "--accept", "1").err


def test_rules_judge_as_under_detect_and_change_without_a_refit(started):
    use_rule(started, f"flows = '{FLOW}'\nmute = true")
    assert started.tick(SPIKE + STEP) == [] and nagios(started, SPIKE + STEP) == 0
    shown = started.run(SPIKE + STEP, "--status", "--show-muted").out
    assert "muted" in shown and FLOW in shown and started.listed("--status")["events"] == []
    use_rule(started, "min-duration = '10min'\nseverity = 'critical'")
    assert told(started.tick(SPIKE + 2 * STEP) + started.tick(CLOSED)) == SPIKED
    span = ("--since", FIRST, "--until", CLOSED, "--format", "json")
    run = started.cli("detect", started.folder / "all.parquet", *span, *started.flags)
    [found] = json.loads(run.out)["events"]
    [listed] = started.listed()["events"]
    for name in ("id", "end", "severity", "rule", "muted"):
        assert listed[name] == found[name]
    assert (listed["severity"], listed["rule"]) == ("critical", "mine")


@pytest.mark.parametrize("text", ["mute = yes", "mut = true", None])
def test_rules_that_cannot_be_read_silence_nothing(started, text):
    path = use_rule(started, "mute = true")
    assert started.tick(SPIKE + STEP) == []
    use_rule(started, text) if text else path.unlink()
    run = started.run(SPIKE + 2 * STEP)
    assert run.status == 1 and "rules.txt" in run.err and FLOW in run.out
    assert "No rule applies" in started.listed("--status")["problems"][0]


def test_a_rule_for_no_node_is_warned_of_once(started):
    use_rule(started, "nodes = 'nowhere'\nmute = true")
    assert "matches no node" in started.run(SPIKE).err
    assert told(started.tick(SPIKE + STEP)) == SPIKED[:1]


def test_a_spike_within_a_network_wide_event_is_announced(noc):
    frame = traffic()
    frame.loc[FIRST - HOUR :] *= 1.5
    noc.save(frame)
    noc.flags = ["--min-size", "5%"]
    assert told(noc.ticks(FIRST - HOUR, SPIKE, every=3 * STEP))[0] == ("opened", "network-wide")
    [spike] = noc.tick(SPIKE + STEP)
    assert (spike["change"], spike["kind"], spike["where"]) == ("opened", "spike", FLOW)


def test_resuming_after_twenty_days_is_no_event(noc):
    frame = synthesize(nodes=5, days=25, incidents=0)[0].to_frame()
    resumed = FIRST + 20 * DAY
    frame.loc[resumed + 2 * HOUR, FLOW] += 3e9
    noc.save(frame[(frame.index < FIRST) | (frame.index >= resumed)])
    noc.flags = ["--format", "json"]
    noc.tick(FIRST)
    runs = [noc.run(resumed + bins * STEP) for bins in (1, 6, 24, 25)]
    assert [each.out for each in runs[:-1]] == [""] * 3
    assert told(json.loads(runs[-1].out)["events"]) == SPIKED[:1]


@pytest.fixture
def geant(noc, shared):
    noc.source, noc.flags = shared / "data/geant-2005.parquet", ["--format", "json"]

    def tick(time):
        run = noc.run(now := pd.Timestamp(f"2005-{time}", tz="UTC"))
        assert run.status == 0
        return json.loads(run.out)["events"] if run.out else [], nagios(noc, now)

    return tick


@pytest.mark.slow
def test_geant_is_not_ok_while_node_6_receives_nothing(geant, noc):
    geant("02-09 12:00")
    for time in ("02-09 23:00", "02-10 01:30", "02-10 12:00", "02-11 08:00", "02-11 23:45"):
        assert geant(time)[1] == 2
        [drop] = [each for each in noc.listed("--status")["events"] if each["where"] == "to 6"]
        assert (drop["start"], drop["severity"]) == ("2005-02-09T22:00:00+00:00", "critical")
        noc.sql("DELETE FROM cache")
    [closed] = [each for each in geant("02-12 03:00")[0] if "6" in each["where"].split()]
    assert (closed["id"], closed["outcome"]) == (drop["id"], "recovered")
    assert closed["end"] == "2005-02-11T23:45:00+00:00"


def test_the_collapse_of_geant_for_one_bin_is_announced_at_once_and_is_no_page(geant):
    for time in ("02-21 02:00", "02-21 03:00"):
        geant(time)
    notices, state = geant("02-21 03:15")
    [collapse] = [notice for notice in notices if notice["kind"] == "network-wide"]
    assert (collapse["ongoing"], collapse["severity"], state) == (True, "warning", 1)
