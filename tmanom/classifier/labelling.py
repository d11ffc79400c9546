"""Give events the labels of a saved classifier, and say which of them are muted."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, replace

from tmanom.classifier.features import describe
from tmanom.classifier.model import Classifier
from tmanom.classifier.options import LabelOptions
from tmanom.errors import UsageError
from tmanom.events.detection import Detection
from tmanom.events.event import Event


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
