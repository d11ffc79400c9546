"""Rates from cumulative counters, which restart, wrap, and read too low for a poll or several.

Polls come sorted by flow and then by time. Interval `i` runs from poll `i` to poll `i + 1`.
"""

import logging

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.errors import InputError, UsageError
from tmanom.ingest.flags import use
from tmanom.ingest.grid.steps import SECOND
from tmanom.ingest.notes import note_once
from tmanom.ingest.options import ReadOptions
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.matrix import TrafficMatrix

_MAX_INTERVAL_STEPS = 1.5  # a longer interval has a missed poll in it
_MAX_DIP_POLLS = 12  # a counter that stays low for longer has restarted
_MAX_ORDINARY_RISE = 1.5  # times the rise before a fall; the return from a dip is at least 2
_MAX_JUMP = 10  # times a flow's other rises; a larger one that rests on one poll is false
_MAX_WRAPPED_RISE = 4  # times the usual rise; past this, a fall to near 0 is a restart
_NEAR_ZERO = 0.01  # of the rise that a wrap would mean: so few wraps land this low
_SAME_RISE = 0.01  # relative difference
_MIN_RISES = 12  # rates may well rise for fewer bins without a fall
_MIN_INTERVALS, _MAX_FALLING_SHARE = 20, 0.25  # rates, unlike counters, fall every other bin


def counter_rates(
    times: Ints, columns: Ints, counts: Floats, step: int, bits: int | None, name: str
) -> Floats:
    """The rise a second from each poll to the next of its flow; NaN where that is not known."""
    use("counter_bits")
    if bits not in (None, 32, 64):
        raise UsageError(f"--counter-bits: counters have 32 or 64 bits, not {bits}.")
    follows = np.diff(columns) == 0
    rises = np.where(follows, np.diff(counts), np.nan)
    if bits:
        rises = _unwrapped(rises, columns, counts, 2.0**bits, name)
    elif (rises < 0).any():
        _hint_at_wraps(rises, columns, counts, name)
    _check_cumulative(rises, columns, counts, name)
    is_false = _in_dip(rises, columns, counts) | _from_false_zero(rises, columns, counts)
    is_false |= _to_false_peak(rises)
    intervals = np.diff(times)
    missed = follows & (intervals > _MAX_INTERVAL_STEPS * step)
    if (falls := np.count_nonzero(rises < 0)) or is_false.any() or missed.any():
        note_once(
            logging.INFO,
            "%s: rates are unknown across %d counter resets, %d false rises and %d missed polls.",
            *(name, falls, is_false.sum(), missed.sum()),
        )
    is_known = (rises >= 0) & ~is_false & ~missed
    rates = np.full(len(counts), np.nan)
    rates[:-1][is_known] = rises[is_known] / intervals[is_known] * SECOND
    return rates


def _unwrapped(rises: Floats, columns: Ints, counts: Floats, modulus: float, name: str) -> Floats:
    """`rises` across wraps. The falls that remain are restarts and dips."""
    fits, usual = _fits(columns, counts, modulus), _usual_rises(rises, columns, counts)
    if not fits.all():
        note_once(
            logging.WARNING,
            "%s: some counters are too large for --counter-bits, so their falls count as resets.",
            name,
        )
    wrapped, after = rises + modulus, counts[1:]
    limit = _MAX_WRAPPED_RISE * usual
    is_restart = (wrapped > limit) & (after <= np.fmax(limit, _NEAR_ZERO * wrapped))
    # A poll of exactly 0 is nearly always false, and it may hide a wrap on either side.
    is_steady = np.isclose(np.where(rises < 0, wrapped, rises), usual, rtol=_SAME_RISE)
    is_wrap = fits & (rises < 0) & ~is_restart & ((after > 0) | is_steady)
    fell_to_zero = np.roll((rises < 0) & (after == 0), 1)
    hides_wrap = fits & fell_to_zero & (rises > 0) & ~is_steady
    return np.where(is_wrap, wrapped, np.where(hides_wrap, np.nan, rises))


def _hint_at_wraps(rises: Floats, columns: Ints, counts: Floats, name: str) -> None:
    modulus = 2.0**32
    limit = _MAX_WRAPPED_RISE * _usual_rises(rises, columns, counts)
    could_wrap = _fits(columns, counts, modulus) & (rises < 0) & (counts[1:] > 0)
    if (could_wrap & (rises + modulus <= limit)).any():
        note_once(
            logging.WARNING,
            "%s: its counters fall as those of 32 bits do when they wrap, and those bins are "
            "missing. If they have 32 bits, give --counter-bits 32.",
            name,
        )


