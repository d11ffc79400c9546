"""Flow records add up within a bin, so each file's share is kept until its bins are scored."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.ingest.context import Span
from tmanom.ingest.records.bins import add_cells
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.store import Store, seconds, timestamp
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

_DAY_SECONDS = 86_400
_COUNTED: tuple[Measure, ...] = ("packets", "flows")  # as the table has them


class Share(NamedTuple):
    """The records of one file."""

    file: str
    head: bytes  # the first bytes, by which a file is known under another name
    start: pd.Timestamp  # of the first bin with a record
    total: float  # the sum of its rates


class Shares:
    def __init__(self, store: Store, layouts: Layouts) -> None:
        self._sql, self._sql_many, self._layouts = store.sql, store.sql_many, layouts
        self._unsummed: set[int] = set()  # the bins whose shares have changed

    def pending(self) -> dict[int, Share]:
        rows = self._sql("SELECT id, file, head, start, total FROM shares")
        return {
            key: Share(os.fsdecode(file), head, timestamp(start), total)
            for key, file, head, start, total in rows
        }

    def add(self, share: Share, traffic: TrafficMatrix) -> None:
        key = self._sql(
            "INSERT INTO shares (file, head, start, total) VALUES (?, ?, ?, ?)",
            [os.fsencode(share.file), share.head, seconds(share.start), share.total],
        ).lastrowid
        packets, flows = (
            {row.start: row.rates for row in self._layouts.pack(traffic.in_measure(measure))}
            for measure in _COUNTED
        )
        self._sql_many(
            "INSERT INTO share_bins (share, start, layout, rates, packets, flows) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (
                (key, *row, packets.get(row.start), flows.get(row.start))
                for row in self._layouts.pack(traffic)
            ),
        )
        self._mark_unsummed(key)
        self._sql(
            "INSERT INTO record_files VALUES (?, ?, ?) ON CONFLICT (path) DO UPDATE "
            "SET start = min(start, excluded.start), until = max(until, excluded.until)",
            [os.fsencode(share.file), seconds(traffic.start), seconds(traffic.end)],
        )

    def files_of(self, spans: Sequence[Span]) -> dict[str, Span]:
        """The files that have had records in any of `spans`, with the span of each."""
        query = "SELECT path, start, until FROM record_files WHERE until > ? AND start < ?"
        rows = (row for span in spans for row in self._sql(query, list(span)))
        return {os.fsdecode(path): (start, until) for path, start, until in rows}

    def has_files(self) -> bool:
        return bool(self._sql("SELECT 1 FROM record_files LIMIT 1").fetchone())

    def remove(self, key: int) -> None:
        self._mark_unsummed(key)
        self._sql("DELETE FROM share_bins WHERE share = ?", [key])
        self._sql("DELETE FROM shares WHERE id = ?", [key])

    def remove_misdated(self) -> None:
        self._sql("DELETE FROM share_bins WHERE start IN (SELECT start FROM bins WHERE misdated)")

    def sums(self, step: pd.Timedelta) -> Iterator[TrafficMatrix]:
        """The bins whose shares have changed, a day at a time.

        A cell is missing only if it is missing in every share.
        """
        starts = sorted(self._unsummed)
        self._unsummed.clear()
        for _, day in groupby(starts, lambda start: start // _DAY_SECONDS):
            yield self._sum(list(day), step)

    def forget(self, position: pd.Timestamp | None) -> None:
        """Drop the bins that have been scored, or that the history has not kept."""
        self._sql(
            "DELETE FROM share_bins WHERE start < ? OR start NOT IN (SELECT start FROM bins)",
            [position and seconds(position)],
        )
        self._sql("DELETE FROM shares WHERE id NOT IN (SELECT share FROM share_bins)")
        self._sql("DELETE FROM record_files WHERE until <= (SELECT min(start) FROM bins)")

    def _sum(self, starts: list[int], step: pd.Timedelta) -> TrafficMatrix:
        flows, length = self._layouts.flows, int(step.total_seconds())
        values = np.full(((starts[-1] - starts[0]) // length + 1, len(flows)), np.nan, np.float32)
        measures = {measure: values.copy() for measure in _COUNTED}
        total = TrafficMatrix(timestamp(starts[0]), step, flows, values, measures=measures)
        query = "SELECT layout, rates, packets, flows FROM share_bins WHERE start = ?"
        for start in starts:
            for layout, rates, *packed in self._sql(query, [start]):
                columns, [bits] = self._layouts.unpack(layout, rates)
                counts = {
                    measure: self._layouts.unpack(layout, cells)[1][0]
                    for measure, cells in zip(_COUNTED, packed, strict=True)
                    if cells is not None
                }
                add_cells(total, ((start - starts[0]) // length, columns), bits, counts)
        return total

    def _mark_unsummed(self, key: int | None) -> None:
        rows = self._sql("SELECT start FROM share_bins WHERE share = ?", [key])
        self._unsummed.update(start for (start,) in rows)
