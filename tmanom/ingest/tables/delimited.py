"""Delimited text as people save it: any common separator, a title above, empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tmanom.arrays import Bools, Ints
from tmanom.ingest.context import Context
from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.files.workbooks import first_table
from tmanom.ingest.limits import MAX_ABSENT_CELLS, MAX_LINE_BYTES, MAX_TEXT_CELLS, check_size
from tmanom.ingest.tables.table import TextTable

IsHeader = Callable[[list[str]], bool]

PADDING = ' \t\xa0"\ufeff'
_SEPARATORS = "\t;|,"  # a comma comes last since it may be a decimal mark
_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = MAX_LINE_BYTES // 8
_MIN_ROWS_ABOVE, _CUT_RATIO = 10, 5  # a lost digit divides a number by 10
_TEXT = pa.large_string()
_CUT_SHORT = "is cut short. Copy or export the file again."

Rows = dict[int, list[str]]  # by their number below the header, from 1


def read_table(
    document: Document, is_header: IsHeader | None = None, context: Context | None = None
) -> pd.DataFrame:
    """A table of trimmed strings, indexed by line number. An empty cell is "".

    The header is the first row that `is_header` accepts; by default, the first full row.
    If it accepts none, the table has no header and its columns are numbered from 0.
    `attrs` holds the `separator`, and as `title` the text above a header that `is_header` took.
    Of a workbook, the first sheet is read.
    """
    document = first_table(document)
    tests = [is_header] if is_header else []
    context = context or Context(source=document.name)
    return read_text_table(document, tests, context, needs_header=not tests).frame()


def read_text_table(
    document: Document, header_tests: Sequence[IsHeader], context: Context, *, needs_header: bool
) -> TextTable:
    """The rows that hold anything. The arguments are those of `_find_layout`."""
    with document.open_text() as stream:
        sample, is_whole = _first_lines(stream, document)
        layout = _find_layout(sample, header_tests, document, needs_header=needs_header)
        body = _Body("".join(sample[layout.skipped_lines :]), stream, layout, document, context)
        # Arrow is the quicker by the row, but it has a cost for each column.
        columns, loose = (None, body.split()) if is_whole else _split_in_arrow(body, layout)
    cells, numbers = _joined(columns, body.at_full_width(loose, columns), list(loose), layout)
    table = TextTable(
        names=tuple(layout.names or map(str, range(layout.width))),
        cells=cells,
        lines=numbers + layout.skipped_lines,
        separator=layout.separator,
        title=layout.title,
        has_header=layout.names is not None,
        refused_lines=body.refused_lines,
    )
    table = table.rows(_holds_data(table))
    return table if body.ends_with_newline else _without_cut_cell(table, context)


def _without_cut_cell(table: TextTable, context: Context) -> TextTable:
    """A last number that is shorter and far smaller than all above it has lost digits."""
    if len(table) < _MIN_ROWS_ABOVE + 1 or not table.has_header:
        return table
    *above, last = table.cells[-min(len(table), _SAMPLE_LINES) :].to_pylist()
    with suppress(ValueError):
        least = min(filter(None, above), key=float)
        if 0 < _CUT_RATIO * float(last) < float(least) and len(last) < len(least):
            context.leave_out(f"line {table.lines[-1]} is cut short, so its last cell is missing.")
            cells = [*pa.chunked_array([table.cells[:-1]]).chunks, pa.array([""], _TEXT)]
            return replace(table, cells=pa.chunked_array(cells, _TEXT))
    return table


def _first_lines(stream: IO[str], document: Document) -> tuple[list[str], bool]:
    """The lines from which to find the layout, and whether there are no more."""
    lines: list[str] = []
    size = 0
    while len(lines) < _SAMPLE_LINES and size < _SAMPLE_CHARACTERS:
        if not (line := stream.readline(MAX_LINE_BYTES)):
            return lines, True
        if len(line) == MAX_LINE_BYTES:
            raise _not_text(document)
        lines.append(line)
        size += len(line)
    return lines, False


class Layout(NamedTuple):
    separator: str
    names: list[str] | None
    width: int
    skipped_lines: int
    title: str = ""


def _find_layout(
    lines: list[str], header_tests: Sequence[IsHeader], document: Document, *, needs_header: bool
) -> Layout:
    """The header is the first row that passes the first of `header_tests` that any row passes.

    Where none passes, the first full row stands in if the table `needs_header`.
    """
    separators = _SEPARATORS
    if lines and (declared := re.fullmatch(r'"?sep=([ -~\t])"?\W*', lines[0], re.IGNORECASE)):
        separators, lines = declared[1].replace('"', _SEPARATORS), ["\n", *lines[1:]]
    marks = [mark for mark in separators if any(mark in line for line in lines)] or separators[:1]
    rows_by = {mark: [_split_line(line, mark) for line in lines] for mark in marks}
    ranked = sorted(marks, key=lambda mark: -_usual_width(rows_by[mark])[1])
    for is_header in header_tests:
        for separator in ranked:
            for number, row in enumerate(rows_by[separator], 1):
                if len(row) > 1 and is_header(names := [row[0].lstrip("# "), *row[1:]]):
                    title = "".join(lines[: number - 1])
                    return Layout(separator, names, len(names), number, title)
    if any("\0" in line for line in lines):
        raise _not_text(document)
    rows = [[] if _is_filler(row) else row for row in rows_by[ranked[0]]]
    if not any(rows):
        raise NoRowsError(f"{document.name}: it has no rows. Export it again.")
    filled = list(map(_without_empty_end, rows))
    width = _usual_width(filled)[0]
    first = next(number for number, row in enumerate(filled) if len(row) >= width)
    if needs_header:
        return Layout(ranked[0], rows[first], len(rows[first]), first + 1)
    return Layout(ranked[0], None, max(map(len, rows[first:])), first)


def _split_line(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except (csv.Error, ValueError):  # one huge cell: this is not the separator
        return [line]
    check_size(1, len(cells) - 1)
    return [cell.strip(PADDING + "\n") for cell in cells]


def _without_empty_end(row: list[str]) -> list[str]:
    return row[: max((end for end, cell in enumerate(row, 1) if cell), default=0)]


def _is_filler(row: list[str]) -> bool:
    return not any(row) or row[0].startswith("#")


def _not_text(document: Document) -> Exception:
    return document.error(
        f"it is not a table of text with lines under {MAX_LINE_BYTES >> 20} MiB. "
        "Give CSV, Parquet or another of the documented formats."
    )


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row that has several, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not _is_filler(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


class _Body:
    """The text below the header, without the lines that would spoil others. Arrow can read it."""

    closed = False

    def __init__(
        self, start: str, rest: IO[str], layout: Layout, document: Document, context: Context
    ) -> None:
        self._start, self._rest, self._layout, self.document = start, rest, layout, document
        self._lines = self._characters = 0
        self.ends_with_newline = True
        self._pending = b""
        self._context = context
        self.refused_lines: list[int] = []

    def read(self, size: int) -> bytes:
        self._pending = self._pending or self._next_lines(size // 4).encode()
        piece, self._pending = self._pending[:size], self._pending[size:]
        return piece

    def split(self) -> Rows:
        text = io.StringIO(self._next_lines(0))
        try:
            rows = csv.reader(text, delimiter=self._layout.separator, skipinitialspace=True)
            return dict(enumerate(rows, 1))
        except (csv.Error, ValueError):
            raise _not_text(self.document) from None

    def at_full_width(self, rows: Rows, others: Any) -> list[list[str]]:
        """`rows` at the table's width, or empty if refused. `others` are the rest of the rows."""
        width, last = self._layout.width, len(rows) + len(others or ())
        fitted = []
        for number, row in rows.items():
            line, problem = number + self._layout.skipped_lines, ""
            if any(cell.strip(PADDING) for cell in row[width:]) and not _is_filler(row):
                problem = (
                    f"has {len(row)} cells where the table has {width}. "
                    f"Put quotes around any cell that holds {self._layout.separator!r}."
                )
            elif number == last and not self.ends_with_newline and 0 < len(row) < width:
                time = r"\d" if len(row) > 1 else r"\d[\d\WT]*$"
                problem = _CUT_SHORT if re.match(time, row[0].strip(PADDING)) else ""
            if problem:
                self._refuse(line, problem)
            fitted.append([""] * width if problem else row[:width] + [""] * (width - len(row)))
        return fitted

    def _next_lines(self, size: int) -> str:
        text = self._start + self._rest.read(size) + self._rest.readline(MAX_LINE_BYTES)
        first_line, self._start = self._layout.skipped_lines + self._lines + 1, ""
        self._lines += text.count("\n")
        self._characters += len(text)
        # An empty line costs the memory of a full row, though it takes one character.
        most_cells = min(MAX_TEXT_CELLS, self._characters + MAX_ABSENT_CELLS)
        if self._lines * self._layout.width > most_cells:
            raise self.document.error(
                f"it is over the limit for text of {MAX_TEXT_CELLS:,} cells, or "
                f"{MAX_ABSENT_CELLS:,} in empty lines. Split it, remove those, or give Parquet."
            )
        if text:
            self.ends_with_newline = text.endswith("\n")
        return self._without_open_quote(text, first_line)

    def _without_open_quote(self, text: str, first_line: int) -> str:
        """A quote that is never closed would take all the lines below it for one cell."""
        quote = text.rfind('"')
        if quote < 0 or text.count('"') % 2 == 0:
            return text
        start, stop = text.rfind("\n", 0, quote) + 1, text.find("\n", quote)
        if text[start:quote].rstrip(" ")[-1:] not in ("", self._layout.separator):
            return text
        line = first_line + text.count("\n", 0, start)
        problem = _CUT_SHORT if stop < 0 else "has a quote that is never closed. Remove it."
        self._refuse(line, problem)
        return text[:start] + ("\n" if stop < 0 else text[stop:])

    def _refuse(self, line: int, problem: str) -> None:
        self._context.refuse(f"line {line} {problem}")
        self.refused_lines.append(line)


