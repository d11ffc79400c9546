"""Servers and pipes: the sources that are not files."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from tmanom.errors import UsageError
from tmanom.monitor.failures import describe
from tmanom.monitor.feed.intake import Intake
from tmanom.traffic.measures import Measure
from tmanom.traffic.quantities import DAY, parse_duration


def pull_pipes(intake: Intake, pipes: Sequence[str]) -> list[str]:
    """Return why they could not be read."""
    state = intake.state
    since = state.checkpoint.position or state.now - intake.reach
    failure = _pull(intake, pipes, since, state.now) if pipes else None
    return [failure] if failure else []


def pull_servers(intake: Intake, servers: Sequence[str]) -> list[str]:
    """Ask for the bins not yet scored, a day at a time. Return why servers failed."""
    state, checkpoint = intake.state, intake.state.checkpoint
    if not servers:
        return []
    checkpoint.summed = bool(intake.options.table or intake.options.preset)
    earliest = state.now - max(intake.reach, parse_duration(intake.options.span, "--span"))
    since = checkpoint.asked_until or checkpoint.position or state.now - intake.reach
    since, failures = max(since, earliest), dict[str, str]()
    # Days are counted back from now, so that only the last one holds unfinished bins.
    for days_left in reversed(range(-((since - state.now) // DAY))):
        until = state.now - days_left * DAY
        for server in (each for each in servers if each not in failures):
            if failure := _pull(intake, [server], since, until):
                failures[server] = failure
        if len(failures) < len(servers):
            checkpoint.asked_until = until if days_left and not failures else None
        since = until
        state.keep_progress()
    return list(failures.values())


def pull_counts(intake: Intake, measure: Measure, source: str) -> list[str]:
    """Read --packets or --flow-counts from a server or a pipe. Return why that failed."""
    state, checkpoint = intake.state, intake.state.checkpoint
    if not state.layouts.flows:
        return []
    earliest = state.now - intake.reach
    counted = state.history.counts.end(measure, checkpoint.position or state.now, checkpoint.step)
    since = max(counted or earliest, earliest)
    try:
        counts = intake.read(partial(intake.read_counts, measure, [source], since, state.now))
    except Exception as error:
        return [describe(error, f"reading the {measure}")]
    if counts is not None:
        intake.add_counts(measure, counts)
    return []


def _pull(
    intake: Intake, sources: Sequence[str], since: pd.Timestamp, until: pd.Timestamp
) -> str | None:
    reader = partial(intake.read_traffic, sources, since, until)
    try:
        traffic = intake.read(reader)
    except Exception as error:
        if isinstance(error, UsageError) and intake.state.checkpoint.position is None:
            raise
        return describe(error, "reading a source")
    if traffic is not None:
        intake.add(traffic)
    return None
