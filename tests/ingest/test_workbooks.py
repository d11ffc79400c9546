import io
from datetime import date, datetime, time

import openpyxl
import pandas as pd
import pytest

from tmanom.errors import InputError
from tmanom.ingest.files.documents import Document
from tmanom.ingest.tables.delimited import read_table

NINE, FIVE_PAST = datetime(2026, 3, 14, 9), datetime(2026, 3, 14, 9, 4, 59, 999_000)
ROWS = [["time", "A->B", "B->A"], [NINE, 1.234, 987], [FIVE_PAST, 2.345, 1.002]]
CSV = "time,A->B,B->A\n2026-03-14 09:00,1.234,987\n2026-03-14 09:05,2.345,1.002\n"


def workbook(*sheets, far_cell=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        if far_cell:
            sheet[far_cell] = 1
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize(
    "sheets",
    [
        [ROWS],
        [
            [
                ["Core traffic"],
                [],
                *([None, *row] for row in ROWS),
                [None, "Total", "=SUM(C4:C5)", 988],
            ]
        ],
        [[["Exported by", "the NOC"]], [], ROWS],
        [ROWS[:2], ROWS[::2]],
        [
            [
                ["Date", "Hour", "A->B", "B->A"],
                [date(2026, 3, 14), time(9), 1.234, 987],
                [date(2026, 3, 14), time(9, 5), 2.345, 1.002],
            ]
        ],
    ],
    ids=["plain", "margins", "cover sheet", "a sheet a bin", "date and hour"],
)
def test_a_workbook_reads_like_the_same_csv(read, caplog, sheets, decimal):
    matrix = read(workbook(*sheets), timezone="Europe/Paris", decimal=decimal)
    assert "--decimal" not in caplog.text
    expected = read(CSV, timezone="Europe/Paris", decimal="point")
    pd.testing.assert_frame_equal(matrix.to_frame(), expected.to_frame())


def test_other_tables_may_be_workbooks_too(tmp_path):
    (tmp_path / "links").write_bytes(workbook([["source", "target", "weight"], ["A", 7, 1.5]]))
    assert read_table(Document.of(tmp_path / "links")).to_numpy().tolist() == [["A", "7", "1.5"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: workbook([*ROWS, [NINE, "down", 1]]), "line 4, column A->B: 'down'"),
        (lambda: workbook([]), "its sheets are empty"),
        (lambda: workbook(ROWS)[:-50], "cut short"),
        (lambda: workbook(ROWS, far_cell="XFD1048576"), "span 17,179,869,184 cells"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "Save it as one"),
    ],
)
def test_a_bad_workbook_gets_a_message(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content())
