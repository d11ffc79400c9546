"""What link loads add to an event's sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tmanom.events.event import Event


def with_verdict(text: str, event: Event) -> str:
    """`text` is what the records alone say, without its ending and full stop."""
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
