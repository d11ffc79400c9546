"""`tmanom evaluate`."""

from typing import Annotated, Literal

import typer

from tmanom.cli.shared import OUTPUT, Format, Report, Sources
from tmanom.detector.options import DetectOptions
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions
from tmanom.study.options import EvaluateDetector, EvaluateOptions

Section = Annotated[
    Literal["rows", "kinds", "sizes", "paging"],
    typer.Option(
        "--section",
        metavar="NAME",
        rich_help_panel=OUTPUT,
        help="Which table --format csv prints: rows, kinds, sizes or paging.",
    ),
]


def command(
    *,
    sources: Sources,
    options: EvaluateOptions,
    detector: EvaluateDetector,  # type: ignore[valid-type]
    reading: ReadOptions,
    output_format: Format = "table",
    section: Section = "rows",
    report: Report = None,
) -> None:
    """Measure what would be caught and paged on your traffic, beside simple baselines.

    \b
    tmanom evaluate traffic.parquet
    tmanom evaluate traffic.parquet --method all --report methods.html
    tmanom evaluate traffic.parquet --suite subtle
    tmanom evaluate traffic.parquet --suite pages
    tmanom evaluate traffic.parquet --suite links --routing links.csv
    tmanom evaluate traffic.parquet --incidents tickets.csv
    """
    from tmanom.output.evaluation import evaluation_sheets
    from tmanom.output.records import json_text
    from tmanom.output.sheets import print_sheets, rows_csv
    from tmanom.pipeline import load
    from tmanom.study.evaluation.job import evaluate_methods, plan_evaluation

    check_outputs({"--report": report}, [*sources, options.incidents, *vars(reading).values()])
    plan_evaluation(options)
    traffic, settings, _ = load(
        sources, reading, DetectOptions(**vars(detector)), options.since, options.until
    )
    found = evaluate_methods(traffic, settings, options, reading)
    if report is not None:
        from tmanom.output.report.evaluation import write_evaluation_report

        write_evaluation_report(report, found, settings.zone)
    if output_format == "table":
        print_sheets(evaluation_sheets(found, settings.zone).values(), found.conclusion)
    else:
        record = found.record()
        print(json_text(record) if output_format == "json" else rows_csv(record[section]), end="")
