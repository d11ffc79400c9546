"""What every kind of source does with the traffic that it reads."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from tmanom.errors import InputError, UsageError
from tmanom.ingest.context import Context, Reject, Report
from tmanom.ingest.files.documents import NoRowsError
from tmanom.ingest.grid.counters import counter_span, refuse_counters
from tmanom.ingest.grid.counts import check_packet_size, check_step, of_known_flows, spacing
from tmanom.ingest.measures import beside_bits
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import flags_used_later, read_bits, read_counts
from tmanom.ingest.records.bins import usual_length
from tmanom.monitor.state.state import State
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import DAY

T = TypeVar("T")
_LENGTHS_HALF_LIFE = 6 * 3600  # seconds, in which the wait follows a new active time-out
_COUNTERS_CHECK_SECONDS = 3600


class Intake:
    def __init__(self, state: State, options: ReadOptions, history: pd.Timedelta) -> None:
        self.state, self.options = state, options
        self.reach = history + DAY  # with room for bins that are held back
        self._bare_units: dict[Measure, float] = {}

    def read(self, reader: Callable[[Context], T], files: Sequence[str] = ()) -> T | None:
        """What `reader` returns, or None if there are no rows. Bad pieces are noted, not raised."""
        state, step = self.state, self.state.checkpoint.step_seconds
        report = Report(used={"step", "counts_per", *flags_used_later(self.options)})
        context = Context(
            # Once the step is known, a file of one row needs no --step.
            replace(self.options, step=f"{step}s") if step else self.options,
            report=report,
            is_strict=False,
            now=state.now,
            history=lambda: state.history.load(state.now - DAY, state.now),
        )
        try:
            result = reader(context)
        except NoRowsError:
            if refused := [reject for reject, is_refusal in report.rejects.items() if is_refusal]:
                raise InputError(refused[0].message) from None  # it has rows, and none can be read
            result = None
        state.rejects.note(files, list(report.rejects))
        self._bare_units |= report.bare_units
        if report.record_lengths:
            self._note_lengths(report.record_lengths)
        return result

    def read_measure(
        self,
        measure: Measure,
        sources: Sequence[str],
        span: tuple[pd.Timestamp | None, pd.Timestamp | None],
        context: Context,
    ) -> TrafficMatrix:
        """--packets and --flow-counts are read apart, since their files come in their own time."""
        context = replace(context, measure=measure, since=span[0], until=span[1])
        if measure == "bits":
            traffic = read_bits(sources, context)
            context.warn_of_unused_flags()
            # The stored bins do not say what they are.
            flagged = self.options.network
            if traffic.network != flagged:
                fix = "Leave out --series" if self.options.series else f"Give --{traffic.network}"
                kind = "link loads" if traffic.network == "links" else traffic.network
                raise UsageError(f"{sources[-1]}: it holds {kind}, not {flagged}. {fix}.")
            return traffic
        history, step = self.state.history, self.state.checkpoint.step
        counts = read_counts(sources, context, step, of_volumes=history.of_volumes)
        bits, context = history.load(counts.start, counts.end), context.about(sources[0])
        check_step(counts, step if bits is None else spacing(bits), context, step)
        counts = of_known_flows(counts, self.state.layouts.flows, context)
        if bits is not None and measure == "packets":
            own = counts.between(bits.start, bits.end)
            check_packet_size(bits.with_flows(own.flows).values[: len(own)], own.values, context)
        return counts

    def add(self, traffic: TrafficMatrix, measure: Measure = "bits") -> None:
        """Store the bins that a fit may yet need."""
        state, checkpoint = self.state, self.state.checkpoint
        if measure != "bits":
            last = checkpoint.position or state.history.end(before=state.now) or state.now
            counts = traffic.between(last - self.reach, traffic.end)
            state.history.add_counts(measure, counts, checkpoint.position)
            return
        checkpoint.step_seconds = int(traffic.step.total_seconds())
        if self.options.routing:
            listed = (*checkpoint.source_order, *traffic.source_order)
            checkpoint.source_order = tuple(dict.fromkeys(listed))
        own = traffic.measures.keys() & beside_bits(self.options)
        traffic = replace(traffic, measures={name: traffic.measures[name] for name in own})
        last = checkpoint.position or min(traffic.end, state.now)
        if len(traffic := traffic.between(last - self.reach, traffic.end)):
            self._note_late(traffic)
            state.history.add(traffic, checkpoint.position)
        if checkpoint.position is None:
            state.history.forget(state.now, self.reach)

    def counter_problems(self) -> dict[Measure, str]:
        """The measures whose stored rates are counters. No file of a few rows can show that."""
        state, now = self.state, self.state.now.timestamp()
        facts = state.store.fact("counters")
        problems: dict[Measure, str] = facts.get("problems", {})
        is_due = abs(now - facts.get("checked", 0)) >= _COUNTERS_CHECK_SECONDS
        if self.options.counters:
            return {}
        if not self._bare_units or not (is_due or problems or state.checkpoint.learning):
            return problems
        end = state.history.end(before=state.now) or state.now
        stored = state.history.load(end - counter_span(state.checkpoint.step), end)
        if stored is None:
            return problems
        for measure, unit in self._bare_units.items():
            context = Context(replace(self.options, links=False), f"the feed of {measure}")
            try:
                refuse_counters(stored.in_measure(measure), unit, context)
                problems.pop(measure, None)
            except InputError as error:
                problems[measure] = str(error)
        state.store.set_fact("counters", {"checked": now, "problems": problems})
        return problems

    def _note_lengths(self, bytes_by_minutes: Counter[int]) -> None:
        """How long flow records last is how long a bin must wait for them."""
        state, now = self.state, self.state.now.timestamp()
        facts = state.store.fact("record lengths")
        fading = 0.5 ** (abs(now - facts.get("time", now)) / _LENGTHS_HALF_LIFE)
        sizes = {int(minutes): size * fading for minutes, size in facts.get("bytes", {}).items()}
        for minutes, size in bytes_by_minutes.items():
            sizes[minutes] = sizes.get(minutes, 0) + size
        state.store.set_fact("record lengths", {"time": now, "bytes": sizes})
        state.checkpoint.record_seconds = int(usual_length(sizes).total_seconds())

    def _note_late(self, traffic: TrafficMatrix) -> None:
        since, position = self.state.checkpoint.scored_since, self.state.checkpoint.position
        if since is None or position is None:
            return
        if late := self.state.history.lacks(traffic.between(since, position)):
            message = (
                f"Bins from {late[0]:%Y-%m-%d %H:%M} UTC came late, after newer ones, and are "
                "learned from but not scored. If that is usual, raise --delay."
            )
            self.state.rejects.note((), [Reject("the feed", message, len(late))])
