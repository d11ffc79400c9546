"""`tmanom monitor`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tmanom.cli.shared import Format, OutputFormat, Sources
from tmanom.detector.options import DetectOptions
from tmanom.errors import InputError, UsageError
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.options import FeedOptions
from tmanom.output.sinks.options import SinkOptions
from tmanom.study.options_labels import LabelOptions

if TYPE_CHECKING:
    from tmanom.study.labelling import Labeller

log = logging.getLogger(__name__)


def _take_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """The file's values become the flags' defaults, so that flags win."""
    if path is not None:
        from tmanom.monitor.config import read_config

        groups = [DetectOptions, ReadOptions, FeedOptions, SinkOptions, LabelOptions]
        others = {"sources": list[str], "state": Path, "format": OutputFormat}
        context.default_map = values = read_config(path, groups, others)
        values["output_format"] = values.pop("format", "table")
    return path


State = Annotated[
    Path, typer.Option("--state", metavar="DIR", help="The folder that ticks keep their state in.")
]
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
ShowStatus = Annotated[bool, typer.Option("--status", help="Do not tick; show how things stand.")]
ShowEvents = Annotated[bool, typer.Option("--events", help="Do not tick; list the past events.")]
Check = Annotated[
    bool, typer.Option("--nagios", help="Answer as a Nagios or Icinga check: a line, and 0 to 3.")
]
Accept = Annotated[
    bool, typer.Option("--accept-changes", help="Go on under changed settings. Events are kept.")
]


def command(
    *,
    sources: Sources = None,  # type: ignore[assignment]
    state: State,
    options: DetectOptions,
    reading: ReadOptions,
    feed: FeedOptions,
    sinks: SinkOptions,
    labels: LabelOptions,
    config: Config = None,
    now: Now = None,
    output_format: Format = "table",
    status: ShowStatus = False,
    events: ShowEvents = False,
    nagios: Check = False,
    accept_changes: Accept = False,
) -> None:
    """Run one tick from cron: score the new bins, and announce events as they open and close.

    \b
    tmanom monitor /var/lib/traffic --state /var/lib/tmanom
    tmanom monitor --config /etc/tmanom.toml --alertmanager http://alerts:9093
    tmanom monitor --state /var/lib/tmanom --status
    """
    from tmanom.detector.settings import Settings
    from tmanom.monitor.clock import wall_clock
    from tmanom.monitor.feed.readiness import BinReadiness
    from tmanom.monitor.state.journal import Journal
    from tmanom.monitor.state.outbox import Outbox
    from tmanom.monitor.state.store import BusyError, open_store
    from tmanom.monitor.status import Status
    from tmanom.monitor.tick import Monitor
    from tmanom.output.sinks.chosen import chosen_sinks
    from tmanom.output.sinks.nagios import Nagios
    from tmanom.output.sinks.stdout import Stdout
    from tmanom.traffic.quantities import parse_time, parse_zone

    settings = Settings.parse(options, reading.timezone)
    clock = None if now is None else parse_time(now, settings.zone, "--now")
    screen, check = Stdout(output_format, settings.zone), Nagios()
    if events and (status or nagios):
        raise UsageError("--events is a listing of its own. Leave out --status and --nagios.")
    if events or status or (nagios and not sources):
        with open_store(state, write=False) as store:  # let go before a pager holds up the ticks
            standing = Status.load(store, clock or wall_clock())
            past = Journal(store, Outbox(store)).events() if events else []
            zone = reading.timezone or store.fact("settings").get("timezone")
        screen = Stdout(output_format, parse_zone(zone))
        if nagios:
            check.send([], standing)
            raise typer.Exit(check.state)
        return screen.list_events(past) if events else screen.show_status(standing)
    if not sources:
        raise UsageError("there is no source. Give a folder, a file or a server's address.")

    labeller, problems = _labeller(labels)
    monitor = Monitor(
        sources=sources,
        state=state,
        reading=reading,
        settings=settings,
        readiness=BinReadiness.parse(feed),
        sinks=[*chosen_sinks(sinks), check] if nagios else [screen, *chosen_sinks(sinks)],
        labeller=labeller,
        problems=problems,
        own_files=[
            each for each in (config, sinks.textfile, sinks.webhook_file, labels.model) if each
        ],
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


def _labeller(options: LabelOptions) -> "tuple[Labeller | None, list[str]]":
    """The labeller, or the reason why the tick has to do without it."""
    if options == LabelOptions():
        return None, []
    from tmanom.study.labelling import Labeller

    try:
        return Labeller.load(options), []
    except InputError as error:
        return None, [f"Events are neither labelled nor muted: {error}"]
