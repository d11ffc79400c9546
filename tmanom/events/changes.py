"""One bin's flows against what is expected of them, and the shapes that a change can have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Floats, Ints, or_zero
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin
from tmanom.events.event import Direction
from tmanom.events.location import Location


@dataclass(frozen=True, eq=False)
class Attribution:
    """One change in one bin. Rates are in bit/s, for all of the model's flows."""

    location: Location
    sides: dict[int, Ints]  # under 1 the flows that rose, under -1 those that fell
    change: Floats
    expected: Floats
    noise: Floats

    @property
    def size(self) -> float:
        """What was gained, lost or moved."""
        return min(sign * float(self.change[own].sum()) for sign, own in self.sides.items())

    @property
    def columns(self) -> Ints:
        return np.concatenate(list(self.sides.values()))

    @property
    def direction(self) -> Direction:
        return "moved" if len(self.sides) > 1 else "up" if 1 in self.sides else "down"


class Changes:
    """The flows against `reference`. What was not measured has not changed."""

    def __init__(
        self, now: Bin, reference: Floats, spread: Floats, causes: Sequence[Cause]
    ) -> None:
        self.now, self.causes, self.groups = now, causes, now.model.groups
        self.reference, self.spread = reference, spread
        self.expected = np.where(np.isnan(now.observed), 0, reference)
        self.change = or_zero(now.observed) - self.expected
        # Where the method knows no noise, any more than a minor change counts.
        assumed = tuning.MINOR / tuning.SIGNIFICANT * reference
        self.noise = np.where(
            spread > 0, spread, assumed + now.bins.negligible / len(now.model.nodes)
        )

    def found(self, location: Location, sides: dict[int, Ints]) -> Attribution:
        return Attribution(location, sides, self.change, self.reference, self.noise)

    def stands_out(self, columns: Ints, sign: int) -> bool:
        """Whether the detector has named this series too."""
        return any(np.array_equal(sides_of(cause).get(sign, ()), columns) for cause in self.causes)

    def place(self, lead: int, sign: int) -> Attribution:
        """The flow `lead`, or all traffic at one of its ends if the other flows there joined in."""
        flow = self.now.model.flows[lead]
        ends = (Location.between(flow.origin), Location.between(None, flow.destination))
        best, found = 0.0, self.found(Location.between(*flow), {sign: np.array([lead])})
        for group, location in zip(self.groups.of(lead), ends, strict=True):
            members = self.groups.members(group)
            if (support := self._support(members, lead, sign)) > best:
                best, found = support, self.found(location, {sign: members})
        return found

    def _support(self, members: Ints, lead: int, sign: int) -> float:
        """How plainly the other flows of a node changed with `lead`; 0 if they did not."""
        others = members[members != lead]
        others = others[(self.expected[others] > 0) | (self.change[others] != 0)]
        own, theirs = sign * self.change[lead], sign * self.change[others].sum()
        # Over hours the other flows drift together, so beside a slow change they must add more.
        is_sudden = self.now.is_sudden({sign: np.array([lead])}, own)
        is_large = theirs > (tuning.MINOR if is_sudden else 1 / 2) * (own + theirs)
        is_alike = 2 * theirs * self.expected[lead] > own * self.expected[others].sum()
        if theirs <= 0 or own + theirs <= 0 or not (is_large or is_alike):
            return 0.0
        votes = sign * self.change[others] / self.noise[others]
        support = votes.clip(-tuning.SIGNIFICANT, tuning.SIGNIFICANT).sum() / np.sqrt(len(votes))
        is_plain = support >= tuning.SIGNIFICANT or self.stands_out(members, sign)
        return float(support) if is_plain else 0.0

    def network(self, sign: int) -> Attribution:
        return self.found(Location.between(), {sign: np.arange(len(self.change))})

    def common_change(self, sign: int) -> float:
        """The share by which all but a minor part of the nodes changed, at both ends."""
        expected, change = (
            self.groups.sum(each).reshape(2, -1) for each in (self.expected, sign * self.change)
        )
        counted = expected > min(self.now.bins.negligible, expected.max() / expected.size)
        if counted.sum(axis=1).min() < 1 or counted.sum(axis=1).max() < 2:
            return 0.0
        shares = (np.sort(change[end, own] / expected[end, own]) for end, own in enumerate(counted))
        return min(float(each[int(tuning.MINOR * (len(each) - 1))]) for each in shares)


def sides_of(cause: Cause) -> dict[int, Ints]:
    if cause.level == "shift":
        return {-1: cause.columns[:1], 1: cause.columns[1:]}
    return {1 if cause.rose else -1: cause.columns}


def log_change(observed: Floats | float, expected: Floats | float, negligible: float) -> float:
    """The change of a sum of known rates, in logs, so that its last tenth counts as well."""
    seen, due = np.add.reduce(observed, None), np.add.reduce(expected, None)  # np.sum is slower
    return float(np.log((seen + negligible) / (due + negligible)))


def place_of(cause: Cause, now: Bin) -> Location:
    first, last = (now.model.flows[column] for column in cause.columns[[0, -1]].tolist())
    return {
        "flow": Location.between(*first),
        "shift": Location.move((Location.between(*first),), (Location.between(*last),)),
        "origin": Location.between(first.origin),
        "destination": Location.between(None, first.destination),
        "network": Location.between(),
    }[cause.level]
