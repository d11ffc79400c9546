"""From any mix of sources to one traffic matrix."""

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
from tmanom.ingest.context import Context, Report
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.files.paths import expand_sources, is_server
from tmanom.ingest.formats import read_documents
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.grid.counts import for_counts, to_counts, with_counts_beside, with_measure
from tmanom.ingest.measures import ENDINGS, FIELDS, beside_bits, flag_of, given, own_sources
from tmanom.ingest.options import LINK_LOAD_FLAGS, ReadOptions
from tmanom.ingest.parsing.units import parse_unit
from tmanom.ingest.readings import Readings, Wide, name_of
from tmanom.traffic.matrix import NO_NODE, TrafficMatrix

Source = str | Path | pd.DataFrame


def read_traffic(
    sources: Sequence[Source],
    options: ReadOptions,
    *,
    since: pd.Timestamp | None = None,
    until: pd.Timestamp | None = None,
    whole_bins: bool = False,
    report: Report | None = None,
) -> TrafficMatrix:
    """The traffic in `sources`, in the bins that start at or after `since` and before `until`.

    A source is a DataFrame, a file, folder, glob or archive, a server's address, or `-` for
    standard input. Raises `NoRowsError` if there is nothing in that span. `report` gathers what
    is left out, and its `used` flags are those that the caller goes on to follow.
    """
    report = report or Report(used=flags_used_later(options))
    context = Context(options, report=report, since=since, until=until, whole_bins=whole_bins)
    traffic = read_bits(sources, context)
    for measure, own in own_sources(options).items():
        flag = flag_of(measure)
        beside = Context(options, flag, report, measure, since=traffic.start, until=traffic.end)
        try:
            counts = read_counts(own, beside, traffic.step, of_volumes=traffic.of_volumes)
            traffic = with_measure(traffic, counts, beside)
        except NoRowsError as error:
            span = f"from {traffic.start.isoformat()} to {traffic.end.isoformat()}"
            if not (since or until):  # the measure may well begin after a span that was cut out
                raise InputError(
                    f"{flag} has nothing {span}, the traffic's span. {error}"
                ) from None
            beside.warn("it has nothing %s, so there are no %s.", span, measure)
    context.warn_of_unused_flags()
    return traffic


def read_bits(sources: Sequence[Source], context: Context) -> TrafficMatrix:
    """The traffic with the measures that `sources` hold, and not those of --packets and such."""
    options = context.options
    if not sources:
        raise UsageError("there is no source. Give a file, a folder or a server's address.")
    if options.series and (options.links or options.routing or options.link_loads):
        raise UsageError("--series have no links: leave out --links, --routing and --link-loads.")
    parse_unit(options.unit)  # so that a typo fails before anything is read
    parts = _readings(sources, context)
    context = context.about(name_of(parts))
    traffic = with_counts_beside(to_matrix(parts, context), parts, context)
    traffic = _with_network(traffic, parts, context)
    if context.report.is_reordered:
        traffic = replace(traffic, source_order=())
    elsewhere = (FIELDS[measure] for measure in FIELDS if measure not in beside_bits(options))
    context.use("measures", *(field + ending for field in elsewhere for ending in ENDINGS))
    return traffic


def read_counts(
    sources: Sequence[Source], context: Context, step: pd.Timedelta, *, of_volumes: bool
) -> TrafficMatrix:
    """The matrix of packets or flows a second in `sources`, for traffic of that `step`."""
    context = for_counts(context, of_volumes=of_volumes).with_options(
        measures=[context.measure],
        query=given(context.options, context.measure, "_query"),
        **{field + ending: None for field in FIELDS.values() for ending in ("", "_query")},
    )
    parts = _readings(sources, context)
    context = context.about(name_of(parts))
    return _with_network(to_counts(parts, context, step), parts, context)


def flags_used_later(options: ReadOptions) -> set[str]:
    """Those that a detection goes on to use: for the daily cycle, the routing and the loads."""
    flags = {"timezone", "links", "routing"}
    if options.link_loads:
        flags |= {"link_loads", "link_loads_query", "interface_map", *LINK_LOAD_FLAGS}
        if is_server(str(options.link_loads)):
            flags |= {"credentials", "tenant", "series_labels"}
    return flags


