"""Numbers with no header, as text or as a NumPy array."""

from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.documents import Document
from tmanom.ingest.readings import Wide
from tmanom.ingest.research import bare
from tmanom.ingest.research.snapshots import Snapshot


def recognises(document: Document) -> bool:
    return bare.is_npy(document) or bare.is_bare(document)


def read(document: Document, context: ReadContext) -> Wide | Snapshot:
    reader = bare.read_npy if bare.is_npy(document) else bare.read_text
    found = reader(document, context.options, context.counted_bins)
    if isinstance(found, Wide) and found.unit is None:
        context.counted_bins += len(found.times)
    return found
