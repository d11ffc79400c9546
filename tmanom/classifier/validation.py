"""How well a classifier names events that it has not seen, beside the rule-based kind."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from tmanom.classifier.features import Features
from tmanom.classifier.model import UNKNOWN, train
from tmanom.classifier.options import Discriminant
from tmanom.events.event import TRAFFIC_KINDS, Event

FOLDS = 5


@dataclass(frozen=True)
class Validation:
    """Three names for each example. An `unknown` counts as wrong."""

    truth: list[str]
    predicted: list[str]
    by_rule: list[str]

    @property
    def labels(self) -> list[str]:
        return sorted(set(self.truth))

    def accuracy(self, answers: Sequence[str], label: str | None = None) -> float:
        """Of `predicted` or `by_rule`, over all examples or those of one label."""
        pairs = zip(self.truth, answers, strict=True)
        return float(np.mean([true == answer for true, answer in pairs if label in (None, true)]))

    def confusion(self) -> dict[str, dict[str, int]]:
        """For each true label, how often each label was predicted."""
        counts = Counter(zip(self.truth, self.predicted, strict=True))
        return {
            true: {answer: counts[true, answer] for answer in (*self.labels, UNKNOWN)}
            for true in self.labels
        }

    def record(self) -> dict[str, Any]:
        return {
            "examples": len(self.truth),
            "accuracy": self.accuracy(self.predicted),
            "rule_accuracy": self.accuracy(self.by_rule),
            "confusion": self.confusion(),
        }


def cross_validate(
    events: Sequence[Event],
    examples: Sequence[Features],
    labels: Sequence[str],
    method: Discriminant,
    zone: ZoneInfo,
) -> Validation:
    """Cut the events into spans of time, and name those of each span by training on the others.

    Where the labels are not kinds, a kind stands for its commonest label in the other spans.
    """
    order = sorted(range(len(events)), key=lambda index: events[index].start)
    kinds, are_kinds = list(map(rule_kind, events)), set(labels) <= set(TRAFFIC_KINDS)
    predicted, by_rule = [], []
    for fold in np.array_split(order, min(FOLDS, len(order))):
        rest = sorted(set(order) - set(fold))
        classifier = train([examples[i] for i in rest], [labels[i] for i in rest], method, zone)
        predicted += [classifier.predict(examples[i])[0] for i in fold]
        pairs = Counter((kinds[i], labels[i]) for i in rest)
        usual = dict(pair for pair, _ in reversed(pairs.most_common()))
        by_rule += [kinds[i] if are_kinds else usual.get(kinds[i], UNKNOWN) for i in fold]
    return Validation([labels[i] for i in order], predicted, by_rule)


def rule_kind(event: Event) -> str:
    """The event's kind; a fault at one origin counts as the change that it looks like."""
    if event.kind in TRAFFIC_KINDS:
        return event.kind
    return "one-to-many" if event.direction == "up" else "drop"
