"""How large a change of one place must be for a page. The score has no say in that."""

from __future__ import annotations

from datetime import timedelta

import numpy as np

from tmanom.arrays import Floats, Ints
from tmanom.events.baseline import Past
from tmanom.events.bins import Bin
from tmanom.events.change import Change, Part
from tmanom.events.usual import by_day, median
from tmanom.traffic.interfaces import Interface

_HALF_HOUR = timedelta(minutes=30)


def critical_loss(
    change: Change, part: Part, past: Past, level: float, repeat: float
) -> float | None:
    """`repeat` is the size that an earlier time of the same change leaves unremarkable."""
    now = change.seen.now
    limits, total = now.limits, now.bins.totals[change.seen.measure]
    if change.kind == "link-failure":
        is_port = all(map(Interface.of, now.columns.named(part.columns)))
        is_minor = is_port and change.size < now.bins.negligible() and not change.is_watched
        return None if is_minor else limits.dark_loss * level
    is_sudden = change.seen.is_sudden
    low, sizes = (
        level if change.is_given else past.low(is_sudden=is_sudden or change.is_watched),
        [],
    )
    if part.place.scope == "network":
        sizes.append(max(limits.network_loss * level, level - low))
    elif (node := level if change.is_watched else _node_level(change, part, level)) is not None:
        # Traffic that is seen to arrive elsewhere is not lost, unless its node has gone dark.
        lost = limits.dark_loss if change.is_move else limits.outage_loss
        if change.is_watched or node - level + past.median() > now.bins.negligible():
            sizes.append(max(lost * node, level - limits.under_lows * low))
    if is_sudden and not change.is_move:
        sizes.append(
            max(
                limits.large_loss * total,
                level / 2,
                level - (low if change.is_given else limits.under_lows * low),
                repeat,
            )
        )
    size = min(sizes, default=level)
    if size >= level:
        return None
    # A bursty place that fades may be on holiday, and is out only once it carries nothing.
    return size if is_sudden or change.is_watched or past.is_steady else level


def _node_level(change: Change, part: Part, level: float) -> float | None:
    """The rate of the smallest node that has all of the part. Links alone tell of no node."""
    columns, seen = change.seen.now.columns, change.seen
    if columns.network == "links":
        if change.inference and change.location.scope in ("origin", "destination"):
            return change.inference.usual / change.inference.gain
        return None
    own = float(seen.reference[part.columns].sum())
    rests = [
        float(seen.reference[members].sum()) - own
        for ends in (columns.origins, columns.destinations)
        if len(members := _node_of(ends, part.columns))
    ]
    return level + min(rests, default=0)


def critical_gain(change: Change, part: Part, highest: float | None, repeat: float) -> float | None:
    """`highest` is the highest half hour of the part's `receiver`."""
    now, seen = change.seen.now, change.seen
    limits, sizes = now.limits, [np.inf]
    if highest is not None and not change.is_move:
        room = limits.flood_factor * highest - float(seen.reference[receiver(change, part)].sum())
        least = 0 if change.is_watched else limits.flood_share * now.bins.totals[seen.measure]
        sizes.append(max(room, least))
    size = seen.size(part.columns, 1)
    for link in change.touched:
        if link.capacity_bps and link.change > 0 and seen.measure == "bits":
            room = limits.full_link * link.capacity_bps - (link.expected_bps or 0)
            sizes.append(max(room / link.change, limits.named_share) * size)
    return max(min(sizes), repeat) if min(sizes) < np.inf else None


def receiver(change: Change, part: Part) -> Ints:
    """The flows of the node that takes a rise; the part's own where there is no such node."""
    columns = change.seen.now.columns
    members = _node_of(columns.destinations, part.columns)
    is_node = 0 < len(members) < len(columns) and columns.network == "flows"
    return members if is_node and not change.is_watched else part.columns


def highest_half_hour(rates: Floats, clock: Floats, began: Bin) -> float | None:
    """By medians, so that one corrupt bin is no high.

    Early in a review, `rates` reach past the change. Of those days only a usual one counts.
    """
    bins, is_known = began.history.bins_in(_HALF_HOUR, least=3), ~np.isnan(rates)
    if np.count_nonzero(is_known) < bins:
        return None
    stride = max(1, bins // 6)
    highs = median(np.lib.stride_tricks.sliding_window_view(rates[is_known], bins)[::stride].T)
    ends = clock[is_known][bins - 1 :: stride]
    usual = np.median(by_day(np.fmax, highs, ends))
    return float(highs[ends < began.clock].max(initial=usual))


def _node_of(ends: Ints, columns: Ints) -> Ints:
    """All flows at the one node that `columns` have at that end; none if they have several."""
    own = ends[columns]
    return np.flatnonzero(ends == own[0]) if (own == own[0]).all() else columns[:0]
