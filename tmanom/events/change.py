"""What a finder saw begin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events.bins import Bin
from tmanom.events.event import MAX_CULPRITS, Basis, Culprit, Direction, LinkLoad
from tmanom.events.location import Location
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure


class Part(NamedTuple):
    """Columns that rose (sign 1) or fell together. It becomes a side of an event."""

    place: Location
    sign: int
    columns: Ints
    is_pooled: bool = False  # they are unrelated, and each changed by itself
    threshold: float | None = None  # of the rule that they passed
    pause: int = 1  # as in `Side`


class FlowShare(NamedTuple):
    flow: Flow
    usual: float  # its rate before, as estimated from the loads
    change: float  # for each bit/s of the whole change


@dataclass(frozen=True, eq=False, kw_only=True)
class Inference:
    """The flows behind a change of link loads."""

    shares: tuple[FlowShare, ...]  # largest first
    usual: float  # the estimated rate of their place before
    size: float  # of their change, as it was fitted
    gain: float  # that size over the change of the first side
    links: tuple[Flow, ...]
    before: Floats  # each link's load
    weights: Floats  # their product with a change of the loads is its size


@dataclass(frozen=True, eq=False)
class Comparison:
    """One bin against a reference, in one measure. What was not measured has not changed."""

    now: Bin
    measure: Measure
    reference: Floats
    gap: Floats  # observed less the reference
    noise: Floats
    is_sudden: bool  # the reference is what ran just before
    is_doubtful: bool = False  # it may only be the detector's echo of a larger change elsewhere

    @classmethod
    def of(
        cls, now: Bin, measure: Measure, reference: Floats, spread: Floats, *, is_sudden: bool
    ) -> Comparison:
        observed = now.observed(measure)
        reference = np.where(np.isnan(observed), 0, np.nan_to_num(reference))
        least = now.bins.negligible(measure) / len(now.columns.nodes)
        noise = np.where(spread > 0, spread, now.limits.assumed_noise * reference + least)
        return cls(now, measure, reference, np.nan_to_num(observed) - reference, noise, is_sudden)

    def size(self, columns: Ints, sign: int) -> float:
        return sign * float(self.gap[columns].sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class Change:
    location: Location
    parts: tuple[Part, ...]  # of a move, first the one that gained
    seen: Comparison
    began: Bin
    kind: str | None = None  # None if it follows from the place and the direction
    is_watched: bool = False  # it is judged on its own scale
    touched: tuple[LinkLoad, ...] = ()  # links that changed with it, and that do not hold it open
    inference: Inference | None = None
    alternatives: tuple[Location, ...] = ()  # places that fit the loads about as well
    carried: tuple[Culprit, ...] = ()  # the flows that usually cross a failed link
    is_given: bool = False  # the reference is the level, however unusual that is for the place
    otherwise: Change | None = None  # a plainer account, in case one side has not really changed

    @property
    def is_move(self) -> bool:
        return self.kind == "shift" or len({part.sign for part in self.parts}) > 1

    @property
    def basis(self) -> Basis:
        if self.seen.now.columns.network != "links":
            return "flows"
        return "routes" if self.inference else "links"

    @property
    def direction(self) -> Direction:
        has_detour = self.kind == "link-failure" and any(link.change > 0 for link in self.touched)
        if self.is_move or has_detour:
            return "moved"
        return "up" if self.parts[0].sign > 0 else "down"

    @property
    def size(self) -> float:
        """What was gained, lost or moved."""
        if self.inference:
            return self.inference.size
        sizes = [self.seen.size(part.columns, part.sign) for part in self.parts]
        return min(sizes) if self.is_move else sum(sizes)

    @property
    def width(self) -> int:
        return sum(len(part.columns) for part in self.parts)


def largest(sizes: Floats) -> Ints:
    """Their order, until the rest could not fill one more place in a full list of culprits."""
    order = np.argsort(-sizes, kind="stable")[:MAX_CULPRITS]
    rest = sizes.sum() - np.cumsum(sizes[order]) + sizes[order]
    return order[np.flatnonzero(MAX_CULPRITS * rest > sizes.sum())]
