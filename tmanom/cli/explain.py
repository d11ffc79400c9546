"""`tmanom explain`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from tmanom.causes.options import CauseOptions, Speaker
from tmanom.classifier.options import LabelOptions
from tmanom.cli.shared import OUTPUT, Report, Since, Sources, TableOrJson, Until
from tmanom.detector.options import DetectOptions
from tmanom.errors import InputError, UsageError
from tmanom.events.rules.options import RuleOptions
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from tmanom.study.explanation.job import Explanation

log = logging.getLogger(__name__)

EventName = Annotated[
    str | None,
    typer.Option(
        "--event", metavar="ID", help="The event: its id, the start of that, or a time in it."
    ),
]
PlaceName = Annotated[
    str | None,
    typer.Option(
        "--place",
        metavar="NAME",
        help="Any place: a node, 'to AMS', 'AMS->LON', a link, a series, a glob, or all.",
    ),
]
At = Annotated[
    str | None,
    typer.Option(
        "--at",
        metavar="TIME",
        help="When to draw --place: a time, a date or START/LENGTH. Default: the last day.",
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


class _Wanted(NamedTuple):
    event: str | None
    place: str | None
    at: str | None


def command(
    *,
    sources: Sources = None,  # type: ignore[assignment]
    event: EventName = None,
    place: PlaceName = None,
    at: At = None,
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
    """Show an event, or any place at any time. With a source, give the options of `detect`.

    \b
    tmanom explain traffic.parquet --event 20260314T093000-5d41402a
    tmanom explain traffic.parquet --since 2026-03-08 --event 2026-03-14T09:30
    tmanom explain --state /var/lib/tmanom --event 20260314T0930
    tmanom explain --state /var/lib/tmanom --place AMS --at "yesterday 21:00/2h"
    """
    from tmanom.output.records import json_text

    if (event is None) == (place is None) or (at and place is None):
        raise UsageError("give either an --event, or a --place and perhaps --at.")
    if flowspec and event is None:
        raise UsageError("--flowspec needs an --event, since only events have contributors.")
    wanted = _Wanted(event, place, at)
    if state is None:
        if not sources:
            raise UsageError("there is no source. Give the traffic, or a monitor's --state.")
        check_outputs(
            {"--report": report}, [*sources, labels.model, rules.rules, *vars(reading).values()]
        )
        found, zone = _from_sources(
            sources,
            wanted,
            options=options,
            reading=reading,
            cause_options=cause_options,
            labels=labels,
            rules=rules,
            since=since,
            until=until,
        )
    else:
        from tmanom.monitor.state.opening import FILE_NAME

        groups = options, replace(reading, timezone=None), labels
        has_options = any(group != type(group)() for group in groups)
        if sources or since or until or rules.rules or has_options:
            raise UsageError(
                "--state holds the traffic, the events and their settings. Beside it, give only "
                "--event, --place, --at, --timezone, --show-muted, --format and --report."
            )
        check_outputs({"--report": report}, [state / FILE_NAME])
        found, zone = _from_state(state, wanted, reading.timezone, show_muted=rules.show_muted)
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
    wanted: _Wanted,
    *,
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
    from tmanom.study.explanation.place import explain_place, parse_span

    triage = Triage.load(labels, rules, reading.timezone)
    with open_causes(cause_options, reading) as causes:
        traffic, settings, start = load(
            sources, reading, options, since, until, report=causes.report
        )
        found = detect_events(traffic, settings, start, rules=triage.rules)
        events = triage.applied_to(found, traffic, show_muted=True).events
        listed = [event for event in events if rules.show_muted or not event.muted]
        zone, scores = settings.zone, found.scores["score"]
        if wanted.event is None:
            span = parse_span(wanted.at, zone, traffic.end)
            return explain_place(
                wanted.place or "", span, listed, traffic, scores=scores, zone=zone
            ), zone
        hint = "Give the same options, and the same --since, as to `detect`."
        event = find_event(wanted.event, events, zone, hint)
        [event] = causes.added_to([event], traffic, zone)
    return explain_event(event, listed, traffic, scores, zone, routing=settings.routing), zone


def _from_state(
    state: Path, wanted: _Wanted, timezone: str | None, *, show_muted: bool
) -> tuple["Explanation", "ZoneInfo"]:
    from tmanom.monitor.recall import recalling
    from tmanom.study.explanation.lookup import find_event
    from tmanom.study.explanation.place import explain_place, parse_span
    from tmanom.traffic.quantities import parse_zone

    with recalling(state) as recall:
        zone = parse_zone(timezone) if timezone else recall.settings.zone
        events = recall.events()
        listed = [event for event in events if show_muted or event.is_silenced or not event.muted]
        if wanted.event is None:
            if (traffic := recall.all_traffic()) is None:
                raise InputError(f"{state} holds no traffic yet. Explain from the source.")
            span, scores = parse_span(wanted.at, zone, traffic.end), recall.scores(traffic.start)
            place, own_zone = wanted.place or "", recall.settings.zone
            return explain_place(place, span, listed, traffic, scores=scores, zone=own_zone), zone
        event = find_event(wanted.event, events, zone, "`tmanom monitor --events` lists them.")
        found = recall.explainer([event], listed)(event)
    if not (found.places or found.loads):
        log.warning("The state no longer holds the traffic of that time. Explain from the source.")
    return found, zone
