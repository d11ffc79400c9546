"""From the names that a user gives to the files that they stand for."""

import glob
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath

from tmanom.errors import InputError

Known = Mapping[str, Collection[str]]  # names of files, by folder

_UNFINISHED = (".partial", ".part", ".tmp", ".temp", ".swp", ".crdownload", ".lock", "~")
_NOT_DATA = (".md", ".html", ".pdf", ".png", ".toml", ".log", ".md5", ".sha256", ".xsd")


def expand_sources(
    sources: Iterable[str | Path],
    without: Known | None = None,
    skipped: dict[str, str] | None = None,
) -> list[Path]:
    """The files that names, folders and globs stand for, each once, sorted within each source.

    Hidden and unfinished files count only when they are named outright. A folder or a glob
    may stand for no file at all; a plain name must exist. Files `without` cost no look.
    A subfolder that cannot be read is an error, or else is put in `skipped` with the reason.
    """
    without = without or {}
    files: list[Path] = []
    for source in sources:
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
        if os.path.exists(path):  # noqa: PTH110 (Path's raises on a name that is too long)
            files += _files_at(path, without, skipped)
        elif glob.escape(str(path)) != str(path):
            found = (each.rpartition(os.sep) for each in glob.glob(str(path), recursive=True))  # noqa: PTH207
            fresh = (
                Path("".join(each)) for each in found if each[2] not in without.get(each[0], ())
            )
            for match in sorted(each for each in fresh if is_data(each.name)):
                with _skipping(match, skipped):
                    files += _files_at(match, without, skipped)
        else:
            raise InputError(f"{source}: there is no such file or folder. Check the path.")
    return list(dict.fromkeys(files))


def _files_at(path: Path, without: Known, skipped: dict[str, str] | None) -> list[Path]:
    return sorted(_walk(path, without, skipped), key=str) if path.is_dir() else [path]


def _walk(folder: Path, without: Known, skipped: dict[str, str] | None) -> Iterator[Path]:
    try:
        names = set(os.listdir(folder))  # noqa: PTH208 (a Path for each name is slow)
        names.difference_update(without.get(str(folder), ()))
        for path in (folder / name for name in names if name != "lost+found"):
            if is_data(path.name) and path.is_file():
                yield path
            elif is_data(f"{path.name}/file") and path.is_dir() and not path.is_symlink():
                with _skipping(path, skipped):
                    yield from _walk(path, without, skipped)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check its permissions.") from error


@contextmanager
def _skipping(folder: Path, skipped: dict[str, str] | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if skipped is None:
            raise
        skipped[str(folder)] = str(error)


def is_data(relative: str | PurePath) -> bool:
    """Whether a path in a folder or an archive is neither hidden, unfinished nor a document."""
    is_bare = isinstance(relative, str) and relative and not {os.sep, "/"}.intersection(relative)
    names = [str(relative)] if is_bare else PurePath(relative).parts  # which is slow to make
    parts = [part.lower() for part in names if part != ".."] or ["."]
    return not (
        any(part.startswith((".", "~$", "__macosx", "_success", "_temporary")) for part in parts)
        or parts[-1].endswith(_UNFINISHED + _NOT_DATA)
        or parts[-1].startswith(("readme", "license", "licence"))
    )
