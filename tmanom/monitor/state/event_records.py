"""An event read back from its documented JSON form, in which the state keeps it."""

from dataclasses import replace
from typing import Any

import msgspec
import pandas as pd

from tmanom.events.event import Culprit, Event, LinkLoad, Marked, Rates, Trigger


def event_of(record: dict[str, Any]) -> Event:
    """Raise `msgspec.ValidationError` if a field is missing or of another type."""
    rows = {
        "flows": [_row(flow, Culprit._fields) for flow in record.get("flows", ())],
        "links": [_row(link, LinkLoad._fields) for link in record.get("links", ())],
        "rates": record.get("rates") and _row(record["rates"], Rates._fields),
        "trigger": record.get("trigger") and _row(record["trigger"], Trigger._fields),
        "mark": record.get("mark") and _row(record["mark"], Marked._fields),
    }
    return msgspec.convert(record | rows, Event, dec_hook=lambda _, text: pd.Timestamp(text))


def closed_as(event: Event, reason: str, *, is_accepted: bool = True) -> Event:
    """An open event, closed for a reason that is not in the traffic."""
    plain = event.with_cause(None)
    return replace(
        plain,
        ongoing=False,
        lasting=is_accepted,
        outcome="accepted" if is_accepted else None,
        severity="critical" if event.critical_start else event.severity,
        critical_end=event.critical_start and (event.critical_end or event.end),
        summary=f"{plain.summary.removesuffix('.')}; {reason}.",
    ).with_cause(event.cause, event.contributors)


def _row(named: dict[str, Any], names: tuple[str, ...]) -> list[Any]:
    return [named.get(name) for name in names]
