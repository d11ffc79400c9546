"""Tell each file's format from its content, and hand it to the reader of that format."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.archives import OTHER_WORKBOOK, is_archive, members
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.files.workbooks import is_workbook, sheets
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.readings import Readings, Wide
from tmanom.ingest.rejects import refuse
from tmanom.ingest.research import abilene, bare
from tmanom.ingest.research.snapshots import Snapshot, Snapshots
from tmanom.ingest.tables.parquet import open_parquet

log = logging.getLogger(__name__)

Found = Readings | Snapshot | None  # None for a file that is read later, with others

_FOREIGN = {  # by their first bytes
    b"\x0c\xa5": "it is nfcapd's own format. Export it with nfdump -o csv.",
    b"\x28\xb5\x2f\xfd": "it is packed with zstd. Pipe it in: zstdcat FILE | tmanom ... -",
    b"\xd0\xcf\x11\xe0": OTHER_WORKBOOK,
    b"RRD\x00": "it is RRDtool's own format. Export it with rrdtool fetch or rrdtool xport.",
}


class FileReader:
    """Gathers the readings in many files. Some formats can be read only once all are known."""

    def __init__(
        self, options: ReadOptions, since: pd.Timestamp | None, until: pd.Timestamp | None
    ) -> None:
        self.context = ReadContext(options, since, until)
        self.passed_over: list[NoRowsError] = []
        self._parts: list[Readings] = []
        self._snapshots = Snapshots()

    def add(self, document: Document) -> None:
        if not is_archive(document):
            self._add_file(document)
            return
        for member in members(document):
            try:
                self._add_file(member)
            except InputError as error:
                refuse(document.name, str(error))

    def readings(self) -> list[Readings]:
        return [*self._parts, *self._snapshots.tables(self.context.options)]

    def _add_file(self, document: Document) -> None:
        try:
            for each in self._sheets(document) if is_workbook(document) else [document]:
                found = self._read(each)
                if isinstance(found, Snapshot):
                    self._snapshots.add(found)
                elif found:
                    self._parts.append(found)
        except NoRowsError as error:
            self.passed_over.append(error)

    def _sheets(self, workbook: Document) -> list[Document]:
        """Those that are headed as traffic, or else the first."""
        found = sheets(workbook, self.context.options.decimal)
        kept = [
            each for each in found if found[1:] and self.context.tables.has_traffic(each)
        ] or found[:1]
        if others := [each.name for each in found if each not in kept]:
            log.warning("Left out sheets with no traffic (%d), such as %s.", len(others), others[0])
        return kept

    def _read(self, document: Document) -> Found:
        if is_archive(document):
            raise document.error("it is an archive within an archive. Unpack the outer one.")
        for magic, problem in _FOREIGN.items():
            if document.head.startswith(magic):
                raise document.error(problem)
        read = next((read for recognises, read in READERS if recognises(document)), _read_text)
        return read(document, self.context)


class RoutingOnlyError(NoRowsError):
    """A file describes the network. The research sets keep such files among their traffic."""


def _not_traffic(document: Document) -> NoReturn:
    raise RoutingOnlyError(f"{document.name}: it holds routing, not traffic. Give it as --routing.")


def _read_parquet(document: Document, context: ReadContext) -> Found:
    with open_parquet(document) as parquet:
        if parquet.names_flows or not _set_aside_records(document, context):
            return parquet.read(context.options, context.since, context.until)
    return None


def _read_npy(document: Document, context: ReadContext) -> Found:
    return _counted(bare.read_npy(document, context.options, context.counted_bins), context)


def _read_bare(document: Document, context: ReadContext) -> Found:
    return _counted(bare.read_text(document, context.options, context.counted_bins), context)


def _is_xport(document: Document) -> bool:
    from tmanom.ingest.tables.rrdtool import is_xport

    return is_xport(document)


def _read_xml(document: Document, context: ReadContext) -> Found:
    from tmanom.ingest.research.xml import read_snapshot

    return read_snapshot(document, context.options) or _not_traffic(document)


def _read_text(document: Document, context: ReadContext) -> Found:
    if _set_aside_records(document, context):
        return None
    if re.match(r'[\[\s]*\{\s*"', document.opening):
        raise document.error(
            "it is JSON of no known collector. For flow records, one a line, give "
            "--bytes-column; give a table of traffic as CSV or Parquet."
        )
    return context.tables.read_text(document)


def _counted(found: Wide | Snapshot, context: ReadContext) -> Found:
    if isinstance(found, Wide) and found.unit is None:
        context.counted_bins += len(found.times)
    return found


def _set_aside_records(document: Document, context: ReadContext) -> bool:
    from tmanom.ingest.collectors.read import recognises

    if isinstance(document.content, Path) and recognises(document.content, context.options):
        context.record_files.append(document.content)
        return True
    return False


# How to tell a format, and how to read it. The first that fits is taken; any other file is text.
READERS: list[tuple[Callable[[Document], object], Callable[[Document, ReadContext], Found]]] = [
    (lambda document: document.head.startswith(b"PAR1"), _read_parquet),
    (bare.is_npy, _read_npy),
    (_is_xport, lambda document, context: context.tables.read_text(document)),
    (lambda document: document.opening.startswith("<"), _read_xml),
    (abilene.routing_kind, lambda document, _: _not_traffic(document)),
    (bare.is_bare, _read_bare),
]
