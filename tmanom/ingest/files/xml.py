"""XML, parsed within the limits of size."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tmanom.ingest.files.documents import Document
from tmanom.ingest.limits import MAX_XML_BYTES, MAX_XML_TAGS


def parse_xml(document: Document) -> Element:
    with document.open() as stream:
        content = stream.read(MAX_XML_BYTES + 1)
    if len(content) > MAX_XML_BYTES or content.count(b"<") > MAX_XML_TAGS:
        raise document.error(
            f"it is over the limit for XML of {MAX_XML_BYTES >> 20} MiB or {MAX_XML_TAGS:,} tags. "
            "Give one matrix a file."
        )
    # Entities, the means of expansion and of reaching other files, need a DOCTYPE. Refusing it
    # makes the standard C parser safe, and a set has tens of thousands of files to parse.
    if b"<!DOCTYPE" in content.replace(b"\0", b""):
        raise document.error("it has a DOCTYPE, which traffic files never need. Remove it.")
    try:
        # XML declares its own encoding, so it is decoded here only where the user overrules that.
        xml = document.text() if document.given_encoding else content
        return ElementTree.fromstring(xml.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise document.damaged(error) from error
