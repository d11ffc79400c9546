"""From any mix of sources to one traffic matrix."""

import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import pandas as pd

from tmanom.errors import InputError, UsageError
from tmanom.ingest.files.documents import Document, NoRowsError, RoutingOnlyError
from tmanom.ingest.files.paths import expand_sources
from tmanom.ingest.flags import reporting_unused, use
from tmanom.ingest.formats import FileReader
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.grid.counters import warn_of_counters
from tmanom.ingest.grid.counts import for_counts, to_counts, with_counts_beside
from tmanom.ingest.grid.matching import with_measure
from tmanom.ingest.measures import FIELDS, flag_of, given, own_sources, settled_flags
from tmanom.ingest.notes import noting_once
from tmanom.ingest.options import LINK_LOAD_FLAGS, ReadOptions
from tmanom.ingest.parsing.units import counted, counting, parse_unit
from tmanom.ingest.readings import Readings, Wide, name_of
from tmanom.progress import track
from tmanom.traffic.matrix import TrafficMatrix
from tmanom.traffic.measures import Measure

__all__ = ["NoRowsError", "expand_sources", "flags_used_later", "read_counts", "read_traffic"]

log = logging.getLogger(__name__)


def read_traffic(
    sources: Sequence[str | Path | pd.DataFrame],
    options: ReadOptions,
    *,
    since: pd.Timestamp | None = None,
    until: pd.Timestamp | None = None,
    whole_bins: bool = False,
    with_own_sources: bool = True,
    ended_bins: bool = False,
) -> TrafficMatrix:
    """The traffic in `sources`, in the bins that start at or after `since` and before `until`.

    A source is a DataFrame, a file, folder, glob or archive, a server's address, or `-` for
    standard input. Raises `NoRowsError` if there is nothing in that span. With `whole_bins`,
    the bins at either end that flow records may cover only in part are left out; with
    `ended_bins`, a last bin whose finer readings have not all come.
    The measures in `sources` come along and, `with_own_sources`, --packets and --flow-counts.
    """
    if not sources:
        raise UsageError("there is no source. Give a file, a folder or a server's address.")
    parse_unit(options.unit)  # so that a typo fails before anything is read
    apart = own_sources(options)
    with reporting_unused(options, besides=flags_used_later(options)), noting_once():
        use(*settled_flags(options))
        parts = _readings(sources, options, since, until, whole_bins)
        traffic = with_counts_beside(
            to_matrix(parts, options, since, until, ended_bins=ended_bins), parts, options
        )
        if _are_links(parts, options):
            traffic = _as_links(traffic, options, name_of(parts))
        elif len(traffic) >= traffic.bins_in("1D"):  # flows may all rise through a morning
            warn_of_counters(traffic, options, name_of(parts))
        del parts  # before the next source is read
        for measure, own in apart.items() if with_own_sources else ():
            traffic = _with_source(traffic, measure, own, options, is_cut=bool(since or until))
        return traffic


def read_counts(
    sources: Sequence[str | Path | pd.DataFrame],
    measure: Measure,
    options: ReadOptions,
    step: pd.Timedelta,
    span: tuple[pd.Timestamp | None, pd.Timestamp | None],
    *,
    of_volumes: bool,
) -> TrafficMatrix:
    """The matrix of packets or flows a second in `sources`, for traffic of that `step`."""
    with reporting_unused(options, besides=vars(options)), noting_once(), counting(measure):
        options = replace(
            for_counts(options, of_volumes=of_volumes),
            measures=[measure],
            query=given(options, measure, "_query"),
            packets=None,
            flow_counts=None,
            packets_query=None,
            flow_counts_query=None,
        )
        parts = _readings(sources, options, *span, False)
        counts = to_counts(parts, measure, options, step, span)
        return _as_links(counts, options, name_of(parts)) if options.links else counts


def _are_links(parts: Sequence[Readings], options: ReadOptions) -> bool:
    """As --links says, or else the files themselves."""
    marked = [part for part in parts if isinstance(part, Wide) and part.of_links]
    if marked and len(marked) < len(parts) and not options.links:
        raise InputError(
            f"{marked[0].name}: it holds link loads, and other sources do not say so. Give "
            "--links if all do. Beside flows, give it as --link-loads."
        )
    return options.links or bool(marked)


def _as_links(traffic: TrafficMatrix, options: ReadOptions, name: str) -> TrafficMatrix:
    from tmanom.ingest.topology.interface_map import as_links

    use("links")
    return as_links(traffic, options, name)


