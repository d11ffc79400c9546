"""What a classifier sees of an event: named numbers in four views.

A name is `view.measure`, or `view@place` for the share of the change at one flow or node. A
place that an event lacks counts as 0, so a model outlives added and removed flows. In each
feature a difference of 1 is a large one. Saved models depend on these definitions.
"""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tmanom.arrays import Floats, Ints, pick
from tmanom.events.event import Event, Trace
from tmanom.traffic.matrix import columns_of

Features = dict[str, float]

VIEWS = ("flow", "ingress", "egress", "time")
GROWING = ("time.length", "time.size")  # can only rise while an event is open
UNSETTLED = ("time.fill", "time.centre")  # are not known until it has closed
COUNTED = {"packets": "flow.in_packets", "flows": "flow.in_flows"}  # 1 for an event in that measure
_MIN_SHARE = 0.05  # of the change, for a flow or node to count as one of its places
_BYSTANDERS = 0.25  # the weight of flows that the event does not list
_TINY = 1e-12


def is_place(name: str) -> bool:
    return not name.partition("@")[0].count(".")


def is_circumstance(name: str) -> bool:
    """Whether it says where, when or how large an event was, and not what it looked like."""
    return is_place(name) or name.startswith(("time.clock", "time.size"))


def view_of(name: str) -> str:
    return name.partition("@")[0].partition(".")[0]


def describe(event: Event, trace: Trace, zone: ZoneInfo) -> Features:
    residual, expected, noise = (
        np.nan_to_num(rates.astype(float)) / trace.total
        for rates in (trace.residual, trace.expected, trace.spread)
    )
    expected = np.maximum(expected, 0)
    # What lies within a flow's own noise fades out, or large calm flows would hide the event.
    clear = residual**2 / (residual**2 + (2.5 * noise) ** 2 + _TINY**2)
    # The trace also holds whatever else went on at the time, so the event's own flows lead.
    own = np.isin(
        np.arange(len(clear)), columns_of([culprit.flow for culprit in event.flows], trace.flows)
    )
    change = residual * clear * np.where(own, 1, _BYSTANDERS)
    features = _flow_view(change, residual, expected) | _time_view(event, trace, zone)
    features |= _peak(event, trace) | _places("flow", trace.flows, np.abs(change))
    for view, ends in zip(("ingress", "egress"), zip(*trace.flows, strict=True), strict=True):
        nodes, groups = np.unique(ends, return_inverse=True)
        features |= _node_view(
            view, groups, change, residual=residual, expected=expected, clear=clear
        )
        features |= _places(view, nodes.tolist(), _by(groups, np.abs(change)))
    return features | ({COUNTED[event.measure]: 1.0} if event.measure in COUNTED else {})


def _flow_view(change: Floats, residual: Floats, expected: Floats) -> Features:
    energy = _shares(change**2)
    gain, loss = max(change.max(), 0), max(-change.min(), 0)
    rise, lead = energy[change > 0].sum(), np.abs(change).argmax()
    return _named(
        "flow",
        rise=rise,
        top_gain=energy[change > 0].max(initial=0),
        top_loss=energy[change < 0].max(initial=0),
        balance=min(gain, loss) / (max(gain, loss) + _TINY),
        width=-np.log10(float(energy @ energy) or 1),
        depth=loss / (expected[change.argmin()] + loss + _TINY) * 2 * (1 - rise),
        jump=max(change[lead], 0) / (expected[lead] + gain + _TINY),
        accord=abs(_shares(np.sqrt(expected)) @ np.sign(residual)),
    )


def _node_view(
    view: str, groups: Ints, change: Floats, *, residual: Floats, expected: Floats, clear: Floats
) -> Features:
    """The change by node, and within the node that has most of it."""
    net, moved = _by(groups, change), _by(groups, np.abs(change))
    energy, inside = _shares(net**2), groups == moved.argmax()
    own, usual = change[inside], _by(groups, expected)
    largest = np.abs(change).max() + _TINY
    rest = np.delete(own, np.abs(own).argmax())
    lean = _shares(np.sqrt(expected[inside])) @ (np.sign(own) * clear[inside])
    others = np.where(inside, 0, np.sqrt(expected))
    return _named(
        view,
        top_gain=energy[net > 0].max(initial=0),
        top_loss=energy[net < 0].max(initial=0),
        fan_up=np.tanh(2 * max(rest.sum(), 0) / largest) * (own.sum() > 0),
        fan_down=np.tanh(2 * max(-rest.sum(), 0) / largest) * (own.sum() < 0),
        fallen=max(-lean, 0),
        risen=max(lean, 0),
        swap=max(min(own.max(), -own.min()), 0) / largest,
        accord=abs(_shares(np.sqrt(usual)) @ np.sign(_by(groups, residual))),
        elsewhere=np.tanh(3 * abs(_shares(others) @ (np.sign(change) * clear))),
    )


def _peak(event: Event, trace: Trace) -> Features:
    """The event's own flows in its strongest bin, which a weak tail does not blur."""
    change = np.array(
        [(culprit.observed_bps or 0) - (culprit.expected_bps or 0) for culprit in event.flows]
    )
    if event.rates:  # their bits hardly changed, and only the trace is in the event's measure
        change = pick(
            trace.residual, columns_of([culprit.flow for culprit in event.flows], trace.flows), 0
        )
    shares = _shares(np.abs(change))
    up, down = shares[change > 0].sum(), shares[change < 0].sum()
    features = _named(
        "flow", peak_rise=up, peak_mix=2 * min(up, down), peak_lead=shares.max(initial=0)
    )
    for end, view in enumerate(("ingress", "egress")):
        groups = np.unique([culprit.flow[end] for culprit in event.flows], return_inverse=True)[1]
        nodes = _by(groups, shares)
        features |= _named(
            view, peak_lead=nodes.max(initial=0), peak_width=np.tanh((len(nodes) - 1) / 2)
        )
    return features


def _time_view(event: Event, trace: Trace, zone: ZoneInfo) -> Features:
    start, sizes = event.start.tz_convert(zone), trace.sizes
    angle = 2 * np.pi * (start.hour + start.minute / 60) / 24
    return _named(
        "time",
        length=np.log10((event.end - event.start) / pd.Timedelta(hours=1)),
        size=np.log10(max(event.size / trace.total, 1e-6)),
        fill=sizes.mean() / (sizes.max() + _TINY),
        centre=_shares(sizes) @ (np.arange(len(sizes)) + 0.5) / len(sizes),
        clock_sine=np.sin(angle),
        clock_cosine=np.cos(angle),
        clock_weekend=0.5 * (start.day_of_week >= 5),
    )


def _places(view: str, names: Sequence[object], moved: Floats) -> Features:
    shares = _shares(moved**2)
    large = np.flatnonzero(shares >= _MIN_SHARE).tolist()
    return {f"{view}@{names[place]}": float(shares[place]) for place in large}


def _by(groups: Ints, amounts: Floats) -> Floats:
    return np.bincount(groups, amounts).astype(float)


def _named(view: str, **measures: float | np.floating | Floats) -> Features:
    return {f"{view}.{name}": float(value) for name, value in measures.items()}


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / (amounts.sum() or 1)
    return shares
