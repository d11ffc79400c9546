"""The terms of Q: each series' residual in its own noise, by level, direction and span."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector import tuning
from tmanom.detector.multiview.levels import LONG, SHORT
from tmanom.detector.multiview.residuals import Residuals
from tmanom.detector.multiview.series import Series
from tmanom.traffic.nodes import Ends

_TINY = 1e-9


class Term(NamedTuple):
    level: str  # flow, node (its total), consensus (of its flows), shift, network, or of routes
    rose: bool
    span: int


TERMS = (
    *(
        Term(level, rose, span)
        for span in (SHORT, LONG)
        for level in ("flow", "node", "consensus", "network")
        for rose in (True, False)
    ),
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


def terms_in(series: Series) -> tuple[Term, ...]:
    terms = TERMS if series.filters is None else _LINK_TERMS
    if series.measure == "bits":
        return terms
    return tuple(term for term in terms if term.rose and term.level in _FLOOD_LEVELS)


def width_of(term: Term, series: Series) -> int:
    """How many series a term has."""
    if series.filters and (own := series.filters.signatures.kinds.get(term.level)):
        return int(own.stop - own.start)
    nodes = len(series.nodes)
    return {"flow": len(series.flows), "shift": nodes, "network": 1}.get(term.level, 2 * nodes)


def weight(term: Term) -> float:
    """Harmful rises are sudden, and harmful falls stay below the day's level.

    Healthy traffic often does the rest: it grows over a day, and dips as a transfer ends.
    """
    if term.level in ("route", "routes-by-rate"):  # one healthy flow's burst can look like these
        return tuning.DRIFT_WEIGHT
    if term.level == "network":
        return 1.0 if term.span == SHORT else tuning.DRIFT_WEIGHT
    if term.level == "flow" and term.span == SHORT:
        return tuning.BURST_WEIGHT
    if term.rose != (term.span == SHORT):
        return tuning.DRIFT_WEIGHT
    # Several flows stand behind these, so each counts in Q as two terms do.
    is_shared = term.level == "consensus" or (term.level in ("node", "shift") and term.rose)
    return float(2 ** (1 / tuning.Q_POWER)) if is_shared else 1.0


def weighted(strongest: Iterable[tuple[Term, Floats]]) -> Floats:
    """Terms by bins: each term's highest series, as it counts in Q."""
    return np.array([weight(term) * each.clip(0).astype(float) for term, each in strongest])


def terms_of(
    spans: list[Residuals], flatness: Floats, series: Series, terms: Iterable[Term]
) -> dict[Term, Floats]:
    """Each term by its own series: flows, node groups, origins, or the one network."""
    flows, groups = series.flow_columns, series.groups
    # A node with one flow is that flow, and must not count again at a node's weight.
    several = (groups.sizes > 1).astype(np.float32)
    filters, matched = series.filters, {}

    def values_of(term: Term) -> Floats:
        span = spans[term.span]
        if filters and (kind := filters.signatures.kinds.get(term.level)):
            if term.span not in matched:
                matched[term.span] = filters.rises(*span.measured(flows))
            rises = matched[term.span][..., kind]
            return rises if term.rose else -rises
        match term.level:
            case "consensus":
                votes = (span.relative if term.rose else span.fall)[..., flows]
                summed = groups.sum(votes.clip(-tuning.SIGNIFICANT, tuning.SIGNIFICANT))
                summed *= several / np.sqrt(groups.sizes.clip(1))
                if term.span == LONG and not term.rose:
                    # A node's flows often sag together. A drain is deep, and a ceiling flat.
                    summed *= span.lost(series.node_columns) * flatness
                return summed
            case "shift":
                return _shift(span, flows, groups.origins)
        own = span.rise if term.rose else span.fall
        if term.level == "node":
            return own[..., series.node_columns] * several
        return own[..., flows if term.level == "flow" else slice(-1, None)]

    return {term: values_of(term) for term in terms}


def _shift(short: Residuals, flows: slice, origins: Ends) -> Floats:
    """At each origin, the most unusual fall, with the rise that matches it best."""
    fall, change = short.fall[..., flows], short.change[..., flows]
    top = origins.reduce(np.maximum, fall)
    *bins, columns = np.unravel_index(np.flatnonzero(fall == origins.of_flows(top)), fall.shape)
    lost = np.zeros_like(top)
    np.maximum.at(lost, (*bins, origins.node[columns]), -change[*bins, columns])
    matches = _matches(short.relative[..., flows], change, origins.of_flows(lost + _TINY))
    best = origins.reduce(np.maximum, matches).clip(0)
    # However deep the fall, another flow's usual noise does not make it a shift.
    shift: Floats = np.sqrt(top.clip(0, tuning.SIGNIFICANT * best) * best)
    return shift


def _matches(rise: Floats, gained: Floats, lost: Floats) -> Floats:
    """Each flow's rise, as far as it is of the size that was lost."""
    gained = np.abs(gained)  # a flow that fell has a negative rise
    matches: Floats = np.minimum(gained, lost)
    matches /= np.maximum(gained, lost, out=gained)
    matches *= rise
    return matches


def shift_ends(short: Residuals, place: int, members: Ints) -> Ints:
    """Of one origin's flows in one bin of a period, the one that fell and the one that rose."""
    fall, rise, change = (
        each[0, place, members] for each in (short.fall, short.relative, short.change)
    )
    old = fall.argmax()
    return members[[old, _matches(rise, change, abs(change[old]) + _TINY).argmax()]]
