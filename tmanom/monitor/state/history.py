"""The bins that have been read, a row each, so that a tick writes only its own.

A bin is *misdated* if it lay in the future when the clock went back. It is then neither scored
nor a sign of life, until other rates replace it. It is not deleted, since it may be the present
clock that is wrong: once the feed has passed it, it is history again.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.ingest.limits import check_size
from tmanom.monitor.state.counts import Counts
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.store import Store, seconds, timestamp
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

_FILL_GAP = "INSERT OR IGNORE INTO bins (start, layout, rates) VALUES (?, ?, ?)"
_REPLACE = """
    INSERT INTO bins (start, layout, rates) VALUES (?, ?, ?) ON CONFLICT (start) DO UPDATE
    SET layout = excluded.layout, rates = excluded.rates, misdated = 0
    WHERE layout != excluded.layout OR rates != excluded.rates
"""


class History:
    def __init__(self, store: Store, layouts: Layouts, step: pd.Timedelta) -> None:
        self._store, self._layouts = store, layouts
        self.step, self._seconds = step, int(step.total_seconds())
        self.counts = Counts(store, layouts)

    def end(self, before: pd.Timestamp) -> pd.Timestamp | None:
        """The end of the last bin that has ended by then."""
        start = self._start("start <= ? ORDER BY start DESC", seconds(before) - self._seconds)
        return None if start is None else timestamp(start) + self.step

    def next_start(self, since: pd.Timestamp) -> pd.Timestamp | None:
        start = self._start("start >= ? ORDER BY start", seconds(since))
        return None if start is None else timestamp(start)

    def add(self, traffic: TrafficMatrix, final_until: pd.Timestamp | None) -> None:
        """Lay `traffic` over the bins from `final_until` on. Before that, it only fills gaps."""
        final, fresh = self._split(traffic.in_measure("bits"), final_until)
        self._store.sql_many(_FILL_GAP, (each[:3] for each in self._layouts.pack(final)))
        if len(fresh) and (held := self._load_bits(fresh.start, fresh.end)) is not None:
            fresh = _laid_over(fresh, held)
        self._store.sql_many(_REPLACE, (each[:3] for each in self._layouts.pack(fresh)))
        for measure in traffic.measures:
            self.add_counts(measure, traffic.in_measure(measure), final_until, traffic)

    def add_counts(
        self,
        measure: Measure,
        counts: TrafficMatrix,
        final_until: pd.Timestamp | None,
        beside: TrafficMatrix | None = None,
    ) -> None:
        """As `add`. If they came `beside` bits, older counts of those cells no longer hold."""
        final, fresh = self._split(counts, final_until)
        final_bins, bins = self._split(beside or counts, final_until)
        self.counts.fill_gaps(measure, self._agreeing(final, final_bins) if beside else final)
        if not len(fresh):
            return
        cells = self.counts.load(measure, fresh.start, self.step, len(fresh))
        held = TrafficMatrix(fresh.start, self.step, self._layouts.flows, cells)
        cells[~np.isnan(bins.with_flows(held.flows).values)] = np.nan
        self.counts.replace(measure, _laid_over(fresh, held) if held.present.any() else fresh, bins)

    def _agreeing(self, counts: TrafficMatrix, bits: TrafficMatrix) -> TrafficMatrix:
        """The counts whose `bits` are the stored ones. Late records are only a part of a bin."""
        cells = np.full_like(counts.values, np.nan)
        if len(bits) and (held := self._load_bits(bits.start, bits.end)) is not None:
            rows = slice(first := bits.row_at(held.start), first + len(held))
            same = np.isclose(bits.values[rows], held.with_flows(bits.flows).values)
            same &= (same | np.isnan(bits.values[rows])).all(axis=1, keepdims=True)
            cells[rows][same] = counts.values[rows][same]
        return replace(counts, values=cells)

    def _split(
        self, traffic: TrafficMatrix, final_until: pd.Timestamp | None
    ) -> tuple[TrafficMatrix, TrafficMatrix]:
        """On the grid of the stored bins: those before that time, and the rest."""
        if (anchor := self._store.value("SELECT start FROM bins LIMIT 1")) is not None:
            bins = round((seconds(traffic.start) - anchor) / self._seconds)
            traffic = replace(traffic, start=timestamp(anchor + bins * self._seconds))
        final = 0 if final_until is None else max(traffic.row_at(final_until), 0)
        return traffic.rows(0, final), traffic.rows(final, len(traffic))

    def lacks(self, traffic: TrafficMatrix) -> list[pd.Timestamp]:
        """The bins measured in `traffic` that are not stored."""
        if not len(traffic):
            return []
        span = seconds(traffic.start - self.step), seconds(traffic.end + self.step)
        rows = self._store.sql("SELECT start FROM bins WHERE start BETWEEN ? AND ?", span)
        stored = [round((start - seconds(traffic.start)) / self._seconds) for (start,) in rows]
        missing = np.setdiff1d(np.flatnonzero(traffic.present), stored)
        return [traffic.time_of(row) for row in missing.tolist()]

    def load(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        """The bins in that span, from the first ever stored, with every flow that is known."""
        if (traffic := self._load_bits(since, until)) is None:
            return None
        for measure in self.counts.stored():
            cells = self.counts.load(measure, traffic.start, self.step, len(traffic))
            cells[np.isnan(traffic.values).all(axis=1)] = np.nan  # a gap, or a misdated bin
            traffic.measures[measure] = cells
        return traffic

    def _load_bits(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        step, span = self._seconds, (seconds(since), seconds(until))
        inside = "start >= ? AND start < ?"
        if (last := self._start(f"{inside} ORDER BY start DESC", *span)) is None:
            return None
        first = self._store.value("SELECT min(start) FROM bins")
        first = max(first, last - (last - span[0]) // step * step)
        flows = self._layouts.flows
        check_size(rows := (last - first) // step + 1, len(flows))
        values, estimates = np.full((rows, len(flows)), np.nan, np.float32), None
        query = f"SELECT start, layout, rates FROM bins WHERE NOT misdated AND {inside}"
        for start, layout, rates in self._store.sql(query, span):
            row, (columns, cells) = (start - first) // step, self._layouts.unpack(layout, rates)
            values[row, columns] = cells[0]
            if len(cells) > 1:
                estimates = np.full_like(values, np.nan) if estimates is None else estimates
                estimates[row, columns] = cells[1]
        return TrafficMatrix(timestamp(first), self.step, flows, values, estimates)

    def mark_misdated(self, after: pd.Timestamp, until: pd.Timestamp) -> None:
        """Mark the bins that end `after` one time and begin before `until`."""
        self._store.sql(
            "UPDATE bins SET misdated = 1 WHERE start > ? AND start < ? AND NOT misdated",
            [seconds(after) - self._seconds, seconds(until)],
        )

    def restore_misdated(self, before: pd.Timestamp) -> pd.Timestamp | None:
        """Make history of the misdated bins before that time. Return where the last one ends."""
        passed = "misdated AND start < ?"
        last = self._store.value(f"SELECT max(start) FROM bins WHERE {passed}", seconds(before))
        self._store.sql(f"UPDATE bins SET misdated = 0 WHERE {passed}", [seconds(before)])
        return None if last is None else timestamp(last) + self.step

    def forget(self, position: pd.Timestamp, keep: pd.Timedelta) -> None:
        """Keep as many bins before `position` as make up that time, and as many misdated ones.

        Bins are counted, not dated, so that a clock which jumps ahead costs no history.
        """
        for kind, values in (("NOT misdated AND start < ?", [seconds(position)]), ("misdated", [])):
            surplus = f"SELECT start FROM bins WHERE {kind} ORDER BY start DESC LIMIT -1 OFFSET ?"
            self._store.sql(
                f"DELETE FROM bins WHERE start IN ({surplus})", [*values, keep // self.step]
            )
        self.counts.forget()
        self._layouts.forget_unused()

    def forget_before(self, time: pd.Timestamp) -> None:
        self._store.sql("DELETE FROM bins WHERE start < ?", [seconds(time)])

    def _start(self, clause: str, *parameters: int) -> int | None:
        query = f"SELECT start FROM bins WHERE NOT misdated AND {clause} LIMIT 1"
        start: int | None = self._store.value(query, *parameters)
        return start


def _laid_over(fresh: TrafficMatrix, held: TrafficMatrix) -> TrafficMatrix:
    """`fresh`, with the cells that it lacks taken from `held`, which lies within its span."""
    fresh = fresh.with_flows(sorted(dict.fromkeys([*held.flows, *fresh.flows])))
    values = fresh.values.copy()
    cells = values[fresh.row_at(held.start) :][: len(held)]
    np.copyto(cells, held.with_flows(fresh.flows).values, where=np.isnan(cells))
    return replace(fresh, values=values)
