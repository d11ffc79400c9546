"""The normal subspace itself: its spectrum, and how far a planted anomaly turns it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tmanom.arrays import Floats, known_mean
from tmanom.detector.method import method_named
from tmanom.detector.settings import Settings
from tmanom.traffic.matrix import TrafficMatrix

PLANTED_SIZES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # shares of the usual total
PLANTED_SPAN = "1h"


def curve(learned: TrafficMatrix, settings: Settings, length: int) -> Iterator[dict[str, Any]]:
    """Each component's share of the variance under pca, and its correlation otherwise."""
    columns = method_named(settings.options.method).spectrum(learned, settings, length)
    for place, values in enumerate(np.column_stack(list(columns.values()))[:length].tolist(), 1):
        blank = dict.fromkeys(("variance_share", "correlation", "chance"))
        yield {"component": place, **blank, **dict(zip(columns, values, strict=True))}


def turns(learned: TrafficMatrix, settings: Settings, count: int) -> Iterator[dict[str, Any]]:
    """Refit with an ever larger burst on the median flow, and compare the subspaces.

    `angle_degrees` is the largest principal angle to the clean subspace. `absorbed` is the share
    of the flow's own direction that lies inside, where a later anomaly would pass as normal.
    """
    column = int(np.argsort(known_mean(learned.values))[len(learned.flows) // 2])
    measured = np.flatnonzero(~np.isnan(learned.values[:, column]))
    # Late in the traffic, where a lagged view has a bin to pair it with.
    rows = measured[len(measured) * 7 // 8 :][: learned.bins_in(PLANTED_SPAN)]
    clean, total = _basis(learned, settings, count), learned.usual_total
    for size in PLANTED_SIZES:
        planted = replace(learned, values=learned.values.copy())
        planted.values[rows, column] += size * total
        basis = _basis(planted, settings, count)
        yield {
            "components": count,
            "flow": str(learned.flows[column]),
            "size_share": size,
            "angle_degrees": largest_angle(clean, basis),
            "absorbed": float(np.square(basis[column]).sum()),
        }


def largest_angle(one: Floats, other: Floats) -> float:
    """In degrees, between the spans of two sets of orthonormal columns."""
    cosine = np.linalg.svd(one.T @ other, compute_uv=False).min(initial=1)
    return float(np.degrees(np.arccos(cosine)))


def _basis(learned: TrafficMatrix, settings: Settings, count: int) -> Floats:
    """Flows by components, orthonormal."""
    loadings = method_named(settings.options.method).loadings(learned, settings, count)
    return np.linalg.qr(loadings.T.astype(float)).Q
