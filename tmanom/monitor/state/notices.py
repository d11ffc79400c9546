"""The notices that announce an event."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from tmanom.events.event import FAULT_KINDS, STALE_FEED, Event

Change = Literal["opened", "escalated", "eased", "updated", "closed"]


class Notice(NamedTuple):
    change: Change
    event: Event
    opening: dict[str, str]  # the kind and the place as first announced; a peak may change them
    stage: dict[str, str]  # the labels that an escalation or an easing changes
    replaced: dict[str, str] | None = None  # of either, the stage before it
    explain: str | None = None  # the command that draws the event

    @property
    def labels(self) -> dict[str, str]:
        """What identifies the event in Prometheus and Alertmanager, until a verdict changes it."""
        kind = self.stage.get("kind", self.opening["kind"])  # as link loads have since judged it
        category = "data" if kind in (*FAULT_KINDS, STALE_FEED) else "traffic"
        return {"event_id": self.event.id, "category": category, **self.opening, "kind": kind}

    def record(self) -> dict[str, Any]:
        return self.event.record() | {"change": self.change, "explain": self.explain}
