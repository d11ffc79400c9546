"""Bins of flows, routed and set against the measured loads."""

from __future__ import annotations

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints, pick
from tmanom.events.event import MAX_CULPRITS, LinkLoad
from tmanom.events.loads.calibration import Calibration, routed_loads, usable_loads
from tmanom.events.loads.parameters import LoadParameters
from tmanom.events.loads.timing import keeps_time
from tmanom.traffic.matrix import Flow, TrafficMatrix, columns_of
from tmanom.traffic.routing import Routing

_MIN_RECENT = 8  # bins; the steps of fewer agree by chance


def lead_in(step: pd.Timedelta, limits: LoadParameters) -> pd.Timedelta:
    """How far back a bin looks for its recent bins, with room for gaps."""
    return 3 * max(pd.Timedelta(limits.lead_in), _MIN_RECENT * step)


class RoutedBins:
    """Arrays are bins by links, in bit/s as the links count them."""

    def __init__(
        self, traffic: TrafficMatrix, routing: Routing, usual: Calibration, limits: LoadParameters
    ) -> None:
        self.traffic, self.usual, self.limits = traffic, usual, limits
        self._reach = traffic.bins_in(lead_in(traffic.step, limits))
        self.routing = routing.with_flows(traffic.flows)
        self.loads = usable_loads(traffic)
        self.measured = np.where(np.isnan(usual.bias), np.nan, self.loads)  # and calibrated
        self.routed = self.route(traffic.values)
        self.noise = self.noise_at(np.fmax(self.measured, self.routed))
        self._rows = np.flatnonzero(~np.isnan(self.measured).all(axis=1))

    def route(self, rates: Floats) -> Floats:
        return routed_loads(rates, self.routing) * np.nan_to_num(self.usual.bias)

    def noise_at(self, loads: Floats) -> Floats:
        return self.usual.noise * (loads + self.usual.floor)

    def excess(self, lost: Bools | None = None) -> Floats:
        """Measured less routed. Unknown where missing cells matter, but for flows known `lost`."""
        usual = pick(self.usual.usual, columns_of(self.traffic.flows, self.usual.flows), 0)
        missing = self.route(np.isnan(self.traffic.values) * (usual * (lost is None or ~lost)))
        return np.where(missing > self.noise, np.nan, self.measured - self.routed)

    def recent(self, row: int) -> Ints:
        """The last rows with loads before `row`."""
        rows = self._rows[(self._rows < row) & (self._rows >= row - self._reach)]
        return rows[-max(self.traffic.bins_in(pd.Timedelta(self.limits.lead_in)), _MIN_RECENT) :]

    def keeps_time(self, row: int) -> bool:
        """Whether the loads followed the flows just before `row`."""
        if not len(rows := self.recent(row)):
            return False
        return self._agree(slice(rows[0], row))

    @property
    def is_in_step(self) -> bool:
        """Whether the loads kept time over the last hours, in which chance evens out."""
        return self._agree(slice(-self._reach, None))

    def _agree(self, rows: slice) -> bool:
        floor, least = self.usual.floor, self.limits.least_agreement * self.usual.agreement
        return keeps_time(self.measured[rows] + floor, self.routed[rows] + floor, least)

    def listed(self, row: int, expected: Floats, sizes: Floats) -> tuple[LinkLoad, ...]:
        """The links with more than a minor part of the largest of `sizes`, largest first."""
        sizes, capacities = np.nan_to_num(np.abs(sizes)), self.routing.capacities
        order = np.argsort(-sizes, kind="stable")[:MAX_CULPRITS]
        return tuple(
            LinkLoad(
                *Flow(*self.routing.links[link]),
                float(self.measured[row, link]),
                max(float(expected[link]), 0.0),
                None if capacities is None else float(np.nan_to_num(capacities[link])) or None,
            )
            for link in order[sizes[order] > self.limits.minor_share * sizes.max()].tolist()
        )
