"""Accuracy of `classify` over the six injected kinds, on a week that training has not seen."""

import pandas as pd
from weeks import FILES, path

from tmanom.classifier.examples import events_of
from tmanom.classifier.job import train_classifier
from tmanom.classifier.triage import Labeller
from tmanom.classifier.validation import Validation, rule_kind
from tmanom.detector.options import DetectOptions
from tmanom.ingest.options import ReadOptions
from tmanom.pipeline import detect_events, load
from tmanom.study.incidents import inject

UNSEEN_FROM = {"Abilene": "7D", "GÉANT": "70D"}
SEEDS = range(5000, 5010)  # training draws from seeds below 20


def measure(source, unseen_from):
    traffic, settings, _ = load([source], ReadOptions(), DetectOptions())
    since = traffic.start + pd.Timedelta(unseen_from)
    cut = traffic.row_at(since)
    first = cut - traffic.bins_in(settings.history)
    pairs, injected = [], 0
    for seed in SEEDS:
        changed, incidents = inject(
            traffic.rows(first, cut + traffic.bins_in("7D")), seed=seed, since=since
        )
        pairs += events_of(incidents, detect_events(changed, settings, since).events)
        injected += len(incidents)
    truth, by_rule = [kind for _, kind in pairs], [rule_kind(event) for event, _ in pairs]
    cells = [f"{len(pairs)} of {injected} ({len(pairs) / injected:.0%})"]
    for method in ("lda", "mvda"):
        trained = train_classifier(traffic.rows(first, cut), settings, method=method)
        answers = [Labeller(trained.classifier).label(event).label for event, _ in pairs]
        checked = Validation(truth, answers, by_rule)
        unknown = answers.count("unknown") / len(answers)
        cells.append(f"{checked.accuracy(answers):.2f} ({unknown:.0%} unknown)")
    return [*cells, f"{checked.accuracy(by_rule):.2f}"]


def table():
    yield "Network", "Incidents detected", "`lda`", "`mvda`", "Rule-based `kind`"
    for network, unseen_from in UNSEEN_FROM.items():
        yield network, *measure(path(FILES[network]), unseen_from)
