"""Delimited text as people save it: any common separator, a title above, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import IO, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.limits import MAX_ABSENT_CELLS, MAX_LINE_BYTES, MAX_TEXT_CELLS, check_size

IsHeader = Callable[[list[str]], bool]

_SEPARATORS = "\t;|,"  # a comma comes last since it may be a decimal mark
_PADDING = ' \t\xa0"\ufeff'
_SAMPLE_LINES = 60


class _Layout(NamedTuple):
    separator: str
    names: list[str] | None
    width: int
    skipped_lines: int
    title: str = ""


def read_table(source: Path | Document, is_header: IsHeader | None = None) -> pd.DataFrame:
    """A table of trimmed strings, indexed by line number. An empty cell is "".

    The header is the first row that `is_header` accepts; by default, the first full row.
    If it accepts none, the table has no header and its columns are numbered from 0.
    `attrs` holds the `separator`, and as `title` the text above a header that `is_header` took.
    """
    document = Document.of(source)
    layout = _find_layout(document, is_header)
    cells, lines = _read_cells(document, layout)
    table = cells.to_pandas()
    table.index = pd.Index(lines, name="line")
    table.columns = pd.Index(layout.names) if layout.names else pd.RangeIndex(layout.width)
    table.attrs.update(separator=layout.separator, title=layout.title)
    return table


def _find_layout(document: Document, is_header: IsHeader | None) -> _Layout:
    lines = _first_lines(document)
    separators = _SEPARATORS
    if declared := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE):
        separators, lines[0] = declared[1], ""
    tables = {mark: [_split(line, mark, document) for line in lines] for mark in separators}
    ranked = sorted(tables, key=lambda mark: -_usual_width(tables[mark])[1])
    for separator in ranked if is_header else ():
        for number, row in enumerate(tables[separator], 1):
            names = [row[0].lstrip("# "), *row[1:]] if row else []
            if is_header and len(names) > 1 and is_header(names):
                return _Layout(separator, names, len(names), number, "".join(lines[: number - 1]))
    rows = [[] if _is_filler(row) else row for row in tables[ranked[0]]]
    if not any(rows):
        raise NoRowsError(f"{document.name}: it has no rows. Export it again.")
    filled = [row[: max(np.flatnonzero(row), default=-1) + 1] for row in rows]
    width = _usual_width(filled)[0]
    first = next(number for number, row in enumerate(filled) if len(row) >= width)
    if is_header:
        return _Layout(ranked[0], None, max(map(len, rows[first:])), first)
    return _Layout(ranked[0], rows[first], len(rows[first]), first + 1)


def _first_lines(document: Document) -> list[str]:
    lines: list[str] = []
    with document.open_text() as stream:
        while len(lines) < _SAMPLE_LINES and sum(map(len, lines)) < MAX_LINE_BYTES // 8:
            lines.append(stream.readline(MAX_LINE_BYTES))
    if max(map(len, lines)) == MAX_LINE_BYTES or any("\0" in line for line in lines):
        raise document.error(
            f"it is not a table of text with lines under {MAX_LINE_BYTES >> 20} MiB. "
            "Give CSV, Parquet or another of the documented formats."
        )
    return lines


def _split(line: str, separator: str, document: Document) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # one huge cell: this is not the separator
        return [line]
    check_size(1, len(cells) - 1)
    return [cell.strip(_PADDING + "\n") for cell in cells]


def _is_filler(row: list[str]) -> bool:
    return not any(row) or row[0].startswith("#")


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row that has several, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not _is_filler(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _read_cells(document: Document, layout: _Layout) -> tuple[pa.Table, np.ndarray]:
    """The rows below the header that hold anything, and their line numbers."""
    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> Literal["skip"]:
        ragged[row.number or 0] = row.text
        return "skip"

    schema = pa.schema((str(column), pa.large_string()) for column in range(layout.width))
    with document.open_text() as text:
        for _ in range(layout.skipped_lines):
            text.readline()
        stream = _Utf8(text, layout.width, document)
        try:
            cells = arrow_csv.read_csv(
                stream,  # type: ignore[arg-type]
                arrow_csv.ReadOptions(
                    column_names=schema.names, use_threads=False, block_size=MAX_LINE_BYTES
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator,
                    ignore_empty_lines=False,
                    newlines_in_values=True,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(column_types=schema),
            )
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error):
                raise document.damaged(error) from error
            cells = schema.empty_table()
    last = _split(ragged.get(len(cells) + len(ragged), ""), layout.separator, document)
    begins_a_row = last and re.match(r"\d" if last[1:] else r"\d[\d\WT]*$", last[0])
    if begins_a_row and len(last) < layout.width and not stream.ends_with_newline:
        raise document.damaged(f"its last line has {len(last)} of {layout.width} cells")
    lines = np.delete(np.arange(len(cells) + len(ragged) + 1), [0, *ragged])
    if ragged:
        rows = [_mend(document, layout, *each) for each in ragged.items()]
        mended = pa.table([pa.array(column) for column in zip(*rows, strict=True)], schema=schema)
        lines = np.concatenate([lines, list(ragged)])
        cells, lines = pa.concat_tables([cells, mended]).take(np.argsort(lines)), np.sort(lines)
    cells = pa.table([pc.utf8_trim(column, _PADDING) for column in cells.columns], schema=schema)
    wanted = _holds_data(cells, layout.names)
    return cells if wanted.all() else cells.filter(wanted), lines[wanted] + layout.skipped_lines


class _Utf8:
    """Text as the stream of UTF-8 that Arrow reads."""

    closed = False

    def __init__(self, text: IO[str], width: int, document: Document) -> None:
        self._text, self._width, self._document = text, width, document
        self._cells = self._characters = 0
        self.ends_with_newline = True

    def read(self, size: int) -> bytes:
        if piece := self._text.read(size // 4):  # a character takes up to four bytes
            self.ends_with_newline = piece.endswith("\n")
        self._cells += piece.count("\n") * self._width
        self._characters += len(piece)
        # An empty line costs the memory of a full row, though it takes one character.
        if self._cells > min(MAX_TEXT_CELLS, self._characters + MAX_ABSENT_CELLS):
            raise self._document.error(
                f"it is over the limit for text of {MAX_TEXT_CELLS:,} cells, or "
                f"{MAX_ABSENT_CELLS:,} in empty lines. Split it, remove those, or give Parquet."
            )
        return piece.encode()


def _mend(document: Document, layout: _Layout, number: int, line: str) -> list[str]:
    """A row with too few or too many cells, at the table's width."""
    row = _split(line, layout.separator, document)
    if any(row[layout.width :]) and not _is_filler(row):
        raise document.error(
            f"line {number + layout.skipped_lines} has {len(row)} cells where the table has "
            f"{layout.width}. Put quotes around any cell that holds {layout.separator!r}."
        )
    return (row + [""] * layout.width)[: layout.width]


def _holds_data(cells: pa.Table, names: list[str] | None) -> np.ndarray:
    """Not an empty row, a comment, or the header again, as in files joined end to end."""
    empty = np.ones(len(cells), dtype=bool)
    header = np.full(len(cells), names is not None)
    for column, name in zip(cells.columns, names or cells.column_names, strict=True):
        if not (empty.any() or header.any()):
            break
        empty &= pc.equal(column, pa.scalar("")).to_numpy()
        header &= pc.equal(column, pa.scalar(name)).to_numpy()
    return np.asarray(~(empty | header | pc.starts_with(cells.column(0), "#").to_numpy()))
