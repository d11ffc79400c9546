"""From the names that a user gives to the files that they stand for."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from tmanom.arrays import Ints
from tmanom.errors import InputError

_UNFINISHED = (".partial", ".part", ".tmp", ".temp", ".swp", ".crdownload", ".lock", "~")
_NOT_DATA = (".md", ".html", ".pdf", ".png", ".toml", ".log", ".md5", ".sha256", ".xsd")


class Known:
    """Names of files, by folder. It holds their hashes, which match four times as fast as a set."""

    def __init__(self, names: Mapping[str, Sequence[str]]) -> None:
        self._hashes = {folder: _hashes(own) for folder, own in names.items()}

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def others_in(self, folder: str, names: Sequence[str]) -> list[str]:
        """Those of a folder's `names` that are not known."""
        if folder not in self._hashes:
            return list(names)
        is_known = pd.Index(_hashes(names)).isin(self._hashes[folder])
        return [names[each] for each in np.flatnonzero(~is_known).tolist()]

    def others(self, paths: Iterable[str]) -> list[str]:
        """Those of `paths` that are not known, folder by folder."""
        by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in paths:
            folder, separator, name = path.rpartition(os.sep)
            by_folder[folder, separator].append(name)
        return [
            folder + separator + name
            for (folder, separator), names in by_folder.items()
            for name in self.others_in(folder or separator, names)
        ]


def _hashes(names: Sequence[str]) -> Ints:
    """Of 64 bits, and salted anew in each process: a rare clash cannot hide a file twice."""
    return np.fromiter(map(hash, names), np.int64, len(names))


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
    without = without or Known({})
    files: list[Path] = []
    for source in sources:
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)
        if os.path.exists(path):  # noqa: PTH110 (Path's raises on a name that is too long)
            files += _files_at(path, without, skipped)
        elif glob.escape(str(path)) != str(path):
            fresh = map(Path, without.others(glob.glob(str(path), recursive=True)))  # noqa: PTH207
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
        names = os.listdir(folder)  # noqa: PTH208 (a Path for each name is slow)
        names = without.others_in(str(folder) if folder.parts else "", names)  # as paths spell it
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
