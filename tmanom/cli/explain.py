"""`tmanom explain`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tmanom.causes.options import CauseOptions, Speaker
from tmanom.classifier.options import LabelOptions
from tmanom.cli.shared import OUTPUT, Report, Since, Sources, TableOrJson, Until
from tmanom.detector.options import DetectOptions
from tmanom.errors import UsageError
from tmanom.events.rules.options import RuleOptions
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from tmanom.study.explanation.job import Explanation

EventName = Annotated[
    str,
    typer.Option(
        "--event", metavar="ID", help="The event: its id, the start of that, or a time in it."
    ),
]
State = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="Read a monitor's state in place of a source."),
]
Flowspec = Annotated[
    Speaker | None,
    typer.Option(
        "--flowspec",
        metavar="exabgp|gobgp",
        case_sensitive=False,
        rich_help_panel=OUTPUT,
        help="Print only its contributors, as BGP Flowspec rules to review. None is announced.",
    ),
]


def command(
    *,
    sources: Sources = None,  # type: ignore[assignment]
    event: EventName,
    state: State = None,
    options: DetectOptions,
    rules: RuleOptions,
    labels: LabelOptions,
    reading: ReadOptions,
    cause_options: CauseOptions,
    since: Since = None,
    until: Until = None,
    output_format: TableOrJson = "table",
    report: Report = None,
    flowspec: Flowspec = None,
) -> None:
    """Show one event in depth. With a source, give the options under which `detect` found it.

    \b
    tmanom explain traffic.parquet --event 20260314T093000-5d41402a
    tmanom explain traffic.parquet --since 2026-03-08 --event 2026-03-14T09:30
    tmanom explain --state /var/lib/tmanom --event 20260314T0930 --report event.html
    """
    from tmanom.output.records import json_text

    if state is None:
        if not sources:
            raise UsageError("there is no source. Give the traffic, or a monitor's --state.")
        check_outputs(
            {"--report": report}, [*sources, labels.model, rules.rules, *vars(reading).values()]
        )
        found, zone = _from_sources(
            sources, event, options, reading, cause_options, labels, rules, since, until
        )
    else:
        from tmanom.monitor.recall import explain_from_state
        from tmanom.monitor.state.store import FILE_NAME

        groups = options, replace(reading, timezone=None), labels
        if sources or since or until or rules.rules or any(each != type(each)() for each in groups):
            raise UsageError(
                "--state holds the traffic, the events and their settings. Beside it, give only "
                "--event, --timezone, --show-muted, --format and --report."
            )
        check_outputs({"--report": report}, [state / FILE_NAME])
        found, zone = explain_from_state(
            state, event, reading.timezone, show_muted=rules.show_muted
        )
    if report is not None:
        from tmanom.output.report.explanation import write_explanation_page

        write_explanation_page(report, found, zone)
    if flowspec:
        from tmanom.causes.filters import flowspec_rules

        print(flowspec_rules(found.event, flowspec))
    elif output_format == "json":
        print(json_text(found.record()), end="")
    else:
        from tmanom.output.explanation import print_explanation

        print_explanation(found, zone)


def _from_sources(
    sources: list[str],
    wanted: str,
    options: DetectOptions,
    reading: ReadOptions,
    cause_options: CauseOptions,
    labels: LabelOptions,
    rules: RuleOptions,
    since: str | None,
    until: str | None,
) -> tuple["Explanation", "ZoneInfo"]:
    from tmanom.causes.events import open_causes
    from tmanom.classifier.triage import Triage
    from tmanom.pipeline import detect_events, load
    from tmanom.study.explanation.job import explain_event
    from tmanom.study.explanation.lookup import find_event

    triage = Triage.load(labels, rules, reading.timezone)
    with open_causes(cause_options, reading) as causes:
        traffic, settings, start = load(sources, reading, options, since, until, causes.report)
        found = detect_events(traffic, settings, start, rules=triage.rules)
        events = triage.applied_to(found, traffic, show_muted=True).events
        hint = "Give the same options, and the same --since, as to `detect`."
        event = find_event(wanted, events, settings.zone, hint)
        [event] = causes.added_to([event], traffic, settings.zone)
    listed = [each for each in events if rules.show_muted or not each.muted]
    zone = settings.zone
    return explain_event(event, listed, traffic, found, zone, settings.routing), zone
