"""From a series that stands out to the change behind it: which flows, and in what shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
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
    size: float  # gained, lost or moved
    change: Floats
    expected: Floats
    noise: Floats

    @property
    def columns(self) -> Ints:
        return np.concatenate(list(self.sides.values()))

    @property
    def direction(self) -> Direction:
        return "moved" if len(self.sides) > 1 else "up" if 1 in self.sides else "down"


def attribute(now: Bin, cause: Cause, expected: Floats, causes: Sequence[Cause]) -> Attribution:
    """The widest account of `cause` that the bin supports. `causes` are all of the bin's."""
    return _Changes(now, cause, expected, causes).attribution()


def log_change(observed: Floats | float, expected: Floats | float, negligible: float) -> float:
    """The change of a sum of known rates, in logs, so that its last tenth counts as well."""
    return float(np.log((np.sum(observed) + negligible) / (np.sum(expected) + negligible)))


def noise_of(cause: Cause, expected: Floats, now: Bin) -> Floats:
    """Each flow's noise. Where the method knows none, any more than a minor change counts."""
    assumed = tuning.MINOR * expected / tuning.SIGNIFICANT
    least = now.bins.negligible / len(now.model.nodes)
    noise: Floats = np.where(cause.spread > 0, cause.spread, assumed + least)
    return noise


