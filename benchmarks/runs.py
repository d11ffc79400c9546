"""Run detectors and their variants through the protocol of `tmanom evaluate`, on every core."""

import logging
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from time import process_time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from stories import story
from weeks import Week

from tmanom.detector.multiview import common_move
from tmanom.detector.multiview.spans import LONG, SHORT
from tmanom.detector.multiview.statistic import q_statistic
from tmanom.detector.parameters import DetectorParameters
from tmanom.study.evaluation.detectors import Rolling, Run, detector_named, overwritten
from tmanom.study.evaluation.judge import Judge
from tmanom.study.evaluation.suites import GROUP_OF, GROUPS
from tmanom.study.evaluation.trial import Round
from tmanom.study.variants import with_options
from tmanom.views.clock import ClockView
from tmanom.views.registry import VIEWS

_NOISE = ClockView(lambda days: np.random.default_rng(0).standard_normal(days.shape))
# Changes that no flag makes.
PATCHES = {
    "noise": lambda: patch.dict(VIEWS, day=_NOISE, week=_NOISE, synthetic=_NOISE),
    "no vote": lambda: patch.object(common_move, "vote", lambda moves, prior, subspace: prior),
}
SPANS = {"short": SHORT, "long": LONG}


class Variant(NamedTuple):
    """What needs fits of its own."""

    method: str = "cca"
    views: str = "auto"
    refit: str = "1d"
    patch: str | None = None
    tuned: tuple[tuple[str, float], ...] = ()


class Case(NamedTuple):
    """What a figure is measured on."""

    week: Week
    suite: str
    variant: Variant = Variant()
    without: str | None = None  # a span or a level, whose terms are left out of Q
    budget: float = 2
    seeds: int | None = None  # to save time, only the first so many


class Results:
    """A row for each incident of each case, and one for each case's untouched traffic."""

    def __init__(self, cases, with_events, seeds, others=()):
        """Events are slow, so only `with_events` form them. `others` are further jobs to run."""
        shared = defaultdict(list)
        for case in dict.fromkeys(cases):
            # These three suites have the same trial.
            suite = "abrupt" if case.suite in ("subtle", "pages") else case.suite
            shared[case.week, suite, case.variant].append(case)
        with ProcessPoolExecutor(initializer=logging.disable) as pool:
            jobs = [pool.submit(job) for job in others]
            judged = [
                pool.submit(_judge, *key, own, with_events=with_events, seeds=seeds)
                for key, own in shared.items()
            ]
            self.cases = {case: found for job in judged for case, found in job.result().items()}
            self.others = [job.result() for job in jobs]

    def incidents(self, cases):
        return pd.DataFrame([row for case in cases for row in self.cases[case][0]])

    def untouched(self, cases, field):
        """The mean over the weeks."""
        return np.mean([self.cases[case][1][field] for case in cases])


def _judge(week, trial_suite, variant, cases, *, with_events, seeds):
    began = process_time()
    with ExitStack() as changes:
        if variant.patch:
            changes.enter_context(PATCHES[variant.patch]())
        trial = week.trial(trial_suite, views=variant.views, refit=variant.refit)
        parameters = DetectorParameters(**dict(variant.tuned))
        trial = replace(trial, settings=replace(trial.settings, parameters=parameters))
        detector = detector_named(variant.method, trial)
        untouched = _runs(detector, Round(trial.traffic, []), cases, ())
        untouched |= {case: detector.untouched for case in cases if not case.without}
        judged = trial.judged & ~np.isnan(detector.untouched.scores)
        judges = {case: Judge(_at(trial, case.budget), untouched[case], judged) for case in cases}
        found = {case: ([], judge.raised()) for case, judge in judges.items()}
        for suite in dict.fromkeys(case.suite for case in cases):
            for seed, turn in product(seeds, range(week.rounds(suite))):
                own = [x for x in cases if x.suite == suite and seed in seeds[: x.seeds]]
                if not own:
                    continue
                round_ = trial.round(GROUPS[GROUP_OF[suite]], seed, turn)
                for case, run in _runs(detector, round_, own, with_events, untouched).items():
                    found[case][0].extend(_rows(judges[case], round_.incidents, run))
    named = " ".join(str(part) for part in (*week[:3], trial_suite, *variant) if part)
    print(f"{process_time() - began:5.1f} s  {named}", file=sys.stderr, flush=True)
    return found


def _at(trial, budget):
    return replace(trial, settings=with_options(trial.settings, alarms_per_day=budget))


def _runs(detector, round_, cases, with_events, untouched=None):
    """Each case's run. All that need no events share one scoring."""
    if untouched is None:
        cases = [case for case in cases if case.without]
    whole = [case for case in cases if case in with_events or not isinstance(detector, Rolling)]
    runs = dict.fromkeys(whole, detector.run(round_)) if whole else {}
    if rest := [case for case in cases if case not in runs]:
        scored, overtime = map(list, detector.scored(round_))
        blank = np.full(len(round_.traffic), np.nan)
        for case in rest:
            scores = overwritten(blank, _without(scored, case.without), round_.traffic)
            before = untouched[case].scores if untouched else scores
            anyway = overwritten(before, _without(overtime, case.without), round_.traffic)
            runs[case] = Run(scores, anyway)
    return runs


def _without(parts, name):
    for part in parts:
        if name:
            terms = part.scores.strongest
            left = (x for x in terms if name != x[0].level and SPANS.get(name) != x[0].span)
            q = q_statistic(left, DetectorParameters())
            part = replace(part, q=np.where(np.isnan(part.q), np.nan, q))
        yield part


def _rows(judge, incidents, run):
    for incident in incidents:
        for outcome in judge.outcomes([incident], run):
            told = story(incident, run.events, judge.untouched.events) if outcome.by_default else {}
            if outcome.paging:
                told |= outcome.paging._asdict() | {"paged": outcome.paging.is_right}
            yield outcome._asdict() | {"recall": outcome.caught} | told
