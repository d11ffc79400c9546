"""Incidents that come on slowly, or that are large only for the part of the network they hit."""

from functools import cached_property

import numpy as np

from tmanom.arrays import Bools, Floats, Ints, known_median, known_quantiles

SLOW_KINDS = ("creep", "drain", "ceiling")
SUBTLE_MINUTES = dict.fromkeys(SLOW_KINDS, (480, 720)) | {
    "dead-flow": (60, 180),
    "small-outage": (30, 120),
    "small-flood": (30, 120),
}
_MIN_SHARE = 0.001  # of the total: a flow or node below it is too small to miss
_STEADY_FLOOR = 1 / 3  # of its median, which a steady flow keeps in 95% of the bins
_DRAINED_TO = (0.2, 0.5)
_DEMAND_OVER_CEILING = 1.5
_DEAD_FLOW_KEEPS = (0, 0.05)
_OUTAGE_KEEPS = (0.02, 0.3)
_FLOOD_ADDS = (1, 3)  # times the node's usual traffic


def draw(weights: Floats | Bools, rng: np.random.Generator) -> Bools:
    """True at one place, drawn by weight, or nowhere if all weights are 0."""
    chosen = np.zeros(len(weights), bool)
    if weights.any():
        chosen[rng.choice(len(weights), p=weights / weights.sum())] = True
    return chosen


class SubtleChanges:
    """What each kind would add to `traffic`, bins by flows; zeros if nothing there suits it.

    `history` says what is usual. `ends` numbers each flow's origin, and its destination.
    """

    def __init__(self, history: Floats, ends: tuple[Ints, Ints], rng: np.random.Generator) -> None:
        self.history, self.rng = history, rng
        self.usual = known_median(history).astype(float)
        self.ends = np.array([ends[0], ends[0].max() + 1 + ends[1]])

    def of(self, kind: str, size: float, traffic: Floats) -> Floats:
        """Only a creep has a `size`, in bit/s: the others take theirs from what they hit."""
        progress, rng = np.linspace(0, 1, len(traffic) + 1)[1:, None], self.rng
        match kind:
            case "creep":
                return size * progress * draw(self.usual > 0, rng)
            case "drain":
                kept = rng.uniform(*_DRAINED_TO) ** progress
                return (kept - 1) * traffic * self._node(self._rates)
            case "ceiling":
                return _over_ceiling(traffic * self._node(self._rates))
            case "dead-flow":
                steady = known_quantiles(self.history, 0.05)[0] > _STEADY_FLOOR * self.usual
                flow = draw(steady & (self.usual > self._least), rng)
                return (rng.uniform(*_DEAD_FLOW_KEEPS) - 1) * traffic * flow
            case "small-outage":
                return (rng.uniform(*_OUTAGE_KEEPS) - 1) * traffic * self._node(self._small)
        node = draw(self._small, rng)
        members = (self.usual > 0) & node[self.ends].any(axis=0)
        weights = members * rng.lognormal(0, 0.5, len(members))
        added = rng.uniform(*_FLOOD_ADDS) * self._rates[node].sum() * weights / (weights.sum() or 1)
        return np.tile(added, (len(traffic), 1))

    @cached_property
    def _least(self) -> float:
        return _MIN_SHARE * float(known_median(np.nansum(self.history, axis=1, keepdims=True))[0])

    @cached_property
    def _rates(self) -> Floats:
        """The usual traffic from each origin, then to each destination; 0 for the very small."""
        bins = np.nan_to_num(self.history[~np.isnan(self.history).all(axis=1)])
        sums = [np.bincount(self.ends.ravel(), np.tile(rates, 2)) for rates in bins]
        rates = known_median(np.array(sums, float).reshape(len(bins), self.ends.max() + 1))
        return np.where(rates > self._least, rates, 0)

    @cached_property
    def _small(self) -> Bools:
        live = self._rates > 0
        return live & (self._rates <= (np.median(self._rates[live]) if live.any() else 0))

    def _node(self, weights: Floats | Bools) -> Bools:
        """The flows from or to one node, drawn by weight."""
        return np.asarray(draw(weights, self.rng)[self.ends].any(axis=0))


def _over_ceiling(traffic: Floats) -> Floats:
    """What is lost if a node is held at its first level, while its demand rises well above it."""
    load = traffic.sum(axis=1, keepdims=True)
    rises = np.median(load) > _DEMAND_OVER_CEILING * load[0, 0] > 0
    lost: Floats = rises * traffic * np.maximum(load - load[0], 0) / np.maximum(load, 1)
    return -lost
