"""From any mix of sources to one traffic matrix."""

import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import pandas as pd

from tmanom.errors import UsageError
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.files.paths import expand_sources
from tmanom.ingest.flags import reporting_unused
from tmanom.ingest.formats import FileReader, RoutingOnlyError
from tmanom.ingest.grid.assemble import to_matrix
from tmanom.ingest.notes import noting_once
from tmanom.ingest.options import LINK_LOAD_FLAGS, ReadOptions
from tmanom.ingest.parsing.units import parse_unit
from tmanom.ingest.readings import Readings, Wide
from tmanom.progress import track
from tmanom.traffic.matrix import TrafficMatrix

__all__ = ["NoRowsError", "expand_sources", "read_traffic"]

log = logging.getLogger(__name__)


def read_traffic(
    sources: Sequence[str | Path | pd.DataFrame],
    options: ReadOptions,
    *,
    since: pd.Timestamp | None = None,
    until: pd.Timestamp | None = None,
    whole_bins: bool = False,
) -> TrafficMatrix:
    """The traffic in `sources`, in the bins that start at or after `since` and before `until`.

    A source is a DataFrame, a file, folder, glob or archive, a server's address, or `-` for
    standard input. Raises `NoRowsError` if there is nothing in that span. With `whole_bins`,
    the bins at either end that flow records may cover only in part are left out.
    """
    if not sources:
        raise UsageError("there is no source. Give a file, a folder or a server's address.")
    parse_unit(options.unit)  # so that a typo fails before anything is read
    with reporting_unused(options, besides=_flags_used_later(options)), noting_once():
        return to_matrix(
            _readings(sources, options, since, until, whole_bins), options, since, until
        )


def _flags_used_later(options: ReadOptions) -> Iterator[str]:
    """Those that a detection goes on to use: for the daily cycle, the routing and the loads."""
    yield "timezone"
    if options.routing:
        yield from ("routing", "decimal", "encoding")
    if options.link_loads:
        yield from ("link_loads", *LINK_LOAD_FLAGS)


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
            *(files.tables.read_frame(each, "the table") for each in frames),
        ]
        parts += _collected(servers, files.record_files, options, since, until, whole_bins)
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
    others = {
        each.resolve() for each in (options.routing, options.link_loads, options.node_map) if each
    }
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
    parts: list[Readings] = [
        Wide.of("the server", read_server(server, options, since, until)) for server in servers
    ]
    if record_files:
        traffic = read_files(record_files, options)
        if whole_bins and holds_records(record_files[0], options):
            traffic = bins.whole_bins(traffic)
        parts.append(Wide.of(str(record_files[0]), traffic))
    return parts
