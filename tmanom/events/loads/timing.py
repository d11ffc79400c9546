"""Whether loads keep time with the flows.

Loads that are stale, or on another clock, miss a real outage just as they miss a collector's fault.
So they count only while the routed flows predict their ordinary steps from bin to bin. Mere
correlation is too little: real traffic repeats itself each hour and each day.
"""

import numpy as np

from tmanom.arrays import Floats, known_median


def agreement(measured: Floats, routed: Floats, deviations: float) -> float:
    """The share of the loads' steps that are nearer to the flows' than to none, less the rest.

    It is 0 unless that is `deviations` beyond chance, and better than with a clock moved by a bin.
    """
    seen, due = _steps(measured), _steps(routed)
    own, count = _vote(seen, due)
    moved = max(_vote(seen[1:], due[:-1])[0], _vote(seen[:-1], due[1:])[0])
    return own if own * np.sqrt(count) > deviations and own > moved else 0.0


def keeps_time(measured: Floats, routed: Floats, least: float) -> bool:
    """Whether a few bins have that much agreement."""
    return _vote(_steps(measured), _steps(routed))[0] > least > 0


def _steps(loads: Floats) -> Floats:
    """Less the links' common step, since the daily cycle fits any clock that is near."""
    steps = np.diff(np.log(loads), axis=0)
    own: Floats = steps - known_median(steps.T)[:, None]
    return own


def _vote(seen: Floats, due: Floats) -> tuple[float, int]:
    votes = np.nan_to_num(np.sign(np.abs(seen) - np.abs(seen - due)))
    count = int(np.count_nonzero(votes))
    return float(votes.sum() / max(count, 1)), count
