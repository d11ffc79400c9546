"""The packets and flows of the stored bins, a row for each measure and bin."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.monitor.state.layouts import Layouts
from tmanom.monitor.state.store import Store, seconds, timestamp
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

_FILL_GAP = "INSERT OR IGNORE INTO counts (measure, start, layout, rates) VALUES (?, ?, ?, ?)"
_SPAN = "measure = ? AND start >= ? AND start < ?"


class Counts:
    def __init__(self, store: Store, layouts: Layouts) -> None:
        self._store, self._layouts = store, layouts

    def keep_to(self, measures: Sequence[Measure]) -> None:
        """Load only these from now on. The others stay stored, in case they are wanted again."""
        self._note("wanted", list(measures))

    @property
    def of_volumes(self) -> bool:
        """Whether the traffic's sources give so much a bin, as bare counts then do too."""
        return bool(self._store.fact("measures").get("of_volumes"))

    def note_source(self, traffic: TrafficMatrix) -> None:
        self._note("of_volumes", traffic.of_volumes)

    def fill_gaps(self, measure: Measure, counts: TrafficMatrix) -> None:
        rows = ((measure, *packed[:3]) for packed in self._layouts.pack(counts))
        self._store.sql_many(_FILL_GAP, rows)

    def replace(self, measure: Measure, counts: TrafficMatrix, bins: TrafficMatrix) -> None:
        """Let `counts` take the place of what is stored for the measured `bins`."""
        starts = ((measure, seconds(time)) for time in bins.times[bins.present])
        self._store.sql_many("DELETE FROM counts WHERE measure = ? AND start = ?", starts)
        self.fill_gaps(measure, counts)

    def end(
        self, measure: Measure, before: pd.Timestamp, step: pd.Timedelta
    ) -> pd.Timestamp | None:
        """The end of the last counted bin that has ended by then."""
        query = "SELECT max(start) FROM counts WHERE measure = ? AND start <= ?"
        start = self._store.value(query, measure, seconds(before - step))
        return None if start is None else timestamp(start) + step

    def stored(self) -> list[Measure]:
        """The wanted measures of which any bin is stored."""
        query = "SELECT 1 FROM counts WHERE measure = ? LIMIT 1"
        wanted = self._store.fact("measures").get("wanted", ())
        return [measure for measure in wanted if self._store.value(query, measure)]

    def load(self, measure: Measure, start: pd.Timestamp, step: pd.Timedelta, bins: int) -> Floats:
        """So many bins from `start`, with every flow that is known."""
        values = np.full((bins, len(self._layouts.flows)), np.nan, np.float32)
        first, length = seconds(start), int(step.total_seconds())
        query = f"SELECT start, layout, rates FROM counts WHERE {_SPAN}"
        for time, layout, rates in self._store.sql(query, [measure, first, first + bins * length]):
            columns, cells = self._layouts.unpack(layout, rates)
            values[(time - first) // length, columns] = cells[0]
        return values

    def forget(self) -> None:
        """Drop those from before the first bin."""
        self._store.sql(
            "DELETE FROM counts WHERE measure IN ('packets', 'flows') "
            "AND start < (SELECT min(start) FROM bins)"
        )

    def _note(self, name: str, value: object) -> None:
        if (facts := self._store.fact("measures")).get(name) != value:
            self._store.set_fact("measures", facts | {name: value})
