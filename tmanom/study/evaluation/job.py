"""The whole comparison: set each detector's threshold on quiet traffic, then try incidents."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector.options import Method
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import QUIET_GAP, limit_for_alarms
from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.progress import track
from tmanom.study.evaluation.baselines import BASELINES
from tmanom.study.evaluation.detectors import Run, run_detector
from tmanom.study.evaluation.outcomes import Outcome, by_kind, by_size, leads_clearly, summarise
from tmanom.study.flags import Rows, count_alarms, days_of, rows_touched
from tmanom.study.incidents import Incident, inject
from tmanom.study.known import read_incidents
from tmanom.study.options import EvaluateOptions, check_seed, parse_kinds, parse_names, parse_sizes
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.traffic.quantities import parse_time

log = logging.getLogger(__name__)

_MOST_ROUNDS = 1000
_ADD_COUNTS = "Give --packets or --flow-counts, or a source that has them."
_FLAGGED_AN_ALARM = 0.05  # so that one endless alarm cannot pass for a cheap one
_LEAST_THRESHOLD = 1e-3  # on noiseless traffic, scores are rounding error


@dataclass(frozen=True)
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
    measures: tuple[Measure, ...] = ("bits",)  # that the traffic has

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        span = {"start": self.start.isoformat(), "end": self.end.isoformat()}
        return vars(self) | span | {"measures": list(self.measures)}


def plan_evaluation(options: EvaluateOptions) -> tuple[list[str], tuple[float, float]]:
    """The detectors and range of sizes. It needs no traffic, so typos fail early."""
    check_seed(options.seed)
    if not 1 <= options.rounds <= _MOST_ROUNDS:
        raise UsageError(f"--rounds must be from 1 to {_MOST_ROUNDS}.")
    if options.kinds and options.incidents:
        raise UsageError("--incidents injects nothing, so it takes no --kinds. Drop one.")
    methods = parse_names(options.method or ["cca", "pca"], get_args(Method), "--method")
    parse_kinds(options.kinds, MEASURES)
    return [*methods, *BASELINES], parse_sizes(options.sizes)


def evaluate_methods(
    traffic: TrafficMatrix,
    settings: Settings,
    options: EvaluateOptions,
    reading: ReadOptions | None = None,
) -> Evaluation:
    """`options` takes the place of the method in `settings`. `reading` is for --incidents."""
    names, sizes = plan_evaluation(options)
    kinds = parse_kinds(options.kinds, traffic.measures, _ADD_COUNTS)
    reading = reading or ReadOptions(timezone=settings.zone.key)
    known = read_incidents(options.incidents, reading, traffic) if options.incidents else []
    since = _split(traffic, known)
    if options.since is not None:
        since = parse_time(options.since, settings.zone, "--since")
    traffic = traffic.rows(traffic.row_at(since - settings.history), len(traffic))
    traffic = settings.without_excluded(traffic)

    untouched = {
        name: run_detector(name, traffic, settings, since)
        for name in track(names, "Setting limits")
    }
    judged = ~np.isnan(np.sum([run.scores for run in untouched.values()], axis=0))
    first, last = np.flatnonzero(judged)[[0, -1]].tolist()
    since, quiet = traffic.time_of(first), _outside(known, traffic, judged)
    totals = {name: traffic.rows(first, last + 1).in_measure(name).usual_total for name in MEASURES}
    trial = _Trial(traffic, judged, totals)
    budget = settings.options.alarms_per_day
    thresholds = {name: _threshold(run, quiet, traffic, budget) for name, run in untouched.items()}
    alarmed = {name: quiet & (untouched[name].scores > thresholds[name]) for name in names}

    outcomes: dict[str, list[Outcome]] = {name: [] for name in names}
    for turn in track(range(1 if known else options.rounds), "Trying incidents"):
        seed = options.seed * _MOST_ROUNDS + turn
        tried, incidents = traffic, known
        if not known:
            tried, incidents = inject(traffic, seed=seed, since=since, sizes=sizes, kinds=kinds)
        for name in names:
            run = run_detector(name, tried, settings, since, thresholds[name])
            # An alarm that would have come anyway earns nothing.
            flags = judged & (run.scores > thresholds[name]) & ~alarmed[name]
            outcomes[name] += trial.outcomes(incidents, flags, run)
    _check_tried(count := len(outcomes[names[0]]), len(known), since, traffic.time_of(last + 1))
    untried = [kind for kind in kinds if all(each.kind != kind for each in outcomes[names[0]])]
    if options.kinds and untried:
        log.warning(
            "No %s was injected: it needs more --rounds, an earlier --since, or other traffic.",
            " or ".join(untried),
        )

    names.sort(key=lambda name: -sum(each.caught for each in outcomes[name]))
    days = days_of(int(quiet.sum()), traffic)
    rows = [
        {"method": name, "alarms_per_day": count_alarms(alarmed[name], traffic) / days}
        | {"flagged_share": float(alarmed[name].sum() / quiet.sum())}
        | summarise(outcomes[name], totals["bits"])
        for name in names
    ]
    _warn_of_long_alarms(rows, budget)
    return Evaluation(
        since, traffic.time_of(last + 1), not known, count, budget, totals["bits"],
        _conclusion(rows, leads_clearly(outcomes[names[0]], outcomes[names[1]])), rows,
        [{"method": name} | row for name in names for row in by_kind(outcomes[name])],
        [{"method": name} | row for name in names for row in by_size(outcomes[name])],
        ("bits", *traffic.measures),
    )  # fmt: skip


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


def _outside(known: list[Incident], traffic: TrafficMatrix, judged: Bools) -> Bools:
    """The judged bins that are clear of every known incident."""
    quiet, margin = judged.copy(), pd.Timedelta(QUIET_GAP)
    for incident in known:
        quiet[rows_touched(traffic, incident.start - margin, incident.end + margin)] = False
    if quiet.sum() < max(2, judged.sum() / 10):
        raise InputError(
            "too few quiet bins are scored to set an alarm budget on. Give more traffic or an "
            "earlier --since, and check the ends of any --incidents."
        )
    return quiet


def _threshold(run: Run, quiet: Bools, traffic: TrafficMatrix, per_day: float) -> float:
    alarms = per_day * days_of(int(quiet.sum()), traffic)
    scores, gap = np.where(quiet, run.scores, np.nan), traffic.bins_in(QUIET_GAP)
    return max(limit_for_alarms(scores, alarms, gap, _most_flagged(per_day)), _LEAST_THRESHOLD)


def _most_flagged(per_day: float) -> float:
    return min(0.5, _FLAGGED_AN_ALARM * per_day)


def _warn_of_long_alarms(rows: Rows, per_day: float) -> None:
    most = _most_flagged(per_day)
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


@dataclass(frozen=True, eq=False)
class _Trial:
    traffic: TrafficMatrix
    judged: Bools
    totals: dict[Measure, float]

    def outcomes(self, incidents: list[Incident], flags: Bools, run: Run) -> Iterator[Outcome]:
        """One for each incident that touches a judged bin."""
        for incident in incidents:
            rows = rows_touched(self.traffic, incident.start, incident.end)
            if not (bins := int(self.judged[rows].sum())):
                continue
            hits, delay, culprit = rows.start + np.flatnonzero(flags[rows]), None, None
            if len(hits):
                late = self.traffic.time_of(int(hits[0])) - incident.start
                delay = max(0.0, late / pd.Timedelta(minutes=1))
                if run.blame and incident.flows and incident.kind != "network-wide":
                    culprit = run.blame(slice(int(hits[0]), int(hits[-1]) + 1)) in incident.flows
            share = incident.size / (self.totals[incident.measure] or np.nan)
            yield Outcome(incident.kind, share, len(hits) / bins, delay, culprit, incident.measure)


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
