"""Any other file: flow records, or a table of text."""

import re

from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.documents import Document
from tmanom.ingest.readings import Readings


def recognises(document: Document) -> bool:
    return True


def read(document: Document, context: ReadContext) -> Readings | None:
    if context.set_aside_records(document):
        return None
    if re.match(r'[\[\s]*\{\s*"', document.opening):
        raise document.error(
            "it is JSON of no known collector. For flow records, one a line, give "
            "--bytes-column; give a table of traffic as CSV or Parquet."
        )
    return context.tables.read_text(document)
