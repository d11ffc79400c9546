"""Review the traffic as `detect` does, under many component counts and limits at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools
from tmanom.detector.fit import Fitted, fit_each
from tmanom.detector.learnable import learnable_part
from tmanom.detector.model import Scored
from tmanom.detector.rolling import review_windows
from tmanom.detector.settings import Settings
from tmanom.engine import Engine
from tmanom.events.finders.habits import Habits
from tmanom.events.history import History
from tmanom.events.memory import Memory
from tmanom.parallel import in_processes
from tmanom.progress import track
from tmanom.study.variants import with_limit
from tmanom.traffic.matrix import TrafficMatrix


class Variant(NamedTuple):
    components: int | None  # None lets the data choose
    settings: Settings  # only the limit may differ between the variants of one review


@dataclass(eq=False)
class Verdict:
    """What one variant made of the whole traffic."""

    scored: Bools
    flags: Bools
    injected_flags: Bools  # of the same fit and limit, on the traffic with incidents in it
    components: int = 0  # the most that any window used
    views: dict[str, None] = field(default_factory=dict)
    closed_events: int = 0
    memory: Memory = field(default_factory=Memory)

    @property
    def events(self) -> int:
        return self.closed_events + sum(track.is_open for track in self.memory.tracks)


@dataclass(frozen=True, eq=False)
class _Past:
    """What every variant judges its events against, and so is learned once."""

    history: History
    habits: dict[int, Habits] = field(default_factory=dict)

    def follow(self, scored: Scored, settings: Settings, memory: Memory) -> tuple[Bools, int]:
        """The bins that events hold, and the number of events that closed."""
        engine = Engine(settings, memory=memory, habits=self.habits)
        return engine.advance(scored, self.history), len(engine.closed)


_Limit = tuple[str, float, float]  # its kind, alarms a day and confidence


class _Review(NamedTuple):
    settings: Settings
    verdict: Verdict


def review_each(
    traffic: TrafficMatrix, variants: Sequence[Variant], injected: TrafficMatrix | None
) -> list[Verdict]:
    """A verdict for each variant. Events are counted only with `injected`, as they cost most."""
    settings = variants[0].settings
    by_count: dict[int | None, dict[_Limit, _Review]] = {}
    for count, own in variants:  # one that is asked for twice is worked out once
        verdict = Verdict(*np.zeros((3, len(traffic)), bool))
        by_count.setdefault(count, {})[_limit_of(own)] = _Review(own, verdict)
    past = _Past(History.of(traffic, settings, is_review=True))
    injected_past = (
        None if injected is None else _Past(History.of(injected, settings, is_review=True))
    )
    for window, first in track(review_windows(traffic, settings), settings.options.method):
        start = traffic.row_at(window.start)
        rows = slice(start + first, start + len(window))
        again = None
        if injected is not None:
            again = settings.without_excluded(injected.rows(start, rows.stop))
        most = max(1, len(learned_part(window, settings).flows) - 1)
        fits = fit_each(window, settings, [count and min(count, most) for count in by_count])
        jobs = [
            partial(_review_window, finish, reviews, rows, first, again, past, injected_past)
            for finish, reviews in zip(fits, by_count.values(), strict=True)
        ]
        done = in_processes(jobs, window.values.size)
        by_count = dict(zip(track(list(by_count), "Components"), done, strict=True))
    return [by_count[count][_limit_of(own)].verdict for count, own in variants]


def _limit_of(settings: Settings) -> _Limit:
    return settings.options.limit, settings.options.alarms_per_day, settings.options.confidence


def _review_window(
    finish: Callable[[], Fitted],
    reviews: dict[_Limit, _Review],
    rows: slice,
    first: int,
    injected: TrafficMatrix | None,
    past: _Past,
    injected_past: _Past | None,
) -> dict[_Limit, _Review]:
    """Carry on one count's verdicts over a window, whose row `first` is the first of `rows`.

    A bin is flagged if it is over the limit. Only an event knows its size, for --min-size.
    """
    fitted, zone = finish(), next(iter(reviews.values())).settings.zone
    scored = fitted.scored(first)
    replayed = None if injected is None else fitted.model.score(injected, zone)
    for settings, verdict in reviews.values():
        limit, scorer = fitted.fit.limit(settings.options), scored.model.scorer
        verdict.scored[rows], verdict.flags[rows] = ~np.isnan(scored.q), scored.q > limit
        verdict.components = max(verdict.components, scorer.components)
        if scorer.view is not None:
            verdict.views[scorer.view] = None
        if replayed is not None or settings.min_size:
            held, closed = past.follow(with_limit(scored, limit), settings, verdict.memory)
            verdict.closed_events += closed
            if settings.min_size:
                verdict.flags[rows] = held
        if replayed is not None and injected_past is not None:
            flags = replayed.q > limit
            if settings.min_size:
                flags, _ = injected_past.follow(with_limit(replayed, limit), settings, Memory())
            verdict.injected_flags[rows] = flags[first:]
    return reviews


def learned_part(window: TrafficMatrix, settings: Settings) -> TrafficMatrix:
    return learnable_part(settings.without_excluded(window), settings)
