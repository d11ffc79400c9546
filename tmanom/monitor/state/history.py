"""The bins that have been read, a row each, so that a tick writes only its own.

A bin is *misdated* if it lay in the future when the clock went back. It is then neither scored
nor a sign of life, until other rates replace it. It is not deleted, since it may be the present
clock that is wrong: once the feed has passed it, it is history again.
"""

import sqlite3
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.ingest.limits import check_size
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.store import Store, seconds, timestamp
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

_IN_SPAN = "start >= ? AND start < ?"
_FILL_GAP = "INSERT OR IGNORE INTO bins (start, layout, rates) VALUES (?, ?, ?)"
_REPLACE = """
    INSERT INTO bins (start, layout, rates) VALUES (?, ?, ?) ON CONFLICT (start) DO UPDATE
    SET layout = excluded.layout, rates = excluded.rates, misdated = 0
    WHERE layout != excluded.layout OR rates != excluded.rates
"""


class History:
    """Packets and flows, the *counts*, lie apart from the bits, since they may come at any time."""

    def __init__(self, store: Store, layouts: Layouts, step: pd.Timedelta) -> None:
        self._store, self._layouts = store, layouts
        self.step, self._seconds = step, int(step.total_seconds())

    @property
    def measures(self) -> list[Measure]:
        """The wanted counts of which any bin is stored."""
        query = "SELECT 1 FROM counts WHERE measure = ? LIMIT 1"
        wanted = self._store.fact("measures").get("wanted", ())
        return [measure for measure in wanted if self._store.value(query, measure)]

    def keep_to(self, measures: Sequence[Measure]) -> None:
        """Load only these counts. The others stay stored, in case they are wanted again."""
        self._store.set_fact("measures", self._store.fact("measures") | {"wanted": list(measures)})

    @property
    def of_volumes(self) -> bool:
        """Whether the traffic's sources give so much a bin, as bare counts then do too."""
        return bool(self._store.fact("measures").get("of_volumes"))

    def counts_end(self, measure: Measure, before: pd.Timestamp) -> pd.Timestamp | None:
        """The end of the last counted bin that has ended by then."""
        query = "SELECT max(start) FROM counts WHERE measure = ? AND start <= ?"
        start = self._store.value(query, measure, seconds(before - self.step))
        return None if start is None else timestamp(start) + self.step

    def end(self, before: pd.Timestamp) -> pd.Timestamp | None:
        """The end of the last bin that has ended by then."""
        start = self._start("start <= ? ORDER BY start DESC", seconds(before) - self._seconds)
        return None if start is None else timestamp(start) + self.step

    def next_start(self, since: pd.Timestamp) -> pd.Timestamp | None:
        start = self._start("start >= ? ORDER BY start", seconds(since))
        return None if start is None else timestamp(start)

    def add(self, traffic: TrafficMatrix, final_until: pd.Timestamp | None) -> None:
        """Lay `traffic` over the bins from `final_until` on. Before that, it only fills gaps."""
        facts = self._store.fact("measures")
        self._store.set_fact("measures", facts | {"of_volumes": traffic.of_volumes})
        final, fresh = self._split(traffic.in_measure("bits"), final_until)
        self._store.sql_many(_FILL_GAP, self._layouts.pack(final))
        if len(fresh) and (held := self._load_bits(fresh.start, fresh.end)) is not None:
            fresh = _laid_over(fresh, held)
        self._store.sql_many(_REPLACE, self._layouts.pack(fresh))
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
        self._fill_counts(measure, self._agreeing(final, final_bins) if beside else final)
        if not len(fresh):
            return
        cells = self._load_counts(measure, fresh)
        held = TrafficMatrix(fresh.start, self.step, self._layouts.flows, cells)
        cells[~np.isnan(bins.with_flows(held.flows).values)] = np.nan
        starts = ((measure, seconds(time)) for time in bins.times[bins.present])
        self._store.sql_many("DELETE FROM counts WHERE measure = ? AND start = ?", starts)
        self._fill_counts(measure, _laid_over(fresh, held) if held.present.any() else fresh)

    def _fill_counts(self, measure: Measure, counts: TrafficMatrix) -> None:
        self._store.sql_many(
            "INSERT OR IGNORE INTO counts (measure, start, layout, rates) VALUES (?, ?, ?, ?)",
            ((measure, *packed) for packed in self._layouts.pack(counts)),
        )

    def _agreeing(self, counts: TrafficMatrix, bits: TrafficMatrix) -> TrafficMatrix:
        """The counts whose `bits` are the stored ones. Late records are only a part of a bin."""
        cells = np.full_like(counts.values, np.nan)
        if len(bits) and (held := self._load_bits(bits.start, bits.end)) is not None:
            rows = slice(bits.row_at(held.start), bits.row_at(held.end))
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
        for measure in self.measures:
            cells = self._load_counts(measure, traffic)
            cells[np.isnan(traffic.values).all(axis=1)] = np.nan  # a gap, or a misdated bin
            traffic.measures[measure] = cells
        return traffic

    def _load_bits(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        step, span = self._seconds, (seconds(since), seconds(until))
        if (last := self._start(f"{_IN_SPAN} ORDER BY start DESC", *span)) is None:
            return None
        first = self._store.value("SELECT min(start) FROM bins")
        first = max(first, last - (last - span[0]) // step * step)
        query = f"SELECT start, layout, rates FROM bins WHERE NOT misdated AND {_IN_SPAN}"
        sheets = self._unpacked(self._store.sql(query, span), first, (last - first) // step + 1)
        estimates = sheets[1] if len(sheets) > 1 else None
        return TrafficMatrix(timestamp(first), self.step, self._layouts.flows, sheets[0], estimates)

    def _load_counts(self, measure: Measure, bins: TrafficMatrix) -> Floats:
        query = f"SELECT start, layout, rates FROM counts WHERE measure = ? AND {_IN_SPAN}"
        rows = self._store.sql(query, [measure, seconds(bins.start), seconds(bins.end)])
        return self._unpacked(rows, seconds(bins.start), len(bins))[0]

    def _unpacked(self, rows: sqlite3.Cursor, first: int, bins: int) -> list[Floats]:
        """The rates, and then any estimates, as so many bins by every flow that is known."""
        shape = bins, len(self._layouts.flows)
        check_size(*shape)
        sheets = [np.full(shape, np.nan, np.float32)]
        for start, layout, rates in rows:
            columns, cells = self._layouts.unpack(layout, rates)
            if len(cells) > len(sheets):
                sheets.append(np.full(shape, np.nan, np.float32))
            for sheet, own in zip(sheets, cells, strict=False):
                sheet[(start - first) // self._seconds, columns] = own
        return sheets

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
        self._store.sql(  # naming the measures lets the index serve
            "DELETE FROM counts WHERE measure IN ('packets', 'flows') "
            "AND start < (SELECT min(start) FROM bins)"
        )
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
