"""Pair the traffic with a second view of it, both on the scale that the subspace is fitted on."""

from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.arrays import Bools, Floats, known_median
from tmanom.errors import InputError
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.routing import Routing
from tmanom.views.aggregated import aggregated_view
from tmanom.views.estimated import estimated_view
from tmanom.views.lagged import lagged_view
from tmanom.views.synthetic import synthetic_view

VIEWS = ("week", "day", "estimated", "synthetic", "aggregated")
_LAG_DAYS = {"week": 7, "day": 1}
_AUTO = (("week", "4D"), ("day", "2D"))  # the overlap that a lagged view needs to be chosen
_LEAST_OVERLAP = "12h"


@dataclass(frozen=True, eq=False)
class ViewPair:
    view: str
    first: Floats  # paired bins by flows, standardised
    second: Floats
    known: Bools  # the cells of `first` that were measured; the others are 0
    centre: Floats  # of each flow's log
    scale: Floats


def pair_views(
    traffic: TrafficMatrix, view: str, offset: float, zone: ZoneInfo, routing: Routing | None
) -> ViewPair:
    """`auto` takes `week`, `day` or `synthetic`: the first that the traffic is long enough for."""
    if view == "auto":
        enough = (name for name, span in _AUTO if _overlaps(traffic, zone, name, span))
        view = next(enough, "synthetic")
    elif view in _LAG_DAYS and not _overlaps(traffic, zone, view, _LEAST_OVERLAP):
        raise InputError(
            f"--views {view} pairs each bin with the one a {view} before, so a fit needs at least "
            f"{_LAG_DAYS[view] + 0.5} days of traffic. Give more traffic or a longer --history, "
            "or use --views auto."
        )
    second = _second_view(traffic, view, zone, routing)
    paired = traffic.present & ~np.isnan(second).all(axis=1)
    if paired.sum() < 2:
        raise InputError(f"the {view} view is empty for this traffic. Use --views auto.")
    first, centre, scale = _standardise(traffic.values, offset)
    known, second = ~np.isnan(traffic.values)[paired], _standardise(second[paired], offset)[0]
    return ViewPair(view, first[paired], second, known, centre, scale)


def _overlaps(traffic: TrafficMatrix, zone: ZoneInfo, view: str, span: str) -> bool:
    presence = np.where(traffic.present, 1.0, np.nan)[:, None]
    earlier = lagged_view(replace(traffic, values=presence), zone, _LAG_DAYS[view])
    return bool(np.nansum(presence * earlier) >= max(traffic.bins_in(span), 8))


def _second_view(
    traffic: TrafficMatrix, view: str, zone: ZoneInfo, routing: Routing | None
) -> Floats:
    if view in _LAG_DAYS:
        return lagged_view(traffic, zone, _LAG_DAYS[view])
    # Sums over flows need every cell, and a flow's median disturbs them least.
    filled = np.where(np.isnan(traffic.values), known_median(traffic.values), traffic.values)
    whole = replace(traffic, values=filled)
    if view == "synthetic":
        return synthetic_view(whole, zone)
    return (estimated_view if view == "estimated" else aggregated_view)(whole, routing)


def _standardise(rates: Floats, offset: float) -> tuple[Floats, Floats, Floats]:
    """Logs in robust standard deviations, clipped so that no incident can turn the subspace."""
    logs = np.log1p(rates / offset, dtype=np.float32)
    centre = known_median(logs)
    logs -= centre
    scale = 1.4826 * known_median(np.abs(logs))
    scale = np.maximum(scale, max(0.2 * float(np.median(scale)), 1e-3))
    logs /= scale
    return np.nan_to_num(logs.clip(-3, 3, out=logs), copy=False), centre, scale
