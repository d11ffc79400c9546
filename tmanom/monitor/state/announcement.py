"""What the sinks have been told of an open event, against which it may escalate."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from tmanom.events.escalation import has_escalated
from tmanom.events.event import Event
from tmanom.monitor.state.notices import Recorded


@dataclass(frozen=True)
class Announcement:
    event: Event  # as last told, with the worst severity and size of any notice
    stage: dict[str, str]  # the labels by which its alert differs from those that it replaced
    forms: list[list[str]]  # each kind and place that has been told

    @classmethod
    def first(cls, event: Event) -> Announcement:
        return cls(event, {"severity": event.severity}, [[event.kind, event.where]])

    @classmethod
    def load(cls, text: str | None, record: str) -> Announcement:
        """Version 1 of the state kept only the event's `record`, and its alerts had no stage."""
        if text is None:
            return replace(cls.first(Recorded.of(json.loads(record))), stage={})
        stored = json.loads(text)
        return cls(Recorded.of(stored["event"]), stored["stage"], stored["forms"])

    def text(self) -> str:
        return json.dumps({"event": self.event.record(), "stage": self.stage, "forms": self.forms})

    def escalated(self, event: Event) -> Announcement | None:
        """What is told next, if `event` has news. A return to an earlier form is none."""
        told, forms = self.event, self.forms
        if (form := [event.kind, event.where]) in forms:
            told = replace(told, kind=event.kind, location=event.location)
        else:
            forms = [*forms, form]
        if not has_escalated(told, event):
            return None
        severity = "critical" if told.severity == "critical" else event.severity
        stage = self.stage | {"severity": severity}
        if stage == self.stage:  # Alertmanager tells nobody of an alert whose labels stay
            stage["escalations"] = str(int(stage.get("escalations", 0)) + 1)
        largest = max(told, event, key=lambda each: each.size)
        worst = replace(event, severity=severity, size_bps=largest.size_bps, rates=largest.rates)
        return Announcement(worst, stage, forms)
