"""Bring the stored bins up to date with what is new in the sources."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.collectors.read import is_server
from tmanom.ingest.files.paths import expand_sources
from tmanom.ingest.measures import own_sources, wanted
from tmanom.ingest.options import ReadOptions
from tmanom.monitor.feed.files import FileFeed
from tmanom.monitor.feed.intake import Intake
from tmanom.monitor.feed.listing import Listing
from tmanom.monitor.feed.streams import pull_counts, pull_pipes, pull_servers
from tmanom.monitor.state.state import State
from tmanom.traffic.measures import Measure


class Pulled(NamedTuple):
    written: float  # the Unix time of the newest file; infinite for other kinds of source
    failed_sources: list[str]  # why a whole folder or server could not be read
    failed_files: dict[str, str]  # likewise, by path
    failed_counts: list[
        str
    ]  # likewise for --packets and --flow-counts, which scoring can do without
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
    servers = [each for each in sources if is_server(each)]
    pipes = [each for each in sources if each == "-" or _is_pipe(each)]
    folders = [each for each in sources if each not in (*servers, *pipes)]
    others = [options.routing, options.interface_map, options.node_map, options.credentials]
    with suppress(InputError):  # an address, or a fault that is told when the loads are read
        others += expand_sources([options.link_loads] if options.link_loads else [])
    state.history.counts.keep_to(wanted(options))
    apart = {measure: str(source) for measure, [source] in own_sources(options).items()}
    streams = {
        m: each for m, each in apart.items() if each == "-" or is_server(each) or _is_pipe(each)
    }
    listing = Listing(
        state,
        folders,
        {measure: source for measure, source in apart.items() if measure not in streams},
        [*filter(None, others), *own_files, state.store.path],
        thorough=is_stale,
        whole=bool(options.start),
    )
    FileFeed(intake, listing).pull()
    failures = [*listing.failures, *pull_pipes(intake, pipes), *pull_servers(intake, servers)]
    failed_counts = [*listing.count_failures]
    for measure, source in streams.items():
        failed_counts += pull_counts(intake, measure, source)
    stamps = (each for name, each in listing.present.items() if "bits" in listing.measures_of(name))
    written = (
        np.inf if servers or pipes else max((each.modified for each in stamps), default=np.inf)
    )
    return Pulled(written, failures, listing.problems(), failed_counts, list(apart))


def _is_pipe(source: str) -> bool:
    with suppress(OSError):
        return Path(source).is_fifo()
    return False
