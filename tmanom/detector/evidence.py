"""The Q statistic of `cca`: how far flows and nodes depart, each against its own past.

The weights put the seven terms on one scale, on which a departure of about 1.7 deserves an alarm.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, known_median, known_quantiles, pick
from tmanom.detector.departures import Cells, Departures
from tmanom.detector.habits import HourlyPeaks
from tmanom.traffic.nodes import NodeGroups

_TINY = 1e-9
_NOISE_WEIGHT = 1.65
# Floors, as shares of the network's usual total: a smaller change matters less, however unusual.
_FLOW_FLOOR = 0.005
_SHIFT_FLOOR = 0.0006
_BREADTH_FLOOR = 0.01
_BULK_FLOOR = 0.004
_LOSS_FLOOR = 0.005
_MOST_TAIL = 0.015  # likewise: however often a large incident recurs, it stays one
_LEAST_TIDE = 0.06
_GROWN = 1.8  # times an origin's usual daily peak
_HEIGHT_FLOOR = 0.01


class Terms(NamedTuple):
    """Bins by flows, by origins, by node groups, or by one."""

    rise: Floats  # of a flow
    fall: Floats  # of a flow
    shift: Floats  # a fall and a rise of like size at one origin
    breadth: Floats  # many of a node's flows are high
    bulk: Floats  # a node's rise beyond its largest flow's
    loss: Floats  # a node's fall, relative to its own size
    tide: Floats  # most nodes rise or fall together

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
    tide: Floats  # the median node's loss


@dataclass(frozen=True, eq=False)
class Yardstick:
    """What was a large departure in the history."""

    habits: Floats  # the lowest and highest residual that is excused, by hour and flow
    heights: Floats  # each origin's usual daily peak
    rise: Floats  # by flow
    fall: Floats
    breadth: Floats  # by node group
    bulk: Floats
    loss: Floats
    tide: float
    flow_cap: float  # no flow weighs more than this in a node's loss

    def with_columns(self, columns: Ints) -> Yardstick:
        habits, rise, fall = (
            pick(each, columns, 0) for each in (self.habits, self.rise, self.fall)
        )
        return replace(self, habits=habits, rise=rise, fall=fall)

    def terms(self, cells: Cells, groups: NodeGroups) -> Terms:
        cells = _judged(cells, self.habits, self.heights, groups)
        return _terms(self, cells, _measure_nodes(cells, groups, self.flow_cap), groups)


def fit_yardstick(history: Departures, groups: NodeGroups) -> tuple[Yardstick, Floats]:
    """The yardstick, and the history's own Q by it."""
    habits, rise, fall = _fit_flows(history)
    flow_cap, blocks = 1 / len(rise), history.blocks()
    heights = _fit_heights(history, groups)

    def judged(rows: slice) -> Cells:
        return _judged(history.cells(rows), habits, heights, groups)

    measured = [_measure_nodes(judged(rows), groups, flow_cap) for rows in blocks]
    nodes = _NodeMeasures(*map(np.vstack, zip(*measured, strict=True)))
    unheard = np.vstack([groups.max(~np.isnan(history.observed[rows])) == 0 for rows in blocks])

    def tail(measure: Floats, absent: Bools = unheard) -> Floats:
        known = np.where(absent, np.nan, measure)
        return HourlyPeaks(known, history.hours).cap(known_quantiles(known, 0.99)[0])

    def pooled(own: Floats, least: float) -> Floats:
        """A quiet node's own tail is too small to trust, and a troubled node's too large."""
        typical = max(float(np.median(own)), least)
        return (np.minimum(own, 1.6 * typical) + typical) / 2

    breadth, loss = pooled(tail(nodes.breadth), 3), pooled(tail(nodes.loss), 0.05)
    rise, fall, bulk = (np.minimum(each, _MOST_TAIL) for each in (rise, fall, tail(nodes.bulk)))
    tides = tail(np.abs(nodes.tide), np.asarray(unheard.all(axis=1, keepdims=True)))
    tide = float(np.clip(tides[0], _LEAST_TIDE, 3 * _LEAST_TIDE))
    yardstick = Yardstick(habits, heights, rise, fall, breadth, bulk, loss, tide, flow_cap)
    q = [
        _terms(yardstick, judged(rows), part, groups).q()
        for rows, part in zip(blocks, measured, strict=True)
    ]
    return yardstick, np.concatenate(q)


