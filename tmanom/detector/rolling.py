"""Which history scores which bins: the causal rolling fit, and the review of a whole file."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from tmanom.detector.fit import fit
from tmanom.detector.method import method_named
from tmanom.detector.model import Model, Scored
from tmanom.detector.settings import Settings
from tmanom.errors import TooLittleHistoryError
from tmanom.progress import track
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)

_MAX_AT_ONCE = "1D"
RETRY_AFTER = pd.Timedelta(hours=1)  # a fit that failed is tried again at each whole hour


@dataclass(eq=False)
class RollingFit:
    """Scores each bin from earlier data alone. It can be stored between calls to `advance`.

    Fits happen at the first bin and then at whole multiples of `refit` on the UTC clock. Each
    depends on its history alone, so runs that began at different times come to agree.
    """

    position: pd.Timestamp  # bins from here on are still to be scored
    model: Model | None = None
    fitted_at: pd.Timestamp | None = None
    shortfall: str | None = None  # why the last fit failed

    def advance(self, traffic: TrafficMatrix, settings: Settings) -> Iterator[Scored]:
        """Score `traffic` from `position` to its end. It must reach back by `history` as well."""
        for first, last in track(self._spans(traffic, settings), "Scoring"):
            while first < last:
                bins = settings.without_excluded(traffic.rows(first, last))
                if bins.present.any() and self.is_due(bins.start, settings):
                    self.refit(traffic, first, settings)
                if self.shortfall:
                    bins = bins.rows(0, bins.row_at(bins.start.floor(RETRY_AFTER) + RETRY_AFTER))
                self.position, first = bins.end, first + len(bins)
                if self.model is not None:
                    scored = self.model.score(bins, settings.zone)
                    self.model = scored.model
                    yield scored

    def _spans(self, traffic: TrafficMatrix, settings: Settings) -> list[tuple[int, int]]:
        first = max(traffic.row_at(self.position), 0)
        times = traffic.times[first:]
        periods = [times.floor(span) for span in (_MAX_AT_ONCE, settings.refit) if span]
        changes = np.any([starts[1:] != starts[:-1] for starts in periods], axis=0)
        edges = [first, *(first + 1 + np.flatnonzero(changes)).tolist(), len(traffic)]
        return [(start, stop) for start, stop in pairwise(edges) if start < stop]

    def is_due(self, time: pd.Timestamp, settings: Settings) -> bool:
        if self.model is None or self.fitted_at is None:
            return True
        period = settings.refit and (RETRY_AFTER if self.shortfall else settings.refit)
        return period is not None and time.floor(period) > self.fitted_at

    def refit(self, traffic: TrafficMatrix, row: int, settings: Settings) -> None:
        self.fitted_at = traffic.time_of(row)
        history = traffic.rows(traffic.row_at(self.fitted_at - settings.history), row)
        try:
            history = settings.unlearned(history) if settings.unlearned else history
            self.model, self.shortfall = fit(history, settings).model, None
        except Exception as error:  # whatever went wrong, the last model is the best there is
            if self.model is None and not isinstance(error, TooLittleHistoryError):
                raise
            reason = str(error) or type(error).__name__
            if self.model is not None and not self.shortfall:
                log.warning("A refit failed, so the last model goes on: %s", reason)
            self.shortfall = reason


def review_windows(traffic: TrafficMatrix, settings: Settings) -> list[tuple[TrafficMatrix, int]]:
    """Windows of `history` that cover the traffic, each with its first row that is new."""
    measured = np.flatnonzero(traffic.present)
    size = traffic.bins_in(settings.history)
    at_once = not (method_named(settings.options.method).follows_time or settings.options.history)
    if len(measured) <= size or at_once:
        return [(traffic, 0)]
    # Windows overlap by a few hours at least, in which the filter settles.
    stride = max(1, size - min(traffic.bins_in("6h"), size // 4))
    count = 1 + math.ceil((len(measured) - size) / stride)
    windows, covered = [], 0
    for start in np.linspace(0, len(measured) - size, count).round().astype(int):
        first, stop = min(int(measured[start]), covered), int(measured[start + size - 1]) + 1
        windows.append((traffic.rows(first, stop), covered - first))
        covered = stop
    return windows


def review(traffic: TrafficMatrix, settings: Settings) -> Iterator[Scored]:
    """Score every bin by a model that was fitted on the window around it."""
    for window, first in track(review_windows(traffic, settings), "Scoring"):
        yield fit(window, settings).scored(first)
