"""`tmanom monitor`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tmanom.causes.options import CauseOptions
from tmanom.classifier.options import LabelOptions
from tmanom.cli.shared import OUTPUT, Format, OutputFormat, Report, Sources, State
from tmanom.detector.options import DetectOptions
from tmanom.errors import InputError, TmanomError, UsageError
from tmanom.events.rules.options import RuleOptions
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.options import FeedOptions
from tmanom.output.sinks.options import SinkOptions

if TYPE_CHECKING:
    import pandas as pd

    from tmanom.classifier.triage import Triage
    from tmanom.output.report.site import Site

log = logging.getLogger(__name__)

_NO_TICK = "In place of a tick"


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """The file's values become the flags' defaults, so that flags win."""
    if path is not None:
        from tmanom.monitor.config import read_config

        groups = [DetectOptions, ReadOptions, FeedOptions, SinkOptions, LabelOptions, RuleOptions]
        groups.append(CauseOptions)
        others = {"sources": list[str], "state": Path, "format": OutputFormat}
        context.default_map = values = read_config(path, groups, others)
        values["output_format"] = values.pop("format", "table")
    return path


Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE.toml",
        is_eager=True,
        callback=_take_defaults,
        help="Settings under the names of the flags, and `sources`. Flags win.",
    ),
]
Now = Annotated[
    str | None,
    typer.Option(
        "--now", metavar="TIME", help="Replace the clock, to replay. Later data is unseen."
    ),
]
ShowStatus = Annotated[
    bool,
    typer.Option("--status", metavar="", rich_help_panel=_NO_TICK, help="Show how things stand."),
]
ShowEvents = Annotated[
    bool,
    typer.Option("--events", metavar="", rich_help_panel=_NO_TICK, help="List the past events."),
]
EventsSince = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="TIME",
        rich_help_panel=_NO_TICK,
        help="With --events: only those that are open or lasted beyond TIME, such as 24h.",
    ),
]
Check = Annotated[
    bool,
    typer.Option(
        "--nagios",
        metavar="",
        rich_help_panel=OUTPUT,
        help="Answer as a Nagios or Icinga check: a line, and 0 to 3.",
    ),
]
AcceptEvent = Annotated[
    str | None,
    typer.Option(
        "--accept",
        metavar="ID",
        rich_help_panel=_NO_TICK,
        help="Close this open event as the new normal.",
    ),
]
AcceptChanges = Annotated[
    bool,
    typer.Option(
        "--accept-changes", metavar="", help="Go on under changed settings. Events are kept."
    ),
]


def command(
    *,
    sources: Sources = None,  # type: ignore[assignment]
    state: State,
    sinks: SinkOptions,
    feed: FeedOptions,
    options: DetectOptions,
    rules: RuleOptions,
    labels: LabelOptions,
    reading: ReadOptions,
    causes: CauseOptions,
    config: Config = None,
    now: Now = None,
    output_format: Format = "table",
    status: ShowStatus = False,
    events: ShowEvents = False,
    since: EventsSince = None,
    report: Report = None,
    nagios: Check = False,
    accept: AcceptEvent = None,
    accept_changes: AcceptChanges = False,
) -> None:
    """Run one tick from cron: score the new bins, and announce what opens, changes or closes.

    \b
    tmanom monitor /var/lib/traffic --state /var/lib/tmanom
    tmanom monitor --config /etc/tmanom.toml --alertmanager http://alerts:9093
    tmanom monitor --state /var/lib/tmanom --status
    tmanom monitor --state /var/lib/tmanom --events --since 24h
    tmanom monitor --config /etc/tmanom.toml --accept 20260107T223000-5c1f09ab
    """
    from tmanom.detector.settings import Settings
    from tmanom.monitor.acceptance import accept_event
    from tmanom.monitor.clock import wall_clock
    from tmanom.monitor.feed.readiness import BinReadiness
    from tmanom.monitor.gauges import MAX_PLACES
    from tmanom.monitor.state.journal import Journal
    from tmanom.monitor.state.notices import Outbox
    from tmanom.monitor.state.opening import BusyError, open_store
    from tmanom.monitor.status import Status
    from tmanom.monitor.tick import Monitor
    from tmanom.output.sinks.chosen import chosen_sinks
    from tmanom.output.sinks.nagios import Nagios
    from tmanom.output.sinks.stdout import Stdout
    from tmanom.traffic.quantities import parse_time, parse_zone

    settings = Settings.parse(options, reading.timezone)
    clock = None if now is None else parse_time(now, settings.zone, "--now")
    screen, check = Stdout(output_format, settings.zone), Nagios()
    _check_modes(
        events=events,
        status=status,
        nagios=nagios,
        accept=accept is not None,
        reviews=bool(since or report),
    )
    if events:
        return _review(
            state,
            since=since,
            report=report,
            now=clock,
            timezone=reading.timezone,
            form=output_format,
        )
    if status or accept is not None or (nagios and not sources):
        with open_store(state, write=False) as store:  # let go before a pager holds up the ticks
            standing = Status.load(store, clock or wall_clock())
            listed = list(map(standing.shown, Journal(store, Outbox(store)).events(ongoing=True)))
            zone = reading.timezone or store.fact("settings").get("timezone")
        screen = Stdout(output_format, parse_zone(zone))
        if accept is not None:
            accept_event(state, accept, standing.now, chosen_sinks(sinks, screen))
        elif nagios:
            check.send([], standing)
            raise typer.Exit(check.state)
        else:
            screen.show_status(
                standing, [event for event in listed if rules.show_muted or not event.muted]
            )
        return None
    if not sources:
        raise UsageError("there is no source. Give a folder, a file or a server's address.")

    triage, problems = _triage(labels, rules, reading.timezone)
    own_files = (config, sinks.textfile, sinks.pages, sinks.webhook_file, labels.model, rules.rules)
    monitor = Monitor(
        sources=sources,
        state=state,
        reading=reading,
        settings=settings,
        readiness=BinReadiness.parse(feed),
        sinks=[*chosen_sinks(sinks), check] if nagios else chosen_sinks(sinks, screen),
        pages=_site(sinks),
        gauged_places=MAX_PLACES if sinks.textfile else 1,
        triage=triage,
        names_causes=not causes.no_contributors,
        problems=problems,
        own_files=[path for path in own_files if path],
    )
    try:
        outcome = monitor.tick(clock, accept_changes=accept_changes)
    except BusyError:
        if nagios:
            raise
        return log.warning("An earlier tick is still running; the next one catches up.")
    for message in outcome.messages:
        if not nagios and (message in outcome.news or sys.stderr.isatty()):
            log.log(message.level, "%s", message.text)
    raise typer.Exit(check.state if nagios else int(bool(outcome.status.problems)))


def _site(sinks: SinkOptions) -> "Site | None":
    if sinks.pages is None:
        if sinks.pages_url:
            raise UsageError("--pages-url is the address of the folder of --pages. Give that too.")
        return None
    from tmanom.output.report.site import Site

    return Site(sinks.pages, sinks.pages_url)


def _review(
    state: Path,
    *,
    since: str | None,
    report: Path | None,
    now: "pd.Timestamp | None",
    timezone: str | None,
    form: OutputFormat,
) -> None:
    from tmanom.files import check_outputs
    from tmanom.monitor.recall import recalling
    from tmanom.monitor.state.opening import FILE_NAME
    from tmanom.output.review import print_review
    from tmanom.output.sinks.stdout import Stdout
    from tmanom.output.terminal import printable
    from tmanom.traffic.quantities import parse_time, parse_zone

    check_outputs({"--report": report}, [state / FILE_NAME])
    with recalling(state, now) as recall:
        zone, status = parse_zone(timezone) if timezone else recall.settings.zone, recall.status
        start = parse_time(since, zone, "--since", status.now) if since else None
        review, traffic, routing = recall.review(start), None, None
        if report or form == "table":
            review, traffic = recall.with_traffic(review, start)
            routing = recall.routing
    if report is not None:
        from tmanom.output.report.detection import write_report

        write_report(report, review, traffic, zone, health=status.standing, routing=routing)
    if form != "table":
        Stdout(form, zone).list_events(review.events)
        return
    for cause in status.blindness:
        print(printable(cause))
    print_review(review, zone)
    print(f"{len(review.events) or 'No'} event{'s' * (len(review.events) != 1)}.")


def _check_modes(*, events: bool, status: bool, nagios: bool, accept: bool, reviews: bool) -> None:
    if reviews and not events:
        raise UsageError("--since and --report are for the review of --events. Add that.")
    if events and (status or nagios):
        raise UsageError("--events is a listing of its own. Leave out --status and --nagios.")
    if accept and (events or status or nagios):
        raise UsageError("--accept stands alone. Leave out --events, --status and --nagios.")


def _triage(
    labels: LabelOptions, options: RuleOptions, timezone: str | None
) -> "tuple[Triage, list[str]]":
    """The model and the rules, and the reasons why the tick has to do without either."""
    from tmanom.classifier.triage import Triage
    from tmanom.events.rules.file import read_rules, with_watched
    from tmanom.events.rules.rule import Rules

    labeller, rules, problems = None, Rules(), []
    try:
        labeller = Triage.load(labels, RuleOptions(), timezone).labeller
    except InputError as error:
        problems.append(f"Events are neither labelled nor muted: {error}")
    try:
        rules = read_rules(options.rules, timezone)
    except TmanomError as error:
        problems.append(f"No rule applies, so none mutes an event: {error}")
    return Triage(labeller, with_watched(rules, options)), problems
