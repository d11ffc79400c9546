import json
from dataclasses import replace

import pandas as pd
import pytest
from scenes import at, during, flows_to, network, total

import tmanom
from tmanom.events.event import Culprit, Event
from tmanom.events.location import Location
from tmanom.events.rules.file import read_rules
from tmanom.traffic.matrix import Flow

STEP = pd.Timedelta("15min")
between = Location.between
A_TO_B = between("A", "B")


def event(place=A_TO_B, start="2026-01-06 01:30Z", length="1h", flows=("A->B",), **fields):
    start = pd.Timestamp(start).tz_convert("UTC")
    culprits = tuple(Culprit(*flow.split("->"), 2e8, 1e8) for flow in flows)
    plain = Event(
        id="id", start=start, end=start + pd.Timedelta(length), kind="spike", location=place,
        where=str(place), direction="up", peak_time=start, size_bps=1e8, flows=culprits, total=1e10,
    )  # fmt: skip
    return replace(plain, **fields)


@pytest.fixture
def rules(tmp_path):
    def read(*tables, top="", timezone=None):
        path = tmp_path / "rules.toml"
        text = top + "".join(f"\n[[rule]]\n{table}" for table in tables)
        path.write_text(text.replace("; ", "\n"), encoding="utf-8-sig")
        return read_rules(path, timezone)

    return read


MOVE = Location.move((between(None, "B"), between(None, "C")), (between(None, "D"),))


@pytest.mark.parametrize(
    ("match", "place", "flows", "muted"),
    [
        ('nodes = "b"', A_TO_B, ["A->B"], True),
        ('nodes = "A"', between(None, "B"), ["A->B", "C->B"], False),
        ('nodes = "A"', between(), ["A->B"], False),
        ('flows = "A->B"', between("A"), ["A->B", "A->C"], False),
        ('flows = "B->A"', A_TO_B, ["A->B"], False),
        ('flows = "*->B"', between(None, "B"), [], True),
        ('flows = "dc? -> B"', between(None, "B"), ["dc1->B", "dc2->B"], True),
        ('flows = "A->*"', Location.router("A"), [], False),
        ('nodes = "r[1]"', Location.router("r[1]"), [], True),
        ('groups = "Edge"', between("cust-7"), [], True),
        ('groups = "edge"', between("core"), [], False),
        ('nodes = "D"', MOVE, ["A->B", "A->D", "E->C"], True),
        ('nodes = "B"', MOVE, ["A->B", "A->D", "E->C"], False),
        ('kinds = ["drop", "shift"]', A_TO_B, [], False),
        ('Kind = "Spike"; direction = "up"', between(), [], True),
        ('direction = "down"', A_TO_B, [], False),
    ],
)
def test_a_rule_mutes_only_what_lies_within_it(rules, match, place, flows, muted):
    read = rules(f"{match}; mute = true", top='[groups]; edge = ["cust-*", "X->Y"]')
    judged = read.apply(event(place, flows=flows), STEP)
    assert (judged.muted, judged.rule) == (muted, "rule 1" if muted else None)


@pytest.mark.parametrize(
    ("window", "start", "length", "muted"),
    [
        ("01:00-04:00", "2026-01-06 01:00+01:00", "3h", True),
        ("01:00-04:00", "2026-01-06 01:00+01:00", "195min", False),
        ("01:00-04:00", "2026-01-06 00:45+01:00", "1h", False),
        ("01:00-04:00", "2026-01-06 01:00+01:00", "25h", False),
        ("2026-01-06T01:00/3h", "2026-01-06 01:00+01:00", "3h", True),
        ("2026-01-06 01:00/04:00", "2026-01-06 01:00+01:00", "195min", False),
        ("2026-01-06T01:00/3h", "2026-01-07 01:00+01:00", "1h", False),
        ("2026-01-06/2026-01-27", "2026-01-06 01:00+01:00", "20D", True),
        ("2026-01-06/2026-01-27", "2026-01-06 01:00+01:00", "21D", False),
        ("1:10 to 1:50", "2026-01-06 01:00+01:00", "1h", True),
        ("01:00-04:00", "2026-07-06 01:00+02:00", "3h", True),
        ("01:00-04:00", "2026-03-29 01:00+01:00", "2h", True),
        ("01:00-04:00", "2026-03-29 01:00+01:00", "3h", False),
        ("01:00-04:00", "2026-10-25 01:00+02:00", "4h", True),
        ("Sundays 23:00-02:00", "2026-01-12 00:30+01:00", "1h", True),
        ("Sun 23:00-02:00", "2026-01-11 00:30+01:00", "1h", False),
        ("sat, sun", "2026-01-10 00:00+01:00", "48h", True),
        ("Fri-Mon 00:00-24:00", "2026-01-09 00:00+01:00", "96h", True),
        ("Sat 22:00 - Mon 06:00", "2026-01-10 22:00+01:00", "32h", True),
        ("Sat 22:00 - Mon 06:00", "2026-01-10 22:00+01:00", "33h", False),
    ],
)
def test_a_window_follows_its_wall_clock_and_hides_nothing_longer(
    rules, window, start, length, muted
):
    rule = f'window = "{window}"; mute = true'
    for read in (
        rules(rule, timezone="Europe/Paris"),
        rules(rule, top='timezone = "europe/paris"', timezone="Asia/Tokyo"),
        rules(f'{rule}; timezone = "Europe/Paris"', top='timezone = "UTC"'),
    ):
        assert read.apply(event(start=start, length=length), STEP).muted == muted


