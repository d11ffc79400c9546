"""From a series that stands out to the change behind it: which flows, and in what shape."""

from __future__ import annotations

from tmanom.arrays import Floats
from tmanom.detector import tuning
from tmanom.detector.cause import Cause
from tmanom.events.changes import Attribution, Changes, log_change
from tmanom.events.moves import move_with


def attribute(cause: Cause, changes: Changes, recent: Floats) -> Attribution:
    """The widest account of `cause` that the bin supports: the network, a move, a node or a flow.

    `recent` holds the rates of just before, as far as open events do not explain the difference.
    """
    own = changes.change[cause.columns]
    sign = 1 if (own.sum() >= 0 if cause.level == "shift" else cause.rose) else -1
    place = changes.place(int(cause.columns[(sign * own).argmax()]), sign)
    if _is_network_wide(cause, changes, place, sign):
        return changes.network(sign)
    return move_with(place, cause, changes, recent) or place


def _is_network_wide(cause: Cause, changes: Changes, place: Attribution, sign: int) -> bool:
    """What the nodes have in common is most of the cause, or `place` is little of the whole."""
    whole = changes.network(sign)
    if cause.level == "shift" or whole.size <= 0 or (common := changes.common_change(sign)) <= 0:
        return False
    if whole.size > 2 * place.size and changes.stands_out(whole.columns, sign):
        return True
    expected, least = changes.expected[cause.columns].sum(), changes.now.bins.negligible
    seen = log_change(expected + changes.change[cause.columns].sum(), expected, least)
    return 2 * abs(log_change(expected * (1 + sign * common), expected, least)) > abs(seen)


def network_jump(changes: Changes) -> Attribution | None:
    """A sudden, large change of the whole network, from `changes` against the recent rates.

    The detector takes much of what all flows share for the day's own move, and so understates it.
    """
    now, before = changes.now, float(changes.expected.sum())
    after, usual = before + float(changes.change.sum()), float(now.on(now.bins.usual_total))
    sign = 1 if after > before else -1
    whole = changes.network(sign)
    if whole.size <= tuning.MINOR * min(before, after) or sign * (after - usual) <= 0:
        return None
    is_vast = max(before, after) > 2 * min(before, after)
    is_spread = 2 * (sign * changes.groups.sum(changes.change)).max() < whole.size
    is_shared = 2 * changes.common_change(sign) * before > whole.size
    return whole if is_shared or (is_vast and is_spread) else None
