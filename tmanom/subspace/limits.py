"""Limits of Q for Gaussian residuals, from the eigenvalues outside the normal subspace."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tmanom.arrays import Floats


class PowerSums(NamedTuple):
    """The sums of the residual eigenvalues, of their squares and of their cubes."""

    first: float
    second: float
    third: float


def power_sums(eigenvalues: Floats) -> PowerSums:
    return PowerSums(*(float(np.sum(eigenvalues.astype(float) ** power)) for power in (1, 2, 3)))


def jackson_mudholkar_limit(sums: PowerSums, confidence: float) -> float:
    """t1 (1 + c h sqrt(2 t2) / t1 + t2 h (h - 1) / t1^2) ^ (1 / h), or 0 with no residual.

    Here h = 1 - 2 t1 t3 / (3 t2^2) and c is the normal quantile (Jackson, Mudholkar 1979).
    The sign of h is kept: with the usual sqrt(h^2), a negative h gives the lower quantile.
    Where the base is not positive the approximation has no quantile, and Box's is used.
    """
    t1, t2, t3 = sums
    if t2 <= 0:
        return 0.0
    h = 1 - 2 / 3 * (t1 / t2) * (t3 / t2)
    spread = t2 / t1 / t1
    slope = NormalDist().inv_cdf(confidence) * math.sqrt(2 * spread) + spread * (h - 1)
    if h * slope <= -1:
        return box_limit(sums, confidence)
    return t1 * math.exp(math.log1p(h * slope) / h if h else slope)


def box_limit(sums: PowerSums, confidence: float) -> float:
    """g chi2(d) with g = t2 / t1 and d = t1^2 / t2 (Box 1954), or 0 with no residual."""
    from scipy.special import chdtri

    t1, t2, _ = sums
    if t2 <= 0:
        return 0.0
    return t2 / t1 * float(chdtri(t1 / t2 * t1, 1 - confidence))


FORMULAS = {"jackson-mudholkar": jackson_mudholkar_limit, "box": box_limit}
