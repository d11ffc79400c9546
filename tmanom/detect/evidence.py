"""The Q statistic of `cca`: how far flows and nodes depart, each against its own past."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints, known_median, known_quantiles, pick
from tmanom.subspace.svd import row_blocks
from tmanom.traffic.nodes import NodeGroups

_TINY = 1e-9
# Floors, as shares of the network's usual total: smaller changes matter less, however unusual.
_FLOW_FLOOR = 0.005
_SHIFT_FLOOR = 0.001
_BULK_FLOOR = 0.004
_BREADTH_FLOOR = 0.01
_LOSS_FLOOR = 0.002


class Cells(NamedTuple):
    """Bins by flows, as shares of the usual total. An unmeasured cell is 0 in the first two."""

    residual: Floats
    expected: Floats
    spread: Floats
    hours: Ints  # each bin's hour on the local clock


class Terms(NamedTuple):
    """Bins by flows or node groups. Each is weighted so that about 1 is worth an alarm."""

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


WEIGHTS = (0.4, 0.85, 0.85, 1.15, 0.56, 0.88)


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
    flow_cap: float  # no flow counts for more than this in a node's loss

    def with_columns(self, columns: Ints) -> Yardstick:
        return replace(self, rise=pick(self.rise, columns, 0), fall=pick(self.fall, columns, 0))

    def terms(self, cells: Cells, groups: NodeGroups) -> Terms:
        nodes = _measure_nodes(cells, groups, self.flow_cap)
        return Terms(*self._flow_terms(cells, groups), *self._node_terms(nodes, cells.hours))

    def _flow_terms(self, cells: Cells, groups: NodeGroups) -> tuple[Floats, Floats, Floats]:
        residual, noise, origins = cells.residual, _NOISE_W * cells.spread, groups.origins
        single, paired, sizes = [], [], []
        for change, usual in ((residual, self.rise), (-residual, self.fall)):
            scale = noise + usual[cells.hours]
            single.append(change / (scale + _FLOW_FLOOR))
            unusual = change / (scale + _SHIFT_FLOOR)
            most = origins.reduce(np.maximum, unusual)
            chosen = unusual == most.take(origins.node, axis=-1)
            paired.append(np.maximum(most, 0))
            sizes.append(np.maximum(origins.reduce(np.maximum, change * chosen), _TINY))
        balance = np.minimum(sizes[0], sizes[1]) / np.maximum(sizes[0], sizes[1])
        shift = np.sqrt(paired[0] * paired[1]) * balance**_BAL
        return WEIGHTS[0] * single[0], WEIGHTS[1] * single[1], WEIGHTS[2] * shift

    def _node_terms(self, nodes: _NodeMeasures, hours: Ints) -> tuple[Floats, Floats, Floats]:
        gained, lost = np.maximum(nodes.net, 0), np.maximum(-nodes.net, 0)
        return (
            WEIGHTS[3] * nodes.breadth / self.breadth[hours] * gained / (gained + _BREADTH_FLOOR),
            WEIGHTS[4] * nodes.bulk / (self.bulk[hours] + _BULK_FLOOR),
            WEIGHTS[5] * nodes.loss / self.loss[hours] * lost / (lost + _LOSS_FLOOR),
        )


_NOISE_W = 1.65
_BAL = 0.3


@dataclass(frozen=True, eq=False)
class Departures:
    """Observed against expected traffic in bit/s, handed out in blocks to bound memory."""

    observed: Floats
    expected: Floats
    spread: Floats
    hours: Ints
    total: float

    def cells(self, rows: slice) -> Cells:
        expected = (self.expected[rows] / self.total).astype(np.float32, copy=False)
        residual = self.observed[rows] / self.total - expected
        missing = np.isnan(residual)
        if missing.any():
            residual[missing] = expected[missing] = 0
        return Cells(residual, expected, self.spread[rows] / self.total, self.hours[rows])

    def blocks(self) -> list[slice]:
        return list(row_blocks(len(self.observed), 32 * self.observed.shape[1]))


def fit_yardstick(history: Departures, groups: NodeGroups) -> tuple[Yardstick, Floats]:
    """The yardstick, and the history's own Q by it."""
    flow_cap = 1 / history.observed.shape[1]
    blocks = history.blocks()
    measured = [_measure_nodes(history.cells(rows), groups, flow_cap) for rows in blocks]
    nodes = _NodeMeasures(*map(np.vstack, zip(*measured, strict=True)))
    residual = history.observed - history.expected
    absent = np.isnan(np.fmax.reduce(residual, axis=1, keepdims=True))
    low, high = known_quantiles(residual, 0.01, 0.99)
    rise = _usual(residual, high / 2, history.hours) / history.total
    fall = _usual(np.negative(residual, out=residual), -low / 2, history.hours) / history.total

    def usual_for_nodes(measure: Floats, least: float | None) -> Floats:
        known = np.where(absent, np.nan, measure)
        tail = known_quantiles(known, 0.99)[0]
        usual = _usual(known, tail, history.hours)
        # A quiet node's own tail is too small to trust, so it is pooled with the others'.
        return usual if least is None else (usual + max(float(np.median(tail)), least)) / 2

    yardstick = Yardstick(
        rise,
        fall,
        usual_for_nodes(nodes.breadth, 3.0),
        usual_for_nodes(nodes.bulk, None),
        usual_for_nodes(nodes.loss, 0.05),
        flow_cap,
    )
    q = [
        Terms(
            *yardstick._flow_terms(history.cells(rows), groups),
            *yardstick._node_terms(part, history.hours[rows]),
        ).q()
        for rows, part in zip(blocks, measured, strict=True)
    ]
    return yardstick, np.concatenate(q)


def _measure_nodes(cells: Cells, groups: NodeGroups, flow_cap: float) -> _NodeMeasures:
    residual, expected, spread, _ = cells
    net = groups.sum(residual)
    breadth = groups.sum((residual / (spread + 0.0002)).clip(-3, 3))
    # Steady flows say most about a loss, and the cap keeps one large flow from speaking alone.
    weight = expected.clip(0, flow_cap) * expected / (np.abs(expected) + 2 * spread + _TINY)
    lost = (residual / (-1e-5 - np.abs(expected))).clip(-1, 1)
    loss = groups.sum(weight * lost) / (groups.sum(weight) + 0.0005)
    return _NodeMeasures(net, breadth, net - np.maximum(groups.max(residual), 0), loss)


def _usual(series: Floats, tail: Floats, hours: Ints) -> Floats:
    """Hours by series: the `tail`, or what most days bring at that hour if that is more."""
    starts = np.flatnonzero(np.diff(hours, prepend=-1))
    bounds = zip(starts, [*starts[1:], len(hours)], strict=True)
    peaks = np.stack([np.fmax.reduce(series[first:stop]) for first, stop in bounds])
    daily = np.fmax.reduceat(peaks, np.arange(0, len(peaks), 24))
    if len(daily) < 3:
        return np.tile(np.maximum(tail, 0), (24, 1))
    # One burst touches two days at most, so the third worst day is free of it.
    tail = np.minimum(tail, -np.sort(-np.nan_to_num(daily), axis=0)[2])
    usual = np.tile(np.maximum(tail, 0), (24, 1))
    for hour in np.unique(hours):
        same_hour = peaks[hours[starts] == hour]
        if len(same_hour) >= 3:
            habit = _HABIT * known_quantiles(same_hour, 0.4)[0]
            near = (hour + np.arange(-1, 2)) % 24
            usual[near] = np.maximum(usual[near], habit)
    return usual


_HABIT = 0.8
