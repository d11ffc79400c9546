"""Events as they were written down, and the notices that announce them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tmanom.events.event import FAULT_KINDS, Event, fields_of

STALE = "stale-feed"
Change = Literal["opened", "closed"]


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
        return cls(**fields_of(record), text=record["summary"])


class Notice(NamedTuple):
    change: Change
    event: Event
    opening: dict[str, str]  # the kind and the place as first announced; a peak may change them

    @property
    def labels(self) -> dict[str, str]:
        """What identifies the event in Prometheus and Alertmanager, from its opening to its end."""
        category = "data" if is_fault(self.opening["kind"]) else "traffic"
        return {"event_id": self.event.id, "category": category, **self.opening}

    def record(self) -> dict[str, Any]:
        return self.event.record() | {"change": self.change}
