"""The second views of a traffic matrix."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.errors import ArrayError, ParameterError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.ingest.topology.routing import read_routing
from tmanom.library.estimator import Estimator
from tmanom.library.tables import Array, Columns
from tmanom.options import one_of
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import format_duration, parse_zone
from tmanom.views.clock import ClockView, days_since, within_table
from tmanom.views.registry import VIEWS


@dataclass(eq=False)
class SecondView(Estimator):
    """One of the views that `--views` names, of a table like that of `read`.

    `week`, `day` and `synthetic` follow the clock of `timezone`, and use the fitted traffic alone:
    of the rows given to `transform`, they read only the times. They are NaN where they know
    nothing. `estimated` and `aggregated` are made from the given rows and the `routing` file.

    Fitted: `step_`, the length of a bin.
    """

    name: str = "day"
    _: KW_ONLY
    timezone: str | ZoneInfo | None = None
    routing: str | Path | None = None

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        if self.name not in VIEWS:
            raise ParameterError(f"name must be {one_of(VIEWS)}, and is {self.name!r}.")
        view, zone = VIEWS[self.name], parse_zone(str(self.timezone or "UTC"))
        columns, _ = Columns.learn(_timed(X), "X")
        traffic, _ = _matrix(X, zone, None)
        if (days := traffic.present.sum() / traffic.bins_in("1D")) < view.min_days:
            raise ArrayError(
                f"the {self.name} view needs {view.min_days} days of traffic, and X has {days:.2g}."
            )
        routing = read_routing(Path(self.routing), traffic, ReadOptions()) if self.routing else None
        if isinstance(view, ClockView):
            self._table = view.table(traffic.values, traffic, zone)
        self._view, self._zone, self._routing = view, zone, routing
        self.step_ = traffic.step
        return self._fitted_on(columns)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The view beside each row of `X`, in bit/s."""
        self._matched(_timed(X))
        traffic, rows = _matrix(X, self._zone, self.step_)
        if isinstance(self._view, ClockView):
            endings = [f" ({part})" for part in self._view.parts] or [""]
            names = [f"{flow}{ending}" for ending in endings for flow in traffic.flows]
            cells = self._by_clock(traffic)
        else:
            names = self._view.columns(traffic, self._routing)
            cells = self._view.build(traffic, self._routing)
        view = pd.DataFrame(cells[rows], X.index, names)
        return view[X.columns] if set(names) == set(X.columns) else view

    def fit_transform(self, X: pd.DataFrame, y: object = None) -> pd.DataFrame:
        return self.fit(X).transform(X)

    def _by_clock(self, traffic: TrafficMatrix) -> Floats:
        length, slots, width = self._table.cells.shape
        days = within_table(days_since(self._table.midnight, traffic, self._zone), length)
        places = (days * slots).astype(int).clip(0, length * slots - 1)
        return np.where(days[:, None] < 0, np.nan, self._table.cells.reshape(-1, width)[places])


def _timed(frame: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or not isinstance(frame.index, pd.DatetimeIndex):
        raise ArrayError(
            "a view needs a DataFrame with times as its index, and a column for each "
            "ORIGIN->DESTINATION. tmanom.read gives one."
        )
    return frame


def _matrix(
    frame: pd.DataFrame, zone: ZoneInfo, step: pd.Timedelta | None
) -> tuple[TrafficMatrix, Array]:
    """The traffic on its grid, and the bin of each row."""
    times = pd.DatetimeIndex(frame.index)
    if times.tz is None:
        times = times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if not (times.hasnans or times.has_duplicates):
        length = None if step is None else f"{step.total_seconds():f}s"
        traffic = read_traffic([frame.set_axis(times)], ReadOptions(step=length))
        rows = traffic.times.get_indexer(times.tz_convert("UTC"))
        if rows.min() >= 0 and len(traffic.flows) == frame.shape[1]:
            return traffic, rows
    raise ArrayError(
        "X must have one column a flow, and one row a bin"
        + (f" of {format_duration(step)}, as in the fit" if step else " of a regular grid")
        + ". tmanom.read makes such a table."
    )