def _with_network(
    traffic: TrafficMatrix, parts: Sequence[Readings], context: Context
) -> TrafficMatrix:
    """Its columns are links or series as the flags say, or else the files themselves."""
    are_series = {flow.destination == NO_NODE for flow in traffic.flows}
    if True in are_series:
        if False in are_series or context.options.links:
            raise context.error("it holds plain series beside flows or links. Read them apart.")
        context.use("series")
        return replace(traffic, network="series")
    marked = [part.name for part in parts if isinstance(part, Wide) and part.of_links]
    if 0 < len(marked) < len(parts) and not context.options.links:
        raise InputError(
            f"{marked[0]}: it holds link loads, and other sources do not say so. Give "
            "--links if all do. Beside flows, give it as --link-loads."
        )
    if not (marked or context.options.links):
        return traffic
    from tmanom.ingest.topology.interface_map import as_links

    context.use("links")
    return as_links(traffic, context)


def _readings(sources: Sequence[Source], context: Context) -> list[Readings]:
    names = [str(source) for source in sources if not isinstance(source, pd.DataFrame)]
    paths = [name for name in names if not is_server(name)]
    with ExitStack() as own:
        holder = context.report.scratch or own
        scratch = holder.enter_context(TemporaryDirectory(prefix="tmanom-"))
        documents = list(_documents(paths, context, Path(scratch)))
        parts, nothing = read_documents(documents, context)
    for source in sources:
        if isinstance(source, pd.DataFrame):
            from tmanom.ingest.tables.traffic import read_frame

            parts.append(read_frame(source, context.about("the table")))
        elif is_server(str(source)):
            parts.append(_read_server(str(source), context))
    if not parts:
        raise nothing or NoRowsError(
            f"{', '.join(names)}: there is no traffic there. Check the path."
        )
    return parts


def _documents(names: Sequence[str], context: Context, scratch: Path) -> Iterator[Document]:
    options, skipped = context.options, dict[str, str]()
    others = {path.resolve() for path in other_inputs(options)}
    for number, path in enumerate(expand_sources([n for n in names if n != "-"], skipped)):
        if path.is_fifo():
            with path.open("rb") as pipe:
                yield Document(str(path), _spool(pipe, scratch / str(number)), options.encoding)
        elif others and str(path) not in names and path.resolve() in others:
            skipped[str(path)] = "another flag names it."
        else:
            yield Document.of(path, options.encoding)
    if "-" in names:
        yield Document("standard input", _spool(sys.stdin.buffer, scratch / "-"), options.encoding)
    for name, reason in skipped.items():
        context.about(name).skip(reason)


def other_inputs(options: ReadOptions, *, with_counts: bool = True) -> list[Path]:
    """The files that flags name. They may lie in the folder of traffic, and are none."""
    named = (options.routing, options.interface_map, options.node_map, options.credentials)
    files = [path for path in named if path]
    counts = [options.packets, options.flow_counts] if with_counts else []
    for source in (options.link_loads, *counts):
        if isinstance(source, str | Path):
            with suppress(InputError):  # an address, or a fault that is told when it is read
                files += expand_sources([source])
    return files


def _spool(stream: IO[bytes], path: Path) -> Path:
    """A pipe as a file, since readers look at the start before they read the whole."""
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _read_server(address: str, context: Context) -> Readings:
    options, measure = context.options, context.measure
    context = context.about("the server")  # its address may hold a password
    is_table = bool(options.table or options.preset)
    if measure != "bits" and not (options.query or is_table):
        raise UsageError(f"{flag_of(measure)}: a server needs {flag_of(measure, '_query')}.")
    if bool(options.query) == is_table:
        raise UsageError(
            "a server needs either --query (Prometheus), or --table or --preset (ClickHouse)."
        )
    if is_table:
        from tmanom.ingest.records.clickhouse import read_clickhouse

        return Wide.of_records(context.source, read_clickhouse(address, context), measure)
    from tmanom.ingest.servers.prometheus import read_prometheus

    return Wide.of(context.source, read_prometheus(address, context))
