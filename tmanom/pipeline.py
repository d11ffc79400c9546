"""Sources in, scores and events out: the one path under every command and the API."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, pick, row_blocks
from tmanom.detector.model import Scored
from tmanom.detector.option_warnings import option_warnings
from tmanom.detector.options import DetectOptions
from tmanom.detector.rolling import RollingFit, review
from tmanom.detector.settings import Settings
from tmanom.engine import Engine
from tmanom.errors import InputError, UsageError
from tmanom.events.detection import Detection
from tmanom.events.history import History
from tmanom.events.rules.rule import NO_RULES, Rules
from tmanom.ingest.context import Report
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.traffic.matrix import TrafficMatrix, columns_of
from tmanom.traffic.measures import MEASURES, Measure
from tmanom.traffic.quantities import parse_time

log = logging.getLogger(__name__)


def load(
    sources: Sequence[str | Path | pd.DataFrame],
    reading: ReadOptions,
    options: DetectOptions,
    since: str | None = None,
    until: str | None = None,
    *,
    report: Report | None = None,
) -> tuple[TrafficMatrix, Settings, pd.Timestamp | None]:
    """Options are checked before anything is read, so that a typo fails at once."""
    settings = Settings.parse(options, reading.timezone)
    start = None if since is None else parse_time(since, settings.zone, "--since")
    end = None if until is None else parse_time(until, settings.zone, "--until")
    if start and end and end <= start:
        raise UsageError("--until must be later than --since.")
    earliest = None if start is None else start - settings.history
    traffic = read_traffic(
        sources, reading, since=earliest, until=end, whole_bins=True, report=report
    )
    for text in option_warnings(traffic, settings, is_review=start is None):
        log.warning("%s", text)
    return *with_routing(traffic, settings, reading), start


def with_routing(
    traffic: TrafficMatrix, settings: Settings, reading: ReadOptions
) -> tuple[TrafficMatrix, Settings]:
    """Apply --routing and --link-loads."""
    reading = replace(reading, links=reading.links or traffic.network == "links")
    check_link_flags(reading)
    if reading.links:
        traffic = replace(traffic, network="links")
    if reading.routing is None:
        return traffic, settings
    from tmanom.ingest.topology.link_loads import read_link_loads
    from tmanom.ingest.topology.routing import read_routing

    routing = read_routing(reading.routing, traffic, reading)
    settings = replace(settings, routing=routing)
    if reading.link_loads is not None:
        loads = read_link_loads(reading.link_loads, reading, traffic, routing)
        traffic = with_loads(traffic, loads, settings)
    return traffic, settings


def check_link_flags(reading: ReadOptions) -> None:
    if reading.link_loads is not None and reading.links:
        raise UsageError("--link-loads goes beside flows, and this source is link loads itself.")
    if reading.link_loads is not None and reading.routing is None:
        raise UsageError("--link-loads needs --routing, which says what each link carries.")


def with_loads(traffic: TrafficMatrix, loads: Floats, settings: Settings) -> TrafficMatrix:
    """`loads` is bins by the routing's links. Only the estimated view lets them change a score."""
    routing = settings.routing
    assert routing is not None
    traffic = traffic.with_loads(routing.links, loads)
    if settings.options.views != "estimated":
        return traffic
    from tmanom.views.tomogravity import tomogravity

    return replace(traffic, estimates=tomogravity(traffic.values, traffic.flows, routing, loads))


def detect_events(
    traffic: TrafficMatrix,
    settings: Settings,
    since: pd.Timestamp | None = None,
    *,
    rules: Rules = NO_RULES,
    keep_expected: bool = False,
    on_scored: Callable[[Scored], None] | None = None,
    rolling: RollingFit | None = None,
) -> Detection:
    """Review all of `traffic`, or score it from `since` on, each bin from earlier data alone.

    `rules` say what is watched. What they make of an event is left to the caller.
    """
    gather = partial(collect, rules=rules, keep_expected=keep_expected, on_scored=on_scored)
    if since is None:
        return gather(review(traffic, settings), traffic, settings, is_review=True)
    if traffic.row_at(since) >= len(traffic):
        raise InputError(
            f"--since {since.isoformat()} is after the last bin, "
            f"{traffic.times[-1].isoformat()}. Give an earlier time."
        )
    rolling = rolling or RollingFit(since)
    found = gather(rolling.advance(traffic, settings), traffic, settings)
    if found.scores.empty:
        reason = rolling.shortfall or "Nothing was measured from then on."
        raise InputError(f"nothing can be scored from --since on: {reason}")
    first = found.scores.index[0]
    if traffic.present[max(traffic.row_at(since), 0) : traffic.row_at(first)].any():
        log.warning(
            "Scoring starts at %s: earlier bins have too little history or are excluded.",
            first.isoformat(),
        )
    return found


