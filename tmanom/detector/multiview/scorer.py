"""Combine the terms of all measures into one Q."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, or_zero
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.detector.multiview.measure import MeasureScorer
from tmanom.detector.multiview.measure_scores import MeasureScores
from tmanom.detector.multiview.terms import Term, weighted
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure


def q_statistic(strongest: Iterable[tuple[Term, Floats]]) -> Floats:
    """From each term's highest series: near the square of the top one, more when several agree."""
    q: Floats = np.linalg.norm(weighted(strongest), tuning.Q_POWER, axis=0) ** 2
    return q


@dataclass(frozen=True, eq=False)
class MultiViewScorer:
    parts: dict[Measure, MeasureScorer]

    @property
    def method(self) -> str:
        return self.parts["bits"].subspace.method

    @property
    def view(self) -> str:
        return self.parts["bits"].subspace.second.name

    @property
    def components(self) -> int:
        return self.parts["bits"].subspace.components

    @property
    def measures(self) -> tuple[Measure, ...]:
        return tuple(self.parts)

    def with_flows(self, known: tuple[Flow, ...], wider: tuple[Flow, ...]) -> MultiViewScorer:
        columns = columns_of(wider, known)
        return MultiViewScorer(
            {name: part.with_columns(wider, columns) for name, part in self.parts.items()}
        )

    def score(
        self, traffic: TrafficMatrix, zone: ZoneInfo
    ) -> tuple[MultiViewScores, MultiViewScorer]:
        scores, parts = {}, {}
        for name, part in self.parts.items():
            scores[name], parts[name] = part.score(traffic, zone)
        return MultiViewScores(scores, traffic.values), MultiViewScorer(parts)


class MultiViewScores:
    def __init__(self, parts: dict[Measure, MeasureScores], bits: Floats) -> None:
        self.parts, self._bits = parts, bits
        self.strongest = [each for part in parts.values() for each in part.strongest.items()]
        self.q = q_statistic(self.strongest)

    def expected(self, rows: slice, measure: Measure) -> tuple[Floats, Floats]:
        """A forecast: of packets, too, it counts on the bits that were expected."""
        bits = self.parts["bits"].expected(rows)
        if measure == "bits":
            return bits
        part = self.parts[measure]
        expected, spread = part.expected(rows)
        per_bit = np.nan_to_num(part.run.series.per_bit)
        return expected + per_bit * bits[0], np.hypot(spread, per_bit * bits[1])

    def causes(self, row: int, limit: float) -> list[Cause]:
        """The top series is a cause even if it passed only with the others' help."""
        tops = {name: part.top(row) for name, part in self.parts.items()}
        least, causes = min(limit, max(tops.values())), []
        for name, part in self.parts.items():
            if tops[name] >= least:
                explained = or_zero(part.run.series.per_bit * self._bits[row])
                causes += part.causes(row, limit, least, explained)
        return sorted(causes, key=lambda cause: -cause.score)