def test_a_growing_event_is_held_back_until_it_is_long_and_large_enough(rules):
    read = rules('name = "brief"; min-duration = "30min"', 'name = "small"; min_size = "2%"')
    stages = [("15min", 3e8), ("30min", 1e8), ("30min", 2e8)]
    judged = [read.apply(event(length=a, size_bps=b, ongoing=True), STEP) for a, b in stages]
    assert [(each.muted, each.rule) for each in judged] == [
        (True, "brief"), (True, "small"), (False, None),
    ]  # fmt: skip


def test_each_setting_comes_from_the_first_rule_that_has_it(rules):
    read = rules(
        'name = "core"; nodes = "A"; min-size = 0; severity = "critical"',
        'min-size = "1G"; severity = "warning"',
        'nodes = "B"; mute = true',
    )
    assert read.apply(event(between("A"), flows=[]), STEP).muted is False
    assert read.apply(event(between("C"), flows=[]), STEP).rule == "rule 2"
    both = read.apply(event(), STEP)
    assert (both.severity, both.muted, both.rule) == ("critical", True, "rule 3")


def test_a_raised_severity_holds_for_an_event_that_only_touches_the_rule(rules):
    read = rules('nodes = "A"; window = "02:00-03:00"; severity = "critical"')
    everywhere = {"place": between(), "kind": "network-wide"}
    assert read.apply(event(**everywhere, length="9h"), STEP).severity == "critical"
    assert read.apply(event(**everywhere, length="15min"), STEP).severity == "warning"
    elsewhere = event(between(None, "B"), flows=["A->B", "C->B"])
    assert read.apply(elsewhere, STEP).severity == "warning"
    assert rules('flows = "A->B"; severity = "critical"').apply(elsewhere, STEP).rule == "rule 1"


def test_rules_do_not_hide_blindness_or_undo_a_label(rules):
    assert not rules("mute = true").apply(event(kind="stale-feed"), STEP).muted
    assert not rules('min-size = "9G"').apply(event(kind="silent-exporter"), STEP).muted
    assert rules("mute = false").apply(event(muted=True), STEP).muted


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("mtue = true", "rule 1: there is no key 'mtue'. Did you mean mute"),
        ('name = "x"; mute = "yes"', "rule 'x': mute must be true or false"),
        ('nodes = "A"', "does nothing"),
        ('severity = "page"', "one of warning, critical"),
        ("min-duration = 30", "not a duration"),
        ('min-size = "big"', "min-size: 'big' is not a size"),
        ('mute = true; kinds = "ddos"', "Choose from spike"),
        ('mute = true; groups = "core"', r"Define it under \[groups\]"),
        ("mute = true; nodes = []", "empty list"),
        ('mute = true; nodes = "A->B"', "Put it under flows"),
        ('mute = true; flows = "A"', "Use nodes"),
        ('mute = true; timezone = "UTC"', "no window"),
        ('mute = true; window = "sun"; timezone = "Paris"', "timezone: 'Paris' is not a time zone"),
        *(
            (f'mute = true; window = "{text}"', "is not a window")
            for text in ("", "s", "1-4", "25:00-02:00", "02:00-02:00", "Sun 02:00", "24:00-00:00")
        ),
        ('name = "x"; mute = true; [[rule]]; name = "x"; mute = true', "two rules are named"),
        ("mute = True", "not TOML"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rules, table, cause):
    with pytest.raises(tmanom.UsageError, match=cause):
        rules(table)


@pytest.mark.parametrize("top", ["mute = true", "[rule]; mute = true"])
def test_a_rule_without_its_heading_is_refused(rules, top):
    with pytest.raises(tmanom.UsageError, match=r"\[\[rule\]\]"):
        rules(top=top)


def test_a_name_that_matches_nothing_gets_a_warning(rules, caplog):
    read = rules('nodes = ["AMS", "LONN"]; flows = ["AMS->L*", "LON->*"]; mute = true')
    read.warn_of_unmatched([Flow("AMS", "LON")], "flows")
    first, second = caplog.messages
    assert "'LONN' matches no node. Did you mean LON?" in first and "'LON->*'" in second


def test_detect_mutes_a_nightly_backup_and_not_the_outage_in_its_window(cli, tmp_path):
    frame = network()
    frame.loc[during(frame, at(7, 1), "1h"), ["A->B", "C->B"]] += 0.2 * total(frame)
    frame.loc[during(frame, at(8, 1), "9h"), flows_to(frame, "B")] = 0
    frame.to_parquet(source := tmp_path / "traffic.parquet")
    (path := tmp_path / "rules.toml").write_text(
        '[[rule]]\nname = "backup"\nnodes = ["B"]\nwindow = "01:00-03:00"\nmute = true\n'
    )
    flags = source, "--rules", path, "--since", at(7).isoformat()
    run = cli("detect", *flags, "--format", "json")
    starts = [each["start"] for each in json.loads(run.out)["events"]]
    assert at(8, 1).isoformat() in starts and at(7, 1).isoformat() not in starts
    assert "as muted (backup: " in run.err
    found = tmanom.detect(source, rules=path, since=at(7), show_muted=True)
    backup = {(each.muted, each.rule) for each in found.events if each.start == at(7, 1)}
    assert backup == {(True, "backup")}
    table = cli("detect", *flags, "--show-muted").out
    assert "rule 'backup'" in table and " muted " in table
