"""From the names that a user gives to the files that they stand for."""

import fnmatch
import glob
import os
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tmanom.errors import InputError

_HIDDEN = (".", "~$", "__macosx", "_success", "_temporary", "lost+found")
_UNFINISHED = (".partial", ".part", ".tmp", ".temp", ".swp", ".crdownload", ".lock", "~")
_NOT_DATA = (".md", ".html", ".pdf", ".png", ".toml", ".md5", ".sha256", ".xsd")


def is_server(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def expand_sources(
    sources: Iterable[str | Path], skipped: dict[str, str] | None = None
) -> list[Path]:
    """The files of all `sources`, each once, sorted within each. `skipped` gets the others."""
    walk = Walk(skipped={} if skipped is None else skipped)
    names = [name for source in sources for name in sorted(walk.files(source))]
    if walk.unreadable:
        raise InputError(next(iter(walk.unreadable.values())))
    return [Path(name) for name in dict.fromkeys(names)]


@dataclass
class Walk:
    """Paths are strings here, since making a `Path` of a year's files would double a tick."""

    ignored: Mapping[str, Iterable[str]] = field(default_factory=dict)  # names, by folder
    known: Container[str] = ()  # files of traffic, which cost no look
    skipped: dict[str, str] = field(default_factory=dict)  # why, by path
    unreadable: dict[str, str] = field(default_factory=dict)  # likewise, of subfolders

    def files(self, source: str | Path) -> list[str]:
        """A folder or a glob may stand for no file at all, but a plain name must exist."""
        path = Path(os.path.expanduser(source))
        if os.path.isdir(path):
            return self._in_folder(path)
        if os.path.exists(path):
            return [str(path)]
        if glob.escape(str(path)) == str(path):
            raise InputError(f"{source}: there is no such file or folder. Check the path.")
        folders = glob.glob(os.path.join(".", path.parent, ""), recursive=True)
        return [name for folder in folders for name in self._if_readable(folder, path.name)]

    def _if_readable(self, folder: str, pattern: str | None = None) -> list[str]:
        try:
            return self._in_folder(Path(folder), pattern)
        except InputError as error:
            self.unreadable[str(Path(folder))] = str(error)
            return []

    def _in_folder(self, folder: Path, pattern: str | None = None) -> list[str]:
        try:
            names = os.listdir(folder)
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}. Check its permissions.") from error
        prefix = "" if folder == Path() else str(folder)
        wanted = set(names)
        wanted.difference_update(self.ignored.get(prefix, ()))
        names = fnmatch.filter(sorted(wanted), pattern or "*")
        prefix = os.path.join(prefix, "")
        return self._among([prefix + name for name in names], follows_links=bool(pattern))

    def _among(self, paths: list[str], *, follows_links: bool) -> list[str]:
        files = []
        for path in paths:
            if path in self.known:
                files.append(path)
            elif os.path.isdir(path) and not why_skipped(f"{Path(path).name}/file"):
                if os.path.islink(path) and not follows_links:
                    self.skipped[path] = "it is a link to a folder. Name it as a source to read it."
                else:
                    files += self._if_readable(path)
            elif reason := why_skipped(os.path.basename(path)):
                self.skipped[path] = reason
            elif os.path.isfile(path):
                files.append(path)
            else:
                self.skipped[path] = "it is a broken link, or no regular file."
        return files


def why_skipped(relative: str) -> str | None:
    """Why a path in a folder or an archive counts only if it is named outright."""
    parts = [part for part in relative.lower().split("/") if part not in (".", "..")] or ["."]
    if any(part.startswith(_HIDDEN) for part in parts):
        return "it is hidden."
    if parts[-1].endswith(_UNFINISHED):
        return "its name marks it as unfinished."
    if parts[-1].endswith(_NOT_DATA) or parts[-1].startswith(("readme", "license", "licence")):
        return "its name marks it as a document."
    return None
