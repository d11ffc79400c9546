"""The stored bins, as the detector and the engine take them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from tmanom.detector.settings import Settings
from tmanom.events.history import History
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.records.bins import fill_zeros
from tmanom.monitor.state.state import State
from tmanom.pipeline import with_routing
from tmanom.traffic.matrix import TrafficMatrix

_LEAD_IN = pd.Timedelta(hours=1)  # with two bins more, all that a quiet tick looks back on


@dataclass(frozen=True)
class Inputs:
    state: State
    settings: Settings
    reading: ReadOptions
    with_loads: Callable[[TrafficMatrix], TrafficMatrix] | None = None

    def bins(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        checkpoint = self.state.checkpoint
        if (traffic := self.state.history.load(since, until)) is None:
            return None
        if checkpoint.summed:
            fill_zeros(traffic)
        traffic = replace(traffic, network=self.reading.network)
        if self.reading.routing is not None:
            known = set(traffic.flows)
            listed = tuple(flow for flow in checkpoint.source_order if flow in known)
            traffic = replace(traffic, source_order=listed)
        return traffic

    def load(
        self, since: pd.Timestamp, until: pd.Timestamp, *, to_fit: bool
    ) -> tuple[TrafficMatrix | None, Settings]:
        """The bins of that span with their link loads; for a fit also the history before it."""
        lead = self.settings.history if to_fit else _LEAD_IN + 2 * self.state.checkpoint.step
        traffic = self.bins(since - lead, until)
        if traffic is not None and self.with_loads is not None:
            traffic = self.with_loads(traffic)
        if traffic is None or not to_fit:
            return traffic, self.settings
        return with_routing(traffic, self.settings, replace(self.reading, link_loads=None))

    def history(self, traffic: TrafficMatrix, since: pd.Timestamp) -> History:
        """For events from `since` on. What `traffic` lacks is loaded only if one needs it."""
        settings = self.settings

        def load_all() -> TrafficMatrix:
            earlier = self.bins(since - settings.history - pd.Timedelta(days=1), traffic.end)
            return settings.without_excluded(earlier or traffic)

        span = settings.history.to_pytimedelta()
        return History(
            settings.without_excluded(traffic),
            settings.zone,
            span,
            load_all=load_all,
            unlearned=settings.unlearned,
        )
