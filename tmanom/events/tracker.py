"""Group flagged bins into events, several at a time."""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd

from tmanom.arrays import Bools
from tmanom.detector.limits import QUIET_GAP
from tmanom.detector.model import Scored
from tmanom.detector.settings import Settings
from tmanom.events.episode import Episode
from tmanom.events.event import Event
from tmanom.events.faults import FaultWatch
from tmanom.events.findings import Finding, findings

_LEAST_KINSHIP = 0.25


@dataclass(eq=False)
class EventTracker:
    """Plain data, so it can be stored. How the bins are split over calls changes nothing."""

    episodes: list[Episode] = field(default_factory=list)
    faults: FaultWatch = field(default_factory=FaultWatch)

    def open_events(self) -> list[Event]:
        return [each.result(ongoing=True) for each in self.episodes] + self.faults.open_events()

    def update(self, scored: Scored, settings: Settings) -> tuple[Bools, list[Event]]:
        """Take in the next bins. Return their flags, and the events that closed."""
        traffic, model = scored.traffic, scored.model
        least_size = max(settings.min_rate, settings.min_share * model.total)
        gap = traffic.bins_in(QUIET_GAP) * traffic.step
        for episode in self.episodes:
            episode.follow(model.flows)
        flags, closed = scored.q > model.limit, self.faults.update(scored)
        explained = findings(scored, flags)
        for row in range(len(flags)):
            causes = [each for each in explained.get(row, ()) if each.size >= least_size]
            flags[row] = bool(causes)
            if causes or self.episodes:
                self._assign(scored, row, causes)
                closed += self._close(traffic.time_of(row + 1) - gap)
        return flags, closed

    def _assign(self, scored: Scored, row: int, causes: list[Finding]) -> None:
        assigned: dict[Episode, list[Finding]] = {}
        for cause in causes:
            kinship = {each: each.kinship(scored, row, cause) for each in self.episodes}
            episode = max(kinship, key=kinship.__getitem__, default=None)
            if episode is None or kinship[episode] < _LEAST_KINSHIP:
                self.episodes.append(episode := Episode.open(scored, row, cause))
            assigned.setdefault(episode, []).append(cause)
        for episode in self.episodes:
            if episode in assigned:
                episode.add(scored, row, assigned[episode])
            else:
                episode.watch(scored.departures.observed[row])

    def _close(self, quiet_since: pd.Timestamp) -> list[Event]:
        over = [each for each in self.episodes if each.event.end <= quiet_since]
        self.episodes = [each for each in self.episodes if each not in over]
        return [each.result(ongoing=False) for each in over]
