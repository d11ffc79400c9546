"""The limit that Q must pass."""

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.options import DetectOptions
from tmanom.subspace.limits import FORMULAS, PowerSums

QUIET_GAP = "30min"  # flagged bins no further apart than this belong to one alarm
_FLAGGED_AN_ALARM = 0.02  # share of the bins that one alarm a day may flag


def nominal_limit(sums: PowerSums, options: DetectOptions) -> float:
    return FORMULAS[options.limit](sums, options.confidence)


def matching_sums(q: Floats) -> PowerSums:
    """The eigenvalue sums of the Gaussian residual whose Q has the same first three cumulants."""
    known = q[~np.isnan(q)]
    known = np.minimum(known, np.quantile(known, 0.99))  # incidents are not part of the noise
    mean, centred = float(known.mean()), known - known.mean()
    return PowerSums(mean, float(np.mean(centred**2)) / 2, float(np.mean(centred**3)) / 8)


def limit_for_alarms(q: Floats, alarms: float, gap: int, most_flagged: float) -> float:
    """Lower a limit until `q` raises over `alarms` alarms or flags `most_flagged` of its bins."""
    known = np.nan_to_num(q, nan=-np.inf)
    padded = np.concatenate([np.full(gap, -np.inf), known[:-1]])
    recent = np.lib.stride_tricks.sliding_window_view(padded, gap).max(axis=1)
    levels = np.sort(known)[::-1][: int(most_flagged * np.isfinite(known).sum()) + 2]
    # A bin opens an alarm at every limit from the largest Q just before it up to its own Q.
    opened = np.searchsorted(np.sort(-known), -levels, "right")
    opened -= np.searchsorted(np.sort(-np.minimum(known, recent)), -levels, "right")
    stop = min(np.flatnonzero(opened > alarms), default=len(levels) - 1)
    return float(levels[max(stop - 1, 0)] + levels[stop]) / 2


def limit_for_rate(q: Floats, alarms_a_day: float, bins_a_day: float, gap: int) -> float:
    """The limit at which `q` would have raised that many alarms a day."""
    days = np.count_nonzero(~np.isnan(q)) / bins_a_day
    most_flagged = min(0.5, _FLAGGED_AN_ALARM * alarms_a_day)
    return limit_for_alarms(q, alarms_a_day * days, gap, most_flagged)
