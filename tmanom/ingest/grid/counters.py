"""Rates from cumulative counters, which restart, wrap, and read too low for a poll or several.

Polls come sorted by flow and then by time. Interval `i` runs from poll `i` to poll `i + 1`.
"""

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Floats, Ints
from tmanom.errors import UsageError
from tmanom.ingest.context import Context
from tmanom.ingest.grid.steps import SECOND
from tmanom.traffic.matrix import TrafficMatrix

_MAX_INTERVAL_STEPS = 1.5  # a longer interval has a missed poll in it
_MAX_DIP_POLLS = 12  # a counter that stays low for longer has restarted
_MAX_ORDINARY_RISE = 1.5  # times the rise before a fall; the return from a dip is at least 2
_MAX_JUMP = 10  # times a flow's other rises; a larger one that rests on one poll is false
_MAX_WRAPPED_RISE = 4  # times the usual rise; past this, a fall to near 0 is a restart
_NEAR_ZERO = 0.01  # of the rise that a wrap would mean: so few wraps land this low
_SAME_RISE = 0.01  # relative difference
_FULL_32 = 2.0**32
_MAX_GUESSED_WRAP = 2  # times the usual rise, for a fall to show that counters have 32 bits
_MIN_CATCH_UP, _MAX_CATCH_UP = 0.7, 2  # times what the repeated polls would have counted
_STEADY = 0.25  # relative difference
_MIN_INTERVALS, _MAX_FALLING_SHARE = 20, 0.25  # rates, unlike counters, fall every other bin

# What shows that values which were read as rates are counters.
_SAMPLE_FLOWS = 50
_MIN_BINS, _MIN_RISES = 48, 12  # rates may well rise for fewer without a fall
_MAX_DIPS, _MAX_RESTARTS = 0.02, 0.1  # shares of the steps
_MIN_VARIATION = 0.01  # of the steps; a straight line has less
_MIN_PERSISTENCE = -0.25  # the steps' autocorrelation; noise on a line has -0.5
_MAX_LIKELY_RATE = 1e13  # of one series, in its own unit; a straight line above is a counter
_MIN_BRIEF_RISES, _MIN_BRIEF_TOTAL = 5, 20  # in a few hours: of each series, and of all
_MAX_BRIEF_GROWTH = 0.005  # of its value, in a bin; a rate that grows so slowly also falls
_QUANTILES = np.linspace(0, 1, 5)  # a counter that wraps fills its range evenly
_NEAR_END, _MAX_UNEVENNESS = 0.05, 0.12  # shares of that range


def counter_rates(
    times: Ints, columns: Ints, counts: Floats, step: int, context: Context
) -> Floats:
    """The rise a second from each poll to the next of its flow; NaN where that is not known."""
    context.use("counter_bits")
    bits = context.options.counter_bits
    if bits not in (None, 32, 64):
        raise UsageError(f"--counter-bits: counters have 32 or 64 bits, not {bits}.")
    follows = np.diff(columns) == 0
    rises = np.where(follows, np.diff(counts), np.nan)
    if not bits and (rises < 0).any() and _wrap_at_32_bits(rises, columns, counts):
        context.inform("its counters wrap as those of 32 bits do, and are read as such.")
        bits = 32
    if bits:
        rises = _unwrapped(rises, columns, counts, 2.0**bits)
    _check_cumulative(rises, columns, counts, context)
    is_false = _in_dip(rises, columns, counts) | _from_false_zero(rises, columns, counts)
    is_false |= _to_false_peak(rises) | from_cached_polls(rises)
    intervals = np.diff(times)
    missed = follows & (intervals > _MAX_INTERVAL_STEPS * step)
    if (falls := np.count_nonzero(rises < 0)) or is_false.any() or missed.any():
        note = "rates are unknown across %d counter resets, %d false readings and %d missed polls."
        context.inform(note, falls, is_false.sum(), missed.sum())
    is_known = (rises >= 0) & ~is_false & ~missed
    rates = np.full(len(counts), np.nan)
    rates[:-1][is_known] = rises[is_known] / intervals[is_known] * SECOND
    return rates


