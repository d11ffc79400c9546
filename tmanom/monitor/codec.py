"""A tree of declared records as JSON and arrays, in an .npz file. No code is loaded.

The array `tree` holds JSON: the version, the stored fields of each kind of record, and the root.
There a plain value stands as it is, and any other as a list that starts with its kind.
"""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}
_TIMES: dict[str, Any] = {"time": pd.Timestamp, "duration": pd.Timedelta}
_NAMES = {kind: name for name, kind in (_SEQUENCES | _TIMES).items()}
_DAMAGE = (
    ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError,
    ValueError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class Record:
    """How a dataclass or a named tuple is stored."""

    name: str
    kind: type
    fields: str  # each `name` or `name=attribute`, with spaces between

    @cached_property
    def attributes(self) -> dict[str, str]:
        """By stored name."""
        return {each.partition("=")[0]: each.rpartition("=")[2] for each in self.fields.split()}


@dataclass(frozen=True)
class Schema:
    version: int
    records: tuple[Record, ...]

    def encode(self, root: object) -> bytes:
        arrays: dict[str, Any] = {}
        fields = {each.name: list(each.attributes) for each in self.records}
        stored = {"version": self.version, "fields": fields, "root": self._flatten(root, arrays)}
        packed, tree = io.BytesIO(), np.frombuffer(json.dumps(stored).encode(), np.uint8)
        np.savez(packed, allow_pickle=False, tree=tree, **arrays)
        return packed.getvalue()

    def decode(self, packed: bytes | None) -> Any:
        """The root, or None if it is damaged or of another version."""
        try:
            with np.load(io.BytesIO(packed or b""), allow_pickle=False) as arrays:
                stored = json.loads(arrays["tree"].tobytes())
                if stored["version"] != self.version:
                    return None
                return self._build(stored["root"], stored["fields"], arrays)
        except _DAMAGE:
            return None

    @cached_property
    def _by_kind(self) -> dict[type, Record]:
        return {each.kind: each for each in self.records}

    @cached_property
    def _by_name(self) -> dict[str, Record]:
        return {each.name: each for each in self.records}

    def _flatten(self, value: Any, arrays: dict[str, Any]) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, float, bool):
            return value
        if isinstance(value, np.ndarray | np.generic):
            arrays[key := str(len(arrays))] = value
            return ["array" if kind is np.ndarray else "scalar", key]
        if kind in _TIMES.values():
            return [_NAMES[kind], value.isoformat()]
        if kind in _SEQUENCES.values():
            name, parts = _NAMES[kind], value
        elif kind is dict:
            name, parts = "dict", [each for pair in value.items() for each in pair]
        elif record := self._by_kind.get(kind):
            name, parts = record.name, [getattr(value, each) for each in record.attributes.values()]
        else:
            raise TypeError(f"{kind.__name__} is not declared in monitor/stored_names.py")
        return [name, *(self._flatten(each, arrays) for each in parts)]

    def _build(self, node: Any, fields: dict[str, list[str]], arrays: Any) -> Any:
        if not isinstance(node, list):
            return node
        name, *parts = node
        if name in ("array", "scalar"):
            return arrays[parts[0]] if name == "array" else arrays[parts[0]][()]
        if name in _TIMES:
            return _TIMES[name](parts[0])
        if name in _SEQUENCES:
            return _SEQUENCES[name](self._build(part, fields, arrays) for part in parts)
        if name == "dict":
            built = [self._build(part, fields, arrays) for part in parts]
            return dict(zip(built[::2], built[1::2], strict=True))
        record = self._by_name[name]
        return record.kind(
            **{
                record.attributes[field]: self._build(part, fields, arrays)
                for field, part in zip(fields[name], parts, strict=True)
                if field in record.attributes
            }
        )