class _Changes:
    """A bin's flows against what is expected of them. What was not measured has not changed."""

    def __init__(self, now: Bin, cause: Cause, expected: Floats, causes: Sequence[Cause]) -> None:
        self.now, self.cause, self.causes = now, cause, causes
        self.model, self.groups, self.reference = now.model, now.model.groups, expected
        self.expected = np.where(np.isnan(now.observed), 0, expected)
        self.change = np.nan_to_num(now.observed) - self.expected
        self.noise = noise_of(cause, expected, now)
        self.scores = self.change / self.noise

    def attribution(self) -> Attribution:
        columns = self.cause.columns
        own = self.change[columns]
        sign = 1 if self.cause.rose else -1
        if self.cause.level == "shift":
            sign = 1 if own.sum() >= 0 else -1
        place = self._place(int(columns[(sign * own).argmax()]), sign)
        return self._network(place, sign) or self._move(place) or place

    def _found(self, location: Location, sides: dict[int, Ints]) -> Attribution:
        size = min(sign * float(self.change[columns].sum()) for sign, columns in sides.items())
        return Attribution(location, sides, size, self.change, self.reference, self.noise)

    def _network(self, place: Attribution, sign: int) -> Attribution | None:
        """All but a minor part of the nodes moved, at both ends, and that is most of the cause."""
        expected, change = (
            self.groups.sum(each).reshape(2, -1) for each in (self.expected, self.change)
        )
        least = self.now.bins.negligible
        counted = expected > min(least, expected.max() / expected.size)
        if counted.sum(axis=1).min() < 1 or counted.sum(axis=1).max() < 2:
            return None
        moves = (
            np.sort(sign * change[end, own] / expected[end, own]) for end, own in enumerate(counted)
        )
        common = min(float(each[int(tuning.MINOR * (len(each) - 1))]) for each in moves)
        whole = self._found(Location.between(), {sign: np.arange(len(self.change))})
        stands_out = any(each.level == "network" for each in self.causes)
        is_vast = abs(log_change(self.expected + self.change, self.expected, least)) > np.log(2)
        if (is_vast or (stands_out and common > 0)) and whole.size > 2 * place.size > 0:
            return whole
        if common <= 0 or whole.size <= 0:
            return None
        usual = self.expected[self.cause.columns].sum()
        seen = log_change(usual + self.change[self.cause.columns].sum(), usual, least)
        shared = log_change(usual * (1 + sign * common), usual, least)
        return whole if self.cause.level != "shift" and 2 * abs(shared) > abs(seen) else None

    def _place(self, lead: int, sign: int) -> Attribution:
        """The flow `lead`, or all traffic at one of its ends if the other flows there joined in."""
        flow = self.model.flows[lead]
        ends = (Location.between(flow.origin), Location.between(None, flow.destination))
        best, found = 0.0, self._found(Location.between(*flow), {sign: np.array([lead])})
        for group, location in zip(self.groups.of(lead), ends, strict=True):
            members = self.groups.members(group)
            if (support := self._support(members, lead, sign)) > best:
                best, found = support, self._found(location, {sign: members})
        return found

    def _support(self, members: Ints, lead: int, sign: int) -> float:
        """How plainly the other flows of a node changed with `lead`; 0 if they did not."""
        others = members[members != lead]
        others = others[(self.expected[others] > 0) | (self.change[others] != 0)]
        own, theirs = sign * self.change[lead], sign * self.change[others].sum()
        is_large = theirs > tuning.MINOR * (own + theirs)
        is_alike = 2 * theirs * self.expected[lead] > own * self.expected[others].sum()
        if theirs <= 0 or own + theirs <= 0 or not (is_large or is_alike):
            return 0.0
        votes = (sign * self.scores[others]).clip(-tuning.SIGNIFICANT, tuning.SIGNIFICANT)
        support = float(votes.sum() / np.sqrt(len(votes)))
        is_plain = support >= tuning.SIGNIFICANT or self._stands_out(members, sign)
        return support if is_plain else 0.0

    def _stands_out(self, columns: Ints, sign: int) -> bool:
        return any(
            each.rose == (sign > 0) and np.array_equal(each.columns, columns) for each in self.causes
        )

    def _move(self, place: Attribution) -> Attribution | None:
        """The larger move that `place` is one side of: between destinations, or between origins."""
        moves = [self._move_between(place, scope) for scope in ("destination", "origin")]
        return max(filter(None, moves), key=lambda move: move.size, default=None)

    def _move_between(self, place: Attribution, scope: str) -> Attribution | None:
        """What one node gained, others lost, and of the same peers' traffic; or the reverse."""
        ends = (self.groups.origins.node, self.groups.destinations.node)
        peers, nodes = ends if scope == "destination" else ends[::-1]
        ((sign, columns),) = place.sides.items()
        undone = self._undone(columns, sign, peers)
        if place.location.scope not in ("flow", scope) or not undone.any():
            return None
        other = self._place(int(undone.argmax()), -sign)
        if other.location.scope in ("flow", scope) and other.size > place.size:
            place, sign, columns = other, -sign, other.columns
        matched = self._matched(columns, sign, peers)
        by_node = np.bincount(nodes, matched)
        order = np.argsort(-by_node, kind="stable")
        partners = order[by_node[order] > tuning.MINOR * by_node.max()]
        across = np.isin(nodes, partners)
        by_peer = np.bincount(peers, matched * across)[peers[columns]]
        moved = np.minimum(by_peer, np.abs(self.change[columns])).sum()
        # Small changes at many nodes add up by chance, so the main partner must be plain itself.
        if not self._stands_out(np.flatnonzero(nodes == order[0]), -sign):
            moved = by_node.max()
        if moved <= tuning.MINOR * place.size:
            return None
        if place.location.scope == "flow":  # other peers may have moved between the same nodes
            is_beside = (nodes == nodes[columns[0]]) & self._is_plain(sign)
            plain = np.union1d(columns, np.flatnonzero(is_beside))
            by_peer = np.bincount(peers, self._matched(plain, sign, peers) * across)[peers[plain]]
            columns = plain[by_peer > tuning.MINOR * by_peer.max()]
        opposite = np.flatnonzero(across & (self._matched(columns, sign, peers) > 0))
        peer = self.model.nodes[peers[columns[0]]] if len(columns) == 1 else None
        way_round = 1 if scope == "destination" else -1
        parts = {
            way: tuple(
                Location.between(*(peer, self.model.nodes[node])[::way_round])
                for node in own.tolist()
            )
            for way, own in ((sign, nodes[columns[:1]]), (-sign, partners))
        }
        move = self._found(Location.move(parts[-1], parts[1]), {sign: columns, -sign: opposite})
        larger = max(abs(self.change[each].sum()) for each in move.sides.values())
        holds_cause = np.isin(self.cause.columns, move.columns).any()
        return move if holds_cause and move.size > tuning.MINOR * larger else None

    def _undone(self, columns: Ints, sign: int, peers: Ints) -> Floats:
        """How much of its peer's change in `columns` each flow plainly undoes."""
        own = np.bincount(peers[columns], sign * self.change[columns], len(self.model.nodes))
        undone: Floats = np.minimum(own.clip(0)[peers], -sign * self.change * self._is_plain(-sign))
        return undone

    def _matched(self, columns: Ints, sign: int, peers: Ints) -> Floats:
        """Likewise, but a flow that changed by far more has a reason of its own."""
        undone = self._undone(columns, sign, peers)
        matched: Floats = undone * undone / np.where(undone > 0, np.abs(self.change), 1)
        return matched

    def _is_plain(self, sign: int) -> Bools:
        plain: Bools = sign * self.scores >= tuning.SIGNIFICANT
        for each in self.causes:
            if each.level in ("flow", "shift"):
                plain[each.columns] |= sign * self.change[each.columns] > 0
        return plain
