"""Observed less expected by origin and destination, laid out for `event.html` to draw."""

from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.traffic.nodes import NodeGroups

MAX_NODES = 24
_LEVELS = 10  # each way; the cells of one level are one path, which keeps the page small
_FALL, _STEADY, _RISE = (24, 80, 150), (244, 246, 249), (170, 20, 40)  # red, green and blue
SHADES = [
    "#{:02x}{:02x}{:02x}".format(*colour)
    for colour in np.vstack(
        [np.linspace(_FALL, _STEADY, _LEVELS + 1), np.linspace(_STEADY, _RISE, _LEVELS + 1)[1:]]
    ).astype(int)
]


class HeatMap(NamedTuple):
    origins: list[str]
    destinations: list[str]
    cells: dict[str, str]  # an SVG path of unit squares for each colour
    missing: str  # likewise, of the flows that were expected and not measured
    named: str  # a dot on each of the event's own flows
    largest: float  # the rate at either end of the scale


def heat_map(observed: Floats, expected: Floats, named: Bools, groups: NodeGroups) -> HeatMap:
    """One bin. Of a large network, only the origins and destinations that matter most."""
    missing = np.isnan(observed) & (expected > 0)
    change = np.nan_to_num(observed) - np.nan_to_num(expected)
    weights = np.split(groups.max(np.abs(change) * np.where(named, 10, 1)), 2)
    origins, rows = _axis(groups.origins.node, weights[0])
    destinations, columns = _axis(groups.destinations.node, weights[1])
    largest = float(np.abs(change[~missing]).max(initial=0))
    levels = np.rint(np.where(missing, 0, change) / (largest or 1) * _LEVELS).astype(int)
    shown = (rows >= 0) & (columns >= 0)

    def marks(chosen: Bools, shape: str = "h1v1h-1z") -> str:
        corners = zip(columns[chosen & shown], rows[chosen & shown], strict=True)
        return "".join(f"M{x} {y}{shape}" for x, y in corners)

    return HeatMap(
        [groups.nodes[node] for node in origins],
        [groups.nodes[node] for node in destinations],
        {SHADES[level + _LEVELS]: marks(levels == level) for level in np.unique(levels) if level},
        marks(missing),
        marks(named, "m.5 .5h0"),
        largest,
    )


def _axis(ends: Ints, weights: Floats) -> tuple[Ints, Ints]:
    """The nodes to show, and each flow's place among them or -1."""
    used = np.unique(ends)
    nodes = np.sort(used[np.argsort(-weights[used], kind="stable")[:MAX_NODES]])
    places = np.full(len(weights), -1)
    places[nodes] = np.arange(len(nodes))
    return nodes, places[ends]
