"""Keys that have left their bounds, and the changes behind that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Bools, Ints
from tmanom.events.bins import Bin, Bins
from tmanom.events.change import Change, Comparison, Part
from tmanom.events.finders.habits import Bounds
from tmanom.events.finders.keys import Keys
from tmanom.events.memory import Spell
from tmanom.events.opening import past_of
from tmanom.events.rules.rule import Rules
from tmanom.events.usual import held, slots_a_day


class Crossing(NamedTuple):
    bounds: Bounds
    keys: Ints


class Crossings:
    def __init__(self, bins: Bins, bounds: Sequence[Bounds], keys: Keys, rules: Rules) -> None:
        self.by_row: dict[int, list[Crossing]] = defaultdict(list)
        self._outages: tuple[Crossing, Bools] | None = None
        for own in bounds:
            if own.measure not in bins.history.measures:
                continue
            is_beyond = _beyond(bins, own, keys)
            is_ever = is_beyond.any(axis=0)
            is_beyond, crossed = is_beyond[:, is_ever], own.keys[is_ever]
            has_lasted = held(is_beyond.astype(np.float32), own.bins, 1) > 0
            if own.rule is None:
                self._outages = Crossing(replace(own, bins=1), crossed), is_beyond[own.bins :]
            elif schedule := rules.rules[own.rule].schedule:
                has_lasted[own.bins :] &= schedule.holds(bins.stretch.traffic.times)[:, None]
            for row in due_rows(bins, has_lasted[own.bins - 1 :]):
                self.by_row[row].append(Crossing(own, crossed[has_lasted[own.bins + row]]))

    def dark_now(self, row: int) -> Crossing | None:
        """The nodes or links that are under their bounds in this bin, however briefly."""
        if self._outages is None or not (is_dark := self._outages[1][row]).any():
            return None
        bounds, keys = self._outages[0]
        return Crossing(bounds, keys[is_dark])


def _beyond(bins: Bins, bounds: Bounds, keys: Keys) -> Bools:
    """Bins by keys, from `bounds.bins` before the first."""
    end = bins.stretch.traffic.end
    stretch = bins.history.between(bins.start - bounds.bins * bins.step, end)
    rates = keys.rates(stretch.cells(bounds.measure), bounds.keys)
    slots = (stretch.clock % 1 * len(bounds.rates)).astype(np.intp)
    is_beyond = np.zeros((bounds.bins + len(bins), len(bounds.keys)), bool)
    passes = np.greater if bounds.sign > 0 else np.less
    is_beyond[-len(rates) :] = passes(rates, bounds.rates.astype(np.float32)[slots])
    return is_beyond


def due_rows(bins: Bins, holds: Bools) -> list[int]:
    """Where a condition begins to hold for any column, and each half hour while it does.

    `holds` has one more row before the bins. Asking again lets a change be told late, as when
    a wider event that had it has closed.
    """
    slots, clock = slots_a_day(bins.step), bins.stretch.clock
    step_days = bins.step.total_seconds() / 86_400
    is_new_slot = np.floor(clock * slots) != np.floor((clock - step_days) * slots)
    is_due = (holds[1:] & (~holds[:-1] | is_new_slot[:, None])).any(axis=1)
    return np.flatnonzero(is_due).tolist()


def onset(now: Bin, columns: Ints, bounds: Bounds, spells: Sequence[Spell]) -> Bin:
    """The bin since which these columns have had most of their present change."""
    latest = now.row + 1 - bounds.bins
    past = past_of(now, columns, bounds.measure, ())
    rows = np.flatnonzero(past.clock < now.bins[latest].clock)
    rates, usual = past.rates[rows], past.usual_at(past.clock[rows])
    observed = float(np.nansum(now.observed(bounds.measure)[columns]))
    if bounds.sign < 0:
        is_told = usual > now.limits.idle_share * usual.max(initial=0)
        left = min(observed / (past.usual or np.inf), 1)
        has_it = rates <= usual * (1 - now.limits.onset_share * (1 - left))
    else:
        is_told = np.ones(len(rows), bool)
        has_it = rates - usual >= now.limits.onset_share * (observed - past.usual)
    is_told &= ~np.isnan(rates)
    last_normal = max(np.flatnonzero(is_told & ~has_it), default=-1)
    first = min(
        np.flatnonzero((is_told & has_it)[last_normal + 1 :]) + last_normal + 1, default=len(rows)
    )
    flows = now.columns.named(columns[:: max(1, len(columns) // 8)])
    ends = [
        now.row - (now.start - spell.end) // now.bins.step
        for spell in spells
        if spell.sign == bounds.sign and all(map(spell.place.holds, flows))
    ]
    return now.bins[min(max([latest - int(len(rows) - first), *ends]), latest)]


def compared(now: Bin, began: Bin, columns: Ints, bounds: Bounds) -> Comparison:
    """Against the rates before `began` if the change came at once, and else against other days."""
    measure, spread = bounds.measure, now.forecast()[1] * (bounds.measure == "bits")
    sudden = Comparison.of(now, measure, began.recent(measure), spread, is_sudden=True)
    slow = Comparison.of(now, measure, now.on_other_days(measure), spread, is_sudden=False)
    step, whole = (seen.size(columns, bounds.sign) for seen in (sudden, slow))
    return sudden if step > now.limits.sudden_share * whole or bounds.is_fixed else slow


def on_own_scale(
    now: Bin, crossing: Crossing, keys: Keys, spells: Sequence[Spell]
) -> Iterator[Change]:
    """A change for each key; or one for all, if many single flows or series have it."""
    bounds, threshold = crossing.bounds, crossing.bounds.threshold
    parts = [
        Part(
            keys.place(key), bounds.sign, keys.members(key), threshold=threshold, pause=bounds.pause
        )
        for key in crossing.keys.tolist()
    ]
    singles = [part for part in parts if len(part.columns) == 1]
    is_many = len(singles) >= now.limits.many_places
    sets = [[part] for part in parts if not is_many or len(part.columns) > 1]
    for together in [singles, *sets] if is_many else sets:
        columns = np.concatenate([part.columns for part in together])
        began = (
            now.bins[now.row + 1 - bounds.bins]
            if bounds.is_fixed
            else onset(now, columns, bounds, spells)
        )
        seen = compared(now, began, columns, bounds)
        lead, *others = sorted(together, key=lambda part: -seen.size(part.columns, part.sign))
        location = replace(lead.place, also=tuple(part.place for part in others))
        own = [lead]
        if others:
            place = replace(others[0].place, also=location.also[1:])
            rest = columns[columns != lead.columns[0]]
            own.append(lead._replace(place=place, columns=rest, is_pooled=True))
        yield Change(
            location=location,
            parts=tuple(own),
            seen=seen,
            began=began,
            is_watched=bounds.rule is not None,
            is_given=bounds.is_fixed,
        )
