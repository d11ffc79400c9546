"""The pattern of a change on the links, and what it is put down to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Bools, Floats
from tmanom.detector import tuning
from tmanom.events.event import Direction
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow


@dataclass(frozen=True)
class Share:
    """A flow's part in a change."""

    flow: Flow
    usual: float  # its rate before, as estimated from the loads
    change: float  # for each bit/s of the whole


@dataclass(frozen=True, eq=False)
class Pattern:
    """Arrays are by link. A change of size 1 adds `loads` to them."""

    location: Location
    direction: Direction
    loads: Floats
    weights: Floats  # their product with a change of the loads is its size
    noise: float  # of that size
    touched: Bools  # the links on which it is plain
    shares: tuple[Share, ...] = ()  # largest first; none if it is put down to links alone
    usual: float = 0.0  # the estimated rate of `location` before; of a move, where it went
    alternatives: tuple[Location, ...] = ()  # that fit about as well
    is_failure: bool = False  # the links of `location` are down

    def size(self, change: Floats, noise: Floats, counted: Bools) -> float | None:
        """From the `counted` links alone. None if those have little of the pattern.

        The links that it misses correct for noise. What else happens there must not pass for it.
        """
        seen, own = float(self.weights[counted] @ self.loads[counted]), counted & self.touched
        if 2 * seen <= 1 or not own.any():
            return None
        whole = float(self.weights[counted] @ change[counted]) / seen
        weights = self.loads[own] / np.square(noise[own], dtype=float)
        local = float(weights @ change[own] / (weights @ self.loads[own]))
        return (
            whole if self.location.scope == "network" else sorted([local / 2, whole, 2 * local])[1]
        )

    def is_like(self, other: Pattern) -> bool:
        """Whether either accounts for most of the other."""
        there, back = float(self.weights @ other.loads), float(other.weights @ self.loads)
        return there > 0 and 2 * there * back > 1

    def overlaps(self, other: Pattern) -> bool:
        """Whether more than a minor part of either is on links that they change the same way."""
        shared = self.touched & other.touched & (self.loads * other.loads > 0)
        sizes = (np.abs(each.loads * each.touched) for each in (self, other))
        return any(each[shared].sum() > tuning.MINOR * each.sum() for each in sizes)

    def covers(self, change: Floats, links: Bools) -> bool:
        """Whether most of the `change` of these links is on those it touches, and the same way."""
        is_held = self.touched & (np.sign(self.loads) == np.sign(change))
        return bool(2 * np.abs(change[links & is_held]).sum() > np.abs(change[links]).sum())