def collect(
    parts: Iterable[Scored],
    traffic: TrafficMatrix,
    settings: Settings,
    *,
    is_review: bool = False,
    rules: Rules = NO_RULES,
    keep_expected: bool = False,
    on_scored: Callable[[Scored], None] | None = None,
) -> Detection:
    """Gather consecutive scored parts of `traffic`, holding one at a time for `on_scored`."""
    engine, history = Engine(settings, rules), History.of(traffic, settings, is_review=is_review)
    q, limit = np.full((2, len(traffic)), np.nan)
    flag = np.zeros(len(traffic), bool)
    expected: dict[Measure, Floats] = {
        name: np.full_like(traffic.values, np.nan) for name in traffic.columns() if keep_expected
    }
    measures: set[Measure] = {"bits"}
    views, methods, components = {}, {}, set()
    for scored in parts:
        first, model = traffic.row_at(scored.traffic.start), scored.model
        rows = slice(first, first + len(scored.q))
        q[rows], limit[rows], flag[rows] = scored.q, model.limit, engine.advance(scored, history)
        views[model.scorer.view] = methods[model.scorer.method] = True
        components.add(model.scorer.components)
        measures.update(model.scorer.measures)
        for name in expected.keys() & model.scorer.measures:
            _copy_expected(scored.in_measure(name), traffic, expected[name][rows])
        if on_scored is not None:
            on_scored(scored)
        del scored  # or it would outlive the making of the next part
    _warn_of_fits(settings.options, tuple(methods), components)
    _check_links(engine, traffic, is_review=is_review)
    scores = pd.DataFrame(
        {"q": q, "q_limit": limit, "score": q / limit, "flag": flag}, traffic.times
    )
    return Detection(
        events=engine.events(),
        scores=scores[~np.isnan(q)],
        method=settings.options.method,
        views=tuple(view for view in views if view),
        components=tuple(sorted(components)),
        expected=expected.pop("bits", None),
        methods_used=tuple(methods),
        measures=tuple(name for name in MEASURES if name in measures),
        expected_counts=expected,
    )


def _check_links(engine: Engine, traffic: TrafficMatrix, *, is_review: bool) -> None:
    if traffic.loads is None or (routing := engine.settings.routing) is None:
        return
    from tmanom.events.loads.check import LinkCheck

    check = LinkCheck(
        bins=traffic.between,
        step=traffic.step,
        routing=routing,
        settings=engine.settings,
        review_start=traffic.start if is_review else None,
    )
    measured = traffic.loads.times[traffic.loads.present]
    engine.check_links(check, max(measured + traffic.step, default=traffic.start))
    if check.problem:
        log.warning("%s", check.problem)


def _copy_expected(scored: Scored, traffic: TrafficMatrix, target: Floats) -> None:
    columns = columns_of(traffic.flows, scored.model.flows)
    for block in row_blocks(len(scored.q), len(columns)):
        target[block] = pick(scored.expected(block)[0], columns, np.nan)


def _warn_of_fits(options: DetectOptions, methods: tuple[str, ...], components: set[int]) -> None:
    """Say where the fits were not what was asked for."""
    if others := [name for name in methods if name != options.method]:
        log.warning(
            "%s fell back to linear %s in %s: training did no better on held-out bins.",
            options.method,
            others[0],
            "some fits" if options.method in methods else "every fit",
        )
    if options.components and min(components, default=options.components) < options.components:
        log.warning(
            "--components %d was cut to %d, the most that this method finds in this traffic.",
            options.components,
            min(components),
        )
