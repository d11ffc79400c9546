"""The jobs of `tmanom classify`: train a classifier, or apply a saved one."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tmanom.classifier.examples import injected_examples
from tmanom.classifier.features import describe, is_circumstance
from tmanom.classifier.label_file import LabelFile, match_labels
from tmanom.classifier.model import Classifier, train
from tmanom.classifier.options import Discriminant
from tmanom.classifier.triage import Labeller
from tmanom.classifier.validation import Validation, cross_validate
from tmanom.detector.settings import Settings
from tmanom.errors import InputError, UsageError
from tmanom.events.event import Event
from tmanom.pipeline import detect_events
from tmanom.traffic.matrix import TrafficMatrix

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Classification:
    classifier: Classifier
    events: list[Event]  # of the traffic as it was given
    validation: Validation | None = None  # None for a saved model
    injected: int = 0  # incidents, of which the detected ones were the examples
    unmatched_lines: Sequence[int] = ()

    def record(self) -> dict[str, Any]:
        """The JSON form."""
        training = self.validation and self.validation.record() | {
            "injected": self.injected,
            "unmatched_lines": list(self.unmatched_lines),
        }
        return {
            "method": self.classifier.method,
            "labels": list(self.classifier.labels),
            "training": training,
            "events": [event.record() for event in self.events],
        }


def apply_classifier(
    traffic: TrafficMatrix,
    settings: Settings,
    classifier: Classifier,
    since: pd.Timestamp | None = None,
) -> Classification:
    _refuse_links(traffic)
    found = detect_events(traffic, settings, since)
    return Classification(classifier, Labeller(classifier).applied_to(found).events)


def train_classifier(
    traffic: TrafficMatrix,
    settings: Settings,
    since: pd.Timestamp | None = None,
    *,
    method: Discriminant = "lda",
    labels: LabelFile | None = None,
    seed: int = 0,
) -> Classification:
    """Learn from the events that `labels` names, or else from injected incidents."""
    _refuse_links(traffic)
    found = detect_events(traffic, settings, since)
    injected, lost = 0, list[int]()
    if labels is None:
        pairs, injected = injected_examples(traffic, settings, seed)
        pairs = _enough(pairs, "Give more traffic, or a smaller --min-size.")
    else:
        matched, lost = match_labels(labels, found.events)
        pairs = _enough(
            list(matched.items()),
            f"Label more events in {labels.name}; `other` will do for those of no interest.",
        )
    events, names = [event for event, _ in pairs], [name for _, name in pairs]
    examples = [describe(event, event.trace, settings.zone) for event in events if event.trace]
    if labels is None:  # the place, hour and size of an injected incident are mere chance
        examples = [
            {name: value for name, value in example.items() if not is_circumstance(name)}
            for example in examples
        ]
    classifier = train(examples, names, method, settings.zone)
    return Classification(
        classifier=classifier,
        events=Labeller(classifier).applied_to(found).events,
        validation=cross_validate(events, examples, names, method, settings.zone),
        injected=injected,
        unmatched_lines=lost,
    )


def _refuse_links(traffic: TrafficMatrix) -> None:
    if traffic.network == "links":
        raise UsageError(
            "a classifier labels events by their flows, and these are link loads. "
            "To mute events on links, give `detect` or `monitor` --rules."
        )


def _enough(pairs: list[tuple[Event, str]], fix: str) -> list[tuple[Event, str]]:
    """The examples, by time, of the labels that have several."""
    counts = Counter(label for _, label in pairs)
    single = sorted(label for label, count in counts.items() if count == 1)
    if len(counts) - len(single) < 2:
        held = ", ".join(f"{count} of {label!r}" for label, count in counts.most_common())
        raise InputError(
            f"training needs two labels with two events each, and has {held or 'none'}. {fix}"
        )
    if single:
        log.warning("Left out for having only one event: %s.", ", ".join(map(repr, single)))
    kept = (pair for pair in pairs if counts[pair[1]] > 1)
    return sorted(kept, key=lambda pair: (pair[0].start, pair[0].id))
