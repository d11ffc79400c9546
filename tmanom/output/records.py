"""JSON and CSV text for programs and spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence


def json_text(document: Mapping[str, object]) -> str:
    """Strict JSON: an unknown number must be None, since NaN is not JSON."""
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, columns))
    writer.writerows([spreadsheet_safe(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def spreadsheet_safe(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + cell
    return cell
