"""What every kind of source does with the traffic that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError
from tmanom.ingest.rejects import Reject, collecting_rejects
from tmanom.monitor.state.state import State
from tmanom.traffic.matrix import TrafficMatrix

T = TypeVar("T")
DAY = pd.Timedelta(days=1)


class Intake:
    def __init__(self, state: State, options: ReadOptions, history: pd.Timedelta) -> None:
        self.state, self.options = state, options
        self.reach = history + DAY  # with room for bins that are held back

    @property
    def stepped_options(self) -> ReadOptions:
        """Once the step is known, a file of one row needs no --step."""
        step = self.state.checkpoint.step_seconds
        return replace(self.options, step=f"{step}s") if step else self.options

    def read(self, reader: Callable[[], T], files: Sequence[str] = ()) -> T | None:
        """What `reader` returns, or None if there are no rows. Bad pieces are noted, not raised."""
        with collecting_rejects() as rejects:
            try:
                result = reader()
            except NoRowsError:
                result = None
        self.state.rejects.note(files, rejects)
        return result

    def add(self, traffic: TrafficMatrix) -> None:
        """Store the bins that a fit may yet need."""
        state, checkpoint = self.state, self.state.checkpoint
        checkpoint.step_seconds = int(traffic.step.total_seconds())
        last = checkpoint.position or min(traffic.end, state.now)
        traffic = traffic.rows(traffic.row_at(last - self.reach), len(traffic))
        if len(traffic):
            self._note_late(traffic)
            state.history.add(traffic, checkpoint.position)
        if checkpoint.position is None:
            state.history.forget(state.now, self.reach)

    def _note_late(self, traffic: TrafficMatrix) -> None:
        since, position = self.state.checkpoint.scored_since, self.state.checkpoint.position
        if since is None or position is None:
            return
        passed = traffic.rows(traffic.row_at(since), traffic.row_at(position))
        if late := self.state.history.lacks(passed):
            message = (
                f"Bins from {late[0]:%Y-%m-%d %H:%M} UTC came late, after newer ones, and are "
                "learned from but not scored. If that is usual, raise --delay."
            )
            self.state.rejects.note((), [Reject("the feed", message, len(late))])
