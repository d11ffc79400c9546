"""Tell each file's format from its content, and hand it to the reader of that format."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from importlib import import_module
from typing import Protocol

import pandas as pd

from tmanom.errors import InputError
from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.archives import OTHER_WORKBOOK, is_archive, members
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.files.workbooks import is_workbook, sheets
from tmanom.ingest.options import ReadOptions
from tmanom.ingest.readings import Readings
from tmanom.ingest.rejects import refuse
from tmanom.ingest.research.snapshots import Snapshot, Snapshots

log = logging.getLogger(__name__)

# Each is a module that meets `Reader`. The first that fits is taken, and later ones never load.
READERS = [
    "tmanom.ingest.readers.parquet",
    "tmanom.ingest.readers.xport",
    "tmanom.ingest.readers.xml",
    "tmanom.ingest.readers.abilene_routing",
    "tmanom.ingest.readers.bare",
    "tmanom.ingest.readers.text",
]
Found = Readings | Snapshot | None  # None for a file that is read later, with others

_FOREIGN = {  # by their first bytes
    b"\x0c\xa5": "it is nfcapd's own format. Export it with nfdump -o csv.",
    b"\x28\xb5\x2f\xfd": "it is packed with zstd. Pipe it in: zstdcat FILE | tmanom ... -",
    b"\xd0\xcf\x11\xe0": OTHER_WORKBOOK,
    b"RRD\x00": "it is RRDtool's own format. Export it with rrdtool fetch or rrdtool xport.",
}


class Reader(Protocol):
    def recognises(self, document: Document) -> bool: ...

    def read(self, document: Document, context: ReadContext) -> Found: ...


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
        readers: Iterator[Reader] = map(import_module, READERS)
        return next(each for each in readers if each.recognises(document)).read(
            document, self.context
        )
