"""The Q statistic of `cca`: how far flows and nodes depart, each against its own past.

The weights put the six terms on one scale, on which a departure of about 1.7 deserves an alarm.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints, known_quantiles, pick
from tmanom.detect.departures import Cells, Departures
from tmanom.detect.habits import usual_by_hour
from tmanom.traffic.nodes import NodeGroups

_TINY = 1e-9
_NOISE_WEIGHT = 1.65
# Floors, as shares of the network's usual total: a smaller change matters less, however unusual.
_FLOW_FLOOR = 0.005
_SHIFT_FLOOR = 0.0006
_BREADTH_FLOOR = 0.01
_BULK_FLOOR = 0.004
_LOSS_FLOOR = 0.005


class Terms(NamedTuple):
    """Bins by flows, by origins, or by node groups."""

    rise: Floats  # of a flow
    fall: Floats  # of a flow
    shift: Floats  # a fall and a rise of like size at one origin
    breadth: Floats  # many of a node's flows are high
    bulk: Floats  # a node's rise beyond its largest flow's
    loss: Floats  # a node's fall, relative to its own size

    def q(self) -> Floats:
        """Near the square of the strongest term, and more when several agree."""
        strongest = np.stack([term.max(axis=-1, initial=0) for term in self], dtype=float)
        q: Floats = np.sqrt((strongest**4).sum(axis=0))
        return q


class _NodeMeasures(NamedTuple):
    net: Floats
    breadth: Floats
    bulk: Floats
    loss: Floats


@dataclass(frozen=True, eq=False)
class Yardstick:
    """What was a large departure in the history, for each hour of the day."""

    rise: Floats  # hours by flows
    fall: Floats
    breadth: Floats  # hours by node groups
    bulk: Floats
    loss: Floats
    flow_cap: float  # no flow weighs more than this in a node's loss

    def with_columns(self, columns: Ints) -> Yardstick:
        return replace(self, rise=pick(self.rise, columns, 0), fall=pick(self.fall, columns, 0))

    def terms(self, cells: Cells, groups: NodeGroups, nodes: _NodeMeasures | None = None) -> Terms:
        nodes = nodes or _measure_nodes(cells, groups, self.flow_cap)
        hours, noise = cells.hours, _NOISE_WEIGHT * cells.spread
        rise, paired_rise, risen = _one_way(cells.residual, noise, self.rise[hours], groups)
        fall, paired_fall, fallen = _one_way(-cells.residual, noise, self.fall[hours], groups)
        balance = np.minimum(risen, fallen) / np.maximum(risen, fallen)
        gained, lost = np.maximum(nodes.net, 0), np.maximum(-nodes.net, 0)
        return Terms(
            rise=0.42 * rise,
            fall=0.85 * fall,
            shift=0.57 * np.sqrt(paired_rise * paired_fall) * balance**0.4,
            breadth=1.15 * nodes.breadth / self.breadth[hours] * gained / (gained + _BREADTH_FLOOR),
            bulk=0.5 * nodes.bulk / (self.bulk[hours] + _BULK_FLOOR),
            loss=0.88 * nodes.loss / self.loss[hours] * lost / (lost + _LOSS_FLOOR),
        )


def fit_yardstick(history: Departures, groups: NodeGroups) -> tuple[Yardstick, Floats]:
    """The yardstick, and the history's own Q by it."""
    flow_cap, blocks = 1 / history.observed.shape[1], history.blocks()
    measured = [_measure_nodes(history.cells(rows), groups, flow_cap) for rows in blocks]
    nodes = _NodeMeasures(*map(np.vstack, zip(*measured, strict=True)))
    residual = history.observed - history.expected
    absent = np.isnan(np.fmax.reduce(residual, axis=1, keepdims=True))
    low, high = known_quantiles(residual, 0.01, 0.99)
    rise = usual_by_hour(residual, high / 2, history.hours)
    fall = usual_by_hour(np.negative(residual, out=residual), -low / 2, history.hours)

    def for_nodes(measure: Floats, least: float | None = None) -> Floats:
        known = np.where(absent, np.nan, measure)
        tail = known_quantiles(known, 0.99)[0]
        if least is not None:
            # A quiet node's own tail is too small to trust, so it is pooled with the others'.
            pooled = max(float(np.median(tail)), least)
            return np.maximum(usual_by_hour(known, (tail + pooled) / 2, history.hours), pooled / 2)
        return usual_by_hour(known, tail, history.hours)

    yardstick = Yardstick(
        (rise / history.total).astype(np.float32),
        (fall / history.total).astype(np.float32),
        for_nodes(nodes.breadth, least=3),
        for_nodes(nodes.bulk),
        for_nodes(nodes.loss, least=0.05),
        flow_cap,
    )
    parts = zip(blocks, measured, strict=True)
    q = [yardstick.terms(history.cells(rows), groups, part).q() for rows, part in parts]
    return yardstick, np.concatenate(q)


def _one_way(
    change: Floats, noise: Floats, usual: Floats, groups: NodeGroups
) -> tuple[Floats, Floats, Floats]:
    """Each flow's departure alone; then each origin's most unusual one, and that flow's change.

    As half of a pair a change is judged less warily, since a pair seldom comes by chance.
    """
    origins = groups.origins
    paired = change / (noise + 0.3 * usual + _SHIFT_FLOOR)
    most = origins.reduce(np.maximum, paired)
    size = origins.reduce(np.maximum, change * (paired == most.take(origins.node, axis=-1)))
    return change / (noise + usual + _FLOW_FLOOR), np.maximum(most, 0), np.maximum(size, _TINY)


def _measure_nodes(cells: Cells, groups: NodeGroups, flow_cap: float) -> _NodeMeasures:
    residual, expected, spread = cells.residual, np.maximum(cells.expected, 0), cells.spread
    net = groups.sum(residual)
    breadth = groups.sum((residual / (spread + 0.0002)).clip(-3, 3))
    # Steady flows say most about a loss, and the cap keeps one large flow from speaking alone.
    weight = np.minimum(expected, flow_cap) * expected / (expected + 2 * spread + _TINY)
    change = groups.sum(weight * (residual / (expected + 1e-5)).clip(-1, 1))
    loss = -np.log1p(np.maximum(change / (groups.sum(weight) + 0.0005), -0.9))
    return _NodeMeasures(net, breadth, net - np.maximum(groups.max(residual), 0), loss)
