"""The whole sweep: every method and view under each count, limit and level of aggregation."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain, combinations, starmap
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from tmanom.arrays import Bools
from tmanom.detector.method import method_named
from tmanom.detector.options import Method, View
from tmanom.detector.rolling import review_windows
from tmanom.detector.settings import MAX_COMPONENTS, Settings
from tmanom.errors import InputError
from tmanom.parallel import cores
from tmanom.progress import track
from tmanom.study.evaluation.routed import Routed
from tmanom.study.flags import Rows, count_alarms, days_of, jaccard, rows_touched
from tmanom.study.incidents import Incident, inject
from tmanom.study.options import SweepOptions, check_seed, parse_counts, parse_kinds, parse_names
from tmanom.study.sweep import subspaces
from tmanom.study.sweep.advice import recommend
from tmanom.study.sweep.verdicts import Variant, Verdict, learned_part, review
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
_MAX_CELLS_AT_ONCE = 1 << 25  # in the matrices of all processes together

Result = TypeVar("Result")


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
        variants += [usual._replace(settings=_limited(settings, *limit)) for limit in _LIMITS]
        base, *verdicts = self._review([usual, *variants])
        name = {"method": settings.options.method, "view": "+".join(base.views) or None}
        if any(name.items() <= row.items() for row in self.found.summary):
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

        last_window, _ = review_windows(self.traffic, settings)[-1]
        latest = learned_part(last_window, settings).in_measure("bits")
        widest = with_options(settings, components=max(swept))
        curve = subspaces.curve(latest, widest, max(_CURVE_LENGTH, counts[-1]))
        found.curves.extend(name | point for point in curve)
        if self.injected is not None:
            own = with_options(settings, components=usual.components)
            turns = subspaces.turns(latest, own, base.components)
            found.contamination.extend(name | turn for turn in turns)
            finest = "link" if self.traffic.network == "links" else "flow"
            found.aggregation.append(row(base, level=finest))
            found.aggregation.extend(name | level for level in self._coarser(usual, base))

    def _review(self, variants: Sequence[Variant]) -> list[Verdict]:
        """One that is asked for twice is worked out once."""
        keys = [(variant.components, repr(variant.settings.options)) for variant in variants]
        distinct = list(dict(zip(keys, variants, strict=True)).items())
        counts = list(dict.fromkeys(variant.components for variant in variants))
        shares = [dict(distinct[first :: self._workers]) for first in range(self._workers)]
        shares = [share for share in shares if share]
        done = self._in_processes(
            partial(review, self.traffic, [*share.values()], self.injected, counts)
            for share in shares
        )
        verdicts = dict(zip(chain(*shares), chain(*done), strict=True))
        return [verdicts[key] for key in keys]

    def _coarser(self, usual: Variant, base: Verdict) -> Iterator[dict[str, Any]]:
        """The figures of the traffic at each coarser level."""
        levels = coarser_levels(self.traffic, usual.settings.routing)
        done = self._in_processes(
            partial(self._at_level, usual, aggregate, base) for aggregate in levels.values()
        )
        for label, figures in zip(levels, done, strict=True):
            if isinstance(figures, InputError):
                log.warning("Left out %s for %s: %s", label, usual.settings.options.method, figures)
            else:
                yield {"components": None, "level": label} | figures

    def _at_level(
        self, usual: Variant, aggregate: Callable[[TrafficMatrix], TrafficMatrix], base: Verdict
    ) -> dict[str, Any] | InputError:
        """The figures, or why there are none."""
        coarse, injected = aggregate(self.traffic), self.injected and aggregate(self.injected)
        if coarse.flows != self.traffic.flows:
            usual = usual._replace(settings=replace(usual.settings, routing=None))
        try:
            [verdict] = review(coarse, [usual], injected, [usual.components])
        except InputError as error:
            return error
        return {"components": verdict.components} | self._measure(verdict, coarse, base)

    @property
    def _workers(self) -> int:
        """Events are followed in Python, which needs processes. Scoring alone has its threads."""
        if self.injected is None:
            return 1
        return max(1, min(cores(), _MAX_CELLS_AT_ONCE // self.traffic.values.size))

    def _in_processes(self, jobs: Iterable[Callable[[], Result]]) -> list[Result]:
        return list(Parallel(self._workers, max_nbytes=None)(delayed(job)() for job in jobs))

    def _measure(self, verdict: Verdict, on: TrafficMatrix, base: Verdict) -> dict[str, Any]:
        flagged, scored = int(verdict.flags.sum()), int(verdict.scored.sum())
        new = verdict.injected_flags & ~verdict.flags
        caught = [
            new[rows_touched(on, incident.start, incident.end)].any() for incident in self.incidents
        ]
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
