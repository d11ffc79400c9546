"""The band in which a flow's rate should lie, calibrated on its own past errors.

An error is the square root of the observed rate less that of the expected one, which keeps its
size about the same by day and by night. It is divided by the flow's recent mean error, and the
band's edges are quantiles of those ratios. One factor on all edges holds the coverage at its aim.
"""

import math

import numpy as np

from tmanom.arrays import Bools, Floats, known_quantiles

COVERAGE = 0.99
TAILS = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
_KEPT_BINS = 1000  # of ratios: five in each tail, and 40 MB at 10,000 flows
_OWN_FROM = 200  # ratios: with fewer a flow has none in its tails, and takes the median flow's
_RENEWED_EVERY = 100  # bins, since sorting is the slow part
_SCALE_MEMORY = 24  # bins
_MAX_RATIO = 5  # that the scale learns from, so that a burst does not blow the band up
_FIRST_EDGE = 4  # times the scale, before any error has been seen
_FIRST_SCALE = 0.1  # of the root of the expected rate, likewise
_MIN_SCALE = 1e-3  # of the root of the mean flow's rate, so that an idle flow has a band
_MAX_FACTOR = 4  # either way, or traffic without noise would shrink the band to nothing
_FEEDBACK_FLOWS = 100  # a miss moves the factor by one part in this many, or in all flows if more


class Band:
    """Takes bins in order, and gives each a band from earlier ones alone."""

    def __init__(self, flows: int, total: float) -> None:
        self._floor = _MIN_SCALE * (total / flows) ** 0.5 or 1.0
        self._scale, self._seen = np.full(flows, np.nan, np.float32), np.zeros(flows, np.float32)
        self._ratios = np.full((_KEPT_BINS, flows), np.nan, np.float32)
        self._edges = np.outer([-_FIRST_EDGE, _FIRST_EDGE], np.ones(flows)).astype(np.float32)
        self._learned, self._factor = 0, 1.0

    def advance(self, observed: Floats, expected: Floats, unusual: Bools) -> tuple[Floats, Floats]:
        """The lower and upper rate of each cell. `unusual` bins leave the edges as they are."""
        centres = np.sqrt(expected)
        errors = np.sqrt(observed) - centres
        limits = np.empty((2, *centres.shape), np.float32)
        for row, (centre, error) in enumerate(zip(centres, errors, strict=True)):
            self._scale = np.where(self._seen > 0, self._scale, _FIRST_SCALE * centre)
            scale = np.maximum(self._scale, self._floor)
            reach = self._edges * (self._factor * scale)
            limits[:, row] = centre + reach
            self._learn_scale(np.minimum(np.abs(error), _MAX_RATIO * scale))
            if not unusual[row]:
                live = int(np.count_nonzero((observed[row] + centre) > 0))
                missed = np.count_nonzero((error < reach[0]) | (error > reach[1]))
                excess = missed - (1 - COVERAGE) * live
                factor = self._factor * math.exp(excess / max(live, _FEEDBACK_FLOWS))
                self._factor = min(max(factor, 1 / _MAX_FACTOR), _MAX_FACTOR)
                self._learn_edges(error / scale)
        lower, upper = np.maximum(limits, 0) ** 2
        return np.minimum(lower, expected), np.maximum(upper, expected)

    def _learn_scale(self, sizes: Floats) -> None:
        known = ~np.isnan(sizes)
        self._seen += known
        weights = 1 / np.minimum(self._seen + 1, _SCALE_MEMORY)
        self._scale = np.where(known, self._scale + weights * (sizes - self._scale), self._scale)

    def _learn_edges(self, ratios: Floats) -> None:
        self._ratios[self._learned % _KEPT_BINS] = ratios
        self._learned += 1
        if self._learned % _RENEWED_EVERY:
            return
        kept = self._ratios[: self._learned]
        has_enough = np.count_nonzero(~np.isnan(kept), axis=0) >= _OWN_FROM
        edges = known_quantiles(kept, *TAILS)
        if has_enough.any():
            shared = np.median(edges[:, has_enough], axis=1, keepdims=True)
            edges = np.where(has_enough, edges, shared)
            # However biased the forecast has been, it lies inside its band.
            self._edges = np.array([np.minimum(edges[0], -1), np.maximum(edges[1], 1)])
