"""Which bins are finished, and when the feed counts as stale."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.ingest.measures import flag_of
from tmanom.monitor.options import FeedOptions
from tmanom.monitor.state.checkpoint import Checkpoint
from tmanom.monitor.state.history import History
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import parse_duration

log = logging.getLogger(__name__)

# A flow is exported once it has timed out, and its file is closed up to five minutes later.
_MIN_RECORD_SECONDS, _FILE_SECONDS = 300, 300
MIN_OVERDUE = pd.Timedelta(minutes=30)
_COUNTS_WAIT = pd.Timedelta(minutes=15)  # well below MIN_OVERDUE, so that waiting is no fault
_THIN = 0.75  # of the bin before


@dataclass(frozen=True)
class BinReadiness:
    delay: pd.Timedelta | None
    stale_after: pd.Timedelta | None

    @classmethod
    def parse(cls, options: FeedOptions) -> BinReadiness:
        delay, stale_after = options.delay, options.stale_after
        return cls(
            None if delay is None else parse_duration(delay, "--delay", allow_zero=True),
            None if stale_after is None else parse_duration(stale_after, "--stale-after"),
        )

    def finished_until(
        self, history: History, checkpoint: Checkpoint, written: float
    ) -> pd.Timestamp | None:
        """The end of the last finished bin. The newest file was `written` at that Unix time."""
        step = history.step
        latest = checkpoint.clock - self._delay(checkpoint)
        length = pd.Timedelta(seconds=checkpoint.record_seconds)
        newest = history.end(before=checkpoint.clock)
        if self.delay is None and length > step and newest:
            latest = min(latest, newest - length)  # if the collector stops, the rest never comes
        end = history.end(before=latest)
        if end is None or history.end(before=end + 3 * step) != end:
            return end  # a later bin shows that the collector has moved on
        # Only --delay can say that flow records are complete while there are no later ones.
        unsure = checkpoint.summed and self.delay is None
        if unsure or written < end.timestamp() or _looks_unfinished(history, end):
            return history.end(before=end - step)
        return end

    def counted_until(
        self,
        history: History,
        checkpoint: Checkpoint,
        until: pd.Timestamp | None,
        awaited: Sequence[Measure],
    ) -> pd.Timestamp | None:
        """`until`, or a little before it if packets or flows are only just behind their bits."""
        if until is None:
            return None
        step, ends = history.step, [until]
        overdue = checkpoint.clock - self._delay(checkpoint) - max(_COUNTS_WAIT, step)
        for measure in awaited:
            end = history.counts_end(measure, until)
            if end is not None and end + step > overdue:
                ends.append(end)
            elif end != until:
                lack = f"{flag_of(measure)} has nothing for the newest bins"
                log.warning("%s, so they are scored without %s. Check its export.", lack, measure)
        return min(ends)

    def is_stale(self, checkpoint: Checkpoint, zone: ZoneInfo) -> bool:
        last = checkpoint.last_bin or checkpoint.first_tick
        return checkpoint.clock >= last + self._max_age(checkpoint, zone)

    def max_lag(self, checkpoint: Checkpoint, zone: ZoneInfo) -> pd.Timedelta:
        """How old the newest scored bin may grow: as the newest bin, and one that is held back."""
        return self._max_age(checkpoint, zone) + checkpoint.step

    def _max_age(self, checkpoint: Checkpoint, zone: ZoneInfo) -> pd.Timedelta:
        overdue = self.stale_after or max(MIN_OVERDUE, 3 * checkpoint.step)
        last = checkpoint.last_bin or checkpoint.first_tick
        # Local times cannot place the hour that comes twice, so either pass may go missing.
        clock = last.to_pydatetime().astimezone(zone)
        if clock.replace(fold=0).utcoffset() != clock.replace(fold=1).utcoffset():
            overdue += pd.Timedelta(hours=2)
        return checkpoint.step + self._delay(checkpoint) + overdue

    def _delay(self, checkpoint: Checkpoint) -> pd.Timedelta:
        if self.delay is not None:
            return self.delay
        seconds = max(checkpoint.record_seconds, _MIN_RECORD_SECONDS) + _FILE_SECONDS
        return pd.Timedelta(seconds=seconds if checkpoint.summed else 0)


def _looks_unfinished(history: History, end: pd.Timestamp) -> bool:
    """Whether the bin lacks flows, or much of the traffic, that the one before it had."""
    pair = history.load(end - 2 * history.step, end)
    if pair is None or len(pair) < 2:
        return False
    before, last = pair.values
    lacking = np.nansum(before[np.isnan(last)])
    return bool(lacking > 0 or np.nansum(last) < _THIN * np.nansum(before))
