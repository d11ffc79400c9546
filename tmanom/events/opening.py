"""From a change to the sides that are followed, if its place has really changed."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events import severity
from tmanom.events.baseline import Baseline, Past
from tmanom.events.bins import Bin
from tmanom.events.change import Change, Part
from tmanom.events.event import SILENT_KINDS, Side
from tmanom.events.history import Stretch
from tmanom.events.memory import Spell
from tmanom.events.parameters import DAY
from tmanom.traffic.matrix import Flow
from tmanom.traffic.measures import Measure

_WHOLE = ("network", "origin", "destination")


class Opening(NamedTuple):
    sides: tuple[Side, ...]
    repeats: int  # how often the same has come and gone before


def sides_of(change: Change, spells: Sequence[Spell]) -> Opening | None:
    """None if it is no real change."""
    sides, repeats = [], []
    for part in change.parts:
        lead = _lead(change, part)
        here = [spell for spell in spells if spell.place.holds(lead)]
        earlier = [
            spell.size
            for spell in here
            if spell.has_gone
            and (spell.sign, spell.is_move) == (part.sign, change.is_move)
            and spell.measure == change.seen.measure
            and part.place.holds(spell.lead)
            and (spell.place.scope == "network") == (part.place.scope == "network")
        ]
        repeat = change.began.limits.much_worse * max(earlier, default=0)
        if (side := _side(change, part, here, repeat)) is not None:
            sides.append(side)
            repeats.append(len(earlier))
        elif change.is_move or part is change.parts[0]:
            return None
    return Opening(tuple(sides), min(repeats))


def _lead(change: Change, part: Part) -> Flow:
    sizes = part.sign * change.seen.gap[part.columns] if change.kind not in SILENT_KINDS else None
    weights = change.seen.reference[part.columns] if sizes is None else sizes
    return change.began.columns.flows[int(part.columns[weights.argmax()])]


def past_of(began: Bin, columns: Ints, measure: Measure, left_out: Sequence[Spell]) -> Past:
    stretch = began.history.learned_by(began.start)
    rates = stretch.sum(columns, measure)
    kept = _without(rates, stretch, left_out)
    # The last week must leave at least a day to learn from.
    if np.count_nonzero(~np.isnan(kept)) >= began.history.bins_in(DAY):
        rates = kept
    return Past(rates, stretch.clock, began.clock, began.bins.step, began.limits)


def _without(rates: Floats, stretch: Stretch, spells: Sequence[Spell]) -> Floats:
    kept = rates.copy()
    for spell in spells:
        kept[max(stretch.row_at(spell.start), 0) : max(stretch.row_at(spell.end), 0)] = np.nan
    return kept


def _side(change: Change, part: Part, spells: Sequence[Spell], repeat: float) -> Side | None:
    seen, began, sign = change.seen, change.began, part.sign
    columns, measure = part.columns, seen.measure
    is_silent = change.kind in SILENT_KINDS
    if not is_silent:
        columns = columns[~np.isnan(seen.now.observed(measure)[columns])]
    if not len(columns) or not len(began.history.learned_by(began.start).clock):
        return None
    # The end of a change the other way is no change, and a long event is not what is usual.
    left_out = [spell for spell in spells if spell.sign != sign or spell.end - spell.start > DAY]
    past = past_of(began, columns, measure, left_out)
    reference, gap = float(seen.reference[columns].sum()), seen.size(columns, sign)
    level = (
        reference if change.is_given else past.level(sign, reference if seen.is_sudden else None)
    )
    size = gap - sign * (level - reference)
    baseline = past.baseline(level, sign)
    if not change.is_given and not _is_real(change, past, baseline, sign, level + sign * size, gap):
        return None

    if change.is_move and seen.is_sudden and level != reference:
        # The other side bears out that what ran just before was no passing burst.
        baseline = past.baseline(level := reference, sign)

    critical: float | None = None
    if sign < 0 and not is_silent:
        critical = severity.critical_loss(change, part, past, level, repeat)
    elif sign > 0:
        stretch = began.history.learned_by(began.start)
        carried = stretch.sum(severity.receiver(change, part), measure)
        carried = _without(carried, stretch, [spell for spell in spells if spell.sign > 0])
        highest = severity.highest_half_hour(carried, began.bins.step / timedelta(minutes=1))
        critical = severity.critical_gain(change, part, highest, repeat)

    parts = seen.reference[columns] if is_silent else (sign * seen.gap[columns]).clip(0)
    before = {name: np.nan_to_num(began.recent(name)[columns]) for name in began.bins.measures}
    before[measure] = level * shares_of(seen.reference[columns])
    return Side(
        place=part.place,
        measure=measure,
        sign=sign,
        flows=began.columns.named(columns),
        before=before,
        parts=shares_of(parts),
        baseline=baseline,
        is_whole=part.place.scope in _WHOLE and not (change.is_move or is_silent),
        is_pooled=part.is_pooled,
        threshold=part.threshold,
        critical_size=critical,
    )


def _is_real(
    change: Change, past: Past, baseline: Baseline, sign: int, rate: float, claimed: float
) -> bool:
    """Whether the place itself has changed, and not only what the detector expects of it."""
    limits, level = change.began.limits, baseline.level
    if sign * (rate - level) <= limits.real_share * max(claimed, 0):
        return False
    if sign < 0 and level <= limits.idle_share * baseline.week.max():
        return False  # it is idle by habit at this hour
    if change.seen.is_sudden:
        return True
    if change.began is change.seen.now:
        rate = past.lately(rate)
    return sign * (rate - level) > baseline.margin and not past.is_ordinary(
        rate + limits.calm_rest * (level - rate), sign
    )


def shares_of(amounts: Floats) -> Floats:
    total = amounts.sum(dtype=float)
    shares: Floats = amounts / total if total > 0 else np.full(len(amounts), 1 / len(amounts))
    return shares
