"""Bring the stored bins up to date with what is new in the sources."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tmanom.errors import UsageError
from tmanom.ingest.files.paths import is_server
from tmanom.ingest.measures import own_sources, wanted
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.read import other_inputs
from tmanom.monitor.feed.files import FileFeed
from tmanom.monitor.feed.intake import Intake
from tmanom.monitor.feed.listing import Listing
from tmanom.monitor.messages import describe
from tmanom.monitor.state.state import State
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import DAY, parse_duration


class Pulled(NamedTuple):
    written: float  # the Unix time of the newest file; infinite for other kinds of source
    failed_sources: list[str]  # why a whole folder or server could not be read
    failed_files: dict[str, str]  # likewise, by path
    failed_counts: list[str]  # likewise for --packets and --flow-counts, which scoring can lack
    awaited: list[Measure]  # the measures that come apart from the bits


def pull(
    state: State,
    sources: Sequence[str],
    options: ReadOptions,
    history: pd.Timedelta,
    *,
    own_files: Sequence[Path],
    is_stale: bool,
) -> Pulled:
    """A source or a file that fails holds up no other. `own_files` may lie among the traffic."""
    intake = Intake(state, options, history)
    state.history.keep_to(wanted(options))
    servers = [source for source in sources if is_server(source)]
    pipes = [source for source in sources if _is_pipe(source)]
    apart = {measure: str(source) for measure, [source] in own_sources(options).items()}
    streams = {m: source for m, source in apart.items() if is_server(source) or _is_pipe(source)}
    listing = Listing(
        state,
        [source for source in sources if source not in (*servers, *pipes)],
        {measure: source for measure, source in apart.items() if measure not in streams},
        [*other_inputs(options, with_counts=False), *own_files, state.store.path],
        looks_at_all=is_stale or bool(options.start),
    )
    FileFeed(intake, listing).pull()
    failures, failed_counts = listing.failures, listing.count_failures
    since = state.checkpoint.position or state.now - intake.reach
    if pipes and (failure := _pull(intake, pipes, since, state.now)):
        failures.append(failure)
    if servers:
        failures += _pull_servers(intake, servers)
    for measure, source in streams.items():
        if failure := _pull_counts(intake, measure, source):
            failed_counts.append(failure)
    for measure, problem in intake.counter_problems().items():
        (failures if measure == "bits" else failed_counts).append(problem)
    times = [
        own.modified for name, own in listing.present.items() if "bits" in listing.measures_of(name)
    ]
    written = math.inf if servers or pipes else max(times, default=math.inf)
    return Pulled(written, failures, listing.problems(), failed_counts, list(apart))


def _is_pipe(source: str) -> bool:
    with suppress(OSError):
        return source == "-" or Path(source).is_fifo()
    return False


def _pull_servers(intake: Intake, servers: Sequence[str]) -> list[str]:
    """Ask for the bins not yet scored, a day at a time. Return why servers failed."""
    state, checkpoint = intake.state, intake.state.checkpoint
    checkpoint.summed = bool(intake.options.table or intake.options.preset)
    earliest = state.now - max(intake.reach, parse_duration(intake.options.span, "--span"))
    since = checkpoint.asked_until or checkpoint.position or state.now - intake.reach
    since, failures = max(since, earliest), dict[str, str]()
    # Days are counted back from now, so that only the last one holds unfinished bins.
    for days_left in reversed(range(math.ceil((state.now - since) / DAY))):
        until = state.now - days_left * DAY
        for server in (name for name in servers if name not in failures):
            if failure := _pull(intake, [server], since, until):
                failures[server] = failure
        if len(failures) < len(servers):
            checkpoint.asked_until = until if days_left and not failures else None
        since = until
        state.keep_progress()
    return list(failures.values())


def _pull_counts(intake: Intake, measure: Measure, source: str) -> str | None:
    """Read --packets or --flow-counts from a server or a pipe. Return why that failed."""
    state = intake.state
    if not state.layouts.flows:
        return None
    earliest = state.now - intake.reach
    counted = state.history.counts_end(measure, state.checkpoint.position or state.now)
    return _pull(intake, [source], max(counted or earliest, earliest), state.now, measure)


def _pull(
    intake: Intake,
    sources: Sequence[str],
    since: pd.Timestamp,
    until: pd.Timestamp,
    measure: Measure = "bits",
) -> str | None:
    try:
        traffic = intake.read(partial(intake.read_measure, measure, sources, (since, until)))
    except Exception as error:
        is_first = intake.state.checkpoint.position is None and measure == "bits"
        if isinstance(error, UsageError) and is_first:
            raise
        return describe(error, f"reading the {measure}")
    if traffic is not None:
        intake.add(traffic, measure)
    return None
