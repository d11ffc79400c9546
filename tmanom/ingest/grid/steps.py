"""The regular grid that lies under times which have gaps and jitter. Times are microseconds."""

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Ints
from tmanom.errors import InputError, UsageError
from tmanom.traffic.quantities import format_duration, parse_duration

SECOND = 1_000_000
DAY = 86_400 * SECOND
MICROSECOND = pd.Timedelta(microseconds=1)
_STEADY_ROWS = 12  # at another interval, which show that the collector's own has changed
_JITTER = 0.3  # of a step, by which an interval may differ and still be one
_USUAL_STEPS = SECOND * np.array(
    [1, 2, 5, 10, 15, 20, 30]
    + [60 * minutes for minutes in (1, 2, 3, 4, 5, 6, 10, 15, 20, 30)]
    + [3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24)]
)


def microseconds(times: pd.DatetimeIndex) -> Ints:
    return np.asarray(times, dtype="datetime64[us]").view(np.int64)


def time_index(times: Ints) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.view("datetime64[us]"), tz="UTC")


def timestamp(time: int | np.integer) -> pd.Timestamp:
    return pd.Timestamp(int(time), unit="us", tz="UTC")


def in_span(times: Ints, since: pd.Timestamp | None, until: pd.Timestamp | None) -> Bools:
    inside = np.ones(len(times), dtype=bool)
    if since is not None:
        inside &= times >= since.value // 1000
    if until is not None:
        inside &= times < until.value // 1000
    return inside


def infer_step(intervals: Ints) -> int | None:
    """The step behind the intervals between readings, if there are any."""
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return None
    short, usual = np.quantile(intervals, [0.1, 0.5], method="lower")
    multiples = intervals / short
    if usual <= 12 * short and np.mean(abs(multiples - multiples.round()) < 0.1) > 0.9:
        usual = short  # most readings are missing, and the rest lie on the finer grid
    near = intervals[abs(intervals - usual) < usual / 2]
    mean = near.mean()
    nearest = _USUAL_STEPS[np.argmin(abs(np.log(_USUAL_STEPS / mean)))]
    tolerance = 0.03 if np.ptp(near) == 0 else 0.2
    if abs(nearest / mean - 1) <= tolerance:
        return int(nearest)
    return max(1, round(float(mean) / SECOND)) * SECOND


def step_between(times: Ints) -> int | None:
    """The step behind `times`, which may repeat and come in any order."""
    distinct: Ints = np.unique(times)
    return infer_step(np.diff(distinct))


def own_step(intervals: Ints, times: Ints, asked: int | None) -> int | None:
    """That asked for, unless readings clearly come more often. `intervals` are within series."""
    found = infer_step(intervals) or step_between(times)
    if not asked or (found and found < (1 - _JITTER) * asked):
        return found
    return asked


def check_volumes(times: Ints, step: int, asked: int | None, name: str) -> None:
    """Refuse volumes at sorted, distinct `times` unless it is clear that each took one `step`."""
    ratios = np.round(np.diff(times) / step, 1)
    # A single long interval may be a missed bin.
    if asked and len(ratios) > 1 and ratios.min() > 1 + _JITTER and np.ptp(ratios) < _JITTER:
        every = format_duration((step_between(times) or step) * MICROSECOND)
        raise InputError(
            f"{name}: its volumes come every {every}, and the step is "
            f"{format_duration(step * MICROSECOND)}. Give --step {every.replace(' ', '')}."
        )
    if asked or len(ratios) < _STEADY_ROWS:
        return
    runs = np.lib.stride_tricks.sliding_window_view(ratios, _STEADY_ROWS)
    other = (runs == runs[:, :1]).all(axis=1) & (abs(runs[:, 0] - 1) > _JITTER)
    if other.any() and (ratios == 1).any():
        row = int(other.argmax())
        own, usual = (pd.Timedelta(microseconds=span) for span in (ratios[row] * step, step))
        raise InputError(
            f"{name}: from {timestamp(times[row])} its rows come every {format_duration(own)}, "
            f"and elsewhere every {format_duration(usual)}, so it is unclear how long a volume "
            "took. Convert the spans apart, or give --step if each is the volume of one step."
        )


def snap(times: Ints, step: int) -> Ints:
    """Each time moved to the nearest point of the grid that fits them all."""
    # As angles on the circle of one step, times that share a phase have a mean far from its centre.
    turn = np.exp(2j * np.pi * (times[:: len(times) // 50_000 + 1] % step) / step).mean()
    phase = round(np.angle(turn) / (2 * np.pi) * step / SECOND) * SECOND
    # A poller that runs a little late is still on the clock's grid.
    if abs(turn) < 0.5 or abs(phase) <= min(step // 5, 60 * SECOND):
        phase = 0
    elif (times % step != phase % step).any() and step >= 300 * SECOND:
        phase = round(phase / (60 * SECOND)) * 60 * SECOND
    return np.asarray((times - phase + (step - 1) // 2) // step * step + phase)


def stated_step(text: str | None, name: str) -> pd.Timedelta | None:
    """A bin's length as a file gives it: `5min`, `5 minutes`, or a number of seconds."""
    if not text:
        return None
    try:
        return parse_duration(text + "s" if text.strip().isdigit() else text, "")
    except UsageError:
        raise InputError(
            f"{name}: {text!r} is not a bin's length. Write one such as 5min."
        ) from None
