"""Traffic that moves: what one node loses, others gain, and of the same peers' traffic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.detector.cause import Cause
from tmanom.events.change import Change, Comparison, Part
from tmanom.events.finders.flows import is_named, place_of
from tmanom.events.location import Location
from tmanom.events.usual import quantile

_MOST_PARTNERS = 3  # nodes on one side. A change that needs more is only the network's sway


def as_move(change: Change, step: Comparison, causes: Sequence[Cause]) -> Change:
    """The move that `change` is one side of, or itself. `step` is against the recent rates.

    The other side must be sudden, since among many flows some drift always fits.
    """
    (part,), seen = change.parts, change.seen
    if seen.now.columns.network != "flows" or step.size(part.columns, part.sign) <= 0:
        return change
    moves = [
        move
        for end in ("destination", "origin")
        if part.place.scope in ("flow", end)
        if (move := _Search(step, end, causes).move(part)) is not None
    ]
    fitting = [move for move in moves if move.size > seen.now.limits.move_fit * change.size]
    best = max(fitting, key=lambda move: move.size, default=None)
    return change if best is None else replace(best, began=change.began, otherwise=change)


class _Search:
    """For moves between the nodes at one `end` of the flows. Those at the other end are peers."""

    def __init__(self, seen: Comparison, end: str, causes: Sequence[Cause]) -> None:
        self.seen, self.end, self.causes, self.limits = seen, end, causes, seen.now.limits
        columns = seen.now.columns
        if end == "destination":
            self.nodes, self.peers = columns.destinations, columns.origins
        else:
            self.nodes, self.peers = columns.origins, columns.destinations
        self.is_plain: Bools = np.abs(seen.gap) >= self.limits.significant * seen.noise
        for cause in causes:
            self.is_plain[cause.columns] |= cause.level in ("flow", "shift")

    def move(self, part: Part) -> Change | None:
        undone = self._undone(part.columns, part.sign)
        if not undone.any():
            return None
        # One node may take the traffic of several, so the search starts from the larger side.
        at_main = self.nodes == np.bincount(self.nodes, undone).argmax()
        other = place_of(int((undone * at_main).argmax()), -part.sign, self.seen, self.causes)
        is_larger = self.seen.size(other.columns, other.sign) > self.seen.size(
            part.columns, part.sign
        )
        start = other if is_larger and other.place.scope in ("flow", self.end) else part

        sign, partners = start.sign, self._partners(start)
        is_across = np.isin(self.nodes, partners)
        own = self._movers(start, is_across)
        # All of those peers' flows count, since some always fit if they are picked.
        opposite = np.flatnonzero(is_across & np.isin(self.peers, self.peers[own]))
        if (
            not 0 < len(partners) <= _MOST_PARTNERS
            or not np.isin(part.columns, [*own, *opposite]).any()
        ):
            return None
        sizes = {sign: self.seen.size(own, sign), -sign: self.seen.size(opposite, -sign)}
        gain, loss = sizes[1], sizes[-1]
        if loss <= self.limits.move_fit * gain or gain <= self.limits.loss_fit * loss:
            return None
        if not (self._is_unusual(own, sign) and self._is_unusual(opposite, -sign)):
            return None

        peer = int(self.peers[own[0]]) if len(own) == 1 else None
        places = {
            sign: (self._place(peer, int(self.nodes[own[0]])),),
            -sign: tuple(self._place(peer, node) for node in partners.tolist()),
        }
        columns = {sign: own, -sign: opposite}
        parts = [
            Part(replace(places[way][0], also=places[way][1:]), way, columns[way])
            for way in (1, -1)
        ]
        location = Location.move(places[-1], places[1])
        return Change(location=location, parts=tuple(parts), seen=self.seen, began=self.seen.now)

    def _is_unusual(self, columns: Ints, sign: int) -> bool:
        """Whether the detector named these flows, or they have seldom taken such a step."""
        at_node = np.flatnonzero(self.nodes == self.nodes[columns[0]])
        lead = columns[[(sign * self.seen.gap[columns]).argmax()]]
        # The detector pairs a fall with the best rise that it finds, so most shifts are no witness.
        own = [
            cause
            for cause in self.causes
            if cause.level != "shift" and cause.score >= self.limits.sure_score
        ]
        own += [cause for cause in self.causes if cause.level == "shift" and self._is_sure(cause)]
        if is_named(own, at_node, sign) or is_named(own, lead, sign):
            return True
        # Among the flows of many peers, one that plainly stepped may be lost in the others' noise.
        has_peers = len(set(self.peers[columns].tolist())) > 1
        leads = self.seen.size(lead, sign) > self.limits.named_share * self.seen.size(columns, sign)
        return self._is_rare_step(columns, sign) or (
            has_peers and leads and self._is_rare_step(lead, sign)
        )

    def _is_sure(self, shift: Cause) -> bool:
        """Whether its two flows stepped far beyond their noise, and by nearly the same rate."""
        ends = shift.columns[[0, -1]]
        steps = self.seen.gap[ends] * [-1, 1]
        are_plain = (steps > self.limits.sure_step * self.seen.noise[ends]).all()
        return bool(are_plain and steps.min() > self.limits.close_fit * steps.max())

    def _is_rare_step(self, columns: Ints, sign: int) -> bool:
        now = self.seen.now
        rates = now.history.learned_by(now.start).sum(columns, self.seen.measure)
        lag = now.history.bins_in(now.limits.together)
        usual = quantile(sign * (rates[lag:] - rates[:-lag]), self.limits.move_quantile)
        return bool(self.seen.size(columns, sign) > usual)

    def _partners(self, part: Part) -> Ints:
        """The nodes that made up for most of the change of `part`, the largest first."""
        by_node = np.bincount(self.nodes, self._matched(part.columns, part.sign))
        order = np.argsort(-by_node, kind="stable")
        sizes, share = by_node[order], self.limits.named_share
        is_needed = np.cumsum(sizes) - sizes < (1 - share) * self.seen.size(part.columns, part.sign)
        partners: Ints = order[is_needed & (sizes > share * sizes[0])]
        return partners

    def _movers(self, part: Part, is_across: Bools) -> Ints:
        """The flows on the side of `part`: that of one peer, those of a few, or its whole node."""
        gap, sign, share = self.seen.gap, part.sign, self.limits.named_share
        own = np.flatnonzero(self.nodes == self.nodes[part.columns[0]])
        own = np.union1d(part.columns, own[self.is_plain[own] & (sign * gap[own] > 0)])
        moved = np.bincount(self.peers, self._matched(own, sign) * is_across)[self.peers[own]]
        if moved.max() > (1 - share) * max(moved.sum(), self.seen.size(part.columns, sign)):
            return own[[moved.argmax()]]
        return own if len(part.columns) > 1 else own[moved >= share * moved.max()]

    def _undone(self, columns: Ints, sign: int) -> Floats:
        """How much of its peer's change in `columns` each flow plainly undoes."""
        gap = self.seen.gap
        own = np.bincount(self.peers[columns], sign * gap[columns], self.peers.max() + 1)
        undone: Floats = np.minimum(own[self.peers], -sign * gap * self.is_plain).clip(0)
        return undone

    def _matched(self, columns: Ints, sign: int) -> Floats:
        """Likewise, but a flow that changed by far more has a reason of its own."""
        undone = self._undone(columns, sign)
        matched: Floats = undone * undone / np.where(undone > 0, np.abs(self.seen.gap), 1)
        return matched

    def _place(self, peer: int | None, node: int) -> Location:
        names = self.seen.now.columns.nodes
        peer_name = None if peer is None else names[peer]
        if self.end == "destination":
            return Location.between(peer_name, names[node])
        return Location.between(names[node], peer_name)
