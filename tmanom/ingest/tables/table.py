"""The two kinds of table that traffic comes in: cells of text, and a DataFrame's typed columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tmanom.arrays import Bools, Floats, Ints
from tmanom.ingest.options import DecimalMark
from tmanom.ingest.parsing.numbers import parse_cells, parse_numbers
from tmanom.ingest.parsing.units import Unit

_TEXT = pd.StringDtype(na_value=np.nan)


@dataclass(frozen=True, eq=False)
class TextTable:
    """Trimmed text in one Arrow array, column after column, so that a column itself is free."""

    source: str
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

    def numbers(
        self, positions: Sequence[int], decimal: DecimalMark | None
    ) -> tuple[Floats, Unit | None]:
        def locate(cell: int) -> str:
            column, row = divmod(cell, len(self))
            return f"line {self.lines[row]}, column {self.names[positions[column]]}"

        if positions[-1] - positions[0] == len(positions) - 1:
            cells = self._span(positions[0], positions[-1] + 1)
        else:
            starts = np.multiply(positions, len(self))
            cells = self.cells.take(np.add.outer(starts, np.arange(len(self))).ravel())
        values, unit = parse_cells(cells, decimal, self.separator, self.source, locate)
        return values.reshape(len(positions), len(self)).T, unit

    def frame(self) -> pd.DataFrame:
        columns = {str(each): self._span(each, each + 1) for each in range(len(self.names))}
        frame: pd.DataFrame = pa.table(columns).to_pandas()
        frame.index = pd.Index(self.lines, name="line")
        frame.columns = pd.Index(self.names) if self.has_header else pd.RangeIndex(len(self.names))
        frame.attrs.update(separator=self.separator, title=self.title)
        return frame

    def _span(self, first: int, stop: int) -> Any:
        return self.cells[first * len(self) : stop * len(self)]


class FrameTable:
    """A DataFrame with one row of headings, and its index as columns if that means anything."""

    def __init__(self, source: str, frame: pd.DataFrame) -> None:
        if isinstance(frame.columns, pd.MultiIndex):  # origin over destination, as from a pivot
            names = ["->".join(filter(None, map(str, each[-2:]))) for each in frame.columns]
            frame = frame.set_axis(names, axis=1)
        index = frame.index
        if index.name or index.dtype.kind not in "iu":
            heading = None if index.name or index.nlevels > 1 else "timestamp"
            frame = frame.reset_index(names=heading, allow_duplicates=True)
        self.source, self._frame = source, frame
        self.names = tuple(str(each).strip() for each in frame.columns)

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def row_numbers(self) -> Ints:
        return np.arange(len(self))

    def column(self, position: int) -> pd.Series[Any]:
        return self._frame.iloc[:, position]

    def numbers(
        self, positions: Sequence[int], decimal: DecimalMark | None
    ) -> tuple[Floats, Unit | None]:
        return parse_numbers(self._frame.iloc[:, list(positions)], decimal, self.source)


Table = TextTable | FrameTable
