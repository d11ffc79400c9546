"""What became of each incident, and the figures that sum those outcomes up."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tmanom.study.evaluation.paging import PAGING_MINUTES, Paging
from tmanom.study.evaluation.suites import GROUPS
from tmanom.traffic.measures import Measure

RELIABLE = 0.8
_MIN_RELIABLE = 10  # incidents that must bear out a size before it is called reliable
_SIZE_EDGES = (0, 0.01, 0.02, 0.04, 0.08, 0.16, math.inf)
_Z = 1.96


class Outcome(NamedTuple):
    kind: str
    share: float  # its size over the usual total of its measure; NaN if unknown
    cover: float  # the share of its bins that were flagged
    delay_minutes: float | None  # None if it was missed
    culprit: bool | None  # None if it was missed, or there is no flow to name
    measure: Measure = "bits"
    by_default: bool | None = None  # flagged at a method's own limit; None for a baseline
    paging: Paging | None = None  # None for a baseline, and for a kind that need not page

    @property
    def caught(self) -> bool:
        return self.delay_minutes is not None


def summarise(outcomes: Sequence[Outcome], total: float) -> dict[str, Any]:
    delays = [outcome.delay_minutes for outcome in outcomes if outcome.delay_minutes is not None]
    culprits = [outcome.culprit for outcome in outcomes if outcome.culprit is not None]
    by_default = [outcome.by_default for outcome in outcomes if outcome.by_default is not None]
    low, high = wilson_interval(len(delays), len(outcomes))
    smallest = smallest_reliable([outcome for outcome in outcomes if outcome.measure == "bits"])
    return _recall(outcomes) | {
        "recall_low": low,
        "recall_high": high,
        "cover": float(np.mean([outcome.cover for outcome in outcomes])),
        "mean_delay_minutes": float(np.mean(delays)) if delays else None,
        "culprit_accuracy": float(np.mean(culprits)) if culprits else None,
        "smallest_reliable_share": smallest,
        "smallest_reliable_bps": smallest and smallest * total,
        "default_recall": float(np.mean(by_default)) if by_default else None,
    }


def by_kind(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    seen = {outcome.kind for outcome in outcomes}
    ours = [kind for kinds in GROUPS.values() for kind in kinds if kind in seen]
    kinds = ours + sorted(seen - {*ours, ""})
    return [
        {"kind": kind} | _recall([outcome for outcome in outcomes if outcome.kind == kind])
        for kind in kinds
    ]


def paging_recall(outcomes: Sequence[Outcome]) -> float | None:
    right = [outcome.paging.is_right for outcome in outcomes if outcome.paging]
    return float(np.mean(right)) if right else None


def paging_by_kind(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    rows = []
    for kind in PAGING_MINUTES:
        if own := [outcome for outcome in outcomes if outcome.paging and outcome.kind == kind]:
            means = np.mean([outcome.paging for outcome in own if outcome.paging], axis=0).tolist()
            shares = dict(zip(Paging._fields, means, strict=True))
            rows.append(
                {"kind": kind, "incidents": len(own), **shares, "recall": paging_recall(own)}
            )
    return rows


def by_size(outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    return [
        {"from_share": low, "to_share": high if high < math.inf else None} | _recall(within)
        for low, high in pairwise(_SIZE_EDGES)
        if (within := [outcome for outcome in outcomes if low <= outcome.share < high])
    ]


def _recall(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    caught = sum(outcome.caught for outcome in outcomes)
    return {"incidents": len(outcomes), "caught": caught, "recall": caught / len(outcomes)}


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    reach = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    middle, scale = hits + _Z**2 / 2, trials + _Z**2
    return max(0.0, (middle - reach) / scale), min(1.0, (middle + reach) / scale)


def smallest_reliable(outcomes: Sequence[Outcome]) -> float | None:
    """The size at which recall, fitted as a rising function of size, reaches RELIABLE."""
    from scipy.optimize import isotonic_regression

    sized = sorted(
        (outcome.share, outcome.caught) for outcome in outcomes if not math.isnan(outcome.share)
    )
    fitted = isotonic_regression(np.array([caught for _, caught in sized], float)).x
    reliable = np.flatnonzero(fitted >= RELIABLE - 1e-9)
    return sized[reliable[0]][0] if len(reliable) >= _MIN_RELIABLE else None


def leads_clearly(one: Sequence[Outcome], other: Sequence[Outcome]) -> bool:
    """A two-sided sign test at 5%, on the incidents that only one of the two caught."""
    gains = [a.caught - b.caught for a, b in zip(one, other, strict=True)]
    differing, losses = len(gains) - gains.count(0), gains.count(-1)
    return bool(40 * sum(math.comb(differing, k) for k in range(losses + 1)) < 2**differing)
