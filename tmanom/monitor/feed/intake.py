"""What every kind of source does with the traffic that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from tmanom.errors import UsageError
from tmanom.ingest.grid.matching import check_packet_size, check_step, of_known_flows, spacing
from tmanom.ingest.measures import beside_bits
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import NoRowsError, read_counts, read_traffic
from tmanom.ingest.rejects import Reject, collecting_rejects
from tmanom.monitor.state.state import State
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import DAY

T = TypeVar("T")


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
        if self.options.routing:
            listed = (*checkpoint.source_order, *traffic.source_order)
            checkpoint.source_order = tuple(dict.fromkeys(listed))
        state.history.counts.note_source(traffic)
        own = traffic.measures.keys() & beside_bits(self.options)
        traffic = replace(traffic, measures={each: traffic.measures[each] for each in own})
        last = checkpoint.position or min(traffic.end, state.now)
        traffic = traffic.rows(traffic.row_at(last - self.reach), len(traffic))
        if len(traffic):
            self._note_late(traffic)
            state.history.add(traffic, checkpoint.position)
        if checkpoint.position is None:
            state.history.forget(state.now, self.reach)

    def read_traffic(
        self, sources: Sequence[str], since: pd.Timestamp | None, until: pd.Timestamp | None = None
    ) -> TrafficMatrix:
        """Without --packets and --flow-counts, whose files come in their own time."""
        options = self.stepped_options
        traffic = read_traffic(sources, options, since=since, until=until, with_own_sources=False)
        if (
            traffic.network == "links" and not options.links
        ):  # the stored bins do not say what they are
            raise UsageError(f"{sources[-1]}: it holds link loads, not flows. Give --links.")
        return traffic

    def read_counts(
        self,
        measure: Measure,
        sources: Sequence[str],
        since: pd.Timestamp | None,
        until: pd.Timestamp | None = None,
    ) -> TrafficMatrix:
        """Those of the flows whose bits are known."""
        history, step = self.state.history, self.state.checkpoint.step
        options, of_volumes = self.stepped_options, history.counts.of_volumes
        counts = read_counts(sources, measure, options, step, (since, until), of_volumes=of_volumes)
        bits = history.load(counts.start, counts.end)
        check_step(counts, step if bits is None else spacing(bits), sources[0], step)
        counts = of_known_flows(counts, self.state.layouts.flows, sources[0])
        if bits is not None and measure == "packets":
            own = counts.rows(counts.row_at(bits.start), counts.row_at(bits.end))
            check_packet_size(bits.with_flows(own.flows).values[: len(own)], own.values, sources[0])
        return counts

    def add_counts(self, measure: Measure, counts: TrafficMatrix) -> None:
        state, position = self.state, self.state.checkpoint.position
        last = position or state.history.end(before=state.now) or state.now
        counts = counts.rows(counts.row_at(last - self.reach), len(counts))
        state.history.add_counts(measure, counts, position)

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
