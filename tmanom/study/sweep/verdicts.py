"""Review the traffic as `detect` does, under many component counts and limits at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats
from tmanom.detector.fit import fit_each, fit_limit
from tmanom.detector.learnable import learnable_part
from tmanom.detector.model import Scored
from tmanom.detector.rolling import review_windows
from tmanom.detector.settings import Settings
from tmanom.detector.textbook import fit_textbook_pca
from tmanom.events.tracker import EventTracker
from tmanom.progress import track
from tmanom.study.variants import with_limit, with_options
from tmanom.subspace.limits import PowerSums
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
    tracker: EventTracker = field(default_factory=EventTracker)

    @property
    def events(self) -> int:
        return self.closed_events + len(self.tracker.open_events())


class _Fit(NamedTuple):
    components: int
    q: Floats
    sums: PowerSums | None
    total: float
    scored: Scored | None  # None where only Q was worked out


def review_each(
    traffic: TrafficMatrix, variants: Sequence[Variant], injected: TrafficMatrix | None
) -> list[Verdict]:
    """A verdict for each variant. Events are counted only with `injected`, as they cost most."""
    settings = variants[0].settings
    explain = injected is not None or bool(settings.min_rate or settings.min_share)
    verdicts = [Verdict(*np.zeros((3, len(traffic)), bool)) for _ in variants]
    counts = list(dict.fromkeys(variant.components for variant in variants))
    for window, first in track(review_windows(traffic, settings), settings.options.method):
        start = traffic.row_at(window.start)
        rows = slice(start + first, start + len(window))
        fits = _fits(window, settings, counts, explain=explain)
        for count, fit in zip(track(counts, "Components"), fits, strict=True):
            replayed = None
            if injected is not None and fit.scored is not None:
                again = settings.without_excluded(injected.rows(start, rows.stop))
                replayed = fit.scored.model.score(again, settings.zone).after(first)
            for variant, verdict in zip(variants, verdicts, strict=True):
                if variant.components == count:
                    limit = fit_limit(fit.q, fit.sums, window, fit.total, variant.settings)
                    _note(verdict, rows, fit, limit, settings if explain else None)
                    if replayed is not None:
                        verdict.injected_flags[rows] = _flags(replayed, limit, settings)
    return verdicts


def _note(verdict: Verdict, rows: slice, fit: _Fit, limit: float, explain: Settings | None) -> None:
    first = len(fit.q) - (rows.stop - rows.start)
    verdict.scored[rows], verdict.flags[rows] = ~np.isnan(fit.q[first:]), fit.q[first:] > limit
    verdict.components = max(verdict.components, fit.components)
    if fit.scored is not None and fit.scored.model.view is not None:
        verdict.views[fit.scored.model.view] = None
    if fit.scored is not None and explain is not None:
        part = with_limit(fit.scored.after(first), limit)
        verdict.flags[rows], closed = verdict.tracker.update(part, explain)
        verdict.closed_events += len(closed)


def _flags(scored: Scored, limit: float, settings: Settings) -> Bools:
    if settings.min_rate or settings.min_share:  # only an explained bin has a size
        return EventTracker().update(with_limit(scored, limit), settings)[0]
    return scored.q > limit


def _fits(
    window: TrafficMatrix, settings: Settings, counts: Sequence[int | None], *, explain: bool
) -> Iterator[_Fit]:
    learned = learned_part(window, settings)
    counts = [count and min(count, max(1, len(learned.flows) - 1)) for count in counts]
    most = max(count or 1 for count in counts)
    pca = fit_textbook_pca(learned, most) if settings.options.method == "pca" else None
    if pca is not None and not explain and not np.isnan(learned.values[learned.present]).any():
        # With no cell to fill in and no bin to explain, one projection gives every count's Q.
        sizes = [min(count or pca.three_sigma_components(), pca.axes.shape[1]) for count in counts]
        total = learned.usual_total
        for size, q in zip(sizes, pca.q_by_components(learned.values, sizes).T, strict=True):
            yield _Fit(
                size, np.where(learned.present, q, np.nan), pca.residual_sums(size), total, None
            )
        return
    for scored in fit_each(window, with_options(settings, components=most), counts):
        model = scored.model
        sums = pca.residual_sums(model.components) if pca else None
        yield _Fit(model.components, scored.q, sums, model.total, scored)


def learned_part(window: TrafficMatrix, settings: Settings) -> TrafficMatrix:
    return learnable_part(settings.without_excluded(window), settings)
