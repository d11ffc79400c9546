"""Which flows explain a change of the loads: generalised least squares on their routes.

With the loads whitened, a hypothesis costs n log(what it leaves unexplained) over n links, which
needs no knowledge of this bin's noise, plus log n for each free rate (Schwarz 1978), plus twice
the log of the number of choices that it was picked from. A difference in cost is twice log odds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.detector.routes import Routes
from tmanom.events.location import Location
from tmanom.traffic.nodes import NodeGroups

CLOSE = 6  # in cost. A lesser lead is not strong evidence, on Kass and Raftery's scale (1995)
_SHORTLIST = 8  # of each class; the rest are not worked out
_ONE_FLOW = 2 / 3  # share of a node's change that is no longer the node's
_ROUNDING = 1e-9


class Hypothesis(NamedTuple):
    cost: float
    location: Location
    flows: Ints  # of the routing
    changes: Floats  # of those, in bit/s


class Hypotheses:
    """Of the links that are `known`. `shares` are the routes as they now stand."""

    def __init__(self, routes: Routes, shares: Floats, known: Bools) -> None:
        from scipy.sparse import csr_array

        self.usual, self.flows = routes.usual + _ROUNDING, routes.routing.flows
        self.known, self.covariance = known, routes.covariance
        self._shares = csr_array(shares)
        self._measured = self._shares[np.flatnonzero(known)].T.tocsr()  # flows by links
        self.whitener = np.linalg.inv(np.linalg.cholesky(routes.covariance[np.ix_(known, known)]))
        self.routes: Floats = self._measured @ self.whitener.T
        self.norms = np.einsum("ij,ij->i", self.routes, self.routes)
        self.nodes = sorted({node for flow in self.flows for node in flow})
        groups = NodeGroups(self.flows, self.nodes)
        self.members = [groups.members(group) for group in range(2 * len(self.nodes))]
        self.rate_cost = float(np.log(known.sum()))
        self._usual_loads = [self.usual[flows] @ self.routes[flows] for flows in self.members]
        self._whole = np.sum(self._usual_loads[: len(self.nodes)], axis=0)
        self._held: dict[Location, Bools] = {}
        self._factored: dict[int, tuple[Floats, Floats]] = {}

    def ranked(self, change: Floats) -> list[Hypothesis]:
        """The likeliest accounts of each link's `change`, best first."""
        white = self.whitener @ change[self.known]
        matches, every = self._measured @ (white @ self.whitener), np.arange(len(self.flows))
        found = [
            *self._flows(white, matches),
            *self._shifts(white, matches),
            self._in_proportion(white, self._whole, every, Location.between(), 1),
        ]
        for group, sign in self._likely_nodes(white):
            flows, place = self.members[group], self._at(group)
            usual = self._usual_loads[group]
            found.append(self._in_proportion(white, usual, flows, place, len(self.members)))
            best = min(account.cost for account in found)
            found += self._some_flows(white, group, sign, best + CLOSE)
        changed = [account for account in found if account.changes.any()]
        return sorted(changed, key=lambda account: account.cost)

    def rivals(self, ranked: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Those at other places that fit about as well as the first, and the flows on its route."""
        best, *others = ranked
        loads, rivals = self.loads(best)[self.known], dict[Location, Hypothesis]()
        for other in others:
            is_single = len(other.flows) == len(best.flows) == 1
            is_twin = is_single and np.allclose(self.loads(other)[self.known], loads)
            is_same = self._is_within(other, best) or self._is_within(best, other)
            if is_twin or (other.cost < best.cost + CLOSE and not is_same):
                rivals.setdefault(other.location, other)
        return list(rivals.values())

    def _is_within(self, inner: Hypothesis, outer: Hypothesis) -> bool:
        """Whether most of the one's change is on flows at the other's place."""
        is_held = self.held(outer.location)[inner.flows]
        return bool(2 * np.abs(inner.changes[is_held]).sum() > np.abs(inner.changes).sum())

    def held(self, location: Location) -> Bools:
        """Which flows are at that place. The array must not be changed."""
        if location not in self._held:
            # Only a flow with an end at a named node can be, and asking each flow is slow.
            named = [self.nodes.index(node) for node in location.nodes]
            held = np.full(len(self.flows), not named)
            for group in (*named, *(len(self.nodes) + node for node in named)):
                held[self.members[group]] = [
                    location.holds(self.flows[flow]) for flow in self.members[group].tolist()
                ]
            self._held[location] = held
        return self._held[location]

    def loads(self, hypothesis: Hypothesis) -> Floats:
        """The change that it makes on each link."""
        changes = np.zeros(len(self.flows))
        changes[hypothesis.flows] = hypothesis.changes
        return np.asarray(self._shares @ changes)

    def weights(self, loads: Floats) -> Floats:
        """Whose product with a change is the best estimate of its multiple of `loads`."""
        white, weights = self.whitener @ loads[self.known], np.zeros(len(loads))
        weights[self.known] = white @ self.whitener / (white @ white)
        return weights

    def noise(self, weights: Floats) -> float:
        """Of that estimate, from one bin to the next."""
        return float(np.sqrt(weights @ self.covariance @ weights))

    def _cost(self, white: Floats, explained: Floats, choices: int) -> Floats:
        """Of one free rate, against no change at all."""
        left = np.maximum(1 - explained / (white @ white + _ROUNDING), _ROUNDING)
        cost: Floats = len(white) * np.log(left) + self.rate_cost + 2 * np.log(choices)
        return cost

    def _loss_cost(self, flows: Ints, changes: Floats) -> Floats:
        """A flow can lose only what it has, and its usual rate is a rough estimate."""
        cost: Floats = 4 * np.log1p(np.maximum(-changes, 0) / self.usual[flows])
        return cost

    def _flows(self, white: Floats, matches: Floats) -> Iterator[Hypothesis]:
        flows = np.flatnonzero(self.norms)
        changes = matches[flows] / self.norms[flows]
        fits = changes * matches[flows]
        costs = (self._cost(white, fits, len(flows)) + self._loss_cost(flows, changes)).round(6)
        # Of flows that the routes cannot tell apart, the largest comes first, and all are listed.
        is_twin = np.isclose(fits, fits[costs.argmin()] if len(flows) else 0, 1e-9)
        near = np.flatnonzero(is_twin | (costs <= np.sort(costs)[:_SHORTLIST].max(initial=-np.inf)))
        order = near[np.lexsort((-self.usual[flows[near]], costs[near]))]
        for index in order[(np.arange(len(order)) < _SHORTLIST) | is_twin[order]].tolist():
            where = Location.between(*self.flows[flows[index]])
            yield Hypothesis(float(costs[index]), where, flows[[index]], changes[[index]])

    def _in_proportion(
        self, white: Floats, pattern: Floats, flows: Ints, location: Location, choices: int
    ) -> Hypothesis:
        """All of `flows`, whose usual whitened loads are `pattern`, changed by one factor."""
        factor = pattern @ white / (pattern @ pattern + _ROUNDING)
        cost = float(self._cost(white, factor * (pattern @ white), choices))
        return Hypothesis(cost, location, flows, factor * self.usual[flows])

    def _likely_nodes(self, white: Floats) -> list[tuple[int, float]]:
        """Node groups, each with the way in which its flows would have changed."""
        matches = self._patterns @ white  # by usual and even rates, by groups
        best = np.take_along_axis(matches, np.abs(matches).argmax(axis=0)[None], axis=0)[0]
        groups = np.argsort(-np.abs(best), kind="stable")[:_SHORTLIST].tolist()
        return [(group, float(np.sign(best[group]))) for group in groups if best[group]]

    def _some_flows(self, white: Floats, group: int, sign: float, most: float) -> list[Hypothesis]:
        """Some of a node's flows changed one way, by a rate each, if that can cost under `most`."""
        from scipy.optimize import nnls

        flows, (basis, routes) = self.members[group], self._factors(group)
        own = white @ basis
        if self._cost(white, own @ own, len(self.members)) + self.rate_cost >= most:
            return []  # even with all rates free, and only two paid for
        rates, left = nnls(routes, sign * own, maxiter=30 * len(flows))
        if rates.max() >= _ONE_FLOW * rates.sum():
            return []  # one flow has nearly all, and the others only fit whatever else happened
        flows, changes = flows[rates > 0], sign * rates[rates > 0]
        cost = self._cost(white, own @ own - left**2, len(self.members))
        cost += (len(flows) - 1) * self.rate_cost + self._loss_cost(flows, changes).sum()
        return [Hypothesis(float(cost), self._at(group), flows, changes)]

    def _factors(self, group: int) -> tuple[Floats, Floats]:
        """The QR factors of a node's routes: it has far fewer flows than there are links."""
        if group not in self._factored:
            self._factored[group] = np.linalg.qr(self.routes[self.members[group]].T)
        return self._factored[group]

    @cached_property
    def _patterns(self) -> Floats:
        """Each node group's loads, of unit length, if its flows are as usual and if all alike."""
        alike = [self.routes[flows].sum(axis=0) for flows in self.members]
        patterns = np.array([self._usual_loads, alike])
        unit: Floats = patterns / (np.linalg.norm(patterns, axis=-1, keepdims=True) + _ROUNDING)
        return unit

    def _shifts(self, white: Floats, matches: Floats) -> Iterator[Hypothesis]:
        """What one flow lost, another gained that shares an end with it."""
        table, scales, choices = self._pairs
        own = matches.astype(np.float32)[table]  # enough to pick the pairs that are worked out
        fits = own[:, None] - own[..., None]
        fits *= scales
        origin, *ends = np.unravel_index(
            np.flatnonzero(fits > fits.max(initial=0) / 2**0.5), fits.shape
        )
        old, new = (table[origin, end] for end in ends)
        gain = matches[new] - matches[old]
        moved = gain * np.square(scales[origin, *ends], dtype=float)
        costs = self._cost(white, moved * gain, choices) + self._loss_cost(old, -moved)
        for pair in np.argsort(costs, kind="stable")[:_SHORTLIST]:
            flows = np.array([old[pair], new[pair]])
            left, went = ((Location.between(*self.flows[flow]),) for flow in flows)
            changes = moved[pair] * np.array([-1, 1])
            yield Hypothesis(float(costs[pair]), Location.move(left, went), flows, changes)

    @cached_property
    def _pairs(self) -> tuple[Ints, Floats, int]:
        """Each origin's flows; for each two, 1 over the distance of their routes; and how many.

        A pair whose routes do not differ has 0, and is not counted.
        """
        origins = [flows[self.norms[flows] > 0] for flows in self.members[: len(self.nodes)]]
        table = np.zeros((len(origins), max(map(len, origins))), np.intp)
        scales = np.zeros((*table.shape, table.shape[1]), np.float32)
        for row, flows in enumerate(origins):
            both, own = self.norms[flows, None] + self.norms[flows], slice(len(flows))
            norms = both - 2 * self.routes[flows] @ self.routes[flows].T
            table[row, own] = flows
            scales[row, own, own] = np.where(norms > _ROUNDING * both, norms, np.inf) ** -0.5
        return table, scales, max(int(np.count_nonzero(scales)), 1)

    def _at(self, group: int) -> Location:
        ends = (self.nodes[group % len(self.nodes)], None)
        return Location.between(*(ends if group < len(self.nodes) else ends[::-1]))
