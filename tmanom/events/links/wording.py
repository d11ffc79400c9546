"""The sentence of an event that was found on links."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tmanom.detector import tuning
from tmanom.events.location import Location, listed
from tmanom.traffic.interfaces import in_words
from tmanom.traffic.quantities import format_rate

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tmanom.events.event import Event, LinkLoad


def link_summary(event: Event) -> str:
    """Without its ending and full stop."""
    if event.kind == "link-failure":
        text = _failure(event)
    elif event.kind == "unrecorded-traffic":
        text = _unrecorded(event)
    elif event.kind == "silent-router":
        return f"No data for the links of {event.where}: its polls have stopped, or it is down"
    elif event.kind == "silent-link":
        return f"No data for {event.where}: its polls have stopped"
    else:
        text = _of_flows(event) if event.basis == "routes" else _of_links(event)
    rated = [each for each in event.links if each.utilisation is not None and each.observed_bps]
    if fullest := max(rated, key=lambda each: each.utilisation or 0, default=None):
        text += f"; {in_words(fullest.link)} is at {fullest.utilisation:.0%} of its capacity"
    return text


def flooded_links(event: Event) -> tuple[str, str]:
    """Of a rise in packets or flows: where its figures are from, and where else it is."""
    assert event.location is not None
    named = event.links[: len(event.location.links)]
    if not named:
        return "on all links together", ""
    return _names(named[:1]), f"; they also rose {_names(named[1:])}" * (len(named) > 1)


def _failure(event: Event) -> str:
    assert event.location is not None
    size = format_rate(event.size_bps)
    subject = f"{_capital(event.where)} is down"
    if event.location.scope == "router":
        subject = f"All links of {event.where} are down"
    if event.direction == "down":
        return f"{subject}, or not counting: {size} is missing, and no detour is seen"
    least = tuning.MINOR * max(map(_change, event.links))
    gained = [each for each in event.links if _change(each) > max(least, 0)]
    return f"{subject}: {size} is gone from there, and load rose {_names(gained)}"


def _of_flows(event: Event) -> str:
    size, way = format_rate(event.size_bps), "rose" if event.direction == "up" else "fell"
    if event.direction == "moved":
        text = f"About {size} moved {event.where}"
    else:
        text = f"Traffic {event.where} {way} by about {size}"
    if event.links:
        text += f", as seen {_names(event.links)}"
    if event.alternatives:
        text += (
            f"; the loads cannot tell that from {listed([*map(_other, event.alternatives)], 'or')}"
        )
    return text


def _unrecorded(event: Event) -> str:
    text = f"About {format_rate(event.size_bps)} {_names(event.links)} is in no flow record"
    if event.basis == "routes" and event.location:
        places = map(_other, (event.location, *event.alternatives))
        text += f"; by its route it is likely {listed([*places], 'or')}"
    return text


def _other(place: Location) -> str:
    words = {"flow": "", "move": "a move ", "network": "traffic of "}
    return words.get(place.scope, "traffic ") + str(place)


def _of_links(event: Event) -> str:
    assert event.location is not None
    rose = (event.observed_bps or 0) > (event.expected_bps or 0)
    observed, expected = (
        format_rate(each or 0) for each in (event.observed_bps, event.expected_bps)
    )
    ways = ("fell", "rose") if not rose else ("rose", "fell")
    named = event.links[: len(event.location.links)]
    subject = f"Load {_names(named[:1])}" if named else "Load on all links together"
    text = f"{subject} {ways[0]} to {observed}, expected {expected}"
    if along := [each for each in named[1:] if (_change(each) > 0) == rose]:
        text += f"; it also {ways[0]} {_names(along)}"
    least = tuning.MINOR * event.size_bps
    against = [each for each in event.links if (-1 if rose else 1) * _change(each) > least]
    if named and against:
        text += f"; it {ways[1]} {_names(against)}"
    return text


def _change(load: LinkLoad) -> float:
    return 0 if load.observed_bps is None else load.observed_bps - (load.expected_bps or 0)


def _names(links: Sequence[LinkLoad]) -> str:
    return "on " + (listed([in_words(each.link) for each in links]) or "other links")


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
