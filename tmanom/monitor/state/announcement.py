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
    verdicts: list[bool]  # likewise of the link loads

    @classmethod
    def first(cls, event: Event) -> Announcement:
        verdicts = [] if event.confirmed is None else [event.confirmed]
        return cls(event, {"severity": event.severity}, [[event.kind, event.where]], verdicts)

    @classmethod
    def load(cls, text: str | None, record: str) -> Announcement:
        """Version 1 of the state kept only the event's `record`, and its alerts had no stage."""
        if text is None:
            return replace(cls.first(Recorded.of(json.loads(record))), stage={})
        stored = json.loads(text)
        event = Recorded.of(stored["event"])
        return cls(event, stored["stage"], stored["forms"], stored.get("verdicts", []))

    def text(self) -> str:
        return json.dumps(vars(self) | {"event": self.event.record()})

    def escalated(self, event: Event) -> Announcement | None:
        """What is told next, if `event` has news. A return to an earlier form is none."""
        told, forms = self.event, self.forms
        if (form := [event.kind, event.where]) in forms:
            told = replace(told, kind=event.kind, location=event.location)
        else:
            forms = [*forms, form]
        verdicts = self.verdicts
        # An outage that was played down is always news, and only that can be told twice.
        is_verdict = event.confirmed is not None and event.confirmed not in verdicts
        is_verdict |= bool(event.confirmed) and verdicts[-1:] == [False]
        if not (is_verdict or has_escalated(told, event)):
            return None
        stays_critical = told.severity == "critical" and not (is_verdict and not event.confirmed)
        severity = "critical" if stays_critical else event.severity
        stage = self.stage | {"severity": severity}
        if is_verdict:
            stage["kind"], verdicts = event.kind, [*verdicts, bool(event.confirmed)]
        if stage == self.stage:  # Alertmanager tells nobody of an alert whose labels stay
            stage["escalations"] = str(int(stage.get("escalations", 0)) + 1)
        largest = max(told, event, key=lambda each: each.size)
        worst = replace(event, severity=severity, size_bps=largest.size_bps, rates=largest.rates)
        return Announcement(worst, stage, forms, verdicts)