def _fits(columns: Ints, counts: Floats, modulus: float) -> Bools:
    """The intervals of flows whose counter stays below `modulus`."""
    return ~np.isin(columns[:-1], columns[counts >= modulus])


def _usual_rises(rises: Floats, columns: Ints, counts: Floats) -> Floats:
    """Each flow's median rise or, during a burst, the one before; NaN where there is neither."""
    sound = pd.Series(np.where((rises >= 0) & (counts[:-1] > 0), rises, np.nan).astype(float))
    flows = sound.groupby(columns[:-1])
    return np.asarray(np.fmax(flows.transform("median"), flows.shift()))


def _check_cumulative(rises: Floats, columns: Ints, counts: Floats, name: str) -> None:
    """One reboot makes every flow fall once, so only the falls after a flow's first count."""
    falling = columns[1:][(rises < 0) & (counts[1:] > 0)]
    measured = columns[1:][~np.isnan(rises)]
    falls, intervals = (np.count_nonzero(np.diff(each) == 0) for each in (falling, measured))
    if intervals >= _MIN_INTERVALS and falls > _MAX_FALLING_SHARE * intervals:
        raise InputError(
            f"{name}: the values fall too often to be counters. Leave out --counters, "
            "or give --counter-bits 32 if they wrap."
        )


def _in_dip(rises: Floats, columns: Ints, counts: Floats) -> Bools:
    """The intervals after a fall that is undone in one jump, and those of a dip not yet over."""
    positions = np.arange(len(rises))
    # The fall, or the change of flow, that each interval comes after.
    fall = np.maximum.accumulate(np.where(rises >= 0, 0, positions))
    is_low = (rises[fall] < 0) & (rises >= 0) & (counts[:-1] < counts[fall])
    is_recent = positions - fall <= _MAX_DIP_POLLS
    # After a wrap, or the restart of a small counter, an ordinary rise may undo the fall too.
    before = pd.Series(np.where(rises >= 0, rises, np.nan)).groupby(columns[:-1]).ffill()
    is_jump = (rises >= -rises[fall]) & ~(rises <= _MAX_ORDINARY_RISE * before.to_numpy()[fall])
    returns = is_low & is_jump & (is_recent | (counts[:-1] == 0))
    is_last = np.isnan(np.append(rises[1:], np.nan))
    is_open = is_low & is_last & is_recent & (counts[1:] == 0)
    return np.asarray(is_low & np.isin(fall, fall[returns | is_open]))


def _from_false_zero(rises: Floats, columns: Ints, counts: Floats) -> Bools:
    """The intervals from polls of 0, where a flow leaves 0 by a jump that it never nears again.

    Such a dip may have begun before the first poll, so there is no fall to show for it.
    """
    from_zero = (counts[:-1] == 0) & (rises >= 0)
    if not from_zero.any():
        return np.asarray(from_zero)
    flows = columns[:-1]
    others = pd.Series(np.where((rises > 0) & ~from_zero, rises, 0).astype(float)).groupby(flows)
    has_others = np.bincount(columns)[flows] > 2
    is_jump = from_zero & has_others & (rises > _MAX_JUMP * others.transform("max").to_numpy())
    runs = np.cumsum(~from_zero)
    return np.asarray(from_zero & np.isin(runs, runs[is_jump]))


def _to_false_peak(rises: Floats) -> Bools:
    """The intervals up to one poll that reads far too high, after which the counter carries on."""
    net = rises + np.append(rises[1:], np.nan)
    return np.asarray((net > 0) & (rises > _MAX_JUMP * net))


def warn_of_counters(traffic: TrafficMatrix, options: ReadOptions, name: str) -> None:
    """Counters that were read as rates give events of no meaning."""
    if options.counters:
        return
    steps = np.diff(traffic.values[-10 * _MIN_RISES :], axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    only_rises = (rises >= _MIN_RISES) & (falls == 0)
    if only_rises.sum() > (falls > 0).sum():
        note_once(
            logging.WARNING,
            "%s: its values only rise, as those of %s do. If they are counters, give --counters.",
            *(name, in_words(traffic.flows[int(only_rises.argmax())])),
        )
