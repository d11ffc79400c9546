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


def critical_loss(change: Change, part: Part, past: Past, level: float, repeat: float) -> float:
    """Infinite if no loss is. `repeat` is the size that earlier times leave unremarkable."""
    now, is_sudden = change.seen.now, change.seen.is_sudden
    limits = now.limits
    if change.kind == "link-failure":
        is_port = all(map(Interface.of, now.columns.named(part.columns)))
        is_minor = is_port and change.size < now.bins.negligible() and not change.is_watched
        return np.inf if is_minor else limits.dark_loss * level

    low = level if change.is_given else past.low(is_sudden=is_sudden or change.is_watched)
    under_lows = level - limits.under_lows * low
    if part.place.scope == "network":
        size = max(limits.network_loss * level, level - low)
    else:
        size = max(_outage_size(change, part, past, level), under_lows)
    if is_sudden and not change.is_move:
        large = max(limits.large_loss * now.bins.totals[change.seen.measure], level / 2, repeat)
        size = min(size, large if change.is_given else max(large, under_lows))
    if size >= level:
        return np.inf
    if change.is_watched or change.is_given or past.is_steady:
        return size
    if low <= limits.empty_share * level:  # it is all but empty every so often
        return np.inf
    # A bursty place that fades may be on holiday, and is out only once it carries nothing.
    return size if is_sudden else level


def _outage_size(change: Change, part: Part, past: Past, level: float) -> float:
    """The loss that is an outage of the part's node, or of a watched key itself."""
    now = change.seen.now
    # Traffic that is seen to arrive elsewhere is not lost, unless its node has gone dark.
    lost = now.limits.dark_loss if change.is_move else now.limits.outage_loss
    if change.is_watched:
        return lost * level
    node = _node_level(change, part, level)
    if node is None or node - level + past.median() <= now.bins.negligible():
        return np.inf
    return lost * node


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


def critical_gain(change: Change, part: Part, highest: float | None, repeat: float) -> float:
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
            sizes.append(max(room / link.change, limits.full_link_rise) * size)
    return max(min(sizes), repeat)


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