def _fit_flows(history: Departures) -> tuple[Floats, Floats, Floats]:
    residual = np.subtract(history.observed, history.expected, dtype=np.float32)
    residual /= history.total
    rises, falls = (HourlyPeaks(residual, history.hours, sign=sign) for sign in (1, -1))
    habits = np.stack([-falls.habits(), rises.habits()])
    used = np.flatnonzero(habits.any(axis=(0, 1)))
    residual[:, used] -= residual[:, used].clip(*habits[:, :, used][:, history.hours])
    low, high = known_quantiles(residual, 0.01, 0.99)
    return habits, rises.cap(high / 2), falls.cap(-low / 2)


def _fit_heights(history: Departures, groups: NodeGroups) -> Floats:
    sent = groups.origins.reduce(np.add, history.expected) / history.total
    return known_median(HourlyPeaks(sent, history.hours).daily()) + _HEIGHT_FLOOR


def _judged(cells: Cells, habits: Floats, heights: Floats, groups: NodeGroups) -> Cells:
    """Without the daily habits, and with each origin that has outgrown its history scaled back.

    After a sampling change, an origin's ordinary noise would pass every tail and floor.
    """
    growth = groups.origins.reduce(np.add, cells.expected) / heights
    if (grown := growth > _GROWN).any():
        scale = (1 / np.where(grown, growth, 1)).take(groups.origins.node, axis=-1)
        cells = Cells(
            cells.residual * scale, cells.expected * scale, cells.spread * scale, cells.hours
        )
    return cells._replace(residual=cells.residual - cells.residual.clip(*habits[:, cells.hours]))


def _terms(usual: Yardstick, cells: Cells, nodes: _NodeMeasures, groups: NodeGroups) -> Terms:
    noise = _NOISE_WEIGHT * cells.spread
    rise, paired_rise, risen = _one_way(cells.residual, noise, usual.rise, groups)
    fall, paired_fall, fallen = _one_way(-cells.residual, noise, usual.fall, groups)
    balance = np.minimum(risen, fallen) / np.maximum(risen, fallen)
    gained, lost = np.maximum(nodes.net, 0), np.maximum(-nodes.net, 0)
    return Terms(
        rise=0.46 * rise,
        fall=0.8 * fall,
        shift=0.57 * np.sqrt(paired_rise * paired_fall) * balance**0.4,
        breadth=1.15 * nodes.breadth / usual.breadth * gained / (gained + _BREADTH_FLOOR),
        bulk=0.5 * nodes.bulk / (usual.bulk + _BULK_FLOOR),
        loss=0.97 * nodes.loss / usual.loss * lost / (lost + _LOSS_FLOOR),
        tide=1.7 * np.maximum(np.abs(nodes.tide) / usual.tide - 1, 0),  # 0 in calm bins
    )


def _one_way(
    change: Floats, noise: Floats, usual: Floats, groups: NodeGroups
) -> tuple[Floats, Floats, Floats]:
    """Each flow's departure alone; then each origin's most unusual one, and that flow's change.

    As half of a pair a change is judged less warily, since a pair seldom comes by chance.
    """
    origins = groups.origins
    paired = change / (noise + (0.3 * usual + _SHIFT_FLOOR))
    most = origins.reduce(np.maximum, paired)
    size = origins.reduce(np.maximum, change * (paired == most.take(origins.node, axis=-1)))
    return change / (noise + (usual + _FLOW_FLOOR)), np.maximum(most, 0), np.maximum(size, _TINY)


def _measure_nodes(cells: Cells, groups: NodeGroups, flow_cap: float) -> _NodeMeasures:
    residual, expected, spread = cells.residual, np.maximum(cells.expected, 0), cells.spread
    net = groups.sum(residual)
    breadth = groups.sum((residual / (spread + 0.0002)).clip(-3, 3))
    # Steady flows say most about a loss, and the cap keeps one large flow from speaking alone.
    weight = np.minimum(expected, flow_cap) * expected / (expected + 2 * spread + _TINY)
    change = groups.sum(weight * (residual / (expected + 1e-5)).clip(-1, 1))
    say = groups.sum(weight)
    loss = -np.log1p(np.maximum(change / (say + 0.0005), -0.9))
    heard = say > 0.25 * say.mean(axis=-1, keepdims=True)
    tide = known_median(np.where(heard, loss, np.nan).T)[:, None]
    return _NodeMeasures(net, breadth, net - np.maximum(groups.max(residual), 0), loss, tide)