def _unwrapped(rises: Floats, columns: Ints, counts: Floats, modulus: float) -> Floats:
    """`rises` across wraps. The falls that remain are restarts and dips."""
    fits, usual = _fits(columns, counts, modulus), _usual_rises(rises, columns, counts)
    wrapped, after = rises + modulus, counts[1:]
    limit = _MAX_WRAPPED_RISE * usual
    is_restart = (wrapped > limit) & (after <= np.fmax(limit, _NEAR_ZERO * wrapped))
    # A poll of exactly 0 is nearly always false, and it may hide a wrap on either side.
    is_steady = np.isclose(np.where(rises < 0, wrapped, rises), usual, rtol=_SAME_RISE)
    is_wrap = fits & (rises < 0) & ~is_restart & ((after > 0) | is_steady)
    fell_to_zero = np.roll((rises < 0) & (after == 0), 1)
    hides_wrap = fits & fell_to_zero & (rises > 0) & ~is_steady
    return np.where(is_wrap, wrapped, np.where(hides_wrap, np.nan, rises))


def _wrap_at_32_bits(rises: Floats, columns: Ints, counts: Floats) -> bool:
    """Whether most falls of the counters that are so small lead on by a usual rise."""
    falls = _fits(columns, counts, _FULL_32) & (rises < 0) & (counts[1:] > 0)
    ratios = (rises + _FULL_32) / np.fmax(_usual_rises(rises, columns, counts), 1)
    return bool((falls & (ratios <= _MAX_GUESSED_WRAP)).sum() > falls.sum() / 2)


def _fits(columns: Ints, counts: Floats, modulus: float) -> Bools:
    """The intervals of flows whose counter stays below `modulus`."""
    return ~np.isin(columns[:-1], columns[counts >= modulus])


def _usual_rises(rises: Floats, columns: Ints, counts: Floats) -> Floats:
    """Each flow's median rise or, during a burst, the one before; NaN where there is neither."""
    sound = pd.Series(np.where((rises >= 0) & (counts[:-1] > 0), rises, np.nan).astype(float))
    flows = sound.groupby(columns[:-1])
    return np.asarray(np.fmax(flows.transform("median"), flows.shift()))


