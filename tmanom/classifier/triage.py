"""What becomes of the tracker's events before anyone sees them: a label, then the rules."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, replace

import pandas as pd

from tmanom.classifier.labelling import Labeller
from tmanom.classifier.options import LabelOptions
from tmanom.events.detection import Detection
from tmanom.events.event import Event
from tmanom.events.rules.file import load_rules
from tmanom.events.rules.options import RuleOptions
from tmanom.events.rules.rule import Rules
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Triage:
    labeller: Labeller | None
    rules: Rules

    @classmethod
    def load(cls, labels: LabelOptions, rules: RuleOptions, timezone: str | None) -> Triage:
        """Read --model and --rules. Neither is a setting of the detector, so no refit follows."""
        return cls(Labeller.load(labels), load_rules(rules, timezone))

    def apply(self, event: Event, step: pd.Timedelta) -> Event:
        """One event, open or closed, with `muted` set by either. See `Rules.apply`."""
        if self.labeller is not None:
            event = self.labeller.label(event)
            event = replace(event, muted=self.labeller.is_muted(event))
        return self.rules.apply(event, step)

    def applied_to(
        self, found: Detection, traffic: TrafficMatrix, *, show_muted: bool
    ) -> Detection:
        """`found` with each event judged, and by default the muted ones left out. Scores stay."""
        self.rules.warn_of_unmatched(traffic.flows, traffic.network)
        events = [self.apply(event, traffic.step) for event in found.events]
        causes = Counter(event.rule or event.label for event in events if event.muted)
        if show_muted or not causes:
            return replace(found, events=events)
        log.info(
            "Left out %d of %d events as muted (%s). --show-muted lists them.",
            causes.total(),
            len(events),
            ", ".join(f"{cause}: {count}" for cause, count in causes.most_common()),
        )
        return replace(found, events=[event for event in events if not event.muted])
