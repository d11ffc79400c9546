"""What the sinks have been told of an open event, against which it may escalate or ease."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from tmanom.answers.mark import ESCALATION
from tmanom.events.event import Event
from tmanom.monitor.state.event_records import event_of
from tmanom.monitor.state.notices import Change

_NEWS_SHARE = 0.25  # of the change, for a further contributor to be worth a notice
_MAX_CAUSES = 6  # that are told of one event. Later ones only change its record


@dataclass(frozen=True)
class Announcement:
    event: Event  # as last told, with the largest size of any notice
    stage: dict[str, str]  # the labels by which its alert differs from those that it replaced
    forms: list[list[str]]  # each kind and place that has been told
    verdicts: list[bool]  # likewise of the link loads
    causes: tuple[str, ...] = ()  # likewise each pattern and its victim

    @classmethod
    def first(cls, event: Event) -> Announcement:
        verdicts = [] if event.confirmed is None else [event.confirmed]
        return cls(event, {"severity": event.severity}, [[event.kind, event.where]], verdicts)

    @classmethod
    def load(cls, text: str) -> Announcement:
        stored = json.loads(text)
        parts = (
            stored["stage"],
            stored["forms"],
            stored["verdicts"],
            tuple(stored.get("causes", ())),
        )
        return cls(event_of(stored["event"]), *parts)

    def with_causes(self, event: Event) -> Announcement | None:
        """If its contributors are news: the first that are named, or another attack among them."""
        named = [
            f"{own.pattern} {own.match.get('dst_addr')}"
            for own in event.contributors
            if not self.causes or (own.pattern and own.share >= _NEWS_SHARE)
        ]
        new = [cause for cause in named if cause not in self.causes]
        is_news = new and len(self.causes) < _MAX_CAUSES
        return replace(self, causes=(*self.causes, *new)) if is_news else None

    def text(self) -> str:
        return json.dumps(vars(self) | {"event": self.event.record()})

    def news(self, event: Event) -> tuple[Change, Announcement] | None:
        """What is told next, if anything. A return to an earlier kind or place is no news."""
        told, form = self.event, [event.kind, event.where]
        if told.critical_end is not None and told.critical_end == event.critical_end:
            event = replace(event, severity="warning")  # a closed event has its highest
        # An outage that was played down is always news, and only that can be told twice.
        is_verdict = event.confirmed is not None and event.confirmed not in self.verdicts
        is_verdict |= bool(event.confirmed) and self.verdicts[-1:] == [False]
        is_larger = event.size > ESCALATION * told.size
        if not (
            is_verdict or is_larger or form not in self.forms or told.severity != event.severity
        ):
            return None

        stage, verdicts = self.stage | {"severity": event.severity}, self.verdicts
        if is_verdict:
            stage["kind"], verdicts = event.kind, [*verdicts, bool(event.confirmed)]
        if stage == self.stage:  # Alertmanager tells nobody of an alert whose labels stay
            stage["escalations"] = str(int(stage.get("escalations", 0)) + 1)
        largest = max(told, event, key=lambda telling: telling.size)
        worst = replace(event, size_bps=largest.size_bps, rates=largest.rates)
        forms = self.forms if form in self.forms else [*self.forms, form]
        has_eased = (told.severity, event.severity) == ("critical", "warning")
        now_told = replace(self, event=worst, stage=stage, forms=forms, verdicts=verdicts)
        return "eased" if has_eased else "escalated", now_told
