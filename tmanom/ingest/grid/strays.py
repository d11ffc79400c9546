"""Times so far from the rest that a clock must be at fault. Times are microseconds."""

import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmanom.arrays import Bools, Ints
from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.grid.steps import DAY, SECOND, in_span, microseconds, timestamp
from tmanom.ingest.limits import MAX_GAP_DAYS
from tmanom.ingest.readings import Readings

_MAX_GAP_RATIO = 1000  # to the length of the run of times beyond the gap
# A feed may pause for weeks and resume with one bin, so a shorter gap is believed,
# though less readily where its empty bins would take much memory.
_BELIEVED_GAP = (7 * DAY, 60 * DAY)
_MAX_GAP_CELLS = 25_000_000
_UNSET_CLOCK = 3650 * DAY  # a device that has lost the time counts from 1970


def without_strays(
    parts: Sequence[Readings], step: int | None, context: Context
) -> Sequence[Readings]:
    """`parts` without their stray rows. A span with both ends vouches for the times within it."""
    since, until = context.since, context.until
    owns = [microseconds(part.times) for part in parts]
    times = np.sort(pd.unique(np.concatenate(owns)))
    is_stray = _find_strays(times, step, max(len(part.flows) for part in parts), since)
    if since is not None and since.timestamp() * SECOND > _UNSET_CLOCK:
        is_stray |= times < _UNSET_CLOCK  # even where there are no others to compare with
    rest = times[~is_stray]
    if since is not None and until is not None:
        is_stray &= ~in_span(times, since, until)
    if not is_stray.any():
        return parts
    strays, kept = times[is_stray], []
    for part, own in zip(parts, owns, strict=True):
        if (bad := np.isin(own, strays)).any():
            first = own[bad.argmax()]
            distance = f"{abs(rest - first).min() // DAY:,} days" if len(rest) else "years"
            problem = (
                f"the time {timestamp(first):%Y-%m-%d %H:%M:%S} UTC lies {distance} from the rest. "
                "Correct or remove its rows, or read them apart."
            )
            if in_span(own[bad], since, until).any():
                context.about(part.name).refuse(problem, int(bad.sum()))
            else:  # it harms nothing, so it stops no command
                context.about(part.name).leave_out(problem, int(bad.sum()))
        kept.append(part.rows(~bad))
    return kept


def _find_strays(times: Ints, step: int | None, flows: int, since: pd.Timestamp | None) -> Bools:
    """Which of the sorted, distinct `times` lie in a short run, far from the main one.

    The main run is the one near `since`, or else the longest that is not in the future.
    """
    is_stray, gaps = np.zeros(len(times), dtype=bool), np.diff(times)
    if gaps.max(initial=0) <= _BELIEVED_GAP[0]:
        return is_stray
    usual = step or int(np.quantile(gaps, 0.5, method="lower"))
    believed = int(np.clip(_MAX_GAP_CELLS / max(flows, 1) * usual, *_BELIEVED_GAP))
    runs = np.split(times, np.flatnonzero(gaps > believed) + 1)
    now = time.time() * SECOND
    asked = since.timestamp() * SECOND if since else np.nan
    ranks = [
        (
            run[0] > _UNSET_CLOCK,
            run[0] - believed <= asked <= run[-1] + believed,
            run[0] <= now + believed,
            len(run),
            -abs(run[-1] - now),
        )
        for run in runs
    ]
    main = ranks.index(max(ranks))
    for side in (runs[main + 1 :], runs[:main][::-1]):
        nearest = runs[main]
        for run in side:
            gap = max(run[0] - nearest[-1], nearest[0] - run[-1])
            is_unset = run[-1] < _UNSET_CLOCK < nearest[0]
            if is_unset or gap / _MAX_GAP_RATIO > run[-1] - run[0] + usual:
                is_stray[np.searchsorted(times, run)] = True
            else:
                nearest = run
    return is_stray


def check_gaps(times: Ints) -> None:
    """Refuse sorted `times` if some lie so far from the rest that they must be wrong."""
    gaps = np.diff(times)
    if len(gaps) and gaps.max() > MAX_GAP_DAYS * DAY:
        before = int(gaps.argmax())
        stray = times[before if before < len(gaps) / 2 else before + 1]
        raise InputError(
            f"the time {timestamp(stray):%Y-%m-%d %H:%M:%S} UTC lies "
            f"{gaps.max() // DAY:,} days from the rest, and the limit is "
            f"{MAX_GAP_DAYS}. Correct or remove its rows, or read the two spans apart."
        )
