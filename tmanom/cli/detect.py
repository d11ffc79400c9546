"""`tmanom detect`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tmanom.causes.options import CauseOptions
from tmanom.classifier.options import LabelOptions
from tmanom.cli.shared import OUTPUT, Format, Report, Since, Sources, Until
from tmanom.detector.options import DetectOptions
from tmanom.events.rules.options import RuleOptions
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions

Scores = Annotated[
    Path | None,
    typer.Option(
        "--scores",
        metavar="FILE",
        rich_help_panel=OUTPUT,
        help="Also write a row a bin, as Parquet or .csv.",
    ),
]
Expected = Annotated[
    Path | None,
    typer.Option(
        "--expected",
        metavar="FILE",
        rich_help_panel=OUTPUT,
        help="Also write each flow's or link's rate, expected rate and band, as Parquet or .csv.",
    ),
]


def command(
    *,
    sources: Sources,
    options: DetectOptions,
    rules: RuleOptions,
    labels: LabelOptions,
    reading: ReadOptions,
    cause_options: CauseOptions,
    since: Since = None,
    until: Until = None,
    output_format: Format = "table",
    scores: Scores = None,
    expected: Expected = None,
    report: Report = None,
) -> None:
    """Find anomalies and print them as events.

    \b
    tmanom detect traffic.parquet --report incidents.html
    tmanom detect traffic.csv --unit Mb/s --since 2026-03-08 --format json
    tmanom detect /var/lib/traffic --node-map nodes.csv --watch 'cust-*'
    tmanom detect traffic.parquet --method pca --components 4
    """
    from tmanom.causes.events import open_causes
    from tmanom.classifier.triage import Triage
    from tmanom.output.events import describe_fit, describe_flags, events_csv, write_scores
    from tmanom.output.expected import writing_expected
    from tmanom.output.records import json_text
    from tmanom.pipeline import detect_events, load
    from tmanom.study.review import Review

    inputs = [*sources, labels.model, rules.rules, *vars(reading).values()]
    check_outputs({"--scores": scores, "--expected": expected, "--report": report}, inputs)
    triage = Triage.load(labels, rules, reading.timezone)
    with open_causes(cause_options, reading) as causes:
        traffic, settings, start = load(
            sources, reading, options, since, until, report=causes.report
        )
        with writing_expected(expected, traffic) as write:
            found = detect_events(
                traffic,
                settings,
                start,
                rules=triage.rules,
                keep_expected=report is not None,
                on_scored=write,
            )
        logging.getLogger(__name__).info("Scored by %s.", describe_fit(found))
        detected = len(found.events)
        found = triage.applied_to(found, traffic, show_muted=rules.show_muted)
        found = replace(found, events=causes.added_to(found.events, traffic, settings.zone))
    if report is not None or output_format == "table":
        review = Review.of(found, traffic, settings)
    if report is not None:
        from tmanom.output.report.detection import write_report

        muted, routing = detected - len(found.events), settings.routing
        write_report(
            report, review, traffic, settings.zone, found=found, muted=muted, routing=routing
        )
    if scores is not None:
        write_scores(found.scores, scores)
    if output_format == "table":
        from tmanom.output.review import print_review

        print_review(review, settings.zone)
        count = len(found.events)
        print(f"{count or 'No'} event{'s' * (count != 1)}; {describe_flags(found)}.")
    else:
        print(
            json_text(found.record()) if output_format == "json" else events_csv(found.events),
            end="",
        )
