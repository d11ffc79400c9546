"""Nodes and series that carry traffic for the first time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from tmanom.events.bins import Bin, Bins
from tmanom.events.event import MAX_CULPRITS, Culprit, event_id
from tmanom.events.location import Location
from tmanom.events.track import Peak, Track
from tmanom.traffic.matrix import NO_NODE


def first_rows(bins: Bins, known: Collection[str]) -> dict[int, list[str]]:
    """By the row in which they begin. Among thousands of series, only a large one is news."""
    columns, found = bins.columns, defaultdict(list)
    unknown = {*columns.nodes} - {*known, NO_NODE}
    if columns.network == "links" or not unknown:
        return {}
    least = bins.negligible() if columns.network == "series" else 0
    carries = (bins.stretch.cells("bits") > least).astype(np.float32)
    at_node = columns.groups.sum(carries).reshape(len(bins), 2, -1).sum(axis=1) > 0
    for index, node in enumerate(columns.nodes):
        if node in unknown and at_node[:, index].any():
            found[int(at_node[:, index].argmax())].append(node)
    return found


def announced(now: Bin, nodes: Sequence[str]) -> Track:
    """It closes as it opens, since there is nothing to follow."""
    is_series = now.columns.network == "series"
    place = Location.of_all(
        [Location("series", node) if is_series else Location.router(node) for node in nodes]
    )
    rates = np.nan_to_num(now.observed()) * now.columns.at(place)
    flows = tuple(
        Culprit(*now.columns.flows[int(column)], float(rates[column]), None)
        for column in np.argsort(-rates, kind="stable")[:MAX_CULPRITS].tolist()
        if rates[column]
    )
    size = float(rates.sum())
    track = Track(
        id=event_id(now.start, f"new {place}"),
        start=now.start,
        end=now.end,
        location=place,
        direction=None,
        kind="new-router",
        peak=Peak(time=now.start, size_bps=size, observed_bps=size, flows=flows),
    )
    track.accept(by_person=False)
    return track
