"""The files in a tar or zip archive."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial

from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.paths import why_skipped
from tmanom.ingest.files.workbooks import ZIP_FAULTS, is_workbook
from tmanom.ingest.limits import MAX_ARCHIVE_FILES

Entry = tuple[str, int, Callable[[], bytes] | None]  # a name, a size and, of a file, its content

OTHER_WORKBOOK = "it is an office document, but no .xlsx workbook. Save it as one, or as CSV."


def is_archive(document: Document) -> bool:
    is_zip = document.head.startswith(b"PK\x03\x04") and not is_workbook(document)
    return is_zip or document.head[257:262] == b"ustar"


def members(document: Document, context: Context) -> Iterator[Document]:
    """The files in an archive, one at a time and in memory; or else `document` itself."""
    if not is_archive(document):
        yield document
        return
    entries = _zip_entries if document.head.startswith(b"PK") else _tar_entries
    unpacked = 0
    try:
        for count, (name, size, read) in enumerate(entries(document), 1):
            unpacked += size
            document.check_expansion(unpacked)
            if count > MAX_ARCHIVE_FILES:
                raise document.error(f"it holds over {MAX_ARCHIVE_FILES:,} files. Split it.")
            if read and (reason := why_skipped(name)):
                context.about(f"{document.name}/{name}").skip(reason)
            elif read:
                yield Document(f"{document.name}/{name}", read(), document.given_encoding)
    except (tarfile.TarError, *ZIP_FAULTS) as error:
        raise document.damaged(error) from error


def _tar_entries(archive: Document) -> Iterator[Entry]:
    with archive.open() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for entry in tar:
            content = tar.extractfile(entry) if entry.isfile() else None
            yield entry.name, entry.size, content.read if content else None


def _zip_entries(archive: Document) -> Iterator[Entry]:
    with archive.open() as stream, zipfile.ZipFile(stream) as folder:
        if {"[Content_Types].xml", "mimetype"} & set(folder.namelist()):
            raise archive.error(OTHER_WORKBOOK)
        for entry in folder.infolist():
            read = None if entry.is_dir() else partial(folder.read, entry)
            yield entry.filename, entry.file_size, read
