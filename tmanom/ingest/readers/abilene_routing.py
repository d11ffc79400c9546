"""The files that describe Abilene's network, which lie among its traffic."""

from typing import NoReturn

from tmanom.ingest.context import ReadContext
from tmanom.ingest.files.documents import Document, RoutingOnlyError
from tmanom.ingest.research.abilene import routing_kind


def recognises(document: Document) -> bool:
    return routing_kind(document) is not None


def read(document: Document, context: ReadContext) -> NoReturn:
    raise RoutingOnlyError.of(document)
