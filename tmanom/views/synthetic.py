"""The `synthetic` view: a gravity model under each node's daily and weekly cycle."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.nodes import NodeGroups

_DAILY_HARMONICS = 3
_WEEKLY_HARMONICS = 3


def synthetic_view(traffic: TrafficMatrix, zone: ZoneInfo) -> Floats:
    """Bins by flows. It is a function of the clock alone, so it holds no incident."""
    days = np.asarray((traffic.clock(zone) - pd.Timestamp(0)) / pd.Timedelta(days=1))
    cycles_a_day = np.arange(1.0, _DAILY_HARMONICS + 1)
    if days[-1] - days[0] > 6:
        cycles_a_day = np.append(cycles_a_day, np.arange(1, _WEEKLY_HARMONICS + 1) / 7)
    angles = 2 * np.pi * np.outer(days, cycles_a_day)
    waves = np.column_stack([np.ones(len(days)), np.cos(angles), np.sin(angles)])

    groups = NodeGroups(traffic.flows, traffic.nodes)
    totals = np.clip((raw := groups.sum(traffic.values)), *np.quantile(raw, [0.02, 0.98], axis=0))
    usual = np.maximum(waves @ np.linalg.lstsq(waves, totals, rcond=1e-3)[0], 0)
    ingress, egress = np.split(usual.astype(np.float32), 2, axis=1)
    share = egress / np.maximum(egress.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    view: Floats = ingress[:, groups.origins.node] * share[:, groups.destinations.node]
    return view
