"""Scored bins as finders see them. Every array is by the traffic's columns."""

from __future__ import annotations

from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from tmanom.arrays import Floats, pick
from tmanom.detector.cause import Cause
from tmanom.detector.model import Scored
from tmanom.events.history import History, known_sum
from tmanom.events.parameters import DAY, EventParameters
from tmanom.events.usual import WEEK_DAYS, median
from tmanom.traffic.matrix import columns_of
from tmanom.traffic.measures import Measure

_LEAST_RECENT = 5  # bins, so that their median outvotes two


class Bins:
    """Consecutive scored bins of one local day."""

    def __init__(
        self, scored: Scored, rows: slice, history: History, shape: Floats, limits: EventParameters
    ) -> None:
        """`shape` is the network's usual traffic in each slot of that day."""
        self.scored, self.first, self.history = scored, rows.start, history
        self.shape, self.limits = shape, limits
        self.columns, self.step = history.columns, history.step
        self.start = scored.traffic.time_of(rows.start).to_pydatetime()
        self.stretch = history.between(self.start, scored.traffic.time_of(rows.stop))
        self.measures = scored.model.scorer.measures
        self.totals = {name: scored.in_measure(name).model.total for name in self.measures}
        self.missed_poll = history.bins_in(limits.missed_poll, least=2)  # in bins

    def __len__(self) -> int:
        return len(self.stretch.clock)

    def __getitem__(self, row: int) -> Bin:
        """`row` may also lie before these bins."""
        return Bin(self, row)

    def negligible(self, measure: Measure = "bits") -> float:
        return self.limits.negligible * self.totals[measure]

    def usual_load(self, clock: Floats) -> Floats:
        """The network's usual traffic at those times of the day."""
        middles = (np.arange(len(self.shape)) + 0.5) / len(self.shape)
        return np.interp(clock % 1, middles, self.shape)

    @cached_property
    def load(self) -> Floats:
        """The network's traffic in each bin."""
        return known_sum(self.stretch.cells("bits"))

    @cached_property
    def _is_modelled(self) -> bool:
        return self.scored.model.flows == self.columns.flows

    def widened(self, modelled: Floats) -> Floats:
        """From the model's flows to all. It expects nothing of the others."""
        if self._is_modelled:
            return modelled
        return pick(modelled, columns_of(self.columns.flows, self.scored.model.flows), 0)

    def causes(self, row: int) -> list[Cause]:
        """Of a bin over the limit, strongest first. The first has the score of the whole bin."""
        scored, row = self.scored, self.first + row
        first, *others = scored.causes(row)
        causes = [first._replace(score=float(scored.q[row] / scored.model.limit)), *others]
        if self._is_modelled:
            return causes
        columns = self.columns.of(scored.model.flows)
        return [
            cause._replace(
                columns=columns[cause.columns][columns[cause.columns] >= 0],
                expected=self.widened(cause.expected),
                spread=self.widened(cause.spread),
            )
            for cause in causes
        ]


class Bin:
    def __init__(self, bins: Bins, row: int) -> None:
        self.bins, self.row = bins, row
        self.columns, self.history, self.limits = bins.columns, bins.history, bins.limits
        self.start = bins.start + row * bins.step
        self.end = self.start + bins.step
        self._recent: dict[Measure, Floats] = {}

    @cached_property
    def clock(self) -> float:
        if self.row >= 0:
            return float(self.bins.stretch.clock[self.row])
        return float(self.history.between(self.start, self.end).clock[0])

    def observed(self, measure: Measure = "bits") -> Floats:
        rates: Floats = self.bins.stretch.cells(measure)[self.row]
        return rates

    def recent(self, measure: Measure = "bits") -> Floats:
        """What each flow carried just before, at this hour's load. NaN if that is not known."""
        if measure not in self._recent:
            length = self.history.bins_in(self.limits.recent, _LEAST_RECENT)
            before = self.history.between(self.start - length * self.bins.step, self.start)
            growth = self.bins.usual_load(np.array(self.clock)) / self.bins.usual_load(before.clock)
            self._recent[measure] = median(before.cells(measure) * growth[:, None].astype("f4"))
        return self._recent[measure]

    def on_other_days(self, measure: Measure = "bits", shift: timedelta = timedelta(0)) -> Floats:
        """Each flow's median at this time of the last days. What it lacked then counts as 0."""
        past = self.history.learned_by(self.start)
        rows = np.array([past.row_at(self.start + shift - days * DAY) for days in range(1, 15)])
        cells = past.cells(measure)[rows[(rows >= 0) & (rows < len(past.clock))]]
        cells = cells[~np.isnan(cells).all(axis=1)][:WEEK_DAYS]
        return np.nan_to_num(median(np.nan_to_num(cells)))

    def forecast(self, measure: Measure = "bits") -> tuple[Floats, Floats]:
        """The detector's expected rates, and their noise."""
        row = self.bins.first + self.row
        expected, spread = self.bins.scored.in_measure(measure).expected(slice(row, row + 1))
        return self.bins.widened(expected[0]), self.bins.widened(spread[0])

    def is_soon_after(self, time: datetime) -> bool:
        """Whether what begins now has the same cause as what began then."""
        return abs(self.start - time) <= max(self.limits.together, 2 * self.bins.step)
