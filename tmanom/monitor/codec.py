"""Trees of this package's dataclasses as JSON and arrays, for the cache. No code is loaded."""

import io
import json
import sys
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_PACKAGES = ("traffic", "subspace", "detector", "events", "monitor")
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}


def encode(tree: object) -> bytes:
    arrays: dict[str, Any] = {}
    text = json.dumps([_edition(), _flatten(tree, arrays)])
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, tree=np.frombuffer(text.encode(), np.uint8), **arrays)
    return packed.getvalue()


def decode(packed: bytes | None) -> Any:
    """The tree, or None if it is damaged or other code wrote it."""
    try:
        with np.load(io.BytesIO(packed or b""), allow_pickle=False) as arrays:
            edition, tree = json.loads(arrays["tree"].tobytes())
            return _build(tree, arrays) if edition == _edition() else None
    except (
        ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError,
        ValueError, zipfile.BadZipFile, zlib.error,
    ):  # fmt: skip
        return None


@cache
def _edition() -> int:
    """A checksum of the code, since a field may keep its name and change its meaning."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in _PACKAGES for file in (root / package).rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def _flatten(value: Any, arrays: dict[str, Any]) -> Any:
    """A plain value as it is, and any other as a list that starts with its kind."""
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := str(len(arrays))] = value
        return ["array" if kind is np.ndarray else "scalar", name]
    if kind in (pd.Timestamp, pd.Timedelta):
        return [kind.__name__, value.isoformat()]
    if kind in (list, tuple):
        return [kind.__name__, *(_flatten(each, arrays) for each in value)]
    if kind is dict:
        return ["dict", *(_flatten(each, arrays) for pair in value.items() for each in pair)]
    name = f"{kind.__module__}.{kind.__name__}"
    if is_dataclass(_allowed(name)):
        value = [getattr(value, field.name) for field in fields(value)]
    return [name, *(_flatten(each, arrays) for each in value)]


def _build(node: Any, arrays: Any) -> Any:
    if not isinstance(node, list):
        return node
    kind, *parts = node
    if kind in ("array", "scalar"):
        return arrays[parts[0]] if kind == "array" else arrays[parts[0]][()]
    if kind in ("Timestamp", "Timedelta"):
        return getattr(pd, kind)(parts[0])
    built = [_build(part, arrays) for part in parts]
    if kind == "dict":
        return dict(zip(built[::2], built[1::2], strict=True))
    return _SEQUENCES[kind](built) if kind in _SEQUENCES else _allowed(kind)(*built)


@cache
def _allowed(name: str) -> Any:
    """The dataclass or named tuple of that name, if one of the listed packages defines it."""
    module, _, attribute = name.rpartition(".")
    if module.startswith(tuple(f"tmanom.{package}." for package in _PACKAGES)):
        kind = getattr(sys.modules[module], attribute)
        if kind.__module__ == module and (is_dataclass(kind) or hasattr(kind, "_fields")):
            return kind
    raise TypeError(f"{name} cannot be stored")
