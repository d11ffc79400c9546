"""Step 1, the views: their scale, and the second one, which is read again for each scored bin.

A column's departure is clip(z - its centre, ± view_clip deviations or its usual range).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from msgspec import Struct

from tmanom.arrays import Floats, Ints, has_unknown, known_mean, known_median, known_quantiles, pick
from tmanom.detector.multiview.habits import local_hours
from tmanom.detector.multiview.series import Series
from tmanom.detector.parameters import DetectorParameters
from tmanom.detector.settings import Settings
from tmanom.errors import TooLittleHistoryError, UsageError
from tmanom.subspace.cca import Cca
from tmanom.subspace.deep_cca import DeepCca
from tmanom.subspace.svd import truncated_svd
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.quantities import DAY
from tmanom.traffic.routing import Routing
from tmanom.views.clock import ClockView, days_since, within_table
from tmanom.views.registry import VIEWS, automatic_view
from tmanom.views.same_time import SameTimeView

Variates = Cca | DeepCca
_RANK = 32  # each view is cut to this many principal axes, so no fit has more components
_HEADROOM = 1.2  # over a quantile, so that the bottom of a night is whole
_MAD_TO_DEVIATION = 1.4826


def robust_deviation(cells: Floats, parameters: DetectorParameters) -> Floats:
    """Each column's standard deviation about 0, from its median size."""
    return _MAD_TO_DEVIATION * known_median(np.abs(cells)) + parameters.min_noise


def principal_axes(cells: Floats) -> Floats:
    """Columns by axes. The SVD's random probes fall on the rows, so column order is no matter."""
    return truncated_svd((cells - cells.mean(axis=0)).T, _RANK).left


@dataclass(frozen=True, eq=False)
class Standardiser:
    start: pd.Timestamp
    centres: Floats  # at `start` and each day after it, by columns; the last holds from then on
    deviation: Floats
    bound: Floats  # of a departure, either way

    @classmethod
    def fit(cls, logs: Floats, bins: TrafficMatrix, parameters: DetectorParameters) -> Standardiser:
        """Each centre is the median of the measured days before it, or of the first ones."""
        start = bins.end - pd.Timedelta(days=(bins.end - bins.start).ceil("D").days)
        rows = np.flatnonzero(bins.present)[:: bins.bins_in("1h")]
        width = parameters.centre_days * bins.bins_in("1D") // bins.bins_in("1h")
        days = pd.date_range(start, bins.end, freq="D")
        stops = np.searchsorted(rows, [bins.row_at(day) for day in days]).clip(width)
        sample = logs[rows]
        if has_unknown(sample):
            sample = np.where(np.isnan(sample), known_median(sample), sample)
        medians = {stop: known_median(sample[stop - width : stop]) for stop in set(stops)}
        centres, endless = np.stack([medians[stop] for stop in stops]), np.array(np.inf)
        departures = (logs - cls(start, centres, endless, endless).centres_at(bins))[rows]
        deviation = robust_deviation(departures, parameters)
        usual = _HEADROOM * known_quantiles(np.abs(departures), 1 - parameters.incident_share)[0]
        return cls(start, centres, deviation, np.maximum(parameters.view_clip * deviation, usual))

    def with_columns(self, columns: Ints, idle: float) -> Standardiser:
        return Standardiser(
            self.start,
            centres=pick(self.centres, columns, idle),
            deviation=pick(self.deviation, columns, 0),
            bound=pick(self.bound, columns, 0),
        )

    def centres_at(self, bins: TrafficMatrix) -> Floats:
        """Joined by straight lines: a step at each day's start would look like an anomaly."""
        since = (bins.start - self.start).value + np.arange(len(bins)) * bins.step.value
        days = (since / DAY.value).clip(0, len(self.centres) - 1)
        near = np.union1d(np.floor(days), np.ceil(days)).astype(np.intp)
        shares = (1 - np.abs(days[:, None] - near)).clip(0).astype(self.centres.dtype)
        centres: Floats = shares @ self.centres[near]
        return centres

    def departures(self, logs: Floats, bins: TrafficMatrix) -> Floats:
        departures = logs - self.centres_at(bins)
        np.minimum(departures, self.bound, out=departures)
        return np.maximum(departures, -self.bound, out=departures)

    def standardised(self, logs: Floats, bins: TrafficMatrix) -> Floats:
        return np.nan_to_num(self.departures(logs, bins) / self.deviation)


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
        hours = local_hours(traffic, zone)
        traffic = self.series.watched(traffic.with_flows(self.series.flows), hours)
        logs = _same_time_logs(self.name, traffic, self.usual, self.series, self.routing)
        standard = self.standardiser.standardised(logs, traffic)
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
    standardiser = Standardiser.fit(logs, history, series.parameters)
    standard = standardiser.standardised(logs, history)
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
