"""Parquet: a table of traffic, or flow records."""

from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.documents import Document
from tmanom.ingest.readings import Readings
from tmanom.ingest.tables.parquet import open_parquet


def recognises(document: Document) -> bool:
    return document.head.startswith(b"PAR1")


def read(document: Document, context: ReadContext) -> Readings | None:
    with open_parquet(document) as parquet:
        if parquet.names_flows or not context.set_aside_records(document):
            return parquet.read(context.options, context.since, context.until)
    return None
