"""What `rrdtool xport` writes: a table, though in XML or JSON."""

from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.documents import Document
from tmanom.ingest.readings import Readings
from tmanom.ingest.tables.rrdtool import is_xport


def recognises(document: Document) -> bool:
    return is_xport(document)


def read(document: Document, context: ReadContext) -> Readings:
    return context.tables.read_text(document)
