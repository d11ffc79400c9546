"""The commands as functions. Each flag `--some-name` is the keyword `some_name`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar, Unpack, get_args

import pandas as pd

from tmanom.causes.events import open_causes
from tmanom.causes.options import CauseOptions
from tmanom.classifier.job import Classification, train_classifier
from tmanom.classifier.label_file import read_labels
from tmanom.classifier.options import Discriminant, LabelOptions
from tmanom.classifier.triage import Triage
from tmanom.detector.options import DetectOptions
from tmanom.errors import UsageError
from tmanom.events.contributor import Contributor
from tmanom.events.detection import Detection
from tmanom.events.event import Culprit, Event
from tmanom.events.rules.options import RuleOptions
from tmanom.files import check_outputs
from tmanom.ingest.context import Report
from tmanom.ingest.measures import FIELDS, only_if_asked
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import read_traffic
from tmanom.keywords import (
    ClassifyKeywords,
    DetectKeywords,
    EvaluateKeywords,
    MethodName,
    ReadKeywords,
    Source,
    SweepKeywords,
)
from tmanom.option_values import checked, suggestion
from tmanom.output.expected import writing_expected
from tmanom.pipeline import detect_events, load
from tmanom.study.evaluation.job import Evaluation, evaluate_methods
from tmanom.study.incidents import truth_columns
from tmanom.study.options import (
    EvaluateDetector,
    EvaluateOptions,
    SweepDetector,
    SweepOptions,
    parse_kinds,
    parse_measures,
)
from tmanom.study.sweep.job import Sweep, sweep_components
from tmanom.study.synth import synthesize
from tmanom.traffic.quantities import parse_duration

__all__ = [
    "Classification", "Contributor", "Culprit", "Detection", "Evaluation", "Event", "Sweep",
    "classify", "detect", "evaluate", "read", "sweep_pcs", "synth",
]  # fmt: skip

Function = TypeVar("Function", bound=Callable[..., Any])


def _listing_keywords(function: Function) -> Function:
    """Spell out the keywords in its signature, for help() and for notebooks, which read that."""
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    [keywords] = get_args(options.annotation)
    named += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in keywords.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=named)
    return function


@_listing_keywords
def read(source: Source, **options: Unpack[ReadKeywords]) -> pd.DataFrame:
    """Any source as the canonical table: a UTC index, and bit/s for each `ORIGIN->DESTINATION`.

    Only a keyword that asks for other measures adds their columns, such as `A->B (packets/s)`.
    """
    [reading] = _grouped(options, ReadOptions)
    traffic = read_traffic(_listed(source), only_if_asked(reading), report=Report())
    return traffic.to_frame(with_measures=True)


@_listing_keywords
def detect(
    source: Source,
    *,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    expected: str | Path | None = None,
    **options: Unpack[DetectKeywords],
) -> Detection:
    """Find anomalies: in all of `source`, or from `since` on, each bin from earlier data alone.

    `expected` names a file to write each flow's or link's observed and expected rate and band to.
    """
    reading, detector, labels, rules, cause_options = _grouped(
        options, ReadOptions, DetectOptions, LabelOptions, RuleOptions, CauseOptions
    )
    sources, path = (
        _listed(source),
        None if expected is None else checked(expected, Path, "expected"),
    )
    check_outputs(
        {"expected": path}, [*sources, labels.model, rules.rules, *vars(reading).values()]
    )
    triage = Triage.load(labels, rules, reading.timezone)
    with open_causes(cause_options, reading) as causes:
        span = _text(since), _text(until)
        traffic, settings, start = load(sources, reading, detector, *span, report=causes.report)
        with writing_expected(path, traffic) as write:
            found = detect_events(traffic, settings, start, rules=triage.rules, on_scored=write)
        found = triage.applied_to(found, traffic, show_muted=rules.show_muted)
        return replace(found, events=causes.added_to(found.events, traffic, settings.zone))


@_listing_keywords
def sweep_pcs(
    source: Source,
    *,
    components: str | int | Sequence[int] = "1-20",
    **options: Unpack[SweepKeywords],
) -> Sweep:
    """How much the verdicts depend on components, limit and aggregation."""
    counts = ",".join(map(str, components)) if not isinstance(components, str | int) else components
    given = {**options, "components": counts}
    sweep, reading, detector = _grouped(given, SweepOptions, ReadOptions, SweepDetector)
    traffic, settings, _ = load(_listed(source), reading, DetectOptions(**vars(detector)))
    return sweep_components(traffic, settings, sweep)


@_listing_keywords
def evaluate(source: Source, **options: Unpack[EvaluateKeywords]) -> Evaluation:
    """Compare methods and baselines on injected or known incidents, at an equal alarm budget."""
    study, reading, detector = _grouped(options, EvaluateOptions, ReadOptions, EvaluateDetector)
    detector = DetectOptions(**vars(detector))
    traffic, settings, _ = load(_listed(source), reading, detector, study.since, study.until)
    return evaluate_methods(traffic, settings, study, reading)


@_listing_keywords
def classify(
    source: Source,
    *,
    method: Discriminant = "lda",
    labels: str | Path | None = None,
    save: str | Path | None = None,
    detector: MethodName = "cca",
    since: str | datetime | None = None,
    seed: int = 0,
    **options: Unpack[ClassifyKeywords],
) -> Classification:
    """Train on a file of labelled events, or on injected incidents. Apply it with `detect`."""
    reading, detection = _grouped({**options, "method": detector}, ReadOptions, DetectOptions)
    method = checked(method, Discriminant, "method")
    labelled = None if labels is None else read_labels(checked(labels, Path, "labels"), reading)
    loaded = load(_listed(source), reading, detection, _text(since))
    result = train_classifier(*loaded, method=method, labels=labelled, seed=seed)
    if save:
        result.classifier.save(Path(save))
    return result


def synth(
    *,
    nodes: int = 12,
    days: int = 21,
    step: str | timedelta = "5min",
    seed: int = 0,
    incidents: int | None = None,
    kinds: str | Sequence[str] | None = None,
    measures: str | Sequence[str] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Synthetic traffic as the canonical table, and a row for each incident planted in it."""
    length = parse_duration(checked(step, str, "step"), "step")
    counted = parse_measures(checked(measures or [], list[str], "measures"))
    traffic, planted = synthesize(
        nodes=nodes,
        days=days,
        step=length,
        seed=seed,
        incidents=incidents,
        kinds=parse_kinds(checked(kinds or [], list[str], "kinds"), counted),
        measures=counted,
    )
    truth = [
        incident.record() | {"start": incident.start, "end": incident.end} for incident in planted
    ]
    columns = list(truth_columns(traffic))
    return traffic.to_frame(with_measures=True), pd.DataFrame(truth, columns=columns)


def _listed(source: Source) -> Sequence[pd.DataFrame | str | Path]:
    listed: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, pd.DataFrame | str | Path) for item in listed):
        raise UsageError(
            "a source is a DataFrame, a path or a list of those. Put a Series or an array in a "
            "DataFrame, with times as its index and a column for each ORIGIN->DESTINATION."
        )
    return listed


def _text(time: str | datetime | None) -> str | None:
    return None if time is None else str(time)


def _grouped(options: Mapping[str, Any], *groups: Any) -> list[Any]:
    """An instance of each group of options; a keyword goes to the first group that has it."""
    known = {field.name: (group, field.type) for group in groups[::-1] for field in fields(group)}
    given: dict[Any, dict[str, Any]] = {group: {} for group in groups}
    for name, value in options.items():
        if name not in known:
            raise UsageError(f"there is no option {name!r}. {suggestion(name, known)}")
        if value is not None:
            group, kind = known[name]
            is_source = name in FIELDS.values() and _listed(value)
            given[group][name] = value if is_source else checked(value, kind, name)
    return [group(**values) for group, values in given.items()]
