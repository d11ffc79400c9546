"""The two kinds of table that traffic comes in: cells of text, and a DataFrame's typed columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tmanom.arrays import Bools, Floats, Ints
from tmanom.ingest.context import Context
from tmanom.ingest.parsing.numbers import MISSING, parse_cells, parse_numbers
from tmanom.ingest.parsing.units import Unit

_NUMBER = re.compile(r"[+-]?[\d.,'\u2019\s]*\d(?:[eE][+-]?\d+)? ?[A-Za-z/]*")
_SAMPLE_ROWS = 20
_TEXT = pd.StringDtype(na_value=np.nan)


@dataclass(frozen=True, eq=False)
class TextTable:
    """Trimmed text in one Arrow array, column after column, so that a column itself is free."""

    names: tuple[str, ...]  # numbers from 0, if the text has no header
    cells: Any
    lines: Ints
    separator: str = ","
    title: str = ""  # the text above the header
    has_header: bool = True
    refused_lines: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def row_numbers(self) -> Ints:
        """Each row's number, counting refused ones too, for rows that are consecutive bins."""
        return np.arange(len(self)) + np.searchsorted(sorted(self.refused_lines), self.lines)

    def row(self, number: int) -> list[str]:
        return list(self.cells.take(np.arange(number, len(self.cells), len(self))).to_pylist())

    def cell(self, row: int, column: int) -> str:
        return str(self.cells[column * len(self) + row].as_py())

    def rows(self, kept: Bools) -> TextTable:
        if kept.all():
            return self
        cells = self.cells.filter(np.tile(kept, len(self.names)))
        return replace(self, cells=cells, lines=self.lines[kept])

    def column(self, position: int) -> pd.Series[Any]:
        cells = pd.arrays.ArrowStringArray(self._span(position, position + 1), dtype=_TEXT)  # type: ignore[call-arg]
        series = pd.Series(cells, pd.Index(self.lines, name="line"), name=self.names[position])
        series.attrs["separator"] = self.separator
        return series

    def numbers(self, positions: Sequence[int], context: Context) -> tuple[Floats, Unit | None]:
        def locate(cell: int) -> str:
            column, row = divmod(cell, len(self))
            return f"line {self.lines[row]}, column {self.names[positions[column]]}"

        if positions[-1] - positions[0] == len(positions) - 1:
            cells = self._span(positions[0], positions[-1] + 1)
        else:
            starts = np.multiply(positions, len(self))
            cells = self.cells.take(np.add.outer(starts, np.arange(len(self))).ravel())
        values, unit = parse_cells(cells, self.separator, locate, context)
        return values.reshape(len(positions), len(self)).T, unit

    def frame(self) -> pd.DataFrame:
        columns = {str(at): self._span(at, at + 1) for at in range(len(self.names))}
        frame: pd.DataFrame = pa.table(columns).to_pandas()
        frame.index = pd.Index(self.lines, name="line")
        frame.columns = pd.Index(self.names) if self.has_header else pd.RangeIndex(len(self.names))
        frame.attrs.update(separator=self.separator, title=self.title)
        return frame

    def _span(self, first: int, stop: int) -> Any:
        return self.cells[first * len(self) : stop * len(self)]


@dataclass(frozen=True, eq=False)
class FrameTable:
    names: tuple[str, ...]
    frame: pd.DataFrame

    @classmethod
    def of(cls, frame: pd.DataFrame) -> FrameTable:
        """With one row of headings, and its index as columns if that means anything."""
        if isinstance(frame.columns, pd.MultiIndex):  # origin over destination, as from a pivot
            names = ["->".join(filter(None, map(str, levels[-2:]))) for levels in frame.columns]
            frame = frame.set_axis(names, axis=1)
        index = frame.index
        if index.name or index.dtype.kind not in "iu":
            heading = None if index.name or index.nlevels > 1 else "timestamp"
            frame = frame.reset_index(names=heading, allow_duplicates=True)
        return cls(tuple(str(name).strip() for name in frame.columns), frame)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def row_numbers(self) -> Ints:
        return np.arange(len(self))

    def rows(self, kept: Bools) -> FrameTable:
        return replace(self, frame=self.frame[kept])

    def column(self, position: int) -> pd.Series[Any]:
        return self.frame.iloc[:, position]

    def numbers(self, positions: Sequence[int], context: Context) -> tuple[Floats, Unit | None]:
        return parse_numbers(self.frame.iloc[:, list(positions)], context)


Table = TextTable | FrameTable


def first_cells(table: Table, position: int) -> list[str]:
    """Those at the top of a column that hold anything."""
    cells: Any = table.column(position).iloc[:_SAMPLE_ROWS].dropna() if len(table) else []
    return [text for cell in cells if not re.fullmatch(MISSING, text := str(cell)[:60])]


def holds_numbers(table: Table, position: int) -> bool:
    return any(map(_NUMBER.fullmatch, first_cells(table, position)))


def holds_words(table: Table, position: int) -> bool:
    return bool(first_cells(table, position)) and not holds_numbers(table, position)
