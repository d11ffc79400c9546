"""Tell each file's format from its content, and hand it to the reader of that format."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import NoReturn

import pandas as pd

from tmanom.ingest.files.archives import is_archive, members
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.readings import Readings, Wide
from tmanom.ingest.research.snapshots import Snapshot, Snapshots
from tmanom.ingest.tables.delimited import read_table
from tmanom.ingest.tables.headings import is_header
from tmanom.ingest.tables.parquet import ParquetSource
from tmanom.ingest.tables.traffic import read_frame

_FOREIGN = {  # by their first bytes
    b"\x0c\xa5": "it is nfcapd's own format. Export it with nfdump -o csv.",
    b"\x28\xb5\x2f\xfd": "it is packed with zstd. Pipe it in: zstdcat FILE | tmanom ... -",
    b"\xd0\xcf\x11\xe0": "it is a spreadsheet's workbook. Save the sheet as CSV UTF-8.",
}


class FileReader:
    """Gathers the readings in many files. Some formats can be read only once all are known."""

    def __init__(
        self, options: ReadOptions, since: pd.Timestamp | None, until: pd.Timestamp | None
    ) -> None:
        self.record_files: list[Path] = []  # for the collectors
        self.passed_over: list[NoRowsError] = []
        self._options, self._since, self._until = options, since, until
        self._parts: list[Readings] = []
        self._snapshots = Snapshots()
        self._counted_bins = 0

    def add(self, document: Document) -> None:
        for each in members(document) if is_archive(document) else [document]:
            try:
                found = self._read(each)
            except NoRowsError as error:
                self.passed_over.append(error)
                continue
            if isinstance(found, Snapshot):
                self._snapshots.add(found)
            elif found:
                self._parts.append(found)

    def readings(self) -> list[Readings]:
        return [*self._parts, *self._snapshots.tables(self._options)]

    def _read(self, document: Document) -> Readings | Snapshot | None:
        options = self._options
        if is_archive(document):
            raise document.error("it is an archive within an archive. Unpack the outer one.")
        for magic, problem in _FOREIGN.items():
            if document.head.startswith(magic):
                raise document.error(problem)
        if document.head.startswith(b"PAR1"):
            parquet = ParquetSource(document)
            if parquet.names_flows or not self._set_aside_records(document):
                return parquet.read(options, self._since, self._until)
            return None
        if document.head.startswith(b"\x93NUMPY"):
            from tmanom.ingest.research.bare import read_npy

            return self._count(read_npy(document, options, self._counted_bins))
        if document.opening.startswith("<"):
            from tmanom.ingest.research.xml import read_snapshot

            return read_snapshot(document, options) or _not_traffic(document)
        return self._read_text(document)

    def _read_text(self, document: Document) -> Readings | Snapshot | None:
        from tmanom.ingest.research import abilene, bare

        options = self._options
        if abilene.routing_kind(document):
            return _not_traffic(document)
        if bare.is_bare(document):
            return self._count(bare.read_text(document, options, self._counted_bins))
        if self._set_aside_records(document):
            return None
        if re.match(r'[\[\s]*\{\s*"', document.opening):
            raise document.error(
                "it is JSON of no known collector. For flow records, one a line, give "
                "--bytes-column; give a table of traffic as CSV or Parquet."
            )
        table = read_table(document, partial(is_header, options=options))
        if isinstance(table.columns, pd.RangeIndex):  # let the first row explain what is lacking
            table = read_table(document)
        return read_frame(table, options, document.name)

    def _count(self, found: Wide | Snapshot) -> Wide | Snapshot:
        if isinstance(found, Wide) and found.unit is None:
            self._counted_bins += len(found.times)
        return found

    def _set_aside_records(self, document: Document) -> bool:
        from tmanom.ingest.collectors.read import recognises

        if isinstance(document.content, Path) and recognises(document.content, self._options):
            self.record_files.append(document.content)
            return True
        return False


class RoutingOnlyError(NoRowsError):
    """A file describes the network. The research sets keep such files among their traffic."""


def _not_traffic(document: Document) -> NoReturn:
    raise RoutingOnlyError(f"{document.name}: it holds routing, not traffic. Give it as --routing.")
