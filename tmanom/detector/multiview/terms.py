"""The terms of Q: each series' residual in its own noise, by level, direction and span."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.detector import tuning
from tmanom.detector.multiview.levels import LONG, SHORT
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
    if term.level == "shift":  # two series agree in it, so it counts in Q as two terms do
        return float(2 ** (1 / tuning.Q_POWER))
    if term.level == "network":
        return 1.0 if term.span == SHORT else tuning.DRIFT_WEIGHT
    if term.level == "flow" and term.span == SHORT:
        return tuning.BURST_WEIGHT
    return 1.0 if term.rose == (term.span == SHORT) else tuning.DRIFT_WEIGHT


class Residuals:
    """Of one span, with series on the last axis. A cell that was not measured is 0."""

    def __init__(self, error: Floats, bound: Floats, logs: Floats, noise: Floats) -> None:
        """Of an `error` about the expected `logs`, as far as it lies between 0 and `bound`.

        The bound keeps the end of an incident from looking like another. The arrays are used up.
        """
        zero = np.zeros(error.shape[-1], error.dtype)  # numpy is far slower with a plain 0
        np.minimum(error, np.maximum(bound, zero), out=error)
        np.maximum(error, np.minimum(bound, zero, out=bound), out=error)
        self._missing = np.isnan(error) if np.isnan(error.sum()) else False
        self._error = error if self._missing is False else np.nan_to_num(error, copy=False)
        self._expected = np.exp(logs, out=logs)
        self._spread = np.multiply(noise, self._expected, out=bound)
        self.change: Floats = np.exp(error)  # in noise units
        self.change -= 1
        self.change *= self._expected

    @cached_property
    def rise(self) -> Floats:
        """The change over the series' spread; a small series must also gain enough to matter."""
        return self._over_spread(self.change, tuning.RISE_FLOOR)

    @cached_property
    def relative(self) -> Floats:
        return self._over_spread(self.change, tuning.LOG_OFFSET)

    @cached_property
    def fall(self) -> Floats:
        """In logs, so that a series' last tenth counts as its first nine do."""
        fall = self._over_spread(self._error, tuning.LOG_OFFSET)
        fall *= self._expected
        return np.negative(fall, out=fall)

    def measured(self, columns: slice) -> tuple[Floats, Floats]:
        """Bins by `columns`: the change, NaN where it was not measured, and the spread."""
        change, spread = (
            each.reshape(-1, each.shape[-1])[:, columns]
            for each in (np.where(self._missing, np.nan, self.change), self._spread)
        )
        return change, spread

    def _over_spread(self, cells: Floats, floor: float) -> Floats:
        scale = self._spread + floor
        return np.divide(cells, scale, out=scale)


def terms_of(spans: list[Residuals], series: Series, terms: Iterable[Term]) -> dict[Term, Floats]:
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
            rises = matched[term.span].reshape(*span.change.shape[:-1], -1)[..., kind]
            return rises if term.rose else -rises
        own = span.rise if term.rose else span.fall
        match term.level:
            case "flow":
                return own[..., flows]
            case "node":
                return own[..., series.node_columns] * several
            case "network":
                return own[..., -1:]
            case "consensus":
                votes = (span.relative if term.rose else span.fall)[..., flows]
                summed: Floats = groups.sum(votes.clip(-tuning.SIGNIFICANT, tuning.SIGNIFICANT))
                summed *= several / np.sqrt(groups.sizes.clip(1))
                return summed
            case _:
                return _shift(span, flows, groups.origins)

    return {term: values_of(term) for term in terms}


def _shift(short: Residuals, flows: slice, origins: Ends) -> Floats:
    """At each origin, the most unusual fall, with the rise that matches it best."""
    fall, change = short.fall[..., flows], short.change[..., flows]
    top = origins.reduce(np.maximum, fall)
    lost = origins.reduce(np.minimum, change * (fall == origins.of_flows(top)))
    matches = _matches(short.relative[..., flows], change, origins.of_flows(-lost))
    shift: Floats = np.sqrt(top.clip(0) * origins.reduce(np.maximum, matches).clip(0))
    return shift


def _matches(rise: Floats, gained: Floats, lost: Floats) -> Floats:
    """Each flow's rise, as far as it is of the size that was lost."""
    matches: Floats = np.minimum(gained, lost).clip(0, np.inf)
    matches /= np.maximum(gained, lost).clip(_TINY, np.inf)
    matches *= rise
    return matches


def shift_ends(short: Residuals, place: int, members: Ints) -> Ints:
    """Of one origin's flows in one bin of a period, the one that fell and the one that rose."""
    fall, rise, change = (
        each[0, place, members] for each in (short.fall, short.relative, short.change)
    )
    old = fall.argmax()
    return members[[old, _matches(rise, change, -change[old]).argmax()]]
