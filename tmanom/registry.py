"""Named parts that are imported on first use, so that --help can list them without numpy."""

from collections import UserDict
from pkgutil import resolve_name
from typing import TypeVar, cast

T = TypeVar("T")


class Registry(UserDict[str, T | str]):
    """Each entry is a part, or its place as `module:name`."""

    def __getitem__(self, name: str) -> T:
        entry = self.data[name]
        return cast(T, resolve_name(entry)) if isinstance(entry, str) else entry
