"""The sheets of a workbook, each as the CSV that it would be saved as."""

import csv
import datetime as dt
import io
import re
import zipfile
import zlib
from functools import lru_cache, reduce

from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.limits import MAX_SHEET_CELLS
from tmanom.ingest.options import DecimalMark

_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError)
_CELL_PLACE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d*)["']""")
_THREE_DECIMALS = re.compile(r"-?\d{1,3}\.\d{3}")


def is_workbook(document: Document) -> bool:
    """Whether it is Office Open XML, as .xlsx and .xlsm are."""
    if not document.head.startswith(b"PK\x03\x04"):
        return False
    try:
        with document.open() as stream, zipfile.ZipFile(stream) as folder:
            return "xl/workbook.xml" in folder.namelist()
    except _ZIP_FAULTS as error:
        raise document.damaged(error) from error


def sheets(workbook: Document, decimal: DecimalMark | None = None) -> list[Document]:
    """The visible sheets that hold anything. Numbers are written to suit --decimal."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with workbook.open() as stream:
        content = io.BytesIO(stream.read())
    _check_size(content, workbook)
    content.seek(0)
    try:
        with CalamineWorkbook.from_filelike(content) as book:
            found = {
                each.name: book.get_sheet_by_name(each.name).to_python(skip_empty_area=False)
                for each in book.sheets_metadata
                if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
            }
    except BaseException as error:
        # Rust's panics reach Python as a class that cannot be imported.
        is_fault = isinstance(error, CalamineError | ValueError | OverflowError | OSError)
        if is_fault or type(error).__name__ == "PanicException":
            raise workbook.damaged(error) from error
        raise
    filled = {name: rows for name, rows in found.items() if rows}
    if not filled:
        raise NoRowsError(f"{workbook.name}: its sheets are empty. Export it again.")
    documents, decimal_mark = [], "," if decimal == "comma" else "."
    for name, rows in filled.items():
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([_spelled(cell, decimal_mark) for cell in row] for row in rows)
        title = workbook.name if len(filled) == 1 else f"{workbook.name}, sheet {name}"
        documents.append(Document.of_text(title, text.getvalue()))
    return documents


def _check_size(content: io.BytesIO, workbook: Document) -> None:
    """A sheet is held as a rectangle, so one far cell would take the memory of all before it."""
    cells = 0
    try:
        with zipfile.ZipFile(content) as folder:
            workbook.check_expansion(sum(entry.file_size for entry in folder.infolist()))
            for entry in folder.infolist():
                if b"sheetData" not in (part := folder.read(entry)):
                    continue
                rows = columns = 0
                for place in _CELL_PLACE.finditer(part):
                    rows = max(rows, int(place[2][:12] or 0))
                    columns = max(columns, _column_number(place[1][:8].upper()))
                cells += rows * columns
    except _ZIP_FAULTS as error:
        raise workbook.damaged(error) from error
    if cells > MAX_SHEET_CELLS:
        raise workbook.error(
            f"its sheets span {cells:,} cells, and the limit is {MAX_SHEET_CELLS:,}. "
            "Delete the rows and columns beyond the table, or save it as CSV."
        )


@lru_cache(maxsize=1 << 14)
def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0)


def _spelled(cell: object, decimal_mark: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal shows that the mark does not group thousands.
        return (text + "0" * bool(_THREE_DECIMALS.fullmatch(text))).replace(".", decimal_mark)
    if isinstance(cell, dt.datetime | dt.time):  # a sheet counts in days, and rounds badly
        time = cell if isinstance(cell, dt.datetime) else dt.datetime.combine(dt.date.min, cell)
        time = min(time, dt.datetime.max - dt.timedelta(days=1)) + dt.timedelta(seconds=0.5)
        return f"{time:%Y-%m-%d %H:%M:%S}" if isinstance(cell, dt.datetime) else f"{time:%H:%M:%S}"
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return " ".join(str(cell).splitlines())