def _with_source(
    traffic: TrafficMatrix,
    measure: Measure,
    sources: Sequence[str | Path | pd.DataFrame],
    options: ReadOptions,
    *,
    is_cut: bool,
) -> TrafficMatrix:
    """If the traffic `is_cut` to a span, the measure may well begin after it."""
    flag, span = flag_of(measure), (traffic.start, traffic.end)
    try:
        counts = read_counts(
            sources, measure, options, traffic.step, span, of_volumes=traffic.of_volumes
        )
    except NoRowsError as error:
        problem = f"{flag} has nothing from {span[0].isoformat()} to {span[1].isoformat()}"
        if not is_cut:
            raise InputError(f"{problem}, the traffic's span. {error}") from None
        log.warning("%s, so there are no %s.", problem, measure)
        return traffic
    return with_measure(traffic, measure, counts, flag)


def flags_used_later(options: ReadOptions) -> Iterator[str]:
    """Those that a detection goes on to use: for the daily cycle, the routing and the loads."""
    yield from ("timezone", "links")
    if options.link_loads and _is_server(str(options.link_loads)):
        yield from ("credentials", "tenant", "series_labels")
    if options.routing:
        yield from ("routing", "decimal", "encoding")
    if options.link_loads:
        yield from ("link_loads", "link_loads_query", "interface_map", *LINK_LOAD_FLAGS)


def _readings(
    sources: Sequence[str | Path | pd.DataFrame],
    options: ReadOptions,
    since: pd.Timestamp | None,
    until: pd.Timestamp | None,
    whole_bins: bool,
) -> list[Readings]:
    frames = [each for each in sources if isinstance(each, pd.DataFrame)]
    names = [str(each) for each in sources if not isinstance(each, pd.DataFrame)]
    servers = [name for name in names if _is_server(name)]
    files = FileReader(options, since, until)
    with ExitStack() as scratch:
        documents = _documents([name for name in names if name not in servers], options, scratch)
        for document in track(documents, "Reading"):
            files.add(document)
        parts = [
            *files.readings(),
            *(files.context.tables.read_frame(each, "the table") for each in frames),
        ]
        parts += _collected(servers, files.context.record_files, options, since, until, whole_bins)
        if not parts:
            nothing = NoRowsError(f"{', '.join(names)}: there is no traffic there. Check the path.")
            raise next(iter(files.passed_over), nothing)
        if empty := [each for each in files.passed_over if not isinstance(each, RoutingOnlyError)]:
            log.warning("Passed over files with no rows (%d). %s", len(empty), empty[0])
        return parts


def _is_server(name: str) -> bool:
    if ":" not in name:
        return False
    from tmanom.ingest.collectors.read import is_server

    return is_server(name)


def _documents(names: Sequence[str], options: ReadOptions, scratch: ExitStack) -> list[Document]:
    documents = []
    # These may lie in the folder of traffic.
    maps = (options.routing, options.interface_map, options.node_map)
    others = {each.resolve() for each in maps if each}
    for source in (options.link_loads, *(given(options, measure) for measure in FIELDS)):
        if isinstance(source, str | Path) and source != "-":
            with suppress(InputError):  # said when it is read
                others.update(each.resolve() for each in expand_sources([source]))
    for path in expand_sources(name for name in names if name != "-"):
        if path.is_fifo():
            with path.open("rb") as pipe:
                documents.append(Document(str(path), _spool(pipe, scratch), options.encoding))
        elif not others or str(path) in names or path.resolve() not in others:
            documents.append(Document.of(path, options.encoding))
    if "-" in names:
        piped = _spool(sys.stdin.buffer, scratch)
        documents.append(Document("standard input", piped, options.encoding))
    return documents


def _spool(stream: IO[bytes], scratch: ExitStack) -> Path:
    """A pipe as a file, since readers look at the start before they read the whole."""
    path = Path(scratch.enter_context(TemporaryDirectory(prefix="tmanom-"))) / "input"
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _collected(
    servers: Sequence[str],
    record_files: Sequence[Path],
    options: ReadOptions,
    since: pd.Timestamp | None,
    until: pd.Timestamp | None,
    whole_bins: bool,
) -> list[Readings]:
    if not (servers or record_files):
        return []
    from tmanom.ingest.collectors import bins
    from tmanom.ingest.collectors.read import holds_records, read_files, read_server

    # A server is not named by its address, which may hold a password.
    parts = [
        _part("the server", read_server(server, options, since, until), is_own=bool(options.query))
        for server in servers
    ]
    if record_files:
        with counting("bits"):  # the sizes of records are bytes, whichever measure is wanted
            traffic = read_files(record_files, options)
        are_records = holds_records(record_files[0], options)
        if whole_bins and are_records:
            traffic = bins.whole_bins(traffic)
        parts.append(_part(str(record_files[0]), traffic, is_own=not are_records))
    return parts


def _part(name: str, traffic: TrafficMatrix, *, is_own: bool) -> Readings:
    """A query's answer `is_own`: in the measure that is being read. Records hold several."""
    if is_own or counted() == "bits":
        return Wide.of(name, traffic)
    if counted() not in traffic.measures:
        raise InputError(f"{name}: its records count no {counted()}. Give another source.")
    return Wide.of(name, traffic.in_measure(counted()))
