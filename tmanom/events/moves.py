"""Traffic that moves: what one node gains, others lose, and of the same peers' traffic."""

from __future__ import annotations

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.bins import Bin
from tmanom.events.changes import Attribution, Changes
from tmanom.events.location import Location


def move_with(
    place: Attribution, cause: Cause, changes: Changes, recent: Floats
) -> Attribution | None:
    """The move, between destinations or between origins, that `place` is one side of."""
    # The other side is measured from the recent rates, or a drift might fit by chance.
    reference = _when_it_began(place, changes.now, recent)
    reference[place.columns] = changes.reference[place.columns]
    sudden = Changes(changes.now, reference, changes.spread, changes.causes)
    moves = [
        _Search(sudden, end).move(place)
        for end in ("destination", "origin")
        if place.location.scope in ("flow", end)
    ]
    own = [move for move in moves if move and np.isin(cause.columns, move.columns).any()]
    return max(own, key=lambda move: move.size, default=None)


def _when_it_began(place: Attribution, now: Bin, recent: Floats) -> Floats:
    """`recent`, or the last bin if that is nearer: what rose before a fall took none of it."""
    last = now.bins.before(now.row)[-1]
    step, whole = (np.nansum(each[place.columns]) for each in (now.observed - last, place.change))
    if step * whole <= (1 - tuning.MINOR) * whole**2:  # it began earlier
        return recent.copy()
    nearer = last.clip(np.minimum(recent, now.observed), np.maximum(recent, now.observed))
    return np.where(np.isnan(nearer), recent, nearer)


class _Search:
    """For moves between the nodes at one `end` of the flows. Those at the other end are peers."""

    def __init__(self, changes: Changes, end: str) -> None:
        self.changes, self.change, self.end = changes, changes.change, end
        ends = (changes.groups.origins.node, changes.groups.destinations.node)
        self.peers, self.nodes = ends if end == "destination" else ends[::-1]
        self.is_plain = np.abs(changes.change) >= tuning.SIGNIFICANT * changes.noise
        for cause in changes.causes:
            self.is_plain[cause.columns] |= cause.level in ("flow", "shift")

    def move(self, place: Attribution) -> Attribution | None:
        ((sign, columns),) = place.sides.items()
        undone = self._undone(columns, sign)
        if not undone.any():
            return None
        main = self.nodes == np.bincount(self.nodes, undone).argmax()
        other = self.changes.place(int((undone * main).argmax()), -sign)
        if not (
            self._is_anomaly(np.flatnonzero(main), undone, -sign) or self._is_twin(place, other)
        ):
            return None  # among many flows, some ordinary change always fits
        if other.location.scope in ("flow", self.end) and other.size > place.size:
            place, sign, columns = other, -sign, other.columns
        partners, sizes = self._partners(place, sign)
        if sizes.sum() <= tuning.MINOR * place.size:
            return None
        across = np.isin(self.nodes, partners)
        columns = self._movers(place, sign, across)
        # A reroute of a whole node also draws on nodes that are too small to name.
        undone, is_whole = self._undone(columns, sign), len(columns) == len(place.columns) > 1
        opposite = np.flatnonzero(
            (undone > 0) & (across | (is_whole & (2 * undone > np.abs(self.change))))
        )
        peer = int(self.peers[columns[0]]) if len(columns) == 1 else None
        parts = {
            way: tuple(self._location(peer, node) for node in nodes.tolist())
            for way, nodes in ((sign, self.nodes[columns[:1]]), (-sign, partners))
        }
        location = Location.move(parts[-1], parts[1])
        return self.changes.found(location, {sign: columns, -sign: opposite})

    def _is_anomaly(self, members: Ints, undone: Floats, sign: int) -> bool:
        """Whether the detector has named this node, or one of the flows there that fit."""
        named = [members, *members[undone[members] > 0, None]]
        return any(self.changes.stands_out(columns, sign) for columns in named)

    def _is_twin(self, place: Attribution, other: Attribution) -> bool:
        """Whether `other` is far beyond its noise, and about as large as `place`."""
        is_far = other.size > 2 * tuning.SIGNIFICANT * np.linalg.norm(other.noise[other.columns])
        smaller, larger = sorted((place.size, other.size))
        return bool(is_far) and smaller > (1 - tuning.MINOR) * larger

    def _partners(self, place: Attribution, sign: int) -> tuple[Ints, Floats]:
        """The nodes that made up for most of the change at `place`, and by how much each."""
        by_node = np.bincount(self.nodes, self._matched(place.columns, sign)).astype(float)
        order = np.argsort(-by_node, kind="stable")
        sizes = by_node[order]
        is_needed = np.cumsum(sizes) - sizes < (1 - tuning.MINOR) * place.size
        is_named = is_needed & (sizes > tuning.MINOR * sizes[0])
        return order[is_named], sizes[is_named]

    def _movers(self, place: Attribution, sign: int, across: Bools) -> Ints:
        """The flows on the side of `place`: those of one peer, of a few, or of its whole node."""
        own = np.flatnonzero(self.nodes == self.nodes[place.columns[0]])
        own = np.union1d(place.columns, own[self.is_plain[own] & (sign * self.change[own] > 0)])
        moved = np.bincount(self.peers, self._matched(own, sign) * across)[self.peers[own]]
        if moved.max() / max(moved.sum(), place.size) > 1 - tuning.MINOR and moved.max() > 0:
            return own[[moved.argmax()]]
        return own if len(place.columns) > 1 else own[moved > tuning.MINOR * moved.max()]

    def _undone(self, columns: Ints, sign: int) -> Floats:
        """How much of its peer's change in `columns` each flow plainly undoes."""
        own = np.bincount(self.peers[columns], sign * self.change[columns], self.peers.max() + 1)
        undone: Floats = np.minimum(own[self.peers], -sign * self.change * self.is_plain).clip(0)
        return undone

    def _matched(self, columns: Ints, sign: int) -> Floats:
        """Likewise, but a flow that changed by far more has a reason of its own."""
        undone = self._undone(columns, sign)
        matched: Floats = undone * undone / np.where(undone > 0, np.abs(self.change), 1)
        return matched

    def _location(self, peer: int | None, node: int) -> Location:
        names = self.changes.now.model.nodes
        ends = (None if peer is None else names[peer], names[node])
        return Location.between(*(ends if self.end == "destination" else ends[::-1]))
