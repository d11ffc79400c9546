"""Incidents that anyone would want a page for, and whether each was paged well.

A page is an event that was ever critical.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.events.event import Event
from tmanom.study.incidents import Incident
from tmanom.study.subtle import draw
from tmanom.traffic.matrix import TrafficMatrix

PAGING_MINUTES = {
    "outage": (60, 480),
    "partial-return": (180, 480),
    "flapping": (120, 300),
    "short-flood": (45, 180),
    "long-flood": (480, 960),
    "collapse": (60, 480),
}
_MIN_NODE_SHARE = 0.01  # of the total: nobody is woken for a smaller node unless it is watched
_STEADY_FLOOR = 1 / 3  # of its median, which a steady node keeps in 95% of the bins
_OUTAGE_KEEPS = (0, 0.05)
_RETURNS_TO = (0.15, 0.4)  # after the first third of a partial return
_FLAP_MINUTES = (10, 30)  # down, and then as long up
_FLOOD_ADDS = (2, 5)  # times the node's busiest hour
_COLLAPSE_KEEPS = (0.2, 0.55)

_PAGE_WITHIN = pd.Timedelta(minutes=30)  # of the start
_CLOSE_WITHIN = pd.Timedelta(hours=1)  # of the end, either way
_CRITICAL_UNTIL = 0.8  # of the incident's length


class PagingChanges:
    """What each kind would add to `traffic`, bins by flows; zeros if no node suits it."""

    def __init__(
        self, history: TrafficMatrix, ends: tuple[Ints, Ints], rng: np.random.Generator
    ) -> None:
        self.history, self.rng = history, rng
        self.origins, self.destinations = ends

    def of(self, kind: str, traffic: Floats) -> Floats:
        rng, bins = self.rng, len(traffic)
        if kind == "collapse":
            return (rng.uniform(*_COLLAPSE_KEEPS) - 1) * traffic
        if kind in ("short-flood", "long-flood"):
            return np.tile(self._flood(), (bins, 1))
        kept = np.full(bins, rng.uniform(*_OUTAGE_KEEPS))
        if kind == "partial-return":
            kept[bins // 3 :] = rng.uniform(*_RETURNS_TO)
        elif kind == "flapping":
            spell = self.history.bins_in(f"{rng.integers(*_FLAP_MINUTES, endpoint=True)}min")
            kept[np.arange(bins) // spell % 2 == 1] = 1
        ends = self.origins if rng.integers(2) else self._receivers
        node = draw(self._is_steady(self._node_rates(ends)), rng)
        change: Floats = (kept[:, None] - 1) * traffic * node[ends]
        return change

    @cached_property
    def _receivers(self) -> Ints:
        """Each flow's destination. Plain series share theirs, so there each is its own."""
        return self.destinations if self.destinations.any() else self.origins

    def _flood(self) -> Floats:
        rates = self._node_rates(self._receivers)
        node = draw(self._is_steady(rates), self.rng)
        busiest = rates.rolling(self.history.bins_in("1h"), min_periods=1).median().max().to_numpy()
        weights = node[self._receivers] * self.rng.lognormal(0, 0.5, len(self._receivers))
        size = self.rng.uniform(*_FLOOD_ADDS) * busiest[node].sum()
        added: Floats = size * weights / (weights.sum() or 1)
        return added

    def _node_rates(self, ends: Ints) -> pd.DataFrame:
        """The history's measured bins by nodes."""
        measured = np.nan_to_num(self.history.values[self.history.present])
        return pd.DataFrame([np.bincount(ends, rates) for rates in measured])

    def _is_steady(self, rates: pd.DataFrame) -> Bools:
        usual = rates.median()
        is_large = usual > _MIN_NODE_SHARE * self.history.usual_total
        return np.asarray(is_large & (rates.quantile(0.05) > _STEADY_FLOOR * usual))


class Paging(NamedTuple):
    """What a person on call was told of one incident."""

    in_time: bool  # a page came within half an hour
    once: bool
    ended_truly: bool  # it stayed critical, and closed as recovered when the incident ended

    @property
    def is_right(self) -> bool:
        return all(self)


def pages_among(events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event.critical_start is not None]


def judge_paging(
    incident: Incident, events: Sequence[Event], untouched: Sequence[Event], step: pd.Timedelta
) -> Paging:
    """Any new page from the incident's start until an hour after its end counts as its own."""
    anyway = {(page.id, page.critical_start) for page in pages_among(untouched)}
    closing = max(_CLOSE_WITHIN, step)
    pages = {
        page: page.critical_start
        for page in events
        if page.critical_start is not None
        and (page.id, page.critical_start) not in anyway
        and incident.start <= page.critical_start < incident.end + closing
    }
    there = [page for page in pages if _is_at(page, incident)]
    if not there:
        return Paging(in_time=False, once=False, ended_truly=False)
    # The incident may also put off or bring on a real page elsewhere, which is not its own.
    real = {page.id for page in pages_among(untouched)}
    elsewhere = [page for page in pages if page not in there and page.id not in real]
    first = min(there, key=pages.__getitem__)
    critical_until = incident.start + _CRITICAL_UNTIL * (incident.end - incident.start)
    return Paging(
        in_time=pages[first] - incident.start <= max(_PAGE_WITHIN, step),
        once=len(there) == 1 and not elsewhere,
        ended_truly=first.outcome == "recovered"
        and abs(first.end - incident.end) <= closing
        and (first.critical_end or first.end) >= critical_until,
    )


def _is_at(page: Event, incident: Incident) -> bool:
    """From link loads alone, a page may name no flow."""
    return not page.flows or any(culprit.flow in incident.flows for culprit in page.flows)
