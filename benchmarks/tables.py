"""The detection tables of the docs. Each yields its heading, then rows of a label and cells.

A cell is its text, a job that gives its text, a tuple of jobs whose counts are added up, or a list
of figures yet to be measured.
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
from weeks import BACKBONES, OTHER, RUNS, TUNING, weeks_of

from tmanom.study.evaluation.suites import GROUPS

SPLITS, SUITES = (OTHER, TUNING), ("abrupt", "subtle")
_OF_UNTOUCHED = {"events_per_day": ".1f", "pages_per_week": ".1f", "default_flagged_share": ".1%"}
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
        return values.median() if self.field == "size_error" else values.mean()

    def text(self, results):
        form = self.form or _FORMS.get(self.field, ".2f")
        return "none" if isnan(value := self.value(results)) else format(value, form)


def cases(network, split, suite, variant=CCA, **case):
    return [Case(week, suite, variant, **case) for week in weeks_of([network], [split])]


def pair(split, suite, field="recall", kind=None, **case):
    return [Figure(cases(network, split, suite, **case), field, kind) for network in BACKBONES]


def pooled(suite, variant=CCA, **figure):
    """For each backbone, over all its weeks."""
    every = ([Case(week, suite, variant) for week in weeks_of([name])] for name in BACKBONES)
    return [Figure(own, **figure) for own in every]


def untouched(field, networks):
    """For each network, over its unbroken run."""
    return [Figure([Case(run, "pages", seeds=0)], field) for run in RUNS if run.network in networks]


def headline():
    def real(detector):
        return tuple(partial(labelled.caught, prefix, detector) for prefix in labelled.SETS)

    band, backbones = BANDS["Moving-average band"], ", ".join(BACKBONES)
    yield "Figure", "On", "tmanom", "A moving-average band"
    yield "Pages a week", backbones, untouched("pages_per_week", BACKBONES), []
    yield "Paging recall", backbones, pooled("pages", field="paged", form=".0%"), []
    for suite, name in (("abrupt", "Abrupt"), ("subtle", "Slow or small")):
        yield (
            f"{name} injected incidents caught",
            backbones,
            pooled(suite, form=".0%"),
            pooled(suite, band, form=".0%"),
        )
    label = f"Real incidents caught, of {len(labelled.labels_of(''))}"
    yield label, ", ".join(labelled.SETS.values()), real("cca"), real("ewma-band")


def pages():
    networks = [run.network for run in RUNS]
    yield "Untouched traffic", *networks
    for label, field in (("Pages a week", "pages_per_week"), ("Events a day", "events_per_day")):
        yield label, *([figure] for figure in untouched(field, networks))


def paging():
    def row(label, field, kind=None):
        return label, *([figure] for figure in pooled("pages", field=field, kind=kind))

    yield "Injected incidents", *BACKBONES
    yield row("Incidents judged", "count")
    yield row("Paged in time", "in_time")
    yield row("Paged once", "once")
    yield row("Ended truly", "ended_truly")
    yield row("**Paging recall**: all three", "paged")
    yield from (row(f"Of `{kind}`", "paged", kind) for kind in GROUPS["pages"])


_OVERALL = {"Incidents judged": "count", "Recall": "recall", "Cover": "cover"}
_AT_DEFAULT = {
    "Recall at the default limit": "by_default",
    "Culprit first, of those": "culprit",
    "Events a day, untouched": "events_per_day",
    "Bins flagged, untouched": "default_flagged_share",
}


def overall():
    columns = [(split, suite) for split in SPLITS for suite in SUITES]
    yield "`cca`", *(f"{suite.capitalize()}, {split} weeks" for split, suite in columns)
    for label, field in _OVERALL.items():
        yield label, *(pair(*column, field) for column in columns)
    for label, field in _AT_DEFAULT.items():
        yield (
            label,
            *(pair(split, suite, field) if suite == "abrupt" else [] for split, suite in columns),
        )


def kinds():
    yield "Recall of `cca`", "Other weeks", "Tuning weeks"
    for suite in SUITES:
        for kind in GROUPS[suite]:
            yield f"`{kind}`", *(pair(split, suite, kind=kind) for split in SPLITS)


def peers():
    yield "Recall, on the other weeks", "Abrupt", "Subtle"
    others = {"`cca` with noise as its second view": NOISE, "`pca`": Variant("pca"), **BANDS}
    for label, variant in others.items():
        yield label, *(pair(OTHER, suite, variant=variant) for suite in SUITES)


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

    yield "`cca`", "Other weeks", "Tuning weeks"
    yield from (row(label, field) for label, field in (_OVERALL | _AT_DEFAULT).items())
    yield from (row(f"Recall of `{kind}`", kind=kind) for kind in GROUPS["floods"])
    apart = {"variant": UNPAIRED, "splits": [OTHER]}
    yield row("Recall, with packets not paired with bits", **apart)
    yield row("The same, of `packet-flood`", kind="packet-flood", **apart)
    yield row("Recall of a moving-average band", variant=BANDS["Moving-average band"])


def links():
    yield "`cca`", "Other weeks", "Tuning weeks"
    sized = {"Median error of a spike's size": "size_error"}
    for label, field in (_OVERALL | _AT_DEFAULT | sized).items():
        yield label, *(pair(split, "links", field) for split in SPLITS)
    others = {"`pca`": Variant("pca"), "a moving-average band": BANDS["Moving-average band"]}
    for label, variant in others.items():
        yield f"Recall of {label}", pair(OTHER, "links", variant=variant), []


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
        yield label, *([Figure(own, field)] for own in both)


TABLES = {
    "headline": headline,
    "pages": pages,
    "paging": paging,
    "recall": overall,
    "kinds": kinds,
    "peers": peers,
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
