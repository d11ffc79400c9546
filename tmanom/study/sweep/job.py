"""The whole sweep: every method and view under each count, limit and level of aggregation."""

import logging
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from typing import Any, get_args

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.detect.options import Method, View
from tmanom.detect.rolling import review_windows
from tmanom.detect.settings import MOST_COMPONENTS, Settings
from tmanom.errors import InputError
from tmanom.progress import track
from tmanom.study.flags import Rows, count_alarms, days_of, jaccard, rows_touched
from tmanom.study.incidents import Incident, inject
from tmanom.study.options import SweepOptions, check_seed, parse_counts, parse_names
from tmanom.study.sweep import subspaces
from tmanom.study.sweep.advice import recommend
from tmanom.study.sweep.levels import coarser_levels
from tmanom.study.sweep.verdicts import Variant, Verdict, learned_part, review_each
from tmanom.study.variants import with_options
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)

_ALARM_RATES = (0.5, 2.0, 8.0)
_CONFIDENCES = (0.99, 0.999)
_SETTLING = pd.Timedelta(hours=12)  # a replay starts from the filter's last state
_CURVE_LENGTH = 20


@dataclass(frozen=True)
class Sweep:
    """Each row starts with its `method`, `view` and `components`."""

    scored_bins: int
    injected_incidents: int | None  # None unless the sweep was a full one
    recommendation: str
    summary: Rows = field(default_factory=list)  # a row a method and view, at its usual count
    rows: Rows = field(default_factory=list)  # and a row a count
    limits: Rows = field(default_factory=list)
    aggregation: Rows = field(default_factory=list)
    contamination: Rows = field(default_factory=list)
    curves: Rows = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        return asdict(self)


def plan_sweep(options: SweepOptions) -> tuple[list[tuple[str, str]], list[int]]:
    """The pairs of method and view, and the counts. It needs no traffic, so typos fail early."""
    check_seed(options.seed)
    methods = parse_names(options.method or ["pca", "cca"], get_args(Method), "--method")
    views = parse_names(options.views or ["auto"], get_args(View), "--views")
    pairs = [(name, view) for name in methods for view in (["auto"] if name == "pca" else views)]
    return pairs, parse_counts(options.components, MOST_COMPONENTS)


def sweep_components(traffic: TrafficMatrix, settings: Settings, options: SweepOptions) -> Sweep:
    """`options` takes the place of the method, views and components in `settings`."""
    pairs, counts = plan_sweep(options)
    injected, incidents = None, list[Incident]()
    if options.full:
        since = traffic.start + min(_SETTLING, (traffic.end - traffic.start) / 4)
        injected, incidents = inject(
            settings.without_excluded(traffic), seed=options.seed, since=since
        )
    study = _Study(traffic, injected, incidents, Sweep(0, None, ""))
    failures = {}
    for method, view in track(pairs, "Sweeping"):
        try:
            study.add(with_options(settings, method=method, views=view, components=None), counts)
        except InputError as error:
            failures[method, view] = error
    found = study.found
    if not found.rows:
        raise next(iter(failures.values()))
    for (method, view), failure in failures.items():
        log.warning("Left out %s with --views %s: %s", method, view, failure)
    if (most := max(row["components"] for row in found.rows)) < counts[-1]:
        log.info("This traffic has room for %d component%s at most.", most, "s" * (most != 1))
    return replace(
        found,
        scored_bins=int(settings.without_excluded(traffic).present.sum()),
        injected_incidents=len(incidents) if options.full else None,
        recommendation=recommend(found.summary, found.rows),
    )


