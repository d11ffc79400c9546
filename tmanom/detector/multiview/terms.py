"""Step 4, the terms of Q: each series' residual as evidence, by level, direction and span.

With e the residual in logs, x̂ the expected rate, s its noise, and the change r = x̂ (exp(e) - 1):

    rise       r / (s x̂ + rise_floor)
    fall       -e x̂ / (s x̂ + log_offset)
    consensus  Σ clip(vote, ± max_vote) / √n, over a node's n flows; sudden rises and slow falls
    shift      √(an origin's top fall · the rise that matches it best)
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints, or_zero
from tmanom.detector.multiview.series import Series
from tmanom.detector.multiview.spans import LONG, SHORT, Residuals
from tmanom.detector.parameters import DetectorParameters

_TINY = 1e-9


class Term(NamedTuple):
    level: str  # flow, node (its total), consensus (of its flows), shift, network, or of routes
    rose: bool
    span: int


TERMS = (
    *(
        Term(level, rose, span)
        for span in (SHORT, LONG)
        for level in ("flow", "node", "network")
        for rose in (True, False)
    ),
    Term("consensus", True, SHORT),  # a flood from many sources
    Term("consensus", False, LONG),  # a drain, or a full link
    Term("shift", True, SHORT),
)

# Most of the load of a node's links only passes through, so on links the routes stand for nodes.
_LINK_TERMS = (
    *(term for term in TERMS if term.level in ("flow", "network")),
    *(Term(level, True, SHORT) for level in ("route", "routes-by-rate", "routes-evenly")),
    *(Term(level, True, LONG) for level in ("route", "routes-by-rate")),
    *(Term("routes-by-rate", False, span) for span in (SHORT, LONG)),
)

# Floods and scans are rises at a flow or a node. Whatever else happens shows in bits too.
_FLOOD_LEVELS = ("flow", "node", "route", "routes-evenly")


def terms_in(series: Series) -> dict[Term, int]:
    """The terms that apply, and how many series each has."""
    nodes, terms = len(series.nodes), TERMS
    widths = {"flow": len(series.flows), "node": 2 * nodes, "consensus": 2 * nodes, "network": 1}
    widths["shift"] = nodes if (series.sizes[:nodes] > 1).any() else 0
    if series.filters:
        terms = _LINK_TERMS
        widths |= {kind: own.stop - own.start for kind, own in series.filters.kinds.items()}
    if series.measure != "bits":
        terms = tuple(term for term in terms if term.rose and term.level in _FLOOD_LEVELS)
    return {term: widths[term.level] for term in terms if widths[term.level]}


class Evidence(NamedTuple):
    """Of one span, as periods by bins by series. A cell that was not measured has 0."""

    change: Floats  # in noise units
    rise: Floats  # a small series must also gain enough to matter
    relative: Floats  # the rise on the series' own scale
    fall: Floats  # in logs, so that a series' last tenth counts as its first nine do

    @classmethod
    def of(cls, residuals: Residuals, parameters: DetectorParameters) -> Evidence:
        error, expected = or_zero(residuals.error), residuals.expected
        spread = residuals.noise * expected
        change = (np.exp(error) - 1) * expected
        return cls(
            change,
            rise=change / (spread + parameters.rise_floor),
            relative=change / (spread + parameters.log_offset),
            fall=error * (-expected / (spread + parameters.log_offset)),
        )


def terms_of(
    residuals: list[Residuals], flatness: Floats, series: Series, terms: Iterable[Term]
) -> dict[Term, Floats]:
    """Each term as periods by bins by its own series. `flatness` is periods by node totals."""
    evidence = [Evidence.of(span, series.parameters) for span in residuals]
    flows, nodes, filters = series.flow_columns, series.node_columns, series.filters
    # The total of one flow is that flow, and must not count again at a node's weight.
    has_several = (series.sizes > 1).astype(np.float32)
    borne_out = [has_several * _borne_out(span, series) for span in evidence]
    along_routes: dict[int, Floats] = {}

    def values_of(term: Term) -> Floats:
        span = evidence[term.span]
        if filters and term.level in filters.kinds:
            if term.span not in along_routes:
                changes = link_changes(residuals[term.span], series)
                along_routes[term.span] = filters.rises(*changes)
            rises = along_routes[term.span][..., filters.kinds[term.level]]
            return rises if term.rose else -rises
        if term.level == "shift":
            return _shift(span, series)
        if term.level == "consensus" and term.rose:
            return has_several * _consensus(span.relative, series)
        if term.level == "consensus":
            # A node's flows often sag together. A drain is deep, and a ceiling flat.
            lost = -span.change[..., nodes] / residuals[LONG].expected[..., nodes]
            share: Floats = has_several * lost.clip(0) * flatness[:, None]
            return share * _consensus(span.fall, series)
        own = span.rise if term.rose else span.fall
        if term.level == "node":
            return borne_out[term.span] * own[..., nodes]
        return own[..., flows] if term.level == "flow" else own[..., -1:]

    return {term: values_of(term) for term in terms}


def link_changes(residuals: Residuals, series: Series) -> tuple[Floats, Floats]:
    """In noise units: each link's change, NaN where not measured, and each period's spread."""
    error, expected, noise = (cells[..., series.flow_columns] for cells in residuals)
    return (np.exp(error) - 1) * expected, noise * expected


def _borne_out(span: Evidence, series: Series) -> Floats:
    """The share of each total's change that its flows' changes add up to.

    A total may lag behind a flow that has jumped or come back, and that is no change of the others.
    """
    total = span.change[..., series.node_columns]
    summed = series.groups.sum(span.change[..., series.flow_columns])
    share: Floats = (summed * total / (np.square(total) + _TINY)).clip(0, 1)
    return share


def _consensus(votes: Floats, series: Series) -> Floats:
    most = series.parameters.max_vote
    summed: Floats = series.groups.sum(votes[..., series.flow_columns].clip(-most, most))
    summed /= np.sqrt(series.sizes.clip(1))
    return summed


def _shift(short: Evidence, series: Series) -> Floats:
    flows, origins = series.flow_columns, series.groups.origins
    fall, change = short.fall[..., flows], short.change[..., flows]
    top = origins.reduce(np.maximum, fall)
    is_top = (fall == origins.of_flows(top)) & (origins.node >= 0)
    *bins, columns = np.unravel_index(np.flatnonzero(is_top), fall.shape)
    lost = np.zeros_like(top)
    np.maximum.at(lost, (*bins, origins.node[columns]), -change[*bins, columns])
    matches = _matches(short.relative[..., flows], change, origins.of_flows(lost + _TINY))
    best = origins.reduce(np.maximum, matches).clip(0)
    # However deep the fall, another flow's usual noise does not make it a shift.
    shift: Floats = np.sqrt(top.clip(0, series.parameters.max_shift_fall * best) * best)
    return shift


def _matches(rise: Floats, gained: Floats, lost: Floats) -> Floats:
    """Each flow's rise, as far as it is of the size that was lost."""
    gained = np.abs(gained)  # a flow that fell has a negative rise
    matches: Floats = rise * np.minimum(gained, lost) / np.maximum(gained, lost)
    return matches


def shift_ends(short: Evidence, place: int, members: Ints) -> Ints:
    """Of one origin's flows in one bin of a period, the one that fell and the one that rose."""
    change, _, rise, fall = (cells[0, place, members] for cells in short)
    old = fall.argmax()
    return members[[old, _matches(rise, change, abs(change[old]) + _TINY).argmax()]]
