"""Whether an open event has news for those who were told of it."""

from tmanom.detector import tuning
from tmanom.events.event import Event


def has_escalated(told: Event, event: Event) -> bool:
    """Whether `event` is much worse than when it was last told, has spread, or has changed kind.

    Both may come from their JSON forms. Keep `event` as the next `told` only when this is true.
    Severity, size and place then only grow from notice to notice, so notices cannot flap.
    """
    is_graver = (told.severity, event.severity) == ("warning", "critical")
    is_larger = event.size > tuning.MUCH_WORSE * told.size
    return is_graver or is_larger or event.kind != told.kind or _has_spread(told, event)


def _has_spread(told: Event, event: Event) -> bool:
    return told.location is not None and event.location != told.location
