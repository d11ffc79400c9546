"""Combine the terms into Q, and say which series a bin's Q came from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, Ints, known_median, pick
from tmanom.detector import tuning
from tmanom.detector.cause import Cause, Level, Span
from tmanom.detector.multiview.levels import LONG, SHORT
from tmanom.detector.multiview.run import Memory, Run
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.subspace import Subspace
from tmanom.detector.multiview.terms import Residuals, Term, shift_ends, terms_of, weight
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of

_MAX_CAUSES = 32


def q_statistic(strongest: dict[Term, Floats]) -> Floats:
    """From each term's highest series: near the square of the top one, more when several agree."""
    powers = [
        (weight(term) * each.clip(0).astype(float)) ** tuning.Q_POWER
        for term, each in strongest.items()
    ]
    q: Floats = np.sum(powers, axis=0) ** (2 / tuning.Q_POWER)
    return q


@dataclass(frozen=True, eq=False)
class MultiViewScorer:
    series: Series
    subspace: Subspace
    tails: dict[Term, Floats]  # hours of the day by series
    memory: Memory

    @property
    def method(self) -> str:
        return self.subspace.method

    @property
    def view(self) -> str:
        return self.subspace.second.name

    @property
    def components(self) -> int:
        return self.subspace.components

    def with_flows(self, known: tuple[Flow, ...], wider: tuple[Flow, ...]) -> MultiViewScorer:
        flows = columns_of(wider, known)
        series = np.append(flows, np.arange(len(known), self.series.count))
        tails = {
            term: pick(tail, flows, float(tail.min())) if term.level == "flow" else tail
            for term, tail in self.tails.items()
        }
        return MultiViewScorer(
            replace(self.series, flows=wider),
            self.subspace.with_columns(flows, series),
            tails,
            self.memory.with_columns(flows, series),
        )

    def score(
        self, traffic: TrafficMatrix, zone: ZoneInfo
    ) -> tuple[MultiViewScores, MultiViewScorer]:
        """Bins that do not come after the last ones seen are followed afresh, as a history is."""
        memory = self.memory if traffic.start >= self.memory.end else None
        run = Run(traffic, zone, self.series, self.subspace, memory)
        rests, memory = run.rests(run.peaks())
        return MultiViewScores(run, self.tails, rests), replace(self, memory=memory)


class MultiViewScores:
    """The bins of a run, from its traffic's row `first` on."""

    def __init__(
        self, run: Run, tails: dict[Term, Floats], rests: dict[Term, Floats], first: int = 0
    ) -> None:
        self.run, self.tails, self._rests, self._lead = run, tails, rests, run.lead + first
        strongest = {term: np.zeros((run.periods, run.width), np.float32) for term in tails}

        def note(periods: slice, terms: dict[Term, Floats]) -> None:
            for term, values in terms.items():
                strongest[term][periods] = self._scaled(term, values, periods).max(axis=-1)

        run.for_each_chunk(note, self._lead // run.width)
        own = slice(self._lead, run.stop)
        self.strongest = {term: each.ravel()[own] for term, each in strongest.items()}
        self.q = q_statistic(self.strongest)

    def _scaled(self, term: Term, values: Floats, periods: slice) -> Floats:
        scaled = values / self.tails[term][self.run.hours[periods] % 24, None]
        if term.span == LONG:
            scaled *= values > self._rests[term][periods, None]
        return scaled

    def expected(self, rows: slice, span: int = SHORT) -> tuple[Floats, Floats]:
        run, flows = self.run, self.run.series.flow_columns
        rows = slice(self._lead + rows.start, self._lead + rows.stop)
        periods = np.arange(rows.start, rows.stop) // run.width - 1
        logs = run.common(rows)[:, flows] + run.level[periods, span, flows]
        return run.series.rates(logs), run.noise[periods, span, flows] * np.exp(
            logs
        ) * run.series.unit

    def causes(self, row: int, limit: float) -> list[Cause]:
        run = self.run
        period, place = divmod(self._lead + row, run.width)
        spans = [
            Residuals(*(each[:, place : place + 1] for each in span))
            for span in run.residuals(period, period + 1)
        ]
        scores = {
            term: np.square(
                weight(term) * self._scaled(term, values, slice(period, period + 1)).ravel().clip(0)
            )
            / limit
            for term, values in terms_of(spans, run.series).items()
        }
        # The top series is a cause even if it passed only with the others' help.
        least = min(1, max(each.max() for each in scores.values()))
        found = [
            (float(each[index]), term, int(index))
            for term, each in scores.items()
            for index in np.argsort(-each, kind="stable")[: min(_MAX_CAUSES, (each >= least).sum())]
        ]
        short = Residuals(*(each.ravel() for each in spans[SHORT]))
        rates = [
            [each[0] for each in self.expected(slice(row, row + 1), span)] for span in (SHORT, LONG)
        ]
        causes = []
        for score, term, index in sorted(found, key=lambda each: -each[0])[:_MAX_CAUSES]:
            level, columns = self._located(term, index, short)
            expected, spread = rates[term.span]
            if level == "network":
                expected = expected * self._network_factor(self._lead + row, term.span, expected)
            span: Span = "long" if term.span == LONG else "short"
            causes.append(Cause(level, columns, term.rose, span, score, expected, spread))
        return causes

    def _located(self, term: Term, index: int, short: Residuals) -> tuple[Level, Ints]:
        groups = self.run.series.groups
        if term.level == "flow":
            return "flow", np.array([index])
        if term.level == "network":
            return "network", np.arange(len(self.run.series.flows))
        if term.level == "shift":
            return "shift", shift_ends(short, groups.members(index))
        return "origin" if groups.is_origin(index) else "destination", groups.members(index)

    def _network_factor(self, row: int, span: int, expected: Floats) -> float:
        """Undoes as much of a network-wide change as the common move has taken for normal."""
        run = self.run
        residuals = run.logs[row] - run.level[row // run.width - 1, span]
        nodes = residuals[run.series.node_columns]
        return float(np.exp(known_median(nodes[:, None])[0] - residuals[-1]))
