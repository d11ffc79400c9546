"""Whether the monitor can see. Every sink takes its answer from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.detector.model import Scored
from tmanom.events.event import SILENT_KINDS
from tmanom.events.history import local_days
from tmanom.events.track import Track
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.traffic.matrix import Flow
from tmanom.traffic.quantities import format_duration

MIN_COVERAGE = 0.75  # a few flows often lack a value; with less, a bin does not count as scored
_LEAST_IDLE = pd.Timedelta(minutes=30)  # a refit or a slow source can hold up a few ticks
_IDLE_BINS = 3
_MOST_LOADS_LAG = pd.Timedelta(hours=2)  # link loads may come from an hourly export


def most_idle(checkpoint: Checkpoint) -> pd.Timedelta:
    """How long there may be no tick."""
    return max(_LEAST_IDLE, _IDLE_BINS * checkpoint.step)


@dataclass(frozen=True)
class Health:
    now: pd.Timestamp
    checkpoint: Checkpoint

    @property
    def blindness(self) -> list[str]:
        """Why an incident could go unseen, gravest first. Nothing is OK unless this is empty."""
        checkpoint = self.checkpoint
        causes = [self.stopped, *self.problems[:1], self.not_scoring, *self.problems[1:]]
        if checkpoint.loads_until and self.now - checkpoint.loads_until > _MOST_LOADS_LAG:
            causes.append(checkpoint.lacking_loads)
        return list(dict.fromkeys(filter(None, causes)))

    @property
    def stopped(self) -> str | None:
        if (idle := self.now - self.checkpoint.last_tick) <= most_idle(self.checkpoint):
            return None
        return f"tmanom has stopped: no tick for {format_duration(idle)}."

    @property
    def problems(self) -> list[str]:
        """What somebody has to mend. A tick with any of them exits with status 1."""
        checkpoint = self.checkpoint
        failures = (checkpoint.tick_failure, checkpoint.scoring_failure, checkpoint.scoring_problem)
        return list(filter(None, [*failures, *checkpoint.source_problems, checkpoint.frozen]))

    @property
    def not_scoring(self) -> str | None:
        """Why most of the present traffic has no score, or None if it has one."""
        checkpoint = self.checkpoint
        if self._ahead:
            return self._ahead
        if checkpoint.learning:
            return f"Not scoring yet: {checkpoint.learning}"
        lag = None if checkpoint.last_scored is None else self.now - checkpoint.last_scored
        is_partial = checkpoint.coverage is not None and checkpoint.coverage < MIN_COVERAGE
        if is_partial and (lag is None or lag >= checkpoint.max_lag):
            return (
                f"Only {checkpoint.coverage:.0%} of the usual traffic is scored: the other flows "
                "have no values. Check the collector or, if they are gone for good, start a new "
                "--state."
            )
        if lag is None:
            return "Not scoring yet: no bin has come since the first tick or a change of the clock."
        if lag < -checkpoint.step:
            return f"The last scored bin lies {format_duration(-lag)} ahead. Check the clock."
        if lag >= checkpoint.max_lag:
            return f"No bin has been scored for {format_duration(lag)}."
        return checkpoint.frozen if self._is_much_frozen else None

    @property
    def unusable(self) -> str | None:
        """Why bins that come tell nothing, where no event of the engine would say so."""
        checkpoint = self.checkpoint
        failure = checkpoint.tick_failure or checkpoint.scoring_failure
        return failure or self._ahead or checkpoint.frozen

    @property
    def is_wholly_unusable(self) -> bool:
        """Of a feed that is `unusable`: whether that goes for more than a corner of the network."""
        return self.unusable != self.checkpoint.frozen or self._is_much_frozen

    @property
    def _is_much_frozen(self) -> bool:
        return self.checkpoint.frozen_share > 1 - MIN_COVERAGE

    @property
    def _ahead(self) -> str | None:
        if (end := self.checkpoint.ahead_until) is None:
            return None
        return (
            f"The newest data lies ahead of the clock, at {end:%Y-%m-%d %H:%M} UTC, so what is "
            "scored is not the present. Give the data's --timezone, or check the clocks."
        )


def coverage(scored: Scored, row: int, tracks: Sequence[Track], zone: ZoneInfo) -> float:
    """The share of that bin's expected traffic which is in flows with a value.

    A silence counts for as long as it is followed, though the model forgets its flows. One that
    a person has accepted does not, unless most of the network would then be gone.
    """
    silences = [track for track in tracks if track.kind in SILENT_KINDS]
    is_measured = ~np.isnan(scored.observed[row])
    if is_measured.all() and not silences:
        return 1.0
    modelled = np.nan_to_num(scored.expected(slice(row, row + 1))[0][0]).clip(0)
    measured = float(modelled[is_measured].sum())
    lacking = dict(compress(zip(scored.model.flows, modelled.tolist(), strict=True), ~is_measured))
    heard = set(compress(scored.traffic.flows, ~np.isnan(scored.traffic.values[row])))
    clock, accepted = local_days(scored.traffic.times[row : row + 1], zone), set[Flow]()
    for track in silences:
        for side in track.sides:
            rates = zip(side.flows, side.expected(clock, "bits")[0].tolist(), strict=True)
            lacking |= {flow: rate for flow, rate in rates if flow not in heard}
            accepted.update(() if track.is_open else side.flows)
    gone = sum(rate for flow, rate in lacking.items() if flow in accepted)
    unseen = sum(rate for flow, rate in lacking.items() if flow not in accepted or gone > measured)
    return measured / (measured + unseen) if unseen else 1.0
