"""The sheets of a workbook, each as the CSV that it would be saved as."""

import datetime as dt
import io
import re
import zipfile
import zlib
from functools import lru_cache
from lzma import LZMAError

from tmanom.ingest.files.documents import Document, NoRowsError
from tmanom.ingest.limits import MAX_SHEET_CELLS
from tmanom.ingest.options import DecimalMark

ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    LZMAError,
    RuntimeError,
    ValueError,
    EOFError,
    OSError,
)
_CELL_PLACE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d*)["']""")
_FORMULA = re.compile(rb"(<c\b[^>]*?)(?: t=\"\w+\")?(><f[ >/](?:(?!<c[ >]).)*?</c>)", re.DOTALL)
_RESULT = re.compile(rb"<v>([^<]+)</v>")
_UNCALCULATED = b' t="str"><v>a formula never calculated; open and save the workbook</v></c>'
_THREE_DECIMALS = re.compile(r"-?\d{1,3}\.\d{3}")


def is_workbook(document: Document) -> bool:
    """Whether it is Office Open XML, as .xlsx and .xlsm are."""
    if not document.head.startswith(b"PK\x03\x04"):
        return False
    try:
        with document.open() as stream, zipfile.ZipFile(stream) as folder:
            return "xl/workbook.xml" in folder.namelist()
    except ZIP_FAULTS as error:
        raise document.damaged(error) from error


def first_table(document: Document, decimal: DecimalMark | None = None) -> Document:
    """Of a workbook, its first sheet. Any other file is itself."""
    return sheets(document, decimal)[0] if is_workbook(document) else document


def sheets(workbook: Document, decimal: DecimalMark | None = None) -> list[Document]:
    """The visible sheets that hold anything. Numbers are written to suit --decimal."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(_checked_copy(workbook)) as book:
            found = {
                sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
    except BaseException as error:
        # Rust's panics reach Python as a class that cannot be imported.
        is_fault = isinstance(error, (CalamineError, OverflowError, *ZIP_FAULTS))
        if is_fault or type(error).__name__ == "PanicException":
            raise workbook.damaged(error) from error
        raise
    filled = {name: rows for name, rows in found.items() if rows}
    if not filled:
        raise NoRowsError(f"{workbook.name}: its sheets are empty. Export it again.")
    mark = "," if decimal == "comma" else "."
    return [
        Document.of_rows(
            workbook.name if len(filled) == 1 else f"{workbook.name}, sheet {name}",
            ([_spelled(cell, mark) for cell in row] for row in rows),
        )
        for name, rows in filled.items()
    ]


def _checked_copy(workbook: Document) -> io.BytesIO:
    """A sheet is held as a rectangle, so one far cell would take the memory of all before it."""
    cells, copy = 0, io.BytesIO()
    with workbook.open() as stream, zipfile.ZipFile(io.BytesIO(stream.read())) as folder:
        workbook.check_expansion(sum(entry.file_size for entry in folder.infolist()))
        parts = {name: folder.read(name) for name in folder.namelist()}
    with zipfile.ZipFile(copy, "w") as folder:
        for name, part in parts.items():
            if b"sheetData" in part:
                rows = columns = 0
                for place in _CELL_PLACE.finditer(part):
                    rows = max(rows, int(place[2][:12] or 0))
                    columns = max(columns, _column_number(place[1][:8].upper()))
                cells += rows * columns
                part = _with_uncalculated_marked(part, parts["xl/workbook.xml"])
            folder.writestr(name, part)
    if cells > MAX_SHEET_CELLS:
        raise workbook.error(
            f"its sheets span {cells:,} cells, and the limit is {MAX_SHEET_CELLS:,}. "
            "Delete the rows and columns beyond the table, or save it as CSV."
        )
    copy.seek(0)
    return copy


def _with_uncalculated_marked(sheet: bytes, book: bytes) -> bytes:
    """Libraries write a formula with no result, or with 0. It is refused where it is needed."""
    if not re.search(rb"<f[ >/]", sheet):
        return sheet
    results = {result for _, rest in _FORMULA.findall(sheet) for result in _RESULT.findall(rest)}
    is_calculated = results != {b"0"} or b"fullCalcOnLoad" not in book

    def marked(cell: re.Match[bytes]) -> bytes:
        has_result = _RESULT.search(cell[2]) or b' t="str"' in cell[0]  # which may be empty
        return cell[0] if is_calculated and has_result else cell[1] + _UNCALCULATED

    return _FORMULA.sub(marked, sheet)


@lru_cache(maxsize=1 << 14)
def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _spelled(cell: object, decimal_mark: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        if _THREE_DECIMALS.fullmatch(text):
            text += "0"  # a fourth decimal shows that the mark does not group thousands
        return text.replace(".", decimal_mark)
    if isinstance(cell, dt.datetime | dt.time):  # a sheet counts in days, and rounds badly
        time = cell if isinstance(cell, dt.datetime) else dt.datetime.combine(dt.date.min, cell)
        time = min(time, dt.datetime.max - dt.timedelta(days=1)) + dt.timedelta(seconds=0.5)
        return f"{time:%Y-%m-%d %H:%M:%S}" if isinstance(cell, dt.datetime) else f"{time:%H:%M:%S}"
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return " ".join(str(cell).splitlines())
