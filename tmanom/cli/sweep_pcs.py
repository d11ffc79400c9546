"""`tmanom sweep-pcs`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from tmanom.cli.shared import OUTPUT, Format, Report, Sources
from tmanom.detector.options import DetectOptions
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions
from tmanom.study.options import SweepDetector, SweepOptions

Section = Annotated[
    Literal["rows", "summary", "limits", "aggregation", "contamination", "curves"],
    typer.Option(
        "--section",
        metavar="NAME",
        rich_help_panel=OUTPUT,
        help="Which table --format csv prints: rows, summary, limits, aggregation, "
        "contamination or curves.",
    ),
]


def command(
    *,
    sources: Sources,
    options: SweepOptions,
    detector: SweepDetector,  # type: ignore[valid-type]
    reading: ReadOptions,
    output_format: Format = "table",
    section: Section = "rows",
    report: Report = None,
) -> None:
    """Show how much the verdicts depend on components, limit and aggregation.

    \b
    tmanom sweep-pcs traffic.parquet
    tmanom sweep-pcs traffic.parquet --components 2,4,8 --views all --full
    tmanom sweep-pcs traffic.parquet --routing links.csv --report sweep.html
    """
    from tmanom.output.records import json_text
    from tmanom.output.sheets import print_sheets, rows_csv
    from tmanom.output.sweep import sweep_sheets
    from tmanom.pipeline import load
    from tmanom.study.sweep.job import plan_sweep, sweep_components

    check_outputs({"--report": report}, [*sources, *vars(reading).values()])
    plan_sweep(options)
    if report is not None or section in ("aggregation", "contamination"):
        options = replace(options, full=True)
    traffic, settings, _ = load(sources, reading, DetectOptions(**vars(detector)))
    sweep = sweep_components(traffic, settings, options)
    if report is not None:
        from tmanom.output.report.sweep import write_sweep_report

        write_sweep_report(report, sweep, traffic, settings.zone)
    if output_format == "table":
        print_sheets(sweep_sheets(sweep).values(), sweep.recommendation)
    else:
        record = sweep.record()
        print(json_text(record) if output_format == "json" else rows_csv(record[section]), end="")
