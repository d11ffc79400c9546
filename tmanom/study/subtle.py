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


class SubtleChanges:
    """What each kind would add to `traffic`, bins by flows; zeros if nothing there suits it.

    `recent` is the day or so up to the incident's first bin, and says what is usual. `ends` numbers
    each flow's origin, and its destination.
    """

    def __init__(
        self, traffic: Floats, recent: Floats, ends: tuple[Ints, Ints], rng: np.random.Generator
    ) -> None:
        self.traffic, self.recent, self.rng = traffic, recent, rng
        self.usual = known_median(recent).astype(float)
        self.least = _MIN_SHARE * self.usual.sum()
        self.ends = np.array([ends[0], ends[0].max() + 1 + ends[1]])

    def of(self, kind: str, size: float) -> Floats:
        """Only a creep has a `size`, in bit/s: the others take theirs from what they hit."""
        progress = np.linspace(0, 1, len(self.traffic) + 1)[1:, None]
        match kind:
            case "creep":
                return size * progress * self._draw(self.usual > 0)
            case "drain":
                kept = self.rng.uniform(*_DRAINED_TO) ** progress
                return (kept - 1) * self.traffic * self._node(self._rates)
            case "ceiling":
                return self._ceiling()
            case "dead-flow":
                steady = known_quantiles(self.recent, 0.05)[0] > _STEADY_FLOOR * self.usual
                flow = self._draw(steady & (self.usual > self.least))
                return (self.rng.uniform(*_DEAD_FLOW_KEEPS) - 1) * self.traffic * flow
            case "small-outage":
                return (self.rng.uniform(*_OUTAGE_KEEPS) - 1) * self.traffic * self._small_node()
        usual = self.usual * self._small_node()
        weights = (usual > 0) * self.rng.lognormal(0, 0.5, len(usual))
        added = self.rng.uniform(*_FLOOD_ADDS) * usual.sum() * weights / (weights.sum() or 1)
        return np.tile(added, (len(self.traffic), 1))

    def _ceiling(self) -> Floats:
        """A node is held at the level that it began with, while its demand rises well above it."""
        demand = np.array([self._by_node(rates) for rates in self.traffic]).T
        rises = (np.median(demand, axis=1) > _DEMAND_OVER_CEILING * demand[:, 0]) & (
            demand[:, 0] > self.least
        )
        traffic = self.traffic * self._node(self._rates * rises)
        load = traffic.sum(axis=1, keepdims=True)
        lost: Floats = traffic * np.maximum(load - load[0], 0) / np.maximum(load, 1)
        return -lost

    def _by_node(self, rates: Floats) -> Floats:
        """The sum from each origin, then to each destination."""
        return np.bincount(self.ends.ravel(), np.tile(rates, 2)).astype(float)

    @cached_property
    def _rates(self) -> Floats:
        """The usual traffic of each of those; 0 for the very small."""
        rates = self._by_node(self.usual)
        return np.where(rates > self.least, rates, 0)

    def _small_node(self) -> Bools:
        live = self._rates > 0
        middle = np.median(self._rates[live]) if live.any() else 0
        return self._node(live & (self._rates <= middle))

    def _node(self, weights: Floats | Bools) -> Bools:
        """The flows from or to one node, drawn by weight."""
        return np.asarray(self._draw(weights)[self.ends].any(axis=0))

    def _draw(self, weights: Floats | Bools) -> Bools:
        """True at one place, drawn by weight, or nowhere if all weights are 0."""
        chosen = np.zeros(len(weights), bool)
        if weights.any():
            chosen[self.rng.choice(len(weights), p=weights / weights.sum())] = True
        return chosen
