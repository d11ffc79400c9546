"""The bins that have been read, a row each, so that a tick writes only its own."""

import json
import zlib

import numpy as np
import pandas as pd

from tmanom.ingest.limits import check_size
from tmanom.monitor.state.store import Store
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of

_CELL = "<f4"


def seconds(time: pd.Timestamp) -> int:
    return int(time.timestamp())


class History:
    """A bin holds a rate for each flow of its layout, and then as many estimates if it has any."""

    def __init__(self, store: Store, step: pd.Timedelta) -> None:
        self._store, self.step, self._seconds = store, step, int(step.total_seconds())

    def end(self, before: pd.Timestamp | None = None) -> pd.Timestamp | None:
        """The end of the last bin, or of the last one that has ended by `before`."""
        latest = 1 << 62 if before is None else seconds(before) - self._seconds
        [start] = self._store.sql(
            "SELECT max(start) FROM bins WHERE start <= ?", [latest]
        ).fetchone()
        return None if start is None else pd.Timestamp(start + self._seconds, unit="s", tz="UTC")

    def add(self, traffic: TrafficMatrix, position: pd.Timestamp | None) -> None:
        """Lay `traffic` over the bins from `position` on. Before that, it only fills gaps."""
        first = seconds(traffic.start)
        for (anchor,) in self._store.sql("SELECT start FROM bins LIMIT 1").fetchall():
            first = anchor + round((first - anchor) / self._seconds) * self._seconds
        start = pd.Timestamp(first, unit="s", tz="UTC")
        traffic = TrafficMatrix(start, self.step, traffic.flows, traffic.values, traffic.estimates)
        scored = 0 if position is None else max(traffic.row_at(position), 0)
        self._write("INSERT OR IGNORE", traffic.rows(0, scored))
        fresh = traffic.rows(scored, len(traffic))
        if len(fresh) and (held := self.load(fresh.start, fresh.end)) is not None:
            fresh = _laid_over(fresh, held)
        self._write("REPLACE", fresh)

    def load(self, since: pd.Timestamp, until: pd.Timestamp) -> TrafficMatrix | None:
        """The bins in that span, from the first ever stored, with every flow that is known."""
        sql, step, low = self._store.sql, self._seconds, seconds(since)
        span = "FROM bins WHERE start >= ? AND start < ?", [low, seconds(until)]
        [last] = sql(f"SELECT max(start) {span[0]}", span[1]).fetchone()
        if last is None:
            return None
        [first] = sql("SELECT min(start) FROM bins").fetchone()
        first = max(first, last - (last - low) // step * step)
        flows = self.flows()
        check_size(rows := (last - first) // step + 1, len(flows))
        values, estimates = np.full((rows, len(flows)), np.nan, np.float32), None
        places = {key: columns_of(each, flows) for key, each in self._layouts().items()}
        for start, layout, rates in sql(f"SELECT start, layout, rates {span[0]}", span[1]):
            row, columns = (start - first) // step, places[layout]
            cells = np.frombuffer(zlib.decompress(rates), _CELL).reshape(-1, len(columns))
            values[row, columns] = cells[0]
            if len(cells) > 1:
                estimates = np.full_like(values, np.nan) if estimates is None else estimates
                estimates[row, columns] = cells[1]
        start = pd.Timestamp(first, unit="s", tz="UTC")
        return TrafficMatrix(start, self.step, flows, values, estimates)

    def flows(self) -> tuple[Flow, ...]:
        return tuple(sorted(set().union(*self._layouts().values())))

    def forget(self, before: pd.Timestamp) -> None:
        if self._store.sql("DELETE FROM bins WHERE start < ?", [seconds(before)]).rowcount:
            self._store.sql("DELETE FROM layouts WHERE id NOT IN (SELECT layout FROM bins)")

    def _layouts(self) -> dict[int, list[Flow]]:
        rows = self._store.sql("SELECT id, flows FROM layouts")
        return {key: [Flow(*flow) for flow in json.loads(flows)] for key, flows in rows}

    def _write(self, verb: str, traffic: TrafficMatrix) -> None:
        if not len(traffic):
            return
        # Flows come and go from file to file, and a layout for each set would never stop growing.
        wanted = set(traffic.flows)
        fitting = (each for each in self._layouts().items() if wanted.issubset(each[1]))
        layout, flows = min(fitting, key=lambda each: len(each[1]), default=(None, []))
        if layout is None:
            newest = list(self._layouts().values())[-1:]
            flows = sorted(wanted.union(*newest))
            insert = "INSERT INTO layouts (flows) VALUES (?)"
            layout = self._store.sql(insert, [json.dumps(flows)]).lastrowid
        traffic, first = traffic.with_flows(flows), seconds(traffic.start)
        sheets = [each for each in (traffic.values, traffic.estimates) if each is not None]
        rows = (
            (
                first + row * self._seconds,
                layout,
                zlib.compress(np.array([each[row] for each in sheets], _CELL).tobytes(), 1),
            )
            for row in np.flatnonzero(traffic.present).tolist()
        )
        self._store.sql_many(f"{verb} INTO bins VALUES (?, ?, ?)", rows)


def _laid_over(fresh: TrafficMatrix, held: TrafficMatrix) -> TrafficMatrix:
    """`fresh`, with the cells that it lacks taken from `held`, which lies within its span."""
    fresh = fresh.with_flows(sorted({*fresh.flows, *held.flows}))
    values = fresh.values.copy()
    cells = values[fresh.row_at(held.start) :][: len(held)]
    np.copyto(cells, held.with_flows(fresh.flows).values, where=np.isnan(cells))
    return TrafficMatrix(fresh.start, fresh.step, fresh.flows, values, fresh.estimates)
