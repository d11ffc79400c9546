"""Review the traffic as `detect` does, under many component counts and limits at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools
from tmanom.detector.fit import fit_each
from tmanom.detector.learnable import learnable_part
from tmanom.detector.model import Scored
from tmanom.detector.rolling import review_windows
from tmanom.detector.settings import Settings
from tmanom.engine import Engine
from tmanom.events.finders.habits import Habits
from tmanom.events.history import History
from tmanom.events.memory import Memory
from tmanom.study.variants import with_limit
from tmanom.traffic.matrix import TrafficMatrix


class Variant(NamedTuple):
    components: int | None  # None lets the data choose
    settings: Settings  # only the limit may differ between the variants of one review


@dataclass(frozen=True, eq=False)
class _Past:
    """What every variant judges its events against, and so is learned once."""

    history: History
    habits: dict[int, Habits] = field(default_factory=dict)

    def follow(self, scored: Scored, settings: Settings, memory: Memory) -> tuple[Bools, int]:
        """The bins that events hold, and the number of events that closed."""
        engine = Engine(settings, memory=memory, habits=self.habits)
        return engine.advance(scored, self.history), len(engine.closed)

    def flags(self, scored: Scored, settings: Settings) -> Bools:
        """The bins over the limit. Only an event knows its size, for --min-size."""
        if settings.min_size:
            return self.follow(scored, settings, Memory())[0]
        return scored.q > scored.model.limit


@dataclass(eq=False)
class Verdict:
    """What one variant made of the whole traffic."""

    scored: Bools
    flags: Bools
    injected_flags: Bools  # of the same fit and limit, on the traffic with incidents in it
    components: int = 0  # the most that any window used
    views: dict[str, None] = field(default_factory=dict)
    events: int = 0
    memory: Memory = field(default_factory=Memory)

    def extend(self, rows: slice, scored: Scored) -> None:
        scorer = scored.model.scorer
        self.scored[rows], self.flags[rows] = ~np.isnan(scored.q), scored.q > scored.model.limit
        self.components = max(self.components, scorer.components)
        if scorer.view is not None:
            self.views[scorer.view] = None

    def follow_events(self, rows: slice, scored: Scored, settings: Settings, past: _Past) -> None:
        held, closed = past.follow(scored, settings, self.memory)
        self.events += closed
        if settings.min_size:
            self.flags[rows] = held

    def close(self) -> None:
        """Count the events that are still open, and forget them."""
        self.events += sum(track.is_open for track in self.memory.tracks)
        self.memory = Memory()


def review(
    traffic: TrafficMatrix,
    variants: Sequence[Variant],
    injected: TrafficMatrix | None,
    counts: Sequence[int | None],
) -> list[Verdict]:
    """A verdict for each variant. Events are counted only with `injected`, as they cost most.

    The traffic is decomposed for all `counts` of the sweep, so that how the variants are shared
    out over processes changes no result.
    """
    settings = variants[0].settings
    verdicts = [Verdict(*np.zeros((3, len(traffic)), bool)) for _ in variants]
    past = _Past(History.of(traffic, settings, is_review=True))
    injected_past = _Past(History.of(injected or traffic, settings, is_review=True))
    for window, first in review_windows(traffic, settings):
        start = traffic.row_at(window.start)
        rows = slice(start + first, start + len(window))
        most = max(1, len(learned_part(window, settings).flows) - 1)
        fits = fit_each(window, settings, [count and min(count, most) for count in counts])
        for count in dict.fromkeys(variant.components for variant in variants):
            fitted = fits[counts.index(count)]()
            scored, replayed = fitted.scored(first), None
            if injected is not None:
                changed = settings.without_excluded(injected.rows(start, rows.stop))
                replayed = fitted.model.score(changed, settings.zone)
            for variant, verdict in zip(variants, verdicts, strict=True):
                if variant.components != count:
                    continue
                limit = fitted.fit.limit(variant.settings.options)
                verdict.extend(rows, with_limit(scored, limit))
                if replayed is not None or settings.min_size:
                    verdict.follow_events(rows, with_limit(scored, limit), settings, past)
                if replayed is not None:
                    flags = injected_past.flags(with_limit(replayed, limit), settings)
                    verdict.injected_flags[rows] = flags[first:]
    for verdict in verdicts:
        verdict.close()
    return verdicts


def learned_part(window: TrafficMatrix, settings: Settings) -> TrafficMatrix:
    return learnable_part(settings.without_excluded(window), settings)
