"""An event's sentence for people."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmanom.events.event import SILENT_KINDS, STALE_FEED, Event, LinkLoad
from tmanom.events.location import Location, listed
from tmanom.events.parameters import DAY, HOUR
from tmanom.events.track import Track
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.quantities import format_duration, format_rate

_NOTABLE = 1 / 3  # share of a link's change, or of a packet's size, that is worth a mention
_LEAST_FLAPS, _LONGEST_TURN = 2, 4 * HOUR  # fewer or slower turns are not called flapping


def summary(event: Event, track: Track) -> str:
    if event.kind == STALE_FEED:
        return _of_stale_feed(event)
    clauses = [
        _with_verdict(_opening(event, track), event),
        *_thresholds(track),
        *_history(event),
        _ending(event, track),
    ]
    return "; ".join(filter(None, clauses)) + "."


def _opening(event: Event, track: Track) -> str:
    if event.resumed:
        share = "under 1%" if event.resumed < 0.01 else f"{event.resumed:.0%}"
        return f"No data {event.where} for a time, and then {share} of the expected traffic"
    if text := _of_broken_data(event):
        return text
    if track.sides and (threshold := track.sides[0].threshold) is not None:
        rate = event.rates.observed if event.rates else event.observed_bps or 0
        way = "above" if event.direction == "up" else "below"
        observed, limit = (format_rate(value, event.measure) for value in (rate, threshold))
        return (
            f"{_subject(event)} reached {observed}, {way} the threshold of {limit}{_others(event)}"
        )
    if event.basis != "flows" and not event.rates:
        return _of_loads(event) + _fullest(event.links)
    if event.direction == "moved":
        return f"{format_rate(event.size_bps)} moved {event.where}"
    return _of_traffic(event, track)


def _of_broken_data(event: Event) -> str | None:
    return {
        "silent-exporter": f"No data {event.where}: a silent exporter, or a router down",
        "retired-router": f"No data from or to {event.where}: the router is gone",
        "missing-values": f"No values for traffic {_after_traffic(event.location)}, so about "
        f"{format_rate(event.size_bps)} is not watched: check the collector",
        "silent-router": f"No data for the links of {event.where}: its polls have stopped, "
        "or it is down",
        "silent-link": f"No data for {event.where}: its polls have stopped",
        "new-router": f"{event.where} {'are' if event.location.also else 'is'} new",
    }.get(event.kind)


def _after_traffic(place: Location) -> str:
    """What follows the word `traffic`: `to B`, `A->B` or `of all nodes`."""
    words = {
        "network": "of ",
        "series": "of ",
        "group": "of ",
        "router": "from and to ",
        "link": "on ",
    }
    if {words.get(part.scope) for part in place.parts} == {"of "}:
        return f"of {listed([str(part) for part in place.parts])}"
    return listed([words.get(part.scope, "") + str(part) for part in place.parts])


def _subject(event: Event) -> str:
    noun = "Traffic" if event.measure == "bits" else event.measure.capitalize()
    if event.basis != "flows":
        return f"{noun} {_on(event.links[:1]) if event.location.links else 'on all links together'}"
    return f"{noun} {_after_traffic(event.location.lead)}"


def _others(event: Event) -> str:
    if not (others := event.location.also):
        return ""
    names = _after_traffic(replace(others[0], also=others[1:]))
    return f"; so did {names}" if others[0].scope == "flow" else f"; so did that {names}"


def _of_traffic(event: Event, track: Track) -> str:
    figures = event.rates[1:3] if event.rates else (event.observed_bps, event.expected_bps)
    observed, expected = (format_rate(rate or 0, event.measure) for rate in figures)
    way = "rose" if event.direction == "up" else "fell"
    text = f"{_subject(event)} {way} to {observed}, expected {expected}"
    if (
        event.rates
        and (now := event.rates.packet_bytes)
        and (usual := event.rates.expected_packet_bytes)
        and abs(now - usual) > _NOTABLE * min(now, usual)
    ):
        text += (
            f"; mean size {'fell' if now < usual else 'rose'} from {usual:.0f} to {now:.0f} bytes"
        )
    if len(named := event.links[: len(event.location.links)]) > 1:
        text += f"; they also rose {_on(named[1:])}"
    if event.location.also:
        text += f"{_others(event)}, by {format_rate(event.size, event.measure)} in all"
    if track.peak.factor is not None:
        times = np.format_float_positional(track.peak.factor, 2, fractional=False, trim="-")
        text += f"; all its flows are {times} times their usual"
    return text + ": a likely sampling change" if event.kind == "sampling-change" else text


def _of_loads(event: Event) -> str:
    size = format_rate(event.size_bps)
    if event.kind == "link-failure":
        return _of_failure(event)
    if event.kind == "unrecorded-traffic":
        text = f"About {size} {_on(event.links)} is in no flow record"
        places = _either([event.location, *event.alternatives])
        return f"{text}; by its route it is likely {places}" if event.basis == "routes" else text
    if event.basis == "links":
        return _of_links(event)
    way = "rose" if event.direction == "up" else "fell"
    text = f"Traffic {event.where} {way} by about {size}"
    if event.direction == "moved":
        text = f"About {size} moved {event.where}"
    if event.links:
        text += f", as seen {_on(event.links)}"
    if event.alternatives:
        text += f"; the loads cannot tell that from {_either(event.alternatives)}"
    return text


def _of_failure(event: Event) -> str:
    size, where = format_rate(event.size_bps), event.where
    subject = (
        f"{where[0].upper()}{where[1:]} {'are' if where.split()[0].endswith('s') else 'is'} down"
    )
    if event.location.scope == "router":
        subject = f"All links of {where} are down"
    if event.direction == "down":
        return f"{subject}, or not counting: {size} is missing, and no detour is seen"
    least = max(_NOTABLE * max(link.change for link in event.links), 0)
    gained = [link for link in event.links if link.change > least]
    return f"{subject}: {size} is gone from there, and load rose {_on(gained)}"


def _of_links(event: Event) -> str:
    sign = 1 if (event.observed_bps or 0) > (event.expected_bps or 0) else -1
    way, other_way = ("rose", "fell") if sign > 0 else ("fell", "rose")
    named = event.links[: len(event.location.links)]
    stated = named[0] if named else event
    observed, expected = (
        format_rate(rate or 0) for rate in (stated.observed_bps, stated.expected_bps)
    )
    subject = f"Load {_on(named[:1])}" if named else "Load on all links together"
    text = f"{subject} {way} to {observed}, expected {expected}"
    if along := [link for link in named[1:] if sign * link.change > 0]:
        text += f"; it also {way} {_on(along)}"
    against = [link for link in event.links if -sign * link.change > _NOTABLE * event.size_bps]
    return (
        f"{text}; it {other_way} {_on(against)}" if against and event.direction == "moved" else text
    )


def _fullest(links: Sequence[LinkLoad]) -> str:
    fullest = max(links, key=lambda link: link.utilisation or 0, default=None)
    if fullest is None or not fullest.utilisation:
        return ""
    return f"; {in_words(fullest.link)} is at {fullest.utilisation:.0%} of its capacity"


def _on(links: Sequence[LinkLoad]) -> str:
    return "on " + (listed([in_words(load.link) for load in links]) or "other links")


def _either(places: Sequence[Location]) -> str:
    words = {"flow": "", "move": "a move ", "network": "traffic of "}
    return listed([words.get(place.scope, "traffic ") + str(place) for place in places], "or")


def _with_verdict(text: str, event: Event) -> str:
    """`text` is what the records alone say."""
    if event.confirmed is None:
        return text
    if event.confirmed:
        return f"{text}; the links confirm it"
    if event.kind == "collector-fault" or event.resumed:
        return f"{text}, but only in the records: the links did not change, so check the collector"
    if event.kind in ("silent-exporter", "retired-router"):
        where = event.where if event.kind == "silent-exporter" else f"from or to {event.where}"
        return f"No data {where}, but the links still carry that traffic: a silent exporter"
    return f"{text}, as the links did not change"


def _thresholds(track: Track) -> list[str]:
    """Those that an event passed after it had opened."""
    passed = {
        f"it is {'above' if side.sign > 0 else 'below'} the threshold of "
        f"{format_rate(side.threshold, side.measure)}": None
        for side in track.sides
        if side.threshold is not None and side.threshold != track.sides[0].threshold
    }
    return list(passed)


def _history(event: Event) -> list[str]:
    clauses = []
    if event.flaps >= _LEAST_FLAPS and event.end - event.start <= event.flaps * _LONGEST_TURN:
        clauses.append(f"it flaps, and has gone and come again {event.flaps} times")
    if event.repeats:
        times = {1: "once", 2: "twice"}.get(event.repeats, f"{event.repeats} times")
        clauses.append(f"this was seen {times} before, within a month")
    return clauses


def _ending(event: Event, track: Track) -> str:
    lasted = f"it has not gone after {format_duration(event.end - event.start)}"
    if event.kind == "new-router":
        return ""
    match event.outcome:
        case None if event.critical_end and event.end - event.start >= DAY:
            return lasted
        case None if event.critical_end:
            return "most of that has gone, but not all"
        case "accepted":
            return f"{lasted}, and is no longer followed"
        case "merged":
            return "it is part of a wider event"
        case "recovered" if track.kind in SILENT_KINDS:
            return "values arrive again"
        case "recovered":
            return "it has ended" if event.direction == "up" else "it has recovered"
    return ""


def _of_stale_feed(event: Event) -> str:
    last = f"{event.start:%Y-%m-%d %H:%M} UTC"
    if event.outcome == "recovered":
        return f"Data arrives again, after a stop at {last}."
    return f"No new data since {last}: the collector or its export has stopped."
