"""Abrupt incidents in varied shapes, so that a classifier cannot learn one shape for a kind."""

import numpy as np

from tmanom.arrays import Floats, Ints

NETWORK_WIDE_BOOST = 3  # a few per cent spread over every flow is no incident


class AbruptChanges:
    """What each kind would add to `traffic`, bins by flows; zeros if nothing there suits it."""

    def __init__(self, ends: tuple[Ints, Ints], rng: np.random.Generator) -> None:
        (self.origins, self.destinations), self.rng = ends, rng

    def of(self, kind: str, size: float, traffic: Floats) -> Floats:
        return self._change(kind, traffic, size) * self._shape(len(traffic))[:, None]

    def _shape(self, bins: int) -> Floats:
        """A box (half of the time), a ramp or a decay, with a peak of 1."""
        box = np.ones(bins)
        ramp, decay = np.arange(1, bins + 1) / bins, np.exp(-1.5 * np.arange(bins) / bins)
        shape: Floats = (box, box, ramp, decay)[self.rng.integers(4)]
        return shape

    def _change(self, kind: str, traffic: Floats, size: float) -> Floats:
        match kind:
            case "spike" | "bulk":
                return self._spike(traffic, size)
            case "packet-flood" | "scan":  # half of them from many nodes, or to many
                fan = self._fan(
                    traffic, size, self.origins if kind == "scan" else self.destinations
                )
                return fan if fan.any() and self.rng.integers(2) else self._spike(traffic, size)
            case "many-to-one":
                return self._fan(traffic, size, self.destinations)
            case "one-to-many":
                return self._fan(traffic, size, self.origins)
            case "shift":
                return self._shift(traffic, size)
            case "drop":
                ends = (self.origins, self.destinations)[self.rng.integers(2)]
                return -self._take(traffic, size, ends)
        factor = NETWORK_WIDE_BOOST * size / float(traffic.sum(axis=1).max())
        return traffic * (factor if self.rng.random() < 0.5 else -min(factor, 0.9))

    def _spike(self, traffic: Floats, size: float) -> Floats:
        change = np.zeros_like(traffic)
        change[:, self.rng.choice(np.flatnonzero(traffic.any(axis=0)))] = size
        return change

    def _fan(self, traffic: Floats, size: float, ends: Ints) -> Floats:
        """A rise on three or more of the flows that share an end."""
        change, live = np.zeros_like(traffic), traffic.any(axis=0)
        hubs = np.flatnonzero(np.bincount(ends[live]) >= 3)
        if len(hubs):
            members = self.rng.permutation(np.flatnonzero(live & (ends == self.rng.choice(hubs))))
            members = members[: self.rng.integers(max(3, len(members) // 3), len(members) + 1)]
            # From an even flood to one that leans towards the flows that are large already.
            weights = traffic[:, members].mean(axis=0) ** self.rng.uniform(0, 0.5)
            weights *= self.rng.lognormal(0, 0.3, len(members))
            change[:, members] = size * weights / weights.sum()
        return change

    def _take(self, traffic: Floats, size: float, groups: Ints) -> Floats:
        """Between 40% and all of the traffic of a group of flows that carries about `size`."""
        peaks = np.bincount(groups, traffic.max(axis=0))
        live = np.flatnonzero(peaks)
        distance = np.abs(np.log(0.7 * peaks[live] / size))
        group = self.rng.choice(live[distance <= distance.min() + 0.5])
        taken: Floats = traffic * (groups == group) * np.clip(size / peaks[group], 0.4, 1)
        return taken

    def _shift(self, traffic: Floats, size: float) -> Floats:
        """Part of one flow leaves by another destination."""
        columns = np.arange(traffic.shape[1])
        change = -self._take(traffic, size, columns)
        old = change.min(axis=0).argmin()
        others = traffic.any(axis=0) & (self.origins == self.origins[old]) & (columns != old)
        if not others.any():
            return np.zeros_like(traffic)
        change[:, self.rng.choice(columns[others])] = -change[:, old]
        return change
