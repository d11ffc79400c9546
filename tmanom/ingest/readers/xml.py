"""SNDlib's and TOTEM's XML."""

from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.documents import Document, RoutingOnlyError
from tmanom.ingest.research.snapshots import Snapshot


def recognises(document: Document) -> bool:
    return document.opening.startswith("<")


def read(document: Document, context: ReadContext) -> Snapshot:
    from tmanom.ingest.research.xml import read_snapshot

    if (found := read_snapshot(document, context.options)) is None:
        raise RoutingOnlyError.of(document)
    return found
