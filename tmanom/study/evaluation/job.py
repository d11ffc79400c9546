"""The whole comparison: set each detector's threshold on quiet traffic, then try incidents."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from tmanom.detector.options import Method
from tmanom.detector.settings import Settings
from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.progress import track
from tmanom.study.evaluation.baselines import BASELINES
from tmanom.study.evaluation.detectors import Detector, detector_named
from tmanom.study.evaluation.judge import Judge, max_flagged
from tmanom.study.evaluation.outcomes import (
    Outcome,
    by_kind,
    by_size,
    leads_clearly,
    paging_by_kind,
    paging_recall,
    summarise,
)
from tmanom.study.evaluation.suites import GROUP_OF, GROUPS
from tmanom.study.evaluation.trial import Trial
from tmanom.study.flags import Rows, days_of
from tmanom.study.incidents import Incident
from tmanom.study.known import read_incidents
from tmanom.study.options import (
    EvaluateOptions,
    Suite,
    check_seed,
    parse_kinds,
    parse_names,
    parse_sizes,
)
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.traffic.quantities import parse_time

log = logging.getLogger(__name__)

_MAX_ROUNDS = 1000
_ADD_COUNTS = "Give --packets or --flow-counts, or a source that has them."


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    start: pd.Timestamp
    end: pd.Timestamp
    injected: bool  # or else the incidents were known ones
    incidents: int
    alarm_budget_per_day: float
    usual_total_bps: float
    conclusion: str
    rows: Rows  # one a method, best first
    kinds: Rows  # one a method and kind
    sizes: Rows  # one a method and band of sizes
    measures: tuple[Measure, ...]  # that the traffic has
    suite: Suite | None  # None if the incidents were known ones
    left_out_days: float  # around gaps and large real changes
    paging: Rows  # one a method and kind that should page

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        span = {"start": self.start.isoformat(), "end": self.end.isoformat()}
        return vars(self) | span | {"measures": list(self.measures)}


def plan_evaluation(options: EvaluateOptions) -> tuple[list[str], tuple[float, float] | None]:
    """The detectors and range of sizes. It needs no traffic, so typos fail early."""
    check_seed(options.seed)
    if not 1 <= options.rounds <= _MAX_ROUNDS:
        raise UsageError(f"--rounds must be from 1 to {_MAX_ROUNDS}.")
    if options.incidents and (options.kinds or options.suite):
        flag = "--kinds" if options.kinds else "--suite"
        raise UsageError(f"--incidents injects nothing, so it takes no {flag}. Drop one.")
    methods = parse_names(options.method or ["cca", "pca"], get_args(Method), "--method")
    parse_kinds(options.kinds, MEASURES, suites=GROUPS)
    return [*methods, *BASELINES], None if options.sizes is None else parse_sizes(options.sizes)


def evaluate_methods(
    traffic: TrafficMatrix,
    settings: Settings,
    options: EvaluateOptions,
    reading: ReadOptions | None = None,
) -> Evaluation:
    """`options` takes the place of the method in `settings`. `reading` is for --incidents."""
    names, sizes = plan_evaluation(options)
    reading = reading or ReadOptions(timezone=settings.zone.key)
    known = read_incidents(options.incidents, reading, traffic) if options.incidents else []
    since = _split(traffic, known)
    if options.since is not None:
        since = parse_time(options.since, settings.zone, "--since")
    suite: Suite = options.suite or ("links" if traffic.network == "links" else "abrupt")
    trial = Trial.of(traffic, settings, since, None if known else suite)
    kinds, traffic = _kinds(options, suite, trial), trial.traffic

    detectors = {name: detector_named(name, trial) for name in track(names, "Setting limits")}
    untouched = {name: detector.untouched for name, detector in detectors.items()}
    scored = ~np.isnan(np.sum([run.scores for run in untouched.values()], axis=0))
    start, last = (traffic.time_of(row) for row in np.flatnonzero(scored)[[0, -1]].tolist())
    judges = {name: Judge(trial, untouched[name], scored & trial.judged, known) for name in names}

    def try_out(kinds: Sequence[str], tried: dict[str, Detector]) -> dict[str, list[Outcome]]:
        found: dict[str, list[Outcome]] = {name: [] for name in names}
        for turn in track(range(options.rounds), "Trying incidents"):
            round_ = trial.round(kinds, options.seed, turn, sizes)
            for name, detector in tried.items():
                found[name] += judges[name].outcomes(round_.incidents, detector.run(round_))
        return found

    if known:
        outcomes = {name: list(judges[name].outcomes(known, untouched[name])) for name in names}
    else:
        outcomes = try_out(kinds, detectors)
    tried, end = outcomes[names[0]], last + traffic.step
    _check_tried(len(tried), len(known), start, end)
    paged = outcomes
    if options.kinds or options.suite:
        _warn_of_untried(kinds, tried)
    elif not known:  # a baseline has no events, and so no pages
        methods = {name: detectors[name] for name in names if name not in BASELINES}
        paged = try_out(GROUPS["pages"], methods)

    names.sort(key=lambda name: -sum(outcome.caught for outcome in outcomes[name]))
    budget, total = settings.options.alarms_per_day, trial.totals["bits"]
    rows = [
        {"method": name}
        | judges[name].spent()
        | summarise(outcomes[name], total)
        | judges[name].raised()
        | {"paging_recall": paging_recall(paged[name])}
        for name in names
    ]
    _warn_of_long_alarms(rows, budget)
    return Evaluation(
        start=start,
        end=end,
        injected=not known,
        incidents=len(tried),
        alarm_budget_per_day=budget,
        usual_total_bps=total,
        conclusion=_conclusion(rows, leads_clearly(outcomes[names[0]], outcomes[names[1]])),
        rows=rows,
        kinds=[{"method": name} | row for name in names for row in by_kind(outcomes[name])],
        sizes=[{"method": name} | row for name in names for row in by_size(outcomes[name])],
        measures=("bits", *traffic.measures),
        suite=trial.suite,
        left_out_days=days_of(int((scored & ~trial.judged).sum()), traffic),
        paging=[{"method": name} | row for name in names for row in paging_by_kind(paged[name])],
    )


def _kinds(options: EvaluateOptions, suite: Suite, trial: Trial) -> list[str]:
    measures = trial.flows.measures
    if suite == "measures" and not measures:
        fix = "Routed loads have bits alone." if trial.routed else _ADD_COUNTS
        raise UsageError(f"--suite measures needs traffic with counts of packets or flows. {fix}")
    # No suite has network-wide changes, but a first look should meet every kind of event.
    groups = [GROUP_OF[suite], *([] if options.suite else ["network-wide"])]
    return parse_kinds(options.kinds or groups, measures, _ADD_COUNTS, GROUPS)


def _split(traffic: TrafficMatrix, known: list[Incident]) -> pd.Timestamp:
    """Score the last week or half, or for known incidents all but 2 to 7 days of history."""
    measured, day = np.flatnonzero(traffic.present), traffic.bins_in("1D")
    half = len(measured) // 2
    if known:
        before = np.searchsorted(measured, traffic.row_at(known[0].start)) - day // 4
        history = min(half, int(np.clip(before, 2 * day, 7 * day)))
    else:
        history = max(half, len(measured) - 7 * day)
    return traffic.time_of(int(measured[history])) if len(measured) else traffic.start


def _warn_of_untried(kinds: list[str], tried: list[Outcome]) -> None:
    if untried := [kind for kind in kinds if all(outcome.kind != kind for outcome in tried)]:
        log.warning(
            "No %s was injected: it needs more --rounds, an earlier --since, or other traffic.",
            " or ".join(untried),
        )


def _warn_of_long_alarms(rows: Rows, per_day: float) -> None:
    most = max_flagged(per_day)
    if held_back := [
        row["method"]
        for row in rows
        if row["flagged_share"] > 0.9 * most and row["alarms_per_day"] < 0.75 * per_day
    ]:
        log.warning(
            f"A few long alarms fill the {most:.0%} of bins that a method may flag, which raises "
            f"the threshold of {', '.join(held_back)}. If `tmanom detect` shows them to be real "
            "incidents, --exclude them."
        )


def _check_tried(count: int, known: int, start: pd.Timestamp, end: pd.Timestamp) -> None:
    span = f"the scored bins, {start.isoformat()} to {end.isoformat()}"
    if not count and known:
        raise InputError(f"no known incident lies in {span}. Check --since and --timezone.")
    if not count:
        raise InputError(
            f"no incident could be injected into {span}. Give an earlier --since, or other --kinds."
        )
    if count < known:
        log.warning(
            "Left out %d of %d known incidents, which lie outside %s.", known - count, known, span
        )


def _conclusion(rows: Rows, clear: bool) -> str:
    best, next_best = rows[:2]
    count = best["incidents"]
    if not best["caught"]:
        return "No method caught any incident at this alarm budget."
    text = f"{best['method']} caught {best['caught']} of {count} incident{'s' * (count != 1)}"
    if best["caught"] == next_best["caught"]:
        return f"{text}, and so did {next_best['method']}."
    lead = "a clear lead" if clear else "a lead that could be chance"
    return f"{text} and {next_best['method']}, the next best, {next_best['caught']}: {lead}."
