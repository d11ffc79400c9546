"""An event's one sentence for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tmanom.detector import tuning
from tmanom.events.beside.wording import with_verdict
from tmanom.events.links.wording import flooded_links, link_summary
from tmanom.traffic.quantities import format_rate

if TYPE_CHECKING:
    from tmanom.events.event import Event, Rates

_ENDINGS = {
    "recovered": "; it has recovered",
    "accepted": "; it was accepted as the new normal",
    "merged": "; it is part of a wider event",
}


def summary_of(event: Event) -> str:
    if event.rates is not None:
        text = _of_flood(event, event.rates)
    else:
        text = _of_flows(event) if event.basis == "flows" else link_summary(event)
    return f"{with_verdict(text, event)}{_ending(event)}."


def _of_flows(event: Event) -> str:
    observed, expected = (
        format_rate(rate or 0) for rate in (event.observed_bps, event.expected_bps)
    )
    way = "rose" if (event.observed_bps or 0) > (event.expected_bps or 0) else "fell"
    if event.resumed:
        share = "under 1%" if event.resumed < 0.01 else f"{event.resumed:.0%}"
        return f"No data {event.where} for a time, and then {share} of the expected traffic"
    text = {
        "shift": f"{format_rate(event.size_bps)} moved {event.where}",
        "network-wide": f"Traffic of all nodes {way} to {observed}, expected {expected}",
        "silent-exporter": f"No data {event.where}: a silent exporter, or a router down",
        "retired-router": f"No data from or to {event.where}: the router is gone",
        "new-router": f"{event.where} is new; its flows are scored once they have been learned",
    }.get(event.kind, f"Traffic {event.where} {way} to {observed}, expected {expected}")
    if event.factor is not None:
        times = np.format_float_positional(event.factor, 2, fractional=False, trim="-")
        text += f"; all its flows are {times} times their usual"
        text += ": a likely sampling change" if event.kind == "sampling-change" else ""
    return text


def _of_flood(event: Event, rates: Rates) -> str:
    observed, expected = (
        format_rate(rate, event.measure) for rate in (rates.observed, rates.expected)
    )
    where = f"of {event.where}" if event.kind == "network-wide" else event.where
    where, others = (where, "") if event.basis == "flows" else flooded_links(event)
    text = f"{event.measure.capitalize()} {where} rose to {observed}, expected {expected}"
    now, usual = (round(each or 0) for each in rates[3:])
    if now and usual and abs(now - usual) > tuning.MINOR * min(now, usual):
        text += f"; mean size {'fell' if now < usual else 'rose'} from {usual} to {now} bytes"
    return text + others


def _ending(event: Event) -> str:
    if event.kind == "new-router":
        return ""
    if event.outcome == "accepted" and not (event.lasting or event.resumed):
        return "; only a part of that stayed, and was accepted as the new normal"
    return _ENDINGS.get(event.outcome or ("accepted" if event.lasting else ""), "")
