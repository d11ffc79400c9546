"""The second view: paired with the history for a fit, and read again for each scored bin."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from msgspec import Struct

from tmanom.arrays import Floats, known_mean, known_median
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.standard import Standardiser, principal_axes
from tmanom.detector.settings import Settings
from tmanom.errors import TooLittleHistoryError, UsageError
from tmanom.subspace.cca import Cca
from tmanom.subspace.deep_cca import DeepCca
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY
from tmanom.traffic.routing import Routing
from tmanom.views.clock import ClockView, days_since, within_table
from tmanom.views.registry import VIEWS, automatic_view
from tmanom.views.same_time import SameTimeView

Variates = Cca | DeepCca


class ByClock(Struct, frozen=True, eq=False, tag=True):
    """A view's variates for the history and the week after it, which then repeats."""

    name: str
    midnight: pd.Timestamp  # of the first day, on the local clock
    table: Floats  # days by times of day by components

    def variates(self, traffic: TrafficMatrix, zone: ZoneInfo) -> Floats:
        days = within_table(days_since(self.midnight, traffic, zone), len(self.table))
        slots = self.table.shape[0] * self.table.shape[1]
        cells = self.table.reshape(slots, self.table.shape[2])
        place = (days * self.table.shape[1] - 0.5).clip(0, slots - 1)
        before = place.astype(int).clip(max=slots - 2)
        part = (place - before)[:, None]
        variates: Floats = (1 - part) * cells[before] + part * cells[before + 1]
        return variates


class BySameTime(Struct, frozen=True, eq=False, tag=True):
    """What turns bins into a view's variates."""

    name: str
    series: Series
    routing: Routing | None
    usual: Floats  # each flow's median rate
    standardiser: Standardiser
    axes: Floats
    fitted: Variates

    def variates(self, traffic: TrafficMatrix, zone: ZoneInfo) -> Floats:
        traffic = self.series.watched(traffic.with_flows(self.series.flows))
        logs = _same_time_logs(self.name, traffic, self.usual, self.series, self.routing)
        standard = _standardised(logs, traffic, self.standardiser)
        return self.fitted.transform_second(standard.astype(float) @ self.axes)


SecondView = ByClock | BySameTime
_Paired = tuple[Floats, Callable[[Variates], SecondView]]


def fit_second_view(
    first: Floats, history: TrafficMatrix, series: Series, settings: Settings
) -> _Paired:
    """The view beside each row of `first`, and what readies it for scoring, given the CCA."""
    name, days = settings.options.views, history.present.sum() * history.step / DAY
    chosen = automatic_view(days) if name == "auto" else name
    if history.network == "links" and chosen == "estimated":
        raise UsageError(
            "--views estimated pairs measured flows with their estimates, and with --links no "
            "flow is measured. Use --views auto, or aggregated for the links' totals by node."
        )
    view = VIEWS[chosen]
    if days < view.min_days:
        raise TooLittleHistoryError(
            f"--views {name} pairs each bin with those a {name} away, so a fit needs at least "
            f"{view.min_days} days of traffic. Give more traffic or a longer --history, "
            "or use --views auto."
        )
    if isinstance(view, ClockView):
        return _by_clock(chosen, view, first, history, settings.zone)
    usual = known_median(history.values)
    routing = None if history.network == "links" else settings.routing
    logs = _same_time_logs(chosen, history, usual, series, routing)
    standardiser = Standardiser.fit(logs, history)
    standard = _standardised(logs, history, standardiser)
    axes = principal_axes(standard[history.present])
    return standard @ axes, lambda fitted: BySameTime(
        chosen, series, routing, usual, standardiser, axes, fitted
    )


def _by_clock(
    name: str, view: ClockView, first: Floats, history: TrafficMatrix, zone: ZoneInfo
) -> _Paired:
    midnight, places, laid_out = view.table(first, history, zone)
    days, slots, width = laid_out.shape
    cells = laid_out.reshape(days * slots, width)
    cells = known_mean(np.stack([np.roll(cells, shift, axis=0) for shift in (-1, 0, 1)]))

    def finish(fitted: Variates) -> ByClock:
        table = np.nan_to_num(fitted.transform_second(cells))
        return ByClock(name, midnight, table.reshape(days, slots, table.shape[1]))

    return cells[places], finish


def _same_time_logs(
    name: str, traffic: TrafficMatrix, usual: Floats, series: Series, routing: Routing | None
) -> Floats:
    view = VIEWS[name]
    assert isinstance(view, SameTimeView)
    # Sums over flows need every cell, and a flow's median disturbs them least.
    whole = replace(traffic, values=np.where(np.isnan(traffic.values), usual, traffic.values))
    return series.logs(view.build(whole, routing))


def _standardised(logs: Floats, bins: TrafficMatrix, standardiser: Standardiser) -> Floats:
    return np.nan_to_num(standardiser.departures(logs, bins) / standardiser.deviation)
