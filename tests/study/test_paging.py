from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tmanom
from tmanom.events.event import Culprit, Event
from tmanom.events.location import NETWORK
from tmanom.study.evaluation.paging import PAGING_MINUTES, Paging, judge_paging
from tmanom.study.evaluation.suites import inject_round
from tmanom.study.incidents import Incident
from tmanom.study.synth import synthesize
from tmanom.traffic.matrix import Flow

STEP, HOUR = pd.Timedelta("5min"), pd.Timedelta("1h")
START = pd.Timestamp("2026-03-14 09:00", tz="UTC")
OUTAGE = Incident("outage", START, START + 5 * HOUR, (Flow("A", "B"),), 1e9, "bits", 1e9)
PAGE = Event(
    id="page",
    start=START,
    end=OUTAGE.end,
    kind="drop",
    location=NETWORK,
    where="to B",
    peak_time=START,
    flows=(Culprit("A", "B", 0, 1e9),),
    outcome="recovered",
    critical_start=START + 2 * STEP,
    critical_end=OUTAGE.end,
)
ELSEWHERE = replace(PAGE, id="other", flows=(Culprit("C", "D", 0, 1e9),))
TRAFFIC = synthesize(nodes=5, days=10, step=pd.Timedelta("15min"), incidents=0)[0]


@pytest.mark.parametrize(
    ("events", "told"),
    [
        ([PAGE], (True, True, True)),
        ([PAGE, replace(ELSEWHERE, critical_start=None)], (True, True, True)),
        ([], (False, False, False)),
        ([ELSEWHERE], (False, False, False)),
        ([replace(PAGE, critical_start=None)], (False, False, False)),
        ([replace(PAGE, critical_start=START + HOUR)], (False, True, True)),
        ([PAGE, ELSEWHERE], (True, False, True)),
        ([replace(PAGE, outcome="accepted")], (True, True, False)),
        ([replace(PAGE, end=START + 3 * HOUR)], (True, True, False)),
        ([replace(PAGE, end=START + 7 * HOUR)], (True, True, False)),
        ([replace(PAGE, critical_end=START + 2 * HOUR)], (True, True, False)),
    ],
)
def test_an_incident_must_page_in_time_once_and_end_truly(events, told):
    assert judge_paging(OUTAGE, events, [], STEP) == Paging(*told)


def test_a_page_that_would_come_anyway_neither_earns_nor_costs():
    assert not judge_paging(OUTAGE, [PAGE], [PAGE], STEP).in_time
    sooner = replace(ELSEWHERE, critical_start=START)
    assert judge_paging(OUTAGE, [PAGE, ELSEWHERE], [sooner], STEP).is_right


@pytest.mark.parametrize("kind", PAGING_MINUTES)
def test_each_kind_is_as_large_as_the_docs_say(kind):
    since = TRAFFIC.time_of(len(TRAFFIC) // 2)
    changed, incidents = inject_round(TRAFFIC, since, [kind], None, np.random.default_rng(0))
    assert len(incidents) == 4
    for incident in incidents:
        before, after = (
            traffic.with_flows(incident.flows).between(incident.start, incident.end).values.sum(1)
            for traffic in (TRAFFIC, changed)
        )
        kept = after / before
        if "flood" in kind:
            assert kept.min() > 2
        elif kind == "collapse":
            assert 0.2 <= kept.min() <= kept.max() <= 0.55
        else:
            highest = {"outage": (0, 0.05), "partial-return": (0.15, 0.4), "flapping": (1, 1)}[kind]
            assert kept[0] <= 0.05 and highest[0] <= kept.max() <= highest[1]


def test_evaluate_reports_the_pages_that_detect_raises_and_paging_recall():
    frame, since = TRAFFIC.to_frame(), "2026-01-10"
    frame.loc["2026-01-12 09:00":"2026-01-12 12:00", frame.columns.str.endswith("pop02")] = 0
    found = tmanom.evaluate(frame, method=["cca"], since=since, rounds=2, refit="never")
    events = tmanom.detect(frame, since=since, refit="never").events
    pages = sum(event.critical_start is not None for event in events)
    rows = {row["method"]: row for row in found.rows}
    assert rows["cca"]["pages_per_week"] == pytest.approx(pages * 7 / 5) and pages
    right = sum(row["recall"] * row["incidents"] for row in found.paging)
    tried = sum(row["incidents"] for row in found.paging)
    assert rows["cca"]["paging_recall"] == pytest.approx(right / tried) and right > tried / 2
    assert rows["ewma-band"]["paging_recall"] is rows["ewma-band"]["pages_per_week"] is None
