"""Flow records add up within a bin, so each file's share is kept until its bins are scored."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.store import Store, seconds, timestamp
from tmanom.traffic.matrix import TrafficMatrix

_DAY_SECONDS = 86_400


class Share(NamedTuple):
    """The records of one file, or of several that were read together."""

    files: tuple[str, ...]
    head: bytes  # the first bytes, by which a file is known under another name
    start: pd.Timestamp  # of the first bin with a record
    total: float  # the sum of its rates


class Shares:
    def __init__(self, store: Store, layouts: Layouts) -> None:
        self._sql, self._sql_many, self._layouts = store.sql, store.sql_many, layouts
        self._unsummed: set[int] = set()  # the bins whose shares have changed

    def pending(self) -> dict[int, Share]:
        rows = self._sql("SELECT id, files, head, start, total FROM shares")
        return {
            key: Share(tuple(json.loads(files)), head, timestamp(start), total)
            for key, files, head, start, total in rows
        }

    def add(self, share: Share, traffic: TrafficMatrix) -> None:
        key = self._sql(
            "INSERT INTO shares (files, head, start, total) VALUES (?, ?, ?, ?)",
            [json.dumps(share.files), share.head, seconds(share.start), share.total],
        ).lastrowid
        self._sql_many(
            "INSERT INTO share_bins (share, start, layout, rates) VALUES (?, ?, ?, ?)",
            ((key, *packed) for packed in self._layouts.pack(traffic)),
        )
        self._mark_unsummed(key)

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

    def _sum(self, starts: list[int], step: pd.Timedelta) -> TrafficMatrix:
        flows, length = self._layouts.flows, int(step.total_seconds())
        values = np.full(((starts[-1] - starts[0]) // length + 1, len(flows)), np.nan, np.float32)
        for start in starts:
            row = values[(start - starts[0]) // length]
            for share in self._sql("SELECT layout, rates FROM share_bins WHERE start = ?", [start]):
                columns, [rates, *_] = self._layouts.unpack(*share)
                so_far = row[columns]
                row[columns] = np.where(np.isnan(so_far), rates, so_far + np.nan_to_num(rates))
        return TrafficMatrix(timestamp(starts[0]), step, flows, values)

    def _mark_unsummed(self, key: int | None) -> None:
        rows = self._sql("SELECT start FROM share_bins WHERE share = ?", [key])
        self._unsummed.update(start for (start,) in rows)
