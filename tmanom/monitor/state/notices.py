"""The notices that announce an event, what counts as news, and each sink's queue of them."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from tmanom.answers.mark import ESCALATION
from tmanom.events.event import FAULT_KINDS, STALE_FEED, Event
from tmanom.monitor.state.records import event_of
from tmanom.monitor.state.store import Store

log = logging.getLogger(__name__)

Change = Literal["opened", "escalated", "eased", "updated", "closed"]
_NEWS_SHARE = 0.25  # of the change, for a further contributor to be worth a notice
_MAX_CAUSES = 6  # that are told of one event. Later ones only change its record
MAX_WAITING = 2_000  # notices for each sink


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


@dataclass(frozen=True)
class Announcement:
    event: Event  # as last told, with the largest size of any notice
    stage: dict[str, str]  # the labels by which its alert differs from those that it replaced
    forms: list[list[str]]  # each kind and place that has been told
    verdicts: list[bool]  # likewise of the link loads
    causes: Sequence[str] = ()  # likewise each pattern and its victim

    @classmethod
    def first(cls, event: Event) -> Announcement:
        verdicts = [] if event.confirmed is None else [event.confirmed]
        return cls(event, {"severity": event.severity}, [[event.kind, event.where]], verdicts)

    @classmethod
    def load(cls, text: str) -> Announcement:
        stored = json.loads(text)
        return cls(**stored | {"event": event_of(stored["event"])})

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


class Outbox:
    def __init__(self, store: Store, sinks: Sequence[str] = ()) -> None:
        self._store, self._sql, self._sinks = store, store.sql, sinks

    def queue(self, notice: Notice) -> None:
        record = {"change": notice.change, "event": notice.event.record()}
        labels = {"opening": notice.opening, "stage": notice.stage, "replaced": notice.replaced}
        text = json.dumps(record | labels)
        surplus = "SELECT id FROM outbox WHERE sink = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        for sink in self._sinks:
            self._sql("INSERT INTO outbox (sink, notice) VALUES (?, ?)", [sink, text])
            dropped = self._sql(f"DELETE FROM outbox WHERE id IN ({surplus})", [sink, MAX_WAITING])
            if dropped.rowcount:
                log.warning(
                    f"Over {MAX_WAITING} notices wait for {sink}, so the oldest are dropped. "
                    "--events lists them."
                )

    def amend(self, event: Event) -> bool:
        """Give its cause to its waiting notices. Return whether every sink has one of them."""
        query = "SELECT id, sink, notice FROM outbox WHERE json_extract(notice, '$.event.id') = ?"
        rows = self._sql(query, [event.id]).fetchall()
        for key, _, text in rows:
            stored = json.loads(text)
            told = event_of(stored["event"]).with_cause(event.cause, event.contributors)
            text = json.dumps(stored | {"event": told.record()})
            self._sql("UPDATE outbox SET notice = ? WHERE id = ?", [text, key])
        return {sink for _, sink, _ in rows} >= set(self._sinks)

    def waiting(self, sink: str) -> list[tuple[int, Notice]]:
        rows = self._sql("SELECT id, notice FROM outbox WHERE sink = ? ORDER BY id", [sink])
        stored = ((key, json.loads(text)) for key, text in rows)
        return [(key, Notice(**own | {"event": event_of(own["event"])})) for key, own in stored]

    def delivered(self, sink: str, last: int) -> None:
        self._sql("DELETE FROM outbox WHERE sink = ? AND id <= ?", [sink, last])

    def undelivered(self) -> dict[str, int]:
        return dict(self._sql("SELECT sink, count(*) FROM outbox GROUP BY sink"))

    def last_sinks(self) -> list[str]:
        """Those of the last tick."""
        return [*self._store.fact("sinks").get("names", ())]

    def drop_removed(self) -> dict[str, int]:
        """Drop the queues of sinks that are no longer set, and return their lengths."""
        self._store.set_fact("sinks", {"names": list(self._sinks)})
        removed = {sink: n for sink, n in self.undelivered().items() if sink not in self._sinks}
        for sink in removed:
            self._sql("DELETE FROM outbox WHERE sink = ?", [sink])
        return removed