def _check_cumulative(rises: Floats, columns: Ints, counts: Floats, context: Context) -> None:
    """One reboot makes every flow fall once, so only the falls after a flow's first count."""
    falling = columns[1:][(rises < 0) & (counts[1:] > 0)]
    measured = columns[1:][~np.isnan(rises)]
    falls, intervals = (np.count_nonzero(np.diff(flows) == 0) for flows in (falling, measured))
    if intervals >= _MIN_INTERVALS and falls > _MAX_FALLING_SHARE * intervals:
        raise context.error(
            "the values fall too often to be counters. Leave out --counters, "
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


def from_cached_polls(rises: Floats) -> Bools:
    """The intervals in which an agent repeats its counter, and the one that makes up for them.

    A single repeat at the end is one too, until the next poll shows whether traffic has stopped.
    """
    positions, is_flat = np.arange(len(rises)), rises == 0
    last_rise = np.maximum.accumulate(np.where(is_flat, 0, positions))
    previous = np.roll(last_rise, 1)  # the interval before the repeats, if there are any
    intervals, usual = positions - previous, rises[previous]
    makes_up = (intervals > 1) & (rises > (intervals - 0.5) * usual * _MIN_CATCH_UP)
    makes_up &= (rises < _MAX_CATCH_UP * intervals * usual) & (intervals <= _MAX_DIP_POLLS)
    makes_up &= rises > _MAX_ORDINARY_RISE * usual
    is_open = is_flat & (intervals == 1) & (usual > 0) & np.isnan(np.append(rises[1:], np.nan))
    return np.asarray(makes_up | is_open | (is_flat & np.isin(last_rise, previous[makes_up])))


def in_cached_polls(rates: Floats) -> Bools:
    """In bins by links that a poller has made rates of: a 0, then a double, in steady traffic."""
    rows, columns = np.nonzero((rates[:-3] > 0) & (rates[1:-2] == 0))
    before, double, after = (rates[rows + offset, columns] for offset in (0, 2, 3))
    usual = (before + after) / 2
    fits = np.maximum(abs(before - after), abs(double / 2 - usual)) < _STEADY * usual
    is_cached = np.zeros(rates.shape, bool)
    is_cached[rows[fits] + 1, columns[fits]] = is_cached[rows[fits] + 2, columns[fits]] = True
    return is_cached


def counter_span(step: pd.Timedelta) -> pd.Timedelta:
    """The last bins, by which `refuse_counters` judges."""
    return 2 * max(pd.Timedelta(days=1), _MIN_BINS * step)


def refuse_counters(traffic: TrafficMatrix, unit: float, context: Context) -> None:
    """Read as rates, counters hide any outage. Each bare number has become `unit` bit/s."""
    bins = traffic.bins_in(counter_span(traffic.step))
    every = 1 + len(traffic.flows) // _SAMPLE_FLOWS
    sample = traffic.values[-bins:, ::every].astype(float) / unit
    varying = {
        flow: own
        for flow, own in zip(traffic.flows[::every], sample.T, strict=True)
        if np.count_nonzero(abs(np.diff(own)) > 0) >= _MIN_RISES
    }
    # Rates may rise through a whole morning, though not as smoothly in short bins.
    is_long = len(sample) >= min(traffic.bins_in("1D"), _MIN_BINS) - 1
    if is_long:
        are_counters = sum(map(_counts_up, varying.values())) > len(varying) / 2
    else:
        are_counters = _briefly_count_up(sample)
    fix = "Give --counters. If they are rates, say so in their headings, as in A->B (bit/s)."
    if context.options.bytes_column:
        fix = "Give --counters, and --value-column in place of --bytes-column."
    if are_counters:
        raise context.error(f"its values only rise, or wrap at 32 bits, as counters do. {fix}")
    if context.options.bytes_column:  # a column of records holds counters throughout, or none
        return
    rising = {flow: own for flow, own in varying.items() if not (np.diff(own) < 0).any()}
    for flow, own in rising.items():
        is_day = np.count_nonzero(np.diff(own) > 0) >= max(bins // 2 - 1, _MIN_BINS)
        if is_day and _counts_up(own):
            raise context.error(
                f"{flow} only rises, as a counter does. Give --counters, and end the headings "
                "of any rates with their unit, as in A->B (bit/s)."
            )
        if is_day or context.options.links:
            context.warn("%s only rises. If it is a counter, give --counters.", flow)


def _briefly_count_up(sample: Floats) -> bool:
    """Whether a few bins by series are all counters: old ones, or ones that began at 0.

    A morning's rates may rise without a fall too, but faster than the one and not from nothing.
    """
    if (np.diff(sample, axis=0) < 0).any():
        return False
    total = 0
    for column in sample.T:
        counts = column[~np.isnan(column)]
        rises = np.diff(counts)[np.diff(counts) > 0]
        if len(rises) < _MIN_BRIEF_RISES:
            continue
        usual = np.median(rises)
        is_old = usual < _MAX_BRIEF_GROWTH * counts[0]
        is_new = counts[0] < 2 * usual and rises.std() < usual / 2
        if not (is_old or is_new):
            return False
        # A made-up line or curve has even steps, or ones that change smoothly.
        turns = np.count_nonzero(np.diff(np.sign(np.diff(rises))))
        is_rough = rises.std() > _MIN_VARIATION * usual and turns > 1
        total += len(rises) if is_rough or counts[0] > _MAX_LIKELY_RATE else 0
    return total >= _MIN_BRIEF_TOTAL


def _counts_up(counts: Floats) -> bool:
    """Whether a series is a counter. A rate that grows steadily has steps unlike traffic."""
    is_known = ~np.isnan(np.diff(counts))
    steps, counts = np.diff(counts)[is_known], counts[1:][is_known]
    unevenness = abs(np.quantile(counts / _FULL_32, _QUANTILES) - _QUANTILES)
    fills_range = unevenness[[0, -1]].max() < _NEAR_END and unevenness.max() < _MAX_UNEVENNESS
    if fills_range and counts.max() <= 1.001 * _FULL_32 and steps.min() < -_FULL_32 / 2:
        return True
    is_restart = (steps < 0) & (counts < -steps)
    if ((steps < 0) & ~is_restart).mean() > _MAX_DIPS or is_restart.mean() > _MAX_RESTARTS:
        return False
    rises = steps[(steps > 0) & ~np.roll(steps < 0, 1)]
    if len(np.unique(rises)) < _MIN_RISES or rises.std() < _MIN_VARIATION * rises.mean():
        return bool(counts.max() > _MAX_LIKELY_RATE)
    # Growth that is smooth speeds up or slows down. Traffic does both.
    trend = np.diff([part.mean() for part in np.array_split(rises, _MIN_RISES)])
    turns = np.count_nonzero(np.diff(np.sign(trend)))
    # Noise on a rising line makes a long step follow a short one. Traffic's steps persist.
    persistence = np.corrcoef(rises[:-1], rises[1:])[0, 1]
    return bool(turns > 0 and persistence > _MIN_PERSISTENCE)
