"""The traffic matrix: bit/s for each origin-destination flow on a regular grid of bins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, by_rows, known_mean, or_zero, pick
from tmanom.traffic.measures import MEASURES, Measure

# What the columns are: origin-destination flows, links or interfaces, or series with plain names.
Network = Literal["flows", "links", "series"]
NO_NODE = ""  # the destination of a plain series, whose name stands as its origin


class Flow(NamedTuple):
    """The name of a column."""

    origin: str
    destination: str = NO_NODE

    def __str__(self) -> str:
        if self.destination == NO_NODE:
            return self.origin
        return f"{self.origin}->{self.destination}"


def columns_of(wanted: Sequence[Flow], flows: Sequence[Flow]) -> Ints:
    """Where each wanted flow stands among `flows`, or -1."""
    position = {flow: column for column, flow in enumerate(flows)}
    return np.array([position.get(flow, -1) for flow in wanted], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class TrafficMatrix:
    """Bins by flows. Missing is not zero: a cell that was not measured is NaN."""

    start: pd.Timestamp  # of the first bin, in UTC
    step: pd.Timedelta
    flows: tuple[Flow, ...]  # sorted, so that the order of a file's columns changes nothing
    values: Floats  # float32 bit/s, C order
    estimates: Floats | None = None  # the same cells, estimated from other measurements
    measures: dict[Measure, Floats] = field(default_factory=dict)  # the same cells, beside bits
    source_order: tuple[Flow, ...] = ()  # the flows as a table listed them, if that is known
    of_volumes: bool = False  # its source gave so much a bin, and not a second
    network: Network = "flows"
    loads: TrafficMatrix | None = None  # of the links, in the same bins, from --link-loads

    def __len__(self) -> int:
        return len(self.values)

    @property
    def end(self) -> pd.Timestamp:
        """Where the last bin ends."""
        return self.time_of(len(self))

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, periods=len(self), freq=self.step, name="timestamp")

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(sorted({node for flow in self.flows for node in flow}))

    @cached_property
    def present(self) -> Bools:
        """The bins in which any flow was measured."""
        largest = by_rows(partial(np.fmax.reduce, axis=1), self.values)
        return ~np.isnan(largest)

    @cached_property
    def usual_total(self) -> float:
        """The network's usual traffic in bit/s: the median of the bins' totals above zero, or 0."""
        totals = by_rows(lambda cells: or_zero(cells).sum(axis=1), self.values)
        return float(np.median(totals[totals > 0])) if totals.any() else 0.0

    def time_of(self, row: int) -> pd.Timestamp:
        return self.start + row * self.step

    def row_at(self, time: pd.Timestamp) -> int:
        """The first bin that starts at or after `time`; it may lie outside the matrix."""
        return -((self.start - time) // self.step)

    def bins_in(self, span: pd.Timedelta | str) -> int:
        """How many bins make up `span`, at least one."""
        return max(1, round(pd.Timedelta(span) / self.step))

    def rows(self, first: int, stop: int) -> TrafficMatrix:
        """Bins `first` to `stop`, cut to those that exist, without copying."""
        first = min(max(first, 0), len(self))
        rows = slice(first, max(stop, first))
        loads = None if self.loads is None else self.loads.rows(first, stop)
        return self._changed(lambda cells: cells[rows], start=self.time_of(first), loads=loads)

    def between(self, start: pd.Timestamp, end: pd.Timestamp) -> TrafficMatrix:
        return self.rows(self.row_at(start), self.row_at(end))

    def with_loads(self, links: Sequence[tuple[str, str]], loads: Floats) -> TrafficMatrix:
        """`loads` is these bins by `links`."""
        columns = tuple(Flow(*link) for link in links)
        return replace(self, loads=TrafficMatrix(self.start, self.step, columns, loads))

    def with_flows(self, flows: Sequence[Flow]) -> TrafficMatrix:
        """The same bins for `flows`; one that this matrix lacks is missing throughout."""
        if tuple(flows) == self.flows:
            return self
        columns = columns_of(flows, self.flows)
        return self._changed(lambda cells: pick(cells, columns, np.nan), flows=tuple(flows))

    def without(self, cells: Bools) -> TrafficMatrix:
        """With those cells missing, in every measure."""
        return self._changed(lambda rates: np.where(cells, np.nan, rates))

    def coarser(self, factor: int) -> TrafficMatrix:
        """The mean of what was measured in each `factor` bins; a last part is left out."""

        def mean(cells: Floats) -> Floats:
            grouped = cells[: len(cells) // factor * factor].reshape(-1, factor, cells.shape[1])
            return by_rows(partial(known_mean, axis=1), grouped)

        loads = None if self.loads is None else self.loads.coarser(factor)
        return self._changed(mean, step=self.step * factor, loads=loads)

    def _changed(self, change: Callable[[Floats], Floats], **fields: Any) -> TrafficMatrix:
        estimates = None if self.estimates is None else change(self.estimates)
        measures = {name: change(cells) for name, cells in self.measures.items()}
        return replace(
            self, values=change(self.values), estimates=estimates, measures=measures, **fields
        )

    def in_measure(self, measure: Measure) -> TrafficMatrix:
        """The matrix of that measure alone; missing throughout if there is none."""
        if measure == "bits":
            return replace(self, measures={}) if self.measures else self
        absent = np.broadcast_to(np.float32(np.nan), self.values.shape)
        cells = self.measures.get(measure, absent)
        return TrafficMatrix(self.start, self.step, self.flows, cells, network=self.network)

    def clock(self, zone: ZoneInfo) -> pd.DatetimeIndex:
        """What a wall clock in `zone` shows at the start of each bin."""
        return self.times.tz_convert(zone).tz_localize(None)

    def columns(self) -> dict[Measure, list[str]]:
        """The headings of the canonical table, for each measure that there is."""
        return {
            measure: [
                str(flow) if measure == "bits" else f"{flow} ({measure}/s)" for flow in self.flows
            ]
            for measure in MEASURES
            if measure == "bits" or measure in self.measures
        }

    def to_frame(self, *, with_measures: bool = False) -> pd.DataFrame:
        """The canonical wide table, indexed by time, without the bins that are wholly missing."""
        columns = (self if with_measures else self.in_measure("bits")).columns()
        frames = [
            pd.DataFrame(self.in_measure(measure).values, self.times, names)[self.present]
            for measure, names in columns.items()
        ]
        return pd.concat(frames, axis=1) if frames[1:] else frames[0]
