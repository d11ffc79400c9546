"""Explain one flagged bin: which flows changed together, and in what shape."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tmanom.arrays import Bools, Floats, Ints
from tmanom.detector.departures import Cells
from tmanom.detector.evidence import Terms
from tmanom.detector.model import Model, Scored
from tmanom.events.location import Location
from tmanom.subspace.svd import row_blocks

_MOST_FINDINGS = 4
_SUPPORT = 0.7  # of the limit, which a wider explanation's own term must reach
_ONE_FLOW = 0.7  # a flow with more than this share of a node's change is the whole story
_OTHERS_LOST = 0.25  # unless the node's other flows have lost this much of theirs
_NETWORK_CHANGE = 0.06  # of most nodes' traffic, one way
_LEAST_BALANCE = 0.45  # between the two sides of a shift


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    location: Location
    columns: Ints  # the flows that it explains
    size: float  # bit/s gained, lost or moved
    score: float  # of the bin, once stronger findings are taken away
    origin: bool  # the columns are all that one origin sends


def findings(scored: Scored, flags: Bools) -> dict[int, list[Finding]]:
    """Each flagged row's strongest cause, then the next while the rest passes the limit."""
    model, flagged = scored.model, np.flatnonzero(flags)
    found: dict[int, list[Finding]] = {row: [] for row in flagged.tolist()}
    for block in row_blocks(len(flagged), 32 * len(model.flows)):
        rows = flagged[block]
        cells, q = scored.departures.cells(rows), scored.q[rows]
        terms = model.yardstick.terms(cells, model.groups)
        # The textbook Q has no parts to take away.
        for _ in range(1 if model.view is None else _MOST_FINDINGS):
            for index in np.flatnonzero(q > model.limit).tolist():
                finding = _Reading(model, cells, terms, index, q[index] / model.limit).strongest()
                found[rows[index]].append(finding)
                cells.residual[index, finding.columns] = 0
            terms = model.yardstick.terms(cells, model.groups)
            q = terms.q()
    return found


class _Reading:
    """Starts from the strongest term, and takes the widest explanation that the bin supports."""

    def __init__(self, model: Model, cells: Cells, terms: Terms, row: int, score: float) -> None:
        self.model, self.groups, self.score = model, model.groups, float(score)
        self.terms = Terms(*(term[row] for term in terms))
        self.residual, self.expected = cells.residual[row], cells.expected[row]
        self.spread = cells.spread[row]
        self.net = self.groups.sum(self.residual)
        self.peaks = [float(term.max()) for term in self.terms[:-1]]  # the tide has no place
        ceiling = np.inf if model.view is None else model.limit**0.5
        self.support = _SUPPORT * min(max(self.peaks), ceiling)

    def strongest(self) -> Finding:
        lead = self._lead()
        return self._network() or self._node(lead) or self._shift(lead) or self._flow(lead)

    def _lead(self) -> int:
        """The flow that changed most where the strongest term points."""
        if self.model.view is None:
            return int(np.abs(self.residual).argmax())
        strongest = self.peaks.index(max(self.peaks))
        name, place = Terms._fields[strongest], int(self.terms[strongest].argmax())
        if name in ("rise", "fall"):
            return place
        members = self.groups.members(place)
        if not len(members):
            return int(np.abs(self.residual).argmax())
        change = (
            self.terms.rise if name == "shift" else self.residual * (-1 if name == "loss" else 1)
        )
        return int(members[change[members].argmax()])

    def _network(self) -> Finding | None:
        whole = float(self.residual.sum())
        if abs(whole) < _NETWORK_CHANGE * self.expected.sum():
            return None
        usual = self.groups.sum(self.expected).reshape(2, -1)
        change = self.net.reshape(2, -1) * np.sign(whole)
        counted = usual > 0.02 / usual.shape[1]
        moved = (counted & (change > _NETWORK_CHANGE * usual)).sum(axis=1)
        everywhere = whole > 2 or (moved >= np.maximum(2, 0.7 * counted.sum(axis=1))).all()
        # A hub that carries most of the traffic also has most of a network-wide change.
        fair_share = np.clip(usual / (self.expected.sum() + 1e-9) + 0.1, 0.6, 0.9)
        if not everywhere or (change > fair_share * abs(whole)).any():
            return None
        return self._finding(
            "network-wide", Location.between(), np.arange(len(self.residual)), whole
        )

    def _node(self, lead: int) -> Finding | None:
        rose = self.residual[lead] > 0
        term = np.maximum(self.terms.breadth, self.terms.bulk) if rose else self.terms.loss
        change = self.residual if rose else -self.residual
        for group in sorted(self.groups.of(lead), key=lambda each: -term[each]):
            members, net = self.groups.members(group), float(self.net[group])
            wide = change[members].max() < _ONE_FLOW * (net if rose else -net)
            others = members[members != members[change[members].argmax()]]
            whole = not rose and len(members) > 2 and term[group] > 2 * self.support
            whole = whole and change[others].sum() > _OTHERS_LOST * self.expected[others].sum()
            origin = self.groups.is_origin(group)
            if (term[group] >= self.support and (wide or whole)) or self._has_scaled(group):
                kind = ("one-to-many" if origin else "many-to-one") if rose else "drop"
                node = self.model.nodes[group % len(self.model.nodes)]
                where = Location.between(node) if origin else Location.between(None, node)
                return self._finding(kind, where, members, net, origin)
        return None

    def _has_scaled(self, group: int) -> bool:
        """A sampling change of an origin with one dominant flow looks like that flow's spike."""
        members = self.groups.members(group)
        expected = self.expected[members]
        observed, spread = expected + self.residual[members], self.spread[members]
        return self.groups.is_origin(group) and bool(common_factor(observed, expected, spread))

    def _shift(self, lead: int) -> Finding | None:
        origin = self.groups.of(lead)[0]
        members = self.groups.members(origin)
        other_way: Floats = self.terms.fall if self.residual[lead] > 0 else self.terms.rise
        partner = int(members[other_way[members].argmax()])
        old, new = sorted((lead, partner), key=lambda column: self.residual[column])
        lost, gained = -float(self.residual[old]), float(self.residual[new])
        if self.terms.shift[origin] < self.support or min(lost, gained) <= _LEAST_BALANCE * max(
            lost, gained
        ):
            return None
        left, went = (Location.between(*self.model.flows[end]) for end in (old, new))
        where = Location.move((left,), (went,))
        return self._finding("shift", where, np.array([old, new]), (lost + gained) / 2)

    def _flow(self, lead: int) -> Finding:
        change = float(self.residual[lead])
        kind = "spike" if change > 0 else "drop"
        return self._finding(
            kind, Location.between(*self.model.flows[lead]), np.array([lead]), change
        )

    def _finding(
        self, kind: str, where: Location, columns: Ints, size: float, origin: bool = False
    ) -> Finding:
        return Finding(kind, where, columns, abs(size) * self.model.total, self.score, origin)


def common_factor(observed: Floats, expected: Floats, spread: Floats) -> float | None:
    """The one factor, of about 2 or more either way, by which an origin's steady flows changed."""
    steady = expected > np.maximum(0.02 * expected.mean(), 2 * spread)
    if steady.sum() < 3 or np.mean(observed[steady] > 0) < 0.75:
        return None
    ratios = np.log(np.maximum(observed[steady] / expected[steady], 1e-6))
    middle = float(np.median(ratios))
    alike = np.quantile(np.abs(ratios - middle), 0.75) < min(0.6, abs(middle) / 3)
    return float(np.exp(middle)) if alike and abs(middle) > np.log(1.8) else None
