"""How each link's measured load usually stands to the flows that are routed over it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, known_median
from tmanom.events.loads.parameters import LoadParameters
from tmanom.events.loads.timing import agreement
from tmanom.traffic.matrix import Flow, TrafficMatrix
from tmanom.traffic.routing import Routing

MIN_BINS = 24  # of a link, for its medians
MEDIAN_DEVIATION = 0.6745  # of a standard normal
_REPEATED = 1e-4  # relative; a poller that fills a gap may round what it repeats


@dataclass(frozen=True, eq=False)
class Calibration:
    """Medians of a history, so the incidents in it change little. Arrays are by link."""

    links: tuple[tuple[str, str], ...]
    bias: Floats  # measured over routed; NaN where too few loads are known
    noise: Floats  # of one bin, relative to the load
    drift: Floats  # the part of that which does not average out over bins
    floor: float  # bit/s added to a load before its noise is taken
    agreement: float  # see timing.py; 0 if the loads do not keep time with the flows
    flows: tuple[Flow, ...]
    usual: Floats  # each flow's median
    total: float  # the network's usual traffic

    @classmethod
    def fit(
        cls, history: TrafficMatrix, routing: Routing, limits: LoadParameters
    ) -> Calibration | None:
        """None if no link has enough loads."""
        routing = routing.with_flows(history.flows)
        measured, routed = usable_loads(history), routed_loads(history.values, routing)
        measured[measured < limits.empty_share * routed] = np.nan
        counts = np.count_nonzero(~np.isnan(measured), axis=0)
        if counts.max(initial=0) < MIN_BINS or not routed.any():
            return None
        floor = limits.load_floor * float(routed[history.present].mean())
        ratios = np.log((measured + floor) / (routed + floor))
        centre = known_median(ratios)
        noise = known_median(np.abs(ratios - centre)) / MEDIAN_DEVIATION
        white = known_median(np.abs(np.diff(ratios, axis=0))) / MEDIAN_DEVIATION / np.sqrt(2)
        noise = np.maximum(noise, limits.least_noise)
        # The bias is itself a median of so many bins.
        drift = np.maximum(noise**2 - white**2, np.pi / 2 * noise**2 / counts.clip(1))
        return cls(
            links=routing.links,
            bias=np.where(counts < MIN_BINS, np.nan, np.exp(centre)),
            noise=noise,
            drift=np.sqrt(drift).clip(max=noise),
            floor=floor,
            agreement=agreement(measured + floor, routed + floor, limits.certain),
            flows=history.flows,
            usual=known_median(history.values),
            total=history.usual_total,
        )


def routed_loads(rates: Floats, routing: Routing) -> Floats:
    """Bins by links, from bins by `routing.flows`. A missing cell adds nothing."""
    return (np.nan_to_num(rates) @ routing.shares.T).astype(float)


def usable_loads(traffic: TrafficMatrix) -> Floats:
    """Bins by links. NaN where the bin has no flows, or the poller has stopped.

    It then repeats a link's last rate, or its last counters, which make every rate zero.
    """
    assert traffic.loads is not None
    loads = traffic.loads.values.astype(float)
    is_repeated = np.abs(np.diff(loads, axis=0, prepend=np.nan)) < _REPEATED * loads
    is_blank = ~(loads > 0).any(axis=1) | ~traffic.present
    return np.where(is_repeated | is_blank[:, None], np.nan, loads)
