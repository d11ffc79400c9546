"""The detection tables of the docs. Each yields its heading, then rows of a label and cells.

A cell is its text, a job that gives its text, or a list of figures yet to be measured.
"""

from functools import partial
from math import inf, isnan
from typing import NamedTuple

import band_coverage
import classify_accuracy
import collector_faults
import estimated_flows
import labelled
import link_events
import steadiness
from runs import Case, Variant
from weeks import BACKBONES, HELD_OUT, TUNING, weeks_of

from tmanom.study.evaluation.suites import GROUPS

SPLITS, SUITES = (HELD_OUT, TUNING), ("abrupt", "subtle")
_OF_UNTOUCHED = {"events_per_day": ".1f", "default_flagged_share": ".1%"}
_FORMS = {"count": "d", "size_error": ".1%"} | _OF_UNTOUCHED
_OF_SCORES = ("count", "recall", "cover", *_OF_UNTOUCHED)
CCA, NOISE, ONE_FIT = Variant(), Variant(patch="noise"), Variant(refit="never")
UNPAIRED = Variant(tuned=(("small_packet", inf),))  # bits then explain no packet
BANDS = {"Moving-average band": Variant("ewma-band"), "Seasonal band": Variant("seasonal-band")}


class Figure(NamedTuple):
    cases: list[Case]
    field: str = "recall"
    kind: str | None = None
    form: str | None = None
    less: tuple[Case, ...] = ()  # whose figure is subtracted

    @property
    def needs_events(self):
        return self.field not in _OF_SCORES

    def value(self, results):
        if self.field in _OF_UNTOUCHED:
            return results.untouched(self.cases, self.field)
        rows = results.incidents(self.cases)
        rows = rows[rows["kind"] == self.kind] if self.kind else rows
        if self.field == "count":
            return len(rows)
        values = rows.reindex(columns=[self.field])[self.field].astype(float)
        less = Figure(list(self.less), self.field).value(results) if self.less else 0
        return (values.median() if self.field == "size_error" else values.mean()) - less

    def text(self, results):
        form = self.form or _FORMS.get(self.field, ".2f")
        return "none" if isnan(value := self.value(results)) else format(value, form)


def cases(network, split, suite, variant=CCA, **case):
    return [Case(week, suite, variant, **case) for week in weeks_of([network], [split])]


def pair(split, suite, field="recall", kind=None, **case):
    return [Figure(cases(network, split, suite, **case), field, kind) for network in BACKBONES]


def headline():
    def row(label, split, suite, variant=CCA):
        return label, *([x._replace(form=".0%")] for x in pair(split, suite, variant=variant))

    yield "Incidents, and detector", *BACKBONES
    for suite, label in (("abrupt", "Abrupt"), ("subtle", "Slow or small")):
        yield row(f"**{label}, on weeks that were not tuned on**", HELD_OUT, suite)
        yield row("The same, with noise as the second view", HELD_OUT, suite, NOISE)
        band = BANDS["Moving-average band"]
        yield row("The same, by a moving-average band on each flow", HELD_OUT, suite, band)
        yield row("The same, by `pca`, the textbook method", HELD_OUT, suite, Variant("pca"))
    yield row("Abrupt, from link loads alone, on those weeks", HELD_OUT, "links")
    yield row("Abrupt, on the tuning weeks", TUNING, "abrupt")
    yield row("Slow or small, on the tuning weeks", TUNING, "subtle")


_OVERALL = {"Incidents judged": "count", "Recall": "recall", "Cover": "cover"}
_AT_DEFAULT = {
    "Recall at the default limit": "by_default",
    "Culprit first, of those": "culprit",
    "Events a day, untouched": "events_per_day",
    "Bins flagged, untouched": "default_flagged_share",
}


def overall(split):
    yield "`cca`", "Abrupt", "Subtle"
    for label, field in _OVERALL.items():
        yield label, *(pair(split, suite, field) for suite in SUITES)
    for label, field in _AT_DEFAULT.items():
        yield label, pair(split, "abrupt", field), []


def kinds():
    yield "Recall of `cca`", "Weeks not tuned on", "Tuning weeks"
    for suite in SUITES:
        for kind in GROUPS[suite]:
            yield f"`{kind}`", *(pair(split, suite, kind=kind) for split in SPLITS)


