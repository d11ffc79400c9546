"""A tree of declared records as JSON and arrays, in an .npz file. No code is loaded.

The array `tree` holds JSON: the version, the stored fields of each kind of record, and the root.
There a plain value stands as it is, and any other as a list that starts with its kind. A tuple of
records that hold only text, such as flows, is stored once among the `tables`, though it recurs.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pkgutil import resolve_name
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
    place: str  # of its class, as `module:name`. It is imported only if one is stored
    fields: str  # each `name` or `name=attribute`, with spaces between

    @cached_property
    def kind(self) -> type:
        kind: type = resolve_name(self.place)
        return kind

    @cached_property
    def attributes(self) -> dict[str, str]:
        """By stored name."""
        return {each.partition("=")[0]: each.rpartition("=")[2] for each in self.fields.split()}

    def built(self, names: Iterable[str], values: Iterable[Any]) -> Any:
        """From stored names and their values. A name that is no longer declared is passed over."""
        known, pairs = self.attributes, zip(names, values, strict=True)
        return self.kind(**{known[name]: value for name, value in pairs if name in known})


@dataclass
class _Parts:
    """What the nodes of a tree refer to."""

    arrays: Any = field(default_factory=dict)  # by key
    tables: list[tuple[Any, ...]] = field(default_factory=list)


@dataclass(frozen=True)
class Schema:
    version: int
    records: tuple[Record, ...]

    def encode(self, root: object) -> bytes:
        held = _Parts()
        fields = {each.name: list(each.attributes) for each in self.records}
        stored = {"version": self.version, "fields": fields, "root": self._flatten(root, held)}
        stored["tables"] = [self._columns(each) for each in held.tables]
        packed, tree = io.BytesIO(), np.frombuffer(json.dumps(stored).encode(), np.uint8)
        np.savez(packed, allow_pickle=False, tree=tree, **held.arrays)
        return packed.getvalue()

    def decode(self, packed: bytes | None) -> Any:
        """The root, or None if it is damaged or of another version."""
        try:
            with np.load(io.BytesIO(packed or b""), allow_pickle=False) as arrays:
                stored = json.loads(arrays["tree"].tobytes())
                if stored["version"] != self.version:
                    return None
                fields = stored["fields"]
                tables = [self._rows(fields, *each) for each in stored.get("tables", ())]
                return self._build(stored["root"], fields, _Parts(arrays, tables))
        except _DAMAGE:
            return None

    def _record_of(self, kind: type) -> Record | None:
        return self._by_place.get(f"{kind.__module__}:{kind.__name__}")

    @cached_property
    def _by_place(self) -> dict[str, Record]:
        return {each.place: each for each in self.records}

    @cached_property
    def _by_name(self) -> dict[str, Record]:
        return {each.name: each for each in self.records}

    def _is_table(self, value: tuple[Any, ...]) -> bool:
        kinds = set(map(type, value))
        are_records = len(kinds) == 1 and isinstance(value[0], tuple) and self._record_of(*kinds)
        return bool(are_records) and set(map(type, chain.from_iterable(value))) == {str}

    def _columns(self, table: tuple[Any, ...]) -> list[Any]:
        record = self._record_of(type(table[0]))
        assert record is not None
        names = record.attributes.values()
        return [record.name, [[getattr(row, each) for row in table] for each in names]]

    def _rows(
        self, fields: dict[str, list[str]], name: str, columns: list[list[str]]
    ) -> tuple[Any, ...]:
        record = self._by_name[name]
        stored = dict(zip(fields[name], columns, strict=True))
        return tuple(map(record.kind, *(stored[each] for each in record.attributes)))

    def _flatten(self, value: Any, held: _Parts) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, float, bool):
            return value
        if isinstance(value, np.ndarray | np.generic):
            held.arrays[key := str(len(held.arrays))] = value
            return ["array" if kind is np.ndarray else "scalar", key]
        if kind in _TIMES.values():
            return [_NAMES[kind], value.isoformat()]
        if kind is tuple and self._is_table(value):
            same = (type(each[0]) is type(value[0]) and each == value for each in held.tables)
            place = next((at for at, is_same in enumerate(same) if is_same), len(held.tables))
            held.tables[place : place + 1] = [value]
            return ["table", place]
        if kind in _SEQUENCES.values():
            name, parts = _NAMES[kind], value
        elif kind is dict:
            name, parts = "dict", [each for pair in value.items() for each in pair]
        elif record := self._record_of(kind):
            name, parts = record.name, [getattr(value, each) for each in record.attributes.values()]
        else:
            raise TypeError(f"{kind.__name__} is not declared in monitor/stored_names.py")
        return [name, *(self._flatten(each, held) for each in parts)]

    def _build(self, node: Any, fields: dict[str, list[str]], held: _Parts) -> Any:
        if not isinstance(node, list):
            return node
        name, *parts = node
        if name in ("array", "scalar"):
            return held.arrays[parts[0]] if name == "array" else held.arrays[parts[0]][()]
        if name == "table":
            return held.tables[parts[0]]
        if name in _TIMES:
            return _TIMES[name](parts[0])
        if name in _SEQUENCES:
            return _SEQUENCES[name](self._build(part, fields, held) for part in parts)
        if name == "dict":
            built = [self._build(part, fields, held) for part in parts]
            return dict(zip(built[::2], built[1::2], strict=True))
        record = self._by_name[name]
        values = (
            self._build(part, fields, held) if each in record.attributes else None
            for each, part in zip(fields[name], parts, strict=True)
        )
        return record.built(fields[name], values)
