"""One measure's part of the detector: bits, packets or flows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, cached_rows, pick
from tmanom.detector.multiview.levels import SHORT
from tmanom.detector.multiview.matched_filters import MatchedFilters
from tmanom.detector.multiview.measure_scores import MeasureScores
from tmanom.detector.multiview.run import Memory, Run
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.subspace import Subspace
from tmanom.detector.multiview.tails import fit_tail
from tmanom.detector.multiview.terms import Term
from tmanom.detector.routes import Routes
from tmanom.parallel import in_parallel
from tmanom.traffic.matrix import Flow, TrafficMatrix


@dataclass(frozen=True, eq=False)
class MeasureScorer:
    series: Series
    subspace: Subspace
    tails: dict[Term, Floats]  # hours of the day by series
    memory: Memory

    def with_columns(self, wider: tuple[Flow, ...], flows: Ints) -> MeasureScorer:
        series = np.append(flows, np.arange(len(self.series.flows), self.series.count))
        tails = {
            term: pick(tail, flows, float(tail.min())) if term.level == "flow" else tail
            for term, tail in self.tails.items()
        }
        return MeasureScorer(
            replace(self.series, flows=wider, per_bit=pick(self.series.per_bit, flows, 0)),
            self.subspace.with_columns(flows, series),
            tails,
            self.memory.with_columns(flows, series),
        )

    def score(self, traffic: TrafficMatrix, zone: ZoneInfo) -> tuple[MeasureScores, MeasureScorer]:
        """Bins that do not come after the last ones seen are followed afresh, as a history is."""
        memory = self.memory if traffic.start >= self.memory.end else None
        run = Run(traffic, zone, self.series, self.subspace, memory)
        rests, memory = run.rests(run.peaks())
        return MeasureScores(run, self.tails, rests), replace(self, memory=memory)


class MeasureFit(NamedTuple):
    scorer: MeasureScorer
    run: Run
    rests: dict[Term, Floats]
    strongest: dict[Term, Floats]  # each term's highest series in each period of the run

    def scores(self, first: int) -> MeasureScores:
        return MeasureScores(self.run, self.scorer.tails, self.rests, first)


def fit_measure(
    history: TrafficMatrix,
    zone: ZoneInfo,
    series: Series,
    subspace: Subspace,
    routes: Routes | None,
) -> MeasureFit:
    """Follow the history, each bin forecast from earlier ones, and learn the tails from that."""
    run = Run(history, zone, series, subspace, None)
    if routes is not None:
        parts = (run.residuals(each)[SHORT] for each in run.stretches.over(1, run.periods))
        measured = (each.measured(series.flow_columns) for each in parts)
        change, spread = map(np.concatenate, zip(*measured, strict=True))
        filters = MatchedFilters.fit(routes, change, spread, run.measured_bins // run.width)
        run.series = series = replace(series, filters=filters)
    peaks = run.peaks()
    terms, rests = list(peaks), dict[Term, Floats]()

    def learn(term: Term) -> tuple[Term, tuple[Floats, Floats]]:
        each = peaks.pop(term)
        each[each == 0] = np.nan
        if term in rests:
            each *= each > rests[term][: run.periods]
        tail = fit_tail(each, run.hours)
        for rows in cached_rows(*each.shape):
            each[rows] /= tail[run.hours[rows] % 24]
        return term, (tail, np.nan_to_num(np.fmax.reduce(each, axis=1)))

    # The short terms go first, to make room for the rests.
    learned = dict(in_parallel(learn, [term for term in terms if term.span == SHORT]))
    rests, memory = run.rests(peaks)
    learned |= in_parallel(learn, list(peaks))
    tails, strongest = ({term: learned[term][part] for term in terms} for part in (0, 1))
    return MeasureFit(MeasureScorer(series, subspace, tails, memory), run, rests, strongest)