@dataclass(frozen=True, eq=False)
class _Study:
    traffic: TrafficMatrix
    injected: TrafficMatrix | None
    incidents: list[Incident]
    found: Sweep  # whose lists grow

    def add(self, settings: Settings, counts: list[int]) -> None:
        """Sweep one method and view. All but the sweep itself runs at its usual count."""
        usual = counts[0] if len(counts) == 1 else None
        limits = _limits()
        variants = [Variant(count, settings) for count in (usual, *counts)]
        variants += [Variant(usual, with_options(settings, **_given(each))) for each in limits]
        base, *verdicts = review_each(self.traffic, variants, self.injected)
        name = {"method": settings.options.method, "view": "+".join(base.views) or None}
        if any(name.items() <= each.items() for each in self.found.summary):
            return  # `auto` came to a view that was also named

        def row(verdict: Verdict, on: TrafficMatrix = self.traffic, **what: Any) -> dict[str, Any]:
            return (
                name | {"components": verdict.components} | what | self._measure(verdict, on, base)
            )

        # Counts beyond what the traffic has room for all come to the same fit.
        swept = {verdict.components: verdict for verdict in verdicts[: len(counts)]}
        overlaps = (
            jaccard(one.flags, other.flags) for one, other in combinations(swept.values(), 2)
        )
        self.found.rows.extend(map(row, swept.values()))
        self.found.summary.append(
            row(
                base,
                automatic=usual is None,
                fewest_components=min(swept),
                most_components=max(swept),
            )
            | {"worst_overlap": min(overlaps, default=None)}
        )
        self.found.limits.extend(
            row(verdict, **limit)
            for limit, verdict in zip(limits, verdicts[len(counts) :], strict=True)
        )
        learned = learned_part(review_windows(self.traffic, settings)[-1][0], settings)
        widest = with_options(settings, components=max(swept))
        curve = subspaces.curve(learned, widest, max(_CURVE_LENGTH, counts[-1]))
        self.found.curves.extend(name | each for each in curve)
        if self.injected is None:
            return
        turns = subspaces.turns(learned, with_options(settings, components=usual), base.components)
        self.found.contamination.extend(
            name | {"components": base.components} | each for each in turns
        )
        self.found.aggregation.append(row(base, level="flow"))
        unrouted = Variant(usual, replace(settings, routing=None))
        for level, aggregate in coarser_levels(self.traffic, settings.routing).items():
            coarse = aggregate(self.traffic)
            variant = variants[0] if coarse.flows == self.traffic.flows else unrouted
            try:
                [verdict] = review_each(coarse, [variant], aggregate(self.injected))
            except InputError as error:
                log.warning("Left out %s at the level of %s: %s", name["method"], level, error)
            else:
                self.found.aggregation.append(row(verdict, coarse, level=level))

    def _measure(self, verdict: Verdict, on: TrafficMatrix, base: Verdict) -> dict[str, Any]:
        flagged, scored = int(verdict.flags.sum()), int(verdict.scored.sum())
        new = verdict.injected_flags & ~verdict.flags
        caught = [new[rows_touched(on, each.start, each.end)].any() for each in self.incidents]
        alarms = count_alarms(verdict.flags, on)
        return {
            "flagged_bins": flagged,
            "flagged_share": flagged / scored,
            "alarms": alarms,
            "alarms_per_day": alarms / days_of(scored, on),
            "events": None if self.injected is None else verdict.events,
            "overlap": jaccard(
                verdict.flags, _any_within(base.flags, on.step // self.traffic.step)
            ),
            "recall": float(np.mean(caught)) if caught else None,
        }


def _any_within(flags: Bools, factor: int) -> Bools:
    return np.asarray(flags[: len(flags) // factor * factor].reshape(-1, factor).any(axis=1))


def _limits() -> Rows:
    nominal = [(name, None, each) for name in ("jackson-mudholkar", "box") for each in _CONFIDENCES]
    return [
        dict(zip(("limit", "target_per_day", "confidence"), each, strict=True))
        for each in [*(("calibrated", rate, None) for rate in _ALARM_RATES), *nominal]
    ]


def _given(limit: dict[str, Any]) -> dict[str, Any]:
    """A row of `_limits` as the detector's options."""
    if limit["confidence"] is None:
        return {"limit": limit["limit"], "alarms_per_day": limit["target_per_day"]}
    return {"limit": limit["limit"], "confidence": limit["confidence"]}
