"""Tell each file's format from its content, and hand it to the reader of that format."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module

from tmanom.errors import InputError
from tmanom.ingest.context import Context
from tmanom.ingest.files.archives import OTHER_WORKBOOK, is_archive, members
from tmanom.ingest.files.documents import Document, NoRowsError, NotTrafficError
from tmanom.ingest.files.workbooks import is_workbook, sheets
from tmanom.ingest.readings import Readings, Wide
from tmanom.ingest.records.columns import holds_records
from tmanom.ingest.research.snapshots import Snapshot, join_snapshots
from tmanom.progress import track

# Each has `recognises(document)` and `read(document, context)`. The first that fits is taken,
# and the later ones never load.
READERS = [
    "tmanom.ingest.tables.parquet",
    "tmanom.ingest.research.snapshots",
    "tmanom.ingest.research.abilene",
    "tmanom.ingest.tables.exports",
    "tmanom.ingest.research.bare",
    "tmanom.ingest.tables.traffic",
]
_FOREIGN = {  # by their first bytes
    b"\x0c\xa5": "it is nfcapd's own format. Export it with nfdump -o csv.",
    b"\x28\xb5\x2f\xfd": "it is packed with zstd. Pipe it in: zstdcat FILE | tmanom ... -",
    b"\xd0\xcf\x11\xe0": OTHER_WORKBOOK,
    b"RRD\x00": "it is RRDtool's own format. Export it with rrdtool fetch or rrdtool xport.",
}
_PROMETHEUS_REPLY = re.compile(r'(?s)\{.*"(resultType|errorType)" *:')


def read_documents(
    documents: Sequence[Document], context: Context
) -> tuple[list[Readings], NoRowsError | None]:
    """The readings in the files, and why the first file that has none does not."""
    found = list[Readings | Snapshot]()
    records, replies, passed_over = list[Document](), list[Document](), list[NoRowsError]()
    for outer in track(_without_packed_copies(documents, context), "Reading"):
        for document in members(outer, context):
            own = context.about(document.name)
            try:
                if _PROMETHEUS_REPLY.match(document.opening):
                    replies.append(document)
                elif holds_records(document, context.options):
                    records.append(document)
                else:
                    found += _read(document, own)
            except NoRowsError as error:
                passed_over.append(error)
                own.skip(str(error).removeprefix(f"{document.name}: "))
            except InputError as error:
                if document is outer or context.is_strict:
                    raise
                context.about(outer.name).refuse(str(error).removeprefix(f"{outer.name}/"))
    parts = [
        *_in_sequence(part for part in found if not isinstance(part, Snapshot)),
        *join_snapshots([part for part in found if isinstance(part, Snapshot)], context),
        *_collected(records, replies, context),
    ]
    if parts and (empty := [e for e in passed_over if not isinstance(e, NotTrafficError)]):
        context.about(f"Passed over files with no rows ({len(empty)})").warn("%s", empty[0])
    return parts, next(iter(passed_over), None)


def _in_sequence(parts: Iterable[Readings]) -> Iterator[Readings]:
    """Each file without times follows the one before."""
    bins = 0
    for part in parts:
        if isinstance(part, Wide) and part.is_counted and part.step:
            part = replace(part, times=part.times + bins * part.step)
            bins += len(part.times)
        yield part


def _without_packed_copies(documents: Sequence[Document], context: Context) -> list[Document]:
    """While gzip works, and after gzip -k, a file lies beside its packed copy."""
    by_name, kept = {document.name: document for document in documents}, []
    for document in documents:
        plain = by_name.get(re.sub(r"\.(gz|bz2|xz)$", "", document.name), document)
        if plain is not document and plain.begins_with(document):
            context.about(document.name).skip(f"it is a copy of {plain.name}.")
        else:
            kept.append(document)
    return kept


def _read(document: Document, context: Context) -> Iterator[Readings | Snapshot]:
    if is_archive(document):
        raise document.error("it is an archive within an archive. Unpack the outer one.")
    for magic, problem in _FOREIGN.items():
        if document.head.startswith(magic):
            raise document.error(problem)
    for table in _sheets(document, context) if is_workbook(document) else [document]:
        reader = next(module for module in map(import_module, READERS) if module.recognises(table))
        yield reader.read(table, context.about(table.name))


def _sheets(workbook: Document, context: Context) -> list[Document]:
    """Those that are headed as traffic, or else the first."""
    from tmanom.ingest.tables.traffic import has_traffic

    found = sheets(workbook, context.options.decimal)
    kept = [sheet for sheet in found if has_traffic(sheet, context.options)] or found[:1]
    for sheet in found:
        if sheet not in kept:
            context.about(sheet.name).skip("it is not headed as traffic.")
            context.warn("left out sheets with no traffic, such as %s.", sheet.name)
    return kept


def _collected(records: list[Document], replies: list[Document], context: Context) -> list[Wide]:
    """Flow records add up across files, and saved replies are named by one node map."""
    parts = []
    if records:
        from tmanom.ingest.records.files import read_records

        parts.append(
            Wide.of_records(records[0].name, read_records(records, context), context.measure)
        )
    if replies:
        from tmanom.ingest.servers.prometheus import read_replies

        parts.append(Wide.of(replies[0].name, read_replies(replies, context)))
    return parts
