"""From a change to the sides that are followed, if its place has really changed."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events import severity
from tmanom.events.baseline import Baseline, Past
from tmanom.events.bins import Bin
from tmanom.events.change import Change, Part
from tmanom.events.event import SILENT_KINDS, Repeat, Side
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
    """None if it is no real change. Of a sudden move, one real side bears out the other."""
    sides, are_real, repeats = [], [], []
    is_borne_out = change.is_move and change.seen.is_sudden
    for part in change.parts:
        lead = _lead(change, part)
        here = [spell for spell in spells if spell.place.holds(lead)]
        earlier = [spell for spell in here if _is_repeated(spell, change, part)]
        side, is_real = _side(change, part, here, earlier)
        if side is not None and (is_real or is_borne_out):
            sides.append(side)
            are_real.append(is_real)
            repeats.append(len(earlier))
        elif change.is_move or part is change.parts[0]:
            return None
    return Opening(tuple(sides), min(repeats)) if any(are_real) else None


def _is_repeated(spell: Spell, change: Change, part: Part) -> bool:
    """Whether the same has come and gone before."""
    is_alike = (spell.sign, spell.is_move) == (part.sign, change.is_move)
    is_as_wide = (spell.place.scope == "network") == (part.place.scope == "network")
    is_here = spell.measure == change.seen.measure and part.place.holds(spell.lead)
    return spell.has_gone and is_alike and is_as_wide and is_here


def _lead(change: Change, part: Part) -> Flow:
    sizes = part.sign * change.seen.gap[part.columns] if change.kind not in SILENT_KINDS else None
    weights = change.seen.reference[part.columns] if sizes is None else sizes
    return change.began.columns.flows[int(part.columns[weights.argmax()])]


def past_of(began: Bin, columns: Ints, measure: Measure, left_out: Sequence[Spell]) -> Past:
    stretch = began.history.learned_by(began.start)
    rates = stretch.sum(columns, measure)
    before = stretch.row_at(began.start)
    if before > 0 and np.isnan(rates[:before]).all():  # what has never had a value was idle
        rates = np.where(stretch.traffic.present, np.nan_to_num(rates), np.nan)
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


def _side(
    change: Change, part: Part, spells: Sequence[Spell], earlier: Sequence[Spell]
) -> tuple[Side | None, bool]:
    """With whether it has really changed."""
    seen, began, sign = change.seen, change.began, part.sign
    columns, measure, is_silent = part.columns, seen.measure, change.kind in SILENT_KINDS
    if not is_silent:
        columns = columns[~np.isnan(seen.now.observed(measure)[columns])]
    has_past = len(columns) and len(began.history.learned_by(began.start).clock)
    if not has_past or (sign > 0 and _is_return(change, part, spells)):
        return None, False
    # The end of a change the other way is no change, and a long event is not what is usual.
    left_out = [spell for spell in spells if spell.sign != sign or spell.end - spell.start > DAY]
    past = past_of(began, columns, measure, left_out)
    level = reference = float(seen.reference[columns].sum())
    if not change.is_given:
        level = past.level(sign, reference if seen.is_sudden else None)
    baseline = past.baseline(level, sign, is_watched=change.is_watched)
    is_real = change.is_given or _is_real(change, past, baseline, columns, sign)
    if change.is_move and seen.is_sudden:  # what ran just before was no passing burst or dip
        baseline = past.baseline(level := reference, sign)
    elif not is_real:
        return None, False

    critical_size, repeat = None, None
    if not is_silent:
        critical = (
            partial(severity.critical_loss, change, part, past, level)
            if sign < 0
            else partial(severity.critical_gain, change, part, _highest(change, part, spells))
        )
        critical_size = size if (size := critical(0)) < np.inf else None
        if critical_size and earlier:
            worse = began.limits.much_worse
            size = critical(worse * max(spell.size for spell in earlier))
            longest = max(spell.end - spell.start for spell in earlier)
            repeat = Repeat(size if size < np.inf else None, began.start + worse * longest)

    parts = seen.reference[columns] if is_silent else (sign * seen.gap[columns]).clip(0)
    before = {name: np.nan_to_num(began.recent(name)[columns]) for name in began.bins.measures}
    before[measure] = level * shares_of(seen.reference[columns])
    side = Side(
        place=part.place,
        measure=measure,
        sign=sign,
        flows=began.columns.named(columns),
        before=before,
        parts=shares_of(parts),
        baseline=baseline,
        is_whole=part.place.scope in _WHOLE and not (change.is_move or is_silent),
        is_pooled=part.is_pooled,
        pause=part.pause,
        threshold=part.threshold,
        critical_size=critical_size,
        repeat=repeat,
    )
    return side, is_real


def _highest(change: Change, part: Part, spells: Sequence[Spell]) -> float | None:
    """The highest half hour of the node that takes a rise, outside its earlier ones."""
    stretch = change.began.history.learned_by(change.began.start)
    carried = stretch.sum(severity.receiver(change, part), change.seen.measure)
    carried = _without(carried, stretch, [spell for spell in spells if spell.sign > 0])
    return severity.highest_half_hour(carried, stretch.clock, change.began)


def _is_return(change: Change, part: Part, spells: Sequence[Spell]) -> bool:
    """Whether it only undoes a fall that has outlasted the history, and so set what is usual."""
    began, gain = change.began, change.seen.size(part.columns, 1)
    return any(
        (spell.sign, spell.measure) == (-1, change.seen.measure)
        and spell.end - spell.start > max(began.history.span - DAY, DAY)
        and began.start - spell.end < DAY
        and gain < began.limits.much_worse * spell.size
        for spell in spells
    )


def _is_real(change: Change, past: Past, baseline: Baseline, columns: Ints, sign: int) -> bool:
    """Whether the place itself has changed, and not only what the detector expects of it."""
    seen, now, limits = change.seen, change.seen.now, change.began.limits
    expected = float(baseline.at(np.array(now.clock)))
    noise = np.clip(
        past.usual_step(sign), limits.least_change * expected, limits.most_noise * expected
    )
    least = max(limits.real_share * seen.size(columns, sign), float(noise))
    if sign < 0:
        if min(baseline.level, expected) <= baseline.idle:
            return False  # it is idle by habit at this hour
        least = min(least, limits.deep_loss * expected)  # an outage may cut a burst short

    def size_over(span: timedelta) -> float:
        rates = now.history.between(now.end - max(span, now.bins.step), now.end)
        return sign * (float(np.nanmedian(rates.sum(columns, seen.measure))) - expected)

    if seen.is_doubtful:
        least = max(least, min(baseline.rare, limits.deep_loss * expected))
    if (size := size_over(now.bins.step)) <= least:
        return False
    if seen.is_sudden:
        return size > limits.deep_loss * expected or size_over(limits.small_span) > least
    if change.began is now:
        size = size_over(limits.slow_span)
    nearly = expected + sign * limits.ordinary_share * size
    is_beyond = size > baseline.margin * expected / (baseline.level or 1)
    return is_beyond and not past.is_ordinary(nearly, sign, now.clock)


def shares_of(amounts: Floats) -> Floats:
    total = amounts.sum(dtype=float)
    shares: Floats = amounts / total if total > 0 else np.full(len(amounts), 1 / len(amounts))
    return shares