def peers():
    yield "Recall", "Abrupt, not tuned on", "Subtle, not tuned on", "Abrupt, tuning weeks"
    columns = (HELD_OUT, "abrupt"), (HELD_OUT, "subtle"), (TUNING, "abrupt")
    for label, variant in {"`cca`": CCA, "`pca`": Variant("pca"), **BANDS}.items():
        yield label, *(pair(*column, variant=variant) for column in columns)


def second_view():
    yield "Recall, on weeks not tuned on", "Abrupt", "Subtle"
    real, noise = ([pair(HELD_OUT, x, variant=v) for x in SUITES] for v in (CCA, NOISE))
    yield "The default", *real
    yield "Noise as the second view", *noise
    gains = [
        [a._replace(less=tuple(b.cases), form="+.2f") for a, b in zip(*cells, strict=True)]
        for cells in zip(real, noise, strict=True)
    ]
    yield "What the second view earns", *gains


def ablation():
    def row(label, variant=ONE_FIT, without=None):
        return label, *(pair(TUNING, x, variant=variant, without=without, seeds=2) for x in SUITES)

    yield "Change", "Abrupt recall", "Subtle recall"
    yield row("None")
    for span in ("short", "long"):
        yield row(f"No {span} span", without=span)
    for level in ("flow", "node", "consensus", "shift", "network"):
        yield row(f"No {level} terms", without=level)
    for view in ("day", "synthetic", "estimated", "aggregated"):
        yield row(f"`--views {view}`", ONE_FIT._replace(views=view))
    yield row("No vote of the nodes", ONE_FIT._replace(patch="no vote"))


def measures():
    def row(label, field="recall", kind=None, variant=CCA, splits=SPLITS):
        own = {x: [Figure(cases("CESNET", x, "measures", variant), field, kind)] for x in splits}
        return label, *(own.get(split, []) for split in SPLITS)

    yield "`cca`", "Weeks not tuned on", "Tuning weeks"
    yield from (row(label, field) for label, field in (_OVERALL | _AT_DEFAULT).items())
    yield from (row(f"Recall of `{kind}`", kind=kind) for kind in GROUPS["floods"])
    apart = {"variant": UNPAIRED, "splits": [HELD_OUT]}
    yield row("Recall, with packets not paired with bits", **apart)
    yield row("The same, of `packet-flood`", kind="packet-flood", **apart)
    yield row("Recall of a moving-average band", variant=BANDS["Moving-average band"])


def links():
    yield "`cca`", "Weeks not tuned on", "Tuning weeks"
    sized = {"Median error of a spike's size": "size_error"}
    for label, field in (_OVERALL | _AT_DEFAULT | sized).items():
        yield label, *(pair(split, "links", field) for split in SPLITS)
    others = {"`pca`": Variant("pca"), "a moving-average band": BANDS["Moving-average band"]}
    for label, variant in others.items():
        yield f"Recall of {label}", pair(HELD_OUT, "links", variant=variant), []


def steady():
    first = [weeks_of([network], [TUNING])[0] for network in BACKBONES]
    yield "Figure", *BACKBONES
    counts, aims = (", ".join(map(str, x)) for x in (steadiness.COMPONENTS, steadiness.AIMS))
    for method in ("cca", "pca"):
        label = f"Worst overlap (Jaccard) of flagged bins among {counts} components, `{method}`"
        yield label, *(partial(steadiness.worst_overlap, week, method) for week in first)
    label = f"Events a day at `--alarms-per-day` {aims}"
    yield label, *(partial(steadiness.events_a_day, week) for week in first)


def stories():
    yield "Share of detected incidents", *BACKBONES
    both = [[*cases(x, TUNING, "abrupt"), *cases(x, TUNING, "subtle", seeds=1)] for x in BACKBONES]
    for label, field in {
        "Told well": "told_well",
        "One event": "one_event",
        "The right kind": "right_kind",
        "Nothing raised at the recovery": "quiet_recovery",
        "Median error of a spike's size": "size_error",
    }.items():
        yield label, *([Figure(each, field)] for each in both)


TABLES = {
    "headline": headline,
    "held-out": partial(overall, HELD_OUT),
    "tuning": partial(overall, TUNING),
    "kinds": kinds,
    "peers": peers,
    "second-view": second_view,
    "ablation": ablation,
    "measures": measures,
    "links": links,
    "steadiness": steady,
    "stories": stories,
    "labelled": labelled.table,
    "bands": band_coverage.table,
    "collector-faults": collector_faults.table,
    "link-events": link_events.table,
    "estimated-flows": estimated_flows.table,
    "classify": classify_accuracy.table,
}
