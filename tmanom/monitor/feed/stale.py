"""The event of a feed that has stopped."""

import pandas as pd

from tmanom.events.event import event_id
from tmanom.monitor.state.notices import STALE, Recorded
from tmanom.monitor.state.state import State


def watch_feed(state: State, *, is_stale: bool) -> None:
    starts = [each.start for each in state.journal.followed().values() if each.kind == STALE]
    if is_stale and not starts:
        starts = [state.checkpoint.last_bin or state.checkpoint.first_tick]
    for start in starts:
        state.journal.note(_event(start, max(state.now, start), ongoing=is_stale))


def _event(start: pd.Timestamp, end: pd.Timestamp, *, ongoing: bool) -> Recorded:
    last = f"{start:%Y-%m-%d %H:%M} UTC"
    return Recorded(
        id=event_id(start, STALE),
        start=start,
        end=end,
        kind=STALE,
        where="all nodes",
        peak_time=start,
        peak_score=0.0,
        size_bps=0.0,
        observed_bps=None,
        expected_bps=None,
        flows=(),
        ongoing=ongoing,
        severity="critical",
        outcome=None if ongoing else "recovered",
        text=f"No new data since {last}: the collector or its export has stopped."
        if ongoing
        else f"Data arrives again, after a stop at {last}.",
    )
