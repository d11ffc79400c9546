"""The rolling fit and the events that it follows, from tick to tick."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tmanom.detector.fit import fit
from tmanom.detector.model import Scored
from tmanom.detector.rolling import RollingFit
from tmanom.detector.settings import Settings
from tmanom.errors import InputError
from tmanom.events.event import Event
from tmanom.events.measures import MeasureTrackers
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.records.bins import fill_zeros
from tmanom.monitor.coverage import MIN_COVERAGE, REMOVED_AFTER, coverage
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.pipeline import with_routing
from tmanom.traffic.matrix import TrafficMatrix

REPLAYED = pd.Timedelta(days=2)  # a lost model is made anew by scoring at most this much again
_LEAD_IN = pd.Timedelta(hours=6)  # of normal traffic before an event that is to be found again


@dataclass(frozen=True)
class Inputs:
    history: History
    checkpoint: Checkpoint
    settings: Settings
    reading: ReadOptions
    with_loads: Callable[[TrafficMatrix], TrafficMatrix] | None = None

    def bins(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        if (traffic := self.history.load(since, until)) is None:
            return None
        if self.checkpoint.summed:
            fill_zeros(traffic)
        if self.reading.links:
            traffic = replace(traffic, network="links")
        if self.reading.routing is not None:
            known = set(traffic.flows)
            listed = tuple(flow for flow in self.checkpoint.source_order if flow in known)
            traffic = replace(traffic, source_order=listed)
        return traffic

    def load(
        self, since: pd.Timestamp, until: pd.Timestamp, *, to_fit: bool
    ) -> tuple[TrafficMatrix | None, Settings]:
        """The bins of that span with their link loads; for a fit also the history before it."""
        traffic = self.bins(since - self.settings.history * int(to_fit), until)
        if traffic is not None and self.with_loads is not None:
            traffic = self.with_loads(traffic)
        if traffic is None or not to_fit:
            return traffic, self.settings
        return with_routing(traffic, self.settings, replace(self.reading, link_loads=None))


@dataclass(eq=False)
class Detector:
    rolling: RollingFit
    tracker: MeasureTrackers = field(default_factory=MeasureTrackers)

    @classmethod
    def replayed(
        cls, inputs: Inputs, position: pd.Timestamp, starts: Iterable[pd.Timestamp] = ()
    ) -> tuple[Detector, list[Event]]:
        """A new detector that has come to `position`, and the events that it closed on the way.

        It begins before each of the `starts` that the history holds, to see the normal there.
        """
        checkpoint, since = inputs.checkpoint, inputs.checkpoint.scored_since
        first = max(since or position, (position - REPLAYED / 2).floor("D"))
        oldest = position - inputs.settings.history - REPLAYED
        if (start := min((each for each in starts if each > oldest), default=position)) < position:
            first = min(first, max(since or oldest, (start - _LEAD_IN).floor("D")))
        detector = cls(RollingFit(first))
        closed = detector.advance(inputs, position)
        checkpoint.scored_since = since
        return detector, closed

    def open_events(self) -> list[Event]:
        return self.tracker.open_events()

    def advance(self, inputs: Inputs, until: pd.Timestamp) -> list[Event]:
        """Score the bins up to `until`, and return the events that closed."""
        rolling, checkpoint = self.rolling, inputs.checkpoint
        # The empty bins of a gap take memory, and those beyond the history change nothing.
        rolling.position = max(rolling.position, until - inputs.settings.history - REPLAYED)
        traffic, settings = self._load(inputs, until)
        closed: list[Event] = []
        if traffic is None:
            return closed
        try:
            for scored in rolling.advance(traffic, settings) if rolling.position < until else ():
                closed += self.tracker.update(scored, settings)[1]
                checkpoint.scored_since = checkpoint.scored_since or scored.traffic.start
                _note_scores(inputs, scored)
            if rolling.model is None:  # learn now, to tell at once whether the history is enough
                history = traffic.rows(traffic.row_at(until - settings.history), len(traffic))
                rolling.model, rolling.fitted_at = fit(history, settings).model, until
                rolling.shortfall = None
            checkpoint.learning, checkpoint.refit_failure = None, rolling.shortfall
        except InputError as error:
            if rolling.model is not None:
                raise
            checkpoint.learning = str(error)
        rolling.position = until
        return closed

    def _load(self, inputs: Inputs, until: pd.Timestamp) -> tuple[TrafficMatrix | None, Settings]:
        """While the routing cannot be read, the last model goes on."""
        to_fit = self.rolling.is_due(until - inputs.history.step, inputs.settings)
        try:
            return inputs.load(self.rolling.position, until, to_fit=to_fit)
        except InputError as error:
            if self.rolling.model is None:
                raise
            traffic, settings = inputs.load(self.rolling.position, until, to_fit=False)
            inputs.checkpoint.scoring_problem = f"No refit, so the last model goes on: {error}"
            return traffic, replace(settings, refit=None)


def _note_scores(inputs: Inputs, scored: Scored) -> None:
    if not len(rows := np.flatnonzero(~np.isnan(scored.q))):
        return
    checkpoint, start, shares = inputs.checkpoint, scored.traffic.start, coverage(scored)
    if shares[rows[-1]] < 1:  # twice the span, to have room for gaps
        shares = coverage(scored, inputs.history.load(start - 2 * REMOVED_AFTER, start))
    checkpoint.score = float(scored.q[rows[-1]] / scored.model.limit)
    checkpoint.coverage = float(shares[rows[-1]])
    if len(covered := rows[shares[rows] >= MIN_COVERAGE]):
        checkpoint.last_scored = scored.traffic.time_of(int(covered[-1]) + 1)
