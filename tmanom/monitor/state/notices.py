"""Events as they were written down, and the notices that announce them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tmanom.events.event import FAULT_KINDS, Event, Severity, fields_of

STALE = "stale-feed"
Change = Literal["opened", "escalated", "closed"]
_CRITICAL_SCORE = 3  # by which release 1.0.0, which wrote down no severity, judged an event


def is_fault(kind: str) -> bool:
    return kind in (*FAULT_KINDS, STALE)


@dataclass(frozen=True)
class Recorded(Event):
    """An event read back from its public JSON record, in the words of that time."""

    text: str = ""

    @property
    def summary(self) -> str:
        return self.text

    @classmethod
    def of(cls, record: dict[str, Any]) -> Recorded:
        is_grave = record["kind"] == STALE or record["peak_score"] >= _CRITICAL_SCORE
        record = {"severity": "critical" if is_grave else "warning"} | record
        return cls(**fields_of(record), text=record["summary"])


class Notice(NamedTuple):
    change: Change
    event: Event
    opening: dict[str, str]  # the kind and the place as first announced; a peak may change them
    stage: dict[str, str]  # the labels that an escalation changes; none if 1.0.0 announced it
    replaced: dict[str, str] | None = None  # of an escalation, the stage before it

    @property
    def severity(self) -> Severity:
        """As announced. It does not fall while the event is open, even if a rule changes."""
        return "critical" if self.stage.get("severity") == "critical" else self.event.severity

    @property
    def labels(self) -> dict[str, str]:
        """What identifies the event in Prometheus and Alertmanager, until a verdict changes it."""
        kind = self.stage.get("kind", self.opening["kind"])  # as link loads have since judged it
        category = "data" if is_fault(kind) else "traffic"
        return {"event_id": self.event.id, "category": category, **self.opening, "kind": kind}

    def record(self) -> dict[str, Any]:
        return self.event.record() | {"change": self.change}
