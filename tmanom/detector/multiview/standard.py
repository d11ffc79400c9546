"""Put a view on the scale of the CCA: centred on its last days, clipped, and cut to few axes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, has_unknown, known_median, pick
from tmanom.detector import tuning
from tmanom.subspace.svd import truncated_svd
from tmanom.traffic.matrix import TrafficMatrix

RANK = 32  # each view is cut to this many principal axes, so no fit has more components
_MAD_TO_DEVIATION = 1.4826


def robust_deviation(cells: Floats) -> Floats:
    """Each column's standard deviation about 0, from its median size."""
    return _MAD_TO_DEVIATION * known_median(np.abs(cells)) + tuning.MIN_NOISE


def principal_axes(cells: Floats) -> Floats:
    """Columns by axes. The SVD's random probes fall on the rows, so column order is no matter."""
    return truncated_svd((cells - cells.mean(axis=0)).T, RANK).left


@dataclass(frozen=True, eq=False)
class Standardiser:
    start: pd.Timestamp
    centres: Floats  # at `start` and each day after it, by columns; the last holds from then on
    deviation: Floats

    @classmethod
    def fit(cls, logs: Floats, bins: TrafficMatrix) -> Standardiser:
        """Each centre is the median of the measured days before it, or of the first ones."""
        start = bins.end - pd.Timedelta(days=(bins.end - bins.start).ceil("D").days)
        rows = np.flatnonzero(bins.present)[:: bins.bins_in("1h")]
        width = tuning.CENTRE_DAYS * bins.bins_in("1D") // bins.bins_in("1h")
        days = pd.date_range(start, bins.end, freq="D")
        stops = np.searchsorted(rows, [bins.row_at(day) for day in days]).clip(width)
        sample = logs[rows]
        if has_unknown(sample):
            sample = np.where(np.isnan(sample), known_median(sample), sample)
        medians = {stop: known_median(sample[stop - width : stop]) for stop in set(stops)}
        unclipped = cls(start, np.stack([medians[stop] for stop in stops]), np.array(np.inf))
        return replace(
            unclipped, deviation=robust_deviation(unclipped.departures(logs, bins)[rows])
        )

    def with_columns(self, columns: Ints) -> Standardiser:
        idle = float(np.log(tuning.LOG_OFFSET))
        return Standardiser(
            self.start, pick(self.centres, columns, idle), pick(self.deviation, columns, 0)
        )

    def centres_at(self, bins: TrafficMatrix) -> Floats:
        """Joined by straight lines: a step at each day's start would look like an anomaly."""
        since = (bins.start - self.start).value + np.arange(len(bins)) * bins.step.value
        days = (since / pd.Timedelta(days=1).value).clip(0, len(self.centres) - 1)
        near = np.union1d(np.floor(days), np.ceil(days)).astype(np.intp)
        shares = (1 - np.abs(days[:, None] - near)).clip(0).astype(self.centres.dtype)
        centres: Floats = shares @ self.centres[near]
        return centres

    def departures(self, logs: Floats, bins: TrafficMatrix) -> Floats:
        """Clipped, so that no incident can turn the subspace."""
        departures = self.centres_at(bins)
        np.subtract(logs, departures, out=departures)
        bound = tuning.SIGNIFICANT * self.deviation
        np.minimum(departures, bound, out=departures)
        np.maximum(departures, -bound, out=departures)
        return departures
