"""The files in a tar or zip archive."""

import tarfile
import zipfile
from collections.abc import Iterator

from tmanom.ingest.files.documents import Document
from tmanom.ingest.files.paths import is_data
from tmanom.ingest.files.workbooks import is_workbook
from tmanom.ingest.limits import MAX_ARCHIVE_FILES

OTHER_WORKBOOK = "it is an office document, but no .xlsx workbook. Save it as one, or as CSV."


def is_archive(document: Document) -> bool:
    is_zip = document.head.startswith(b"PK\x03\x04") and not is_workbook(document)
    return is_zip or document.head[257:262] == b"ustar"


def members(archive: Document) -> Iterator[Document]:
    """The files in a tar or zip archive, one at a time and in memory: none is written to disk."""
    entries = _zip_entries if archive.head.startswith(b"PK") else _tar_entries
    try:
        for name, content in entries(archive):
            yield Document(f"{archive.name}/{name}", content, archive.given_encoding)
    except (tarfile.TarError, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise archive.damaged(error) from error


def _tar_entries(archive: Document) -> Iterator[tuple[str, bytes]]:
    unpacked = 0
    with archive.open() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for count, entry in enumerate(tar, 1):
            unpacked += entry.size
            _check_archive(archive, count, unpacked)
            if entry.isfile() and is_data(entry.name) and (content := tar.extractfile(entry)):
                yield entry.name, content.read()


def _zip_entries(archive: Document) -> Iterator[tuple[str, bytes]]:
    with archive.open() as stream, zipfile.ZipFile(stream) as folder:
        entries = folder.infolist()
        if {"[Content_Types].xml", "mimetype"} & set(folder.namelist()):
            raise archive.error(OTHER_WORKBOOK)
        _check_archive(archive, len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            if not entry.is_dir() and is_data(entry.filename):
                yield entry.filename, folder.read(entry)


def _check_archive(archive: Document, files: int, unpacked: int) -> None:
    archive.check_expansion(unpacked)
    if files > MAX_ARCHIVE_FILES:
        raise archive.error(f"it holds over {MAX_ARCHIVE_FILES:,} files. Split it.")
