"""From the names that a user gives to the files that they stand for."""

import glob
import os
import tarfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from tmanom.errors import InputError
from tmanom.ingest.files.documents import Document
from tmanom.ingest.limits import MAX_ARCHIVE_FILES

Known = Mapping[str, Collection[str]]  # names of files, by folder

_UNFINISHED = (".partial", ".part", ".tmp", ".temp", ".swp", ".crdownload", ".lock", "~")
_NOT_DATA = (".md", ".html", ".pdf", ".png", ".toml", ".log", ".md5", ".sha256", ".xsd")


def expand_sources(sources: Iterable[str | Path], without: Known | None = None) -> list[Path]:
    """The files that names, folders and globs stand for, each once, sorted within each source.

    Hidden and unfinished files count only when they are named outright. A folder or a glob
    may stand for no file at all; a plain name must exist. Files `without` cost no look.
    """
    without = without or {}
    files: list[Path] = []
    for source in sources:
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
        if os.path.exists(path):  # noqa: PTH110 (Path's raises on a name that is too long)
            files += _files_at(path, without)
        elif glob.escape(str(path)) != str(path):
            found = (each.rpartition(os.sep) for each in glob.glob(str(path), recursive=True))  # noqa: PTH207
            fresh = (
                Path("".join(each)) for each in found if each[2] not in without.get(each[0], ())
            )
            for match in sorted(each for each in fresh if _is_data(each.name)):
                files += _files_at(match, without)
        else:
            raise InputError(f"{source}: there is no such file or folder. Check the path.")
    return list(dict.fromkeys(files))


def _files_at(path: Path, without: Known) -> list[Path]:
    return sorted(_walk(path, without), key=str) if path.is_dir() else [path]


def _walk(folder: Path, without: Known) -> Iterator[Path]:
    try:
        names = set(os.listdir(folder))  # noqa: PTH208 (a Path for each name is slow)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check its permissions.") from error
    names.difference_update(without.get(str(folder), ()))
    for path in (folder / name for name in names if name != "lost+found"):
        if _is_data(path.name) and path.is_file():
            yield path
        elif _is_data(f"{path.name}/file") and path.is_dir() and not path.is_symlink():
            yield from _walk(path, without)


def _is_data(relative: str | PurePath) -> bool:
    parts = [part.lower() for part in PurePath(relative).parts if part != ".."] or ["."]
    return not (
        any(part.startswith((".", "~$", "__macosx", "_success", "_temporary")) for part in parts)
        or parts[-1].endswith(_UNFINISHED + _NOT_DATA)
        or parts[-1].startswith(("readme", "license", "licence"))
    )


def is_archive(document: Document) -> bool:
    return document.head[257:262] == b"ustar" or document.head.startswith(b"PK\x03\x04")


def members(archive: Document) -> Iterator[Document]:
    """The files in a tar or zip archive, one at a time and in memory: none is written to disk."""
    entries = _zip_entries if archive.head.startswith(b"PK") else _tar_entries
    try:
        for name, content in entries(archive):
            yield Document(f"{archive.name}/{name}", content)
    except (tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
        raise archive.damaged(error) from error


def _tar_entries(archive: Document) -> Iterator[tuple[str, bytes]]:
    unpacked = 0
    with archive.open() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for count, entry in enumerate(tar, 1):
            unpacked += entry.size
            _check_archive(archive, count, unpacked)
            if entry.isfile() and _is_data(entry.name) and (content := tar.extractfile(entry)):
                yield entry.name, content.read()


def _zip_entries(archive: Document) -> Iterator[tuple[str, bytes]]:
    with archive.open() as stream, zipfile.ZipFile(stream) as folder:
        entries = folder.infolist()
        if {"[Content_Types].xml", "mimetype"} & set(folder.namelist()):
            raise archive.error("it is a spreadsheet's workbook. Save the sheet as CSV UTF-8.")
        _check_archive(archive, len(entries), sum(entry.file_size for entry in entries))
        for entry in entries:
            if not entry.is_dir() and _is_data(entry.filename):
                yield entry.filename, folder.read(entry)


def _check_archive(archive: Document, files: int, unpacked: int) -> None:
    archive.check_expansion(unpacked)
    if files > MAX_ARCHIVE_FILES:
        raise archive.error(f"it holds over {MAX_ARCHIVE_FILES:,} files. Split it.")
