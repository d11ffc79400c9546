"""`pca`: the textbook subspace method (Lakhina, Crovella, Diot 2004), on raw rates."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Floats, known_mean, pick
from tmanom.detector.cause import Cause
from tmanom.detector.method import Fit
from tmanom.detector.options import DetectOptions
from tmanom.detector.routes import Routes
from tmanom.detector.settings import Settings
from tmanom.detector.thresholds import QUIET_GAP, limit_for_rate, nominal_limit
from tmanom.subspace.pca import Pca, fit_pca, projection, squared_residuals
from tmanom.subspace.svd import RANK_TOLERANCE
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.measures import Measure

_MAX_DOUBLE_CELLS = 1 << 23  # larger histories stay in float32, for memory


class TextbookPca:
    has_views = follows_time = False

    @property
    def scorer_type(self) -> type[Projector]:
        return Projector

    def fit(
        self,
        history: TrafficMatrix,
        settings: Settings,
        counts: Sequence[int | None],
        routes: Routes | None,
    ) -> Iterator[Callable[[], Fit]]:
        pca = _decomposed(history, max(count or 1 for count in counts))
        sizes = [min(count or pca.three_sigma_components(), pca.axes.shape[1]) for count in counts]
        projectors = [Projector(pca.mean, pca.axes[:, :size].T) for size in sizes]
        each_q = (projector.q(history.values) for projector in projectors)
        if len(counts) > 1 and not np.isnan(history.values[history.present]).any():
            # With no cell to fill in, one projection gives every count's Q.
            each_q = (q for q in pca.q_by_components(history.values, sizes).T)
        for projector, q in zip(projectors, each_q, strict=True):
            yield partial(_fit, pca, history, PcaScores(projector, history.values, q))

    def warnings(self, traffic: TrafficMatrix) -> Iterator[str]:
        if traffic.measures:
            yield "pca scores bits alone. Use --method cca to see floods and scans."
        if len(traffic.flows) == 1:
            yield "pca can flag nothing in a single flow. Use --method cca."

    def spectrum(
        self, history: TrafficMatrix, settings: Settings, length: int
    ) -> dict[str, Floats]:
        pca = _decomposed(history, length)
        return {"variance_share": pca.variances / (pca.residual_sums(0)[0] or 1)}

    def loadings(self, history: TrafficMatrix, settings: Settings, count: int) -> Floats:
        return _decomposed(history, count).axes[:, :count].T


def _decomposed(history: TrafficMatrix, components: int) -> Pca:
    """PCA of the measured bins; a missing cell counts as its flow's mean."""
    values = history.values[history.present]
    values = values.astype(float) if values.size <= _MAX_DOUBLE_CELLS else values
    np.copyto(values, known_mean(values), where=np.isnan(values))
    return fit_pca(values, components=components)


def _fit(pca: Pca, history: TrafficMatrix, scores: PcaScores) -> Fit:
    def limit(options: DetectOptions) -> float:
        if options.limit == "calibrated":
            q = np.where(history.present, scores.q, np.nan)
            day, gap = history.bins_in("1D"), history.bins_in(QUIET_GAP)
            found = limit_for_rate(q, options.alarms_per_day, day, gap)
        else:
            found = nominal_limit(pca.residual_sums(scores.projector.components), options)
        # On noiseless traffic Q is rounding error, which must not set the limit.
        return max(found, (RANK_TOLERANCE * history.usual_total) ** 2)

    return Fit(scores.projector, limit, scores.after)


@dataclass(frozen=True, eq=False)
class Projector:
    mean: Floats
    axes: Floats  # components by flows
    method: ClassVar[str] = "pca"
    view: ClassVar[None] = None
    measures: ClassVar[tuple[Measure, ...]] = ("bits",)

    @property
    def components(self) -> int:
        return len(self.axes)

    def with_flows(self, known: tuple[Flow, ...], wider: tuple[Flow, ...]) -> Projector:
        columns = columns_of(wider, known)
        return Projector(pick(self.mean, columns, 0), pick(self.axes, columns, 0))

    def score(self, traffic: TrafficMatrix, zone: ZoneInfo) -> tuple[PcaScores, Projector]:
        return PcaScores(self, traffic.values, self.q(traffic.values)), self

    def q(self, values: Floats) -> Floats:
        """The squared residual, in (bit/s) squared, over the measured cells."""
        return squared_residuals(values, self.mean, self.axes)


@dataclass(frozen=True, eq=False)
class PcaScores:
    projector: Projector
    observed: Floats
    q: Floats

    def after(self, row: int) -> PcaScores:
        return PcaScores(self.projector, self.observed[row:], self.q[row:])

    def expected(self, rows: slice, measure: Measure = "bits") -> tuple[Floats, Floats]:
        """With no noise: PCA weighs all flows alike."""
        mean, axes = self.projector.mean, self.projector.axes
        expected = np.maximum(projection(self.observed[rows], mean, axes), 0)
        return expected, np.zeros_like(expected)

    def causes(self, row: int, limit: float) -> list[Cause]:
        """This Q has no parts but the flows, so the cause is the largest residual."""
        expected, spread = (cells[0] for cells in self.expected(slice(row, row + 1)))
        change = np.nan_to_num(self.observed[row] - expected)
        lead, score = np.abs(change).argmax(keepdims=True), float(self.q[row] / limit)
        return [Cause("flow", lead, bool(change[lead[0]] > 0), "short", score, expected, spread)]


PCA = TextbookPca()
