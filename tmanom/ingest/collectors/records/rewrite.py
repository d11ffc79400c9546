"""Copies of text files that DuckDB cannot read as they are: UTF-8, and one record a line."""

import csv
import io
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tmanom.ingest.files.documents import Document
from tmanom.ingest.flags import use
from tmanom.ingest.rejects import refuse

MAX_RECORD_CHARACTERS = 1 << 17
BROKEN = "{}"  # has no bytes, so the query reports it like any other such record
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]+|(?:#|//|No matching flows).*)*")
_REST_OF_BROKEN = re.compile(r".*(?:\n(?![ \t\[,]*\{).*)*")
_UNDECODED = re.compile("[\udc80-\udcff]")


@contextmanager
def open_leniently(document: Document) -> Iterator[IO[str]]:
    """The text, in which a byte that is no character spoils its own line alone."""
    with document.open() as stream:
        use("encoding")
        yield io.TextIOWrapper(stream, document.encoding, "surrogateescape")


def copy_as_utf8(document: Document, target: Path) -> None:
    with (
        open_leniently(document) as text,
        target.open("w", encoding="utf-8", errors="surrogateescape") as copy,
    ):
        shutil.copyfileobj(text, copy)


def rewrite_json(document: Document, target: Path) -> None:
    with open_leniently(document) as text, target.open("w", encoding="utf-8") as copy:
        copy.writelines(f"{record}\n" for record in json_records(text))


def json_records(text: IO[str]) -> Iterator[str]:
    """Each object on one line, whether they came a line each, glued, indented or in an array."""
    decoder, buffer, start = json.JSONDecoder(), "", 0
    while True:
        if len(buffer) - start < MAX_RECORD_CHARACTERS and (
            more := text.read(2 * MAX_RECORD_CHARACTERS)
        ):
            buffer, start = buffer[start:] + more, 0
        if start == len(buffer):
            return
        if (end := _end_of(_BETWEEN_RECORDS, buffer, start)) == start:
            try:
                # A slice, since each error counts the lines before it.
                value, length = decoder.raw_decode(buffer[start : start + MAX_RECORD_CHARACTERS])
                end = start + length
            except (ValueError, RecursionError):
                value, end = None, _end_of(_REST_OF_BROKEN, buffer, start)
            record = buffer[start:end].replace("\n", " ")
            yield record if isinstance(value, dict) and _is_decoded(record) else BROKEN
        start = end


def rewrite_csv(document: Document, target: Path, width: int) -> None:
    """Without the lines that are not a row of at most `width` cells."""
    first, count = "", 0
    with open_leniently(document) as text, target.open("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, lineterminator="\n")
        for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_CHARACTERS), ""), 1):
            try:
                if line.isascii() and '"' not in line and line.count(",") < width:
                    copy.write(f"{line.rstrip()}\n")
                else:
                    writer.writerow(_cells(line, width, document))
            except (ValueError, csv.Error) as error:
                first, count = first or f"line {number}: {error}", count + 1
    if count:
        refuse(document.name, f"{document.name}, {first}", count)


def _cells(line: str, width: int, document: Document) -> list[str]:
    if not _is_decoded(line):
        raise ValueError(document.wrong_encoding)
    if line.count('"') % 2:
        raise ValueError("a quote is not closed. Correct its row.")
    cells = next(csv.reader([line]))
    if extra := next(filter(None, cells[width:]), None):
        raise ValueError(f'"{extra[:60]}" is not under any heading. Correct its row.')
    return cells[:width]


def _is_decoded(text: str) -> bool:
    return text.isascii() or not _UNDECODED.search(text)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
