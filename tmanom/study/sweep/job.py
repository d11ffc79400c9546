"""The whole sweep: every method and view under each count, limit and level of aggregation."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import combinations, starmap
from typing import Any, get_args

import numpy as np
import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector.method import method_named
from tmanom.detector.options import Method, View
from tmanom.detector.rolling import review_windows
from tmanom.detector.settings import MAX_COMPONENTS, Settings
from tmanom.errors import InputError
from tmanom.parallel import in_processes
from tmanom.progress import track
from tmanom.study.evaluation.routed import Routed
from tmanom.study.flags import Rows, count_alarms, days_of, jaccard, rows_touched
from tmanom.study.incidents import Incident, inject
from tmanom.study.options import SweepOptions, check_seed, parse_counts, parse_kinds, parse_names
from tmanom.study.sweep import subspaces
from tmanom.study.sweep.advice import recommend
from tmanom.study.sweep.verdicts import Variant, Verdict, learned_part, review_each
from tmanom.study.variants import with_options
from tmanom.traffic.aggregation import coarser_levels
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)

_LIMITS = (  # each with its alarms a day, or its confidence
    *(("calibrated", rate, None) for rate in (0.5, 2.0, 8.0)),
    *((name, None, level) for name in ("jackson-mudholkar", "box") for level in (0.99, 0.999)),
)
_SETTLING = pd.Timedelta(hours=12)  # a replay starts from the filter's last state
_CURVE_LENGTH = 20


@dataclass(frozen=True)
class Sweep:
    """Each row starts with its `method` and `view`."""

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
    pairs = [
        (name, view)
        for name in methods
        for view in (views if method_named(name).has_views else ["auto"])
    ]
    return pairs, parse_counts(options.components, MAX_COMPONENTS)


def sweep_components(traffic: TrafficMatrix, settings: Settings, options: SweepOptions) -> Sweep:
    """`options` takes the place of the method, views and components in `settings`."""
    pairs, counts = plan_sweep(options)
    # That view needs measured flows. Asked for alone, it says so.
    if traffic.network == "links":
        pairs = [pair for pair in pairs if pair[1] != "estimated"] or pairs
    injected, incidents = None, list[Incident]()
    if options.full:
        injected, incidents = _injected(settings.without_excluded(traffic), settings, options.seed)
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


def _injected(
    traffic: TrafficMatrix, settings: Settings, seed: int
) -> tuple[TrafficMatrix, list[Incident]]:
    """Behind links with routes, incidents happen to flows, and show along their routes."""
    since = traffic.start + min(_SETTLING, (traffic.end - traffic.start) / 4)
    if not (traffic.network == "links" and settings.routing):
        return inject(traffic, seed=seed, since=since, kinds=parse_kinds(None, traffic.measures))
    routed = Routed.of_loads(traffic, settings.routing)
    flows, incidents = inject(routed.flows, seed=seed, since=since)
    return replace(traffic, values=routed.loads_of(flows).values), incidents


@dataclass(frozen=True, eq=False)
class _Study:
    traffic: TrafficMatrix
    injected: TrafficMatrix | None
    incidents: list[Incident]
    found: Sweep  # whose lists grow

    def add(self, settings: Settings, counts: list[int]) -> None:
        """Sweep one method and view. All but the sweep itself runs at its usual count."""
        usual = Variant(counts[0] if len(counts) == 1 else None, settings)
        variants = [Variant(count, settings) for count in counts]
        variants += [usual._replace(settings=_limited(settings, *each)) for each in _LIMITS]
        base, *verdicts = review_each(self.traffic, [usual, *variants], self.injected)
        name = {"method": settings.options.method, "view": "+".join(base.views) or None}
        if any(name.items() <= each.items() for each in self.found.summary):
            return  # `auto` came to a view that was also named

        def row(verdict: Verdict, **what: Any) -> dict[str, Any]:
            measures = self._measure(verdict, self.traffic, base)
            return name | {"components": verdict.components} | what | measures

        # Counts beyond what the traffic has room for all come to the same fit.
        swept = {verdict.components: verdict for verdict in verdicts[: len(counts)]}
        pairs = combinations((verdict.flags for verdict in swept.values()), 2)
        steadiness = {
            "automatic": usual.components is None,
            "fewest_components": min(swept),
            "most_components": max(swept),
            "worst_overlap": min(starmap(jaccard, pairs), default=None),
        }
        found = self.found
        found.summary.append(row(base) | steadiness)
        found.rows.extend(map(row, swept.values()))
        for (limit, rate, level), verdict in zip(_LIMITS, verdicts[len(counts) :], strict=True):
            found.limits.append(row(verdict, limit=limit, target_per_day=rate, confidence=level))

        latest = learned_part(review_windows(self.traffic, settings)[-1][0], settings).in_measure(
            "bits"
        )
        widest = with_options(settings, components=max(swept))
        curve = subspaces.curve(latest, widest, max(_CURVE_LENGTH, counts[-1]))
        found.curves.extend(name | each for each in curve)
        if self.injected is not None:
            own = with_options(settings, components=usual.components)
            levels = coarser_levels(self.traffic, settings.routing)
            jobs: list[Callable[[], Any]] = [
                lambda: list(subspaces.turns(latest, own, base.components)),
                *(partial(self._at_level, usual, each, base) for each in levels.values()),
            ]
            turns, *coarser = in_processes(jobs, self.traffic.values.size)
            found.contamination.extend(name | each for each in turns)
            finest = "link" if self.traffic.network == "links" else "flow"
            found.aggregation.append(row(base, level=finest))
            for label, each in zip(levels, coarser, strict=True):
                if isinstance(each, InputError):
                    log.warning("Left out %s for %s: %s", label, settings.options.method, each)
                else:
                    found.aggregation.append(name | {"components": None, "level": label} | each)

    def _at_level(
        self, usual: Variant, aggregate: Callable[[TrafficMatrix], TrafficMatrix], base: Verdict
    ) -> dict[str, Any] | InputError:
        """The figures of the traffic at a coarser level, or why there are none."""
        coarse = aggregate(self.traffic)
        if coarse.flows != self.traffic.flows:
            usual = usual._replace(settings=replace(usual.settings, routing=None))
        try:
            (verdict,) = review_each(coarse, [usual], self.injected and aggregate(self.injected))
        except InputError as error:
            return error
        return {"components": verdict.components} | self._measure(verdict, coarse, base)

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


def _limited(settings: Settings, limit: str, rate: float | None, level: float | None) -> Settings:
    aim = {"confidence": level} if rate is None else {"alarms_per_day": rate}
    return with_options(settings, limit=limit, **aim)