def _split_in_arrow(body: _Body, layout: Layout) -> tuple[pa.Table, Rows]:
    """The rows of the table's width, and the others."""
    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> Literal["skip"]:
        ragged[row.number or 0] = row.text
        return "skip"

    schema = pa.schema((str(column), _TEXT) for column in range(layout.width))
    try:
        columns = arrow_csv.read_csv(
            body,  # type: ignore[arg-type]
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
            raise body.document.damaged(error) from error
        columns = schema.empty_table()
    return columns, {number: _split_line(line, layout.separator) for number, line in ragged.items()}


def _joined(
    columns: pa.Table | None, rows: list[list[str]], numbers: list[int], layout: Layout
) -> tuple[Any, Ints]:
    """All cells, trimmed, column after column, and the rows' numbers. `numbers` are of `rows`."""
    cells: Any = pa.array(list(chain.from_iterable(zip(*rows, strict=True))), _TEXT)
    count = len(rows) + len(columns or ())
    if columns is not None:
        order = np.argsort(np.r_[np.delete(np.arange(count + 1), [0, *numbers]), numbers])
        chunks = []
        for position, column in enumerate(columns.columns):
            if rows:
                own = cells[position * len(rows) : (position + 1) * len(rows)]
                column = pa.chunked_array([*column.chunks, own]).take(order)
            chunks += column.chunks
        cells = pa.chunked_array(chunks, _TEXT)
    return pc.utf8_trim(cells, PADDING), np.arange(1, count + 1)


def _holds_data(table: TextTable) -> Bools:
    """Not an empty row, a comment, or the header again, as in files joined end to end."""
    firsts = table.cells[: len(table)]
    heading = table.names[0] if table.has_header else ""
    is_comment = pc.starts_with(firsts, "#").to_numpy(zero_copy_only=False)
    holds_data = ~np.asarray(is_comment, dtype=bool)
    usual = pa.array(["", heading], _TEXT)
    doubtful = np.flatnonzero(pc.is_in(firsts, usual).to_numpy(zero_copy_only=False))
    if len(doubtful):
        width = len(table.names)
        cells = table.cells.take(np.add.outer(doubtful, np.arange(width) * len(table)).ravel())
        for filler in ([""] * width, list(table.names) if table.has_header else [""] * width):
            repeated = pa.array(filler, _TEXT).take(np.tile(np.arange(width), len(doubtful)))
            same = pc.equal(cells, repeated).to_numpy(zero_copy_only=False)
            holds_data[doubtful[same.reshape(-1, width).all(axis=1)]] = False
    return holds_data
