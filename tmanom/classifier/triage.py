"""What becomes of the tracker's events before anyone sees them: a label, then the rules."""

from __future__ import annotations

import logging
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace

import pandas as pd

from tmanom.classifier.features import describe
from tmanom.classifier.model import Classifier
from tmanom.classifier.options import LabelOptions
from tmanom.errors import UsageError
from tmanom.events.detection import Detection
from tmanom.events.event import Event
from tmanom.events.rules.file import load_rules
from tmanom.events.rules.options import RuleOptions
from tmanom.events.rules.rule import Rules
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)


def label_key(label: str) -> str:
    """Labels that differ only in letter case, spacing or a full stop are one label."""
    return " ".join(unicodedata.normalize("NFKC", label).split()).casefold().rstrip(".")


@dataclass(frozen=True, eq=False)
class Labeller:
    classifier: Classifier
    muted: frozenset[str] = frozenset()

    @classmethod
    def load(cls, options: LabelOptions) -> Labeller | None:
        """None when no model is asked for."""
        if options.model is None:
            if options.mute:
                raise UsageError("--mute needs --model, which gives events their labels.")
            return None
        classifier = Classifier.load(options.model)
        known = {label_key(label): label for label in classifier.labels}
        for label in options.mute or ():
            if label_key(label) not in known:
                raise UsageError(
                    f"--mute: {options.model} has no label {label!r}. "
                    f"Choose from {', '.join(classifier.labels)}."
                )
        return cls(classifier, frozenset(known[label_key(name)] for name in options.mute or ()))

    def label(self, event: Event) -> Event:
        """`event` with a label, which may be `unknown`. A fault, or one on links, gets none."""
        if event.trace is None or event.basis != "flows":
            return event
        features = describe(event, event.trace, self.classifier.zone)
        label, confidence = self.classifier.predict(features, ongoing=event.ongoing)
        return replace(event, label=label, confidence=confidence)

    def is_muted(self, event: Event) -> bool:
        """Whether an event that `label` returned is to be left out."""
        return event.label in self.muted

    def applied_to(self, found: Detection) -> Detection:
        """`found` with its events labelled."""
        return replace(found, events=list(map(self.label, found.events)))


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
