"""The limit that Q must pass."""

import numpy as np

from tmanom.arrays import Floats
from tmanom.detector.options import DetectOptions
from tmanom.subspace.limits import PowerSums, box_limit, jackson_mudholkar_limit

QUIET_GAP = "30min"  # flagged bins no further apart than this belong to one alarm
_FLAGGED_AN_ALARM = 0.02  # share of the bins that one alarm a day may flag


def nominal_limit(sums: PowerSums, options: DetectOptions) -> float:
    formula = box_limit if options.limit == "box" else jackson_mudholkar_limit
    return formula(sums, options.confidence)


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


def calibrated_limit(q: Floats, options: DetectOptions, bins_a_day: int, gap: int) -> float:
    """The limit at which the history's Q would have raised about `alarms_per_day`."""
    aim, days = options.alarms_per_day, np.count_nonzero(~np.isnan(q)) / bins_a_day

    def limit_at(rate: float, slack: float = 1) -> float:
        return limit_for_alarms(q, rate * days, gap, min(0.5, slack * _FLAGGED_AN_ALARM * rate))

    if options.method == "pca":
        return limit_at(aim)
    # This Q is already on the history's own scale, so a standing limit fits most networks. It
    # gives way only when the history disagrees clearly: one bad week must not blind the next.
    standing = 1.3 + 6 / aim / aim
    highest = limit_at(0.8 * aim) * (1 if aim * days >= 2 else 2)  # a short history proves less
    return float(np.clip(standing, limit_at(2 * aim, slack=1.5), highest))
