"""Explain one flagged bin: which flows changed together, and in what shape."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detect.departures import Cells
from tmanom.detect.evidence import Terms
from tmanom.detect.model import Model, Scored

_MOST_FINDINGS = 4
_SUPPORT = 0.7  # of the limit, which a wider explanation's own term must reach
_ONE_FLOW = 0.7  # a flow with more than this share of a node's change is the whole story
_LEAST_BALANCE = 0.45  # between the two sides of a shift


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    where: str
    columns: Ints  # the flows that it explains
    size: float  # bit/s gained, lost or moved
    origin: bool = False  # the columns are all that one origin sends
    score: float = 0.0


def findings(scored: Scored, row: int) -> Iterator[Finding]:
    """The strongest cause, then each next one for as long as the rest still passes the limit."""
    model, cells = scored.model, scored.departures.cells(slice(row, row + 1))
    terms, q = model.yardstick.terms(cells, model.groups), float(scored.q[row])
    for _ in range(_MOST_FINDINGS):
        finding = _Reading(model, cells, terms).strongest()
        yield replace(finding, score=q / model.limit)
        if model.view is None:
            return  # the textbook Q has no parts to take away
        cells.residual[0, finding.columns] = 0
        terms = model.yardstick.terms(cells, model.groups)
        if (q := float(terms.q()[0])) <= model.limit:
            return


class _Reading:
    """Starts from the strongest term, and takes the widest explanation that the bin supports."""

    def __init__(self, model: Model, cells: Cells, terms: Terms) -> None:
        self.model, self.groups = model, model.groups
        self.terms = Terms(*(term[0] for term in terms))
        self.residual, self.expected = cells.residual[0], cells.expected[0]
        self.net = self.groups.sum(self.residual)
        strongest = max(float(term.max()) for term in terms)
        self.support = _SUPPORT * (
            strongest if model.view is None else min(strongest, model.limit**0.5)
        )

    def strongest(self) -> Finding:
        lead = self._lead()
        return self._network() or self._node(lead) or self._shift(lead) or self._flow(lead)

    def _lead(self) -> int:
        """The flow that changed most where the strongest term points."""
        if self.model.view is None:
            return int(np.abs(self.residual).argmax())
        name, term = max(self.terms._asdict().items(), key=lambda each: each[1].max())
        place = int(term.argmax())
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
        usual = self.groups.sum(self.expected)
        change = self.net * np.sign(whole)
        for side, carried in zip(np.split(change, 2), np.split(usual, 2), strict=True):
            counted = carried > 0.02 / len(carried)
            moved = np.count_nonzero(side[counted] > 0.06 * carried[counted])
            if moved < max(2, 0.7 * counted.sum()) or side.max() > 0.6 * abs(whole):
                return None
        return self._finding("network-wide", "all nodes", np.arange(len(self.residual)), whole)

    def _node(self, lead: int) -> Finding | None:
        rose = self.residual[lead] > 0
        term = np.maximum(self.terms.breadth, self.terms.bulk) if rose else self.terms.loss
        change = self.residual if rose else -self.residual
        for group in sorted(self.groups.of(lead), key=lambda each: -term[each]):
            members, net = self.groups.members(group), float(self.net[group])
            wide = change[members].max() < _ONE_FLOW * (net if rose else -net)
            whole = not rose and len(members) > 2 and term[group] > 2 * self.support
            if term[group] >= self.support and (wide or whole):
                origin = self.groups.is_origin(group)
                kind = ("one-to-many" if origin else "many-to-one") if rose else "drop"
                node = self.model.nodes[group % len(self.model.nodes)]
                where = f"{'from' if origin else 'to'} {node}"
                return self._finding(kind, where, members, net, origin)
        return None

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
        where = f"from {self.model.flows[old]} to {self.model.flows[new]}"
        return self._finding("shift", where, np.array([old, new]), (lost + gained) / 2)

    def _flow(self, lead: int) -> Finding:
        change = float(self.residual[lead])
        kind = "spike" if change > 0 else "drop"
        return self._finding(kind, str(self.model.flows[lead]), np.array([lead]), change)

    def _finding(
        self, kind: str, where: str, columns: Ints, size: float, origin: bool = False
    ) -> Finding:
        return Finding(kind, where, columns, abs(size) * self.model.total, origin)
