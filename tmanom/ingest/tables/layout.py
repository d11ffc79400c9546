"""The separator and the header of delimited text, found from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.limits import MAX_LINE_BYTES, check_size

IsHeader = Callable[[list[str]], bool]

PADDING = ' \t\xa0"\ufeff'
UNDECODED = re.compile("[\udc80-\udcff]")  # what bytes become that are not of the encoding
_SEPARATORS = "\t;|,"  # a comma comes last since it may be a decimal mark


class Layout(NamedTuple):
    separator: str
    names: list[str] | None
    width: int
    skipped_lines: int
    title: str = ""


def find_layout(
    lines: list[str], header_tests: Sequence[IsHeader], document: Document, *, needs_header: bool
) -> Layout:
    """The header is the first row that passes the first of `header_tests` that any row passes.

    Where none passes, the first full row stands in if the table `needs_header`.
    """
    separators = _SEPARATORS
    if lines and (declared := re.fullmatch(r'"?sep=([ -~\t])"?\W*', lines[0], re.IGNORECASE)):
        separators, lines = declared[1].replace('"', _SEPARATORS), ["\n", *lines[1:]]
    marks = [mark for mark in separators if any(mark in line for line in lines)] or separators[:1]
    rows_of = cache(partial(_rows, lines))
    ranked = sorted(marks, key=lambda mark: -_usual_width(rows_of(mark))[1])
    for is_header in header_tests:
        for separator in ranked:
            for number, row in enumerate(rows_of(separator), 1):
                if len(row) > 1 and is_header(names := [row[0].lstrip("# "), *row[1:]]):
                    _check_text(lines[:number], document)
                    title = "".join(lines[: number - 1])
                    return Layout(separator, names, len(names), number, title)
    _check_text(lines, document)
    rows = [[] if is_filler(row) else row for row in rows_of(ranked[0])]
    if not any(rows):
        raise NoRowsError(f"{document.name}: it has no rows. Export it again.")
    filled = [
        row[: max((end for end, cell in enumerate(row, 1) if cell), default=0)] for row in rows
    ]
    width = _usual_width(filled)[0]
    first = next(number for number, row in enumerate(filled) if len(row) >= width)
    if needs_header:
        return Layout(ranked[0], rows[first], len(rows[first]), first + 1)
    return Layout(ranked[0], None, max(map(len, rows[first:])), first)


def split_line(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except (csv.Error, ValueError):  # one huge cell: this is not the separator
        return [line]
    check_size(1, len(cells) - 1)
    return [cell.strip(PADDING + "\n") for cell in cells]


def is_filler(row: list[str]) -> bool:
    return not any(row) or row[0].startswith("#")


def not_text(document: Document) -> Exception:
    return document.error(
        f"it is not a table of text with lines under {MAX_LINE_BYTES >> 20} MiB. "
        "Give CSV, Parquet or another of the documented formats."
    )


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    return [split_line(line, separator) for line in lines]


def _check_text(lines: list[str], document: Document) -> None:
    if any("\0" in line for line in lines):
        raise not_text(document)
    if any(not line.isascii() and UNDECODED.search(line) for line in lines):
        raise document.error(document.wrong_encoding)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells in a row that has several, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and not is_filler(row))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
